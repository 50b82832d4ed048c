"""Walks a value in Python, to find what becomes of each part of it.

The packers are quick but do not know where they are. This walk finds the path of a part that they refused, and cuts out
the parts that have to be pickled. Whether a part can be written is for the packer and the names to say.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
from msgpack import ExtType, Timestamp, packb

from offband._bytes import _dtypes, _exts, _plain
from offband._bytes._format import MAX_DEPTH
from offband._errors import DecodeError, EncodeError, HookError, brief, type_name
from offband._types import _names, _pickle
from offband._types._table import NAMES, OTHER
from offband._values import Named, Path, Pickled, StandIn, Stream
from offband._write._once import Once
from offband._write._strays import refuse_strays

_ALWAYS_FINE = frozenset([NoneType, bool, int, float, bytes, bytearray])
_SCALARS = _ALWAYS_FINE - {bytearray} | {str}
_PACKED = _ALWAYS_FINE | {str, memoryview, ExtType, Timestamp}
_LISTED = 16
_CYCLE = "it holds itself; a cycle needs allow_pickle=True"
_TOO_DEEP = f"values nest deeper than the depth limit of {MAX_DEPTH}"
_PICKLE_DEPTH = 8  # the levels that a pickle's own name and payload may take


class Leaf(NamedTuple):
    """What becomes of one part of a value."""

    path: Path
    type: str
    how: Literal["viewed", "copied", "pickled", "refused"]
    """Whether its memory is used in place at both ends, is converted on the way, needs allow_pickle=True, or fails."""
    why: str
    nbytes: int = 0
    """The size of an array."""


@dataclass(slots=True)
class _Container:
    """A container that is being walked."""

    obj: Any
    path: Path
    children: Iterator[tuple[Path, Any]]
    rebuild: Callable[[list[Any]], Any]
    """Makes what is written in its place, from what is written in its children's."""
    first_leaf: int
    written: list[Any] = field(default_factory=list)
    holds_pickle: bool = False


class Survey:
    """One walk of a value. With `strict`, the first part that would be pickled raises EncodeError."""

    def __init__(self, root: Any, forced: dict[int, tuple[Any, str]], once: Once, strict: bool = False) -> None:
        """`forced` has, by its id, each container that has to be pickled, with the reason. The walk adds to it."""
        self.leaves: list[tuple[Leaf, Any]] = []
        """Each leaf with its object, or with the `Pickled` that stands for it."""
        self.holders: dict[int, Any] = {}
        """By id, the containers that have a pickled part inside."""
        self._forced, self._once, self._strict = forced, once, strict
        once.rewind()
        self._stack = [_Container(None, (), iter([((), root)]), list, 0)]
        self._depths: dict[int, int] = {}
        while not self._stack[0].written:
            step = next(self._stack[-1].children, None)
            if step:
                self._visit(*step)
            else:
                self._leave()
        self.value = self._stack[0].written[0]
        """The value with a `Pickled` for each such part."""

    def _visit(self, path: Path, obj: Any) -> None:
        if id(obj) in self._forced:
            return self._pickle(path, obj, self._forced[id(obj)][1])
        if id(obj) in self._depths:
            return self._pickle_from(self._depths[id(obj)], path, _CYCLE)
        if len(self._stack) > MAX_DEPTH:
            return self._pickle_from(2, path, _TOO_DEEP)
        try:
            found = _look(path, obj, self._once)
        except (MemoryError, DecodeError):
            raise
        except HookError as error:
            if self._strict:
                raise EncodeError(error.reason, path) from error.__cause__
            return self._pickle(path, obj, error.reason, "refused")
        except Exception as error:
            return self._pickle(path, obj, reason(error))
        if isinstance(found, Leaf):
            self.leaves.append((found, obj))
            self._stack[-1].written.append(obj)
        else:
            self._depths[id(obj)] = len(self._stack)
            self._stack.append(_Container(obj, path, *found, len(self.leaves)))
        return None

    def _leave(self) -> None:
        done = self._stack.pop()
        del self._depths[id(done.obj)]
        parent = self._stack[-1]
        if done.holds_pickle:
            self.holders[id(done.obj)] = done.obj
            parent.holds_pickle = True
        parent.written.append(done.rebuild(done.written) if done.holds_pickle else done.obj)

    def _pickle(self, path: Path, obj: Any, why: str, how: Literal["pickled", "refused"] = "pickled") -> None:
        if self._strict:
            raise EncodeError(why, path)
        if len(self._stack) > MAX_DEPTH - _PICKLE_DEPTH:
            return self._pickle_from(2, path, _TOO_DEEP)
        part = Pickled(obj)
        self.leaves.append((Leaf(path, type_name(type(obj)), how, why), part))
        self._stack[-1].written.append(part)
        self._stack[-1].holds_pickle = True
        return None

    def _pickle_from(self, depth: int, path: Path, why: str) -> None:
        """Gives up on the containers that are being walked from `depth` down, and pickles the outermost."""
        if self._strict:
            raise EncodeError(why, path)
        outer = self._stack[depth]
        for container in self._stack[depth:]:
            self._forced[id(container.obj)] = container.obj, why
            del self._depths[id(container.obj)]
        del self._stack[depth:], self.leaves[outer.first_leaf :]
        self._pickle(outer.path, outer.obj, why)

    def parts(self, how: str) -> list[tuple[Leaf, Any]]:
        return [(leaf, obj) for leaf, obj in self.leaves if leaf.how == how]


