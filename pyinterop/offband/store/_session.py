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
from weakref import ref

from offband.store import _wire
from offband.store._errors import StoreError, UnavailableError
from offband.store._wire import RELEASE, SEND_FLAGS, Link, Reply, exchange, pack

_MAX_IDLE = 16

sessions: "set[Session]" = set()
"""Those that are open or still hold something."""
fork_lock = threading.RLock()
"""Held across a fork, and while making a descriptor that a forked child must close."""
_forking = False


class Session:
    def __init__(self, address: str) -> None:
        self.address = address
        self.closed = False
        self.holds: dict[int, tuple[ref[object], ...]] = {}
        """By tag: what watches the holder, once there is one."""
        self.spans: dict[int, tuple[int, int, int, int]] = {}
        """By tag, for large read-only views: address, size, object ID, and offset in the object."""
        self.owners: set[int] = set()
        """The tags that hold owners."""
        self.due: dict[int, object] = {}
        """Tags to release. Noting one takes no call, so Ctrl-C cannot stop it, and the next request sees to it."""
        self._tags = itertools.count(1)
        self._pid = getpid()
        self._idle: list[Link] = []
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._heir: tuple[Link, int] | None = None
        self._forfeit: set[int] = set()
        with fork_lock:
            # The session lasts as long as this connection. No request waits on it, so it need never be dropped.
            self._anchor, (_, self.id, _, self.arena_size, _, self.arena) = self._connect(0)
            sessions.add(self)

    def call(self, request: bytes) -> Reply:
        if self._pid != getpid():
            self.enter_child()
        if self.due:
            for tag in self.due.copy():
                self.release(tag)
        try:
            link = self._idle.pop()
        except IndexError:
            link = self._join()
        try:
            reply = exchange(link, request)
        except BaseException as error:
            try:  # noqa: SIM105 - it must come before the release of the tag, and any Python call could be interrupted
                link.shutdown(SHUT_RDWR)
            except OSError:
                pass
            link.close()
            if isinstance(error, ConnectionError) or (self.closed and isinstance(error, OSError)):
                raise self._unavailable(error) from None
            raise
        if len(self._idle) < _MAX_IDLE and not self.closed:
            self._idle.append(link)
        else:
            link.close()
        if reply[0]:
            raise _wire.refusal(reply)
        return reply

    def ping(self) -> None:
        self.call(pack(_wire.INHERIT, 0, 0, 0, 0, self.id, 0))

    def answers(self) -> bool:
        try:
            self.ping()
        except StoreError:
            return False
        return True

    def _connect(self, session: int) -> tuple[Link, Reply]:
        try:
            return _wire.connect(self.address, session)
        except TimeoutError:  # from the caller's own signal handler
            raise
        except OSError as error:
            raise self._unavailable(error) from None

    def _join(self) -> Link:
        if self.closed:
            raise self._unavailable(None)
        link, _ = self._connect(self.id)
        self._links.add(link)
        return link

    def _unavailable(self, cause: BaseException | None) -> UnavailableError:
        if self.closed:
            return UnavailableError(f"the store at {self.address} is closed")
        if isinstance(cause, BrokenPipeError | ConnectionResetError):
            cause = ConnectionError("the server has ended")
        return UnavailableError(f"the store at {self.address} is unavailable: {getattr(cause, 'strerror', 0) or cause}")

    def new_tag(self) -> int:
        """Names a hold that a request is about to take. The caller must `watch`, `release` or `forget` it."""
        tag = next(self._tags)
        self.holds[tag] = ()
        return tag

    def watch(self, tag: int, holder: object) -> None:
        """Releases the hold when `holder` is gone."""
        # Ctrl-C can cut a Python callback short. The newer one runs first, and is no Python.
        self.holds[tag] = ref(holder, lambda _: self.release(tag)), ref(holder, partial(self.due.__setitem__, tag))
        if _forking:  # too late for the child to inherit, so nothing that the child can reach may have it
            with fork_lock:
                pass

    def release(self, tag: int) -> None:
        if self._pid != getpid():
            self.enter_child()
        self.spans.pop(tag, None)
        if tag in self._forfeit:
            self.due.pop(tag, None)
            return
        self.owners.discard(tag)
        request = pack(RELEASE, 0, 0, 0, tag, 0, 0)
        try:  # where this thread's next request will follow it
            link = self._idle.pop()
            try:
                link.send(request, SEND_FLAGS)
            finally:
                self._idle.append(link)
        except (IndexError, OSError):
            with contextlib.suppress(OSError):  # then the session has ended, and the hold with it
                self._anchor.send(request, SEND_FLAGS)
        self.forget(tag)

    def forget(self, tag: int) -> None:
        self.holds.pop(tag, None)
        self.due.pop(tag, None)
        if self.closed and not self.holds:
            self._anchor.close()
            sessions.discard(self)

    def close(self) -> None:
        """Deletes what the session owns and ends its requests. What it holds stays until the views are gone."""
        if self.closed:
            return
        for tag in 0, *self.owners:
            self.release(tag)
        self.answers()  # so that the deletions are done
        self.closed = True
        for link in list(self._links):
            _wire.hang_up(link)
        self._idle.clear()
        self.forget(0)

    def prepare_fork(self) -> None:
        """Begins the child's session, with its own holds on all that it will see."""
        tags = [tag for tag, watch in self.holds.copy().items() if watch]
        link, (_, heir, *_) = _wire.connect(self.address)
        step = _wire.MAX_INLINE // 8
        try:
            for start in range(0, max(len(tags), 1), step):
                some = tags[start : start + step]
                header = pack(_wire.INHERIT, 0, 0, 8 * len(some), 0, self.id, 0)
                if exchange(link, header + struct.pack(f"<{len(some)}Q", *some))[0]:
                    return
            self._heir = link, heir
        finally:
            if not self._heir:
                link.close()

    def resume_parent(self) -> None:
        if self._heir:
            self._heir[0].close()
            self._heir = None
        else:  # the child's views rest on this session's holds
            self._forfeit.update(self.holds.copy())

    def enter_child(self) -> None:
        """Runs before a forked child's first use of the session, which a finalizer may make before the fork hooks."""
        if self._pid == getpid():
            return
        links, anchor = list(self._links), self._anchor
        self._idle = []
        if self._heir:
            (self._anchor, self.id), self._heir, self._forfeit = self._heir, None, set()
            links.append(anchor)
        else:  # keeping the parent's connection keeps the parent's holds
            self.closed, self._forfeit = True, {0, *self.holds}
            self.holds[0] = ()
        self._pid = getpid()
        for link in links:
            link.close()
        for tag, watch in self.holds.copy().items():
            if not watch or watch[0]() is None:
                self.release(tag)
        if self.closed and not self.holds:
            self.forget(0)


def _each(step: Callable[[Session], None]) -> None:
    for session in sessions.copy():
        with contextlib.suppress(OSError):
            step(session)


def _before_fork() -> None:
    global _forking
    fork_lock.acquire()
    _forking = True
    _each(Session.prepare_fork)


def _after_fork(step: Callable[[Session], None]) -> None:
    global _forking
    try:
        _each(step)
    finally:
        _forking = False
        fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(Session.resume_parent),
        after_in_child=lambda: _after_fork(Session.enter_child),
    )
