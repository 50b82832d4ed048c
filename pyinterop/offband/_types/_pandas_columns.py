"""pandas' arrays: what a column or an index holds when that is not a plain ndarray."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas import arrays
from pandas._libs.sparse import IntIndex
from pandas.api.extensions import ExtensionArray
from pandas.core.arrays import string_, string_arrow

from offband._bytes._checksums import check_views
from offband._bytes._expect import fields
from offband._types._pandas_scalars import UNITS, VERSION, Description, build_zone, describe_zone, frequency
from offband._types._reading import spend, trusted

_TINY_CHUNK = 1024


def own(array: Any) -> Any:
    """Returns a new view of an ndarray.

    One ndarray that is written twice comes back as one. pandas shares arrays until either user writes to them, and
    would not know that it has to copy that one first.
    """
    return array.view()


def describe_column(values: Any) -> Any:
    """Returns what to store for the values of a series or an index."""
    if type(values) is np.ndarray:
        return own(values)
    if is_naive(values):
        return own(values._ndarray)
    return values


def is_naive(values: Any) -> bool:
    return (
        type(values) in (arrays.DatetimeArray, arrays.TimedeltaArray) and type(values.dtype) is not pd.DatetimeTZDtype
    )


def column(values: Any) -> Any:
    """Returns a stored column as pandas holds it."""
    if type(values) is np.ndarray and values.ndim == 1:
        return _times(values) if values.dtype.kind in "Mm" else values
    if isinstance(values, ExtensionArray):
        return values
    raise ValueError(f"a {type(values).__name__} is not a 1-D pandas column")


def vector(array: Any, kinds: str, what: str) -> Any:
    """Returns a 1-D tensor of one of these kinds, in the native byte order."""
    if type(array) is not np.ndarray or array.ndim != 1 or array.dtype.kind not in kinds:
        raise ValueError(f"{what} must be a 1-D tensor of kind {' or '.join(kinds)}")
    if array.dtype.isnative:
        return array
    check_views([array])
    return array.astype(array.dtype.newbyteorder("="))


def codes(array: Any, count: int) -> Any:
    """Returns places among `count` labels. pandas reads through them without a check."""
    array = vector(array, "i", "codes")
    check_views([array])  # pandas may copy them to a narrower type
    if len(array) and (array.min() < -1 or array.max() >= count):
        raise ValueError(f"a code is not from -1 to {count - 1}")
    return array


def index(labels: Any) -> Any:
    if not isinstance(labels, pd.Index):
        raise ValueError(f"a {type(labels).__name__} is not a pandas index")
    return labels


def describe_times(values: Any, freq: Any) -> Description:
    return "pandas.datetimes", {
        "values": own(values._ndarray),
        "freq": freq,
        **describe_zone(getattr(values, "tz", None)),
    }


def _times(values: Any, zone: Any = None) -> Any:
    values = vector(values, "Mm" if zone is None else "M", "times")
    unit, multiple = np.datetime_data(values.dtype)
    if unit not in UNITS or multiple != 1:
        raise ValueError(f"pandas has no times of dtype {values.dtype}")
    kind = arrays.DatetimeArray if values.dtype.kind == "M" else arrays.TimedeltaArray
    return kind._simple_new(values, dtype=values.dtype if zone is None else pd.DatetimeTZDtype(unit, zone))


def _datetimes(payload: Any) -> Any:
    values, freq = fields(payload, values=object, freq=object)
    values = _times(values, build_zone(payload))
    if freq is not None:
        values._freq = pd.tseries.frequencies.to_offset(frequency(freq))  # the public setter would read every row
    return values


def _periods(payload: Any) -> Any:
    ordinals, freq = fields(payload, ordinals=object, freq=object)
    ordinals = vector(ordinals, "i", "ordinals")
    if ordinals.itemsize != 8:
        check_views([ordinals])
        ordinals = ordinals.astype(np.int64)
    return arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(frequency(freq)))


_NULLABLE = {"b": arrays.BooleanArray, "i": arrays.IntegerArray, "u": arrays.IntegerArray, "f": arrays.FloatingArray}


def _nullable(payload: Any) -> Any:
    values, mask = fields(payload, values=object, mask=object)
    values = vector(values, "biuf", "nullable values")
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        raise ValueError(f"pandas has no nullable {values.dtype}")
    return _NULLABLE[values.dtype.kind](values, vector(mask, "b", "a mask"))


def _describe_categorical(values: Any) -> Description:
    return "pandas.categorical", {
        "codes": values.codes,
        "categories": values.categories,
        "ordered": bool(values.ordered),
    }


def _categorical(payload: Any) -> Any:
    places, categories, ordered = fields(payload, codes=object, categories=object, ordered=bool)
    dtype = pd.CategoricalDtype(index(categories), ordered)
    return pd.Categorical.from_codes(codes(places, len(categories)), dtype=dtype, validate=False)


def _describe_intervals(values: Any) -> Description:
    left, right = describe_column(values._left), describe_column(values._right)
    return "pandas.intervals", {"left": left, "right": right, "closed": values.closed}


def _intervals(payload: Any) -> Any:
    left, right, closed = fields(payload, left=object, right=object, closed=str)
    return arrays.IntervalArray.from_arrays(column(left), column(right), closed)


def _describe_sparse(values: Any) -> Description:
    return "pandas.sparse", {
        "length": len(values),
        "positions": values.sp_index.to_int_index().indices,
        "values": own(values.sp_values),
        "fill": values.fill_value,
        "kind": values.kind,
    }


def _sparse(payload: Any) -> Any:
    length, positions, values, fill, kind = fields(
        payload, length=int, positions=object, values=object, fill=object, kind=str
    )
    positions = vector(positions, "iu", "positions")
    check_views([positions])
    if not 0 <= length < 2**31 or (len(positions) and not 0 <= positions.min() <= positions.max() < length):
        raise ValueError("a sparse column's length or positions are out of range")
    if kind not in ("integer", "block"):
        raise ValueError(f"unknown kind of sparse column {kind!r:.40}")
    values = vector(values, "biufcmMO", "sparse values")
    if len(values) != len(positions):
        raise ValueError(f"a sparse column has {len(values)} values for {len(positions)} positions")
    where = IntIndex(length, positions.astype(np.int32))
    where = where if kind == "integer" else where.to_block_index()
    return arrays.SparseArray._simple_new(values, where, pd.SparseDtype(values.dtype, fill))


def _describe_strings(values: Any) -> Description:
    missing = "NA" if values.dtype.na_value is pd.NA else "nan"
    if not isinstance(values, arrays.ArrowStringArray):
        return "pandas.strings", {"values": values.to_numpy(object, na_value=None), "missing": missing}
    chunks = values.__arrow_array__()
    whole = chunks.num_chunks == 1
    if (
        len(chunks)
        and not chunks.null_count
        and (whole or chunks.get_total_buffer_size() < _TINY_CHUNK * chunks.num_chunks)
    ):
        # The usual case, column labels above all, needs no stream. Adding a column to a frame adds a chunk to those.
        if not whole or chunks.chunk(0).offset:  # it is copied
            check_views(buffer for chunk in chunks.chunks for buffer in chunk.buffers() if buffer)
        chunk = chunks.chunk(0) if whole else chunks.combine_chunks()
        _, offsets, data = chunk.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
        first, last = offsets.item(0), offsets.item(-1)
        data = np.frombuffer(data or b"", np.uint8, last - first, first)
        return "pandas.strings", {"offsets": offsets - first if first else offsets, "data": data, "missing": missing}
    return "pandas.strings", {"values": chunks, "missing": missing}


@functools.cache
def _string_dtype(storage: str, missing: str) -> Any:
    if missing == "NA":
        return pd.StringDtype(storage)
    if missing != "nan":
        raise ValueError(f"a missing string is NA or nan, not {missing!r:.40}")
    if VERSION >= (2, 3):
        return pd.StringDtype(storage, na_value=np.nan)
    return pd.StringDtype("pyarrow_numpy") if storage == "pyarrow" else np.dtype(object)


def _flat_strings(offsets: Any, data: Any) -> Any:
    import pyarrow as pa

    from offband._types._arrow_check import validate_strings

    offsets, data = vector(offsets, "i", "offsets"), vector(data, "u", "string data")
    if offsets.itemsize != 8 or data.itemsize != 1 or not len(offsets):
        raise ValueError("strings need int64 offsets, at least one, and uint8 data")
    spend(offsets.nbytes + data.nbytes)  # many columns can share these tensors
    values = pa.Array.from_buffers(
        pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    )
    (pa.Array.validate if trusted() else validate_strings)(values)
    return values


def _arrow_strings(values: Any, missing: str) -> Any:
    dtype = _string_dtype("pyarrow", missing)
    return arrays.ArrowStringArray(values, dtype=dtype) if VERSION >= (3, 0) else dtype.__from_arrow__(values)


def _strings(payload: Any) -> Any:
    values, offsets, data, missing = fields(payload, values=object, offsets=object, data=object, missing=str)
    if values is None:
        return _arrow_strings(_flat_strings(offsets, data), missing)
    if type(values) is not np.ndarray:
        import pyarrow as pa

        if values.type not in (pa.large_string(), pa.string(), pa.string_view()):
            raise ValueError(f"a column of strings holds {values.type}")
        if values.type != pa.large_string():
            chunks = getattr(values, "chunks", [values])
            check_views(buffer for chunk in chunks for buffer in chunk.buffers() if buffer)
        return _arrow_strings(values.cast(pa.large_string()), missing)
    if not set(map(type, vector(values, "O", "strings"))) <= {str, np.str_, type(None)}:
        raise ValueError("a column of strings holds other values")
    dtype = _string_dtype("python", missing)
    return np.where(pd.isna(values), np.nan, values) if isinstance(dtype, np.dtype) else pd.array(values, dtype)


def _describe_nullable(values: Any) -> Description:
    return "pandas.nullable", {"values": own(values._data), "mask": own(values._mask)}


def describe_dtype(dtype: Any) -> tuple[str, Any] | None:
    """A dtype is stored as an empty column of it, unless that would fill in what the dtype leaves open."""
    if any(getattr(dtype, part, False) is None for part in ("categories", "ordered", "subtype", "closed")):
        return None
    empty = pd.array([], dtype)
    return ("pandas.dtype_of", empty) if type(empty) in DESCRIBERS and empty.dtype == dtype else None


DESCRIBERS: dict[type, Callable[[Any], Description]] = {
    **dict.fromkeys(
        [arrays.DatetimeArray, arrays.TimedeltaArray], lambda x: describe_times(x, getattr(x, "_freq", None))
    ),
    arrays.PeriodArray: lambda x: ("pandas.periods", {"ordinals": own(x.asi8), "freq": x.freqstr}),
    **dict.fromkeys(_NULLABLE.values(), _describe_nullable),
    pd.Categorical: _describe_categorical,
    arrays.IntervalArray: _describe_intervals,
    arrays.SparseArray: _describe_sparse,
    arrays.StringArray: _describe_strings,
    arrays.ArrowStringArray: _describe_strings,
    # pandas 2 has classes of their own for strings whose missing value is nan.
    getattr(string_, "StringArrayNumpySemantics", arrays.StringArray): _describe_strings,
    getattr(string_arrow, "ArrowStringArrayNumpySemantics", arrays.ArrowStringArray): _describe_strings,
    arrays.ArrowExtensionArray: lambda x: ("pandas.arrow", {"values": x.__arrow_array__()}),
}

BUILDERS: dict[str, Callable[[Any], object]] = {
    "pandas.datetimes": _datetimes,
    "pandas.periods": _periods,
    "pandas.nullable": _nullable,
    "pandas.categorical": _categorical,
    "pandas.intervals": _intervals,
    "pandas.sparse": _sparse,
    "pandas.strings": _strings,
    "pandas.dtype_of": lambda values: column(values).dtype,
    "pandas.arrow": lambda payload: arrays.ArrowExtensionArray(*fields(payload, values=object)),
}
