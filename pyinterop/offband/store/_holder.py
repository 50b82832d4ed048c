"""A process's standing with one store: its connections, and what it holds.

No lock is taken on the way to the store. A request borrows an idle connection or opens another, and an interrupted one
drops its connection. So threads, finalizers and signal handlers neither wait for each other nor mix up their replies.
"""

import contextlib
import itertools
import os
import struct
import threading
import weakref
from collections.abc import Callable
from functools import partial
from os import getpid
from socket import SHUT_RDWR
from typing import Any, TypeVar
from weakref import ref

from offband.store import _wire
from offband.store._errors import StoreError, UnavailableError
from offband.store._lease import Lease
from offband.store._wire import (
    CONFIRM,
    GET,
    INHERIT,
    LEASE,
    LEASED,
    RELEASE,
    SEND_FLAGS,
    Descriptor,
    Key,
    Link,
    Reply,
    request,
)

T = TypeVar("T")

_MAX_IDLE = 16
_MAX_PARKED = 8

holders: "set[Holder]" = set()
"""Those that are open or still hold something."""
fork_lock = threading.RLock()
"""Held across a fork, and while making a descriptor that a forked child must close."""
_forking = False


class Holder:
    """What the server knows as a client. It outlasts its `Client` for as long as any view does."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.closed = False
        self._holds: dict[int, tuple[ref[object], ...]] = {}
        """By tag: what watches the object that needs the hold, once there is one."""
        self.spans: dict[int, tuple[int, int, int, int]] = {}
        """By tag, for large read-only views: address, size, object ID, and offset in the object."""
        self.owners = {0}
        """The tags that hold owners. The client itself is one."""
        self._due: dict[int, object] = {}
        """Tags to release. Noting one takes no call, so Ctrl-C cannot stop it, and the next request sees to it."""
        self._tags = itertools.count(1, 2)  # the next is for a lease
        self._parked: list[Lease] = []  # oldest first
        self._leased: dict[int, Lease] = {}
        """By a tag that the server never sees: the lease that holds the object in its place."""
        self._pid = getpid()
        self._idle: list[Link] = []
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._heir: tuple[Link, int] | None = None
        self._forfeit: set[int] = set()
        with fork_lock:
            # The holds last as long as this connection. No request waits on it, so it need never be dropped.
            self._anchor, hello = self._connect(0)
            self.id, self.arena_size, self.arena = hello.id, hello.size, hello.file
            holders.add(self)

    def _catch_up(self) -> None:
        self.enter_child()
        for tag in self._due.copy():
            self.release(tag)

    def call(self, message: bytes) -> Reply:
        if self._due or self._pid != getpid():
            self._catch_up()
        try:
            link = self._idle.pop()
        except IndexError:
            link = self._join()
        try:
            reply = _wire.exchange(link, message)
        except BaseException as error:
            try:  # noqa: SIM105 - it must come before the release of the tag, and any Python call could be interrupted
                link.shutdown(SHUT_RDWR)
            except OSError:
                pass
            link.close()
            if isinstance(error, ConnectionError) or (self.closed and isinstance(error, OSError)):
                raise self.unavailable(error) from None
            raise
        if len(self._idle) < _MAX_IDLE and not self.closed:
            self._idle.append(link)
        else:
            link.close()
        if reply.status:
            raise _wire.refusal(reply)
        return reply

    def ping(self) -> None:
        self.call(request(INHERIT, id_=self.id))

    def answers(self) -> bool:
        try:
            self.ping()
        except StoreError:
            return False
        return True

    def _connect(self, client: int) -> tuple[Link, Reply]:
        try:
            return _wire.connect(self.address, client)
        except TimeoutError:  # from the caller's own signal handler
            raise
        except OSError as error:
            raise self.unavailable(error) from None

    def _join(self) -> Link:
        if self.closed:
            raise self.unavailable()
        link, _ = self._connect(self.id)
        self._links.add(link)
        return link

    def unavailable(self, cause: BaseException | None = None) -> UnavailableError:
        if self.closed:
            return UnavailableError(f"the store at {self.address} is closed")
        if isinstance(cause, BrokenPipeError | ConnectionResetError):
            cause = ConnectionError("the server has ended")
        return UnavailableError(f"the store at {self.address} is unavailable: {getattr(cause, 'strerror', 0) or cause}")

    def hold(self, take: Callable[..., T], *args: Any) -> T:
        """Calls `take` with a new tag, which it must `watch` or `release`. If it fails, the tag is released."""
        tag = next(self._tags)
        self._holds[tag] = ()
        try:
            return take(tag, *args)
        except BaseException:
            self._due[tag] = None
            self.release(tag)
            raise

    def find(self, tag: int, key: Key, flags: int, wait: int) -> tuple[int, int, int, Descriptor | None]:
        """Holds an object. Returns its ID, offset and size, and its file if it is not in the arena."""
        if self._due or self._pid != getpid():
            self._catch_up()
        if not flags and (lease := self._unpark(key)):
            self._leased[tag] = lease
            return lease.found
        id_, name = key
        _, place, id_, offset, size, _, file = self.call(request(GET, flags or LEASE, tag, id_, wait, name))
        if place == LEASED and file:
            lease, file = Lease(key, (id_, offset, size, None), file, self._anchor), None
            self.watch(tag + 1, lease)
            self._keep(lease)
        return id_, offset, size, file

    def _unpark(self, key: Key) -> Lease | None:
        for lease in self._parked:
            if lease.key == key:
                try:
                    self._parked.remove(lease)
                except ValueError:  # another thread was first
                    continue
                if lease.take():
                    return lease
        return None

    def _keep(self, lease: Lease) -> None:
        self._parked.append(lease)
        del self._parked[:-_MAX_PARKED]
        if self.closed:
            self._parked.clear()

    def watch(self, tag: int, user: object) -> None:
        """Releases the hold when `user` is gone."""
        # Ctrl-C can cut a Python callback short. The newer one runs first, and is no Python.
        self._holds[tag] = ref(user, lambda _: self.release(tag)), ref(user, partial(self._due.__setitem__, tag))
        if _forking:  # too late for the child to inherit, so nothing that the child can reach may have it
            with fork_lock:
                pass

    def release(self, tag: int) -> None:
        """Ends a hold. Doing so twice is harmless, as no tag is used again."""
        if self._pid != getpid():
            self.enter_child()
        self.spans.pop(tag, None)
        if tag in self._forfeit:
            self._due.pop(tag, None)
            return
        if lease := self._leased.pop(tag, None):  # one that is not parked is dropped, and so released
            if lease.pid == self._pid and lease.park():
                self._keep(lease)
            return self.forget(tag)
        if tag in self.owners:  # until the server has deleted its objects, leases go on finding them
            self.owners.discard(tag)
            with contextlib.suppress(StoreError):
                self.call(request(RELEASE, CONFIRM, tag))
                return self.forget(tag)
        message = request(RELEASE, 0, tag)
        try:  # where this thread's next request will follow it
            link = self._idle.pop()
            try:
                link.send(message, SEND_FLAGS)
            finally:
                self._idle.append(link)
        except (IndexError, OSError):
            with contextlib.suppress(OSError):  # then the server has ended, and the hold with it
                self._anchor.send(message, SEND_FLAGS)
        self.forget(tag)

    def forget(self, tag: int) -> None:
        self._holds.pop(tag, None)
        self._due.pop(tag, None)
        if self.closed and not self._holds:
            self._anchor.close()
            holders.discard(self)

    def close(self) -> None:
        """Deletes what the client owns and ends its requests. What it holds stays until the views are gone."""
        if self.closed:
            return
        for tag in self.owners.copy():
            self.release(tag)
        self.closed = True
        for link in list(self._links):
            _wire.hang_up(link)
        self._idle.clear()
        self._parked.clear()
        self.forget(0)

    def prepare_fork(self) -> None:
        """Begins the child's own client, with its own holds on all that it will see."""
        tags = [tag for tag, watch in self._holds.copy().items() if watch]
        link, hello = _wire.connect(self.address)
        step = _wire.MAX_INLINE // 8
        try:
            for start in range(0, max(len(tags), 1), step):
                some = tags[start : start + step]
                payload = struct.pack(f"<{len(some)}Q", *some)
                if _wire.exchange(link, request(INHERIT, id_=self.id, payload=payload)).status:
                    return
            self._heir = link, hello.id
        finally:
            if not self._heir:
                link.close()

    def resume_parent(self) -> None:
        if self._heir:
            self._heir[0].close()
            self._heir = None
        else:  # the child's views rest on the parent's holds
            self._forfeit.update(self._holds.copy().keys() - self.owners)

    def enter_child(self) -> None:
        """Runs before a forked child's first use of the store, which a finalizer may make before the fork hooks."""
        if self._pid == getpid():
            return
        links, anchor = list(self._links), self._anchor
        self._idle = []
        if self._heir:
            (self._anchor, self.id), self._heir, self._forfeit = self._heir, None, set()
            links.append(anchor)
        else:  # keeping the parent's connection keeps the parent's holds
            self.closed, self._forfeit = True, {0, *self._holds}
            self._holds[0] = ()
        self._pid = getpid()
        for link in links:
            link.close()
        self._parked.clear()  # their tokens are the parent's
        for tag, watch in self._holds.copy().items():
            if not watch or watch[0]() is None:
                self.release(tag)
        if self.closed and not self._holds:
            self.forget(0)


def _each(step: Callable[[Holder], None]) -> None:
    for holder in holders.copy():
        with contextlib.suppress(OSError):
            step(holder)


def _before_fork() -> None:
    global _forking
    fork_lock.acquire()
    _forking = True
    _each(Holder.prepare_fork)


def _after_fork(step: Callable[[Holder], None]) -> None:
    global _forking
    try:
        _each(step)
    finally:
        _forking = False
        fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(Holder.resume_parent),
        after_in_child=lambda: _after_fork(Holder.enter_child),
    )
