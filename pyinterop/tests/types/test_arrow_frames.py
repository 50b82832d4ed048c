"""Arrow and polars data as frames: streams in pieces."""

import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import offband
from table_samples import arrays
from test_arrow import assert_equal, secretive, slices, stream_of
from test_arrow import go as go

ARRAYS = arrays()


def frames_of(value, **options):
    frames = []
    return offband.dumps(value, buffer_callback=frames.append, **options), frames


def as_frames(value, **options):
    blob, frames = frames_of(value)
    return offband.loads(blob, buffers=frames, **options)


def pieces_of(value):
    return [np.frombuffer(frame, np.uint8) for frame in frames_of(value)[1]]


def in_pieces(pieces, name="arrow.table"):
    return offband.Named(name, [np.frombuffer(piece, np.uint8) for piece in pieces])


def minor(blob):
    return struct.unpack_from("<H", blob, 10)[0]


def addresses(array):
    """Returns where each buffer that has any bytes starts."""

    def walk(kind, length, nulls, offset, buffers, children, dictionary):
        yield from (buffer.address for buffer in buffers[not nulls :] if buffer)
        for child in [*children, *filter(None, [dictionary])]:
            yield from walk(*child)

    return list(walk(*array.__reduce__()[1][0]))


@pytest.mark.parametrize("name", ARRAYS)
def test_frames_are_the_arrays_own_memory(name):
    # Once through a blob, as builders leave anything under a null.
    array = offband.loads(offband.dumps(ARRAYS[name]))
    table = pa.table({"x": pa.chunked_array([array, array])}, metadata={"k": "v"})
    for trusted in False, True:
        got = as_frames(table, trusted=trusted)
        assert_equal(got, table)
        assert [addresses(chunk) for chunk in got["x"].chunks] == [addresses(array)] * 2


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_a_new_table_is_not_copied(rows):
    numbers = np.arange(rows)
    words = pa.array([None if i % 7 == 0 else f"the word for {i} is né" for i in range(rows)])
    table = pa.table(
        {
            "n": pa.array(numbers, mask=numbers % 3 == 0),
            "odd": numbers % 2 == 1,
            "words": words,
            "views": pa.array(words.to_pylist(), pa.string_view()),
            "kinds": pa.array(numbers % 300).cast("string").dictionary_encode(),
            "lists": pa.array([[i] * (i % 3) for i in range(rows)]),
        }
    )
    got = as_frames(table)
    assert_equal(got, table)
    for name in table.column_names:
        assert addresses(got[name].chunk(0)) == addresses(table[name].chunk(0)), name
    part = as_frames(table.slice(11, 900))
    assert_equal(part, table.slice(11, 900))
    start = np.frombuffer(words.buffers()[1], np.int32).item(11)
    assert addresses(part["n"].chunk(0))[1] == addresses(table["n"].chunk(0))[1] + 8 * 11
    assert addresses(part["words"].chunk(0))[2] == addresses(words)[2] + start


def test_polars_is_not_copied():
    pl = pytest.importorskip("polars")
    words = [None if i % 7 == 0 else f"the word for {i}" for i in range(5000)]
    frame = pl.DataFrame({"x": np.arange(5000.0), "words": words, "lists": [[i] for i in range(5000)]})
    got = as_frames(frame)
    assert got.equals(frame)
    for name in frame.columns:
        ours, theirs = (x[name].to_arrow(compat_level=pl.CompatLevel.newest()) for x in (got, frame))
        assert addresses(ours) == addresses(theirs), name


