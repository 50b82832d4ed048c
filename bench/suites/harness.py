"""Times contestants side by side."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

only = ""
"""Suites skip the cases whose name lacks this text."""


@dataclass
class Row:
    """One comparison. Less is better for both figures."""

    job: str
    case: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    """The least `ratio` that meets the goal."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_row(job: str, case: str, times: Mapping[str, float], target: float | None) -> Row:
    """Compares the contestant `offband` with the quickest of the others."""
    peer = min(times.keys() - {"offband"}, key=times.__getitem__)
    return Row(job, case, times["offband"], peer, times[peer], target)


def race(
    contestants: Mapping[str, Callable[[], Any]], check: Callable[[Any], None], seconds: float = 0.5, rounds: int = 7
) -> dict[str, float]:
    """Returns each contestant's median seconds a call, once `check` has accepted its result.

    Contestants take turns, so that a noisy machine slows them alike. The garbage collector stays on, as in real use.
    """
    calls = {}
    for name, run in contestants.items():
        check(run())
        calls[name] = max(1, int(seconds / rounds / _time(run, 2)))
    samples: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            samples[name].append(_time(run, calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def _time(run: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls
