"""Turns a value into a tree and the sources of its buffers.

A compiled packer does the walking, and calls back for what it does not know. Before that, a short search near the root
finds the large containers, which are worth storing by column.
"""

from itertools import islice
from typing import Any

import numpy as np
from msgpack import ExtType, Packer
from numpy import ndarray

from offband import _columnize, _exts, _names, _plain
from offband._columnize import FEW_ROWS, LONG_TEXT, SCALARS
from offband._errors import DecodeError, EncodeError
from offband._explain import find_fault
from offband._format import CACHED_BUFFERS, COLUMNS_EXT, PIECES_MINOR, place, place_few
from offband._gc import without_gc
from offband._plan import LARGE_BYTES, BufferCallback, Plan, hand_over
from offband._sources import Source
from offband._strays import has_strays
from offband._tensors import HOLE, PACKED_HOLE, Buffers
from offband._values import Array, Named, Pieces, StandIn, Stream

MANY_ROWS = 512
"""From this many rows on, a column of numbers is faster than plain MessagePack, and so is finding one array."""
MANY_OBJECTS = 4096
"""Columns of anything else repay their fixed cost later. Below this, a lazy reader skips over the rows quickly."""

_LARGE: dict[type, int] = {dict: FEW_ROWS, list: FEW_ROWS, tuple: FEW_ROWS, bytes: LARGE_BYTES, bytearray: LARGE_BYTES}
_HEAVY: dict[type, int] = {list: 16, str: LONG_TEXT, bytes: LONG_TEXT}  # from these lengths, rows count as arrays do
_SEARCHED = 32
_MAX_SEARCH_DEPTH = 32
_GLANCED = 4
_TUPLE = _exts.name("tuple")

Encoded = tuple[bytes, list[Source], list[int], int]
"""The tree, the source and the size of each buffer, and the minor version that they need."""


