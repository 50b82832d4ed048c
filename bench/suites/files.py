"""Files from Python, against safetensors, joblib, npz and a plain write; and the cost of importing."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import safetensors
import safetensors.numpy

import offband
from suites import harness
from suites.harness import Row, race

PEAK_MEMORY = """
import resource, sys, numpy, offband
array = numpy.ones((2**15, 2**14)) if sys.argv[2] == "contiguous" else numpy.ones((2**15, 2**14))[::-1, ::-1]
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
offband.dump(array, sys.argv[1])
extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
assert offband.open(sys.argv[1])[-1].sum() == 2**14
print(extra * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""
IMPORT_TIME = """
import time, numpy, msgpack
start = time.perf_counter()
import offband
print(time.perf_counter() - start)
"""


def expecting(expected):
    def check(result):
        assert np.array_equal(result, expected)

    return check


def one_of_many(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for case, size in {"alike": lambda i: 256, "of many shapes": lambda i: 200 + i % 97}.items():
        tensors = {f"layer{i}.w": rng.normal(size=size(i)).astype("f4") for i in range(10_000)}
        offband.dump(tensors, folder / "a.ofb")
        safetensors.numpy.save_file(tensors, folder / "a.safetensors")

        def with_safetensors():
            with safetensors.safe_open(folder / "a.safetensors", "numpy") as file:
                return file.get_tensor("layer5000.w").sum()

        runs = {"offband": lambda: offband.open(folder / "a.ofb")["layer5000.w"].sum(), "peer": with_safetensors}
        times = race(runs, expecting(tensors["layer5000.w"].sum()))
        job = "Python, open a file and read one of 10,000 tensors"
        yield Row(job, case, times["offband"], "safetensors", times["peer"], 50)


def load_and_sum(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    weights = {f"weight-{i}": rng.normal(size=50_000) for i in range(100)}
    offband.dump(weights, folder / "a.ofb")
    safetensors.numpy.save_file(weights, folder / "a.safetensors")
    joblib.dump(weights, folder / "a.joblib")
    np.savez(folder / "a.npz", **weights)

    def total(loaded):
        return sum(loaded[name].sum() for name in weights)

    runs = {
        "offband": lambda: total(offband.load(folder / "a.ofb", mmap=True)),
        "safetensors": lambda: total(safetensors.numpy.load_file(folder / "a.safetensors")),
        "npz": lambda: total(np.load(folder / "a.npz")),
        "joblib with mmap": lambda: total(joblib.load(folder / "a.joblib", mmap_mode="r")),
    }
    times = race(runs, expecting(total(weights)))
    for peer, target in {"safetensors": 2, "npz": 2, "joblib with mmap": 1}.items():
        yield Row("Python, map a file and sum it", "weights-dict", times["offband"], peer, times[peer], target)


def load_and_check(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    shapes = [(2048, 1024), (1024,), (1024, 2048), (2048,)]
    weights = {f"layer{i}.w": rng.random(shapes[i % 4], "f4") for i in range(128)}
    offband.dump(weights, folder / "a.ofb")
    safetensors.numpy.save_file(weights, folder / "a.safetensors")
    (folder / "a.pkl").write_bytes(pickle.dumps(weights, 5))
    np.savez(folder / "a.npz", **weights)

    def with_pickle():
        with open(folder / "a.pkl", "rb") as file:
            return pickle.load(file)

    def check(result):
        assert all(np.array_equal(result[name], weight) for name, weight in weights.items())

    runs = {
        "offband": lambda: offband.load(folder / "a.ofb"),
        "safetensors": lambda: safetensors.numpy.load_file(folder / "a.safetensors"),
        "pickle 5": with_pickle,
        "npz": lambda: dict(np.load(folder / "a.npz")),
    }
    times = race(runs, check, rounds=5)
    for peer in "safetensors", "pickle 5", "npz":
        yield Row("Python, load a file and check it", "512 MiB of weights", times["offband"], peer, times[peer], 2)


def write(folder: Path) -> Iterator[Row]:
    array = np.random.default_rng(0).random(2**25)

    def with_offband():
        offband.dump(array, folder / "a.ofb")
        return offband.load(folder / "a.ofb", mmap=True)

    def plainly():
        with open(folder / "a.tmp", "wb") as file:
            file.write(array)
            file.flush()
            os.fsync(file.fileno())
        os.replace(folder / "a.tmp", folder / "a.raw")
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
        return np.memmap(folder / "a.raw", array.dtype, "r")

    times = race({"offband": with_offband, "plain": plainly}, expecting(array), rounds=5)
    job = "Python, write a large file, checksums included"
    yield Row(job, "256 MiB", times["offband"], "a plain write, equally durable", times["plain"], 0.85)


def measure(*args: object) -> float:
    # Bytecode is cached, as it is for an installed package.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.run([sys.executable, *args], check=True, stdout=subprocess.PIPE, env=environment).stdout)


def peak_memory(folder: Path) -> Iterator[Row]:
    for case in "contiguous", "strided":
        extra = max(measure("-c", PEAK_MEMORY, folder / "a.ofb", case), 0.1)
        yield Row("Python, extra memory while writing 4 GiB", case, extra, "the goal", 64, 1, "MB")


def import_time(folder: Path) -> Iterator[Row]:
    seconds = statistics.median(measure("-X", f"pycache_prefix={folder}", "-c", IMPORT_TIME) for _ in range(7))
    yield Row("Python, import offband", "beyond numpy and msgpack", seconds, "the goal", 0.02, 1)


def run() -> Iterator[Row]:
    for job in one_of_many, load_and_sum, load_and_check, write, peak_memory, import_time:
        if harness.only in job.__name__:
            with tempfile.TemporaryDirectory() as folder:
                yield from job(Path(folder))
