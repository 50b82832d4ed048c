"""Arrow arrays of every type, and awkward pandas values. They are built alike under pandas 2 and 3."""

import datetime as dt
import json
import subprocess
import warnings
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

import offband

TEXTS = [
    "a",
    None,
    "",
    "a string too long to be inline",
    "é",
    None,
    "another long string here",
    "b",
    "b",
    "c",
    "x" * 40,
]
NUMBERS = [1, None, 3, 4, None, 6, 7, 8, 9, None, 11]
LISTS = [[1], None, [], [2, None, 3], [4], None, [5, 6], [7], [], [8], [9, 10]]


def arrays():
    ints, texts = pa.array(NUMBERS), pa.array(TEXTS)
    decimals = [n and Decimal(n) / 4 for n in NUMBERS]
    codes = pa.array([3, 7, 3, 3, 7, 7, 3, 7, 3, 3, 7], pa.int8())
    nested = pa.ListArray.from_arrays([0, 1, 1, 4, 11], texts.dictionary_encode())
    out = [
        pa.nulls(11),
        pa.array([n and n % 3 == 0 for n in NUMBERS]),
        pa.array(np.arange(11, dtype=np.float16)),
        *(ints.cast(name) for name in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]),
        *(pa.array(NUMBERS, kind) for kind in [pa.date32(), pa.date64(), pa.time32("s"), pa.time64("ns")]),
        *(pa.array(NUMBERS, kind) for kind in [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.duration("us")]),
        pa.array([n and (n, -n, n) for n in NUMBERS], pa.month_day_nano_interval()),
        *(pa.array(decimals, kind(9, 2)) for kind in [pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256]),
        *(pa.array(TEXTS, kind()) for kind in [pa.string, pa.large_string, pa.string_view]),
        *(pa.array(TEXTS, kind()) for kind in [pa.binary, pa.large_binary, pa.binary_view]),
        pa.array([n and b"%03d" % n for n in NUMBERS], pa.binary(3)),
        *(pa.array(LISTS, kind(pa.int32())) for kind in [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]),
        pa.ListViewArray.from_arrays([9, 0, 5, 5, 2], [2, 1, 2, 1, 0], pa.array(TEXTS, pa.string_view())),
        pa.array([n and [n, None] for n in NUMBERS], pa.list_(pa.int16(), 2)),
        pa.StructArray.from_arrays([ints, texts, pa.array(LISTS)], ["n", "s", "l"], mask=ints.is_null()),
        pa.array([n and {} for n in NUMBERS], pa.struct([])),
        pa.array([x and [(str(i), i) for i in x] for x in LISTS], pa.map_(pa.string(), pa.int8(), keys_sorted=True)),
        pa.UnionArray.from_sparse(codes, [ints, texts], ["n", "s"], [3, 7]),
        pa.UnionArray.from_dense(
            codes, pa.array([0, 0, 1, 3, 3, 3, 4, 6, 9, 10, 10], pa.int32()), [ints, texts], ["n", "s"], [3, 7]
        ),
        pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 7, 11], pa.int16()), ["a", None, "b", "c"]),
        texts.dictionary_encode(),
        pa.DictionaryArray.from_arrays(pa.array(NUMBERS, pa.uint8()), list("zyxwvutsrqponm"), ordered=True),
        pa.DictionaryArray.from_arrays([3, 0, None, 2], nested),
        pa.StructArray.from_arrays([texts.dictionary_encode(), ints.dictionary_encode()], ["s", "n"]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(44.0).reshape(11, 2, 2)),
        pa.array([n and bytes([n]) * 16 for n in NUMBERS], pa.uuid()),
    ]
    return {f"{i}-{array.type}": array for i, array in enumerate(out)}