def test_arrow_columns_of_pandas_are_not_copied():
    words = pa.array([None if i % 7 == 0 else f"word {i}" for i in range(5000)], pa.large_string())
    columns = {
        "numbers": pd.arrays.ArrowExtensionArray(pa.array([1, None] * 2500)),
        "nulls": pd.arrays.ArrowStringArray(words),
        "full": pd.arrays.ArrowStringArray(words.fill_null("")),
        "chunks": pd.arrays.ArrowStringArray(pa.chunked_array([pa.array(["a"] * 2500, words.type)] * 2)),
    }
    frame = pd.DataFrame(columns, copy=False)
    got = as_frames(frame)
    pd.testing.assert_frame_equal(got, frame)
    for name in columns:
        ours, theirs = (x[name].array.__arrow_array__().chunks for x in (got, frame))
        assert list(map(addresses, ours)) == list(map(addresses, theirs)), name


@pytest.mark.parametrize("name", ARRAYS)
def test_every_slice_in_both_languages(name, go):
    parts = [ARRAYS[name][start:stop] for start, stop in slices(ARRAYS[name])]
    by_go = go("same", [in_pieces(pieces_of(part), "arrow.array") for part in parts if len(pieces_of(part)) > 1])
    for part in parts:
        assert_equal(as_frames(part), part)
        if len(pieces_of(part)) > 1:
            assert_equal(by_go.pop(0), part)


def test_every_container():
    schema = pa.schema([pa.field("a", pa.int8(), False, {"k": "v"}), ("a", pa.string())], {b"\xff": b"\0"})
    batch = pa.record_batch([pa.array([1, 2], pa.int8()), ["x", None]], schema=schema)
    words = pa.chunked_array([pa.array(x, "string").dictionary_encode() for x in (["a"], [], ["b", "a"], ["b", "a"])])
    values = [schema, batch, batch[:0], batch.select([]), pa.table(batch), pa.table({}), schema.empty_table(), words]
    values += [pa.Table.from_batches([batch[:0], batch, batch.slice(0, 0)]), pa.chunked_array([[1], []], "i8")]
    for value in values:
        assert_equal(as_frames(value), value)
    for got, want in zip(as_frames(values * 500), values * 500, strict=True):
        assert_equal(got, want)
    for got in as_frames([batch.slice(0) for _ in range(4100)])[::100]:
        assert_equal(got, batch)


def test_a_slice_holds_no_other_row():
    for name, array in secretive(100_000).items():
        for start in 0, 50_000:
            part = pa.table({"x": array}).slice(start, 3)
            blob, frames = frames_of(part)
            sent = b"".join([blob, *frames])
            assert b"SEC" not in sent and len(sent) < 2048, name
            assert offband.loads(blob, buffers=frames).to_pylist() == part.to_pylist()


def test_a_long_slice_holds_no_other_rows_entries():
    words = pa.array([f"{'public' if i < 2000 else 'SECRET'} {i // 10}" for i in range(3000)]).dictionary_encode()
    for part in words[:2000], words[5:1900], pa.chunked_array([words[:900], words[900:2000]]):
        assert b"SEC" not in offband.dumps(part)
        assert as_frames(part).to_pylist() == part.to_pylist()


def test_only_frames_with_pieces_say_version_1_1(through_go):
    table = pa.table({"x": [1, None]})
    blob, frames = frames_of({"t": [table]}, checksums=True)
    offband.verify(blob, buffers=frames)
    assert minor(blob) == 1
    assert minor(offband.dumps(table)) == minor(frames_of(table.schema)[0]) == minor(frames_of(np.ones(2))[0]) == 0
    lazy = offband.view(blob, buffers=frames)
    assert_equal(lazy["t"][0], table)
    assert minor(offband.dumps(lazy)) == 0
    kept = offband.dumps(table, buffer_callback=lambda frame: True)
    assert minor(kept) == 1
    assert_equal(offband.loads(kept), table)
    assert minor(through_go(kept)) == 0
    assert_equal(offband.loads(through_go(kept)), table)


