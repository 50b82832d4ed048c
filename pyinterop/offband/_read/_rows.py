"""Gives the lazy reader rows of what is not stored as a column: plain MessagePack, and one row of a record."""

from bisect import bisect_left
from itertools import accumulate
from typing import Any

from offband._bytes import _exts
from offband._bytes._format import NAME_EXT
from offband._errors import DecodeError
from offband._read._columns import Column
from offband._read._decode import Reader

MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_TRIES = 32


def _str_heads(size: int) -> list[bytes]:
    """Returns every way in which a str of `size` bytes may start."""
    heads = [bytes([0xD9 + i]) + size.to_bytes(1 << i) for i in range(3) if size < 1 << (8 << i)]
    return [*heads, bytes([0xA0 + size])] if size < 32 else heads


def ext_payload(data: memoryview, code: int) -> bytes | None:
    """Returns the payload if `data` is an ext of that type."""
    at = _exts.TYPE_AT.get(data[0]) if data else None
    if at is None or len(data) <= at or data[at] != code:
        return None
    size = 1 << (data[0] - 0xD4) if at == 1 else int.from_bytes(data[1:at], "big")
    if len(data) != at + 1 + size:
        raise DecodeError("a span does not hold exactly one value")
    return data[at + 1 :].tobytes()


def child_bounds(data: memoryview) -> list[int]:
    """Returns where each child of an array or map starts, and where the last ends."""
    unpacker = _exts.unpacker(data)
    count = 2 * unpacker.read_map_header() if data[0] in MAPS else unpacker.read_array_header()
    skip, tell = unpacker.skip, unpacker.tell
    bounds = [tell(), *(skip() or tell() for _ in range(count))]
    if bounds[-1] != len(data):
        raise DecodeError("a span does not hold exactly one value")
    return bounds


def name_of(data: memoryview) -> str:
    """Returns the name that a value stands under, or an empty str."""
    payload = ext_payload(data[1 : child_bounds(data)[1]], NAME_EXT) if data and data[0] == 0x92 else None
    return (payload or b"").decode(errors="replace")


class Tree(Column):
    """The items, keys or values of a plain MessagePack container."""

    def __init__(self, data: memoryview, starts: list[int], stops: list[int]) -> None:
        self.n, self._data, self._starts, self._stops = len(starts), data, starts, stops

    def packed(self, row: int) -> memoryview:
        return self._data[self._starts[row] : self._stops[row]]

    def find(self, text: bytes) -> int | None:
        """Returns the last row that is this str, or None if a short search does not find it."""
        if self._stops[-1] > 256 * self.n:  # the values in between would take longer to search than the keys to read
            return None
        data = self._data[: self._stops[-1]].tobytes()
        before = len(data)
        for _ in range(_TRIES):
            start = data.rfind(text, 0, before)
            if start < 0:
                break
            before = start + len(text) - 1
            row = bisect_left(self._stops, before + 1)
            if self._stops[row] == before + 1 and data[self._starts[row] : start] in _str_heads(len(text)):
                return row
        return None

    def rows(self, reader: Reader, start: int, stop: int) -> list[Any]:
        spans = list(map(self._data.__getitem__, map(slice, self._starts[start:stop], self._stops[start:stop])))
        return reader.unpack_rows(memoryview(b"".join(spans)), list(accumulate(map(len, spans))))


class Known(Column):
    def __init__(self, values: list[Any]) -> None:
        self.n, self._values = len(values), values

    def rows(self, reader: Reader, start: int, stop: int) -> list[Any]:
        return self._values[start:stop]


class Fields(Column):
    """The values of one row of a record or zip column: a row each of its children."""

    def __init__(self, places: list[tuple[Column, int]]) -> None:
        self.n, self.places = len(places), places

    def rows(self, reader: Reader, start: int, stop: int) -> list[Any]:
        return [column.rows(reader, place, place + 1)[0] for column, place in self.places[start:stop]]
