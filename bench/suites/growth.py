"""Each Python call and subcommand on an input ten times as large. A ratio near 1 is linear, and near 0.1 quadratic."""

import contextlib
import io
import pickle
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import offband
from suites import harness
from suites.harness import Row, race

SMALL = 2000
COMMAND = Path(__file__).parents[2] / "pyinterop" / "_offband_command" / "offband"


def keys(n):
    return {f"block.{i}": {"w": np.ones(1 + i % 7, "f4"), (i, "k"): [i, None]} for i in range(n)}


def python_calls(n, folder, store):
    """Each call returns a count that must be n."""
    value, path = keys(n), folder / "keys.ofb"
    blob = offband.dumps(value)
    offband.dump(value, path)
    frame = pd.DataFrame({f"c{i}": pd.array([i, None], "Int64") for i in range(n // 4)})
    table = pa.table({f"c{i}": [i, None] for i in range(n // 4)})
    wide = [dict.fromkeys(map(str, range(n // 4)), 1)] * 4
    deep = 1
    for _ in range(n // 100):
        deep = {"in": deep, "beside": list(range(50))}
    deep = offband.dumps(deep)

    def look_up():
        lazy = offband.open(path)
        return sum(lazy[key]["w"][0] for key in value)

    def descend():
        node, levels = offband.view(deep), 0
        while isinstance(node, offband.LazyMap):
            node, levels = node["in"], levels + 1
        return 100 * levels

    def write_entries():
        with offband.Writer(folder / "entries.ofb") as writer:
            for key, item in value.items():
                writer.set(key, item)
        return len(offband.open(folder / "entries.ofb"))

    def stream():
        file = io.BytesIO()
        offband.dump(value, file)
        file.seek(0)
        return len(offband.load(file))

    def name_and_list():
        with store.owner() as owner:
            for key in value:
                store.put(1, key, owner=owner)
            return sum(info.name in value for info in store.list())

    return {
        "dumps and loads, many keys": lambda: len(offband.loads(offband.dumps(value))),
        "dumps and loads, wide records": lambda: sum(map(len, offband.loads(offband.dumps(wide)))),
        "dumps and loads, a frame of many columns": lambda: 4 * offband.loads(offband.dumps(frame)).shape[1],
        "dumps and loads, a table of many columns": lambda: 4 * offband.loads(offband.dumps(table)).num_columns,
        "dump and load on a stream": stream,
        "open, then every key": look_up,
        "view, then a deep path": descend,
        "verify": lambda: offband.verify(blob) or n,
        "explain": lambda: len({leaf.path[0] for leaf in offband.explain(value)}),
        "Writer": write_entries,
        "Store.put and get": lambda: len(store.get(store.put(value), delete=True)),
        "Store.put by name, and list": name_and_list,
    }


def subcommands(n, folder, store):
    """Each call returns whether the output was right."""
    arrays = {f"block.{i}": np.full(3, i) for i in range(n)}
    offband.dump(arrays, folder / "in.ofb")
    (folder / "in.pkl").write_bytes(pickle.dumps(arrays))
    last, address = f"block.{n - 1}".encode(), f"--address={store.address}"

    def run(*arguments):
        return subprocess.run([COMMAND, *arguments], cwd=folder, check=True, capture_output=True).stdout

    def convert(extension):
        run("convert", "in.pkl", f"out.{extension}")
        return last in run("cat", f"out.{extension}")

    def use_store():
        run("put", "in.ofb", "x", address)
        outputs = run("ls", address), run("stats", address), run("get", "x", "--json", address), run("rm", "x", address)
        return last in outputs[2]

    return {
        "inspect": lambda: b"block.0" in run("inspect", "in.ofb"),
        "verify": lambda: run("verify", "in.ofb", "in.pkl") is not None,  # a failure raises
        "cat": lambda: last in run("cat", "in.ofb"),
        **{f"convert to .{to}, and cat": partial(convert, to) for to in ("ofb", "pkl", "npz", "safetensors")},
        "put, ls, stats, get and rm": use_store,
    }


def run() -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(offband.Store())
        for job, make in ("Python", python_calls), ("The command", subcommands):
            sizes = SMALL, 10 * SMALL
            calls = [make(n, Path(stack.enter_context(tempfile.TemporaryDirectory())), store) for n in sizes]
            for case in [case for case in calls[0] if harness.only in case]:
                times = []
                for n, by_case in zip(sizes, calls, strict=True):
                    check = partial(expect, n if make is python_calls else True)
                    times.append(race({"offband": by_case[case]}, check, seconds=0.1, rounds=3)["offband"])
                yield Row(f"{job} on ten times the input", case, times[1], "offband, 10 x small", 10 * times[0], 0.4)


def expect(want, got):
    assert got == want, (got, want)
