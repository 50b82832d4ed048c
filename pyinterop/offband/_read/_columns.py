"""Reads columns, as section 5 of SPEC.md defines them.

Parsing a descriptor takes time in proportion to the descriptor. Rows are checked as they are read.
"""

from collections.abc import Iterable
from itertools import compress, pairwise, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from offband._bytes import _dtypes
from offband._bytes._blob import Blob
from offband._bytes._dtypes import Layout
from offband._bytes._expect import expect, parts, within
from offband._bytes._format import ALIGNMENT, align
from offband._errors import DecodeError, LimitError, brief
from offband._values import Array, all_of

if TYPE_CHECKING:
    from offband._read._decode import Reader

_NUMBERS = ("|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f4", "<f8")
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
MAX_COLUMN_DEPTH = 256
_CACHED_ROWS = 1024  # dicts that stay in the processor's cache while each field is set in turn
_OBJECT_SIZE = 64  # what the expansion limit is charged for a row that may cost the blob nothing


class Column:
    """Rows that can be read by range."""

    n: int
    buffers: tuple[int, ...] = ()
    """The buffers whose bytes are read to reach one row, those of its children aside."""

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        raise NotImplementedError


class Broken(Column):
    """A column that cannot be read. Its siblings still can."""

    def __init__(self, n: int, error: DecodeError) -> None:
        self.n, self._kind, self._reason = n, type(error), error.reason

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        raise self._kind(self._reason)


def _elements(blob: Blob, number: Any, count: int, dtype: str) -> Array:
    data = blob.buffer(within(number))
    if len(data) != count * int(dtype[2]):
        raise DecodeError(f"buffer {number} has {len(data)} bytes, not {count} elements of {dtype[2]}")
    return data.view(dtype)


def _unsigned(width: Any, *allowed: int) -> str:
    if within(width) not in allowed:
        raise DecodeError(f"a column cannot have width {width}")
    return f"<u{width}"


def _with_rows(child: Column, n: int) -> Column:
    if child.n != n:
        raise DecodeError(f"a column has {child.n} rows, not {n}")
    return child


class Numbers(Column):
    def __init__(self, blob: Blob, n: int, dtype: Any, data: Any) -> None:
        if dtype not in _NUMBERS:
            raise DecodeError(f"a number column cannot have dtype {brief(dtype)}")
        self.n, self._buffer, self.values = n, data, _elements(blob, data, n, dtype)
        self.buffers = (data,)

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        reader.claim(self._buffer)
        values: list[Any] = self.values[start:stop].tolist()
        return values


class Spans(Column):
    """A column whose offsets cut something else into rows."""

    def __init__(self, blob: Blob, n: int, width: Any, offsets: Any, extent: int) -> None:
        self.n, self._buffer, self._extent = n, offsets, extent
        self.offsets = _elements(blob, offsets, n + 1, _unsigned(width, 4, 8))
        self.buffers += (offsets,)
        if self.offsets.item(0) != 0 or self.offsets.item(n) != extent:
            raise DecodeError(f"a column's offsets do not run from 0 to {extent}")

    def span(self, row: int) -> tuple[int, int]:
        start, stop = self.offsets.item(row), self.offsets.item(row + 1)
        if not start <= stop <= self._extent:
            raise DecodeError("a column's offsets go down")
        return start, stop

    def bounds(self, reader: "Reader", start: int, stop: int) -> tuple[int, int, Array]:
        """Returns where the rows start and stop, and their offsets from that start."""
        reader.claim(self._buffer)
        offsets = self.offsets[start : stop + 1]
        first, last = offsets.item(0), offsets.item(-1)
        if last > self._extent or np.count_nonzero(offsets[1:] < offsets[:-1]):
            raise DecodeError("a column's offsets go down")
        return first, last, np.subtract(offsets, first, dtype=np.intp, casting="unsafe")


