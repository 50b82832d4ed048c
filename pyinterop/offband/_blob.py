"""Gives checked access to the parts of one blob."""

import struct
from collections.abc import Iterable, Sized
from functools import lru_cache
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np

from offband import _format, _sources
from offband._dtypes import UINT8, Layout
from offband._errors import DecodeError
from offband._format import ALIGNMENT, ENTRY_SIZE, HEADER_SIZE, Table, parse_header
from offband._values import Array, Buffer

_CACHED_BUFFERS = 256
_parse_small_table = lru_cache(256)(_format.parse_table)
_ENTRY = struct.Struct("<QQ")


class Blob:
    """A blob whose header is sound, with the buffers that travelled beside it."""

    __slots__ = ("_frames", "_memory", "header", "size", "table", "tensors", "view")

    def __init__(self, data: Buffer, buffers: Iterable[Buffer] | None = None) -> None:
        view = memoryview(data)
        if type(data) is not bytes:
            view = view.cast("B") if view.nbytes else memoryview(b"")
        self.view = view
        self.header = header = parse_header(view[:HEADER_SIZE].tobytes())
        self.size = header.size
        """The size of the input, frames included."""
        if len(view) != self.size:
            _format.check_size(header, len(view))
        self.table: Table | None = None
        self.tensors: dict[str, dict[int, Array]] = {}
        """The tensors made so far, by layout and then by place."""
        self._memory: Array | None = None
        self._frames: dict[int, Array] | None = None
        if buffers is not None and (header.buffers or buffers):
            self._take(buffers)

    def _take(self, buffers: Iterable[Buffer]) -> None:
        table = self.check_table()
        # As pickle does, leave the rest of an iterator to the next blob.
        given = buffers if isinstance(buffers, Sized) else islice(buffers, len(table.outside))
        frames = [_as_bytes(buffer) for buffer in given]
        sizes = list(map(len, frames))
        if sizes != table.outside_sizes:
            if len(sizes) != len(table.outside):
                raise DecodeError(f"{len(sizes)} out-of-band buffers were given, not {len(table.outside)}")
            i = next(i for i, size in enumerate(sizes) if size != table.outside_sizes[i])
            raise DecodeError(f"out-of-band buffer {i} has {sizes[i]} bytes, not {table.outside_sizes[i]}")
        self._frames = dict(zip(table.outside, frames, strict=True))
        self.size += sum(sizes)

    @property
    def tree(self) -> memoryview:
        return self.view[self.header.tree : self.header.tree_end]

    def check_table(self) -> Table:
        if self.table is None:
            header = self.header
            parse = _parse_small_table if header.buffers <= _CACHED_BUFFERS else _format.parse_table
            self.table = parse(header, self.view[header.metadata : header.tree].tobytes())
        return self.table

    def check_metadata(self) -> None:
        """Checks the metadata's checksum and the whole buffer table."""
        header = self.header
        if header.checksums != header.size and crc32(self.view[header.metadata : header.tree_end]) != self._sum(0):
            raise DecodeError("the metadata's checksum does not match")
        if header.buffers and self._frames is None and (outside := self.check_table().outside):
            self.locate(outside[0])

    def _sum(self, slot: int) -> Any:
        return struct.unpack_from("<I", self.view, self.header.checksums + 4 * slot)[0]

    def check_buffer(self, number: int) -> None:
        if self.header.checksums != self.header.size and crc32(self.buffer(number).data) != self._sum(number + 1):
            raise DecodeError(f"the checksum of buffer {number} does not match")

    def check_contents(self) -> None:
        """Checks every buffer's checksum, and the padding."""
        header, table = self.header, self.check_table()
        _sources.share(self.check_buffer, iter(range(header.buffers)), self.size)
        parts = [(offset, offset + size) for offset, size in zip(table.offsets, table.sizes, strict=True) if offset]
        parts += [(header.metadata, header.tree_end), (header.size, header.size)]
        if header.checksums != header.size:
            parts.append((header.checksums, header.checksums + 4 * (header.buffers + 1)))
        end = HEADER_SIZE
        for start, stop in sorted(parts):
            gap = self.memory()[end:start]
            if np.count_nonzero(gap):
                raise DecodeError(f"the padding at byte {end + (gap != 0).argmax()} is not zero")
            end = stop

    def memory(self) -> Array:
        """Returns the array that every view is built on. It keeps the input exported, so that it cannot be closed."""
        if self._memory is None:
            self._memory = np.frombuffer(self.view, UINT8)
        return self._memory

    def locate(self, number: int) -> tuple[Array, int, int]:
        """Returns the array that holds a buffer, and the buffer's offset in it and size."""
        if self._frames and number in self._frames:
            frame = self._frames[number]
            return frame, 0, len(frame)
        header = self.header
        if number >= header.buffers:
            raise DecodeError(f"there is no buffer {number}: the table has {header.buffers}")
        if self.table:
            offset, size = self.table.offsets[number], self.table.sizes[number]
        else:
            offset, size = _ENTRY.unpack_from(self.view, header.metadata + ENTRY_SIZE * number)
            if offset:
                _format.check_entry(header, number, offset, size)
        if not offset:
            raise DecodeError(f"buffer {number} is out of band, and no buffers were given")
        return self.memory(), offset, size

    def buffer(self, number: int) -> Array:
        memory, offset, size = self.locate(number)
        return memory[offset : offset + size]

    def tensor(self, number: int, offset: int, layout: Layout) -> Array:
        memory, start, size = self.locate(number)
        dtype, shape, order, nbytes, key = layout
        if offset % ALIGNMENT or offset + nbytes > size:
            raise DecodeError(
                f"a tensor of {nbytes} bytes cannot start at byte {offset} of buffer {number}, which has {size}"
            )
        array: Array = np.ndarray(shape, dtype, memory, start + offset, None, order)
        return self.tensors.setdefault(key, {}).setdefault(offset * self.header.buffers + number, array)

    def strided_tensors(self, number: int, offsets: range, layout: Layout) -> list[Array]:
        """Returns the tensors at `offsets`, which the caller has checked."""
        if not offsets or not 0 < len(layout.shape) < 32:
            return [self.tensor(number, offset, layout) for offset in offsets]
        memory, start, _ = self.locate(number)
        strides = (offsets.step, *self.tensor(number, offsets.start, layout).strides)
        rows: Array = np.ndarray((len(offsets), *layout.shape), layout.dtype, memory, start + offsets.start, strides)
        count = self.header.buffers
        places = range(offsets.start * count + number, offsets.stop * count + number, offsets.step * count)
        return list(map(self.tensors[layout.key].setdefault, places, rows))

    def whole_tensors(self, numbers: range, layout: Layout) -> list[Array]:
        """Returns the tensor at the start of each buffer."""
        return [self.tensor(number, 0, layout) for number in numbers]


def _as_bytes(buffer: Buffer) -> Array:
    try:
        return np.frombuffer(buffer, UINT8)
    except (TypeError, ValueError, BufferError) as error:
        raise DecodeError(f"an out-of-band buffer is not contiguous bytes: {error}") from error
