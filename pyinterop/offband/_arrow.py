"""pyarrow tables, batches, arrays and schemas."""

import contextlib
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from offband._arrow_ipc import scan
from offband._arrow_write import identity, is_flat, stream
from offband._errors import EncodeError
from offband._reading import spend, trusted
from offband._values import Pieces

# Before pyarrow 21, this extension's metadata was a pickle, and a global switch made the reader load it.
_PICKLED_TYPES = (b"arrow.py_extension_type",) if hasattr(pa, "PyExtensionType") else ()
_AS_BINARY = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}
_MANY_STRINGS = 8192


def describe(obj: object) -> tuple[str, object] | None:
    try:
        if isinstance(obj, pa.ChunkedArray):
            return "arrow.chunked", _write_column(obj, obj.chunks)
        if isinstance(obj, pa.Table):
            return "arrow.table", write_table(obj)
        if isinstance(obj, pa.Array):
            return "arrow.array", _write_column(obj, [obj])
        if isinstance(obj, pa.RecordBatch):
            obj.validate()
            return "arrow.batch", stream(obj.schema, [(len(obj), obj.columns)])
        if isinstance(obj, pa.Schema):
            return "arrow.schema", stream(obj, [])
    except pa.ArrowException as error:
        raise EncodeError(str(error)) from error
    return None


def write_table(table: pa.Table, categories: bool = True) -> Pieces:
    table.validate()
    return stream(table.schema, [(len(batch), batch.columns) for batch in table.to_batches()], categories)


def _write_column(column: Any, chunks: list[pa.Array]) -> Pieces:
    column.validate()
    return stream(pa.schema([("", column.type)]), [(len(chunk), [chunk]) for chunk in chunks])


def read(payload: Any, *forbidden: bytes) -> tuple[pa.Schema, list[pa.RecordBatch]]:
    """Opens a stream in place and validates it. Its schema must not hold any of `forbidden`."""
    if type(payload) is not np.ndarray or payload.ndim != 1 or payload.dtype.char != "B":
        raise ValueError("an Arrow stream must be a 1-D uint8 tensor")
    view = payload.data
    try:
        schema_end, has_views = scan(view, spend)
    except (struct.error, IndexError):
        raise ValueError("the Arrow stream is cut short, or an offset in its metadata is out of range") from None
    for name in forbidden + _PICKLED_TYPES:
        if name in bytes(view[:schema_end]):
            raise ValueError(f"the Arrow extension type {name.decode()} would load Python objects")
    reader = pa.RecordBatchStreamReader(pa.py_buffer(payload))
    batches = list(reader)
    if has_views and not trusted():
        seen: set[str] = set()
        for batch in batches:
            batch.validate()
            for i, column in enumerate(batch.columns):
                if pa.types.is_dictionary(column.type) and is_flat(column.type.value_type):
                    if (key := f"{i} {identity(column.dictionary)}") in seen:
                        continue
                    seen.add(key)
                _charge_views(column)
    _validate(reader.schema, batches)
    return reader.schema, batches


def _charge_views(array: pa.Array) -> None:
    """pyarrow checks the UTF-8 of each view, however many of them show the same bytes."""
    kind, types = array.type, pa.types
    if types.is_string_view(kind) and len(array):
        lengths = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)[::4]
        spend(int(lengths.sum(dtype=np.uint64)) // 8)
    elif types.is_dictionary(kind):
        _charge_views(array.dictionary)
    elif isinstance(kind, pa.BaseExtensionType):
        _charge_views(array.storage)
    elif types.is_struct(kind) or types.is_union(kind):
        for i in range(kind.num_fields):
            _charge_views(array.field(i))
    elif kind.num_fields:
        _charge_views(array.values)


def _validate(schema: pa.Schema, batches: list[pa.RecordBatch]) -> None:
    if trusted():
        for batch in batches:
            batch.validate()
        return
    # pyarrow would read a dictionary again for each batch that uses it.
    shared = len(batches) > 1 and any(map(pa.types.is_dictionary, schema.types))
    has_text = any(len(batch) >= _MANY_STRINGS for batch in batches) and any(t.id in _AS_BINARY for t in schema.types)
    seen: dict[int, object] = {}
    for batch in batches:
        if not (shared or has_text):
            with contextlib.suppress(pa.ArrowInvalid):  # it may only be a decimal that is out of range
                batch.validate(full=True)
                continue
        batch.validate()
        for i, column in enumerate(batch.columns):
            if pa.types.is_dictionary(column.type) and is_flat(column.type.value_type):
                before, seen[i] = seen.get(i), identity(column.dictionary)
                if before == seen[i]:
                    blank = pa.Array.from_buffers(pa.null(), len(column.dictionary), [None])
                    column = pa.DictionaryArray.from_arrays(column.indices, blank, safe=False)
            _validate_column(column, schema.field(i).name)


def _validate_column(column: pa.Array, name: str) -> None:
    """Validates all but the ranges of decimals and times: pyarrow builds such values itself, and they are safe."""
    plain = _plain(column.type)
    try:
        validate_fully(column if plain == column.type else column.view(plain))
    except pa.ArrowInvalid as error:
        raise ValueError(f"Arrow column {name!r:.80}: {error}") from None


def validate_fully(column: pa.Array) -> None:
    """pyarrow checks UTF-8 string by string. ASCII is valid wherever it is cut, and far quicker to tell."""
    if len(column) >= _MANY_STRINGS and column.type.id in _AS_BINARY:
        data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if data.max(initial=0) < 0x80:
            column = column.view(_AS_BINARY[column.type.id])
    column.validate(full=True)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Returns a type with the same layout, in which every bit pattern is a value."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if types.is_decimal(kind) or types.is_time(kind) or types.is_date64(kind):
        return pa.binary(kind.byte_width)
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type), kind.ordered)
    if not kind.num_fields:
        return kind
    fields = [field.with_type(_plain(field.type)) for field in map(kind.field, range(kind.num_fields))]
    if types.is_struct(kind):
        return pa.struct(fields)
    if types.is_union(kind):
        return pa.union(fields, kind.mode, kind.type_codes)
    if types.is_map(kind):
        return pa.map_(*fields[0].type)
    if types.is_run_end_encoded(kind):
        return pa.run_end_encoded(kind.run_end_type, fields[1].type)
    if types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    for make in pa.list_, pa.large_list, pa.list_view, pa.large_list_view:
        if make(fields[0]).id == kind.id:
            return make(fields[0])
    return kind


def expect_count(count: int, wanted: int, what: str) -> None:
    if count != wanted:
        raise ValueError(f"the number of {what} in the Arrow stream is {count}, not {wanted}")


def _table(payload: Any) -> pa.Table:
    schema, batches = read(payload)
    return pa.Table.from_batches(batches, schema)


def _batch(payload: Any) -> pa.RecordBatch:
    _, batches = read(payload)
    expect_count(len(batches), 1, "batches")
    return batches[0]


def _chunked(payload: Any) -> pa.ChunkedArray:
    table = _table(payload)
    expect_count(table.num_columns, 1, "columns")
    return table.column(0)


def _array(payload: Any) -> pa.Array:
    batch = _batch(payload)
    expect_count(batch.num_columns, 1, "columns")
    return batch.column(0)


def _schema(payload: Any) -> pa.Schema:
    schema, batches = read(payload)
    expect_count(len(batches), 0, "batches")
    return schema


BUILDERS: dict[str, Callable[[Any], object]] = {
    "arrow.table": _table,
    "arrow.batch": _batch,
    "arrow.chunked": _chunked,
    "arrow.array": _array,
    "arrow.schema": _schema,
}