class _Bytes(Spans):
    def __init__(self, blob: Blob, n: int, width: Any, offsets: Any, data: Any) -> None:
        self._data_buffer, self.data = data, blob.buffer(within(data))
        self.buffers = (data,)
        super().__init__(blob, n, width, offsets, len(self.data))

    def cut(self, reader: "Reader", start: int, stop: int) -> tuple[Array, Array]:
        """Returns the rows' bytes, and their offsets in these."""
        reader.claim(self._data_buffer)
        first, last, offsets = self.bounds(reader, start, stop)
        return self.data[first:last], offsets


class Binary(_Bytes):
    separator: Any = b"\0"

    def convert(self, data: memoryview) -> Any:
        return data.tobytes()

    def row(self, row: int) -> Any:
        start, stop = self.span(row)
        if start == stop or self.data.item(stop - 1):
            raise DecodeError("a row of a column does not end in NUL")
        return self.convert(self.data.data[start : stop - 1])

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        data, offsets = self.cut(reader, start, stop)
        if np.count_nonzero(offsets[1:] == offsets[:-1]) or np.count_nonzero(data.take(offsets[1:] - 1)):
            raise DecodeError("a row of a column does not end in NUL")
        view = data.data
        rows = self._cut_whole(data, offsets) if len(data) <= 256 * (stop - start) else None
        return rows or [self.convert(view[first : last - 1]) for first, last in pairwise(offsets.tolist())]

    def _cut_whole(self, data: Array, offsets: Array) -> list[Any] | None:
        """Converts short rows in one call, and cuts the result if it can."""
        whole, count = self.convert(data.data), len(offsets) - 1
        if len(data) - np.count_nonzero(data) == count:
            rows: list[Any] = whole.split(self.separator)
            rows.pop()
            return rows
        # Some rows hold NULs, as hashes do.
        size = offsets.item(1)
        if type(whole) is bytes and size > 1 and not np.count_nonzero(np.diff(offsets) != size):
            return list(np.ndarray(count, f"V{size - 1}", whole, 0, size).tolist())
        if len(whole) == len(data):
            return [whole[first : last - 1] for first, last in pairwise(offsets.tolist())]
        return None


class Text(Binary):
    separator = "\0"

    def convert(self, data: memoryview) -> Any:
        return str(data, "utf-8")


class Packed(_Bytes):
    def packed(self, row: int) -> memoryview:
        return self.data.data[slice(*self.span(row))]

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        data, offsets = self.cut(reader, start, stop)
        return reader.unpack_rows(data.data, offsets[1:].tolist())


class _Parent(Spans):
    def __init__(self, blob: Blob, n: int, width: Any, offsets: Any, child: Any) -> None:
        self.child: Column = child
        super().__init__(blob, n, width, offsets, self.child.n)


class Lists(_Parent):
    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        first, last, offsets = self.bounds(reader, start, stop)
        items = self.child.rows(reader, first, last)
        return [items[a:b] for a, b in pairwise(offsets.tolist())]

    def groups(self, reader: "Reader", start: int, stop: int) -> Iterable[Iterable[Any]]:
        """Yields the rows for a caller that makes other containers of them."""
        first, last, offsets = self.bounds(reader, start, stop)
        items = self.child.rows(reader, first, last)
        if items and not np.count_nonzero(np.diff(offsets) != offsets[1]):
            return zip(*repeat(iter(items), offsets.item(1)), strict=True)
        return (items[a:b] for a, b in pairwise(offsets.tolist()))


class Maps(Spans):
    def __init__(self, blob: Blob, n: int, width: Any, offsets: Any, keys: Any, values: Any) -> None:
        self.keys: Column = keys
        self.values = _with_rows(values, self.keys.n)
        super().__init__(blob, n, width, offsets, self.keys.n)

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        first, last, offsets = self.bounds(reader, start, stop)
        keys, values = self.keys.rows(reader, first, last), self.values.rows(reader, first, last)
        return [reader.make_map(keys[a:b], values[a:b]) for a, b in pairwise(offsets.tolist())]


