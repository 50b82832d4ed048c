"""Reads a tree that is mostly tensors.

A hook for each ext costs twice as much as making the array. So the tree is unpacked with no hook, the exts are
collected in one walk, and their arrays are made in a few bulk calls.
"""

from collections.abc import Iterator
from itertools import count, repeat, takewhile
from operator import attrgetter, countOf, setitem
from typing import Any

import numpy as np
from msgpack import packb, unpackb
from numpy import frombuffer, ndarray

from offband._bytes import _plain
from offband._bytes._blob import Blob
from offband._bytes._dtypes import DType, Layout
from offband._bytes._format import NAME_EXT, TENSOR_EXT
from offband._read._decode import Reader, parse_tensor
from offband._types import _names
from offband._values import Array

TREE_PER_BUFFER = 512
"""With more bytes of tree than this for each buffer, the walk costs more than it saves."""

FEW = 8
"""Fewer than this do not repay the setting up of bulk calls."""

_REMEMBERED = 4096
_code, _payload = attrgetter("start"), attrgetter("stop")  # an ext is unpacked as a slice
_NO_KEYS = {tuple, slice}


class Outline:
    """A tree whose exts are still to be read. It raises ValueError or RecursionError for one that it cannot hold."""

    __slots__ = ("_any_keys", "_exts", "_holders", "_keys", "_named", "_root")

    def __init__(self, tree: memoryview) -> None:
        try:
            self._root, self._any_keys = _plain.unpack_with_exts(tree, False), False
        except ValueError:
            self._root, self._any_keys = _plain.unpack_with_exts(tree, True), True
        self._exts: list[slice] = []
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._named: list[tuple[Any, Any]] = []  # the inner ones come first
        self._walk(self._root, enumerate(self._root))

    def _walk(self, node: Any, entries: Any) -> None:
        for key, child in entries:
            kind = type(child)
            if kind is slice:
                self._exts.append(child)
                self._holders.append(node)
                self._keys.append(key)
            elif kind is dict:
                if self._any_keys and not _NO_KEYS.isdisjoint(map(type, child)):
                    raise ValueError("a key is a list or an ext")
                if len(child) < FEW or not self._take_all(child, child, child.values()):
                    self._walk(child, child.items())
            elif kind is list:
                if len(child) == 2 and type(child[0]) is slice and child[0].start == NAME_EXT:
                    self._walk(child, ((1, child[1]),))
                    self._named.append((node, key))
                elif len(child) < FEW or not self._take_all(child, range(len(child)), child):
                    self._walk(child, enumerate(child))

    def _take_all(self, node: Any, keys: Any, children: Any) -> bool:
        """Takes a container that holds only exts, without a turn of the walk for each."""
        if countOf(map(type, children), slice) != len(node):
            return False
        self._exts += children
        self._holders += repeat(node, len(node))
        self._keys += keys
        return True

    def is_only_tensors(self) -> bool:
        return not self._named and self._exts_are_tensors()

    def _exts_are_tensors(self) -> bool:
        return countOf(map(_code, self._exts), TENSOR_EXT) == len(self._exts)

    def read_tensors(self, blob: Blob) -> Any:
        """Returns the value, if its exts are all tensors."""
        any(map(setitem, self._holders, self._keys, _tensors(blob, list(map(_payload, self._exts)))))
        return self._root[0]

    def read(self, reader: Reader) -> Any:
        if not self._exts_are_tensors():
            places = list(zip(self._holders, self._keys, self._exts, strict=True))
            for holder, key, ext in places:
                if ext.start != TENSOR_EXT:
                    holder[key] = reader.ext(ext.start, ext.stop)
            tensors = [place for place in places if place[2].start == TENSOR_EXT]
            self._holders, self._keys, self._exts = ([place[i] for place in tensors] for i in range(3))
        self.read_tensors(reader.blob)
        builders: dict[bytes, tuple[str, _names.Builder]] = {}
        for holder, key in self._named:
            ext, payload = holder[key]
            known = builders.get(ext.stop)
            if not known:
                known = builders[ext.stop] = ext.stop.decode(), _names.builder(ext.stop.decode())
            holder[key] = reader.build(known[0], known[1], payload)
        return self._root[0]