@pytest.mark.parametrize("rows, uses", [(100_000, 2000), (1, 20_000)])
def test_one_table_many_times_is_read(rows, uses, through_go):
    table = pa.table({name: np.zeros(rows, np.int8) for name in "abcd"})
    blob = offband.dumps([table] * uses)
    assert len(blob) < len(offband.dumps(table)) * uses / 2
    through_go(blob, "verify")
    for got in offband.loads(blob), as_frames([table] * uses):
        assert len(got) == uses and got[-1].equals(table)


@pytest.mark.parametrize("count", [1, 20])
def test_tables_among_arrays(count):
    value = [{"x": np.arange(i + 1), "t": pa.table({"s": ["a" * i, None]}), "y": np.ones(2)} for i in range(count)]
    blob, frames = frames_of(value)
    for got, want in zip(offband.loads(blob, buffers=frames), value, strict=True):
        assert got["t"].equals(want["t"]) and np.shares_memory(got["x"], want["x"]) and got["y"].tolist() == [1, 1]
    for number in 0, 2, -1:
        short = list(frames)
        short[number] = bytes(frames[number])[:-1]
        pytest.raises(offband.DecodeError, offband.loads, blob, buffers=short).match("bytes, not")


def cut(stream):
    """Cuts a stream that pyarrow wrote into pieces, with its buffers moved to multiples of 64."""
    from offband._types._arrow_ipc import _fields, _u32

    pieces, metadata = [], b""
    for message in pa.ipc.MessageReader.open_stream(stream):
        meta, buffers, size = bytearray(message.metadata.to_pybytes()), [], 0
        if message.type != "schema":
            _, _, head, body = _fields(meta, _u32(meta)[0], 4)
            head += _u32(meta, head)[0]
            if message.type == "dictionary":
                head = _fields(meta, head, 2)[1]
                head += _u32(meta, head)[0]
            at = _fields(meta, head, 3)[2]
            at += _u32(meta, at)[0]
            for place in range(at + 4, at + 4 + 16 * _u32(meta, at)[0], 16):
                offset, length = struct.unpack_from("<2q", meta, place)
                struct.pack_into("<q", meta, place, size)
                buffers += [message.body[offset : offset + length].to_pybytes()] * bool(length)
                size += length + -length % 64
            if body:
                struct.pack_into("<q", meta, body, size)
        meta += bytes(-(len(meta) + 8) % 64)
        metadata += struct.pack("<iI", -1, len(meta)) + meta
        if buffers:
            pieces, metadata = [*pieces, metadata, *buffers], b""
    return pieces + [metadata] * bool(metadata)


def test_pieces_of_other_writers(go):
    words = pa.array(list("abcdef"))
    table = pa.table({"x": pa.chunked_array([pa.DictionaryArray.from_arrays([i], words[: i + 1]) for i in range(5)])})
    for options in {}, {"compression": "zstd"}, {"emit_dictionary_deltas": True}, {"metadata_version": 3}:
        value = in_pieces(cut(stream_of(table, **options)))
        for got in offband.loads(offband.dumps(value)), *go("same", [value]):
            assert_equal(got, table)


def test_gold_files(corpus, go):
    for path in sorted((corpus / "arrow-testing").glob("*/*.stream")):
        want, value = pa.ipc.open_stream(path).read_all(), in_pieces(cut(path.read_bytes()))
        for got in as_frames(want), offband.loads(offband.dumps(value)), *go("same", [value]):
            assert got.equals(want, check_metadata="non_canonical" not in path.name), path


def test_pieces_must_be_cut_at_the_buffers(go):
    meta, offsets, text = map(bytes, pieces_of(pa.table({"s": ["a", "bc"]})))
    cases = [
        [],
        [meta, text, offsets],
        [meta, offsets],
        [meta, offsets, text, text],
        [meta, offsets, text, bytes(64)],
        [b"", meta, offsets, text],
        [meta + bytes(64), offsets, text],
        [meta[:64], meta[64:], offsets, text],
        [meta, offsets + bytes(52) + text],
        [meta, offsets, b"a\xffc"],
        [meta, struct.pack("<3i", 0, 900, 3), text],
        [meta, offsets, text] * 2,
    ]
    values = [*map(in_pieces, cases), offband.Named("arrow.table", [meta, offsets, text])]
    for value, theirs in zip(values, go("same", values), strict=True):
        pytest.raises(offband.DecodeError, offband.loads, offband.dumps(value))
        assert "corrupt" in theirs