class Nullable(_Parent):
    def place(self, row: int) -> int | None:
        """Returns the child's row for a row that is present."""
        start, stop = self.span(row)
        if stop - start > 1:
            raise DecodeError("a nullable row holds several values")
        return start if stop > start else None

    def present(self, reader: "Reader", start: int, stop: int) -> tuple[bytes, list[Any]]:
        """Returns a flag for each row, and the values of those that are present."""
        first, last, offsets = self.bounds(reader, start, stop)
        flags = offsets[1:] != offsets[:-1]
        if np.count_nonzero(flags) != last - first:
            raise DecodeError("a nullable row holds several values")
        return flags.tobytes(), self.child.rows(reader, first, last)

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        flags, values = self.present(reader, start, stop)
        take = iter(values).__next__
        return [take() if flag else None for flag in flags]


class Optional(Nullable):
    """A record's field, which a row may leave out."""


class Records(Column):
    def __init__(self, blob: Blob, n: int, names: Any, children: Any) -> None:
        self.n = n
        self.names = [expect(name, str) for name in expect(names, list)]
        if not names or len(set(names)) != len(names):
            raise DecodeError("a record column needs distinct names, and at least one")
        self.children = [_with_rows(child, n) for child in parts(children, len(names))]
        self.buffers = tuple(child.buffers[0] for child in self.children if type(child) is Optional)

    def places(self, row: int) -> dict[str, tuple[Column, int]]:
        """Returns the column and row of each value that a row has."""
        found = {}
        for name, child in zip(self.names, self.children, strict=True):
            column, place = (child.child, child.place(row)) if type(child) is Optional else (child, row)
            if place is not None:
                found[name] = column, place
        return found

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        reader.spend(_OBJECT_SIZE * (stop - start) * len(self.names))
        columns = [
            child.present(reader, start, stop) if type(child) is Optional else (None, child.rows(reader, start, stop))
            for child in self.children
        ]
        # Copying a dict that has the keys already saves hashing them and growing it.
        leading = next((i for i, (flags, _) in enumerate(columns) if flags is not None), len(columns))
        blank = dict.fromkeys(self.names[:leading])
        fields = [(name, flags, iter(values)) for name, (flags, values) in zip(self.names, columns, strict=True)]
        rows: list[Any] = []
        for first in range(0, stop - start, _CACHED_ROWS):
            batch = list(map(dict.copy, repeat(blank, min(_CACHED_ROWS, stop - start - first))))
            for name, flags, values in fields:
                present = batch if flags is None else compress(batch, flags[first : first + _CACHED_ROWS])
                for row, value in zip(present, values, strict=False):
                    row[name] = value
            rows += batch
        return rows


class Zips(Column):
    def __init__(self, blob: Blob, n: int, children: Any) -> None:
        self.n, self.children = n, [_with_rows(child, n) for child in children]
        if not children:
            raise DecodeError("a zip column needs at least one child")

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        return list(map(list, self.groups(reader, start, stop)))

    def groups(self, reader: "Reader", start: int, stop: int) -> Iterable[Iterable[Any]]:
        reader.spend(_OBJECT_SIZE * (stop - start))
        return zip(*[child.rows(reader, start, stop) for child in self.children], strict=True)


class Names(Column):
    def __init__(self, blob: Blob, n: int, name: Any, child: Any) -> None:
        self.n, self.name, self.child = n, expect(name, str), _with_rows(child, n)

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        reader.spend(_OBJECT_SIZE * (stop - start))
        if self.name in _COLLECTIONS and not reader.checks_keys:
            if isinstance(self.child, Lists | Zips):
                return list(map(_COLLECTIONS[self.name], self.child.groups(reader, start, stop)))
            rows = self.child.rows(reader, start, stop)
            if not all_of(rows, list):
                raise DecodeError(f"{self.name}: expected a list")
            return list(map(_COLLECTIONS[self.name], rows))
        return reader.build_rows(self.name, reader.unshared(self.child, start, stop))


