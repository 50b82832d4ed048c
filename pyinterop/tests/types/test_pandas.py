import datetime as dt
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import offband
import table_samples
from offband import Named
from table_samples import arrays, assert_exact, columns, frame, frames, in_go, pandas_values

VALUES = pandas_values()
# The dtype that pandas 3 calls "str", which pandas 2.2 has only with pyarrow's storage.
PANDAS_2_2 = pd.__version__.startswith("2.2.")
STR = pd.StringDtype("pyarrow_numpy") if PANDAS_2_2 else pd.StringDtype("pyarrow", np.nan)


@pytest.fixture
def go(go_program, tmp_path):
    return partial(in_go, go_program("pyinterop/tests/go/tables"), tmp_path)


def round_trip(value):
    return offband.loads(bytearray(offband.dumps(value)))


@pytest.mark.parametrize("name", VALUES)
def test_exact(name):
    assert_exact(round_trip(VALUES[name]), VALUES[name])


@pytest.mark.parametrize("name", VALUES)
def test_exact_through_go(name, through_go):
    blob = offband.dumps(VALUES[name])
    through_go(blob, "verify")
    for data in through_go(blob), through_go(blob, "lazy"):
        assert_exact(offband.loads(data), VALUES[name])


@pytest.mark.parametrize("name", columns())
def test_the_dtypes_of_a_frame(name, through_go):
    want = pd.DataFrame({"x": columns()[name], "y": None}).dtypes
    blob = offband.dumps(want)
    through_go(blob, "verify")
    for got in offband.loads(blob), offband.loads(through_go(blob)):
        assert_exact(got, want)
        assert list(map(repr, got)) == list(map(repr, want))


def test_a_dtype_that_leaves_something_open_is_refused():
    for dtype in pd.CategoricalDtype(), pd.CategoricalDtype([1], None), pd.IntervalDtype(), pd.IntervalDtype("i8"):
        pytest.raises(offband.EncodeError, offband.dumps, dtype).match("no portable form")


def test_default_strings():
    df = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["y", "z"])}, index=["r", "s"])
    python = df["a"].astype(STR if PANDAS_2_2 else pd.StringDtype("python", np.nan))
    for value in df, pd.concat([df, df]), df.iloc[1:], df.T, python, df.describe():
        assert_exact(round_trip(value), value)


def test_a_slice_holds_no_other_row():
    df = pd.DataFrame({"text": ["SECRET", "public", "SECRET"], "gaps": ["SECRET", None, "SECRET"]})
    assert b"SEC" not in offband.dumps(df.iloc[1:2])


def test_zones_keep_their_library():
    pytz, tz = pytest.importorskip("pytz"), pytest.importorskip("dateutil.tz")
    zones = [ZoneInfo("UTC"), dt.timezone(dt.timedelta(hours=1), "one"), pytz.utc, pytz.timezone("Asia/Tokyo")]
    for zone in [
        *zones,
        pytz.FixedOffset(-90),
        tz.UTC,
        tz.tzoffset(None, 60),
        tz.tzoffset("x", 60),
        tz.gettz("Asia/Tokyo"),
    ]:
        index = pd.date_range("2020", periods=2, tz=zone)
        assert_exact(round_trip(index), index)
        assert_exact(round_trip(index[0]), index[0])
    with pytest.raises(offband.Error, match="IANA"):
        offband.dumps(pd.Timestamp(0, tz=tz.tzlocal()))


@pytest.mark.parametrize("name", ["nan", "times-ns", "timedeltas", "named zone", "Int64", "Float64", "cut", "periods"])
def test_no_copy_either_way(name):
    def memory(values):
        return [getattr(values, part) for part in ("_data", "_mask") if "_mask" in vars(values)] or [values._ndarray]

    df = frame({"x": columns()[name]})
    buffers = []
    back = offband.loads(offband.dumps(df, buffer_callback=buffers.append), buffers=buffers)
    blob = np.frombuffer(offband.dumps(df), np.uint8)
    for a, b, c in zip(*(memory(x["x"].array) for x in (df, back, offband.loads(blob))), strict=True):
        assert np.shares_memory(a, b) and np.shares_memory(c, blob)


def test_frames_that_shared_memory_are_independent():
    df = pd.DataFrame({"a": [1.0, 2.0], "n": pd.array([1, None])})
    df["b"] = df["a"]
    first, second = round_trip([df, df.copy(deep=False)])
    first.iloc[0, 0], first.iloc[0, 1] = 9.0, 9
    assert first["b"][0] == 1.0
    assert_exact(second, df)


def test_a_loaded_frame_works(tmp_path):
    df = pd.DataFrame({"k": list("abab"), "x": [1.0, 2, 3, 4], "n": [1, 2, 3, 4], "y": 0.5})
    offband.dump(df, tmp_path / "f.ofb")
    back = offband.load(tmp_path / "f.ofb")
    for each in df, back:
        each.loc[1, "x"] = 7
        each["z"] = each.x * each.n
    pd.testing.assert_frame_equal(back.groupby("k").sum(), df.groupby("k").sum())


def test_refusals():
    class Mine(pd.DataFrame):
        pass

    calendar = pd.offsets.CDay(calendar=np.busdaycalendar("1010101"))
    for value in Mine(), pd.DataFrame({"a": [object()]}), pd.arrays.NumpyExtensionArray(np.ones(1)).dtype, calendar:
        with pytest.raises(offband.Error):
            offband.dumps(value)


ONE = pd.RangeIndex(1)


