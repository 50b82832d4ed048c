"""Portable names for users' classes."""

import dataclasses
from collections.abc import Callable
from enum import Enum
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeVar, overload

from offband._bytes import _gc
from offband._bytes._expect import expect
from offband._errors import DecodeError, EncodeError, Error, HookError, brief, type_name
from offband._types import _names
from offband._values import Named

T = TypeVar("T")
Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]

_BUILT_IN = (type(None), bool, int, float, str, bytes, bytearray, memoryview, list, dict, tuple, set, frozenset, Named)
_owners: dict[str, str] = {}


@overload
def register(name: str, /) -> Callable[[type[T]], type[T]]: ...
@overload
def register(
    name: str, cls: type[T], /, *, encode: Callable[[T], Any] | None = None, decode: Callable[[Any], T] | None = None
) -> type[T]: ...
def register(name: str, cls: Any = None, /, *, encode: Any = None, decode: Any = None) -> Any:
    """Stores instances of exactly `cls` under `name`, and builds them again when that name is read.

    A dataclass or namedtuple is stored as a map of its fields, and an enum member as its value. Any other class needs
    `encode`, which returns the value to store, and `decode`, which takes it back. `decode` runs on whatever a blob
    holds under the name. Without `cls`, this is a class decorator.
    """
    if type(name) is not str or _names.is_reserved(name):
        raise Error(f"the name {name!r} is reserved, or not a str")
    if cls is None:
        return lambda cls: register(name, cls, encode=encode, decode=decode)
    if cls in _BUILT_IN or type_name(cls) == "numpy.ndarray":
        raise Error(f"{type_name(cls)} already has a stored form")
    if encode is None and decode is None:
        encode, decode = _derive(cls)
    elif encode is None or decode is None:
        raise Error("encode and decode must be given together")
    else:
        encode, decode = partial(_call_encode, encode), partial(_call_decode, decode)
        _names.HOOKED.add(cls)
    # Classes are compared by name, since a notebook or a reload defines the same one again.
    if _owners.setdefault(name, type_name(cls)) != type_name(cls):
        raise Error(f"the name {name!r} belongs to {_owners[name]}")
    _names.add(name, cls, encode, decode)
    return cls


def _call_decode(decode: Callable[[Any], Any], payload: Any) -> Any:
    _gc.resume()
    return decode(payload)


def _call_encode(encode: Callable[[Any], Any], obj: Any) -> Any:
    _gc.resume()
    try:
        return encode(obj)
    except MemoryError:
        raise
    except Exception as error:
        raise HookError(f"{type(error).__name__}: {error}") from error


def _derive(cls: Any) -> Codec:
    if issubclass(cls, Enum):
        return attrgetter("value"), cls
    if not issubclass(cls, (*_BUILT_IN, BaseException)) and dataclasses.is_dataclass(cls):
        return _dataclass(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _namedtuple(cls)
    raise Error(f"{type_name(cls)} is not a plain dataclass, namedtuple or enum, so it needs encode and decode")


def _namedtuple(cls: Any) -> Codec:
    names = dict.fromkeys(cls._fields)
    defaults = {name: _constant(value) for name, value in cls._field_defaults.items()}

    def encode(obj: Any) -> dict[str, Any]:
        _refuse_other_attributes(obj, names)
        return dict(zip(names, obj, strict=True))

    return encode, lambda stored: cls._make(map(_complete(stored, names, defaults).__getitem__, names))


def _dataclass(cls: Any) -> Codec:
    fields = dataclasses.fields(cls)
    names = dict.fromkeys(field.name for field in fields)
    defaults = {f.name: _constant(f.default) for f in fields if f.default is not dataclasses.MISSING}
    defaults |= {f.name: f.default_factory for f in fields if f.default_factory is not dataclasses.MISSING}

    def encode(obj: Any) -> dict[str, Any]:
        _refuse_other_attributes(obj, names)
        return {name: getattr(obj, name) for name in names}

    def decode(stored: Any) -> Any:
        # As in pickle, __init__ is not run: __post_init__ would change the fields a second time.
        obj = object.__new__(cls)
        stored = _complete(stored, names, defaults)
        for name in names:
            object.__setattr__(obj, name, stored[name])
        return obj

    return encode, decode


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def _refuse_other_attributes(obj: Any, names: dict[str, None]) -> None:
    for name in getattr(obj, "__dict__", ()):
        if name in names or name == "__orig_class__":
            continue
        if not isinstance(getattr(type(obj), name, None), cached_property):
            raise EncodeError(f"attribute {name!r} of {type_name(type(obj))} is not a field, and would be lost")


def _complete(stored: Any, names: dict[str, None], defaults: dict[str, Callable[[], Any]]) -> Any:
    """Returns the stored fields, with defaults for those that an older writer left out."""
    if expect(stored, dict).keys() == names.keys():
        return stored
    for name in *stored, *names:
        if name not in names:
            raise DecodeError(f"the class has no field {brief(name)}")
        if name not in stored and name not in defaults:
            raise DecodeError(f"field {name!r} is missing")
    return {name: stored[name] if name in stored else defaults[name]() for name in names}