class Encoder:
    """Encodes one value at a time. It is reused, because making a packer costs more than packing a small value."""

    def __init__(self, first: int = 0) -> None:
        self._pack = self._new_packer()
        self._allow_pickle = self._frames = False
        self._active: set[int] = set()
        self._described: dict[int, tuple[Any, Any]] = {}
        self._arrays: list[Any] = []  # those whose holes are not filled yet
        self._packed: list[bytes] = []
        self._pickles: Any = None
        self._exts = self._minor = 0
        self.buffers = Buffers(first)

    def encode(self, obj: Any, allow_pickle: bool, frames: bool = False, plain: bytes | None = None) -> Encoded:
        """`frames` says that the buffers will be handed over as they lie. `plain` is `obj`, if it is packed already."""
        self._allow_pickle, self._frames = allow_pickle, frames
        buffers = self.buffers
        try:
            prepared = self._prepare(obj)
            if plain and prepared is obj:
                return plain, [], [], 0
            # The extra list makes the packer's depth limit no higher than a reader's.
            tree = self._pack([prepared])[1:]
            if has_strays(b"".join([tree, *self._packed]) if self._packed else tree, self._exts):
                raise EncodeError("a msgpack.ExtType has a type that offband uses")
            if self._arrays:
                tree = b"".join(buffers.fill(tree, self._arrays))
            if self._pickles:
                self._pickles.check_apart(buffers.places)
            return tree, buffers.sources, buffers.sizes, self._minor
        except (MemoryError, DecodeError):  # the latter is damage to a lazy value
            raise
        except Exception as error:
            if not allow_pickle:
                raise find_fault(obj, error) from error
        finally:
            self._exts = self._minor = 0
            self._pickles, self._arrays, self.buffers = None, [], Buffers(buffers.first)
            if self._packed or self._described:
                self._packed, self._described = [], {}
        self._pack = self._new_packer()  # a cycle may have made the old one huge
        return self.encode(_pickle_whole(obj), False, frames)

    def _new_packer(self) -> Any:
        return Packer(strict_types=True, default=self._default, buf_size=4096).pack

    def _prepare(self, root: Any) -> Any:
        """Returns the value to pack: `root`, or a copy of its top in which large containers are columns."""
        kind = type(root)
        if kind not in _LARGE:
            return root
        if len(root) >= _LARGE[kind]:
            return self._large(root)
        if kind is bytes or kind is bytearray:
            return root
        searched, found = [root], False
        for node in searched:
            for child in node.values() if type(node) is dict else node:
                if type(child) in _LARGE:
                    if len(child) >= _LARGE[type(child)]:
                        found = True
                    elif len(searched) < _SEARCHED and _LARGE[type(child)] == FEW_ROWS:
                        searched.append(child)
        return self._rewrite(root, set(map(id, searched))) if found else root

    def _rewrite(self, node: Any, searched: set[int]) -> Any:
        if type(node) in _LARGE and len(node) >= _LARGE[type(node)]:
            return self._large(node)
        if id(node) not in searched:
            return node
        searched.remove(id(node))
        if type(node) is dict:
            return {key: self._rewrite(child, searched) for key, child in node.items()}
        return type(node)([self._rewrite(child, searched) for child in node])

    def _large(self, node: Any) -> Any:
        kind = type(node)
        if kind is bytes or kind is bytearray:
            return self._columns("bytes", self.buffers.add(node, len(node)))
        if id(node) in self._active:
            raise EncodeError("a container holds itself")
        if len(self._active) >= _MAX_SEARCH_DEPTH:
            return node
        self._active.add(id(node))
        try:
            if kind is tuple:
                self._exts += 1
                return [_TUPLE, without_gc(self._container, list(node), None)]
            if kind is dict:
                return without_gc(self._container, list(node.values()), node)
            return without_gc(self._container, node, None)
        finally:
            self._active.remove(id(node))

    def _container(self, rows: list[Any], keys: Any) -> Any:
        first, values = type(rows[0]), None
        heavy = first in (bool, int, float, ndarray) or (first in _HEAVY and len(rows[0]) >= _HEAVY[first])
        many = len(rows) >= (MANY_ROWS if heavy else MANY_OBJECTS)
        if many or (first is ndarray and rows[0].nbytes <= _columnize.SMALL_TENSOR):
            values = _columnize.regular(self, rows)
        if values is None:
            kinds = set(map(type, rows))
            # A reader skips over plain scalars as fast as it would read their offsets.
            if not many or kinds <= SCALARS:
                rows = self._prepare_rows(rows, kinds)
                return rows if keys is None else dict(zip(keys, rows, strict=True))
            values = _columnize.packed(self, rows)
        if keys is None:
            return self._columns("list", values)
        return self._columns("map", _columnize.column(self, list(keys)), values)

    def _prepare_rows(self, rows: list[Any], kinds: set[type]) -> list[Any]:
        if kinds.isdisjoint(_LARGE) or (kinds <= _LARGE.keys() and max(map(len, rows)) < FEW_ROWS):
            return rows
        return [self._large(row) if type(row) in _LARGE and len(row) >= _LARGE[type(row)] else row for row in rows]

    def _columns(self, *payload: Any) -> ExtType:
        self._exts += 1
        return _exts.make(COLUMNS_EXT, payload)

    def _default(self, obj: Any) -> Any:
        kind = type(obj)
        if (kind is ndarray and not obj.dtype.hasobject) or kind is Pieces:
            self._arrays.append(obj)
            return HOLE
        if kind is Stream:
            stored = obj.stored(self._frames)
            if type(stored) is Pieces:
                return self._default(stored)
            self._minor = PIECES_MINOR
            self._arrays += stored
            return [HOLE] * len(stored)
        self._exts += 1
        if kind is tuple:
            return [_TUPLE, list(obj)]
        if isinstance(obj, StandIn):
            self._exts -= 1
            loaded = self._prepare(obj.load())
            return loaded if type(loaded) in (list, dict, ExtType) else self._default(loaded)
        try:
            name, payload = self.describe(obj)
        except EncodeError:
            if not self._allow_pickle:
                raise
            name, payload = "pickle", self._pickle(obj)
        return [_exts.name(name), self._prepare(payload)]

    def _pickle(self, obj: Any) -> Any:
        from offband._pickle import Pickles

        self._pickles = self._pickles or Pickles()
        return self._pickles.add(obj)

    def describe(self, obj: Any) -> tuple[str, Any]:
        if id(obj) in self._described:
            described: tuple[str, Any] = self._described[id(obj)][1]
            return described
        described = _names.describe(obj)
        # Describing these makes new views, which would hide that the same memory comes twice.
        if type(described[1]) is Stream or isinstance(obj, ndarray):
            self._described[id(obj)] = obj, described
        return described

    def pack_rows(self, rows: list[Any]) -> tuple[bytes, Array]:
        """Returns the rows as MessagePack, end to end, and where each ends."""
        pack = self._new_packer()  # the main one may be busy
        kinds, exts, waiting = set(map(type, rows)), self._exts, len(self._arrays)
        plain = kinds <= SCALARS
        encoded = list(map(pack, rows)) if plain else [pack([row])[1:] for row in self._prepare_rows(rows, kinds)]
        data, ends = b"".join(encoded), _columnize.ends_of(encoded)
        if not plain or self._exts != exts:  # a big int is an ext
            self._packed += Packer(buf_size=8).pack_array_header(len(rows)), data
        if len(self._arrays) == waiting:
            return data, ends
        parts = self.buffers.fill(data, self._arrays[waiting:])
        del self._arrays[waiting:]
        # Each row's end moves by how much the holes before it have grown.
        sizes = np.diff(_columnize.ends_of(parts), prepend=0)
        holes = (sizes[:-1:3] + len(PACKED_HOLE)).cumsum()
        growth = np.append(0, (sizes[1::3] + sizes[2::3] - len(PACKED_HOLE)).cumsum())
        return b"".join(parts), ends + growth[holes.searchsorted(ends, "right")]


