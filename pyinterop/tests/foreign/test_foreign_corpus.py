"""Go reads other projects' test files as their own libraries do."""

import csv
import pickle

import joblib
import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
import scipy.sparse

from foreign_driver import Refused
from foreign_driver import foreign as foreign
from same import assert_same

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def check_numpy(foreign, path):
    want = np.load(path, allow_pickle=True, encoding="latin1")
    want = want if isinstance(want, np.ndarray) else dict(want)
    if "builtins.range" in (foreign.ask(path).globals or []):  # a class, which only a pickle can hold
        if "py2" in path.name:  # Go takes a Python 2 str as UTF-8 where it can, and numpy has no such choice
            items = want["x"] if isinstance(want, dict) else want
            items[3] = items[3].encode("latin1").decode()
        assert_same(pickle.loads(foreign.convert(path, ".pkl", allow_pickle=True).read_bytes()), want)
    else:
        assert_same(foreign.load(path), want)


def check_arrow(foreign, path):
    open_ipc = pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file
    want = open_ipc(path.read_bytes()).read_all()
    assert foreign.load(path).equals(want, check_metadata=True)
    rewritten = pa.ipc.open_file(foreign.convert(path, ".arrow").read_bytes()).read_all()
    assert rewritten.equals(want)


def check_joblib(foreign, path):
    if any(path.parent.glob(f"{path.name}_0?.npy*")):
        return refused("sibling files")(foreign, path)
    got = foreign.load(path)
    if "_py27_" not in path.name:
        return assert_same(got, joblib.load(path))
    # Python 3 cannot load it, but saved the same list, with its dicts in another order.
    want = joblib.load(path.with_name("joblib_0.10.0_pickle_py35_np19.pkl"))
    return np.testing.assert_equal(got, want)


def loads_as(load):
    return lambda foreign, path: assert_same(foreign.load(path), load(path))


def refused(cause):
    def check(foreign, path):
        with pytest.raises(Refused, match=cause):
            foreign.ask(path)

    return check


def opens_as(format):
    """For files whose values are compared in the tests of pickle5, or under torch."""

    def check(foreign, path):
        reply = foreign.ask(path)
        assert (reply.format, reply.verify) == (format, "")

    return check


CHECKS = {
    "numpy.load": check_numpy,
    "pyarrow.ipc": check_arrow,
    "joblib.load": check_joblib,
    "safetensors": loads_as(safetensors.numpy.load_file),
    "scipy.sparse.load_npz": loads_as(scipy.sparse.load_npz),
    "json.load": refused("inside gzip compression.*JSON"),
    "joblib read_zfile": refused("joblib before 0.10"),
    "torch.load": opens_as("torch"),
    "pickletools.genops": opens_as("torch"),
    "pandas.read_pickle": opens_as("pickle"),
    "pickle.load": opens_as("pickle"),
}


@pytest.fixture
def loaders(corpus):
    with (corpus / "STATUS.tsv").open() as f:
        return {corpus / row["file"]: row["loader"].split("(")[0] for row in csv.DictReader(f, delimiter="\t")}


def test_no_file_is_left_out(corpus, loaders):
    files = {p for p in corpus.glob("*/**/*") if p.is_file() and p.parent.name != "LICENSES"}
    assert files == loaders.keys()
    assert set(loaders.values()) == CHECKS.keys()


@pytest.mark.parametrize("loader", CHECKS)
def test_corpus(foreign, loaders, subtests, loader):
    for path in [p for p, name in loaders.items() if name == loader]:
        with subtests.test(file=f"{path.parent.name}/{path.name}"):
            CHECKS[loader](foreign, path)
