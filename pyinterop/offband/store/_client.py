"""Moves bytes into and out of a store, and ties each hold to the views that need it."""

import weakref
from typing import NamedTuple

from numpy import frombuffer, uint8

from offband._plan import Plan
from offband.store import _memory
from offband.store._errors import StoreError, UnavailableError
from offband.store._session import Session
from offband.store._wire import CREATE, GET, KEEP, MAX_INLINE, PUT, SEAL, Descriptor, pack

# Below this, a private copy costs less than a mapping and its page faults.
_SMALL = 64 << 10


class Reserved(NamedTuple):
    """An unsealed object."""

    tag: int
    view: memoryview
    file: Descriptor
    offset: int


class Client:
    """Its views outlive it: they keep only the session and their own mapping."""

    def __init__(self, address: str, server: object = None) -> None:
        self.address = address
        self._server = server  # a private one runs while a Store or a Ref has this client
        self.session = session = Session(address)
        self._close_session = weakref.finalize(self, session.close)
        self._close_session.atexit = False
        assert session.arena is not None
        arena, session.arena = session.arena, None
        # Only page protection keeps a sealed object intact, so readers get a mapping of their own.
        readable = _memory.map_file(arena.fd, 0, session.arena_size, "read")
        writable = _memory.map_file(arena.fd, 0, session.arena_size, "write")
        self._base = _memory.address_of(readable)
        self._arena: tuple[Descriptor, memoryview, memoryview] | None = arena, readable, writable

    def close(self) -> None:
        self._close_session()
        self._arena = None

    def _closed(self) -> UnavailableError:
        return UnavailableError(f"the store at {self.address} is closed")

    def get(
        self, id_: int, name: bytes, writable: bool, flags: int = 0, wait: int = 0, part: tuple[int, int] | None = None
    ) -> memoryview:
        """Returns an object's bytes, or a part of them given as (offset, size)."""
        session, arena = self.session, self._arena
        if arena is None:
            raise self._closed()
        tag = session.new_tag()
        try:
            _, id_, offset, size, _, file = session.call(pack(GET, flags, len(name), 0, tag, id_, wait) + name)
            start = 0
            if part:
                if min(part) < 0 or sum(part) > size:
                    raise StoreError(f"{part[1]} bytes at offset {part[0]} are outside an object of {size}")
                start, size = part
                offset += start
            if file is None and not writable:
                holder = frombuffer(arena[1], uint8, size, offset)
            elif size < _SMALL or _memory.crowded():
                copy = _memory.read_file((file or arena[0]).fd, offset, size)
                session.release(tag)
                return copy if writable else copy.toreadonly()
            else:
                mapped = _memory.map_file((file or arena[0]).fd, offset, size, "copy" if writable else "read")
                holder = frombuffer(mapped, uint8)
            if size >= _SMALL and not writable:
                session.spans[tag] = _memory.address_of(holder) if file else self._base + offset, size, id_, start
            # Every view is made from this memoryview, so `holder` lives exactly as long as the last of them.
            session.watch(tag, holder)
            return holder.data
        except BaseException:
            session.due[tag] = None
            session.release(tag)
            raise

    def put(self, blob: Plan, name: bytes, flags: int, owner: int) -> int:
        if blob.size <= MAX_INLINE:
            return self.session.call(pack(PUT, flags, len(name), blob.size, 0, owner, 0) + name + blob.to_bytes())[1]
        reserved = self.create(blob.size, name, flags, owner, apart=False)
        blob.write_into(reserved.view)  # if this fails, the space goes back with the last view of it
        id_ = self.seal(reserved.tag, keep=False)
        self.session.forget(reserved.tag)
        return id_

    def create(self, size: int, name: bytes, flags: int, owner: int, apart: bool) -> Reserved:
        """Reserves an object. One that is mapped `apart` can be remapped when it is sealed."""
        session, arena = self.session, self._arena
        if arena is None:
            raise self._closed()
        tag = session.new_tag()
        try:
            _, _, offset, _, _, file = session.call(pack(CREATE, flags, len(name), 0, tag, owner, size) + name)
            if file or apart:
                holder = frombuffer(_memory.map_file((file or arena[0]).fd, offset, size, "write"), uint8)
            else:
                holder = frombuffer(arena[2], uint8, size, offset)
            session.watch(tag, holder)
            return Reserved(tag, holder.data, file or arena[0], offset)
        except BaseException:
            session.due[tag] = None
            session.release(tag)
            raise

    def seal(self, tag: int, keep: bool) -> int:
        return self.session.call(pack(SEAL, KEEP if keep else 0, 0, 0, tag, 0, 0))[1]
