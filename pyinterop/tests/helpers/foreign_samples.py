"""Arrays that the test_foreign modules both read and write."""

import numpy as np
import scipy.sparse

from record_samples import OBJECT_RECORDS


def filled(dtype, count=2):
    dtype = np.dtype(dtype)
    return (np.arange(count * dtype.itemsize) % 61).astype("u1").view(dtype)


GRID = np.arange(24.0).reshape(2, 3, 4)
ARRAYS = {
    **{f"dtype-{np.dtype(d).name}": np.arange(3).astype(d) for d in "?bBhHiIlLefdFD"},
    "fortran": np.asfortranarray(GRID),
    "strided": GRID[::-1, :, ::2],
    "scalar": np.array(2.5),
    "empty": np.ones((3, 0, 2)),
    "big-endian": np.array([1, 256], ">i4"),
    "unicode": np.array(["é", "😀k"]),
    "bytes": np.array([b"a\0b", b""]),
    "times": np.array(["2020-01-01", "NaT"], "M8[10ms]"),
    "durations": np.array([1, 2], "m8[ns]"),
    "void": filled("V3"),
    "record": filled([("a", "<i2"), ('it\'s "é"\\\n', [("x", "<f4", (2, 3)), ("y", "S2")], (2,))]),
    "padded": filled({"names": ["a", "b"], "formats": ["u1", "<i4"], "offsets": [1, 8], "itemsize": 16}),
    "titled": filled([(("title", "name"), "<i4"), ("名", "u1")]),
    "wide": filled([(f"field_{i}", "u1") for i in range(4000)]),
    "objects": np.array([["k", None], [3, (1.5,)]], dtype=object),
    **{f"objects-{name}": OBJECT_RECORDS[name] for name in ("plain", "nested", "fortran", "every dtype")},
    "boxed": np.array({"w": np.ones(2)}, dtype=object),
}
SPARSE = {
    f"{format}_{kind}": getattr(scipy.sparse, f"{format}_{kind}")(np.tril(GRID[0]))
    for format in ["csr", "csc", "coo", "bsr", "dia"]
    for kind in ["matrix", "array"]
}
SPARSE_3D = {"3d": scipy.sparse.coo_array(GRID)} if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else {}
