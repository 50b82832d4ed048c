"""Round trips of Python values in memory, against pickle 5, Apache Fory and msgspec."""

import ast
import datetime
import gc
import gzip
import json
import pickle
import random
import statistics
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

import offband
from suites import harness, models
from suites.harness import Row, best_row, race
from suites.workloads import mixed_workloads, workloads

try:
    import pyfory
except ImportError:  # it has no build for the newest Python
    pyfory = None

PICKLE = "pickle 5"
PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"
WITH_ARRAYS = ["state-dict", "checkpoint", "detections", "steps"]


def syntax_tree(node):
    if isinstance(node, ast.AST):
        return {"type": type(node).__name__, **{name: syntax_tree(child) for name, child in ast.iter_fields(node)}}
    if isinstance(node, list):
        return [syntax_tree(child) for child in node]
    return None if node is ... else node


def real_data():
    """Irregular values that nobody made for this benchmark, and regular ones with awkward parts."""
    rand = random.Random(0)
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(file.locate() for name in ("pandas", "pyarrow", "scikit-learn") for file in metadata.files(name))
    documents = [path.read_bytes() for path in files if path.suffix == ".json"]
    documents += [gzip.decompress(path.read_bytes()) for path in files if path.name.endswith(".json.gz")]
    words = ["naïve", "Привет", "世界", "مرحبا", "🙂", "plain"]
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    return {
        "syntax-trees": {
            name: syntax_tree(ast.parse((library / f"{name}.py").read_bytes()))
            for name in ("argparse", "dataclasses", "inspect", "tarfile", "typing")
        },
        "json-files": [json.loads(document) for document in documents],
        "json-file-of-1KB": json.loads(min((text for text in documents if len(text) >= 1000), key=len)),
        "json-file-of-10KB": json.loads(min(documents, key=lambda document: abs(len(document) - 10_000))),
        "optional-fields": [
            {"id": i, "name": f"user{i}"}
            | ({"email": f"user{i}@example.com"} if rand.random() < 0.7 else {})
            | {"age": rand.choice([None, rand.randrange(90)])}
            | ({"tags": ["a", "b"]} if rand.random() < 0.3 else {})
            for i in range(100_000)
        ],
        "ragged-arrays": [np.arange(rand.randrange(1, 100), dtype="i4") for _ in range(10_000)],
        "non-ascii": [f"{rand.choice(words)} {i} {rand.choice(words)}" for i in range(200_000)],
        "tuples": [(i, f"user{i}", rand.random()) for i in range(100_000)],
        "datetimes": [start + datetime.timedelta(seconds=rand.randrange(10**8)) for _ in range(50_000)],
    }


def same(a, b):
    if type(a) is not type(b):
        return False
    if type(a) is np.ndarray:
        return a.dtype == b.dtype and np.array_equal(a, b)
    if type(a) is dict:
        return list(a) == list(b) and all(map(same, a.values(), b.values()))
    if type(a) in (list, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b


def contestants(value):
    def with_offband():
        buffers = []
        return offband.loads(offband.dumps(value, buffer_callback=buffers.append), buffers=buffers)

    def with_pickle():
        buffers = []
        return pickle.loads(pickle.dumps(value, 5, buffer_callback=buffers.append), buffers=buffers)

    return {"offband": with_offband, PICKLE: with_pickle}


def with_fory(value):
    fory = pyfory.Fory(xlang=False, ref=False, strict=False, max_depth=1024)

    def run():
        buffers = []
        data = fory.serialize(value, buffer_callback=buffers.append)
        return fory.deserialize(data, buffers=[buffer.getbuffer() for buffer in buffers])

    return run


def check_against(value):
    def check(result):
        assert result is not value and same(value, result)

    return check


def arrays() -> Iterator[tuple[str, object]]:
    for case, path in models.files().items():
        yield case, safetensors.numpy.load_file(path)
    yield from ((case, value) for case, value in mixed_workloads().items() if case in WITH_ARRAYS)


def ordinary() -> Iterator[tuple[str, object]]:
    yield from ((case, value) for case, value in mixed_workloads().items() if case not in WITH_ARRAYS)
    yield from workloads().items()
    yield from real_data().items()


def both_ways(runs, value) -> Iterator[tuple[str, dict[str, float]]]:
    """Races with the collector as it comes, and then with the heap frozen, where its pauses are short."""
    yield "", race(runs, check_against(value), seconds=0.15, rounds=5)
    gc.collect()
    gc.freeze()
    times = race(runs, check_against(value), seconds=0.15, rounds=5)
    gc.unfreeze()
    yield ", frozen", times


def run() -> Iterator[Row]:
    for case, value in arrays():
        if harness.only in case:
            runs = contestants(value) | ({"Fory": with_fory(value)} if pyfory else {})
            for heap, times in both_ways(runs, value):
                yield best_row(f"{PYTHON}, arrays as frames", case + heap, times, 2)
    job, results = f"{PYTHON}, ordinary values as frames", {"": [], ", frozen": []}
    for case, value in ordinary():
        if harness.only in case:
            for heap, times in both_ways(contestants(value), value):
                yield best_row(job, case + heap, times, 0.7 if case == "scalars" else 1)
                if case != "scalars":
                    results[heap].append((times["offband"], times[PICKLE]))
    if not harness.only:
        for heap, pairs in results.items():
            ours, theirs = map(statistics.geometric_mean, zip(*pairs, strict=True))
            yield Row(job, f"geometric mean, without scalars{heap}", ours, PICKLE, theirs, 1.5)
    if pyfory:  # once is enough
        yield from as_bytes()
        yield from sizes()


def as_bytes() -> Iterator[Row]:
    """Plain values in one blob, where long lists of records become columns. msgspec cannot store the others."""
    encoder, decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder()
    for case, value in ordinary():
        if harness.only in case and case in ("config", "records", "json-files", "optional-fields"):
            runs = {
                "offband": lambda value=value: offband.loads(offband.dumps(value)),
                PICKLE: lambda value=value: pickle.loads(pickle.dumps(value, 5)),
                "Fory": with_fory(value),
                "msgspec": lambda value=value: decoder.decode(encoder.encode(value)),
            }
            gc.collect()
            gc.freeze()
            times = race(runs, check_against(value), seconds=0.15, rounds=5)
            gc.unfreeze()
            for peer in PICKLE, "Fory", "msgspec":
                yield Row("Python, values as bytes", f"{case}, frozen", times["offband"], peer, times[peer])


def sizes() -> Iterator[Row]:
    for case, size in {"100 B": 100, "100 KB": 10**5, "100 MB": 10**8, "4 GiB": 4 << 30}.items():
        if harness.only in case:
            value = {"x": np.arange(size // 4, dtype="f4")}
            runs = {
                "offband": lambda value=value: offband.loads(offband.dumps(value)),
                "pickle 5": lambda value=value: pickle.loads(pickle.dumps(value, 5)),
            }
            times = race(runs, check_against(value), seconds=0.3, rounds=7 if size < 10**9 else 3)
            yield Row(
                "Python, values as bytes", f"one array of {case}", times["offband"], "pickle 5", times["pickle 5"]
            )
