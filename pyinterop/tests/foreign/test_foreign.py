"""Go reads what numpy, safetensors, pyarrow and joblib save."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import joblib
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import safetensors.numpy
import scipy.sparse

from foreign_driver import Refused
from foreign_driver import foreign as foreign
from foreign_samples import ARRAYS, SPARSE, SPARSE_3D
from same import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format")


@pytest.mark.parametrize("name", ARRAYS)
def test_npy(foreign, tmp_path, name):
    path = tmp_path / "x.npy"
    np.save(path, ARRAYS[name])
    want = np.load(path, allow_pickle=True, max_header_size=1 << 20)
    assert_same(foreign.load(path), want)
    if want.size and not want.dtype.hasobject:
        assert foreign.is_mapped(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(foreign, tmp_path, save):
    path = tmp_path / "x.npz"
    save(path, **ARRAYS, **{"a/b é": np.ones(3), "large": np.arange(300_000)})
    with np.load(path, allow_pickle=True, max_header_size=1 << 20) as want:
        assert_same(foreign.load(path), dict(want))
    assert foreign.is_mapped(path, "fortran") == (save is np.savez)


def test_npz_with_no_array_or_with_other_members(foreign, tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path)
    assert foreign.load(path) == {}
    np.savez(path, x=np.ones(2))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "hello")
    assert_same(foreign.load(path), {"x": np.ones(2), "notes.txt": b"hello"})


@pytest.mark.parametrize("x", [*SPARSE.values(), *SPARSE_3D.values()], ids=[*SPARSE, *SPARSE_3D])
def test_save_npz(foreign, tmp_path, x):
    path = tmp_path / "x.npz"
    scipy.sparse.save_npz(path, x)
    assert_same(foreign.load(path), scipy.sparse.load_npz(path))


def test_safetensors(foreign, tmp_path):
    path = tmp_path / "x.safetensors"
    dtypes = [*"?bBhHiIlLefdF", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    want = {f'"é\n{np.dtype(d)}': np.arange(6).reshape(2, 3).astype(d) for d in dtypes}
    want |= {"scalar": np.array(1.5), "empty": np.ones((0, 3))}
    safetensors.numpy.save_file(want, path, {"k": "v"})
    with safetensors.safe_open(path, "np") as f:
        order = f.offset_keys()
    got = foreign.load(path)
    assert [k for k in got if k != "empty"] == [k for k in order if k != "empty"]
    assert_same({k: got[k] for k in want}, want)
    assert foreign.is_mapped(path, "scalar")


@pytest.mark.parametrize("length", [0x280, 0x9C78, 0x480, 0x28])
def test_safetensors_whose_length_spells_another_magic(foreign, tmp_path, length):
    path = tmp_path / "x"
    path.write_bytes(length.to_bytes(8, "little") + b"{}".ljust(length))
    assert safetensors.numpy.load_file(path) == foreign.load(path) == {}


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather(foreign, tmp_path, compression):
    path = tmp_path / "x.feather"
    table = pa.table({"n": range(1000), "s": pa.array(["a", None] * 500).dictionary_encode()})
    pyarrow.feather.write_feather(table, path, compression, chunksize=300)
    assert foreign.load(path).equals(table)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("compress", [0, 1, 9, "gzip", "bz2", "xz", "lzma", "lz4"])
@pytest.mark.slow
def test_joblib(foreign, tmp_path, compress, protocol):
    path = tmp_path / "x.joblib"
    arrays = {k: x for k, x in ARRAYS.items() if k != "big-endian"}  # joblib swaps those
    others = [np.arange(200_000), "x" * 100_000, np.ma.array([1, 2], mask=[0, 1]), np.float32(2)]
    frame = pd.DataFrame({"a": [1.5], "b": ["x"], "t": pd.to_datetime(["2020"])})
    joblib.dump([arrays, others, frame, SPARSE["csr_matrix"]], path, compress, protocol)
    assert_same(foreign.load(path), joblib.load(path))
    assert foreign.ask(path).format == "joblib"
    assert foreign.is_mapped(path, 1, 0) == (compress == 0)


def zipped(data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.pkl", data)
    return out.getvalue()


COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data[:9], preset=9) + bytes(4) + lzma.compress(data[9:]),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=9),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("protocol", [0, 5])
@pytest.mark.parametrize("name", COMPRESSORS)
def test_compressed_pickle(foreign, tmp_path, name, protocol):
    path = tmp_path / "x"
    want = {"w": np.arange(50_000.0), "s": {1, 2}}
    path.write_bytes(COMPRESSORS[name](pickle.dumps(want, protocol)))
    assert_same(foreign.load(path), want)
    reply = foreign.ask(path)
    assert (reply.format, reply.compression) == ("pickle", name)


def test_lookalikes_are_named(foreign, tmp_path):
    path = tmp_path / "x"
    pyarrow.parquet.write_table(pa.table({"a": [1]}), path)
    with pytest.raises(Refused, match="Parquet"):
        foreign.ask(path)
    for save, cause in [(np.save, "several arrays"), (lambda f, x: pickle.dump(x, f), "several pickles")]:
        with path.open("wb") as f:
            save(f, np.ones(2))
            save(f, np.ones(3))
        with pytest.raises(Refused, match=cause):
            foreign.ask(path)


def test_verify_finds_damage_inside_a_pickle(foreign, tmp_path):
    series = pd.Series(pd.Categorical(["a", "b"] * 4))
    for x, old, new in [(series, b"\0\1" * 4, b"\0\7" * 4), (np.ones(77), b"K\x4d\x85", b"K\x4e\x85")]:
        (tmp_path / "x").write_bytes(pickle.dumps([x], 5).replace(old, new))
        assert "corrupt" in foreign.ask(tmp_path / "x").verify


@pytest.mark.slow
def test_an_ordinary_compressed_pickle_meets_no_limit(foreign, tmp_path):
    want = [{"id": i, "name": f"user{i}", "ok": True, "tags": ["a", "b"], "score": 0.5} for i in range(300_000)]
    (tmp_path / "x").write_bytes(gzip.compress(pickle.dumps(want), 6))
    assert foreign.load(tmp_path / "x") == want