def columns():
    times = pd.date_range("2021-10-31", periods=4, freq="h", unit="us")
    gap = [True, False, True, True]
    return {
        **{name: np.array([1, 0, 3, 4], name) for name in ["i1", "u8", "f2", "f4", "c16", "?"]},
        "nan": np.array([np.nan, -0.0, np.inf, 1.5]),
        **{f"times-{unit}": times.as_unit(unit).where(gap).array for unit in ["s", "ms", "us", "ns"]},
        "far times": np.array(["0001-01-01", "9999-12-31", "20000-01-01", "NaT"], "M8[s]"),
        "timedeltas": np.array([1, -2, "NaT", 4], "m8[ms]"),
        "utc": times.tz_localize("UTC").where(gap).array,
        "named zone": times.tz_localize("UTC").tz_convert("Europe/Paris").array,
        "fixed zone": times.tz_localize(dt.timezone(dt.timedelta(hours=-3, minutes=-30))).array,
        "Int64": pd.array([2**53 + 1, None, -1, 0], "Int64"),
        "UInt8": pd.array([255, None, 1, 0], "UInt8"),
        "Float64": pd.arrays.FloatingArray(np.array([np.nan, 1.0, 2.0, 3.0]), np.array([False, True, False, False])),
        "boolean": pd.array([True, None, False, True], "boolean"),
        "big objects": np.array([2**53 + 1, None, 2**70, -1], object),
        "mixed objects": np.array([1, "1", 1.0, True], object),
        "containers": pd.Series([[1, 2], {"a": (1,)}, {3}, b"x"]).to_numpy(),
        "decimals": np.array([Decimal("1.50"), None, Decimal("1E+3"), Decimal(0)], object),
        "object strings": np.array(["a", None, np.nan, "é"], object),
        "object times": np.array([dt.datetime(2020, 1, 1), pd.Timestamp(1), pd.NaT, pd.NA], object),
        "python strings": pd.array(["a", None, "", "é"], "string[python]"),
        "arrow strings": pd.array(["a", None, "", "é"], "string[pyarrow]"),
        "full strings": pd.array(["a", "b", "", "é"], "string[pyarrow]"),
        "empty strings": pd.array([""] * 4, "string[pyarrow]"),
        "categories": pd.Categorical([5, None, 3, 5], categories=[9, 5, 3], ordered=True),
        "zoned categories": pd.Categorical(times.tz_localize("Asia/Tokyo")),
        "cut": pd.cut([1, 5, np.nan, 9], 3),
        "periods": pd.array(["2020Q1", None, "1960Q3", "2021Q4"], "period[Q-NOV]"),
        "intervals": pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3, 4], "both"),
        "time intervals": pd.arrays.IntervalArray.from_arrays(times.tz_localize("UTC"), times.tz_localize("UTC")),
        "sparse": pd.arrays.SparseArray([0, 2, 0, 3], fill_value=0),
        "sparse blocks": pd.arrays.SparseArray([np.nan, 2, 3, np.nan], kind="block"),
        "sparse objects": pd.arrays.SparseArray(["a", "b", "a", "a"], fill_value="a"),
        "arrow lists": pd.array([[1], None, [], [2, 3]], pd.ArrowDtype(pa.list_(pa.int8()))),
        "arrow decimals": pd.array([Decimal("1.5"), None, 2, 3], pd.ArrowDtype(pa.decimal128(5, 1))),
    }


def labels(*items):
    """Returns an index of the same type under every pandas."""
    return pd.Index(items, dtype=object, tupleize_cols=False)


def series(values, **options):
    return pd.Series(values, dtype=values.dtype, **options)


def frame(parts):
    return pd.concat([series(values) for values in parts.values()], axis=1).set_axis(labels(*parts), axis=1)


def indexes():
    custom = pd.offsets.CustomBusinessDay(weekmask="Mon Wed", holidays=["2020-01-06"])
    with warnings.catch_warnings(action="ignore"):
        return {
            **{name: pd.Index(series(x), name=name) for name, x in columns().items() if name != "f2"},
            "range": pd.RangeIndex(10, 2, -2, name=("a", 1)),
            "tuples": labels((1, 2), (3,), (), "x"),
            "daily": pd.date_range("2020-03-28", periods=4, tz="Europe/Paris", unit="s"),
            "month ends": pd.date_range("2020", periods=4, freq="2ME", unit="ns"),
            "custom days": pd.date_range("2020", periods=4, freq=custom, unit="ns"),
            "relative": pd.date_range("2020", periods=4, freq=pd.DateOffset(months=1, days=2), unit="ns"),
            "steps": pd.timedelta_range(0, periods=4, freq="15min", unit="ns"),
            "multi": pd.MultiIndex([[3, 1, 2], labels("a", "b")], [[0, 0, 2, -1], [1, 0, 1, 1]], names=["n", None]),
            "sorted multi": pd.MultiIndex.from_product([[1, 2], [0.5, 1.5]], sortorder=0),
            "missing label": pd.DataFrame({"a": [1, np.nan, 2, 3], "b": 1})
            .groupby(["a", "b"], dropna=False)
            .sum()
            .index,
        }


def frames():
    square = np.arange(16.0).reshape(4, 4)
    everything = frame(columns())
    noted = pd.DataFrame(square).set_flags(allows_duplicate_labels=False)
    noted.attrs = {"unit": "m", "scale": (1, 2.5)}
    return {
        "everything": everything,
        "consolidated": everything.copy(),
        "sliced": everything.iloc[1:3],
        "strided": everything.iloc[::-2, ::2],
        "no rows": everything.iloc[:0],
        "no columns": everything.iloc[:, :0],
        "nothing": pd.DataFrame(),
        "fortran": pd.DataFrame(square.T, copy=False),
        "big-endian": pd.DataFrame(square.astype(">f4")),
        "repeated labels": pd.DataFrame(square, index=[1, 1, 2, 2], columns=labels("a", "a", 0, None)),
        "zoned block": frame({"a": columns()["utc"], "b": columns()["utc"]}).T,
        "period block": frame({"a": columns()["periods"], "b": columns()["periods"]}).T,
        "attrs": noted,
        **{f"index-{name}": pd.DataFrame(square, index=index, columns=index) for name, index in indexes().items()},
    }


