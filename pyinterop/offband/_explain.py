"""Says what becomes of each part of a value."""

from typing import Any

from offband._errors import format_path
from offband._write import _survey
from offband._write._survey import Leaf

_SHOWN = 60


class Explanation(list[Leaf]):
    """A list of leaves that prints as a table."""

    def __repr__(self) -> str:
        # What is pickled or refused matters most, so it is never among the rows left out.
        kept = sorted(sorted(range(len(self)), key=lambda i: self[i].how in ("viewed", "copied"))[:_SHOWN])
        rows = [(format_path(self[i].path), self[i].type, self[i].how, self[i].why) for i in kept]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if len(self) > len(rows):
            lines.append(f"... and {len(self) - len(rows):,} more")
        return "\n".join(lines)


def explain(obj: Any) -> Explanation:
    """Says of each leaf of `obj` whether it is viewed in place, copied, pickled or refused, and why.

    A long container of plain scalars is one leaf. Writing fails at the first pickled leaf, unless pickle is allowed,
    and at a refused one in any case.
    """
    return Explanation(leaf for leaf, _ in _survey.with_pickles(obj).leaves)