def find_fault(obj: Any, error: Exception, once: Once) -> EncodeError:
    """Returns the error for a write without pickle that failed with `error`."""
    try:
        Survey(obj, {}, once, strict=True)
    except EncodeError as fault:
        return fault
    return EncodeError(reason(error))


def with_pickles(root: Any, once: Once) -> Survey:
    """Returns a survey whose parts have been pickled, or marked as refused. As little as can be is pickled."""
    forced: dict[int, tuple[Any, str]] = {}
    while True:
        survey = Survey(root, forced, once)
        parts = [part for _, part in survey.parts("pickled")]
        arrays = {id(obj) for _, obj in survey.leaves if type(obj) is np.ndarray}
        try:
            reached = _pickle.pickle_together(parts, arrays, once.reductions)
        except EncodeError as error:
            _mark_refused(survey, error, once)
            return survey
        if reached is None:
            forced[id(root)] = root, "its objects share too many arrays with the rest of it"
        elif reached.isdisjoint(survey.holders.keys() - forced.keys()):
            return survey
        else:
            why = "an object inside it refers back to it"
            forced |= {key: (holder, why) for key, holder in survey.holders.items() if key in reached}


def _mark_refused(survey: Survey, error: EncodeError, once: Once) -> None:
    """Marks the first part that pickle refuses by itself, or else the first of all."""
    places = [i for i, (leaf, _) in enumerate(survey.leaves) if leaf.how == "pickled"]
    blamed = places[0]
    for i in places:
        try:
            _pickle.dump(survey.leaves[i][1].obj, once.reductions)
        except EncodeError as refusal:
            blamed, error = i, refusal
            break
    leaf, part = survey.leaves[blamed]
    survey.leaves[blamed] = leaf._replace(how="refused", why=error.reason), part


def reason(error: Exception) -> str:
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        return f"the str has a lone surrogate at {error.start}, which UTF-8 cannot hold"
    return error.reason if isinstance(error, EncodeError) else f"{type(error).__name__}: {error}"


def _look(path: Path, obj: Any, once: Once) -> Leaf | tuple[Iterator[tuple[Path, Any]], Callable[[list[Any]], Any]]:
    """Returns the leaf that `obj` is, or its children and how to put them together again."""
    if isinstance(obj, StandIn):
        obj = once.call(type(obj).load, obj)
    kind = type(obj)
    label = type_name(kind)
    if kind is list or kind is dict:
        values = obj.values() if kind is dict else obj
        if not obj or (len(obj) > _LISTED and _are_plain(values) and (kind is list or _are_plain(obj))):
            return Leaf(path, label, "copied", f"{len(obj):,} plain values")
        if kind is list:
            return (((*path, i), item) for i, item in enumerate(obj)), list
        odd_keys = [] if _are_plain(obj) else [key for key in obj if not _are_plain([key])]
        children = chain((((*path, key), key) for key in odd_keys), (((*path, key), x) for key, x in obj.items()))
        return children, lambda written: _rebuild_dict(obj, written[: len(odd_keys)], written[len(odd_keys) :])
    if kind is np.ndarray and not obj.dtype.hasobject:
        _dtypes.spell(obj.dtype)
        return Leaf(path, f"{obj.dtype.name}{list(obj.shape)}", "viewed", "contiguous", obj.nbytes)
    if kind is Stream:
        return Leaf(path, "Arrow data", "viewed", "one Arrow IPC stream", obj.whole().nbytes)
    if kind in _PACKED:
        if kind not in _ALWAYS_FINE:
            refuse_strays(packb(obj), 0)
        return Leaf(path, label, "copied", "comes back as bytes" if kind in (bytearray, memoryview) else "plain value")
    name, payload = once.call(_names.describe, obj)
    _exts.name(name)
    entry = NAMES.get(name, OTHER)
    if _are_plain([payload]) or (entry.leaf and kind is not Named):
        return Leaf(path, label, "copied", f"stored as {brief(name)}")
    if entry.main and type(payload) is dict and entry.main in payload:
        return iter([(path, payload[entry.main])]), lambda written: Named(name, payload | {entry.main: written[0]})
    return iter([(path, payload)]), lambda written: Named(name, written[0])


def _rebuild_dict(entries: dict[Any, Any], odd_keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    take = iter(odd_keys).__next__
    return dict(zip([key if _are_plain([key]) else take() for key in entries], values, strict=True))


def _are_plain(items: Collection[Any]) -> bool:
    """Reports whether all are scalars that can be written."""
    if not _SCALARS.issuperset(map(type, items)):
        return False
    return _plain.pack([item for item in items if type(item) is str], dicts=False) is not None
