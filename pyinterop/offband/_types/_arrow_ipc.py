"""The framing of Arrow IPC messages, and just enough of their flatbuffers."""

import struct
import sys
from collections.abc import Callable, Iterator
from itertools import compress

from offband._bytes._format import ALIGNMENT, PADDING
from offband._errors import DecodeError
from offband._values import Array

END = b"\xff\xff\xff\xff\0\0\0\0"
MAX_DEPTH = 64

_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_VERSION_5 = 4
_TIMESTAMP, _UNION = 10, 14
# About what each byte of metadata becomes.
_METADATA_COST = 16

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


Batch = tuple[int | None, int, tuple[int, ...], tuple[int, ...], tuple[int, ...], list[Array]]
"""A message in pieces: the number of its dictionary, if it is one; its rows; the length and null count of each array;
the size of each buffer; how many buffers of data each array of views has; and the buffers that are not empty."""


class Scan:
    """A stream whose framing is sound.

    pyarrow allocates whatever a compressed buffer declares, and copies a string once for each field that points to
    it. So those sizes are added up first.
    """

    __slots__ = ("_dictionaries", "batches", "cost", "has_views", "inflated", "plain", "schema")

    def __init__(self, stream: Array | list[Array], spend: Callable[[int], None]) -> None:
        self.schema = b""
        """The schema's message, which `Schema` checks."""
        self.batches: list[Batch] = []
        self.cost = self.inflated = 0
        self.has_views = False
        self.plain = True
        """Whether each buffer is ready for use: there is no compression, no delta and no old version."""
        self._dictionaries: dict[int, int] = {}
        if isinstance(stream, list):
            self._read_pieces(stream, spend)
        else:
            self._read_whole(stream.data, spend)
        if not self.schema:
            raise ValueError("the Arrow stream does not start with a schema")

    def _read_whole(self, stream: memoryview, spend: Callable[[int], None]) -> None:
        at, size = 0, len(stream)
        while at < size:
            at, body = self._message(stream, at, None, spend)
            if body is None:
                break
            at += body
        if at != size:
            raise ValueError(f"{size - at} bytes follow the end of the Arrow stream")

    def _read_pieces(self, pieces: list[Array], spend: Callable[[int], None]) -> None:
        rest = iter(pieces)
        for piece in rest:
            at, size, stream = 0, len(piece), piece.data
            if not size or size % ALIGNMENT:
                raise ValueError(f"a piece of Arrow metadata has {size} bytes, not a multiple of {ALIGNMENT}")
            spend(_METADATA_COST * size)  # one piece may be listed many times
            while at < size:
                at, body = self._message(stream, at, rest, spend)
                if body is None or (body and at < size):
                    raise ValueError("a piece of Arrow metadata goes on past a body or the end of its stream")

    def _message(
        self, stream: memoryview, start: int, pieces: Iterator[Array] | None, spend: Callable[[int], None]
    ) -> tuple[int, int | None]:
        """Returns where a message's metadata ends, and the size of its body, or None at the end of the stream."""
        at = start + 4
        (length,) = _u32(stream, start)
        if length == 0xFFFFFFFF:
            (length,) = _u32(stream, at)
            at += 4
        if not length:
            return at, None
        meta = stream[at : at + length]
        at += length
        version, kind, head, size, pairs = _fields(meta, _u32(meta)[0], 5)
        size = size and _i64(meta, size)[0]
        if size < 0 or at + (size if pieces is None else 0) > len(stream):
            raise ValueError("the Arrow stream is cut short")
        if pairs:
            spend(_pairs_cost(meta, pairs, spend))
        version = version and _u16(meta, version)[0]
        if version != _VERSION_5:
            if version != _VERSION_5 - 1:
                raise DecodeError(f"Arrow metadata version {version + 1} is not supported")
            self.plain = False
        kind = kind and meta[kind]
        if not self.schema and kind == _SCHEMA and not size:
            self.schema = stream[start:at].tobytes()
        elif self.schema and kind in (_BATCH, _DICTIONARY):
            body = stream[at : at + size] if pieces is None else pieces
            self._batch(meta, head + _u32(meta, head)[0], kind, body, size)
        else:
            raise ValueError("the Arrow stream is not one schema and then batches")
        return at, size

    def _batch(self, meta: memoryview, head: int, kind: int, body: memoryview | Iterator[Array], size: int) -> None:
        number, delta = None, 0
        if kind == _DICTIONARY:
            number, head, delta = _fields(meta, head, 3)
            number, delta = number and _i64(meta, number)[0], delta and meta[delta]
            head += _u32(meta, head)[0]
        rows, nodes, field, compression, variadic = _fields(meta, head, 5)
        buffers, counts = _counts(meta, field, 2), _counts(meta, variadic, 1)
        sizes = buffers[1::2]
        cost, inflated = sum(sizes), 0  # buffers may overlap
        if counts:
            self.has_views = True
        if isinstance(body, memoryview):
            if compression:
                inflated = sum(max(0, _i64(body, at)[0]) for at in compress(buffers[::2], sizes))
        else:
            pieces = _body(body, buffers, size)
            self.batches.append((number, rows and _i64(meta, rows)[0], _counts(meta, nodes, 2), sizes, counts, pieces))
            if compression:
                inflated = sum(max(0, _i64(piece.data)[0]) for piece in pieces)
        if compression or delta:
            self.plain = False
        if number is not None:
            # A delta is joined to a copy of what came before it.
            before = self._dictionaries.get(number, 0) if delta else 0
            self._dictionaries[number] = before + cost + inflated
            cost += before
        self.cost += cost
        self.inflated += inflated


