"""Finds the name of an object and the builder of a name, importing a codec module only when it is needed.

A codec module has `describe(obj)`, which returns a name and a payload, or None if the type is not one of its own, and
`BUILDERS`, which maps each of its names to a function of the decoded payload.
"""

from collections import deque
from collections.abc import Callable, KeysView, Mapping, ValuesView
from datetime import datetime
from functools import lru_cache, partial
from importlib import import_module
from operator import attrgetter
from os import PathLike
from typing import Any

import numpy as np

from offband._bytes import _dtypes
from offband._errors import DecodeError, EncodeError, MissingLibraryError, missing_library, type_name
from offband._types._reading import reading
from offband._values import Named, Pickled

Builder = Callable[[Any], Any]

PICKLED_ITEM = "offband.pickled"
"""The one name that version 1.1 adds."""

_CODEC_OF_PACKAGE = {
    **dict.fromkeys(["builtins", "collections", "decimal", "uuid"], "standard"),
    **dict.fromkeys(["datetime", "zoneinfo", "offband"], "times"),
    **dict.fromkeys(["numpy", "ml_dtypes"], "numpy"),
    **{package: package for package in ("scipy", "torch", "polars", "pandas")},
    "pyarrow": "arrow",
    "offband.store": "ref",
}
_CODEC_OF_NAME = {
    **dict.fromkeys(["tuple", "set", "frozenset", "ordereddict"], "standard"),
    **dict.fromkeys(["int", "complex", "decimal", "uuid", "msgpack.ext"], "standard"),
    **dict.fromkeys(["date", "time", "datetime", "timedelta", "timezone"], "times"),
    "offband.ref": "ref",
    **dict.fromkeys(["pickle", PICKLED_ITEM], "pickle"),
    "scipy.sparse": "scipy",
    **dict.fromkeys(["torch.tensor", "torch.size", "torch.dtype", "torch.device"], "torch"),
}
_CODEC_PREFIXES = ("numpy.", "arrow.", "polars.", "pandas.")
_RESERVED_PREFIXES = (*_CODEC_PREFIXES, "scipy.", "torch.", "msgpack.", "offband.", "pickle:")
_CONVERSIONS: dict[str, Any] = {
    "dict": Mapping,
    "list": (deque, range, KeysView, ValuesView),
    "str": PathLike,
    "np.asarray": np.memmap,
}

NUMPY_NUMBERS = {kind: spelling for spelling, kind in _dtypes.NUMBERS.items()}
"""The classes of numpy's numbers, which the encoder writes without asking a codec."""

_describers: dict[type, Callable[[Any], tuple[str, Any]]] = {Pickled: attrgetter("described")}
_builders: dict[str, Builder] = {}
_codecs: dict[str, Any] = {}


def _codec(name: str) -> Any:
    if name not in _codecs:
        _codecs[name] = import_module("offband.store._ref_name" if name == "ref" else f"offband._types._{name}")
    return _codecs[name]


def is_reserved(name: str) -> bool:
    return name in _CODEC_OF_NAME or name.startswith(_RESERVED_PREFIXES)


def add(name: str, cls: type, encode: Callable[[Any], Any], decode: Builder) -> None:
    _describers[cls] = lambda obj: (name, encode(obj))
    _builders[name] = decode
    NUMPY_NUMBERS.pop(cls, None)


def describe(obj: Any) -> tuple[str, Any]:
    """Returns the name and payload that stand for an object that is not plain data."""
    kind = type(obj)
    if kind in _describers:
        return _describers[kind](obj)
    if kind is Named:
        return _describe_named(obj)
    module = "numpy" if kind is type and issubclass(obj, np.generic) else kind.__module__
    described = _describer(module)(obj)
    if described is None:
        remedies = f"{_remedy(obj)}offband.register or allow_pickle=True"
        raise EncodeError(f"{type_name(kind)} has no portable form; use {remedies}")
    return described


def cost(obj: Any, name: str, payload: Any) -> int:
    """Returns what readers charge each time that they meet an object, beyond what its tree pays for."""
    if name != "scipy.sparse" or type(obj) is Named:
        return 0
    return _codec("scipy").cost(payload["format"], payload["data"], payload["indices"])  # type: ignore[no-any-return]


def _remedy(obj: Any) -> str:
    """Returns the conversion that keeps the contents of an object whose type cannot be kept."""
    return next((f"{call}(...), " for call, kinds in _CONVERSIONS.items() if issubclass(type(obj), kinds)), "")


@lru_cache(256)
def _describer(module: Any) -> Callable[[Any], tuple[str, Any] | None]:
    codec = _CODEC_OF_PACKAGE.get(module) or _CODEC_OF_PACKAGE.get(str(module).partition(".")[0])
    if not codec:
        return lambda obj: None
    try:
        return _codec(codec).describe  # type: ignore[no-any-return]
    except ImportError as error:
        raise EncodeError(missing_library(f"a value from {module}", error, str(codec))) from error


def _describe_named(named: Named) -> tuple[str, Any]:
    if type(named.name) is not str:
        raise EncodeError("a name must be a str")
    if _CODEC_OF_NAME.get(named.name) in ("standard", "times"):
        try:
            build(named.name, builder(named.name), named.value)
        except DecodeError as error:
            raise EncodeError(error.reason) from None
    return named.name, named.value


def builder(name: str) -> Builder:
    """Returns the function that turns a payload into the object that `name` stands for."""
    if name in _builders:
        return _builders[name]
    codec = name.partition(".")[0] if name.startswith(_CODEC_PREFIXES) else _CODEC_OF_NAME.get(name)
    try:
        found: Builder | None = _codec(codec).BUILDERS.get(name) if codec else None
    except ImportError as error:
        return partial(_without_library, name, error)
    if found is None:
        return partial(Named, name)
    _builders[name] = found
    return found


def describe_rows(rows: list[Any], describe: Callable[[Any], tuple[str, Any]]) -> tuple[str, list[Any]] | None:
    """Returns the name and the payloads of objects of one type, or None if they have no name in common."""
    in_bulk = type(rows[0]) is datetime and datetime not in _describers
    if in_bulk and (payloads := _codec("times").describe_datetimes(rows)):
        return "datetime", payloads
    try:
        names, payloads = zip(*map(describe, rows), strict=True)
    except EncodeError:
        return None
    return (names[0], list(payloads)) if names.count(names[0]) == len(rows) else None


def build_rows(name: str, payloads: list[Any]) -> list[Any]:
    function = builder(name)
    rows: list[Any] | None = _codec("times").build_datetimes(payloads) if name == "datetime" else None
    return rows or build(name, lambda payloads: list(map(function, payloads)), payloads)


def _without_library(name: str, error: ImportError, payload: Any) -> Named:
    if reading().options.verifying:
        return Named(name, payload)
    raise MissingLibraryError(missing_library(name, error, name.partition(".")[0])) from error


def build(name: str, function: Builder, payload: Any) -> Any:
    """Calls a builder, and gives whatever it raises as a DecodeError."""
    try:
        return function(payload)
    except ImportError as error:
        return _without_library(name, error, payload)
    except DecodeError as error:
        error.reason = f"{name}: {error.reason}"
        raise
    except Exception as error:
        raise DecodeError(f"{name}: {type(error).__name__}: {error}") from error
