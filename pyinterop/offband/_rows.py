"""Gives the lazy reader rows of what is not stored as a column: plain MessagePack, and one row of a record."""

from itertools import accumulate
from typing import Any

from offband import _exts
from offband._columns import Column
from offband._decode import Reader
from offband._errors import DecodeError

MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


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


class Tree(Column):
    """The items, keys or values of a plain MessagePack container."""

    def __init__(self, data: memoryview, starts: list[int], stops: list[int]) -> None:
        self.n, self._data, self._starts, self._stops = len(starts), data, starts, stops

    def span(self, row: int) -> memoryview:
        return self._data[self._starts[row] : self._stops[row]]

    def rows(self, reader: Reader, start: int, stop: int) -> list[Any]:
        spans = list(map(self.span, range(start, stop)))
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
