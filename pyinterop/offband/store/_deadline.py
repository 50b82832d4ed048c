"""The time by which this thread's calls to a store must end, even if the server has stalled."""

import os
import threading
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")

GRACE = 0.2
"""The seconds that a server has to answer once the time is up."""


class _Deadline(threading.local):
    at = inf


deadline = _Deadline()


def within(seconds: float | None, function: Callable[..., T], *args: Any) -> T:
    """Calls a function with a deadline, unless `seconds` is None. An earlier one stays."""
    outer = deadline.at
    try:
        if seconds is not None:
            deadline.at = min(outer, monotonic() + seconds)
        return function(*args)
    finally:
        deadline.at = outer


def time_left() -> float:
    return max(deadline.at - monotonic(), 0)


if hasattr(os, "register_at_fork"):  # a pool's worker is forked inside a call, and never returns from it
    os.register_at_fork(after_in_child=lambda: setattr(deadline, "at", inf))
