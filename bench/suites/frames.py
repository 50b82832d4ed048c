"""pandas and polars frames, and Arrow tables."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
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


def _numbers(rows: int, columns: int = 20) -> pa.Table:
    return pa.table(dict(_floats(rows, columns).items()))


def _orders(rows: int) -> pa.Table:
    """Columns as a database gives them: strings, nulls, a dictionary and timestamps."""
    random = np.random.default_rng(0)
    numbers = random.integers(10**6, size=rows)
    names = pa.array(["Zoë Martin", "Li Wei", "Olusegun Adeyemi", "Ana Souza"])
    return pa.table(
        {
            "id": np.arange(rows),
            "placed": pa.array(numbers * 10**6, pa.timestamp("us", "UTC")),
            "shipped": pa.array(numbers * 10**6, pa.timestamp("us", "UTC"), mask=numbers % 5 == 0),
            "status": pa.DictionaryArray.from_arrays((numbers % 3).astype("i1"), ["new", "paid", "sent"]),
            "code": pa.array(numbers).cast("string"),
            "customer": names.take(pa.array(numbers % 4, mask=numbers % 11 == 0)),
            "items": (numbers % 7).astype("i4"),
            "price": numbers / 100,
            "discount": pa.array(numbers % 30 / 100, mask=numbers % 2 == 0),
            "gift": numbers % 13 == 0,
        }
    )


def _as_frames(dumps: Callable[..., Any], loads: Callable[..., Any], value: Any) -> Callable[[], Any]:
    def round_trip() -> Any:
        buffers: list[Any] = []
        return loads(dumps(value, buffer_callback=buffers.append), buffers=buffers)

    return round_trip


def _compare(case: str, value: Any, target: float | None) -> Iterator[Row]:
    def check(result: Any) -> None:
        assert result is not value and result.equals(value)

    contestants = {
        case: _as_frames(offband.dumps, offband.loads, value),
        "pickle": _as_frames(partial(pickle.dumps, protocol=5), pickle.loads, value),
    }
    if not isinstance(value, pd.DataFrame):  # pickle validates nothing, and nor does this
        contestants[f"{case}, trusted"] = _as_frames(offband.dumps, partial(offband.loads, trusted=True), value)
    times = race(contestants, check, seconds=0.3)
    theirs = times.pop("pickle")
    for name, ours in times.items():
        yield Row("Python, tables as frames", name, ours, "pickle 5, out of band", theirs, target)
    if len(value) > 1000:
        ours, peer = lambda: offband.loads(offband.dumps(value)), lambda: pickle.loads(pickle.dumps(value, 5))
        times = race({"ours": ours, "pickle": peer}, check, seconds=0.3, rounds=3)
        yield Row("Python, tables as bytes", case, times["ours"], "pickle 5", times["pickle"])


def run() -> Iterator[Row]:
    cases: dict[str, tuple[Callable[[], Any], float | None]] = {
        "frame, 1M x 20": (lambda: _floats(1_000_000, 20), 0.7),
        "frame, 100 x 700": (lambda: _floats(100, 700), 0.7),
        "frame, 1M x 20 of five dtypes": (lambda: _mixed(1_000_000), 0.7),
        "frame, 1M x 20 with strings": (lambda: _with_text(1_000_000), None),
        "Arrow table, 1,000 x 4": (lambda: _numbers(1000, 4), 1),
        "Arrow table, 1,000 x 20": (lambda: _numbers(1000), 1),
        "Arrow table, 1M x 20": (lambda: _numbers(1_000_000), 1),
        "Arrow table, 100 x 700": (lambda: _numbers(100, 700), None),
        "Arrow table, 1,000 orders": (lambda: _orders(1000), 1),
        "Arrow table, 1M orders": (lambda: _orders(1_000_000), 1),
        "polars frame, 1,000 orders": (lambda: pl.from_arrow(_orders(1000)), None),
        "polars frame, 1M orders": (lambda: pl.from_arrow(_orders(1_000_000)), None),
    }
    for case, (make, target) in cases.items():
        if harness.only in case:
            yield from _compare(case, make(), target)
