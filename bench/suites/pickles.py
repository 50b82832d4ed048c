"""Go reading CPython's pickles, against CPython reading them.

Run as a program, this prints a workload's length and then its pickle, for the Go benchmark.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from suites import harness
from suites.harness import Row, race
from suites.workloads import workloads

TARGETS = {
    "records": 1.0,
    "strings": 1.0,
    "dict-of-sets": 1.0,
    "floats": None,
    "weights-dict": None,
    "tiny-arrays": None,
}


def _go_seconds(case: str) -> float:
    command = ["go", "test", "-run=^$", f"-bench=^BenchmarkReadPickle$/^{case}$/^offband$", "-benchtime=0.5s"]
    environment = {**os.environ, "OFFBAND_PYTHON": sys.executable}
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment, text=True)
    return float(re.findall(r"([\d.]+) ns/op", output)[0]) / 1e9


def _check(length: int, loaded: Any) -> None:
    assert len(loaded) == length


def run() -> Iterator[Row]:
    for case, target in TARGETS.items():
        if harness.only in case:
            # Only the pickle stays alive, so that Python's collector has no other values to pass over.
            value = workloads()[case]
            data, length = pickle.dumps(value, 5), len(value)
            del value
            theirs = race({"CPython": partial(pickle.loads, data)}, partial(_check, length))["CPython"]
            yield Row("Go reads a pickle", case, _go_seconds(case), "CPython", theirs, target)


if __name__ == "__main__":
    chosen = workloads()[sys.argv[1]]
    sys.stdout.buffer.write(b"%d\n" % len(chosen) + pickle.dumps(chosen, 5))
