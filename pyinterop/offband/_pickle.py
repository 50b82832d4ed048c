"""Embedded pickles, for values that have no portable form."""

import gc
import io
import pickle
import types
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from offband._dtypes import UINT8
from offband._errors import DecodeError, EncodeError, missing_library
from offband._expect import expect, parts
from offband._reading import reading
from offband._values import Named

_MAX_PICKLES = 256
_STATELESS = (str, bytes, tuple, frozenset, type, Enum, np.dtype, types.FunctionType, types.BuiltinFunctionType)
_STATELESS += (types.CodeType, types.ModuleType)  # type: ignore[assignment]


class Pickles:
    """Pickles the parts of one value one by one, and fails if only a single pickle of the whole would be right."""

    def __init__(self) -> None:
        self._count = 0
        self._stateful: dict[int, Any] = {}

    def add(self, obj: Any) -> list[Any]:
        self._count += 1
        if self._count > _MAX_PICKLES:
            raise EncodeError("one pickle is faster than this many")
        payload, reached = dump(obj)
        containers = [part for part in reached if isinstance(part, list | tuple | set | dict)]
        if not isinstance(obj, _STATELESS) and id(obj) in map(id, gc.get_referents(*containers)):
            raise EncodeError("an object refers back to what holds it")
        stateful = {id(part): part for part in reached if not isinstance(part, _STATELESS)}
        self.check_apart(stateful)
        self._stateful |= stateful
        return payload

    def check_apart(self, ids: Iterable[int]) -> None:
        if not self._stateful.keys().isdisjoint(ids):
            raise EncodeError("objects share state")


def dump(obj: Any) -> tuple[list[Any], list[Any]]:
    """Returns the payload of the name `pickle`, and the objects that went into it."""
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = _pickler()(file, protocol=5, buffer_callback=buffers.append)
    try:
        pickler.dump(obj)
    except Exception as error:
        raise EncodeError(f"pickle refuses it: {error}") from error
    tensors = [np.frombuffer(buffer.raw(), UINT8) for buffer in buffers]
    return [file.getvalue(), tensors], [part for _, part in pickler.memo.copy().values()]


@cache
def _pickler() -> Any:
    try:
        import cloudpickle
    except ImportError as error:
        raise EncodeError(missing_library("allow_pickle=True", error, "pickle")) from error

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if type(obj) is not np.ndarray or not obj.nbytes or obj.dtype.hasobject:
                return super().reducer_override(obj)
            if obj.flags.forc and obj.dtype.kind in "biufcSU":
                return NotImplemented
            # numpy itself would keep the rest in band.
            order: Any = "F" if obj.flags.fnc else "C"
            return np.ndarray, (obj.shape, obj.dtype, obj.ravel(order).view(UINT8), 0, None, order)

    return Pickler


def _load(stored: Any) -> Any:
    data, tensors = parts(stored, 2)
    expect(data, bytes)
    if any(expect(tensor, np.ndarray).dtype != UINT8 or tensor.ndim != 1 for tensor in expect(tensors, list)):
        raise DecodeError("a buffer is not a 1-D tensor of bytes")
    options = reading().options
    if options.verifying:
        return Named("pickle", stored)
    if not options.allow_pickle:
        raise DecodeError("loading it can run any code; pass allow_pickle=True if you trust its writer")
    try:
        return pickle.loads(data, buffers=tensors)
    except ImportError as error:
        raise DecodeError(str(error)) from error


BUILDERS: dict[str, Callable[[Any], Any]] = {"pickle": _load}
