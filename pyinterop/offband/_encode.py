"""Turns a value into a tree and the sources of its buffers.

MessagePack's compiled packer does the walking, and calls back for what it does not know. Before that, a short search
near the root finds the large containers, which are worth storing by column.
"""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from msgpack import ExtType, Packer
from numpy import ndarray

from offband import _columnize, _dtypes, _exts, _names
from offband._columnize import FEW_ROWS, LONG_TEXT, SCALARS
from offband._errors import EncodeError
from offband._explain import find_fault
from offband._format import CACHED_BUFFERS, COLUMNS_EXT, TENSOR_EXT, place_few
from offband._gc import without_gc
from offband._plan import LARGE_BYTES, BufferCallback, Plan, hand_over
from offband._sources import Gathered, Ragged, Source, Strided
from offband._strays import has_strays
from offband._values import Array, Named, Pieces, StandIn

MANY_ROWS = 512
"""From this many rows on, a column of numbers is faster than plain MessagePack, and so is finding one array."""
MANY_OBJECTS = 4096
"""Columns of anything else repay their fixed cost later. Below this, a lazy reader skips over the rows quickly."""

_LARGE: dict[type, int] = {dict: FEW_ROWS, list: FEW_ROWS, tuple: FEW_ROWS, bytes: LARGE_BYTES, bytearray: LARGE_BYTES}
_HEAVY: dict[type, int] = {list: 16, str: LONG_TEXT, bytes: LONG_TEXT}  # from these lengths, rows count as arrays do
_SEARCHED = 32
_MAX_SEARCH_DEPTH = 32
_OFFSET_SHIFT = 40  # a tensor's place is one int: its buffer's number, and above these bits its offset
_TUPLE = _exts.name("tuple")

_tensor_exts: dict[Any, tuple[ExtType, Any]] = {}


class Encoder:
    """Encodes one value at a time. It is reused, because making a packer costs more than packing a small value."""

    def __init__(self, first: int = 0) -> None:
        self.first = first
        """The number of the first buffer."""
        self._pack = self._new_packer()
        self._allow_pickle = False
        self._active: set[int] = set()
        self._described: dict[int, tuple[Any, Any]] = {}
        self._packed: list[bytes] = []
        self._places: dict[int, int] = {}
        self._pickles: Any = None
        self._exts = 0
        self.sources: list[Source] = []
        self.sizes: list[int] = []

    def encode(self, obj: Any, allow_pickle: bool) -> tuple[bytes, list[Source], list[int]]:
        """Returns the tree, and the source and size of each buffer."""
        self._allow_pickle = allow_pickle
        try:
            # The extra list makes the packer's depth limit no higher than a reader's.
            tree = self._pack([self._prepare(obj)])[1:]
            if has_strays(b"".join([tree, *self._packed]) if self._packed else tree, self._exts):
                raise EncodeError("a msgpack.ExtType has a type that offband uses")
            if self._pickles:
                self._pickles.check_apart(self._places)
            return tree, self.sources, self.sizes
        except MemoryError:
            raise
        except Exception as error:
            if not allow_pickle:
                raise find_fault(obj, error) from error
        finally:
            self._exts, self._pickles = 0, None
            self.sources, self.sizes = [], []
            if self._places:
                self._places = {}
            if self._packed or self._described:
                self._packed, self._described = [], {}
        self._pack = self._new_packer()  # a cycle may have made the old one huge
        return self.encode(_pickle_whole(obj), False)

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
            return self._columns("bytes", self.add(node, len(node)))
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
        if many or first is ndarray:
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
        self._exts += 1
        if kind is ndarray and (ext := self._tensor(obj)):
            return ext
        if kind is tuple:
            return [_TUPLE, list(obj)]
        if kind is Pieces:
            if id(obj) not in self._places:
                self._places[id(obj)] = self.add(obj, obj.nbytes)
            return _exts.make(TENSOR_EXT, [self._places[id(obj)], 0, "|u1", [obj.nbytes], "C"])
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

    def _tensor(self, array: Array) -> ExtType | None:
        """Returns None for an array that is not a tensor."""
        flags, identity = array.flags, id(array)
        free = self.first + len(self.sizes)
        where = self._places.get(identity, free)
        key = where, id(array.dtype), array.shape, flags.fnc
        cached = _tensor_exts.get(key) or _tensor_ext(key, array.dtype)
        if cached is None:
            return None
        if where == free:
            self._places[identity] = where
            self.sizes.append(array.nbytes)
            if flags.c_contiguous:
                self.sources.append(array)
            else:
                self.sources.append(array.T if flags.fnc else Strided(array))
                self._described[identity] = array, None  # keeps its id in use
        return cached[0]

    def describe(self, obj: Any) -> tuple[str, Any]:
        if id(obj) in self._described:
            described: tuple[str, Any] = self._described[id(obj)][1]
            return described
        described = _names.describe(obj)
        # Describing these makes new views, which would hide that the same memory comes twice.
        if type(described[1]) is Pieces or isinstance(obj, ndarray):
            self._described[id(obj)] = obj, described
        return described

    def add(self, source: Source, size: int) -> int:
        """Adds a buffer and returns its number."""
        self.sources.append(source)
        self.sizes.append(size)
        return self.first + len(self.sizes) - 1

    def add_tensors(self, arrays: list[Array], gathered: Gathered | Ragged | None) -> int | None:
        """Adds arrays, gathered or else of one size. Returns the first buffer's number, or None if one is a repeat."""
        first = self.first + len(self.sizes)
        where: Iterable[int]
        if isinstance(gathered, Ragged):
            where = [first + (start << _OFFSET_SHIFT) for start in gathered.starts.tolist()]
        else:
            step = gathered.stride << _OFFSET_SHIFT if gathered else 1
            where = range(first, first + step * len(arrays), step)
        places = dict(zip(map(id, arrays), where, strict=True))
        if len(places) < len(arrays) or not places.keys().isdisjoint(self._places.keys()):
            return None
        if self._places:
            self._places.update(places)
        else:
            self._places = places
        if gathered:
            return self.add(gathered, gathered.nbytes)
        self.sources += arrays
        self.sizes += repeat(arrays[0].nbytes, len(arrays))
        return first

    def pack_rows(self, rows: list[Any]) -> tuple[bytes, Array]:
        """Returns the rows as MessagePack, end to end, and where each ends."""
        pack = self._new_packer()  # the main one may be busy
        kinds, exts = set(map(type, rows)), self._exts
        plain = kinds <= SCALARS
        encoded = list(map(pack, rows)) if plain else [pack([row])[1:] for row in self._prepare_rows(rows, kinds)]
        if not plain or self._exts != exts:  # a big int is an ext
            self._packed.append(b"".join([Packer(buf_size=8).pack_array_header(len(rows)), *encoded]))
        return b"".join(encoded), _columnize.ends_of(encoded)


