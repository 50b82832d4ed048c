"""The types and the context that the core shares with the codec modules."""

from collections.abc import Hashable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from offband._errors import DecodeError, LimitError, brief

Array: TypeAlias = "np.ndarray[Any, Any]"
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


class Options(NamedTuple):
    """What the caller of a read asked for."""

    allow_pickle: bool = False
    trusted: bool = False
    limits: Limits = Limits()
    verifying: bool = False


class Reading:
    """The state of one read that builders can see."""

    __slots__ = ("_spent", "built", "options")

    def __init__(self, options: Options) -> None:
        self.options = options
        self._spent = 0
        self.built: dict[Hashable, Any] = {}
        """Where a builder keeps what it made of a tensor that it may meet again."""

    def input_size(self) -> int:
        return 2**63

    def spend(self, nbytes: int) -> None:
        self._spent += nbytes
        _, expansion, floor = self.options.limits
        if self._spent > floor and self._spent > floor + expansion * self.input_size():
            raise LimitError(
                f"the result would pass the expansion limit: {floor} bytes, and {expansion} for each byte of input"
            )


READING: ContextVar[Reading] = ContextVar("offband.reading")


def reading() -> Reading:
    """Returns the running read, or a default one for a builder that was called directly."""
    return READING.get(None) or Reading(Options())


def trusted() -> bool:
    """Reports whether the running read was given trusted=True."""
    return reading().options.trusted


def spend(nbytes: int) -> None:
    """Charges memory that a builder is about to produce to the running read's expansion limit."""
    reading().spend(nbytes)


def all_of(rows: list[Any], kind: type) -> bool:
    """Reports whether every row is exactly of the type."""
    return list(map(type, rows)).count(kind) == len(rows)


def expect(value: Any, *kinds: type) -> Any:
    """Returns `value`, which must be exactly of one of the types."""
    if type(value) not in kinds:
        raise DecodeError(f"expected {' or '.join(kind.__name__ for kind in kinds)}, got {brief(value)}")
    return value


def within(value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """Returns `value`, which must be an int from `low` to `high`. The default range is that of counts and sizes."""
    if type(value) is not int or not low <= value <= high:
        raise DecodeError(f"expected an int from {low} to {high}, got {brief(value)}")
    return value


def parts(value: Any, count: int) -> list[Any]:
    """Returns `value`, which must be a list of `count` items."""
    if type(value) is not list or len(value) != count:
        raise DecodeError(f"expected a list of {count} items, got {brief(value)}")
    return value


def fields(value: Any, **kinds: type) -> list[Any]:
    """Returns the named items of a map. One that is left out is None, false or empty. `object` takes anything."""
    get = expect(value, dict).get
    items = []
    for key, kind in kinds.items():
        item = get(key)
        if item is None and kind in (bool, list, str):
            item = kind()
        items.append(item if kind is object else expect(item, kind))
    return items
