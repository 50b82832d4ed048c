"""The caller's `__main__`, as a worker that is not forked has it: the script is run again, but not as the main one."""

import ast
import functools
import linecache
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

_initialized: dict[str, Any] = {}
"""In a worker: the script's globals that the initializer has set up."""


def is_rerun() -> bool:
    """Whether workers run it at all. They pass over a notebook, IPython and a package's `__main__.py`."""
    main = sys.modules["__main__"]
    name = getattr(main.__spec__, "name", None)
    if name is not None:
        return bool(name.rpartition(".")[2] != "__main__")
    return Path(getattr(main, "__file__", None) or "ipython").stem != "ipython"


@functools.cache
def guarded_names() -> frozenset[str]:
    """Returns the global names that it binds only as the main script: under an `if` on `__name__`, or in a call."""
    main = sys.modules["__main__"]
    try:
        tree = ast.parse("".join(linecache.getlines(main.__file__ or "", vars(main))))
    except (SyntaxError, ValueError):  # it is compiled, or has been edited since it started
        return frozenset()
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.If) and any(getattr(part, "id", "") == "__name__" for part in ast.walk(node.test)):
            names.update(_bound(node))
    return frozenset(names)


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def initialize(initializer: Callable[..., object], *args: Any) -> None:
    """Runs a worker's initializer. Functions that came by value have globals of their own, so it notes changes."""
    function: Any = initializer
    while isinstance(function, functools.partial):
        function = function.func
    space = getattr(function, "__globals__", {})
    before = dict(space)
    initializer(*args)
    main = vars(sys.modules["__main__"])
    if space is main or space.get("__name__") not in ("__main__", "__mp_main__"):
        return
    changed = {name: value for name, value in space.items() if name not in before or before[name] is not value}
    # One that came by value has only the globals that it uses, and may have changed any of them in place.
    _initialized.update(space if space["__name__"] == "__main__" else changed)
    for other in main.values():
        if type(other) is FunctionType and other.__module__ == "__mp_main__":
            other.__globals__.update(changed)


def with_initialized(reduced: Any) -> Any:
    """Has a function that cloudpickle has reduced see what the initializer set up."""
    *rest, set_state = reduced
    return *rest, functools.partial(_set_state, set_state)


def _set_state(set_state: Callable[[Any, Any], None], function: FunctionType, state: Any) -> None:
    set_state(function, state)
    function.__globals__.update(_initialized)
