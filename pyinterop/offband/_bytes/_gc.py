"""Pauses the cycle collector."""

import gc
import os
from collections.abc import Callable
from typing import Any

_paused = False


def without_gc(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a function that makes many containers and no cycles. Searching them for cycles would double its time."""
    global _paused
    if not gc.isenabled():
        return function(*args)
    try:
        _paused = True
        gc.disable()
        return function(*args)
    finally:
        gc.enable()
        _paused = False


def _resume() -> None:
    """The thread that paused the collector may not exist in a forked child."""
    global _paused
    if _paused:
        _paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
