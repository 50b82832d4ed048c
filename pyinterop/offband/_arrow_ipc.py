"""The framing of Arrow IPC messages, and just enough of their flatbuffers."""

import functools
import struct
from collections.abc import Callable

from offband._errors import LimitError
from offband._format import ALIGNMENT, PADDING

END = b"\xff\xff\xff\xff\0\0\0\0"
MAX_DEPTH = 64

_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_VERSION_5 = 4
_TIMESTAMP, _UNION = 10, 14
# The cost of a schema this short is remembered: a program sends the same few again and again.
_SHORT_SCHEMA = 1024

_u16 = struct.Struct("<H").unpack_from
_u32 = struct.Struct("<I").unpack_from
_i32 = struct.Struct("<i").unpack_from
_i64 = struct.Struct("<q").unpack_from

# The prefix and the root offset; then a vtable and a table for each of Message, DictionaryBatch and RecordBatch.
_HEAD = struct.Struct("<III 6H ihBxI4xq 4H iIq 7H2x iIqII")


def header(
    offset: int, rows: int, nodes: list[int], buffers: list[int], variadic: list[int], body: int, dictionary: int | None
) -> bytes:
    """Returns the metadata of a batch, padded so that its body is aligned if it is written at `offset`."""
    a, b, c = len(nodes), len(buffers), len(variadic)
    size = _HEAD.size + 8 * (3 + a + b + c)
    padding = PADDING[(offset + size) % ALIGNMENT]
    kind, to_header = (_BATCH, 56) if dictionary is None else (_DICTIONARY, 24)
    head = _HEAD.pack(
        0xFFFFFFFF, size + len(padding) - 8, 16,
        12, 24, 4, 6, 8, 16, 12, _VERSION_5, kind, to_header, body,
        8, 16, 8, 4, 8, 28, dictionary or 0,
        14, 24, 8, 4, 16, 0, 20, 16, 24, rows, 20 + 8 * a, 24 + 8 * (a + b),
    )  # fmt: skip
    # Each vector's 32-bit length comes after four bytes of padding.
    vectors = struct.pack(f"<{3 + a + b + c}q", a << 31, *nodes, b << 31, *buffers, c << 32, *variadic)
    return head + vectors + padding


def scan(stream: memoryview, spend: Callable[[int], None]) -> tuple[int, bool]:
    """Checks a stream's framing. Returns where its schema ends, and whether it has string or binary views.

    pyarrow allocates whatever a compressed buffer declares, and copies a string once for each field that points to
    it. So `spend` is given those sizes first.
    """
    at = schema_end = 0
    size, has_views = len(stream), False
    dictionaries: dict[int, int] = {}
    while at < size:
        at += 4
        (length,) = _u32(stream, at - 4)
        if length == 0xFFFFFFFF:
            (length,) = _u32(stream, at)
            at += 4
        if not length:
            break
        meta = stream[at : at + length]
        at += length
        _, kind, head, body_size, pairs = _fields(meta, _u32(meta)[0], 5)
        body_size = body_size and _i64(meta, body_size)[0]
        if not 0 <= body_size <= size - at:
            raise ValueError("the Arrow stream is cut short")
        if pairs:
            spend(_pairs_cost(meta, pairs, spend))
        head += _u32(meta, head)[0]
        if meta[kind] == _SCHEMA:
            if schema_end:
                raise ValueError("the Arrow stream has two schemas")
            schema_end = at
            if length > _SHORT_SCHEMA:
                _charge_schema(meta, head, spend)
            else:
                spend(_short_schema_cost(bytes(meta), head))
        elif meta[kind] == _DICTIONARY:
            number, head, delta = _fields(meta, head, 3)
            number = number and _i64(meta, number)[0]
            head += _u32(meta, head)[0]
            cost = _batch_cost(meta, head, stream[at : at + body_size])
            # A delta is joined to a copy of what came before it.
            dictionaries[number] = cost + (dictionaries.get(number, 0) if delta and meta[delta] else 0)
            spend(dictionaries[number])
        else:
            spend(_batch_cost(meta, head, stream[at : at + body_size]))
        if meta[kind] != _SCHEMA and _vector(meta, _fields(meta, head, 5)[4], 8):
            has_views = True
        at += body_size
    if at != size:
        raise ValueError(f"{size - at} bytes follow the end of the Arrow stream")
    return schema_end, has_views


