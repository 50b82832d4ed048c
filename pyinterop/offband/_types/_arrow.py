"""pyarrow tables, batches, arrays and schemas."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
from numpy import ndarray

from offband._bytes._checksums import check_views
from offband._bytes._dtypes import UINT8
from offband._bytes._sources import flatten
from offband._errors import DecodeError, EncodeError
from offband._types._arrow_check import charge_views, validate
from offband._types._arrow_ipc import Scan, Schema
from offband._types._arrow_pieces import Assembler
from offband._types._arrow_write import stream
from offband._types._reading import reading
from offband._values import Stream

# Before pyarrow 21, this extension's metadata was a pickle, and a global switch made the reader load it.
_PICKLED_TYPES = (b"arrow.py_extension_type",) if hasattr(pa, "PyExtensionType") else ()
_MAX_KNOWN, _MAX_KNOWN_COST = 64, 2 << 20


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
            return "arrow.batch", stream(obj.schema, [obj])
        if isinstance(obj, pa.Schema):
            return "arrow.schema", stream(obj, [])
    except pa.ArrowException as error:
        raise EncodeError(str(error)) from error
    return None


def write_table(table: pa.Table, categories: bool = True) -> Stream:
    table.validate()
    return stream(table.schema, table.to_batches(), categories)


def _write_column(column: Any, chunks: list[pa.Array]) -> Stream:
    column.validate()
    return stream(pa.schema([("", column.type)]), chunks)


class _Known(NamedTuple):
    """A schema that has been checked and parsed."""

    facts: Schema
    schema: pa.Schema
    assembler: Assembler | None


_known: dict[bytes, _Known] = {}
"""A program sends the same few schemas again and again."""


def _parse_schema(message: bytes, spend: Callable[[int], None], in_pieces: bool) -> _Known:
    known = _known.get(message)
    if known and (known.assembler or not in_pieces):
        spend(known.facts.cost)
        return known
    facts = Schema(message, spend)
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(message))
    except pa.ArrowException as error:
        if isinstance(error, NotImplementedError) or "Unrecognized" in str(error) or "only supports" in str(error):
            raise DecodeError(f"an Arrow type is not supported by pyarrow {pa.__version__}: {error}") from None
        raise
    known = _Known(facts, schema, Assembler(schema, facts.dictionaries) if in_pieces else None)
    # What an extension's name means changes as types are registered.
    if facts.cost + len(message) < _MAX_KNOWN_COST and b"ARROW:extension:name" not in message:
        if len(_known) >= _MAX_KNOWN:
            _known.clear()
        _known[message] = known
    return known


def read(payload: Any, *forbidden: bytes) -> tuple[pa.Schema, list[pa.RecordBatch]]:
    """Opens a stream in place and validates it. Its schema must not hold any of `forbidden`.

    The batches may lack the schema's own metadata.
    """
    in_pieces = type(payload) is list
    for piece in payload if in_pieces else (payload,):
        if type(piece) is not ndarray or piece.ndim != 1 or (piece.dtype is not UINT8 and piece.dtype != UINT8):
            raise ValueError("an Arrow stream must be a 1-D uint8 tensor, or a list of them")
    state = reading()
    try:
        scan = Scan(payload, state.spend)
        for name in forbidden + _PICKLED_TYPES:
            if name in scan.schema:
                raise ValueError(f"the Arrow extension type {name.decode()} would load Python objects")
        facts, schema, assembler = _parse_schema(scan.schema, state.spend, in_pieces)
    except (struct.error, IndexError):
        raise ValueError("the Arrow stream is cut short, or an offset in its metadata is out of range") from None
    if scan.inflated:
        state.inflate(scan.inflated)
    state.spend(scan.cost)
    if in_pieces and assembler and scan.plain and facts.native:
        batches = assembler.assemble(scan.batches, state.spend)
    else:
        if not (scan.plain and facts.native):  # pyarrow will copy it
            check_views(payload if in_pieces else [payload])
        reader = pa.RecordBatchStreamReader(pa.py_buffer(flatten(Stream(payload).whole()) if in_pieces else payload))
        schema, batches = reader.schema, list(reader)
        for batch in batches:
            batch.validate()
    if not state.options.trusted:
        if scan.has_views:
            charge_views(batches)
        validate(schema, batches)
    return schema, batches


def expect_count(count: int, wanted: int, what: str) -> None:
    if count != wanted:
        raise ValueError(f"the number of {what} in the Arrow stream is {count}, not {wanted}")


def _table(payload: Any) -> pa.Table:
    schema, batches = read(payload)
    return pa.Table.from_batches(batches, schema)


def _batch(payload: Any) -> pa.RecordBatch:
    schema, batches = read(payload)
    expect_count(len(batches), 1, "batches")
    batch, metadata = batches[0], schema.metadata
    return batch if batch.schema.metadata == metadata else batch.replace_schema_metadata(metadata)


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
