"""Copies of arguments, as they were when a call was made. Calls with equal bytes share one."""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from offband._pool.pickling import Part
from offband._sources import BLOCK
from offband._threads import share
from offband._values import Array
from offband.store import Store

_SAMPLES = 256


class Snapshot:
    """Deleted when it is collected. It keeps no view, as a forked worker would inherit that and never let go."""

    def __init__(self, store: Store, part: Part) -> None:
        self._owner = store.owner()
        try:
            self.ref = store.put(part, owner=self._owner)
        except BaseException:
            self._owner.close()
            raise


class Snapshots:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._live: weakref.WeakValueDictionary[Hashable, Snapshot] = weakref.WeakValueDictionary()

    def take(self, part: Part) -> tuple[Snapshot, int]:
        """Returns a snapshot, and how many bytes it has added to the store."""
        fresh = None
        if isinstance(part, np.ndarray) and part.flags.forc:
            array = part
        else:  # it can be compared once it is in one piece
            fresh = Snapshot(self._store, part)
            array = fresh.ref.get()
        key = _fingerprint(array)
        known = self._live.get(key)
        if known is not None and _same_bytes(known.ref.get(), array):
            return known, 0
        self._live[key] = fresh = fresh or Snapshot(self._store, array)
        return fresh, array.nbytes


def _fingerprint(array: Array) -> Hashable:
    """Picks the one snapshot that is worth comparing in full."""
    data = array.ravel("K").view(np.uint8)
    # Runs of 8 bytes, lest every sample be the same byte of a number.
    words = data[: len(data) // 8 * 8].view(np.uint64)
    return array.dtype, array.shape, array.flags.c_contiguous, words[:: len(words) // _SAMPLES | 1].tobytes()


def _same_bytes(a: Array, b: Array) -> bool:
    memcmp, left, right, size, differences = _memcmp(), a.ctypes.data, b.ctypes.data, a.nbytes, []

    def compare(start: int) -> None:
        if memcmp(left + start, right + start, min(BLOCK, size - start)):
            differences.append(start)

    share(compare, itertools.takewhile(lambda _: not differences, range(0, size, BLOCK)), size)
    return not differences


@functools.cache
def _memcmp() -> Any:
    function = ctypes.CDLL(None).memcmp
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    return function
