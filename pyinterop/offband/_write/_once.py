"""Runs the user's code once, though a write that fails or needs pickle walks its value several times."""

from collections.abc import Callable
from typing import Any

from offband._types._pickle import Reductions


class Once:
    """What each occurrence of an object gave in the earlier walks of one call."""

    def __init__(self) -> None:
        self.log: list[Any] = []
        """Each object in turn, followed by its result or error. It is flat, to give the collector little to do."""
        self.left: dict[int, list[Any]] = {}
        """By an object's id, the results that this walk has not used yet, the last first."""
        self.reductions: Reductions = {}

    def rewind(self) -> None:
        """Starts another walk."""
        self.left = {}
        for obj, result in zip(self.log[-2::-2], self.log[::-2], strict=True):
            self.left.setdefault(id(obj), []).append(result)

    def call(self, function: Callable[[Any], Any], obj: Any) -> Any:
        if self.left and self.left.get(id(obj)):
            result = self.left[id(obj)].pop()
        else:
            try:
                result = function(obj)
            except Exception as error:
                result = error
            self.log += obj, result
        if isinstance(result, Exception):
            raise result
        return result
