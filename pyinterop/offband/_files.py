"""Blobs in files and streams."""

import io
import os
import stat
from collections.abc import Callable
from typing import Any, TypeAlias

from offband import _atomicfile, _format, _lazy, _load, _sources, _system
from offband._blob import Blob
from offband._encode import plan
from offband._errors import DecodeError, EndOfStream
from offband._format import HEADER_SIZE
from offband._plan import Plan
from offband._reading import Options
from offband._values import DEFAULT_LIMITS, Array, Buffer, Limits

PathOrFile: TypeAlias = Any
"""A path, or a binary file object."""

_MAPPED_FROM = 64 << 10  # a smaller file is faster to read, and a process may have only so many mappings


def dump(obj: Any, file: PathOrFile, *, allow_pickle: bool = False, checksums: bool = True) -> None:
    """Writes `obj` to a path, or to a binary file object after whatever that holds.

    A path is replaced atomically and durably: after a failure or a crash it holds the old file or the new one, whole.
    The file keeps its permissions, and arrays that were loaded from it keep their values.
    """
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file is open in text mode; open it with 'wb'")
    if not hasattr(file, "write") and not isinstance(file, str | bytes | os.PathLike):
        raise TypeError(f"dump takes the value, then a path or a binary file; the second is a {type(file).__name__}")
    blob = plan(obj, allow_pickle=allow_pickle, checksums=checksums)
    if hasattr(file, "write"):
        _write(blob, file)
        return
    with _atomicfile.replace(os.fsdecode(file)) as stream:
        _write(blob, stream)


def _write(blob: Plan, file: Any) -> None:
    raw = isinstance(file, io.RawIOBase)
    for _, piece in blob.pieces():
        written = file.write(piece)
        while raw and written != len(piece):  # only raw files may take less than they are given
            if written is None:
                raise BlockingIOError("cannot write a blob to a non-blocking file")
            piece = piece[written:]
            written = file.write(piece)


def load(
    file: PathOrFile, *, allow_pickle: bool = False, trusted: bool = False, limits: Limits = DEFAULT_LIMITS
) -> Any:
    """Returns the value in the file at a path, or the next one in a binary file object.

    A path is mapped copy-on-write: arrays are read from disk as they are touched, and writing to them never changes
    the file. A file object is read into memory, up to the end of the blob; at its end, the error is an EOFError too.
    The options are those of `loads`.
    """
    return _read(file, lambda blob, _: _load.read(blob, Options(allow_pickle, trusted, limits)))


def open(
    file: PathOrFile, *, allow_pickle: bool = False, trusted: bool = False, limits: Limits = DEFAULT_LIMITS
) -> Any:
    """Is like `load`, but decodes only what is asked for: lists and dicts come as a LazyList or LazyMap.

    No checksum is read but the header's.
    """
    return _read(file, lambda blob, name: _lazy.root(blob, Options(allow_pickle, trusted, limits), name))


def verify(source: PathOrFile | Buffer, *, buffers: Any = None, limits: Limits = DEFAULT_LIMITS) -> None:
    """Raises DecodeError unless a blob keeps every rule and matches every checksum. It loads no pickle.

    `source` is a str or PathLike, a binary file object, or the blob's bytes.
    """
    options = Options(limits=limits, verifying=True)
    if isinstance(source, str | os.PathLike | io.IOBase) or hasattr(source, "readinto"):
        _read(source, lambda blob, _: _load.read(blob, options))
    else:
        _load.read(Blob(source, buffers), options)


def _read(file: PathOrFile, read: Callable[[Blob, str | None], Any]) -> Any:
    if hasattr(file, "read"):
        return read(Blob(_next_blob(file)), None)
    if isinstance(file, bytearray | memoryview) or (isinstance(file, bytes) and b"\0" in file):
        raise TypeError("this takes a path or a binary file; `loads` and `view` take a blob's bytes")
    path = os.fsdecode(file)
    try:
        return read(Blob(_contents(path)), path)
    except DecodeError as error:
        error.filename = path
        raise


def _contents(path: str) -> Buffer:
    with io.FileIO(path) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            return _next_blob(file)
        if status.st_size >= _MAPPED_FROM:
            return _system.map_file(file.fileno(), status.st_size)
        memory = _sources.allocate(status.st_size)
        return memory[: _fill(file, memory.data)]


def _next_blob(file: Any) -> Array:
    head = bytearray(HEADER_SIZE)
    count = _fill(file, memoryview(head))
    if not count:
        raise EndOfStream("the stream has no more blobs")
    header = _format.parse_header(bytes(head[:count]))
    try:
        memory = _sources.allocate(header.size)  # pages cost nothing until the stream fills them
    except (MemoryError, ValueError, OverflowError):
        raise DecodeError(f"the blob's {header.size} bytes do not fit in memory; pass a path to map it") from None
    memory.data[:HEADER_SIZE] = head
    _format.check_size(header, HEADER_SIZE + _fill(file, memory.data[HEADER_SIZE:]))
    return memory


def _fill(file: Any, memory: memoryview) -> int:
    """Reads until `memory` is full or the file ends, and returns the number of bytes."""
    if isinstance(file, io.TextIOBase):
        raise DecodeError("the file is open in text mode; open it with 'rb'")
    filled = 0
    while filled < len(memory):
        # Decompressing files read into a temporary of the size that they are asked for.
        room = memory[filled : filled + 8 * _sources.BLOCK]
        if hasattr(file, "readinto"):
            count = file.readinto(room)
        else:
            data = file.read(len(room))
            count = len(data)
            room[:count] = data
        if count is None:
            raise BlockingIOError("cannot read a blob from a non-blocking file")
        if not count:
            break
        filled += count
    return filled
