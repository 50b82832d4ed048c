"""At ten times its size, each benchmark workload takes about ten times the memory and meets no limit."""

import pickle
import runpy
import subprocess
import tracemalloc

import pytest

import offband
from places import ROOT

pytestmark = pytest.mark.large

workloads = runpy.run_path(str(ROOT / "bench" / "suites" / "workloads.py"))["workloads"]
UNSCALED = ("irregular", "message", "scalars")
NAMES = list(workloads(scale=0))


@pytest.fixture(scope="module")
def sizes():
    small, large = workloads(), workloads(scale=10)
    for name in UNSCALED:
        large[name] = [pickle.loads(pickle.dumps(small[name])) for _ in range(10)]
    return small, large


def peak(function, *args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", NAMES)
def test_memory_grows_with_the_workload(name, sizes, go_program, command, tmp_path):
    blob, pickled = tmp_path / "x.ofb", tmp_path / "x.pkl"

    def go(mode, path):
        return int(subprocess.check_output([go_program("pyinterop/tests/go/files"), mode, path]))

    def costs(value):
        pickled.write_bytes(pickle.dumps(value, 5))
        return {
            "dump": peak(offband.dump, value, blob),
            "load": peak(offband.load, blob),
            **{f"Go {mode}": go(mode, blob) for mode in ("any", "verify", "rewrite")},
            "Go pickle": go("any", pickled),
        }

    small, large = (costs(size[name]) for size in sizes)
    for job, cost in large.items():
        assert cost <= 15 * small[job] + (1 << 20), job  # tables grow in steps
    offband.verify(blob)
    for arguments in ["cat", blob], ["convert", blob, tmp_path / "y.pkl"], ["convert", pickled, tmp_path / "y.ofb"]:
        subprocess.run([command, *arguments], stdout=subprocess.DEVNULL, check=True)
    for path in tmp_path.iterdir():
        path.unlink()
