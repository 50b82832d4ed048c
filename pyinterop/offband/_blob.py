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

    __slots__ = ("_frames", "_given", "_memory", "_table", "_tensors", "header", "view")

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
        self._frames: dict[int, Array] = {}  # those of the given buffers whose sizes have been checked
        self._given: list[Buffer] | None = None  # by number
        if buffers is not None and (header.buffers or buffers):
            outside = self.check_table().outside
            # As pickle does, leave the rest of an iterator to the next blob.
            given = list(
                buffers if type(buffers) is list or isinstance(buffers, Sized) else islice(buffers, len(outside))
            )
            if len(given) != len(outside):
                raise DecodeError(f"{len(given)} out-of-band buffers were given, not {len(outside)}")
            if len(given) != header.buffers:
                given = list(map(dict(zip(outside, given, strict=True)).get, range(header.buffers)))
            self._given = given

    def input_size(self) -> int:
        if self._given is None:
            return self.header.size
        self.check_frames()
        return self.header.size + self.check_table().outside_size

    def tree(self) -> memoryview:
        return self.view[self.header.tree : self.header.tree_end]

    def check_table(self) -> Table:
        if self._table is None:
            header = self.header
            parse = _parse_small_table if header.buffers <= _CACHED_BUFFERS else _format.parse_table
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
        outside = (self._table or self.check_table()).outside
        if len(self._frames) != len(outside):
            for number in outside:
                self.locate(number)

    def _sum(self, slot: int) -> Any:
        return struct.unpack_from("<I", self.view, self.header.checksums + 4 * slot)[0]

    def check_buffer(self, number: int) -> None:
        if self.header.checksums != self.header.size and crc32(self.buffer(number).data) != self._sum(number + 1):
            raise DecodeError(f"the checksum of buffer {number} does not match")

    def check_contents(self) -> None:
        """Checks every buffer's checksum, and the padding."""
        header, table = self.header, self.check_table()
        _sources.share(self.check_buffer, iter(range(header.buffers)), self.input_size())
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
        header, table = self.header, self._table
        if number >= header.buffers:
            raise DecodeError(f"there is no buffer {number}: the table has {header.buffers}")
        if table:
            offset, size = table.offsets[number], table.sizes[number]
        else:
            offset, size = _ENTRY.unpack_from(self.view, header.metadata + ENTRY_SIZE * number)
            if offset:
                _format.check_entry(header, number, offset, size)
        if offset:
            return self.memory(), offset, size
        if number in self._frames:
            return self._frames[number], 0, size
        if self._given is None:
            raise DecodeError(f"buffer {number} is out of band, and no buffers were given")
        try:
            frame = frombuffer(self._given[number], UINT8)
        except (TypeError, ValueError, BufferError) as error:
            raise DecodeError(f"out-of-band buffer {number} is not contiguous bytes: {error}") from error
        if len(frame) != size:
            raise DecodeError(f"out-of-band buffer {number} has {len(frame)} bytes, not {size}")
        self._frames[number] = frame
        return frame, 0, size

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

    def frame_tensor(self, number: int, offset: int, layout: Layout) -> Array:
        """Is `tensor`, but quicker for one that fills a frame. Errors are not its own, and may be of any type."""
        if offset or not self._given or not self._table or self._table.offsets[number] or layout.order != "C":
            return self.tensor(number, offset, layout)
        array = frombuffer(self._given[number], layout.dtype)
        if not array.nbytes == layout.nbytes == self._table.sizes[number]:
            raise ValueError("the tensor does not fill its frame")
        self._frames[number] = array
        array = array if len(layout.shape) == 1 else array.reshape(layout.shape)
        return self._tensors.setdefault(layout.key, {}).setdefault(number, array)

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
        arrays = self._whole_frames(numbers, layout) if self._given and layout.order == "C" else None
        if arrays is None:
            return [self.tensor(number, 0, layout) for number in numbers]
        if len(layout.shape) != 1:
            arrays = [array.reshape(layout.shape) for array in arrays]
        return list(map(self._tensors.setdefault(layout.key, {}).setdefault, numbers, arrays))

    def _whole_frames(self, numbers: range, layout: Layout) -> list[Array] | None:
        """Returns 1-D arrays, made in one call each, if every buffer is a frame that its tensor fills."""
        assert self._given
        span, count = slice(numbers.start, numbers.stop), len(numbers)
        try:
            arrays: list[Array] = list(map(frombuffer, self._given[span], repeat(layout.dtype)))
        except (TypeError, ValueError, BufferError):
            return None
        if self.check_table().sizes[span].count(layout.nbytes) != count:
            return None
        if list(map(len, arrays)).count(math.prod(layout.shape)) != count:
            return None
        self._frames.update(zip(numbers, arrays, strict=True))
        return arrays