class _Starts(dict[int, bytes]):
    """For each buffer, how the payload of a tensor ext starts if the tensor lies at the buffer's start."""

    def __missing__(self, number: int) -> bytes:
        start = b"\x95%b\0" % packb(number)
        if number < _REMEMBERED:
            self[number] = start
        return start


_start = _Starts().__getitem__

_Known = tuple[int, DType, int, Layout]
_known: dict[bytes, _Known] = {}
"""By the rest of such a payload: the tensor's size, the dtype and the number of its rows, and its layout.

numpy's `frombuffer` is the quickest way to view a frame safely. It takes no shape, but a dtype may be a whole row.
"""


def read_few(blob: Blob) -> Any:
    """Reads a tree whose only exts are tensors, one by one. Any other fails, with any kind of error."""
    offsets, sizes, filled = blob.offsets, blob.sizes, blob.filled

    def next_tensor(code: int, payload: bytes) -> Array:
        if code != TENSOR_EXT:
            raise NotImplementedError
        number = len(filled)
        known = _known.get(payload.removeprefix(_start(number)))
        if not known or payload[0] != 0x95 or known[0] != sizes[number]:
            return _tensor(blob, payload)
        _, row, rows, layout = known
        if offsets[number]:
            array: Array = ndarray(layout.shape, layout.dtype, blob.memory(), offsets[number])
        else:
            array = frombuffer(blob.frames[number], row)  # type: ignore[index]
            if len(array) != rows:
                array = array.reshape(layout.shape)
        filled.append(array)
        return array

    return unpackb(blob.tree(), ext_hook=next_tensor, strict_map_key=False)


def _tensors(blob: Blob, payloads: list[bytes]) -> list[Array]:
    """Writers give each new array the next buffer. A run of such tensors needs no parsing, and holds no repeat."""
    arrays: list[Array] = []
    # A payload that lacks its start must not pass for the rest of one.
    rest: Iterator[bytes] = iter(payloads if max(payloads, default=b"") < b"\x96" else ())
    while len(arrays) < len(payloads):
        first = len(blob.filled)
        known = list(takewhile(bool, map(_known.get, map(bytes.removeprefix, rest, map(_start, count(first))))))
        if known:
            run = _fill_buffers(blob, first, known)  # type: ignore[arg-type]
            blob.filled += run
            arrays += run or [_tensor(blob, payload) for payload in payloads[len(arrays) : len(arrays) + len(known)]]
        if len(arrays) < len(payloads):
            arrays.append(_tensor(blob, payloads[len(arrays)]))
    return arrays


def _fill_buffers(blob: Blob, first: int, known: list[_Known]) -> list[Array]:
    """Returns a tensor for each buffer from `first` on, or none unless each fills its buffer."""
    sizes, rows, counts, layouts = zip(*known, strict=True)
    run = slice(first, first + len(known))
    offsets = blob.offsets[run]
    if sizes != blob.sizes[run]:
        return []
    if all(offsets):
        shapes, dtypes = map(attrgetter("shape"), layouts), map(attrgetter("dtype"), layouts)
        return list(map(ndarray, shapes, dtypes, repeat(blob.memory()), offsets))  # type: ignore[arg-type]
    if any(offsets) or blob.frames is None:
        return []
    try:
        arrays: list[Array] = list(map(frombuffer, blob.frames[run], rows))
        if tuple(map(len, arrays)) != counts:
            for i, rows_wanted in enumerate(counts):
                if len(arrays[i]) != rows_wanted:
                    arrays[i] = arrays[i].reshape(layouts[i].shape)
    except (TypeError, ValueError, BufferError):  # reading them one by one says what is wrong
        return []
    return arrays


def _tensor(blob: Blob, payload: bytes) -> Array:
    """Reads any tensor, and remembers its layout for the runs to come."""
    number, offset, layout = parse_tensor(payload)
    array, dtype, shape = blob.tensor(number, offset, layout), layout.dtype, layout.shape
    # A record's names can be changed in place, so its dtype is never shared.
    if payload.startswith(_start(number)) and layout.order == "C" and dtype.names is None and dtype.itemsize:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        by_rows = 0 < len(shape) < 32 and 0 < layout.nbytes < shape[0] << 31
        row, rows = (np.dtype((dtype, shape[1:])), shape[0]) if by_rows else (dtype, -1)
        _known[payload.removeprefix(_start(number))] = layout.nbytes, row, rows, layout
    return array
