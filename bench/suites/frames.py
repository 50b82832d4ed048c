"""pandas frames and Arrow tables."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import offband
from suites import harness
from suites.harness import Row, race


def _floats(rows: int, columns: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame({f"c{i}": random.random(rows) for i in range(columns)})


def _mixed(rows: int) -> pd.DataFrame:
    """Four columns each of floats, integers, datetimes, nullable integers and categories."""
    random = np.random.default_rng(0)
    makers: list[Callable[[Any], Any]] = [
        lambda numbers: numbers / 7,
        lambda numbers: numbers,
        lambda numbers: numbers.astype("M8[s]"),
        lambda numbers: pd.arrays.IntegerArray(numbers, numbers < 10),
        lambda numbers: pd.Categorical.from_codes(numbers % 3, ["red", "green", "blue"]),
    ]
    return pd.DataFrame({f"c{i}": makers[i % 5](random.integers(100, size=rows)) for i in range(20)})


def _with_text(rows: int) -> pd.DataFrame:
    return _floats(rows, 19).assign(name=[f"row {i}" for i in range(rows)])


def _as_frames(dumps: Callable[..., Any], loads: Callable[..., Any], value: Any, **options: Any) -> Callable[[], Any]:
    def round_trip() -> Any:
        buffers: list[Any] = []
        return loads(dumps(value, buffer_callback=buffers.append, **options), buffers=buffers)

    return round_trip


def _compare(case: str, value: Any, target: float | None) -> Iterator[Row]:
    def check(result: Any) -> None:
        assert result is not value and result.equals(value)

    ours = _as_frames(offband.dumps, offband.loads, value)
    times = race({"ours": ours, "pickle": _as_frames(pickle.dumps, pickle.loads, value, protocol=5)}, check)
    yield Row("Python, tables as frames", case, times["ours"], "pickle 5, out of band", times["pickle"], target)
    if len(value) > 1000:
        ours, theirs = lambda: offband.loads(offband.dumps(value)), lambda: pickle.loads(pickle.dumps(value, 5))
        times = race({"ours": ours, "pickle": theirs}, check, rounds=3)
        yield Row("Python, tables as bytes", case, times["ours"], "pickle 5", times["pickle"])


def run() -> Iterator[Row]:
    cases: dict[str, tuple[Callable[[], Any], float | None]] = {
        "frame, 1M x 20": (lambda: _floats(1_000_000, 20), 0.7),
        "frame, 100 x 700": (lambda: _floats(100, 700), 0.7),
        "frame, 1M x 20 of five dtypes": (lambda: _mixed(1_000_000), 0.7),
        "frame, 1M x 20 with strings": (lambda: _with_text(1_000_000), None),
        "Arrow table, 1M x 20": (lambda: pa.table(_floats(1_000_000, 20)), None),
        "Arrow table, 100 x 700": (lambda: pa.table(dict(_floats(100, 700).items())), None),
    }
    for case, (make, target) in cases.items():
        if harness.only in case:
            yield from _compare(case, make(), target)