_VTABLES = [struct.Struct(f"<{count}H").unpack_from for count in range(8)]


def _fields(meta: memoryview, table: int, count: int) -> list[int]:
    """Returns where a table's first fields are, and 0 for those that it lacks."""
    vtable = table - _i32(meta, table)[0]
    if vtable < 0:
        raise ValueError("an offset in the Arrow metadata is out of range")
    present = min(count, max(0, _u16(meta, vtable)[0] - 3) // 2)
    return [at and table + at for at in _VTABLES[present](meta, vtable + 4)] + [0] * (count - present)


def _vector(meta: memoryview, field: int, size: int) -> range:
    """Returns where the items of a vector are."""
    if not field:
        return range(0)
    start = field + _u32(meta, field)[0] + 4
    end = start + size * _u32(meta, start - 4)[0]
    if end > len(meta):
        raise ValueError("a vector in the Arrow metadata does not fit its message")
    return range(start, end, size)


def _batch_cost(meta: memoryview, batch: int, body: memoryview) -> int:
    _, _, field, compression = _fields(meta, batch, 4)
    items = _vector(meta, field, 16)
    buffers = struct.unpack_from(f"<{2 * len(items)}Q", meta, items.start)
    cost: int = sum(buffers[1::2])  # buffers may overlap
    if compression:
        cost += sum(max(0, _i64(body, at)[0]) for at, size in zip(buffers[::2], buffers[1::2], strict=True) if size)
    return cost


def _pairs_cost(meta: memoryview, field: int, spend: Callable[[int], None]) -> int:
    pairs = _vector(meta, field, 4)
    spend(256 * len(pairs))
    return sum(len(_vector(meta, text, 1)) for at in pairs for text in _fields(meta, at + _u32(meta, at)[0], 2))


@functools.lru_cache(128)
def _short_schema_cost(meta: bytes, schema: int) -> int:
    total = 0

    def add(cost: int) -> None:
        nonlocal total
        if (total := total + cost) > _SHORT_SCHEMA << 12:
            raise LimitError("an Arrow schema uses its own parts too often, past the expansion limit")

    _charge_schema(memoryview(meta), schema, add)
    return total


def _charge_schema(meta: memoryview, schema: int, spend: Callable[[int], None]) -> None:
    _, fields, pairs = _fields(meta, schema, 3)
    spend(_pairs_cost(meta, pairs, spend))
    _charge_fields(meta, fields, 0, spend)


def _text_cost(meta: memoryview, field: int) -> int:
    """Returns the length of a name or a zone. pyarrow finds out that one is not UTF-8 only when it is asked for it."""
    where = _vector(meta, field, 1)
    str(meta[where.start : where.stop], "utf-8")
    return len(where)


def _charge_fields(meta: memoryview, field: int, depth: int, spend: Callable[[int], None]) -> None:
    items = _vector(meta, field, 4)
    if not items:
        return
    if depth >= MAX_DEPTH:
        raise ValueError(f"Arrow types nest more than {MAX_DEPTH} deep")
    spend(1024 * len(items))
    for at in items:
        name, _, kind, details, _, children, pairs = _fields(meta, at + _u32(meta, at)[0], 7)
        cost = _text_cost(meta, name)
        if meta[kind] in (_TIMESTAMP, _UNION):
            second = _fields(meta, details + _u32(meta, details)[0], 2)[1]  # a zone, or codes
            cost += _text_cost(meta, second) if meta[kind] == _TIMESTAMP else 4 * len(_vector(meta, second, 4))
        spend(cost + _pairs_cost(meta, pairs, spend) if pairs else cost)
        _charge_fields(meta, children, depth + 1, spend)
