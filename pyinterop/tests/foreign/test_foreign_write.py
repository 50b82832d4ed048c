"""The real libraries load what Go writes, and Go refuses what they could not."""

import os
import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy
import scipy.sparse

import offband
from foreign_driver import Refused
from foreign_driver import foreign as foreign
from foreign_samples import ARRAYS, GRID, SPARSE, SPARSE_3D
from same import assert_same

pytestmark = pytest.mark.filterwarnings("error")
LENIENT = {"allow_pickle": True, "max_header_size": 1 << 20}


@pytest.fixture
def convert(foreign, tmp_path):
    def convert(x, extension):
        offband.dump(x, tmp_path / "x.ofb")
        return foreign.convert(tmp_path / "x.ofb", extension)

    return convert


@pytest.mark.parametrize("name", ARRAYS)
def test_npy(convert, name):
    assert_same(np.load(convert(ARRAYS[name], ".npy"), **LENIENT), np.array(ARRAYS[name], order="A"))


def test_npz_is_aligned(foreign, convert):
    want = {k: np.array(x, order="A") for k, x in ARRAYS.items()} | {"é/ü": GRID}
    path = convert(want, ".npz")
    with np.load(path, **LENIENT) as got:
        assert_same(dict(got), want)
    for name in ["fortran", "bytes", "wide", "é/ü"]:
        assert foreign.ask(path, path=[name], locate=True).offset % 64 == 0


def test_unnamed_arrays_get_numpys_names(convert):
    with np.load(convert([GRID, np.int8(3)], ".npz")) as got:
        assert_same(dict(got), {"arr_0": GRID, "arr_1": np.array(3, "i1")})
    assert_same(safetensors.numpy.load_file(convert(GRID, ".safetensors")), {"arr_0": GRID})


@pytest.mark.parametrize("name", SPARSE)
def test_sparse(convert, name):
    assert_same(scipy.sparse.load_npz(convert(SPARSE[name], ".npz")), SPARSE[name])


def test_safetensors(foreign, convert):
    want = {k: x for k, x in ARRAYS.items() if x.dtype.kind in "biuf" or x.dtype == "c8"}
    want |= {'"\n<é>': GRID.astype(ml_dtypes.bfloat16), "long": np.arange(99_999, dtype=">c8")}
    path = convert(want, ".safetensors")
    got = safetensors.numpy.load_file(path)
    native = {k: x.astype(x.dtype.newbyteorder("="), order="C") for k, x in want.items()}
    assert got.keys() == want.keys()
    assert_same({k: got[k] for k in want}, native)
    assert foreign.ask(path, path=["fortran"], locate=True).offset % 8 == 0


def test_safetensors_keeps_its_metadata(foreign, tmp_path):
    safetensors.numpy.save_file({"w": GRID}, tmp_path / "x", {"format": "pt"})
    with safetensors.safe_open(foreign.convert(tmp_path / "x", ".safetensors"), "np") as f:
        assert f.metadata() == {"format": "pt"}


def test_arrow(convert):
    table = pa.table({"n": [1, 2], "s": ["a", None]})
    columns = {"n": np.array([1, 2]), "s": table["s"]}
    frame = pd.DataFrame({"n": [1, 2], "s": pd.array(["a", None], pd.ArrowDtype(pa.string()))})
    for x in [table, columns, frame]:
        got = pa.ipc.open_file(convert(x, ".arrow").read_bytes()).read_all()
        got.validate(full=True)
        assert got.to_pydict() == table.to_pydict()


def test_pickle(convert):
    want = {"w": GRID, "t": (1, "a", {2.5}), "table": pa.table({"n": [1]})}
    assert_same(pickle.loads(convert(want, ".pkl").read_bytes()), want)


@pytest.mark.parametrize(
    ("x", "extension", "message"),
    [
        ({"w": GRID}, ".npy", r"at \$: .npy needs an array"),
        (np.ma.array([1], mask=[1]), ".npy", "numpy.masked"),
        (GRID.astype(ml_dtypes.bfloat16), ".npy", "bfloat16"),
        (np.zeros(1, {"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [4, 0]}), ".npy", "order"),
        ({"w": GRID, "epoch": 3}, ".npz", r"at \$.epoch"),
        ({"a\0b": GRID}, ".npz", "NUL"),
        ({1: GRID}, ".npz", r"at \$\[1\].*key"),
        (scipy.sparse.lil_array(GRID[0]), ".npz", "lil"),
        *((x, ".npz", "3 axes") for x in SPARSE_3D.values()),
        ({"model": {"w": GRID}}, ".safetensors", r"at \$.model"),
        ({"s": ARRAYS["unicode"]}, ".safetensors", r"at \$.s: .*dtype"),
        ({"__metadata__": GRID}, ".safetensors", "reserves"),
        ({"a": np.ones(2), "b": np.ones(3)}, ".arrow", r"at \$.b: it has 3 rows"),
        ({"a": np.ones(2), "b": GRID}, ".arrow", r"at \$.b"),
    ],
)
def test_refusals_name_the_place_and_keep_the_old_file(foreign, convert, x, extension, message):
    out = foreign.folder / f"converted{extension}"
    out.write_bytes(b"old")
    with pytest.raises(Refused, match=message):
        convert(x, extension)
    assert out.read_bytes() == b"old"


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_code_is_passed_on_only_when_asked(foreign, tmp_path):
    path, mark = tmp_path / "x.npy", tmp_path / "mark"
    np.save(path, np.array([MakesFolder(mark)]))
    assert f"{os.name}.mkdir" in foreign.ask(path).globals
    for extension in [".pkl", ".npy", ".npz"]:
        with pytest.raises(Refused, match="mkdir"):
            foreign.convert(path, extension)
    blob = foreign.convert(path, ".ofb")
    offband.load(blob)
    with pytest.raises(Refused, match="mkdir"):
        foreign.convert(blob, ".pkl")
    assert not mark.exists()
    pickle.loads(foreign.convert(path, ".pkl", allow_pickle=True).read_bytes())
    assert mark.exists()


def test_an_embedded_pickle_is_not_unwrapped(foreign, tmp_path):
    offband.dump([MakesFolder(tmp_path / "mark")], tmp_path / "x.ofb", allow_pickle=True)
    with pytest.raises(Refused, match=r"at \$\[0\]"):
        foreign.convert(tmp_path / "x.ofb", ".pkl")
