"""A real model from Python to Go and back, against safetensors on both sides."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

import offband
from suites import harness, models
from suites.harness import Row, race


def contestants(weights, store, go, folder: Path):
    def ask(way, source, target):
        print(way, source, target, sep="\t", file=go.stdin, flush=True)
        assert int(go.stdout.readline()) == len(weights)

    def through_the_store():
        store.put(weights, name="there")
        ask("store", "there", "back")
        store.delete("there")
        return store.get("back", delete=True)

    def through_files():
        offband.dump(weights, folder / "there.ofb")
        ask("files", folder / "there.ofb", folder / "back.ofb")
        return offband.load(folder / "back.ofb")

    def with_safetensors():
        safetensors.numpy.save_file(weights, folder / "there.safetensors")
        ask("safetensors", folder / "there.safetensors", folder / "back.safetensors")
        return safetensors.numpy.load_file(folder / "back.safetensors")

    return {"the store": through_the_store, "files": through_files, "safetensors": with_safetensors}


def run() -> Iterator[Row]:
    # The files are in memory, so that no disk slows the peer.
    with tempfile.TemporaryDirectory() as build, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        program, pipe = Path(build, "relay"), subprocess.PIPE
        subprocess.run(["go", "build", "-o", program, "./relay"], cwd=Path(__file__).parents[1], check=True)
        with (
            offband.Store() as store,
            subprocess.Popen([program, store.address], stdin=pipe, stdout=pipe, text=True) as go,
        ):
            for case, path in models.files().items():
                if harness.only not in case:
                    continue
                weights = safetensors.numpy.load_file(path)

                def check(result, weights=weights):
                    assert result.keys() == weights.keys()
                    assert all(np.array_equal(result[name], weights[name]) for name in weights)

                times = race(contestants(weights, store, go, Path(folder)), check, rounds=5)
                for way in "the store", "files":
                    job = "a real model from Python to Go and back"
                    yield Row(job, f"{case}, through {way}", times[way], "safetensors", times["safetensors"], 2)