class Dictionary(Column):
    def __init__(self, blob: Blob, n: int, width: Any, indices: Any, leaf: Any) -> None:
        self.n, self._buffer = n, indices
        self._indices = _elements(blob, indices, n, _unsigned(width, 1, 2, 4, 8))
        if not isinstance(leaf, Binary):
            raise DecodeError("a dictionary's leaf is not a sound str or bytes column")
        self._leaf = leaf
        self.buffers = (indices, *leaf.buffers)

    def row(self, row: int) -> Any:
        return self._leaf.row(self._check(self._indices.item(row)))

    def _check(self, index: int) -> int:
        if index >= self._leaf.n:
            raise DecodeError(f"a dictionary of {self._leaf.n} rows has no row {index}")
        return index

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        reader.claim(self._buffer)
        indices = self._indices[start:stop]
        if len(indices) < self.n and len(indices) < self._leaf.n:
            for buffer in self._leaf.buffers:
                reader.blob.check_buffer(buffer)
            words = {index: self._leaf.row(self._check(index)) for index in set(indices.tolist())}
            rows = list(map(words.__getitem__, indices.tolist()))
        else:
            leaf = np.fromiter(self._leaf.rows(reader, 0, self._leaf.n), object, self._leaf.n)
            if len(indices):
                self._check(int(indices.max()))
            rows = leaf.take(indices.astype(np.intp)).tolist()
        if reader.copies_words:
            reader.spend(sum(map(len, rows)))
        return rows


class Tensors(Column):
    def __init__(self, blob: Blob, n: int, buffer: Any, stride: Any, dtype: Any, shape: Any, order: Any) -> None:
        self.n, self._buffer, self._stride = n, within(buffer), within(stride)
        self._layout = _dtypes.parse_layout(dtype, shape, order)
        if not stride:
            if buffer + n > blob.header.buffers:
                raise DecodeError("a tensor column runs past the buffer table")
        elif stride % ALIGNMENT or stride < self._layout.nbytes:
            raise DecodeError(f"a tensor column cannot have stride {stride}")
        elif n and (n - 1) * stride + self._layout.nbytes > blob.locate(buffer)[2]:
            raise DecodeError(f"a tensor column runs past the end of buffer {buffer}")

    def row(self, blob: Blob, row: int) -> Array:
        return blob.tensor(self._buffer + (0 if self._stride else row), row * self._stride, self._layout)

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        reader.spend((stop - start) * _tensor_cost(len(self._layout.shape)))
        if not self._stride:
            for row in range(start, stop):
                reader.views(self._buffer + row)
            return [self.row(reader.blob, row) for row in range(start, stop)]
        if stop > start:
            reader.views(self._buffer)
        offsets = range(start * self._stride, stop * self._stride, self._stride)
        return reader.blob.strided_tensors(self._buffer, offsets, self._layout)


class Buffers(Column):
    def __init__(self, blob: Blob, n: int, first: Any) -> None:
        self.n, self._first = n, within(first)
        if first + n > blob.header.buffers:
            raise DecodeError("a column of buffers runs past the buffer table")

    def row(self, blob: Blob, row: int) -> Array:
        number = self._first + row
        return blob.tensor(number, 0, _dtypes.parse_layout("|u1", [blob.locate(number)[2]], "C"))

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        frames = reader.blob.next_frames(self._first + start, self._first + stop)
        if frames is not None:
            return frames
        reader.spend((stop - start) * _tensor_cost(1))
        for row in range(start, stop):
            reader.views(self._first + row)
        return [self.row(reader.blob, row) for row in range(start, stop)]


