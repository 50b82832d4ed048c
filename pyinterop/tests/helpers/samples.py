"""Values of every kind that the core stores, by name."""

import collections
import datetime as dt
import decimal
import struct
import uuid
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import scipy.sparse

import offband
from record_samples import OBJECT_RECORDS

PARIS = ZoneInfo("Europe/Paris")
SIGNALLING_NAN = struct.unpack("<d", bytes.fromhex("230100000000f0ff"))[0]
NESTED = np.dtype([("id", "<u2"), ("at", [("x", ">f4"), ("y", "<f4")]), ("grid", "i1", (2, 3)), ("name", "U3")])
PADDED = np.dtype({"names": ["b", "a"], "formats": ["<i4", "u1"], "offsets": [8, 1], "itemsize": 16})
ALIGNED = np.dtype([("a", "u1"), (("Title", "b"), "<f8")], align=True)


def nest(depth, leaf=0, wrap=lambda inner: [inner]):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def records(count, **odd):
    rows = [{"id": i, "name": f"user{i}", "tags": ["a", "b"][: i % 3], "ok": i % 2 == 0} for i in range(count)]
    rows[count // 2 + 1].update(odd)
    return rows


def _filled(dtype, count=4):
    array = np.zeros(count, dtype)
    array[dtype.names[0]] = np.arange(count)
    return array


def _plain():
    return {
        "numbers": [np.int16(3), np.array(2.5), True, 2**63, -(2**70), -0.0, float("nan"), SIGNALLING_NAN],
        "int edges": [sign * 2**bits + step for sign in (1, -1) for bits in (7, 63, 64, 71, 72) for step in (-1, 0, 1)],
        "empties": [b"", "", {}, [], (), set(), frozenset(), collections.OrderedDict()],
        "strings": ["a\0b", "\0", "😀", "é", "x" * 70_000],
        "large bytes": {"a": bytes(range(256)) * 300, "b": [b"\0" * 70_000] * 3},
        "containers": [(1, (2, [3])), {1, "a", (2, 3)}, frozenset([frozenset([1])]), collections.OrderedDict(b=1, a=2)],
        "keys": {None: 0, 1.5: 1, b"k": 2, (1, ("a",)): 3, frozenset([1]): 4, 2**80: 5, dt.date(2020, 1, 1): 6, 1j: 7},
        "complex": [1 + 2j, complex(-0.0, float("inf"))],
        "decimals": [
            decimal.Decimal(text) for text in ("-1.50", "1E+3", "NaN", "-sNaN12", "-Infinity", "-0", "1e-999")
        ],
        "uuid": uuid.UUID("12345678-1234-5678-1234-567812345678"),
        "dates": [dt.date.min, dt.date.max, dt.datetime.min, dt.datetime.max, dt.datetime(1969, 12, 31, 1, 2, 3, 4)],
        "zoned": [
            dt.datetime(2021, 10, 31, 2, 30, tzinfo=PARIS),
            dt.datetime(2021, 10, 31, 2, 30, tzinfo=PARIS, fold=1),
            dt.datetime(2021, 3, 28, 2, 30, tzinfo=PARIS),  # the clocks skipped it
            dt.datetime(1800, 1, 1, tzinfo=PARIS),
            dt.datetime(2020, 1, 1, fold=1),
            dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
            dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("UTC")),
            dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=5, seconds=1), "odd")),
        ],
        "times": [dt.time(), dt.time.max, dt.time(1, tzinfo=PARIS, fold=1), dt.time(1, tzinfo=dt.UTC)],
        "timedeltas": [dt.timedelta.min, dt.timedelta.max, dt.timedelta(microseconds=-1), dt.timedelta()],
        "zones": [PARIS, dt.UTC, dt.timezone(dt.timedelta(hours=-3)), dt.timezone(dt.timedelta(), "Zulu")],
        "foreign exts": [msgpack.ExtType(5, b"abc"), msgpack.Timestamp(1, 2), offband.Named("msgpack.ext", [78, b"x"])],
        "unknown names": [offband.Named("acme.Thing", {"w": np.ones(2)}), {offband.Named("numpy.future", [1]): 2}],
        "200 deep": nest(200),
    }


