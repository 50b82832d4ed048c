"""Values of every kind that the reader understands. Running this file pickles them for the Go tests.

The Python tests use the same values, with the real libraries as the judge.
"""

import collections
import datetime as dt
import decimal
import pickle
import uuid
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytz
import scipy.sparse as sp
from dateutil.tz import gettz, tzoffset, tzutc

PARIS = zoneinfo.ZoneInfo("Europe/Paris")


def standard():
    return {
        "numbers": [0, -1, 255, 65535, 2**31, -(2**63), 2**63, 2**64, -(2**70), True, -0.0, float("inf"), 1.5 - 2j],
        "nan": float("nan"),
        "text": ["", "a\0\n\r\\u0041\x1a", "é€😀", "x" * 300],
        "bytes": [b"", b"\x00\xff", bytes(range(256)) * 2],
        "containers": [(), (1,), (1, 2, 3, 4), [], {}, {b"a"}, frozenset([(1, 2)]), set(range(20))],
        "keys": {(1, "a"): 1, frozenset([1]): 2, 2**100: 3, None: 4, 1.5: 5, b"k": 6, dt.date(2020, 1, 2): 7},
        "ordered": collections.OrderedDict(b=1, a=2),
        "decimal": [decimal.Decimal("-1.50"), decimal.Decimal("1E+3")],
        "uuid": [uuid.UUID(int=n) for n in (1, 2**63, 2**128 - 1)],
        "date": dt.date(2024, 2, 29),
        "time": [dt.time(1, 2, 3, 4), dt.time(23, 59, tzinfo=dt.UTC)],
        "naive": dt.datetime(1, 1, 1, 0, 0, 0, 1),
        "zoned": [
            dt.datetime(2021, 7, 1, 12, tzinfo=PARIS),
            dt.datetime(2021, 3, 28, 2, 30, tzinfo=PARIS),
            dt.datetime(2021, 3, 28, 12, tzinfo=PARIS),
            dt.datetime(2021, 3, 27, 12, tzinfo=PARIS),
            dt.datetime(2021, 7, 1, 12, tzinfo=dt.timezone(dt.timedelta(hours=-3), "BRT")),
        ],
        "timedelta": [dt.timedelta(microseconds=-1), dt.timedelta(days=999_999_999), dt.timedelta(days=-400_000)],
        "zones": [dt.UTC, PARIS],
    }


def arrays():
    grid = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    record = np.dtype([("a", "u1"), (("title", "b"), "<f8", (2,)), ("c", [("x", "S3"), ("y", "<U2")])], align=True)
    objects = np.array([["k", None], [3, (1.5,)]], dtype=object)
    eye = np.array([[1.5, 0], [0, 2], [3, 0]])
    return {
        "simple": [
            np.arange(3).astype(code)
            for code in ["?", "i1", "u2", "i8", "f2", "f4", "c16", "S2", "U2", "M8[10ms]", "m8[ns]"]
        ],
        "c": grid,
        "fortran": np.asfortranarray(grid),
        "permuted": grid.transpose(1, 0, 2),
        "empty": [np.zeros((3, 0, 2)), np.array(2.5), np.zeros(2, "V3"), np.array(["NaT"], "M8")],
        "record": np.ones(2, record),
        "recarray": np.rec.array([(1, 2.5)], dtype=[("i", "<i4"), ("f", "<f8")]),
        "matrix": np.eye(2).view(np.matrix),
        "objects": [objects, objects.T],
        "scalars": [np.int16(3), np.float32(1.5), np.bool_(True), np.str_("é"), np.datetime64("2020-01-02")],
        "dtypes": [np.dtype("<f4"), record],
        "masked": [
            np.ma.masked_array([[1, 2], [3, 4]], [[0, 1], [0, 0]], fill_value=7).T,
            np.ma.masked_array(np.zeros(2, [("a", "<i4", (2,)), ("b", "<f4")]), [((0, 1), 0), ((0, 0), 1)]),
            np.ma.masked,
        ],
        "sparse": [
            *(getattr(sp, f"{name}_array")(eye) for name in ("csr", "csc", "bsr", "coo", "dia", "lil", "dok")),
            *(sp.lil_matrix(eye.astype(code)) for code in ("?", "i1", "u2", "f4", "c8")),
        ],
    }