def _body(rest: Iterator[Array], buffers: tuple[int, ...], size: int) -> list[Array]:
    """Takes the pieces of one body."""
    pieces, end, numbers = [], 0, iter(buffers)
    for offset in numbers:
        length = next(numbers)
        if length:
            piece = next(rest, None)
            if piece is None or len(piece) != length or offset != end:
                raise ValueError(f"an Arrow buffer of {length} bytes at {offset} is not the next piece")
            pieces.append(piece)
            end += (length + ALIGNMENT - 1) & -ALIGNMENT
    if end != size:
        raise ValueError(f"the pieces of an Arrow body of {size} bytes make {end}")
    return pieces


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


def _counts(meta: memoryview, field: int, each: int) -> tuple[int, ...]:
    """Returns the numbers in a vector whose items have that many."""
    if not field:
        return ()
    start = field + _u32(meta, field)[0]
    return struct.unpack_from(f"<{each * _u32(meta, start)[0]}Q", meta, start + 4)


def _pairs_cost(meta: memoryview, field: int, spend: Callable[[int], None]) -> int:
    pairs = _vector(meta, field, 4)
    spend(256 * len(pairs))
    return sum(len(_vector(meta, text, 1)) for at in pairs for text in _fields(meta, at + _u32(meta, at)[0], 2))


class Schema:
    """A schema's message that is safe to give to pyarrow, and what pyarrow does not tell of it."""

    def __init__(self, message: bytes, spend: Callable[[int], None]) -> None:
        self.cost = 0
        self.dictionaries: list[int] = []
        """Their numbers, depth first."""
        self._outer = spend
        meta = memoryview(message)[8 if message.startswith(END[:4]) else 4 :]
        head = _fields(meta, _u32(meta)[0], 3)[2]
        order, fields, pairs = _fields(meta, head + _u32(meta, head)[0], 3)
        self.native = bool(order and meta[order]) == (sys.byteorder == "big")
        self._spend(_pairs_cost(meta, pairs, self._spend))
        self._check_fields(meta, fields, 0)
        del self._outer

    def _spend(self, cost: int) -> None:
        self.cost += cost
        self._outer(cost)

    def _check_fields(self, meta: memoryview, field: int, depth: int) -> None:
        items = _vector(meta, field, 4)
        if not items:
            return
        if depth >= MAX_DEPTH:
            raise ValueError(f"Arrow types nest more than {MAX_DEPTH} deep")
        self._spend(1024 * len(items))
        for at in items:
            name, _, kind, details, encoding, children, pairs = _fields(meta, at + _u32(meta, at)[0], 7)
            cost = _text_cost(meta, name)
            if meta[kind] in (_TIMESTAMP, _UNION):
                second = _fields(meta, details + _u32(meta, details)[0], 2)[1]  # a zone, or codes
                cost += _text_cost(meta, second) if meta[kind] == _TIMESTAMP else 4 * len(_vector(meta, second, 4))
            if encoding:
                (number,) = _fields(meta, encoding + _u32(meta, encoding)[0], 1)
                self.dictionaries.append(number and _i64(meta, number)[0])
            self._spend(cost + _pairs_cost(meta, pairs, self._spend) if pairs else cost)
            self._check_fields(meta, children, depth + 1)


def _text_cost(meta: memoryview, field: int) -> int:
    """Returns the length of a name or a zone. pyarrow finds out that one is not UTF-8 only when it is asked for it."""
    where = _vector(meta, field, 1)
    str(meta[where.start : where.stop], "utf-8")
    return len(where)