def _pickle_whole(obj: Any) -> Any:
    from offband._pickle import dump

    try:
        return Named("pickle", dump(obj)[0])
    except EncodeError as error:
        raise find_fault(obj, error, dump) from error


_idle: list[Encoder] = []


def _pack_plain(root: Any) -> bytes | None:
    """Packs a value that is plain, unless a glance at its top shows something that would be better stored apart."""
    if not _plain.PACKS_DICTS:
        return None
    glanced = [[root]]
    for node in glanced:
        children = node.values() if type(node) is dict else node
        for child in children if len(node) < FEW_ROWS else islice(children, 1):
            kind = type(child)
            if kind in SCALARS:
                continue
            if kind is dict or kind is list:
                if len(child) >= MANY_ROWS:
                    return None
                if len(glanced) <= _GLANCED:
                    glanced.append(child)
            elif kind is not bytes or len(child) >= LARGE_BYTES:
                return None
    return _plain.pack(root)


def _encode(obj: Any, allow_pickle: bool, frames: bool) -> Encoded:
    plain = _pack_plain(obj)
    if plain and len(plain) < _plain.SMALL:
        return plain, [], [], 0
    try:
        encoder = _idle.pop()
    except IndexError:
        encoder = Encoder()
    encoded = encoder.encode(obj, allow_pickle, frames, plain)
    if len(encoded[0]) < 4 << 20:  # a packer never shrinks
        _idle.append(encoder)
    return encoded


def plan(obj: Any, *, allow_pickle: bool = False, checksums: bool = False) -> Plan:
    """Encodes `obj` without copying its arrays, which must not change until the plan has been written."""
    tree, sources, sizes, minor = _encode(obj, allow_pickle, False)
    return Plan(tree, sources, sizes, checksums, None, minor)


def dumps(
    obj: Any, *, buffer_callback: BufferCallback | None = None, allow_pickle: bool = False, checksums: bool = False
) -> bytes:
    """Returns `obj` as a blob, or raises EncodeError with the path of what would not come back exactly.

    As in pickle protocol 5, `buffer_callback` is given a PickleBuffer over each array. Unless it returns true, that
    buffer is left out of the blob, uncopied, and must be passed to `loads`. With `allow_pickle`, what has no portable
    form is pickled.
    """
    tree, sources, sizes, minor = _encode(obj, allow_pickle, buffer_callback is not None)
    inside = hand_over(sources, buffer_callback) if sources and buffer_callback is not None else ()
    if checksums or inside or (sources and buffer_callback is None):
        return Plan(tree, sources, sizes, checksums, None if buffer_callback is None else inside, minor).to_bytes()
    head, padding, _, _ = (place_few if len(sizes) <= CACHED_BUFFERS else place)(
        len(tree), tuple(sizes), (), False, minor
    )
    return b"".join((head, tree, padding))
