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

from offband import _pandas_columns, _pandas_scalars
from offband._pandas_columns import codes, column, describe_column, describe_times, index, is_naive, own, vector
from offband._pandas_scalars import UNITS, Description, Fields
from offband._values import Named


def describe(obj: object) -> tuple[str, object] | None:
    describer = _DESCRIBERS.get(type(obj))
    return describer(obj) if describer else None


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
    fields = {"columns": frame.columns, "index": frame.index, "blocks": blocks}
    if not in_order:
        fields["positions"] = np.concatenate([place.as_array for place in places])
    return "pandas.frame", _with_extras(fields, frame)


def _frame(fields: Fields) -> Any:
    columns, rows = index(fields["columns"]), index(fields["index"])
    stored = [_block(values, len(rows)) for values in fields.get("blocks") or ()]
    widths = [len(values) if values.ndim == 2 else 1 for values in stored]
    if sum(widths) != len(columns):
        raise ValueError(f"a frame has {sum(widths)} columns and {len(columns)} labels for them")
    if (positions := fields.get("positions")) is not None:
        positions = vector(positions, "iu", "positions").astype(np.intp)
        if not np.array_equal(np.sort(positions), np.arange(len(columns))):
            raise ValueError("a frame's positions must hold each column's place once")
    blocks, start = [], 0
    for values, width in zip(stored, widths, strict=True):
        place = slice(start, start + width)
        if width:
            blocks.append(_unpickle_block(values, BlockPlacement(place if positions is None else positions[place]), 2))
        start += width
    manager = BlockManager(tuple(blocks), [columns, rows], False)
    return _set_extras(pd.DataFrame._from_mgr(manager, manager.axes), fields)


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
    fields = {"name": series.name, "index": series.index, "values": describe_column(series._values)}
    return "pandas.series", _with_extras(fields, series)


def _series(fields: Fields) -> Any:
    values, rows = column(fields["values"]), index(fields["index"])
    if len(values) != len(rows):
        raise ValueError(f"a series has {len(values)} rows and its index {len(rows)}")
    manager = SingleBlockManager.from_array(values, rows)
    series = pd.Series._from_mgr(manager, manager.axes)
    series.name = fields.get("name")
    return _set_extras(series, fields)


def _with_extras(fields: Fields, obj: Any) -> Fields:
    if obj.attrs:
        fields["attrs"] = obj.attrs
    if not obj.flags.allows_duplicate_labels:
        fields["unique"] = True
    return fields


def _set_extras(obj: Any, fields: Fields) -> Any:
    if attrs := fields.get("attrs"):
        obj.attrs = attrs
    if fields.get("unique"):
        obj.flags.allows_duplicate_labels = False
    return obj


def _describe_index(labels: Any) -> Description:
    return "pandas.index", {"name": labels.name, "values": describe_column(labels._values)}


def _describe_time_index(labels: Any) -> Description:
    if labels.freq is None:
        return _describe_index(labels)
    return "pandas.index", {"name": labels.name, "values": Named(*describe_times(labels._values, labels.freq))}


def _index(fields: Fields) -> Any:
    values = column(fields["values"])
    labels = pd.Index(values, dtype=values.dtype, copy=False, name=fields.get("name"), tupleize_cols=False)
    if freq := getattr(values, "_freq", None):
        labels._freq = freq  # pandas 3.1 moved it from the array to the index
    return labels


def _describe_range(labels: Any) -> Description:
    return "pandas.range_index", {"name": labels.name, "start": labels.start, "stop": labels.stop, "step": labels.step}


def _range(fields: Fields) -> Any:
    return pd.RangeIndex.from_range(range(fields["start"], fields["stop"], fields["step"]), fields.get("name"))


def _describe_multi(labels: Any) -> Description:
    return "pandas.multi_index", {
        "names": list(labels.names),
        "levels": list(labels._levels),
        "codes": [own(places) for places in labels.codes],
        "sortorder": labels.sortorder,
    }


def _multi(fields: Fields) -> Any:
    levels = [index(level) for level in fields["levels"]]
    places = [codes(stored, len(level)) for stored, level in zip(fields["codes"], levels, strict=True)]
    if len(set(map(len, places))) > 1:
        raise ValueError("the levels of an index differ in their numbers of rows")
    # pandas' own check would also rewrite the codes of a missing label that has a place in its level.
    return pd.MultiIndex(levels, places, fields.get("sortorder"), fields["names"], verify_integrity=False)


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
