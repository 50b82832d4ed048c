"""Checks buffers against their checksums: once each, and before their bytes are copied.

An array that only views a mapped file is not read, so it is not checked either. A writer that is later given such an
array, or any part of it, finds its file by its address.
"""

import struct
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32, crc32_combine

from offband import _threads
from offband._dtypes import UINT8
from offband._errors import DecodeError
from offband._format import ENTRY, ENTRY_SIZE, Header, parse_table
from offband._values import Array, Buffer

_SHARE = 4 << 20  # what one thread sums at a time


class Checksums:
    """The checksums of one blob, whose bytes as they were stored are `stored`."""

    __slots__ = ("_header", "_starts", "_stored", "filename", "sound")

    def __init__(self, stored: memoryview, header: Header, filename: str | None) -> None:
        self._stored, self._header, self.filename = stored, header, filename
        self.sound: set[int] = set()
        self._starts: tuple[int, ...] | None = None

    def _expected(self, number: int) -> Any:
        return struct.unpack_from("<I", self._stored, self._header.checksums + 4 * (number + 1))[0]

    def check_metadata(self) -> None:
        if crc32(self._stored[self._header.metadata : self._header.tree_end]) != self._expected(-1):
            raise DecodeError("the metadata's checksum does not match")

    def _contents(self, number: int, frames: list[Buffer] | None) -> memoryview:
        offset, size = ENTRY.unpack_from(self._stored, self._header.metadata + ENTRY_SIZE * number)
        return np.frombuffer(frames[number], UINT8).data if frames and not offset else self._stored[offset:][:size]

    def check(self, numbers: Iterable[int], frames: list[Buffer] | None = None) -> None:
        """Checks buffers whose places are known to be right."""
        buffers = {number: self._contents(number, frames) for number in numbers if number not in self.sound}
        large = {number: data for number, data in buffers.items() if len(data) > _SHARE // 16}
        shares = {(number, start): 0 for number, data in large.items() for start in range(0, len(data), _SHARE)}

        def add_up(share: tuple[int, int]) -> None:
            shares[share] = crc32(large[share[0]][share[1] :][:_SHARE])

        if large:
            _threads.share(add_up, iter(list(shares)), sum(map(len, large.values())))
        for number, data in buffers.items():
            if number in large:
                parts = [(shares[number, at], len(data[at:][:_SHARE])) for at in range(0, len(data), _SHARE)]
                found = reduce(lambda crc, part: crc32_combine(crc, *part), parts, 0)
            else:
                found = crc32(data)
            if found != self._expected(number):
                raise DecodeError(f"the checksum of buffer {number} does not match")
            self.sound.add(number)

    def buffers_within(self, start: int, stop: int) -> range:
        """Returns the numbers of the buffers that these bytes of a blob with no frames lie in."""
        if self._starts is None:
            header = self._header
            self._starts = parse_table(header, self._stored[header.metadata : header.tree].tobytes())[0]
        return range(max(0, bisect_right(self._starts, start) - 1), bisect_right(self._starts, stop - 1))


watched: dict[int, tuple[int, int, Checksums, Any]] = {}
"""The addresses and checksums of each blob that has given out unchecked views, for as long as one of them lives."""


def watch(memory: Array, checksums: Checksums) -> None:
    """Notes the array on which a blob's unchecked views are built."""
    start, key = memory.ctypes.data, id(memory)
    watched[key] = start, start + len(memory), checksums, weakref.ref(memory, partial(watched.pop, key))


def check_views(views: Iterable[Buffer]) -> None:
    """Checks the buffers that lie under arrays or other bytes which are about to be copied."""
    if not watched:
        return
    blobs = sorted(watched.copy().values(), key=itemgetter(0))
    wanted: dict[Checksums, set[int]] = {}
    for low, high in _bounds(views):
        start, stop, checksums, _ = blobs[bisect_right(blobs, low, key=itemgetter(0)) - 1] if blobs else (0, 0, None, 0)
        if checksums and start <= low < stop:
            wanted.setdefault(checksums, set()).update(checksums.buffers_within(low - start, high - start))
    for checksums, numbers in wanted.items():
        try:
            checksums.check(sorted(numbers))
        except DecodeError as error:
            error.filename = checksums.filename
            raise


def _bounds(views: Iterable[Buffer]) -> Iterator[tuple[int, int]]:
    """Yields the first address of each view that has any bytes and does not own them, and the one after its last."""
    for view in views:
        array = view if isinstance(view, np.ndarray) else np.frombuffer(view, UINT8)
        if array.base is not None and array.nbytes and type(view) is not bytes:
            reaches = [stride * (size - 1) for stride, size in zip(array.strides, array.shape, strict=True)]
            low = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
            yield low, low + sum(map(abs, reaches)) + array.itemsize
