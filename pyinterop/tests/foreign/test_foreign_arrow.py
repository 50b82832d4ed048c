"""Go reads pickled pyarrow and polars data."""

import datetime as dt
import decimal
import pickle
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from foreign_driver import Refused
from foreign_driver import foreign as foreign

INTS = [1, None, 3, 4, None, 6, 7, 8, 9, 10]
TEXTS = [None if n is None else "é" * 3 * n for n in INTS]
LISTS = [None if n is None else [n, None] for n in INTS]
CODES = pa.array([5, 9] * 5, pa.int8())


def extension(type, storage):
    return pa.ExtensionArray.from_storage(type, pa.array(storage, type.storage_type))


ARRAYS = [
    pa.nulls(10),
    *(pa.array(INTS).cast(t) for t in ["bool", "int8", "uint64", "float32", "float16", "duration[ms]"]),
    *(pa.array(INTS, t) for t in [pa.date32(), pa.time32("s"), pa.time64("ns"), pa.timestamp("us", "UTC")]),
    *(pa.array(TEXTS, t) for t in [pa.string(), pa.large_string(), pa.string_view(), pa.binary_view()]),
    *(pa.array(LISTS, f(pa.int16())) for f in [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]),
    *(pa.array([decimal.Decimal("1.5")] * 10, f(5, 2)) for f in [pa.decimal32, pa.decimal128, pa.decimal256]),
    pa.array([dt.date(2020, 1, 1)] * 10, pa.date64()),
    pa.array([(1, 2, 3)] * 10, pa.month_day_nano_interval()),
    pa.array([b"ab"] * 10, pa.binary(2)),
    pa.array(LISTS, pa.list_(pa.int8(), 2)),
    pa.array([{"n": n, "s": s} for n, s in zip(INTS, TEXTS, strict=True)]),
    pa.array([[("k", n)] for n in INTS], pa.map_(pa.string(), pa.int8())),
    pa.array(TEXTS).dictionary_encode(),
    pa.RunEndEncodedArray.from_arrays([4, 10], ["a", None]),
    pa.UnionArray.from_sparse(CODES, [pa.array(INTS), pa.array(TEXTS)], ["n", "s"], [5, 9]),
    pa.UnionArray.from_dense(
        CODES, pa.array(range(10), pa.int32()), [pa.array(INTS), pa.array(TEXTS)], ["n", "s"], [5, 9]
    ),
    extension(pa.uuid(), [uuid.UUID(int=7).bytes] * 10),
    extension(pa.bool8(), INTS),
    extension(pa.json_(), ["{}"] * 10),
    extension(pa.opaque(pa.int64(), "kind", "vendor"), INTS),
    extension(pa.fixed_shape_tensor(pa.int8(), [1, 2], ["a", "b"], [1, 0]), [[1, 2]] * 10),
]


@pytest.fixture
def through(foreign, tmp_path):
    def through(x, protocol=5):
        (tmp_path / "x.pkl").write_bytes(pickle.dumps(x, protocol))
        return foreign.load(tmp_path / "x.pkl")

    return through


@pytest.mark.parametrize("array", ARRAYS, ids=lambda a: str(a.type))
def test_every_type_whole_and_sliced(through, array):
    for want in [array, array[3:9], array[:0]]:
        got = through(want)
        got.validate(full=True)
        assert type(got) is type(want)
        assert got.equals(want)


@pytest.mark.parametrize("protocol", range(6))
def test_containers(through, protocol):
    column = pa.chunked_array([INTS[:3], INTS[3:]])
    fields = [pa.field("n", pa.int64(), metadata={"a": "b"}), pa.field("s", pa.string())]
    schema = pa.schema(fields, {b"k": b"\xff"})
    table = pa.table([column, TEXTS], schema)
    for want in [table, table[:0], pa.table({}), table.to_batches()[1], schema]:
        assert through(want, protocol).equals(want, check_metadata=True)
    for want in [column, pa.chunked_array([], pa.int8())]:
        assert through(want, protocol).equals(want)


def test_a_pandas_extension_type(through):
    want = pa.table({"p": pa.array(pd.period_range("2020", periods=2))})
    assert through(want).equals(want)


def test_polars(through):
    frame = pl.DataFrame({"n": INTS, "s": TEXTS, "l": LISTS, "c": pl.Series(TEXTS, dtype=pl.Categorical)})
    got = through([frame, frame["s"], frame.lazy()])
    assert got[0].equals(frame)
    assert got[1].equals(frame["s"], check_names=True)
    assert "LazyFrame" in got[2].name


def test_polars_is_not_copied(foreign, tmp_path):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(pl.DataFrame({"n": range(1 << 20)})))
    assert foreign.ask(tmp_path / "x.pkl").heap < 1 << 20


def test_a_damaged_array_stays_inert_and_fails_verification(foreign, tmp_path):
    good, bad = (b"".join(n.to_bytes(4, "little") for n in offsets) for offsets in [(0, 2, 4), (0, 900, 4)])
    for x, old, new in [(pa.array(["ab", "cd"]), good, bad), (pl.Series(["ab"]), b"ab\0\0", b"\xff\xff\0\0")]:
        path = tmp_path / "x.pkl"
        path.write_bytes(pickle.dumps([x, 7], 5).replace(old, new))
        assert foreign.ask(path, path=[1], out=str(tmp_path / "seven.ofb")).verify
        with pytest.raises(Refused):
            foreign.ask(path, path=[0], out=str(tmp_path / "x.arrow"))
