"""Says what becomes of each part of a value, and so finds the path of one that is refused."""

from collections.abc import Callable, Iterator
from itertools import chain
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
from msgpack import ExtType, Timestamp

from offband import _dtypes, _exts, _names
from offband._errors import EncodeError, brief, format_path, type_name
from offband._format import MAX_DEPTH
from offband._values import Named, Path, StandIn, Stream

_ALWAYS_FINE = frozenset([NoneType, bool, int, float])
_SINGLE = frozenset(["complex", "time", "datetime", "timedelta", "timezone", "numpy.scalar", "torch.size"])
_SHOWN = 60
_LISTED = 16


class Leaf(NamedTuple):
    """What becomes of one part of a value."""

    path: Path
    type: str
    how: Literal["viewed", "copied", "pickled"]
    """Whether its memory is used in place at both ends, is converted on the way, or needs allow_pickle=True."""
    why: str
    nbytes: int = 0
    """The size of an array."""


class Explanation(list[Leaf]):
    """A list of leaves that prints as a table."""

    def __repr__(self) -> str:
        # What is pickled matters most, so it is never among the rows left out.
        kept = sorted(sorted(range(len(self)), key=lambda i: self[i].how != "pickled")[:_SHOWN])
        rows = [(format_path(self[i].path), self[i].type, self[i].how, self[i].why) for i in kept]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if len(self) > len(rows):
            lines.append(f"... and {len(self) - len(rows):,} more")
        return "\n".join(lines)


def explain(obj: Any) -> Explanation:
    """Says of each leaf of `obj` whether it is viewed in place, copied or pickled, and why.

    A long container of plain scalars is one leaf. Writing fails at the first pickled leaf, unless pickle is allowed.
    """
    return Explanation(leaf for leaf, _ in _walk(obj))


def find_fault(obj: Any, error: Exception, try_pickle: Callable[[Any], Any] | None = None) -> EncodeError:
    """Returns the error for a write that failed with `error`. The fast path does not know where it was."""
    for leaf, part in _walk(obj):
        if leaf.how != "pickled":
            continue
        if try_pickle is None:
            return EncodeError(leaf.why, leaf.path)
        try:
            try_pickle(part)
        except EncodeError as refusal:
            return EncodeError(refusal.reason, leaf.path)
    return EncodeError(_reason(error))


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, EncodeError) else f"{type(error).__name__}: {error}"


def _walk(root: Any) -> Iterator[tuple[Leaf, Any]]:
    # Each entry is a container that is being walked, the type that the user knows it by, and its remaining children.
    stack: list[tuple[Any, Iterator[tuple[Path, Any]]]] = [(None, iter([((), root)]))]
    active: set[int] = set()
    while stack:
        step = next(stack[-1][1], None)
        if step is None:
            active.discard(id(stack.pop()[0]))
            continue
        path, obj = step
        found: Leaf | Iterator[tuple[Path, Any]]
        try:
            if id(obj) in active:
                raise EncodeError("it holds itself; a cycle needs allow_pickle=True")
            if len(stack) > MAX_DEPTH:
                raise EncodeError(f"values nest deeper than the depth limit of {MAX_DEPTH}")
            found = _look(path, obj)
        except Exception as error:
            found = Leaf(path, type_name(type(obj)), "pickled", _reason(error))
        if isinstance(found, Leaf):
            yield found, obj
        else:
            active.add(id(obj))
            stack.append((obj, found))


def _look(path: Path, obj: Any) -> Leaf | Iterator[tuple[Path, Any]]:
    """Returns the leaf that `obj` is, or its children."""
    if isinstance(obj, StandIn):
        obj = obj.load()
    kind = type(obj)
    label = type_name(kind)
    if kind is list or kind is dict:
        values = obj.values() if kind is dict else obj
        odd_keys = [((*path, key), key) for key in obj if not _is_plain(key)] if kind is dict else []
        if not obj or (len(obj) > _LISTED and not odd_keys and all(map(_is_plain, values))):
            return Leaf(path, label, "copied", f"{len(obj):,} plain values")
        return chain(odd_keys, (((*path, key), x) for key, x in (obj.items() if kind is dict else enumerate(obj))))
    if kind is np.ndarray and not obj.dtype.hasobject:
        _dtypes.spell(obj.dtype)
        label = f"{obj.dtype.name}{list(obj.shape)}"
        if obj.flags.forc:
            return Leaf(path, label, "viewed", "contiguous", obj.nbytes)
        return Leaf(path, label, "copied", "not contiguous, so it is gathered in C order when written", obj.nbytes)
    if kind is Stream:
        return Leaf(path, "Arrow data", "viewed", "one Arrow IPC stream", obj.whole().nbytes)
    if kind in _ALWAYS_FINE or kind in (str, bytes, bytearray, memoryview, ExtType, Timestamp):
        _check_plain(obj)
        return Leaf(path, label, "copied", "comes back as bytes" if kind in (bytearray, memoryview) else "plain value")
    name, payload = _names.describe(obj)
    _check_plain(name)
    if _is_plain(payload) or (name in _SINGLE and kind is not Named):
        return Leaf(path, label, "copied", f"stored as {brief(name)}")
    if name == "torch.tensor" and type(payload) is dict and "data" in payload:
        return iter([(path, payload["data"])])
    return iter([(path, payload)])


def _is_plain(obj: Any) -> bool:
    return type(obj) in _ALWAYS_FINE or type(obj) is bytes or (type(obj) is str and not _surrogate(obj))


def _surrogate(text: str) -> str | None:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        return f"the str has a lone surrogate at {error.start}, which UTF-8 cannot hold"
    return None


def _check_plain(obj: Any) -> None:
    if type(obj) is str and (fault := _surrogate(obj)):
        raise EncodeError(fault)
    if type(obj) is memoryview and not obj.c_contiguous:
        raise EncodeError("the memoryview is not contiguous")
    if type(obj) is ExtType and obj.code in _exts.RESERVED:
        raise EncodeError(f"offband uses ext type {obj.code}; store it as Named('msgpack.ext', [type, data])")
