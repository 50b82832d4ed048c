"""polars frames and series, by way of pyarrow."""

import re
from collections.abc import Callable
from typing import Any

import polars as pl
import pyarrow as pa

from offband._bytes import _checksums
from offband._errors import EncodeError, MissingLibraryError
from offband._types._arrow import expect_count, read, write_table
from offband._values import Stream

# Under these extension names, polars takes a column's bytes for pointers to Python objects.
_POINTER_TYPES = (b"POLARS_EXTENSION_TYPE", b"_POLARS_PYTHON_OBJECT")

# Before this, polars takes a stream of batches for one Python object.
_LEAST = (1, 22)
_VERSION = tuple(map(int, re.findall(r"\d+", pl.__version__)[:2]))
_TOO_OLD = _VERSION < _LEAST and f"polars {_LEAST[0]}.{_LEAST[1]} or later is needed, and this is {pl.__version__}"


def describe(obj: Any) -> tuple[str, object] | None:
    if type(obj) is pl.DataFrame:
        return "polars.frame", _write(obj)
    if type(obj) is pl.Series:
        return "polars.series", _write(obj.to_frame())
    return None


def _write(frame: pl.DataFrame) -> Stream:
    if _TOO_OLD:
        raise EncodeError(_TOO_OLD)
    for name, dtype in frame.schema.items():
        if not _portable(dtype):
            raise EncodeError(f"column {name!r} has the type {dtype}, which Arrow lacks")
    try:
        return write_table(frame.to_arrow(compat_level=pl.CompatLevel.newest()), categories=False)
    except pa.ArrowException as error:
        raise EncodeError(str(error)) from error


def _portable(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(_portable(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _portable(dtype.inner)
    return str(dtype) not in ("Object", "Int128", "UInt128")


def _is_viewed(kind: pa.DataType) -> bool:
    """Reports whether polars is sure to use a column as it lies."""
    return bool(pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_(), pa.string_view()))


def _frame(payload: Any) -> pl.DataFrame:
    if _TOO_OLD:
        raise MissingLibraryError(_TOO_OLD)
    schema, batches = read(payload, *_POINTER_TYPES)
    if _checksums.watched and not all(map(_is_viewed, schema.types)):
        _checksums.check_views(payload if type(payload) is list else [payload])
    try:
        # Given a Table, polars would join its chunks and rename a column that has no name.
        return pl.DataFrame(pa.RecordBatchReader.from_batches(schema, batches))
    except pl.exceptions.PanicException as error:  # not an Exception
        raise ValueError(f"polars cannot hold this Arrow data: {error}") from None


def _series(payload: Any) -> pl.Series:
    frame = _frame(payload)
    expect_count(frame.width, 1, "columns")
    return frame.to_series()


BUILDERS: dict[str, Callable[[Any], object]] = {"polars.frame": _frame, "polars.series": _series}
