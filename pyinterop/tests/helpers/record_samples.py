"""Record arrays that hold objects, by name."""

import numpy as np

_PLAIN = np.array([("ann", 1), (None, -2)], [("name", "O"), ("n", "<i4")])
_INNER = [("x", ">f4"), ("o", "O")]


def _nested():
    dtype = [
        (("Title", "a"), "u1"),
        ("in", _INNER),
        ("many", _INNER, (2,)),
        ("pair", "O", (2,)),
        ("grid", "i2", (2, 2)),
    ]
    array = np.zeros(3, np.dtype([*dtype, ("flat", [("s", "S2"), ("v", "f8", (2,))])], align=True))
    array[1] = (7, (1.5, "in"), [(2.5, None), (3.5, b"b")], ["p", 2.0], [[1, 2], [3, 4]], (b"s", [5, 6]))
    array["in"]["o"][2] = {"k": [1, (2,)]}
    return array


def _every_dtype():
    times = [f"{kind}8[{unit}]" for kind in "Mm" for unit in ("Y", "3M", "W", "D", "h", "m", "s", "10ms", "us", "ns")]
    codes = ["?", "i1", ">i8", "u8", "f2", ">f4", "f8", "c8", "S3", ">U3", "V2", *times, ">M8[s]"]
    array = np.zeros(4, [("o", "O")] + [(code, code) for code in codes])
    for code in codes:
        array[code] = b"v\0" if code == "V2" else np.array([-3, 0, 100, 10**6 if "8[" in code else 1]).astype(code)
    for code in times:
        array[code][1] = "NaT"
    array[">U3"][0], array["f2"][1], array[">f4"][1] = "é😀", np.inf, np.nan
    return array


OBJECT_RECORDS = {
    "plain": _PLAIN,
    "recarray": _PLAIN.view(np.recarray),
    "nested": _nested(),
    "every dtype": _every_dtype(),
    "fortran": np.asfortranarray(np.array([[(f"{i}{j}", i - j) for j in range(3)] for i in range(2)], _PLAIN.dtype)),
    "no axes": _PLAIN[:1].reshape(()),
    "empty": _nested()[:0],
    "gaps": np.zeros(2, {"names": ["b", "a"], "formats": ["O", "u1"], "offsets": [8, 1], "itemsize": 24}),
}
