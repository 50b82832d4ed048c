"""The Go benchmarks, as rows. They are named Job/case/library, and ours is the library `offband`."""

import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from suites import harness
from suites.harness import Row

SMALL: dict[str, float | None] = {"scalars/*": 1, "map-*": 1, "structs-1/*": 1, "structs-*": 2}

# For each benchmark, its job's name and the first target whose pattern fits "case/peer".
JOBS: dict[str, tuple[str, dict[str, float | None]]] = {
    "Encode": (
        "Go encodes structs and maps",
        {
            "records/msgp": 1.2,
            "records-1000/msgp": 1.2,
            "*/msgp": None,
            "*/bare-copy": None,
            **SMALL,
            "*": 3,
        },
    ),
    "Decode": (
        "Go decodes structs and maps",
        {"records*/msgp": 2, "*/msgp": None, "*/bare-copy": None, **SMALL, "floats/*": 3, "*": 5},
    ),
    "EncodeWeights": ("Go encodes a real model's weights", {"*": 2}),
    "DecodeWeights": ("Go decodes a real model's weights", {"*": 2}),
    "Into": ("Go writes an array into warm memory", {"*": 0.9}),
    "WorstOffset": ("Go writes 64 MiB from the worst place in a page", {"*": 0.9}),
    "WriteFile": ("Go writes a file, with checksums", {"*": 0.85}),
    "Open": ("Go opens a file and reaches two items", {"*": 0.8}),
    "OpenTrustedTable": ("Go opens a mapped Arrow table, trusted", {"*": 1}),
    "OpenAndValidateTable": ("Go opens and validates an Arrow table", {}),
    "WriteTable": ("Go writes an Arrow table", {}),
    "ReadNpy": ("Go reads .npy", {"64MB/*": 100, "*": 1}),
    "ReadNpz": ("Go reads .npz", {"*": 100}),
    "ReadSafetensors": ("Go reads safetensors", {"64x1MB-file/*": 100, "*": 1}),
    "Growth": ("Go on ten times the input", {"*": 0.4}),
    "ReadPickle": ("Go reads a pickle", {"weights-dict/*": 100, "records/*": 4, "strings/*": 4, "dict-of-sets/*": 4}),
}

# Generated code and a bare copy are other kinds of peer, so each gets a row of its own.
APART = {"msgp", "bare-copy"}


def measure(pattern: str, passes: int = 3) -> dict[tuple[str, str], dict[str, float]]:
    """Returns each library's median seconds, by job and case. Passes repeat, so that libraries take turns."""
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    command = ["go", "test", "-run=^$", f"-bench={pattern}", "-benchtime=0.1s", "-timeout=30m"]
    environment = {**os.environ, "OFFBAND_PYTHON": sys.executable}
    for _ in range(passes):
        output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment, text=True)
        for job, case, library, nanoseconds in re.findall(
            r"^Benchmark(\w+)/(\S+)/(\S+?)(?:#\d+)?(?:-\d+)?\s+\d+\s+([\d.]+) ns/op", output, re.MULTILINE
        ):
            samples[job, case][library].append(float(nanoseconds) / 1e9)
        # These time their peer themselves, call by call.
        for job, case, ours, theirs in re.findall(
            r"^Benchmark(\w+)/(\w+)\S*\s+\d+\s+([\d.]+) ns/op.*?([\d.]+) parallel-copy-ns", output, re.MULTILINE
        ):
            samples[job, case]["offband"].append(float(ours) / 1e9)
            samples[job, case]["parallel-copy"].append(float(theirs) / 1e9)
    return {key: {name: statistics.median(times) for name, times in found.items()} for key, found in samples.items()}


def run() -> Iterator[Row]:
    jobs = [name for name in JOBS if harness.only in name]
    if not os.environ.get("OFFBAND_MODELS") and any("Weights" in name for name in jobs):
        print("skipping real weights in Go: set OFFBAND_MODELS to a folder of .safetensors files", file=sys.stderr)
    for (job, case), times in measure(f"^Benchmark({'|'.join(jobs)})$").items():
        name, targets = JOBS[job]
        ours = times.pop("offband")
        for peer in [min(times.keys() - APART, key=times.__getitem__), *sorted(times.keys() & APART)]:
            target = next((ratio for pattern, ratio in targets.items() if fnmatch(f"{case}/{peer}", pattern)), None)
            yield Row(name, case, ours, peer, times[peer], target)