def scalars():
    offsets = pd.offsets
    return [
        *[pd.NA, pd.NaT, pd.Timestamp(1), pd.Timestamp(np.datetime64("20000-01-01", "s"))],
        pd.Timestamp(dt.datetime(2021, 10, 31, 2, 30, fold=1)),
        pd.Timestamp(dt.datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))),
        *[pd.Timedelta(-1), pd.Timedelta(np.timedelta64(2**40, "s")), pd.Period("2020-02-03", "W-TUE")],
        *[pd.Period("2020", "2M"), pd.Interval(1, 2.5, "neither"), pd.Interval(pd.Timestamp(1), pd.Timestamp(2))],
        *[offsets.Day(-2), offsets.Nano(), offsets.Easter(), offsets.BusinessHour(start="08:00", normalize=True)],
        *[offsets.FY5253Quarter(weekday=2), offsets.Week(weekday=3), offsets.BDay(offset=dt.timedelta(hours=1))],
        *[offsets.CustomBusinessMonthEnd(holidays=["2020-01-31"]), offsets.SemiMonthEnd(day_of_month=9)],
        {pd.Timestamp(5): 1, pd.Interval(0, 1): 2, pd.NA: 3},
    ]


def pandas_values():
    return {
        **{f"frame-{name}": value for name, value in frames().items()},
        **{f"series-{name}": series(values, name=(name, 1), index=[4, 3, 2, 2]) for name, values in columns().items()},
        **{f"array-{name}": x for name, x in columns().items() if not isinstance(x, np.ndarray)},
        **{f"index-{name}": value for name, value in indexes().items()},
        **{f"scalar-{i}": value for i, value in enumerate(scalars())},
    }


def assert_exact(got, want):
    """Compares with pandas' own assertions, at their strictest, and then what they overlook."""
    assert type(got) is type(want)
    if isinstance(want, pd.DataFrame | pd.Series):
        assert (got.attrs, got.flags) == (want.attrs, want.flags)
        for a, b in zip(got.axes, want.axes, strict=True):
            assert_exact(a, b)
    if isinstance(want, pd.DataFrame):
        for i in range(want.shape[1]):
            assert_exact(got.iloc[:, i]._values, want.iloc[:, i]._values)
    elif isinstance(want, pd.Series):
        assert repr(got.name) == repr(want.name)
        assert_exact(got._values, want._values)
    elif isinstance(want, pd.MultiIndex):
        assert (got.names, got.sortorder) == (want.names, want.sortorder)
        for a, b in zip([*got.levels, *got.codes], [*want.levels, *want.codes], strict=True):
            assert_exact(a, b)
    elif isinstance(want, pd.Index):
        assert (got.name, getattr(got, "freq", None)) == (want.name, getattr(want, "freq", None))
        assert getattr(got, "_range", None).__repr__() == getattr(want, "_range", None).__repr__()
        assert_exact(got._values, want._values)
    elif isinstance(want, np.ndarray):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert repr(got.tolist()) == repr(want.tolist()) if want.dtype == object else got.tobytes() == want.tobytes()
    elif isinstance(want, pd.Categorical):
        assert got.ordered == want.ordered
        assert_exact(got.categories, want.categories)
        assert_exact(got.codes, want.codes)
    elif isinstance(want, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(got, want, check_exact=True)
        assert [repr(getattr(got, name, None)) for name in ("tz", "kind", "_mask")] == [
            repr(getattr(want, name, None)) for name in ("tz", "kind", "_mask")
        ]
    elif isinstance(want, pd.Timestamp):
        assert (got.asm8, got.unit, got.fold, got.tzinfo) == (want.asm8, want.unit, want.fold, want.tzinfo)
    else:
        assert repr(got) == repr(want)
        assert got is want or got == want
        assert getattr(got, "unit", None) == getattr(want, "unit", None)


def in_go(program, folder, mode, items):
    """Returns what package table makes of each item: see go/tables."""
    offband.dump(list(items), folder / "in.ofb")
    subprocess.run([program, mode, folder / "in.ofb", folder / "out.ofb"], check=True)
    return offband.loads((folder / "out.ofb").read_bytes())


if __name__ == "__main__":  # under another interpreter: reads the first file, and writes the second
    import sys

    def portable():
        values = pandas_values()
        del values["scalar-5"]  # its zone is from the library that only pandas 3 prefers, so pandas 2 gives pytz's
        return values

    if sys.argv[1] == "write":
        text = pd.DataFrame({"name": ["a", None], "n": [1, 2]})
        offband.dump({"pandas": portable(), "arrow": arrays(), "text": text}, sys.argv[2])
    else:
        got = offband.load(sys.argv[2])
        for name, want in portable().items():
            try:
                assert_exact(got["pandas"][name], want)
            except AssertionError as error:
                raise AssertionError(name) from error
        assert all(got["arrow"][name].equals(want) for name, want in arrays().items())
        text = got["text"]
        assert (list(text), text["name"][0], list(text["name"].isna())) == (["name", "n"], "a", [False, True])
        print(json.dumps([np.__version__, pd.__version__]))
