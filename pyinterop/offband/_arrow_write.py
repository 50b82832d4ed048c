"""Lays Arrow arrays out as an IPC stream whose pieces are the arrays' own memory.

pyarrow's writer is not used: it pads a slice with its neighbours' bytes, writes every buffer behind a view, and aligns
to 8 bytes only.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from offband._arrow_ipc import END, MAX_DEPTH, header
from offband._errors import EncodeError
from offband._format import ALIGNMENT, PADDING
from offband._values import Array, Pieces

# A dictionary is part of a column's value, as categories are. But one with more entries than this, and than a slice
# has rows, is the data of the other rows.
_MAX_CATEGORIES = 256
_MAX_INLINE = 12
# Past this many gaps, one masked copy is cheaper than a piece for each run.
_MAX_RUNS = 256


def stream(schema: pa.Schema, batches: Sequence[tuple[int, Sequence[pa.Array]]], categories: bool = True) -> Pieces:
    """Returns a stream of batches, each given as its number of rows and its columns.

    `categories` says whether an unordered dictionary is part of the value, as it is to pyarrow and pandas.
    """
    out = _Stream(schema, sum(length for length, _ in batches), categories)
    for length, columns in batches:
        out.dictionary = 0
        batch = _Batch(out, 0)
        for column in columns:
            batch.array(column)
        out.send(batch, length, None)
    if out.extensions and not pa.ipc.read_schema(out.pieces[0]).equals(schema):
        raise EncodeError("its Arrow extension type is not registered: call pyarrow.register_extension_type")
    out.pieces.append(END)
    return Pieces(out.pieces)


def is_flat(kind: pa.DataType) -> bool:
    return not kind.num_fields and not isinstance(kind, pa.BaseExtensionType | pa.DictionaryType)


def identity(array: pa.Array) -> object:
    """Returns what is equal for two live, flat arrays of one type only if they are the same rows of the same memory."""
    return array.offset, len(array), [(b.address, b.size) if b else None for b in array.buffers()]


class _Stream:
    __slots__ = ("categories", "dictionary", "extensions", "pieces", "rows", "sent", "size")

    def __init__(self, schema: pa.Schema, rows: int, categories: bool) -> None:
        first = schema.serialize()
        self.pieces: list[Any] = [first]
        self.size: int = first.size
        self.rows, self.categories = rows, categories
        self.extensions = False
        self.dictionary = 0  # the next one's number: a schema numbers them depth first
        self.sent: dict[int, pa.Array] = {}

    def send(self, batch: "_Batch", rows: int, dictionary: int | None) -> None:
        meta = header(self.size, rows, batch.nodes, batch.buffers, batch.variadic, batch.size, dictionary)
        self.pieces.append(meta)
        self.pieces += batch.pieces
        self.size += len(meta) + batch.size

    def send_dictionary(self, values: pa.Array, depth: int) -> None:
        number = self.dictionary
        self.dictionary += 1
        if number in self.sent and identity(self.sent[number]) == identity(values):
            return
        batch = _Batch(self, depth)
        batch.array(values)
        self.send(batch, len(values), number)
        if is_flat(values.type):
            self.sent[number] = values  # held, so that its addresses are not used again


class _Batch:
    """The buffers of one message: the bytes of the given rows, and no others."""

    __slots__ = ("buffers", "depth", "nodes", "pieces", "size", "stream", "variadic")

    def __init__(self, out: _Stream, depth: int) -> None:
        self.stream = out
        self.depth = depth
        self.pieces: list[Any] = []
        self.nodes: list[int] = []
        self.buffers: list[int] = []
        self.variadic: list[int] = []
        self.size = 0

    def add(self, size: int, *pieces: Any) -> None:
        """Adds one buffer, made of `pieces`."""
        self.buffers += self.size, size
        if size:
            self.pieces += pieces
            if padding := PADDING[size % ALIGNMENT]:
                self.pieces.append(padding)
            self.size += size + len(padding)

    def add_part(self, buffer: pa.Buffer, start: int, size: int) -> None:
        self.add(size, buffer.slice(start, size) if size and size != buffer.size else buffer)

    def add_numbers(self, numbers: Array) -> None:
        self.add(numbers.nbytes, numbers.reshape(-1).view(np.uint8))

    def add_bits(self, buffer: pa.Buffer, start: int, count: int) -> None:
        if not count or not (start % 8 or (count % 8 and memoryview(buffer)[(start + count) // 8] >> count % 8)):
            self.add_part(buffer, start // 8, (count + 7) // 8)
        else:
            self.add_numbers(np.packbits(_bits(buffer, start, count), bitorder="little"))

    def start(self, array: pa.Array) -> list[Any]:
        """Adds an array's node and validity bitmap, and returns its buffers."""
        buffers: list[Any] = array.buffers()
        length, nulls = len(array), array.null_count
        self.nodes += length, nulls
        if nulls:
            self.add_bits(buffers[0], array.offset, length)
        else:
            self.buffers += self.size, 0
        return buffers

    def array(self, array: pa.Array) -> None:
        kind = array.type
        _WRITERS.get(kind.id, _Batch.fixed)(self, array, kind)

    def children(self, arrays: Iterable[pa.Array]) -> None:
        self.depth += 1
        if self.depth >= MAX_DEPTH:
            raise EncodeError(f"its Arrow types nest more than {MAX_DEPTH} deep")
        for array in arrays:
            self.array(array)
        self.depth -= 1

    def null(self, array: pa.Array, kind: pa.DataType) -> None:
        self.nodes += len(array), len(array)

    def boolean(self, array: pa.Array, kind: pa.DataType) -> None:
        self.add_bits(self.start(array)[1], array.offset, len(array))

    def fixed(self, array: pa.Array, kind: pa.DataType) -> None:
        width = kind.bit_width // 8
        self.add_part(self.start(array)[1], array.offset * width, len(array) * width)

    def offsets(self, array: pa.Array, kind: pa.DataType, buffer: pa.Buffer) -> tuple[int, int]:
        """Adds offsets that start at zero, and returns the start and count of the items that they span."""
        width, code = (8, "q") if kind.id in _LARGE else (4, "i")
        if not len(array):
            self.add(width, bytes(width))
            return 0, 0
        start, size = array.offset * width, (len(array) + 1) * width
        offsets = memoryview(buffer)[start : start + size].cast(code)  # type: ignore[call-overload]
        if first := offsets[0]:
            self.add_numbers(np.frombuffer(offsets, code) - first)
        else:
            self.add_part(buffer, start, size)
        return first, offsets[-1] - first

    def text(self, array: pa.Array, kind: pa.DataType) -> None:
        _, offsets, data = self.start(array)
        self.add_part(data, *self.offsets(array, kind, offsets))

    def lists(self, array: pa.Array, kind: pa.DataType) -> None:
        self.children([array.values.slice(*self.offsets(array, kind, self.start(array)[1]))])

    def fixed_lists(self, array: pa.Array, kind: pa.DataType) -> None:
        self.start(array)
        self.children([array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)])

    def struct(self, array: pa.Array, kind: pa.DataType) -> None:
        self.start(array)
        self.children(map(array.field, range(kind.num_fields)))

    def extension(self, array: pa.Array, kind: pa.DataType) -> None:
        self.stream.extensions = True
        self.array(array.storage)

    def list_views(self, array: pa.Array, kind: pa.DataType) -> None:
        buffers = self.start(array)
        dtype = np.int64 if kind.id in _LARGE else np.int32
        offsets, sizes = (_numbers(buffer, dtype, array.offset, len(array)) for buffer in buffers[1:3])
        if array.null_count:
            sizes = sizes * _bits(buffers[0], array.offset, len(array))
        used = np.flatnonzero(sizes)
        moved = np.zeros(len(array), dtype)
        starts, ends, moved[used] = _cover(offsets[used], sizes[used])
        self.add_numbers(moved)
        self.add_numbers(sizes)
        self.children([_join(array.values, starts, ends)])

    def views(self, array: pa.Array, kind: pa.DataType) -> None:
        validity, buffer, *data = self.start(array)
        views = _numbers(buffer, np.int32, 4 * array.offset, 4 * len(array)).reshape(-1, 4)
        if array.null_count:
            views = views * _bits(validity, array.offset, len(array))[:, None]
        long = np.flatnonzero(views[:, 0] > _MAX_INLINE)
        outside = views if len(long) == len(views) else views[long]
        # All the buffers are laid along one line, so far apart that no run crosses from one to the next.
        starts, ends, moved = _cover((outside[:, 2].astype(np.int64) << 33) + outside[:, 3], outside[:, 0])
        sources, firsts = np.unique(starts >> 33, return_index=True)
        if not np.array_equal(starts, np.arange(len(starts), dtype=np.int64) << 33):
            targets = np.searchsorted(sources, outside[:, 2])
            views = views.copy()
            views[long, 2] = targets
            views[long, 3] = moved - np.append(0, np.cumsum(ends - starts))[firsts][targets]
        self.add_numbers(views)
        self.variadic.append(len(sources))
        bounds = [*firsts.tolist(), len(starts)]
        for i, source in enumerate(sources.tolist()):
            runs = slice(bounds[i], bounds[i + 1])
            self.add_runs(data[source], starts[runs] - (source << 33), ends[runs] - (source << 33))

    def add_runs(self, buffer: pa.Buffer, starts: Array, ends: Array) -> None:
        if len(starts) <= _MAX_RUNS:
            self.add(int((ends - starts).sum()), *map(buffer.slice, starts.tolist(), (ends - starts).tolist()))
        else:
            steps = np.diff(np.column_stack([starts, ends]).reshape(-1))  # a run, a gap, a run...
            keep = np.repeat(np.arange(len(steps)) % 2 == 0, steps)
            self.add_numbers(_numbers(buffer, np.uint8, int(starts[0]), len(keep))[keep])

    def union(self, array: pa.Array, kind: pa.DataType) -> None:
        buffers = array.buffers()
        self.nodes += len(array), 0
        self.add_part(buffers[1], array.offset, len(array))
        children = list(map(array.field, range(kind.num_fields)))
        if kind.mode == "dense":
            codes = _numbers(buffers[1], np.int8, array.offset, len(array))
            offsets = _numbers(buffers[2], np.int32, array.offset, len(array)).copy()
            for i, code in enumerate(kind.type_codes):
                rows = np.flatnonzero(codes == code)
                starts, ends, offsets[rows] = _cover(offsets[rows], 1)
                children[i] = _join(children[i], starts, ends)
            self.add_numbers(offsets)
        self.children(children)

    def runs(self, array: pa.Array, kind: pa.DataType) -> None:
        first, count = (array.find_physical_offset(), array.find_physical_length()) if len(array) else (0, 0)
        ends = array.run_ends.slice(first, count).to_numpy()
        self.nodes += len(array), 0
        self.children([pa.array(np.minimum(ends - array.offset, len(array))), array.values.slice(first, count)])

    def dictionary(self, array: pa.Array, kind: pa.DataType) -> None:
        indices, values = array.indices, array.dictionary
        if not kind.ordered and self.has_other_rows(indices, len(values)):
            known = indices.drop_null().to_numpy()
            starts, ends, moved = _cover(known, 1)
            missing = indices.is_null().to_numpy(zero_copy_only=False)
            numbers = np.zeros(len(array), known.dtype)
            numbers[~missing] = moved
            indices, values = pa.array(numbers, mask=missing), _join(values, starts, ends)
        self.array(indices)
        self.stream.send_dictionary(values, self.depth)

    def has_other_rows(self, indices: pa.Array, entries: int) -> bool:
        """Reports whether the indices are a slice, whose dictionary stands for the rows that were cut off."""
        buffer, width = indices.buffers()[1], int(indices.type.byte_width)
        size: int = 0 if buffer is None else buffer.size
        if not self.stream.categories:
            return size > len(indices) * width
        rows = max(self.stream.rows, len(indices))
        return entries > max(rows, _MAX_CATEGORIES) and size > rows * width + ALIGNMENT