def stored_frame(*blocks, **fields):
    return Named("pandas.frame", {"columns": ONE, "index": ONE, "blocks": list(blocks)} | fields)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (stored_frame(), "0 columns and 1 labels"),
        (stored_frame(np.zeros(2)), "2 rows"),
        (stored_frame(np.zeros(1), unique=5), "expected bool"),
        (stored_frame(np.zeros((1, 1, 1))), "not a 1-D"),
        (stored_frame(np.zeros((1, 1), "M8[D]")), "no times of dtype"),
        (stored_frame(np.zeros(1), positions=np.array([5])), "positions"),
        (stored_frame(np.zeros(1), index=[0]), "not a pandas index"),
        (Named("pandas.series", {"index": ONE, "values": np.zeros(3)}), "3 rows"),
        (Named("pandas.categorical", {"codes": np.array([1]), "categories": ONE}), "code"),
        (Named("pandas.multi_index", {"names": [1], "levels": [ONE], "codes": [np.array([-2])]}), "code"),
        (Named("pandas.nullable", {"values": np.zeros(1), "mask": np.zeros(2, bool)}), "shape"),
        (Named("pandas.nullable", {"values": np.zeros(1), "mask": np.zeros(1)}), "mask"),
        (Named("pandas.sparse", {"length": 1, "positions": np.array([2**32])}), "out of range"),
        (Named("pandas.strings", {"values": pa.array([1]), "missing": "NA"}), "holds int64"),
        (Named("pandas.strings", {"values": np.array([1], object), "missing": "NA"}), "other values"),
        (
            Named("pandas.strings", {"offsets": np.array([0, 900, 4]), "data": np.zeros(4, "u1"), "missing": "NA"}),
            "900",
        ),
        (Named("pandas.strings", {"offsets": np.array([0], "i4"), "data": np.zeros(4, "u1")}), "int64 offsets"),
        (Named("pandas.timestamp", {"value": 1, "unit": "D"}), "int count"),
        (Named("pandas.timestamp", {"value": 1, "unit": "s", "zone": "dateutil/x"}), "not a timezone"),
        (Named("pandas.timestamp", {"value": 1, "unit": "s", "zone": dt.UTC, "library": "this"}), "library"),
        (Named("pandas.offset", {"kind": "__loader__", "n": 1}), "unknown date offset"),
    ],
)
def test_malformed(value, cause):
    with pytest.raises(offband.Error, match=cause):
        round_trip(value)


def test_go_opens_every_frame_as_a_table(go):
    for (name, df), table in zip(frames().items(), go("same", frames().values()), strict=True):
        assert isinstance(table, pa.Table), (name, table)
        table.validate(full=True)
        assert table.num_rows == len(df)
        if all(isinstance(label, str) for label in df):
            assert table.column_names[: df.shape[1]] == list(df)


def test_go_sees_what_pyarrow_sees(go):
    df = frame(columns())
    [table] = go("same", [df])
    unlike = {"c16", "big objects", "mixed objects", "containers", "decimals", "object times", "far times", "cut"}
    if pa.array(df["zoned categories"]).type.value_type.tz is None:  # as older versions of pyarrow give it
        unlike.add("zoned categories")
    if PANDAS_2_2:  # it cannot give these to pyarrow
        unlike.add("time intervals")
    for name in df:
        column, got = df[name], table[name]
        if name not in ("nan", "Float64", "sparse blocks"):  # NaN is a float like any other
            assert [not item.is_valid for item in got] == list(column.isna()), name
        if name not in unlike:
            want = pa.array(
                column.sparse.to_dense() if "sparse" in name else column, from_pandas=column.dtype == object
            )
            want = want.storage if isinstance(want, pa.ExtensionArray) else want
            assert str(got.to_pylist()) == str(want.to_pylist()), name
    assert table["mixed objects"].to_pylist() == [1, "1", 1.0, True]
    assert table["far times"].cast("int64").to_pylist()[3] is None


def test_go_writes_a_frame(go):
    table = pa.table(
        {
            "key": ["a", "b"],
            "x": [1.5, 2.5],
            "n": [2**53 + 1, None],
            "ok": [True, None],
            "at": pa.array([0, None], pa.timestamp("ms", "Europe/Paris")),
            "kind": pa.array(["p", None]).dictionary_encode(),
            "tags": [[1], []],
        }
    )
    want = pd.DataFrame(
        {
            "x": [1.5, 2.5],
            "n": pd.array([2**53 + 1, None]),
            "ok": pd.array([True, None]),
            "at": pd.to_datetime([0, None], utc=True).as_unit("ms").tz_convert("Europe/Paris"),
            "kind": pd.Categorical(["p", None], pd.Index(["p"], STR)),
            "tags": pd.array([[1], []], pd.ArrowDtype(pa.list_(pa.int64()))),
        },
        index=pd.Index(["a", "b"], STR, name="key"),
    )
    want.columns = want.columns.astype(STR)
    pd.testing.assert_frame_equal(go("frame", [table])[0], want, check_exact=True)


def test_go_writes_a_frame_of_any_type(go):
    tables = [pa.table({"x": array}) for array in arrays().values()]
    tables += [table.slice(0, 0) for table in tables]
    for table, df in zip(tables, go("frame", tables), strict=True):
        assert df.shape == table.shape
        got = pa.table(df)["x"]
        assert got.to_pylist() == table["x"].to_pylist(), table.schema


@pytest.mark.parametrize("direction", [1, -1], ids=["old to new", "new to old"])
@pytest.mark.slow
def test_across_versions(direction, old_python, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(offband.__file__).parents[1])}
    for python, step in zip([old_python, sys.executable][::direction], ["write", "read"], strict=True):
        command = [python, table_samples.__file__, step, tmp_path / "all.ofb"]
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    majors = [version.split(".")[0] for version in json.loads(output)]
    assert majors == (["2", "3"] if direction == 1 else ["1", "2"])
