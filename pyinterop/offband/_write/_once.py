"""Runs the user's code once, though a write that fails or needs pickle walks its value several times."""

from collections.abc import Callable
from typing import Any

from offband._types._pickle import Reductions


class Once:
    """What each occurrence of an object gave in the earlier walks of one call."""

    def __init__(self) -> None:
        self.results: dict[int, list[Any]] = {}
        """By id: the object, then a result or an error for each occurrence."""
        self.reductions: Reductions = {}
        self._met: dict[int, int] = {}

    def rewind(self) -> None:
        """Starts another walk."""
        self._met = {}

    def call(self, function: Callable[[Any], Any], obj: Any) -> Any:
        results = self.results.setdefault(id(obj), [obj])
        turn = self._met[id(obj)] = self._met.get(id(obj), 0) + 1
        if turn == len(results):
            try:
                results.append(function(obj))
            except Exception as error:
                results.append(error)
        if isinstance(results[turn], Exception):
            raise results[turn]
        return results[turn]
