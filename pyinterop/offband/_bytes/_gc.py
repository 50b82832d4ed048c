"""Puts off the cycle collector's runs.

It is never disabled: a thread that called `gc.disable()` meanwhile could not be told from us, and would be overruled.
Its first threshold is raised instead, to a value that nobody else sets.
"""

import gc
import os
from collections.abc import Callable
from typing import Any

_NEVER = 2**31 - 19
_threshold = gc.get_threshold()[0]
_paused = False


def without_gc(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a function that makes many containers and no cycles. Searching them for cycles would double its time."""
    global _paused, _threshold
    if _paused:
        return function(*args)
    try:
        threshold = gc.get_threshold()[0]
        if threshold != _NEVER:
            _threshold = threshold
        gc.set_threshold(_NEVER)
        _paused = True
        return function(*args)
    finally:
        resume()


def resume() -> None:
    """Ends the pause, as must be done before the user's code runs. A threshold that was set meanwhile stays."""
    global _paused
    _paused = False
    if gc.get_threshold()[0] == _NEVER:
        gc.set_threshold(_threshold)


if hasattr(os, "register_at_fork"):  # the thread that paused the collector may not exist in the child
    os.register_at_fork(after_in_child=resume)
