"""Writes the sample files of this folder with the real libraries.

Run it with an interpreter that has torch, and with one that has the others.
"""

import collections
import importlib.util
import pickle
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
W = np.arange(6, dtype="<f4").reshape(2, 3)


def with_torch():
    import torch

    w = torch.from_numpy(W.copy())
    z = torch.tensor([1 + 2j])
    noted = torch.ones(1)
    noted.note = "x"
    checkpoint = collections.OrderedDict(
        w=w,
        tied=w.detach(),
        transposed=w.T,
        sliced=w[:, 1:],
        parameter=torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16)),
        conj=z.conj(),
        neg=z.clone().conj().imag,
        noted=noted,
        coo=w.to_sparse(),
        csr=w.to_sparse_csr(),
        quantized=torch.quantize_per_tensor(w, 0.5, 1, torch.qint8),
        loss=np.float64(0.25),
    )
    torch.save(checkpoint, HERE / "legacy.pt", _use_new_zipfile_serialization=False)
    (HERE / "tensors.pkl").write_bytes(pickle.dumps({"w": w}, 4))
    checkpoint["float8"] = w.to(torch.float8_e4m3fn)
    torch.save(checkpoint, HERE / "checkpoint.pt")


def with_others():
    import joblib
    import polars as pl
    import pyarrow as pa
    import safetensors.numpy
    import scipy.sparse

    np.save(HERE / "fortran.npy", np.asfortranarray(W))
    np.save(HERE / "objects.npy", np.array(["k", None, 3], dtype=object))
    np.savez(HERE / "stored.npz", w=W)
    np.savez_compressed(HERE / "deflated.npz", w=W)
    scipy.sparse.save_npz(HERE / "sparse.npz", scipy.sparse.coo_array(W))
    safetensors.numpy.save_file({"w": W}, HERE / "model.safetensors", {"format": "np"})
    model = {"w": np.asfortranarray(W), "names": np.array(["a", None], dtype=object)}
    joblib.dump(model, HERE / "model.joblib")
    for method in ["zlib", "gzip", "bz2", "xz", "lzma", "lz4"]:
        joblib.dump(model, HERE / f"model.joblib.{method}", compress=(method, 3))
    table = pa.table({"id": [1, 2, None], "tags": [["a"], [], ["b", "c"]]})
    for name, new in [("table.arrow", pa.ipc.new_file), ("table.arrows", pa.ipc.new_stream)]:
        with new(HERE / name, table.schema) as writer:
            writer.write(table)
    (HERE / "table.pkl").write_bytes(pickle.dumps(table, 5))
    (HERE / "polars.pkl").write_bytes(pickle.dumps(pl.from_arrow(table), 5))


if __name__ == "__main__":
    with_torch() if importlib.util.find_spec("torch") else with_others()
