"""Gives checked access to the parts of one blob."""

import math
import struct
from collections.abc import Iterable, Sized
from functools import lru_cache
from itertools import islice, repeat
from typing import Any
from zlib import crc32

import numpy as np
from numpy import frombuffer, ndarray  # numpy has a module __getattr__, which slows every np.name

from offband import _format, _threads
from offband._dtypes import UINT8, Layout
from offband._errors import DecodeError
from offband._format import ALIGNMENT, CACHED_BUFFERS, ENTRY_SIZE, HEADER_SIZE, Table, parse_header
from offband._values import Array, Buffer

_parse_small_table = lru_cache(256)(_format.parse_table)
_ENTRY = struct.Struct("<QQ")


class Blob:
    """A blob whose header is sound, with the buffers that travelled beside it."""

    __slots__ = ("_frames", "_memory", "_sized", "_table", "_tensors", "header", "view")

    def __init__(self, data: Buffer, buffers: Iterable[Buffer] | None = None) -> None:
        try:
            view = memoryview(data)
        except TypeError:
            raise TypeError(f"a {type(data).__name__} is not bytes; `load` and `open` take a path or a file") from None
        if type(data) is bytes:
            head = data[:HEADER_SIZE]
        else:
            view = view.cast("B") if view.nbytes else memoryview(b"")
            head = view[:HEADER_SIZE].tobytes()
        self.view = view
        self.header = header = parse_header(head)
        if len(view) != header.size:
            _format.check_size(header, len(view))
        self._table: Table | None = None
        self._memory: Array | None = None
        self._tensors: dict[str, dict[int, Array]] = {}  # by layout, then by place
        self._frames: list[Buffer] | None = None
        if buffers is not None and (header.buffers or buffers):
            count = len(self.check_table().frames)
            # As pickle does, leave the rest of an iterator to the next blob.
            frames = list(buffers if type(buffers) is list or isinstance(buffers, Sized) else islice(buffers, count))
            if len(frames) != count:
                raise DecodeError(f"{len(frames)} out-of-band buffers were given, not {count}")
            self._frames = frames
            self._sized = [False] * count  # whether each frame has been found to have its size

    def input_size(self) -> int:
        if self._frames is None:
            return self.header.size
        self.check_frames()
        return self.header.size + self.check_table().frames_size

    def tree(self) -> memoryview:
        return self.view[self.header.tree : self.header.tree_end]

    def check_table(self) -> Table:
        if self._table is None:
            header = self.header
            parse = _parse_small_table if header.buffers <= CACHED_BUFFERS else _format.parse_table
            self._table = parse(header, self.view[header.metadata : header.tree].tobytes())
        return self._table

    def check_metadata(self) -> None:
        """Checks the metadata's checksum and the whole buffer table."""
        header = self.header
        if header.checksums != header.size and crc32(self.view[header.metadata : header.tree_end]) != self._sum(0):
            raise DecodeError("the metadata's checksum does not match")
        if self._table is None:
            self.check_table()

    def check_frames(self) -> None:
        """Checks the out-of-band buffers that nothing has used."""
        if self._frames is None or False in self._sized:
            for number in self.check_table().frames:
                self.locate(number)

    def _sum(self, slot: int) -> Any:
        return struct.unpack_from("<I", self.view, self.header.checksums + 4 * slot)[0]

    def check_buffer(self, number: int) -> None:
        if self.header.checksums != self.header.size and crc32(self.buffer(number).data) != self._sum(number + 1):
            raise DecodeError(f"the checksum of buffer {number} does not match")

    def check_contents(self) -> None:
        """Checks every buffer's checksum, and the padding."""
        header, table = self.header, self.check_table()
        _threads.share(self.check_buffer, iter(range(header.buffers)), self.input_size())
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
            self._memory = frombuffer(self.view, UINT8)
        return self._memory

    def locate(self, number: int) -> tuple[Array, int, int]:
        """Returns the array that holds a buffer, and the buffer's offset in it and size."""
        table = self._table
        if table and number in table.frames:
            if self._frames is None:
                raise DecodeError(f"buffer {number} is out of band, and no buffers were given")
            place, size = table.frames[number], table.sizes[number]
            try:
                frame = frombuffer(self._frames[place], UINT8)
            except (TypeError, ValueError, BufferError) as error:
                raise DecodeError(f"out-of-band buffer {number} is not contiguous bytes: {error}") from error
            if len(frame) != size:
                raise DecodeError(f"out-of-band buffer {number} has {len(frame)} bytes, not {size}")
            self._sized[place] = True
            return frame, 0, size
        header = self.header
        if number >= header.buffers:
            raise DecodeError(f"there is no buffer {number}: the table has {header.buffers}")
        if table:
            return self.memory(), table.offsets[number], table.sizes[number]
        offset, size = _ENTRY.unpack_from(self.view, header.metadata + ENTRY_SIZE * number)
        if not offset:
            self.check_table()
            return self.locate(number)
        _format.check_entry(header, number, offset, size)
        return self.memory(), offset, size

    def buffer(self, number: int) -> Array:
        memory, offset, size = self.locate(number)
        return frombuffer(memory, UINT8, size, offset)

    def tensor(self, number: int, offset: int, layout: Layout) -> Array:
        memory, start, size = self.locate(number)
        if offset % ALIGNMENT or offset + layout.nbytes > size:
            raise DecodeError(
                f"a tensor of {layout.nbytes} bytes cannot start at byte {offset} of buffer {number}, which has {size}"
            )
        array: Array = ndarray(layout.shape, layout.dtype, memory, start + offset, None, layout.order)
        return self._tensors.setdefault(layout.key, {}).setdefault(offset * self.header.buffers + number, array)

    def strided_tensors(self, number: int, offsets: range, layout: Layout) -> list[Array]:
        """Returns the tensors at `offsets`, which the caller has checked."""
        if not offsets or not 0 < len(layout.shape) < 32:
            return [self.tensor(number, offset, layout) for offset in offsets]
        memory, start, _ = self.locate(number)
        strides = (offsets.step, *self.tensor(number, offsets.start, layout).strides)
        rows: Array = ndarray((len(offsets), *layout.shape), layout.dtype, memory, start + offsets.start, strides)
        count = self.header.buffers
        places = range(offsets.start * count + number, offsets.stop * count + number, offsets.step * count)
        return list(map(self._tensors[layout.key].setdefault, places, rows))

    def whole_tensors(self, numbers: range, layout: Layout) -> list[Array]:
        """Returns the tensor at the start of each buffer."""
        arrays = self._fill_frames(numbers, layout)
        if arrays is None:
            return [self.tensor(number, 0, layout) for number in numbers]
        new = dict(enumerate(arrays, numbers.start))
        known = self._tensors.setdefault(layout.key, new)
        return arrays if known is new else list(map(known.setdefault, numbers, arrays))

    def _fill_frames(self, numbers: range, layout: Layout) -> list[Array] | None:
        """Makes the arrays in a few bulk calls, if every buffer is a sound frame that its tensor fills."""
        if not self._frames or not numbers or layout.order != "C":
            return None
        table, count = self.check_table(), len(numbers)
        first = table.frames.get(numbers[0])
        if first is None or table.frames.get(numbers[-1]) != first + count - 1:
            return None
        try:
            arrays: list[Array] = list(map(frombuffer, self._frames[first : first + count], repeat(layout.dtype)))
        except (TypeError, ValueError, BufferError):
            return None
        if table.sizes[numbers.start : numbers.stop] != (layout.nbytes,) * count:
            return None
        if list(map(len, arrays)) != [math.prod(layout.shape)] * count:
            return None
        self._sized[first : first + count] = [True] * count
        return arrays if len(layout.shape) == 1 else [array.reshape(layout.shape) for array in arrays]
