"""Where a worker finds a large array. Each is mapped copy-on-write, so only the task sees what it changes."""

import os
from typing import NamedTuple, Self

import numpy as np

from offband._bytes._sources import extent
from offband._values import Array
from offband.store import Ref, Span, StoreError
from offband.store._memory import map_file


class Layout(NamedTuple):
    """How an array lies in the bytes from its lowest element to its highest."""

    size: int
    start: int
    """The offset of the first element, which is not the lowest if a stride is negative."""
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, array: Array) -> Self:
        low, size = extent(array)
        return cls(size, array.ctypes.data - low, array.dtype, array.shape, array.strides)

    def over(self, data: Array, kind: type[Array] = np.ndarray) -> Array:
        return np.ndarray.__new__(kind, self.shape, self.dtype, data, self.start, self.strides)


def root(array: Array) -> Array:
    """Returns the array that this one is a view of, or itself."""
    base: object = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array, base = base, base.base
        elif isinstance(base, memoryview):
            base = base.obj
        else:  # as_strided puts an object of its own between two arrays
            base = getattr(base, "base", None) if hasattr(base, "__array_interface__") else None
    return array


def offset_in(whole: Array, part: Array) -> int | None:
    """Returns where the lowest element of `part` is in a contiguous array, or None if any lies outside that."""
    low, size = extent(part)
    offset = low - whole.ctypes.data
    return offset if whole.flags.forc and 0 <= offset <= whole.nbytes - size else None


class Copied(NamedTuple):
    """A copy made for the call."""

    ref: Ref

    def load(self) -> Array:
        array: Array = self.ref.get(writable=True)
        return array


class Window(NamedTuple):
    """A part of a copy that was made of a larger array."""

    ref: Ref
    offset: int
    layout: Layout

    def load(self) -> Array:
        return self.layout.over(self.ref.get(writable=True)[self.offset :])


class Stored(NamedTuple):
    """An array that was in a store already."""

    span: Span
    layout: Layout

    def load(self) -> Array:
        return self.layout.over(np.frombuffer(self.span.get(writable=True), np.uint8))


class Mapped(NamedTuple):
    """An array in a file."""

    path: str
    written: int
    """When the file was last written, in nanoseconds."""
    offset: int
    layout: Layout

    def load(self) -> Array:
        self.check()
        with open(self.path, "rb", buffering=0) as file:
            data = map_file(file.fileno(), self.offset, self.layout.size, "copy")
        return self.layout.over(np.frombuffer(data, np.uint8))

    def check(self) -> None:
        """Raises if the file may no longer have the values that the task was submitted with."""
        status = os.stat(self.path)
        short = status.st_size < self.offset + self.layout.size
        if short or status.st_mtime_ns != self.written:
            change = "cut short" if short else "written in place"
            raise StoreError(f"{os.path.realpath(self.path)} was {change} after an array in it was sent to a task")


Place = Copied | Window | Stored | Mapped
