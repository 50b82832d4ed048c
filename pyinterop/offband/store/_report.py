from typing import NamedTuple

from offband.store._refs import Ref


class Info(NamedTuple):
    """Describes an object."""

    ref: Ref
    name: str | None
    size: int
    holds: int
    """How many gets still have views of it."""
    spilled: bool
    """Whether it is in a file and not in the arena."""
    durable: bool
    owned: bool


class Stats(NamedTuple):
    """A store's totals. Sizes are in bytes."""

    objects: int
    capacity: int
    """The size of the arena."""
    used: int
    """The part of the arena that objects take, including drafts and deleted objects that are still held."""
    resident: int
    """The memory that the arena has from the system."""
    disk: int
    """The size of all spilled and durable objects' files."""
    spills: int
    """How many objects were ever moved out of the arena."""
    clients: int
    holds: int
    pid: int
    """The server's process."""
