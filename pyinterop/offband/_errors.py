"""The errors that offband raises."""

import reprlib
from collections.abc import Sequence


class Error(Exception):
    """The base of every error that offband raises."""


class _PathError(Error):
    def __init__(self, reason: str, path: Sequence[object] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = tuple(path)
        """The keys and indices that lead from the root to the value at fault."""
        self.filename: str | None = None

    def __str__(self) -> str:
        place = f"at {format_path(self.path)}" if self.path else None
        return ": ".join(filter(None, (self.filename, place, self.reason)))


class EncodeError(_PathError):
    """A value cannot be written so that it comes back exactly."""


class DecodeError(_PathError):
    """The input is not a valid blob, or holds a value that cannot be read here."""


class LimitError(DecodeError):
    """Reading the input would pass one of the `Limits`."""


class EndOfStream(DecodeError, EOFError):
    """A stream ended cleanly where the next blob would start."""


def format_path(path: Sequence[object]) -> str:
    """Spells a path as subscripts, without the middle of a long one."""
    if len(path) > 16:
        return f"{format_path(path[:8])}...{format_path(path[-4:])}"
    return "".join(f"[{brief(step)}]" for step in path)


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 2


def brief(value: object) -> str:
    """Returns a repr short enough for a message."""
    if type(value) is int and value.bit_length() > 256:  # repr refuses very long ints
        return f"<int of {value.bit_length()} bits>"
    return _BRIEF.repr(value)


def type_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


class MissingLibraryError(DecodeError):
    """A value needs an optional library that is not installed."""


def missing_library(what: str, error: ImportError, extra: str) -> str:
    return f"{what} needs {error.name}, which offband's extra '{extra}' installs ({error})"
