"""The types that the core shares with the codec modules."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Path: TypeAlias = tuple[Any, ...]
"""The keys and indices that lead from the root to a value."""
Buffer: TypeAlias = Any
"""Whatever has the buffer protocol, which Python 3.11 has no type for."""


class Named:
    """A value under a name that this program has no class for. It is written again unchanged."""

    __slots__ = __match_args__ = ("name", "value")

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value

    def __repr__(self) -> str:
        return f"Named({self.name!r}, {self.value!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Named and self.name == other.name and _frozen(self.value) == _frozen(other.value)

    def __hash__(self) -> int:
        return hash((self.name, _frozen(self.value)))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, list | tuple):
        return type(value), *map(_frozen, value)
    if isinstance(value, dict):
        return dict, frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, _frozen(value.tolist()) if value.dtype.hasobject else value.tobytes()
    return frozenset(value) if isinstance(value, set) else value


class Pieces:
    """Contiguous buffers that are stored end to end as one 1-D uint8 tensor, with one copy of each."""

    __slots__ = ("buffers", "nbytes")

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self.buffers = list(buffers)
        self.nbytes = sum(memoryview(buffer).nbytes for buffer in self.buffers)


class StandIn:
    """A lazy container, which is written as the value that it stands for."""

    __slots__ = ()

    def load(self) -> Any:
        raise NotImplementedError


class Limits(NamedTuple):
    """Bounds what one read may cost."""

    depth: int = 1024
    """How far lists, maps and names may nest. It can only be lowered."""
    expansion: int = 128
    """How many bytes a read may produce for each byte of its input, beyond `floor`."""
    floor: int = 64 << 20
    """How many bytes a read may produce, however small its input."""
    size: int = 64 << 30
    """How large one blob from a stream may be."""


DEFAULT_LIMITS = Limits()


def all_of(rows: list[Any], kind: type) -> bool:
    """Reports whether every row is exactly of the type."""
    return list(map(type, rows)).count(kind) == len(rows)
