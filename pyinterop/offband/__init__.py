"""Nested data with arrays and tables, between Python and Go: written with one copy and read with none.

A value comes back exactly, or is refused when it is written. Reading runs no code that the data names.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from offband._errors import DecodeError, EncodeError, Error, LimitError
from offband._explain import explain
from offband._files import dump, load, open, verify
from offband._read._lazy import LazyList, LazyMap, view
from offband._read._load import loads
from offband._types._register import register
from offband._values import Limits, Named
from offband._write._encode import dumps

if TYPE_CHECKING:
    from offband._write._writer import Writer
    from offband.store import Ref, Store

__version__ = "0.1.0"
__all__ = [
    "DecodeError",
    "EncodeError",
    "Error",
    "LazyList",
    "LazyMap",
    "LimitError",
    "Limits",
    "Named",
    "Ref",
    "Store",
    "Writer",
    "dump",
    "dumps",
    "explain",
    "load",
    "loads",
    "open",
    "register",
    "verify",
    "view",
]

# Tracebacks and pickles show these by their public names.
for _public in DecodeError, EncodeError, Error, LimitError, Limits, Named:
    _public.__module__ = __name__

_ON_DEMAND = {"Ref": "store", "Store": "store", "Writer": "_write._writer"}


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(_import_module(f"offband.{_ON_DEMAND[name]}"), name)
    if name in ("futures", "store"):
        return _import_module(f"offband.{name}")
    raise AttributeError(f"module 'offband' has no attribute {name!r}")
