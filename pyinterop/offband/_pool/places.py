"""Where a worker finds a large array. Each is mapped copy-on-write, so only the task sees what it changes."""

import os
from typing import NamedTuple, Self

import numpy as np

from offband._values import Array
from offband.store import Ref, Span, StoreError
from offband.store._memory import extent, map_file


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
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Copied(NamedTuple):
    """A copy made for the call."""

    ref: Ref

    def load(self) -> Array:
        array: Array = self.ref.get(writable=True)
        return array


class Stored(NamedTuple):
    """An array that was in a store already."""

    span: Span
    layout: Layout

    def load(self) -> Array:
        return self.layout.over(np.frombuffer(self.span.get(writable=True), np.uint8))


class Mapped(NamedTuple):
    """An array in a file."""

    path: str
    offset: int
    layout: Layout

    def load(self) -> Array:
        with open(self.path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < self.offset + self.layout.size:
                raise StoreError(f"{os.path.realpath(self.path)} was cut short after an array in it was sent to a task")
            data = map_file(file.fileno(), self.offset, self.layout.size, "copy")
        return self.layout.over(np.frombuffer(data, np.uint8))


Place = Copied | Stored | Mapped