def frames():
    days = pd.date_range("2021-03-27", periods=3)
    mixed = pd.DataFrame(
        {
            "i": [1, 2, 3],
            "f": [1.5, np.nan, 0],
            "j": [4, 5, 6],
            "s": ["a", None, "c"],
            "k": [7, 8, 9],
            "l": [0, 0, 0],
            "o": pd.Series([2**53 + 1, None, [1]], dtype=object),
            "t": days,
            "z": days.tz_localize("Europe/Paris"),
            "d": days - days[0],
            "p": pd.period_range("2020", periods=3, freq="M"),
            "c": pd.Categorical(["x", None, "y"], ordered=True),
            "cut": pd.cut([1, 2, 3], 2),
            "I": pd.array([1, None, 3], "Int8"),
            "F": pd.array([1.5, None, 3], "Float64"),
            "B": pd.array([True, None, False]),
            "py": pd.array(["a", None, "c"], "string[python]"),
            "pa": pd.array(["a", None, "c"], "string[pyarrow]"),
            "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
            "iv": pd.interval_range(0, 3).array,
            "sparse": pd.arrays.SparseArray([0, 1, 0]),
            "blocks": pd.arrays.SparseArray([1.0, 2, np.nan], kind="block"),
        }
    )
    mixed.attrs["source"] = ["test"]
    offsets = pd.offsets
    return {
        "mixed": mixed,
        "grid": pd.DataFrame(np.arange(6.0).reshape(3, 2), index=days).set_flags(allows_duplicate_labels=False),
        "shuffled": pd.DataFrame(np.arange(8).reshape(2, 4))
        .iloc[:, [2, 0, 3, 1]]
        .assign(x=1.5)
        .iloc[:, [0, 4, 2, 3, 1]],
        "empty": pd.DataFrame(),
        "series": [pd.Series([1, 2, 3], name=("a", 1)), pd.Series(days.tz_localize("UTC")), pd.Series(days, days)],
        "indexes": [
            pd.RangeIndex(10, 0, -3, name="r"),
            pd.Index(["a", "b"], dtype=object),
            pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
            pd.MultiIndex.from_product([[1, 2], ["a", "b"]], names=["n", None]),
            pd.timedelta_range(0, periods=2, freq="90min"),
            pd.period_range("2020", periods=2, freq="2h"),
            pd.date_range("2020", periods=2, freq="QE-NOV", tz="Asia/Tokyo"),
            pd.interval_range(days[0], periods=2, closed="both"),
            pd.CategoricalIndex([1, 2, 1]),
        ],
        "scalars": [
            pd.NA,
            pd.NaT,
            pd.Timestamp("2020-01-02 03:04:05.000000006"),
            pd.Timestamp("2020-01-02", tz=PARIS),
            pd.Timestamp("2020-01-02", tz=dt.timezone(dt.timedelta(hours=1))),
            *(pd.Timestamp("2020-01-02", tz=z) for z in (pytz.utc, pytz.FixedOffset(90), pytz.timezone("CET"))),
            *(pd.Timestamp("2020-01-02", tz=z) for z in (tzutc(), tzoffset("X", 60), tzoffset(None, 60))),
            pd.Timedelta(5),
            pd.Period("2020Q1"),
            pd.Interval(1, 2.5, "left"),
        ],
        "offsets": [
            offsets.DateOffset(2, months=1),
            offsets.Week(),
            offsets.BusinessHour(6, True),
            offsets.FY5253Quarter(weekday=2, qtr_with_extra_week=3),
            offsets.CustomBusinessDay(holidays=["2020-01-01"]),
        ],
    }


def tables():
    table = pa.table({"n": [1, None], "s": ["a", "b"]})
    return {
        "table": table,
        "batch": table.to_batches()[0],
        "chunked": pa.chunked_array([[1], [2, 3]]),
        "array": pa.array([[1.5], None]),
        "schema": table.schema,
    }


def translated():
    """Values that come back as another type."""
    import array

    import ml_dtypes

    eastern = pytz.timezone("US/Eastern")
    return {
        "bytearray": bytearray(b"ab"),
        "defaultdict": collections.defaultdict(list, a=[1]),
        "counter": collections.Counter("aa"),
        "deque": collections.deque([1, 2], 5),
        "array": array.array("h", [1, -2]),
        "pytz": [eastern.localize(dt.datetime(2021, 11, 7, 1, 30), is_dst) for is_dst in (True, False)],
        "mean time": dt.datetime(2021, 1, 1, tzinfo=eastern),
        "zones": [pytz.utc, pytz.FixedOffset(90), tzutc(), tzoffset("X", 60), eastern],
        "dateutil": pd.Timestamp("2020-01-02", tz=gettz("Asia/Tokyo")),
        "big-endian": np.array([1, 256], ">i4"),
        "bfloat16": np.array([1.5], ml_dtypes.bfloat16),
        "strings": np.array(["a", None], np.dtypes.StringDType(na_object=None) if np.__version__ >= "2" else object),
        "wrapped": pd.Series([1]).array,
    }


if __name__ == "__main__":
    protocols = {standard: range(6), arrays: (0, 2, 5), frames: (2, 5), tables: (5,), translated: (2, 5)}
    for make, numbers in protocols.items():
        for protocol in numbers:
            Path(__file__).with_name(f"{make.__name__}-{protocol}.pkl").write_bytes(pickle.dumps(make(), protocol))
