"""Record arrays that hold objects, by way of Go's pickles and the command."""

import json
import pickle
import random
import subprocess

import numpy as np
import pandas as pd
import pytest

import offband
from pickle_driver import RefusedError, go  # noqa: F401
from record_samples import OBJECT_RECORDS
from same import assert_same
from trips import ALL, travel

# ruff: noqa: F811

FRAME = pd.DataFrame({"name": ["ann", None], "score": [1.5, 2], "at": pd.to_datetime(["2024-05-06 07:08", None])})
SAMPLES = OBJECT_RECORDS | {
    "to_records": FRAME.to_records(),
    "masked": np.ma.array(OBJECT_RECORDS["plain"], mask=[(0, 1), (1, 0)]),
}


@pytest.mark.parametrize("way", ALL)
def test_the_records_of_a_frame(way, through_go):
    assert_same(travel(SAMPLES["to_records"], way, through_go), SAMPLES["to_records"])


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("name", SAMPLES)
def test_go_reads_numpys_pickle(go, name, protocol):
    data = pickle.dumps(SAMPLES[name], protocol)
    assert go("problems", data) == [b""]
    assert_same(offband.loads(go("blob", data)[0]), pickle.loads(data))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_both_read_the_pickle_that_go_writes(go, name):
    original = pickle.dumps(SAMPLES[name])
    (data,), want = go("pickle", original), pickle.loads(original)
    assert_same(pickle.loads(data), want)
    assert_same(offband.loads(go("blob", data)[0]), want)
    if name == "plain":
        assert type(pickle.loads(data)[0]) is np.void


@pytest.mark.parametrize(
    ("path", "want"), [("$", [{"name": "ann", "n": 1}, {"name": None, "n": -2}]), ("[-1].n", -2), ("n", [1, -2])]
)
def test_cat_prints_rows(command, tmp_path, path, want):
    offband.dump(SAMPLES["recarray"], tmp_path / "x.ofb")
    assert json.loads(subprocess.check_output([command, "cat", tmp_path / "x.ofb", path])) == want


def test_go_survives_damaged_pickles(go):
    rand, outcomes = random.Random(0), set()
    originals = [pickle.dumps(SAMPLES[name], 4) for name in ("nested", "every dtype", "masked")]
    for original in originals + [go("pickle", data)[0] for data in originals]:
        for _ in range(300):
            data, at = bytearray(original), rand.randrange(len(original))
            data[at] = rand.choice([0, data[at] + 1, data[at] - 1, rand.choice(original)]) % 256
            try:
                outcomes.add(bool(go("blob", data)))
            except RefusedError:
                outcomes.add(False)
    assert outcomes == {True, False}