def _tensor_ext(key: Any, dtype: Any) -> tuple[ExtType, Any] | None:
    where, _, shape, fortran = key
    try:
        spelling = _dtypes.spell(dtype)
    except EncodeError:
        return None
    offset, buffer = divmod(where, 1 << _OFFSET_SHIFT)
    # Holding the dtype keeps its id in use.
    entry = _exts.make(TENSOR_EXT, [buffer, offset, spelling, shape, "F" if fortran else "C"]), dtype
    if where < CACHED_BUFFERS and dtype.names is None:  # a record's names can be changed in place
        if len(_tensor_exts) >= 4096:
            _tensor_exts.clear()
        _tensor_exts[key] = entry
    return entry


def _pickle_whole(obj: Any) -> Any:
    from offband._pickle import dump

    try:
        return Named("pickle", dump(obj)[0])
    except EncodeError as error:
        raise find_fault(obj, error, dump) from error


_idle: list[Encoder] = []


def _encode(obj: Any, allow_pickle: bool) -> tuple[bytes, list[Source], list[int]]:
    try:
        encoder = _idle.pop()
    except IndexError:
        encoder = Encoder()
    encoded = encoder.encode(obj, allow_pickle)
    if len(encoded[0]) < 4 << 20:  # a packer never shrinks
        _idle.append(encoder)
    return encoded


def plan(obj: Any, *, allow_pickle: bool = False, checksums: bool = False) -> Plan:
    """Encodes `obj` without copying its arrays, which must not change until the plan has been written."""
    return Plan(*_encode(obj, allow_pickle), checksums)


def dumps(
    obj: Any, *, buffer_callback: BufferCallback | None = None, allow_pickle: bool = False, checksums: bool = False
) -> bytes:
    """Returns `obj` as a blob, or raises EncodeError with the path of what would not come back exactly.

    As in pickle protocol 5, `buffer_callback` is given a PickleBuffer over each array. Unless it returns true, that
    buffer is left out of the blob, uncopied, and must be passed to `loads`. With `allow_pickle`, what has no portable
    form is pickled.
    """
    tree, sources, sizes = _encode(obj, allow_pickle)
    inside = hand_over(sources, buffer_callback) if sources and buffer_callback is not None else None
    if (not sources or inside == ()) and not checksums and len(sizes) <= CACHED_BUFFERS:
        head, padding, _, _ = place_few(len(tree), tuple(sizes), inside, False)
        return b"".join((head, tree, padding))
    return Plan(tree, sources, sizes, checksums, inside).to_bytes()