def _numbers(buffer: pa.Buffer, dtype: type, start: int, count: int) -> Array:
    return np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize) if count else np.empty(0, dtype)


def _bits(buffer: pa.Buffer, start: int, count: int) -> Array:
    packed = _numbers(buffer, np.uint8, start // 8, (start % 8 + count + 7) // 8)
    return np.unpackbits(packed, bitorder="little")[start % 8 :][:count]


def _cover(starts: Array, sizes: Array | int) -> tuple[Array, Array, Array]:
    """Returns the starts and ends of the runs that spans cover, and where each span starts with the gaps closed."""
    starts = starts.astype(np.int64, copy=False)
    if not len(starts):
        return starts, starts, starts
    ends = starts + sizes
    order = np.argsort(starts) if (starts[1:] < starts[:-1]).any() else slice(None)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    firsts = np.append(0, np.flatnonzero(starts[1:] > ends[:-1]) + 1)
    bounds = np.append(firsts, len(starts))
    run_starts, run_ends = starts[firsts], ends[bounds[1:] - 1]
    moved = np.empty_like(starts)
    moved[order] = starts - np.repeat(np.cumsum(run_starts - np.append(0, run_ends[:-1])), np.diff(bounds))
    return run_starts, run_ends, moved


def _join(array: pa.Array, starts: Array, ends: Array) -> pa.Array:
    """Returns some runs of an array's rows. Unlike `take`, this works for every type."""
    parts = list(map(array.slice, starts.tolist(), (ends - starts).tolist())) or [array.slice(0, 0)]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


_ANY = pa.int32()
_LARGE = {kind.id for kind in (pa.large_string(), pa.large_binary(), pa.large_list(_ANY), pa.large_list_view(_ANY))}
_WRITERS: dict[int, Callable[[_Batch, pa.Array, pa.DataType], None]] = {
    kind.id: writer
    for writer, kinds in {
        _Batch.null: [pa.null()],
        _Batch.boolean: [pa.bool_()],
        _Batch.text: [pa.string(), pa.binary(), pa.large_string(), pa.large_binary()],
        _Batch.views: [pa.string_view(), pa.binary_view()],
        _Batch.lists: [pa.list_(_ANY), pa.large_list(_ANY), pa.map_(_ANY, _ANY)],
        _Batch.list_views: [pa.list_view(_ANY), pa.large_list_view(_ANY)],
        _Batch.fixed_lists: [pa.list_(_ANY, 1)],
        _Batch.struct: [pa.struct([])],
        _Batch.union: [pa.sparse_union([]), pa.dense_union([])],
        _Batch.runs: [pa.run_end_encoded(_ANY, _ANY)],
        _Batch.dictionary: [pa.dictionary(_ANY, _ANY)],
        _Batch.extension: [pa.fixed_shape_tensor(_ANY, [1])],
    }.items()
    for kind in kinds
}
