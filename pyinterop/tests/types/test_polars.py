import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import offband
from table_samples import in_go
from test_arrow import stored, stream_of

pl = pytest.importorskip("polars")
testing = pytest.importorskip("polars.testing")

FRAME = pl.DataFrame(
    [
        pl.Series("", [1, None, 3], pl.UInt8),
        pl.Series("float", [float("nan"), None, 1.5]),
        pl.Series("text", ["a", None, "a string too long to be inline"]),
        pl.Series("bytes", [b"\xff", None, b""]),
        pl.Series("category", ["b", None, "a"], pl.Categorical),
        pl.Series("enum", ["b", None, "b"], pl.Enum(["z", "b"])),
        pl.Series("enums", [["b"], None, []], pl.List(pl.Enum(["z", "b"]))),
        pl.Series("decimal", [Decimal("1.50"), None, Decimal(2)]),
        pl.Series("date", [dt.date(2020, 1, 1), None, dt.date.min]),
        pl.Series("time", [dt.time(1, 2), None, dt.time.max]),
        pl.Series("at", [0, None, 1], pl.Datetime("ms", "Asia/Tokyo")),
        pl.Series("span", [0, None, 1], pl.Duration("ns")),
        pl.Series("array", [[1, 2], None, [3, None]], pl.Array(pl.Int16, 2)),
        pl.Series("struct", [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}]),
        pl.Series("null", [None] * 3),
    ]
)


def test_frames_and_series(through_go):
    frames = [
        FRAME,
        FRAME[1:],
        FRAME[:0],
        pl.concat([FRAME, FRAME], rechunk=False),
        pl.DataFrame(),
        FRAME.drop(pl.all()),
    ]
    blob = offband.dumps([frames, FRAME.get_columns()])
    for got_frames, got_series in offband.loads(blob), offband.loads(through_go(blob)):
        for got, want in zip(got_frames, frames, strict=True):
            testing.assert_frame_equal(got, want, check_exact=True)
            assert got.shape == want.shape
        for got, want in zip(got_series, FRAME, strict=True):
            testing.assert_series_equal(got, want, check_exact=True)


def test_go_opens_a_frame(go_program, tmp_path):
    [table] = in_go(go_program("pyinterop/tests/go/tables"), tmp_path, "same", [FRAME])
    assert str(table.to_pylist()) == str(FRAME.to_arrow().to_pylist())


def test_reading_copies_nothing():
    frame = pl.concat([pl.DataFrame({"x": np.arange(1000.0)})] * 2, rechunk=False)
    blob = np.frombuffer(offband.dumps(frame), np.uint8)
    for chunk in offband.loads(blob)["x"].get_chunks():
        assert np.shares_memory(chunk.to_numpy(), blob)


def test_a_slice_holds_no_other_row():
    words = pl.Series("s", [f"{'SECRET' if i % 500 else 'public'} in row {i:07}" for i in range(1000)])
    frame = pl.DataFrame([words, words.cast(pl.Categorical).rename("c")])
    for part in frame[500:501], frame.filter(pl.col("s") > "Z"):
        assert b"SEC" not in bytes(offband.dumps(part))


def test_a_slice_of_lists_holds_no_other_rows_categories():
    series = pl.Series([["a", None], ["SECRET"], ["b", "a"]], dtype=pl.List(pl.Categorical))
    for part in series[:1], series[2:], series[:0]:
        blob = offband.dumps(part)
        assert b"SEC" not in blob
        testing.assert_series_equal(offband.loads(blob), part)


@pytest.mark.parametrize("series", [pl.Series([object()], dtype=pl.Object), pl.Series([[1]], dtype=pl.List(pl.Int128))])
def test_types_that_arrow_lacks_are_refused(series):
    with pytest.raises(offband.Error, match="Arrow lacks"):
        offband.dumps(series)


@pytest.mark.parametrize("name", ["POLARS_EXTENSION_TYPE", "_POLARS_PYTHON_OBJECT"])
def test_bytes_are_never_taken_for_pointers(name):
    field = pa.field("x", pa.binary(8), metadata={"ARROW:extension:name": name})
    with pytest.raises(offband.Error, match="Python objects"):
        offband.loads(
            offband.dumps(stored(stream_of(pa.table([[bytes(8)]], schema=pa.schema([field]))), "polars.frame"))
        )


def test_a_type_that_polars_lacks_is_an_error():
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    with pytest.raises(offband.Error):
        offband.loads(offband.dumps(stored(stream_of(pa.table({"x": union})), "polars.frame")))
