"""Lays Arrow arrays out as an IPC stream whose pieces are the arrays' own memory.

pyarrow's writer is not used: it pads a slice with its neighbours' bytes, writes every buffer behind a view, and aligns
to 8 bytes only.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import frombuffer

from offband._bytes import _checksums
from offband._bytes._dtypes import UINT8
from offband._bytes._format import ALIGNMENT
from offband._errors import EncodeError
from offband._types._arrow_ipc import END, MAX_DEPTH, header
from offband._values import Array, Stream

# A dictionary is part of a column's value, as categories are. But a slice's with more entries than this holds the
# data of the rows that were cut off.
_MAX_CATEGORIES = 256
_MAX_INLINE = 12
# Past this many gaps, one masked copy is cheaper than a piece for each run.
_MAX_RUNS = 256


def stream(schema: pa.Schema, batches: Sequence[pa.RecordBatch | pa.Array], categories: bool = True) -> Stream:
    """Returns a stream of batches. An array stands for a batch of one column.

    `categories` says whether an unordered dictionary is part of the value, as it is to pyarrow and pandas.
    """
    out = _Stream(schema, sum(map(len, batches)), categories)
    for source in batches:
        out.dictionary = 0
        batch = _Batch(out, 0)
        array = source if isinstance(source, pa.Array) else source.to_struct_array()
        if _checksums.watched:  # the bitmaps and offsets of a slice are copied
            _checksums.check_views(filter(None, array.buffers()))
        if array is source:
            batch.array(array)
        else:
            batch.arrays(_parts(array)[5], source.column)
        out.send(batch, len(source), None)
    if out.extensions and not pa.ipc.read_schema(schema.serialize()).equals(schema):
        raise EncodeError("its Arrow extension type is not registered: call pyarrow.register_extension_type")
    if out.metadata and out.pieces:
        out.pieces.append(frombuffer(b"".join(out.metadata), UINT8))
        out.metadata.clear()
    return Stream(out.pieces, b"".join([*out.metadata, END]))


def _parts(array: pa.Array) -> Any:
    """Returns the type, length, null count, offset, buffers, children and dictionary, as a pickle has them.

    For a batch's columns, this one call takes a quarter of the time of asking each for them.
    """
    return array.__reduce__()[1][0]


def is_flat(kind: pa.DataType) -> bool:
    return not kind.num_fields and not isinstance(kind, pa.BaseExtensionType | pa.DictionaryType)


def identity(array: pa.Array) -> object:
    """Returns what is equal for two live, flat arrays of one type only if they are the same rows of the same memory."""
    return array.offset, len(array), [(b.address, b.size) if b else None for b in array.buffers()]


class _Stream:
    __slots__ = ("categories", "dictionary", "extensions", "metadata", "pieces", "rows", "sent", "size")

    def __init__(self, schema: pa.Schema, rows: int, categories: bool) -> None:
        first = schema.serialize()
        self.pieces: list[Any] = []
        self.metadata: list[Any] = [first]  # since the last buffer
        self.size: int = first.size
        self.rows, self.categories = rows, categories
        self.extensions = False
        self.dictionary = 0  # the next one's number: a schema numbers them depth first
        self.sent: dict[int, pa.Array] = {}

    def send(self, batch: "_Batch", rows: int, dictionary: int | None) -> None:
        meta = header(self.size, rows, batch.nodes, batch.buffers, batch.variadic, batch.size, dictionary)
        self.metadata.append(meta)
        if batch.size:
            self.pieces.append(frombuffer(b"".join(self.metadata), UINT8))
            self.pieces += batch.pieces
            self.metadata = []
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

    def add(self, size: int, piece: Array | list[Array]) -> None:
        """Adds one buffer."""
        self.buffers += self.size, size
        if size:
            self.pieces.append(piece)
            self.size += (size + ALIGNMENT - 1) & -ALIGNMENT

    def add_part(self, buffer: pa.Buffer, start: int, size: int) -> None:
        self.add(size, frombuffer(buffer, UINT8, size, start) if size else [])

    def add_numbers(self, numbers: Array, old: Array | None = None) -> None:
        """Adds numbers, or the array's `old` ones if those are the same, so that frames are its own memory."""
        if old is not None and np.array_equal(numbers, old):
            numbers = old
        self.add(numbers.nbytes, numbers.reshape(-1).view(UINT8))

    def add_bits(self, buffer: pa.Buffer, start: int, count: int) -> None:
        if not count:
            self.add(0, [])
        elif not (start % 8 or (count % 8 and buffer[(start + count) // 8] >> count % 8)):
            self.add((count + 7) // 8, frombuffer(buffer, UINT8, (count + 7) // 8, start // 8))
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
        writer = _WRITERS.get(array.type.id)
        if writer:
            writer(self, array, array.type)
        else:
            self.arrays([_parts(array)], lambda _: array)

    def arrays(self, arrays: list[Any], column: Callable[[int], pa.Array]) -> None:
        """Adds arrays, given their parts. Only those that are not flat are asked of `column`."""
        nodes, places, pieces = self.nodes, self.buffers, self.pieces
        for i, (kind, length, nulls, offset, buffers, _, _) in enumerate(arrays):
            layout = kind.id
            if layout in _WRITERS:
                _WRITERS[layout](self, column(i), kind)
                continue
            if nulls < 0:  # they have not been counted
                nulls = column(i).null_count
            nodes += length, nulls
            if nulls:
                self.add_bits(buffers[0], offset, length)
            else:
                places += self.size, 0
            if layout == _BOOL:
                self.add_bits(buffers[1], offset, length)
                continue
            if layout in _TEXT:
                start, size = self.offsets(buffers[1], offset, length, layout)
            else:
                width = kind.byte_width
                start, size = offset * width, length * width
            places += self.size, size
            if size:
                pieces.append(frombuffer(buffers[-1], UINT8, size, start))
                self.size += (size + ALIGNMENT - 1) & -ALIGNMENT

    def children(self, arrays: Iterable[pa.Array]) -> None:
        self.depth += 1
        if self.depth >= MAX_DEPTH:
            raise EncodeError(f"its Arrow types nest more than {MAX_DEPTH} deep")
        for array in arrays:
            self.array(array)
        self.depth -= 1

    def null(self, array: pa.Array, kind: pa.DataType) -> None:
        self.nodes += len(array), len(array)

    def offsets(self, buffer: pa.Buffer, start: int, count: int, layout: int) -> tuple[int, int]:
        """Adds offsets that start at zero, and returns the start and count of the items that they span."""
        width, number = (8, _INT64) if layout in _LARGE else (4, _INT32)
        if not count:
            self.add(width, np.zeros(width, UINT8))
            return 0, 0
        offsets = frombuffer(buffer, UINT8, (count + 1) * width, start * width)
        (first,), (last,) = (
            number.unpack_from(buffer, start * width),
            number.unpack_from(buffer, (start + count) * width),
        )
        if first:
            self.add_numbers(offsets.view(number.format) - first)
        else:
            self.add(len(offsets), offsets)
        return first, last - first

    def lists(self, array: pa.Array, kind: pa.DataType) -> None:
        items = self.offsets(self.start(array)[1], array.offset, len(array), kind.id)
        self.children([array.values.slice(*items)])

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
        offsets, old_sizes = (_numbers(buffer, dtype, array.offset, len(array)) for buffer in buffers[1:3])
        sizes = old_sizes * _bits(buffers[0], array.offset, len(array)) if array.null_count else old_sizes
        used = np.flatnonzero(sizes)
        moved = np.zeros(len(array), dtype)
        starts, ends, moved[used] = _cover(offsets[used], sizes[used])
        if np.array_equal(moved[used], offsets[used]) and offsets.max(initial=0) <= (ends - starts).sum():
            moved = offsets  # those of empty rows are in range too
        self.add_numbers(moved)
        self.add_numbers(sizes, old_sizes)
        self.children([_join(array.values, starts, ends)])

    def views(self, array: pa.Array, kind: pa.DataType) -> None:
        validity, buffer, *data = self.start(array)
        views = _numbers(buffer, np.int32, 4 * array.offset, 4 * len(array)).reshape(-1, 4)
        if array.null_count:
            valid = _bits(validity, array.offset, len(array))
            if views.take(np.flatnonzero(valid == 0), 0).any():
                views = views * valid[:, None]
        long = np.flatnonzero(views[:, 0] > _MAX_INLINE)
        outside = views if len(long) == len(views) else views.take(long, 0)
        used = _gapless(outside)
        if used is not None:
            self.add_numbers(views)
            self.variadic.append(len(used))
            for source, size in zip(data, used, strict=False):
                self.add_part(source, 0, size)
            return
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
            data = frombuffer(buffer, UINT8)
            runs = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
            self.add(sum(map(len, runs)), runs if len(runs) > 1 else runs[0])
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
            old = _numbers(buffers[2], np.int32, array.offset, len(array))
            offsets = old.copy()
            for i, code in enumerate(kind.type_codes):
                rows = np.flatnonzero(codes == code)
                starts, ends, offsets[rows] = _cover(offsets[rows], 1)
                children[i] = _join(children[i], starts, ends)
            self.add_numbers(offsets, old)
        self.children(children)

    def runs(self, array: pa.Array, kind: pa.DataType) -> None:
        first, count = (array.find_physical_offset(), array.find_physical_length()) if len(array) else (0, 0)
        ends = array.run_ends.slice(first, count)
        if array.offset or (count and ends[-1].as_py() != len(array)):
            ends = pa.array(np.minimum(ends.to_numpy() - array.offset, len(array)))
        self.nodes += len(array), 0
        self.children([ends, array.values.slice(first, count)])

    def dictionary(self, array: pa.Array, kind: pa.DataType) -> None:
        indices, values = array.indices, array.dictionary
        if not kind.ordered and self.has_other_rows(indices, len(values)):
            indices, values = _in_use(indices, values)
        self.array(indices)
        self.stream.send_dictionary(values, self.depth)

    def has_other_rows(self, indices: pa.Array, entries: int) -> bool:
        """Reports whether the dictionary may stand for rows that were cut off."""
        if not self.stream.categories:
            return True
        if entries <= _MAX_CATEGORIES:
            return False
        buffer, width = indices.buffers()[1], int(indices.type.byte_width)
        return buffer is not None and bool(buffer.size > max(self.stream.rows, len(indices)) * width + ALIGNMENT)


def _in_use(indices: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns indices and their dictionary without the entries that no row uses."""
    known = indices.drop_null().to_numpy()
    if len(values) > len(known):
        used = np.unique(known)
    else:
        seen = np.zeros(len(values), bool)
        seen[known] = True
        used = np.flatnonzero(seen)
    if len(used) == len(values):
        return indices, values
    starts, ends, _ = _cover(used, 1)
    missing = indices.is_null().to_numpy(zero_copy_only=False)
    numbers = np.zeros(len(indices), known.dtype)
    numbers[~missing] = used.searchsorted(known)
    return pa.array(numbers, mask=missing), _join(values, starts, ends)


def _numbers(buffer: pa.Buffer, dtype: type, start: int, count: int) -> Array:
    return np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize) if count else np.empty(0, dtype)


def _bits(buffer: pa.Buffer, start: int, count: int) -> Array:
    packed = _numbers(buffer, np.uint8, start // 8, (start % 8 + count + 7) // 8)
    return np.unpackbits(packed, bitorder="little")[start % 8 :][:count]


def _gapless(views: Array) -> list[int] | None:
    """Returns how much of each buffer long views use, if they follow each other as a builder leaves them."""
    if not len(views):
        return []
    sources, starts = views[:, 2], views[:, 3]
    ends = starts + views[:, 0]
    lasts = np.flatnonzero(starts[1:] != ends[:-1])
    if sources[0] or starts[0] or starts[lasts + 1].any() or len(lasts) != sources[-1]:
        return None
    counts = np.diff(lasts, prepend=-1, append=len(views) - 1)
    if not np.array_equal(sources, np.arange(len(counts), dtype=np.int32).repeat(counts)):
        return None
    return [*ends[lasts].tolist(), int(ends[-1])]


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


_INT32, _INT64 = struct.Struct("i"), struct.Struct("q")
_ANY = pa.int32()
_BOOL = pa.bool_().id
_TEXT = {kind.id for kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())}
_LARGE = {kind.id for kind in (pa.large_string(), pa.large_binary(), pa.large_list(_ANY), pa.large_list_view(_ANY))}
_WRITERS: dict[int, Callable[[_Batch, pa.Array, pa.DataType], None]] = {
    kind.id: writer
    for writer, kinds in {
        _Batch.null: [pa.null()],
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
