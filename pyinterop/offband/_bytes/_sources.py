"""What a buffer's bytes come from, and how they are moved in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, starmap
from typing import Any, TypeAlias

import numpy as np
from zlib_ng.zlib_ng import crc32

from offband._bytes import _threads
from offband._bytes._dtypes import UINT8
from offband._bytes._format import ALIGNMENT, PADDING
from offband._values import Array, Buffer, Pieces

BLOCK = 2 << 20
"""The most bytes that are moved at once."""


class Strided:
    """An array that is not contiguous. It is stored in C order."""

    def __init__(self, array: Array) -> None:
        self.original = array
        # Opaque items are copied whole, with the holes of a record.
        self.array = array if array.dtype.names is None else array.view(f"V{array.itemsize}")
        self.nbytes = array.nbytes


class Gathered:
    """Small C-contiguous arrays of one size, each padded to `stride` bytes."""

    def __init__(self, arrays: list[Array], stride: int) -> None:
        self.arrays = arrays
        self.stride = stride
        self.nbytes = len(arrays) * stride


class Ragged:
    """Small C-contiguous arrays of any sizes, each on a multiple of 64."""

    def __init__(self, arrays: list[Array], sizes: Array) -> None:
        self.arrays = arrays
        padded = (sizes + ALIGNMENT - 1) & -ALIGNMENT
        self.starts = padded.cumsum() - padded
        self.ends = self.starts + sizes
        self.nbytes = int(self.ends[-1])


class Terminated:
    """Long strs or bytes, each followed by a NUL. `ends` is the running total of their stored sizes."""

    def __init__(self, rows: list[Any], ends: Array) -> None:
        self.rows = rows
        self.ends = ends
        self.nbytes = int(ends[-1])


SCATTERED = frozenset([Strided, Gathered, Ragged, Terminated, Pieces])
Source: TypeAlias = Any
"""A C-contiguous buffer, or an instance of one of the `SCATTERED` classes."""


def blocks(source: Source) -> Iterator[Array]:
    """Yields arrays, perhaps strided, whose elements in C order are the source's bytes."""
    if type(source) is Strided:
        yield from _split(source.array)
    elif type(source) is Gathered:
        step, padding = BLOCK // source.stride, bytes(source.stride - source.arrays[0].nbytes)
        for start in range(0, len(source.arrays), step):
            batch: list[Buffer] = [*source.arrays[start : start + step], b""]
            yield np.frombuffer(padding.join(batch), UINT8)
    elif type(source) is Ragged:
        paddings = [b"", *map(PADDING.__getitem__, (source.ends % ALIGNMENT).tolist())]
        for rows in _batches(source.ends):
            parts: Iterable[Buffer] = chain.from_iterable(zip(paddings[rows], source.arrays[rows], strict=True))
            yield np.frombuffer(b"".join(parts), UINT8)
    elif type(source) is Terminated:
        for rows in _batches(source.ends):
            yield from _split(np.frombuffer(terminate(source.rows[rows]), UINT8))
    else:
        for buffer in source.buffers if type(source) is Pieces else (source,):
            yield from _split(np.frombuffer(buffer, UINT8))


def views(sources: Iterable[Source]) -> Iterator[Buffer]:
    """Yields the arrays and other buffers whose memory the sources read."""
    for source in sources:
        if type(source) is Strided:
            yield source.array
        elif type(source) in (Gathered, Ragged):
            yield from source.arrays
        elif type(source) is not Terminated:
            yield from source.buffers if type(source) is Pieces else (source,)


def _batches(ends: Array) -> Iterator[slice]:
    """Cuts rows that end at these bytes into runs of about a block."""
    cuts = ends.searchsorted(range(BLOCK, ends[-1], BLOCK)).tolist()
    return starmap(slice, pairwise([0, *cuts, len(ends)]))


def terminate(rows: list[Any]) -> bytes:
    """Returns strs or bytes end to end, each followed by a NUL."""
    return "\0".join([*rows, ""]).encode() if rows and type(rows[0]) is str else b"\0".join([*rows, b""])


def _split(array: Array) -> Iterator[Array]:
    if array.nbytes <= BLOCK or array.size == 1:
        yield array
    elif len(array) == 1:
        yield from _split(array[0])
    else:
        step = max(1, BLOCK * len(array) // array.nbytes)
        for start in range(0, len(array), step):
            yield from _split(array[start : start + step])


def chunks(source: Source) -> Iterator[Array]:
    """Yields the source's bytes as 1-D uint8 arrays."""
    return (np.frombuffer(np.ascontiguousarray(block), UINT8) for block in blocks(source))


def checksum(source: Source) -> int:
    if type(source) not in SCATTERED:
        return crc32(source)
    crc = 0
    for chunk in chunks(source):
        crc = crc32(chunk.data, crc)
    return crc


def address_of(buffer: Buffer) -> int:
    return int(np.frombuffer(buffer, UINT8).ctypes.data)


def extent(array: Array) -> tuple[int, int]:
    """Returns the address of an array's lowest element, and the size from there to the end of its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return array.ctypes.data + sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + array.itemsize


def allocate(size: int) -> Array:
    """Returns uninitialized bytes that start on a multiple of 64."""
    memory = np.empty(size + ALIGNMENT, UINT8)
    start = -memory.__array_interface__["data"][0] % ALIGNMENT
    return memory[start : start + size]


def flatten(source: Source) -> Array:
    """Copies a scattered source into one buffer."""
    memory = allocate(source.nbytes)
    copy(memory, [(0, source)])
    return memory


def copy(memory: Array, placed: Iterable[tuple[int, Source]]) -> None:
    """Copies each source to its offset in `memory`."""

    def jobs() -> Iterator[tuple[int, Array]]:
        for offset, source in placed:
            for block in blocks(source) if type(source) in SCATTERED else _stretches(source):
                yield offset, block
                offset += block.nbytes

    def run(job: tuple[int, Array]) -> None:
        offset, block = job
        np.ndarray(block.shape, block.dtype, memory, offset)[...] = block

    _threads.share(run, jobs(), len(memory))


def _stretches(source: Source) -> Iterator[Array]:
    """Cuts dense bytes into one piece a thread. The C library bypasses the cache only for very long copies."""
    data = np.frombuffer(source, UINT8)
    step = min(max(BLOCK, -(-len(data) // _threads.count())), 1 << 30)
    return (data[start : start + step] for start in range(0, len(data), step))