def _columns():
    start = dt.datetime(2020, 1, 1, 0, 0, 0, 5)
    count = 1000
    return {
        "equal keys of other types": [[{1: "a"}, {True: "b"}, {1.0: "c"}][i % 3] for i in range(count)],
        "records": records(count),
        "one odd value": records(20_000, id=1.0),
        "one odd key": records(20_000, extra=None),
        "one odd order": [*records(count), dict(reversed(records(3)[0].items()))],
        "one odd row": [*records(count), "end"],
        "optional fields": [{key: i for key in "abcd" if key == "b" or i % (ord(key) - 95)} for i in range(count)],
        "nested records": [{"at": {"x": i / 2, "y": None if i % 5 else i}, "none": None} for i in range(count)],
        "maps": [{f"k{i + j}": j for j in range(i % 4)} for i in range(count)],
        "floats": [SIGNALLING_NAN, -0.0, *map(float, range(count))],
        "wide ints": [*range(count), 2**63],
        "bools": [i % 3 == 0 for i in range(count)],
        "words": [f"wörd {i}" for i in range(count)],
        "words with NUL": [f"é\0{i}" if i % 7 else "" for i in range(count)],
        "long words": ["é" * 300 + str(i) for i in range(count)],
        "repeated words": [("red", "", "gr\0n")[i % 3] for i in range(count)],
        "many repeated words": [str(i * i % 1009) for i in range(20 * count)],
        "byte strings": [bytes([i % 256, i // 256]) * (i % 4) for i in range(count)],
        "nullable words": [None if i % 3 else str(i) for i in range(count)],
        "sets": {i: {f"left{i}", f"right{i}"} for i in range(count)},
        "ragged tuples": tuple(tuple(range(i % 5)) for i in range(count)),
        "mixed tuples": [(i, str(i), None, i / 2) for i in range(count)],
        "mixed lists": [[i, str(i), [i]] for i in range(count)],
        "tuples of tuples": [(i, (str(i),), np.float32(i)) for i in range(count)],
        "tuple keys": {(i, i + 1): frozenset([i]) for i in range(count)},
        "empty rows": [[[] for _ in range(count)], [{} for _ in range(count)], [() for _ in range(count)]],
        "ordered": collections.OrderedDict((f"k{i}", i) for i in range(count)),
        "naive datetimes": [start + dt.timedelta(days=i * 400 - 300_000) for i in range(count)],
        "UTC datetimes": [start.replace(tzinfo=dt.UTC) - dt.timedelta(days=30 * i) for i in range(count)],
        "old UTC datetimes": [start.replace(tzinfo=dt.UTC) - dt.timedelta(days=400 * i) for i in range(count)],
        "zoned datetimes": [start.replace(tzinfo=PARIS) + dt.timedelta(days=i) for i in range(count)],
        "folded datetimes": [start.replace(fold=i == 7) for i in range(count)],
        "decimal column": [decimal.Decimal(i % 9) / 4 for i in range(count)],
        "scalar column": [np.float32(i) for i in range(count)],
        "tiny arrays": {f"w{i}": np.full((2, 3), i, "f4") for i in range(count)},
        "tiny 0-d arrays": [np.array(i) for i in range(100)],
        "empty arrays": [np.zeros((0, 2)) for _ in range(100)],
        "uniform arrays": [np.full((20, 10), i) for i in range(100)],
        "unlike arrays": [np.full(i % 9, i) for i in range(count)],
        "one odd dtype": [*(np.full(3, i) for i in range(100)), np.ones(3, ">i8")],
        "one Fortran array": [*(np.full((2, 2), i) for i in range(100)), np.arange(4).reshape(2, 2).T],
        "large in small": {"config": {"a": [1]}, "data": ({"rows": list(range(count))}, [[0.5] * count] * 70)},
    }


def _arrays():
    cube = np.arange(24).reshape(2, 3, 4)
    codes = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 S3 U3 M8[D] M8[10ms] m8[ns] m8".split()  # noqa: SIM905
    if np.finfo(np.longdouble).nmant == 63:
        codes += ["f16", "c32"]
    objects = np.array([["k", None, 3], [[1, 2], (), np.ones(2)]], dtype=object)
    return {
        "transposed": np.arange(6).reshape(2, 3).T,
        "views": [cube[::-1], cube[:, ::2], np.broadcast_to(cube[0, 0], (5, 4)), cube.transpose(1, 0, 2), cube[..., 1]],
        "big-endian": np.array([1, 256], ">i4"),
        "shapes": [np.ones(shape) for shape in [(), (0,), (3, 0, 2), (1,) * 32]],
        "dtypes": [np.arange(3).astype(order + code) for code in codes for order in "<>"],
        "scalars": [np.arange(3).astype(code)[2] for code in codes] + [np.str_(""), np.bytes_(b""), np.void(b"a\0")],
        "dtype objects": [np.dtype("f4"), np.dtype(">U2"), NESTED, ALIGNED],
        "dtypes that hold objects": [np.dtype(object), np.dtype([("a", "O"), ("b", ">i2", (2,))])],
        "scalar types": [np.float32, np.int64, np.bool_, np.str_, np.datetime64],
        "opaque": [np.frombuffer(b"abcdef", "V3"), np.zeros(3, []), np.zeros(2, "V0")],
        "not a time": np.array(["NaT", "2020-01-01"], "M8[ns]"),
        "record arrays": [_filled(NESTED), _filled(PADDED), _filled(ALIGNED), _filled(PADDED)[::2], _filled(NESTED)[1]],
        "recarray": _filled(NESTED).view(np.recarray),
        "matrix": np.arange(4).reshape(2, 2).view(np.matrix),
        "objects": [
            np.array(["k", None, 3], dtype=object),
            objects,
            objects.T,
            np.array(None),
            np.empty((0, 2), object),
        ],
        "records with objects": list(OBJECT_RECORDS.values()),
        "matrix of objects": objects.view(np.matrix),
        "masked": [
            np.ma.array(OBJECT_RECORDS["plain"], mask=[(0, 1), (1, 0)]),
            np.ma.array([1.0, 2.0], mask=[0, 1], fill_value=-9, hard_mask=True),
            np.ma.array(cube.astype("i1")),
            np.ma.array(cube, mask=cube % 2).T,
            np.ma.array(["a", None], mask=[0, 1], dtype=object),
            np.ma.array(_filled(np.dtype("i4,f8"), 2), mask=[(0, 1), (1, 0)]),
            np.ma.masked,
        ],
    }


def _sparse():
    dense = np.array([[1.0, 0, 0, 2], [0, 0, 3, 0]])
    forms = ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"]
    wide = scipy.sparse.csr_matrix(dense)
    wide.indices, wide.indptr = wide.indices.astype("i8"), wide.indptr.astype("i8")
    return {
        "sparse": [getattr(scipy.sparse, f"{form}_{kind}")(dense) for form in forms for kind in ("array", "matrix")],
        "empty sparse": [getattr(scipy.sparse, f"{form}_array")((2, 3)) for form in forms],
        "odd sparse": [
            wide,
            scipy.sparse.coo_array(([1, 2], ([0, 0], [1, 1])), (1, 2)),
            scipy.sparse.coo_array(dense[0]),
        ],
    }


def portable():
    """Returns the values that every supported numpy has."""
    return _plain() | _columns() | _arrays() | _sparse()


def recent():
    """Returns the values that need ml_dtypes, and those that need numpy 2 if this is it."""
    import ml_dtypes

    names = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
    small = [np.array([1, 2, 4], getattr(ml_dtypes, name)) for name in names]
    values = {"small floats": [*small, small[0][::2], small[0][1], small[0].dtype]}
    strings = getattr(np.dtypes, "StringDType", None)
    if not strings:
        return values
    return values | {
        "variable strings": [
            np.array([["a\0", "é" * 40], ["", "x"]], strings()).T,
            np.array(["a", None], strings(na_object=None)),
            np.array(["a", np.nan], strings(na_object=np.nan, coerce=False)),
            np.array(["a", "n/a"], strings(na_object="n/a")),
        ],
    }
