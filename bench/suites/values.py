"""Round trips of Python values in memory, against pickle 5, Apache Fory and msgspec."""

import ast
import contextlib
import datetime
import gzip
import json
import pickle
import random
import statistics
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import pyfory

import offband
from suites import harness
from suites.harness import Row, race
from suites.workloads import workloads

PICKLE = "pickle 5, out-of-band buffers"
TARGETS = {"weights-list": 3, "tiny-arrays": 3, "weights-dict": 2, "message": 1.5, "scalars": 0.4}
ORDINARY = ["dict-of-sets", "strings", "floats", "records", "irregular"]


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
    fory = pyfory.Fory(xlang=False, ref=False, strict=False, max_depth=1024)
    encoder, decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder()

    def with_offband():
        buffers = []
        return offband.loads(offband.dumps(value, buffer_callback=buffers.append), buffers=buffers)

    def with_pickle():
        buffers = []
        return pickle.loads(pickle.dumps(value, 5, buffer_callback=buffers.append), buffers=buffers)

    def with_fory():
        buffers = []
        data = fory.serialize(value, buffer_callback=buffers.append)
        return fory.deserialize(data, buffers=[buffer.getbuffer() for buffer in buffers])

    runs = {"offband": with_offband, PICKLE: with_pickle, "pyfory": with_fory}
    # msgspec has no arrays, and without a schema it gives lists for sets and tuples.
    with contextlib.suppress(TypeError):
        if same(value, decoder.decode(encoder.encode(value))):
            runs["msgspec"] = lambda: decoder.decode(encoder.encode(value))
    return runs


def check_against(value):
    def check(result):
        assert result is not value and same(value, result)

    return check


def run() -> Iterator[Row]:
    job = "Python, values as frames"
    ratios = {}
    for make in (workloads, real_data):
        values = make()
        for case in [case for case in values if harness.only in case]:
            value = values[case]
            times = race(contestants(value), check_against(value), seconds=0.3)
            ours = times.pop("offband")
            ratios[case] = ours, times[PICKLE]
            for peer, theirs in times.items():
                yield Row(job, case, ours, peer, theirs, TARGETS.get(case, 0.7) if peer == PICKLE else None)
    if all(case in ratios for case in ORDINARY):
        ours, theirs = map(statistics.geometric_mean, zip(*(ratios[case] for case in ORDINARY), strict=True))
        yield Row(job, f"geometric mean of {', '.join(ORDINARY)}", ours, PICKLE, theirs, 1.3)
    yield from sizes()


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
