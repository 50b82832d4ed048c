"""Keys that the format allows and Python cannot hash, such as a matrix or a signaling NaN."""

from collections import OrderedDict
from typing import Any

import numpy as np

from offband._errors import DecodeError, brief
from offband._types import _names
from offband._types._reading import reading
from offband._values import Named


def is_unhashable(error: Exception) -> bool:
    """Reports whether hashing raised the error. Each type words it in its own way."""
    return type(error) in (TypeError, ValueError) and "hash" in str(error)


def stored_form(value: Any) -> tuple[str, Any]:
    """Returns the name and payload of an object that has just been read."""
    return reading().stored.get(id(value)) or _names.describe(value)


def as_key(value: Any) -> Any:
    """Returns the value, or else its name and payload as an inert pair, which is written as the value is."""
    try:
        hash(value)
    except (TypeError, ValueError):
        kind = type(value)
        if kind is tuple:
            return tuple(map(as_key, value))
        if kind in (list, dict, set, OrderedDict) or (kind is np.ndarray and not value.dtype.hasobject):
            raise DecodeError(f"a value cannot be a key: unhashable type: {kind.__name__!r}") from None
        return Named(*stored_form(value))
    return value


def make_map(pairs: list[tuple[Any, Any]], distinct: bool) -> dict[Any, Any]:
    """Is `dict` for any keys. With `distinct`, it refuses one that is repeated."""
    entries: dict[Any, Any] = {}
    for stored, value in pairs:
        key = as_key(stored)
        if distinct and key in entries:
            raise DecodeError(f"the key {brief(key)} is repeated")
        entries[key] = value
    return entries
