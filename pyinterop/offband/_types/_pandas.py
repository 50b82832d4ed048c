"""pandas frames, series and indexes.

A frame is stored as the blocks that pandas keeps it in, so nothing is copied or converted. The private calls that this
takes are those that pandas' own pickles go through.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement, _unpickle_block
from pandas.core.internals.managers import BlockManager, SingleBlockManager

from offband._bytes._checksums import check_views
from offband._bytes._expect import fields
from offband._types import _pandas_columns, _pandas_scalars
from offband._types._pandas_columns import codes, column, describe_column, describe_times, index, is_naive, own, vector
from offband._types._pandas_scalars import UNITS, Description, Fields, int64, optional
from offband._values import Named


def describe(obj: object) -> tuple[str, object] | None:
    describer = _DESCRIBERS.get(type(obj))
    if describer:
        return describer(obj)
    return _pandas_columns.describe_dtype(obj) if isinstance(obj, pd.api.extensions.ExtensionDtype) else None


def _describe_frame(frame: Any) -> Description:
    blocks, places = [], []
    in_order, count = True, 0
    for block in frame._mgr.blocks:
        values, place = block.values, block.mgr_locs
        if type(values) is np.ndarray or values.ndim == 1 or is_naive(values):
            blocks.append(describe_column(values))
        else:  # zoned times and periods
            blocks += [values[i] for i in range(len(values))]
        places.append(place)
        in_order = in_order and place.is_slice_like and place.as_slice == slice(count, count + len(place), 1)
        count += len(place)
    payload = {"columns": frame.columns, "index": frame.index, "blocks": blocks}
    if not in_order:
        payload["positions"] = np.concatenate([place.as_array for place in places])
    return "pandas.frame", _with_extras(payload, frame)


def _frame(payload: Any) -> Any:
    columns, rows, stored, positions = fields(payload, columns=object, index=object, blocks=list, positions=object)
    columns, rows = index(columns), index(rows)
    stored = [_block(values, len(rows)) for values in stored]
    widths = [len(values) if values.ndim == 2 else 1 for values in stored]
    if sum(widths) != len(columns):
        raise ValueError(f"a frame has {sum(widths)} columns and {len(columns)} labels for them")
    if positions is not None:
        check_views([vector(positions, "iu", "positions")])
        positions = positions.astype(np.intp)
        if not np.array_equal(np.sort(positions), np.arange(len(columns))):
            raise ValueError("a frame's positions must hold each column's place once")
    blocks, start = [], 0
    for values, width in zip(stored, widths, strict=True):
        place = slice(start, start + width)
        if width:
            blocks.append(_unpickle_block(values, BlockPlacement(place if positions is None else positions[place]), 2))
        start += width
    manager = BlockManager(tuple(blocks), [columns, rows], False)
    return _set_extras(pd.DataFrame._from_mgr(manager, manager.axes), payload)


def _block(values: Any, rows: int) -> Any:
    if type(values) is not np.ndarray or values.ndim != 2:
        values = column(values)
        if type(values) is np.ndarray or type(values) in _TWO_DIMENSIONAL:
            values = values.reshape(1, -1)
    elif values.dtype.kind in "Mm" and not (values.dtype.isnative and np.datetime_data(values.dtype) in _TIME_UNITS):
        values = column(values.reshape(-1)).reshape(values.shape)
    if values.shape[-1] != rows:
        raise ValueError(f"a column has {values.shape[-1]} rows and its index {rows}")
    return values


_TWO_DIMENSIONAL = (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray, pd.arrays.PeriodArray)
_TIME_UNITS = [(unit, 1) for unit in UNITS]


def _describe_series(series: Any) -> Description:
    payload = {"name": series.name, "index": series.index, "values": describe_column(series._values)}
    return "pandas.series", _with_extras(payload, series)


def _series(payload: Any) -> Any:
    name, rows, values = fields(payload, name=object, index=object, values=object)
    values, rows = column(values), index(rows)
    if len(values) != len(rows):
        raise ValueError(f"a series has {len(values)} rows and its index {len(rows)}")
    manager = SingleBlockManager.from_array(values, rows)
    series = pd.Series._from_mgr(manager, manager.axes)
    series.name = name
    return _set_extras(series, payload)


def _with_extras(payload: Fields, obj: Any) -> Fields:
    if obj.attrs:
        payload["attrs"] = obj.attrs
    if not obj.flags.allows_duplicate_labels:
        payload["unique"] = True
    return payload


def _set_extras(obj: Any, payload: Fields) -> Any:
    if optional(payload.get("attrs"), dict):
        obj.attrs = payload["attrs"]
    if optional(payload.get("unique"), bool):
        obj.flags.allows_duplicate_labels = False
    return obj


def _describe_index(labels: Any) -> Description:
    return "pandas.index", {"name": labels.name, "values": describe_column(labels._values)}


def _describe_time_index(labels: Any) -> Description:
    if labels.freq is None:
        return _describe_index(labels)
    return "pandas.index", {"name": labels.name, "values": Named(*describe_times(labels._values, labels.freq))}


def _index(payload: Any) -> Any:
    name, values = fields(payload, name=object, values=object)
    values = column(values)
    if isinstance(values, pd.arrays.ArrowStringArray):  # most column labels: the constructor would only find that out
        labels = pd.Index._simple_new(values)
        if name is not None:
            labels.name = name
        return labels
    labels = pd.Index(values, dtype=values.dtype, copy=False, name=name, tupleize_cols=False)
    if getattr(values, "_freq", None):
        labels._freq = values._freq  # pandas 3.1 moved it from the array to the index
    return labels


def _describe_range(labels: Any) -> Description:
    return "pandas.range_index", {"name": labels.name, "start": labels.start, "stop": labels.stop, "step": labels.step}


def _range(payload: Any) -> Any:
    name, *bounds = fields(payload, name=object, start=object, stop=object, step=object)
    return pd.RangeIndex.from_range(range(*map(int64, bounds)), name)


def _describe_multi(labels: Any) -> Description:
    return "pandas.multi_index", {
        "names": list(labels.names),
        "levels": list(labels._levels),
        "codes": [own(places) for places in labels.codes],
        "sortorder": labels.sortorder,
    }


def _multi(payload: Any) -> Any:
    names, levels, places, order = fields(payload, names=list, levels=list, codes=list, sortorder=object)
    levels = [index(level) for level in levels]
    places = [codes(stored, len(level)) for stored, level in zip(places, levels, strict=True)]
    if len(set(map(len, places))) > 1:
        raise ValueError("the levels of an index differ in their numbers of rows")
    # pandas' own check would also rewrite the codes of a missing label that has a place in its level.
    return pd.MultiIndex(levels, places, optional(order, int), names, verify_integrity=False)


_DESCRIBERS: dict[type, Callable[[Any], Description]] = {
    pd.DataFrame: _describe_frame,
    pd.Series: _describe_series,
    **dict.fromkeys([pd.Index, pd.CategoricalIndex, pd.IntervalIndex, pd.PeriodIndex], _describe_index),
    **dict.fromkeys([pd.DatetimeIndex, pd.TimedeltaIndex], _describe_time_index),
    pd.RangeIndex: _describe_range,
    pd.MultiIndex: _describe_multi,
    **_pandas_columns.DESCRIBERS,
    **_pandas_scalars.DESCRIBERS,
}

BUILDERS: dict[str, Callable[[Any], object]] = {
    "pandas.frame": _frame,
    "pandas.series": _series,
    "pandas.index": _index,
    "pandas.range_index": _range,
    "pandas.multi_index": _multi,
    **_pandas_columns.BUILDERS,
    **_pandas_scalars.BUILDERS,
}