def test_a_map_with_a_null_key_is_an_error():
    entries = pa.StructArray.from_arrays([pa.array([None, 1])], ["key"]).field(0)
    sound = pa.array([[(1, 2), (3, 4)]], pa.map_(pa.int64(), pa.int64()))
    like = pa.ListArray.from_arrays([0, 2], pa.StructArray.from_arrays([entries, pa.array([2, 4])], ["key", "value"]))
    schema, ours = pa.schema([("x", sound.type)]).serialize().to_pybytes(), cut(stream_of(pa.table({"x": like})))
    schema = schema[:4] + struct.pack("<I", len(schema) - 8 + -len(schema) % 64) + schema[8:] + bytes(-len(schema) % 64)
    ours[0] = schema + ours[0][8 + struct.unpack_from("<I", ours[0], 4)[0] :]
    for trusted in False, True:
        with pytest.raises(offband.DecodeError, match="null"):
            offband.loads(offband.dumps(in_pieces(ours)), trusted=trusted)


def test_go_and_python_refuse_the_same_damage(go):
    random, values = np.random.default_rng(0), []
    for array in ARRAYS.values():
        table = pa.table({"x": array})
        pieces = pieces_of(table)
        for _ in range(20 if len(pieces) > 1 else 0):
            changed = [piece.copy() for piece in pieces]
            number = random.integers(len(pieces))
            # What each library takes for a schema is not at issue here.
            at = random.integers(0 if number else table.schema.serialize().size, len(pieces[number]))
            changed[number][at] ^= 1 << int(random.integers(8))
            values.append(in_pieces(changed))
    verdicts = []
    for value, theirs in zip(values, go("same", values), strict=True):
        try:
            offband.loads(offband.dumps(value))
        except offband.DecodeError:
            verdicts.append((False, isinstance(theirs, pa.Table)))
        else:
            verdicts.append((True, isinstance(theirs, pa.Table)))
    assert set(verdicts) == {(True, True), (False, False)}, [i for i, (a, b) in enumerate(verdicts) if a != b]


@pytest.mark.parametrize("rows", [100, 20_000, 300_000])
def test_few_rows_and_many_are_checked_alike(rows):
    numbers = np.arange(rows)
    nulls = numbers % 9 == 1
    words = pa.array(["éa"] * rows, mask=nulls)
    kinds = pa.DictionaryArray.from_arrays(pa.array((numbers % 3).astype("i1"), mask=nulls), ["x", "y", "é"])
    many = pa.DictionaryArray.from_arrays(np.zeros(rows, "i1"), np.arange(300))
    for array, number, at, byte, cause in [
        (words, 1, 5, 0, "null_count"),
        (words, 2, 12, 4, "UTF8"),  # sound as a whole, but cut within a character
        (words, 2, 11, 0x7F, "out of bounds"),
        (words, 3, 1, 0x41, "UTF8"),
        (words, 3, -1, 0xC3, "UTF8"),
        (kinds, 2, 2, 0xFF, "UTF8"),
        (kinds, 4, 5, 0, "null_count"),
        (kinds, 5, 0, 3, "out of bounds"),
        (kinds, 5, 1, 99, None),  # under a null
        (many, 3, 7, 0x80, "out of bounds"),
    ]:
        pieces = [piece.copy() for piece in pieces_of(array)]
        pieces[number][at] = byte
        blob = offband.dumps(in_pieces(pieces, "arrow.array"))
        if cause:
            pytest.raises(offband.DecodeError, offband.loads, blob).match(cause)
        else:
            assert_equal(offband.loads(blob), array)
