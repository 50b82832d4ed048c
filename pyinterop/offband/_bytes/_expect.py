"""Checks of what a blob holds, for columns and for the builders of names."""

from typing import Any

from offband._errors import DecodeError, brief


def expect(value: Any, *kinds: type) -> Any:
    """Returns `value`, which must be exactly of one of the types."""
    if type(value) not in kinds:
        raise DecodeError(f"expected {' or '.join(kind.__name__ for kind in kinds)}, got {brief(value)}")
    return value


def within(value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """Returns `value`, which must be an int from `low` to `high`. The default range is that of counts and sizes."""
    if type(value) is not int or not low <= value <= high:
        raise DecodeError(f"expected an int from {low} to {high}, got {brief(value)}")
    return value


def parts(value: Any, count: int) -> list[Any]:
    """Returns `value`, which must be a list of `count` items."""
    if type(value) is not list or len(value) != count:
        raise DecodeError(f"expected a list of {count} items, got {brief(value)}")
    return value


def fields(value: Any, **kinds: type) -> list[Any]:
    """Returns the named items of a map. One that is left out is None, false or empty. `object` takes anything."""
    get = expect(value, dict).get
    items = []
    for key, kind in kinds.items():
        item = get(key)
        if item is None and kind in (bool, list, str):
            item = kind()
        items.append(item if kind is object else expect(item, kind))
    return items