class Ragged(Spans):
    def __init__(self, blob: Blob, n: int, width: Any, offsets: Any, data: Any, dtype: Any, shape: Any) -> None:
        self._data_buffer, self._dtype, self._shape = within(data), dtype, expect(shape, list)
        super().__init__(blob, n, width, offsets, blob.locate(data)[2])
        self._item_size = _dtypes.parse_layout(dtype, [1, *shape], "C").nbytes
        if not self._item_size:
            raise DecodeError("the items of a ragged column take no bytes")

    def _layout(self, size: int) -> Layout:
        if size < 0 or size % self._item_size:
            raise DecodeError(f"a row of a ragged column cannot have {size} bytes, in items of {self._item_size}")
        return _dtypes.parse_layout(self._dtype, [size // self._item_size, *self._shape], "C")

    def row(self, blob: Blob, row: int) -> Array:
        start, stop = self.span(row)
        return blob.tensor(self._data_buffer, align(start), self._layout(stop - align(start)))

    def rows(self, reader: "Reader", start: int, stop: int) -> list[Any]:
        first, _, offsets = self.bounds(reader, start, stop)
        reader.spend((stop - start) * _tensor_cost(1 + len(self._shape)))
        reader.views(self._data_buffer)
        starts = (offsets[:-1] + (first + ALIGNMENT - 1)) & -ALIGNMENT
        sizes = (offsets[1:] + first - starts).tolist()
        layouts = {}
        for size in dict.fromkeys(sizes):
            layouts[size] = self._layout(size)
            reader.spend(32 * len(layouts[size].key))  # a record dtype is made anew for each
        tensor, buffer = reader.blob.tensor, self._data_buffer
        return [tensor(buffer, offset, layouts[size]) for offset, size in zip(starts.tolist(), sizes, strict=True)]


def _tensor_cost(rank: int) -> int:
    return 2 * _OBJECT_SIZE + 16 * rank


_KINDS: dict[str, tuple[Any, int]] = {
    "number": (Numbers, 4),
    "str": (Text, 5),
    "bytes": (Binary, 5),
    "packed": (Packed, 5),
    "list": (Lists, 5),
    "map": (Maps, 6),
    "nullable": (Nullable, 5),
    "optional": (Optional, 5),
    "record": (Records, 4),
    "zip": (Zips, 3),
    "named": (Names, 4),
    "dictionary": (Dictionary, 5),
    "tensor": (Tensors, 7),
    "ragged": (Ragged, 7),
    "buffers": (Buffers, 3),
}
_CHILDREN = {"list": 1, "map": 2, "nullable": 1, "optional": 1, "named": 1, "dictionary": 1}
"""How many of a descriptor's last items are columns."""


def parse(blob: Blob, descriptor: Any, in_record: bool = False, depth: int = 1) -> Column:
    """Reads one descriptor. A fault after its row count is raised only when the column is read."""
    kind, n = parts(expect(descriptor, list)[:2], 2)
    expect(kind, str)
    within(n)
    try:
        if kind not in _KINDS:
            raise DecodeError(f"a newer format: a column of the unknown kind {brief(kind)}")
        if kind == "optional" and not in_record:
            raise DecodeError("an optional column stands outside a record")
        if depth > MAX_COLUMN_DEPTH:
            raise LimitError(f"columns nest deeper than the format's depth limit of {MAX_COLUMN_DEPTH}")
        cls, count = _KINDS[kind]
        items = parts(descriptor, count)[1:]
        # Children are parsed here, so that a level takes only one of Python's frames.
        holder, first = items, len(items) - _CHILDREN.get(kind, 0)
        if kind == "record" or kind == "zip":
            holder = items[-1] = expect(items[-1], list).copy()
            first = 0
        for i in range(first, len(holder)):
            holder[i] = parse(blob, holder[i], kind == "record", depth + 1)
        column: Column = cls(blob, *items)
    except DecodeError as error:
        return Broken(n, error)
    return column


def parse_ext(blob: Blob, payload: Any) -> int | tuple[Column | None, Column]:
    """Returns the number of a buffer of bytes, or the keys (None for a list) and values of a container."""
    match payload:
        case ["list", values]:
            return None, parse(blob, values)
        case ["map", descriptor, values]:
            keys = parse(blob, descriptor)
            return keys, _with_rows(parse(blob, values), keys.n)
        case ["bytes", buffer]:
            return within(buffer)
    raise DecodeError(f"columns of an unknown form: {brief(payload)}")
