import io
import struct
import sys
import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import offband
from table_samples import arrays, in_go

ARRAYS = arrays()


@pytest.fixture
def go(go_program, tmp_path):
    return partial(in_go, go_program("pyinterop/tests/go/tables"), tmp_path)


def round_trip(value):
    return offband.loads(offband.dumps(value))


def stream_of(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def stored(stream, name="arrow.table"):
    return offband.Named(name, np.frombuffer(stream, np.uint8))


def assert_equal(got, want):
    assert type(got) is type(want), got
    assert (
        got.equals(want, check_metadata=True)
        if hasattr(want, "metadata") or hasattr(want, "schema")
        else got.equals(want)
    )


def slices(array):
    return [(start, stop) for start in range(len(array) + 1) for stop in range(start, len(array) + 1)]


@pytest.mark.parametrize("name", ARRAYS)
def test_every_slice(name, go):
    array = ARRAYS[name]
    by_go = go("slice", [{"array": array, "start": start, "stop": stop} for start, stop in slices(array)])
    for (start, stop), theirs in zip(slices(array), by_go, strict=True):
        for got in round_trip(array[start:stop]), theirs:
            assert_equal(got, array[start:stop])
            if array.type != pa.date64():  # these are not whole days, which pyarrow builds and then objects to
                got.validate(full=True)


def test_every_container(go, through_go):
    schema = pa.schema([pa.field("a", pa.int8(), False, {"k": "v"}), ("a", pa.string())], {b"\xff": b"\0"})
    batch = pa.record_batch([pa.array([1, 2], pa.int8()), ["x", None]], schema=schema)
    uneven = pa.table(
        {name: pa.chunked_array([x[: i % 4], x[i % 4 : 4]]) for i, (name, x) in enumerate(ARRAYS.items())}
    )
    words = pa.chunked_array([pa.array(x).dictionary_encode() for x in (["a"], ["b", "a"], ["b", "a"])])
    values = [schema, batch, batch[:0], batch.select([]), pa.table(batch), pa.table(batch).select([]), pa.table({})]
    values += [schema.empty_table(), uneven, words, pa.chunked_array([], pa.int8()), pa.chunked_array([[], [1]], "i8")]
    for result in round_trip(values), go("same", values), offband.loads(through_go(offband.dumps(values))):
        for got, want in zip(result, values, strict=True):
            assert_equal(got, want)
            assert len(got) == len(want)


@pytest.mark.parametrize("name", ARRAYS)
def test_reading_copies_nothing(name, tmp_path):
    offband.dump(pa.table({"x": ARRAYS[name]}), tmp_path / "t.ofb")
    blob = np.memmap(tmp_path / "t.ofb", mode="r")
    for buffer in offband.loads(blob)["x"].chunk(0).buffers():
        if buffer:
            assert 0 < buffer.address - blob.ctypes.data < len(blob)
            assert buffer.address % 64 == 0


def test_writing_takes_no_copy_of_its_own(tmp_path):
    table = pa.table({"n": np.arange(1 << 20), "s": pa.array(np.arange(1 << 20)).cast("string")})
    tracemalloc.start()
    offband.dump(table, tmp_path / "t.ofb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 8
    assert offband.load(tmp_path / "t.ofb").equals(table)


def secretive(rows):
    words = pa.array([f"{'public' if i % (rows // 2) < 3 else 'SECRET'} in row {i:07}" for i in range(rows)])
    offsets, zeros = np.arange(rows + 1, dtype=np.int32), pa.array(np.zeros(rows, np.int8))
    return {
        "string": words,
        "view": words.cast(pa.string_view()),
        "fixed": words.cast(pa.binary(21)),
        "dictionary": words.dictionary_encode(),
        "list": pa.ListArray.from_arrays(offsets, words.dictionary_encode()),
        "list view": pa.ListViewArray.from_arrays(offsets[:-1], np.ones(rows, np.int32), words.cast(pa.string_view())),
        "fixed list": pa.FixedSizeListArray.from_arrays(words, 1),
        "map": pa.MapArray.from_arrays(offsets, words, words),
        "struct": pa.StructArray.from_arrays([words], ["s"]),
        "sparse union": pa.UnionArray.from_sparse(zeros, [words]),
        "dense union": pa.UnionArray.from_dense(zeros, pa.array(offsets[:-1]), [words]),
        "runs": pa.RunEndEncodedArray.from_arrays(offsets[1:], words),
    }


def test_a_slice_holds_no_other_row():
    for name, array in secretive(100_000).items():
        for start in 0, 50_000:
            part = pa.table({"x": array}).slice(start, 3)
            blob = bytes(offband.dumps(part))
            assert b"SEC" not in blob and len(blob) < 2048, name
            assert offband.loads(blob).to_pylist() == part.to_pylist()


def test_three_rows_of_a_million():
    table = pa.table({"s": pa.array(np.arange(1_000_000)).cast("string")})
    assert len(offband.dumps(table.slice(500_000, 3))) < 1024


@pytest.mark.parametrize("step", [2, 200])
def test_views_with_gaps(step):
    words = pa.array([f"{'SECRET' if i % step else 'public'} in row {i:07}" for i in range(4000)], pa.string_view())
    _, views, *data = words.buffers()
    kept = np.frombuffer(views, np.int32).reshape(-1, 4)[:4000:step][::-1].repeat(2, 0)
    array = pa.Array.from_buffers(pa.string_view(), len(kept), [None, pa.py_buffer(kept), *data])
    assert b"SEC" not in bytes(offband.dumps(array))
    assert_equal(round_trip(array), array)


def test_a_dictionary_of_categories_stays_whole():
    few = pa.array(list("abcdefghij") * 100).dictionary_encode()[5:7]
    unused = pa.DictionaryArray.from_arrays([1], np.arange(1000))
    ordered = pa.DictionaryArray.from_arrays(np.arange(1000), np.arange(1000), ordered=True)[:1]
    split = pa.Table.from_batches(pa.table({"x": pa.array(np.arange(1000)).dictionary_encode()}).to_batches(10))
    for value in few, unused, ordered, split:
        assert_equal(round_trip(value), value)


def test_bad_offsets_fail_before_any_value(go):
    stream = stream_of(pa.table({"s": ["ab", "cd"]})).replace(
        struct.pack("<3i", 0, 2, 4), struct.pack("<3i", 0, 900, 4)
    )
    blob = offband.dumps({"t": stored(stream)})
    with pytest.raises(offband.Error, match="900"):
        offband.loads(blob)
    assert offband.loads(blob, trusted=True)["t"].num_rows == 2
    assert "900" in go("same", [stored(stream)])[0]


@pytest.mark.parametrize("name", [name for name, array in secretive(6).items() if name not in ("fixed", "map")])
def test_a_time_out_of_range_hides_no_other_fault(name):
    late = pa.array([10**6] * 6, pa.time32("s"))
    table = pa.table({"t": pa.StructArray.from_arrays([late, secretive(6)[name]], ["late", "text"])})
    assert_equal(round_trip(table), table)
    with pytest.raises(offband.Error, match="UTF8"):
        round_trip(stored(stream_of(table).replace(b"row", b"r\xffw")))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_many_strings_are_checked_as_few_are(kind):
    table = pa.table({"s": pa.array(["ab"] * 20_000 + ["XY", "Z"], kind)})
    assert_equal(round_trip(table), table)
    code = "<2q" if kind == pa.large_string() else "<2i"
    for old, new, message in [
        (b"XYZ", b"X\xc3\xa9", "UTF8"),  # sound as a whole, but cut within a character
        (struct.pack(code, 30_000, 30_002), struct.pack(code, 30_003, 30_002), "monotonic"),
    ]:
        with pytest.raises(offband.DecodeError, match=message):
            round_trip(stored(stream_of(table).replace(old, new)))


def test_each_batch_of_a_shared_dictionary_is_checked():
    words = pa.array(["first", "second"])
    chunks = [pa.DictionaryArray.from_arrays([i], words, safe=False) for i in (0, 1, 2)]
    with pytest.raises(offband.Error, match="out of bounds"):
        round_trip(stored(stream_of(pa.table({"x": pa.chunked_array(chunks)}))))
    chunks[2] = pa.array(["third", "fourth"]).dictionary_encode().cast(chunks[0].type)
    with pytest.raises(offband.Error, match="UTF8"):
        round_trip(stored(stream_of(pa.table({"x": pa.chunked_array(chunks)})).replace(b"third", b"thir\xff")))


def test_dictionary_deltas_are_limited():
    words = pa.array(["x" * 100_000, *map(str, range(400))])
    table = pa.table({"x": pa.chunked_array([pa.DictionaryArray.from_arrays([0], words[:i]) for i in range(1, 400)])})
    blob = offband.dumps(stored(stream_of(table, emit_dictionary_deltas=True)))
    assert_equal(offband.loads(blob), table)
    with pytest.raises(offband.Error, match="limit"):
        offband.loads(blob, limits=offband.Limits(floor=0, expansion=16))


def test_malformed_streams():
    two = pa.Table.from_batches([pa.record_batch({"a": [1], "b": [2]})] * 2)
    stream = stream_of(two)
    for value, cause in [
        (stored(stream + bytes(8)), "8 bytes follow"),
        (stored(stream_of(pa.table({"name": [1]})).replace(b"name", b"n\xffme")), "utf-8"),
        (stored(stream_of(pa.table({"t": pa.nulls(1, pa.timestamp("s", "UTC"))})).replace(b"UTC", b"U\xffC")), "utf-8"),
        (stored(stream[:-20]), "cut short"),
        (stored(stream, "arrow.batch"), "batches .* is 2"),
        (stored(stream, "arrow.schema"), "batches .* is 2"),
        (stored(stream, "arrow.chunked"), "columns .* is 2"),
        (offband.Named("arrow.table", stream), "uint8 tensor"),
    ]:
        with pytest.raises(offband.Error, match=cause):
            round_trip(value)


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_a_declared_size_is_limited(codec):
    table = pa.table({"x": np.zeros(123456, np.uint8)})
    stream = stream_of(table, compression=codec)
    assert_equal(round_trip(stored(stream)), table)
    before, _, after = stream.rpartition(struct.pack("<q", 123456))
    with pytest.raises(offband.Error, match="limit"):
        round_trip(stored(before + struct.pack("<q", 1 << 36) + after))


def test_fields_that_share_a_name_are_limited():
    schema = pa.schema([("n" * 200_000, pa.int8())] + [("", pa.int8())] * 2000)
    stream = bytearray(schema.serialize().to_pybytes())
    start = stream.index(struct.pack("<I", 2001)) + 4
    first = start + struct.unpack_from("<I", stream, start)[0]
    for at in range(start, start + 4 * 2001, 4):
        struct.pack_into("<I", stream, at, first - at)
    with pytest.raises(offband.Error, match="limit"):
        round_trip(stored(stream, "arrow.schema"))


def test_go_and_python_refuse_the_same_damage(go):
    random = np.random.default_rng(0)
    streams = []
    for array in ARRAYS.values():
        whole = stream_of(pa.table({"x": array}))
        body = list(pa.ipc.MessageReader.open_stream(whole))[-1].body.size
        for at in random.integers(len(whole) - 8 - body, len(whole) - 8, 12 if body else 0):
            changed = bytearray(whole)
            changed[at] ^= 1 << int(random.integers(8))
            streams.append(stored(changed))
    refused = 0
    for stream, theirs in zip(streams, go("same", streams), strict=True):
        try:
            ours = round_trip(stream)
        except offband.Error:
            refused += 1
            assert isinstance(theirs, str)
        else:
            assert isinstance(theirs, pa.Table), theirs
            assert bytes(offband.dumps(ours)) == bytes(offband.dumps(theirs)) or ours.equals(theirs), ours.schema
    assert 0 < refused < len(streams)


@pytest.mark.parametrize("extension", ["arrow.py_extension_type", "this.Type"])
def test_extension_metadata_runs_nothing(extension, tmp_path):
    marker = tmp_path / "ran"
    pickled = b"cthis\ns\n0cos\nmkdir\n(V%s\ntR." % bytes(marker)
    metadata = {b"ARROW:extension:name": extension, b"ARROW:extension:metadata": pickled}
    table = pa.table([[1]], schema=pa.schema([pa.field("x", pa.int64(), metadata=metadata)]))
    if extension == "arrow.py_extension_type" and hasattr(pa, "PyExtensionType"):  # before pyarrow 21
        pytest.raises(offband.DecodeError, round_trip, table).match("would load Python objects")
    else:
        assert_equal(round_trip(table), table)
    assert not marker.exists() and "this" not in sys.modules


class Label(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.int8(), "tests.label")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, data):
        return cls()


def test_an_extension_type_must_be_registered(go):
    array = Label().wrap_array(pa.array([1, None], pa.int8()))
    with pytest.raises(offband.Error, match="register_extension_type"):
        offband.dumps(array)
    pa.register_extension_type(Label())
    try:
        table = pa.table({"x": array})
        assert_equal(round_trip(array), array)
        assert go("same", [table])[0].equals(table)
    finally:
        pa.unregister_extension_type("tests.label")


def test_deep_types(go):
    array = pa.array([1])
    for _ in range(62):
        array = pa.ListArray.from_arrays([0, 1], array)
    assert_equal(go("same", [array])[0], array)
    for _ in range(2):
        array = pa.ListArray.from_arrays([0, 1], array)
    with pytest.raises(offband.Error, match="nest"):
        offband.dumps(array)


def test_gold_files(corpus, go, through_go):
    paths = sorted(path for path in (corpus / "arrow-testing").glob("*/*") if path.suffix in (".stream", ".arrow_file"))
    assert paths
    tables = [(pa.ipc.open_stream if p.suffix == ".stream" else pa.ipc.open_file)(p).read_all() for p in paths]
    files = [pa.ipc.open_file(data).read_all() for data in go("ipc", [path.read_bytes() for path in paths])]
    carried = offband.loads(through_go(offband.dumps(tables)))
    for path, want, *results in zip(paths, tables, carried, go("same", tables), files, strict=True):
        if path.suffix == ".stream":  # as it is: big-endian or compressed
            results += round_trip(stored(path.read_bytes())), *go("same", [stored(path.read_bytes())])
        for got in results:
            assert got.equals(want, check_metadata="non_canonical" not in path.name), path
