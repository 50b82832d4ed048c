"""Pickles as multiprocessing does, but leaves large arrays out, and sends code with no importable name by value."""

import io
import pickle
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from types import EllipsisType, FunctionType, NoneType, NotImplementedType
from typing import Any, TypeAlias

import numpy as np

from offband._errors import missing_library
from offband._values import Array, Pieces

Part: TypeAlias = "Array | Pieces"
Reducer = Callable[[Array], Any]
"""Returns what `__reduce__` would for an array, or None to leave it alone."""

LARGE = 128 << 10
"""Fewer bytes than this are quicker through a pipe."""

_ARRAYS = frozenset([np.ndarray, np.memmap, np.matrix, np.recarray])
_SINGLETON_TYPES = NoneType, EllipsisType, NotImplementedType


def split(obj: object, by_value: bool, reducer: Reducer | None = None) -> tuple[bytes | None, list[Part]]:
    """Returns a pickle and the large parts that it leaves out. A large pickle is None, and is itself the last part.

    With `by_value`, the receiver does not have this process's `__main__`.
    """
    output = _Output()
    _Pickler(output, by_value, reducer).dump(obj)
    if sum(map(len, output.chunks)) < LARGE:
        return b"".join(output.chunks), output.parts
    return None, [*output.parts, Pieces(output.chunks)]


def join(body: bytes | None, parts: list[Array]) -> Any:
    """Undoes `split`."""
    return pickle.loads(parts.pop().data if body is None else body, buffers=parts)


class _Marker(bytearray):
    """Takes an array's place among the out-of-band buffers, which pickle wants contiguous."""

    array: Array


class _Output:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.parts: list[Part] = []
        self.write = self.chunks.append  # pickle passes a large bytes object on as it is

    def in_band(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if isinstance(view.obj, _Marker):
            self.parts.append(view.obj.array)
        elif view.nbytes >= LARGE:
            self.parts.append(np.frombuffer(view, np.uint8))
        else:
            return True
        return False


class _Pickler(ForkingPickler):
    def __init__(self, output: _Output, by_value: bool, reducer: Reducer | None) -> None:
        super().__init__(output, 5, True, output.in_band)
        self._by_value = by_value
        self._reducer = reducer
        self._cloud: Any = None
        if by_value:
            self._enlist_cloudpickle()

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in _ARRAYS:
            return (self._reducer and self._reducer(obj)) or _reduce_array(obj)
        if (kind is FunctionType or issubclass(kind, type)) and (self._by_value or not _importable(obj)):
            if self._cloud is None:
                self._enlist_cloudpickle(obj)
            return self._cloud.reducer_override(obj)
        return NotImplemented

    def _enlist_cloudpickle(self, obj: object = "code") -> None:
        try:
            import cloudpickle
        except ImportError as error:
            raise pickle.PicklingError(missing_library(f"sending {obj} by value", error, "pickle")) from error
        self._cloud = cloudpickle.Pickler(io.BytesIO(), 5)
        table: Any = self.dispatch_table
        table.update({**self._cloud.dispatch_table, **table})


def _importable(obj: Any) -> bool:
    """Whether pickle can send it by name. Then it must, or it would miss the globals that an initializer sets."""
    found = sys.modules.get(obj.__module__)
    for name in obj.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is obj or obj in _SINGLETON_TYPES


def _reduce_array(array: Array) -> Any:
    if array.nbytes < LARGE or array.dtype.hasobject:
        return array.__reduce__()  # unlike protocol 5's, this gives a writable array for a read-only one
    marker = _Marker()
    marker.array = array.view(f"V{array.itemsize}", np.ndarray)
    return _restore_array, (pickle.PickleBuffer(marker), array.dtype, type(array))


def _restore_array(items: Array, dtype: np.dtype[Any], kind: type[Array]) -> Array:
    array = items.view(dtype)
    # Code that works with pickled arrays may count on their being contiguous and aligned.
    if not (array.flags.forc and array.flags.aligned):
        array = array.copy("A")
    return array if kind is np.ndarray else array.view(kind)
