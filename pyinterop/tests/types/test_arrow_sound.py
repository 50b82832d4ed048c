"""Sound Arrow, polars and pandas data that is unusual: it is read, or said not to be supported."""

import pickle
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.feather
import pytest

import offband
from foreign_driver import Refused
from foreign_driver import foreign as foreign
from test_arrow import assert_equal, round_trip, stored, stream_of
from test_arrow import go as go
from test_arrow_frames import in_pieces, pieces_of


def run(command, *args):
    done = subprocess.run([command, *args], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


@pytest.mark.parametrize("columns", [1, 2, 3, 300])
def test_a_stream_from_before_0_15(columns, foreign, tmp_path):
    table = pa.table({f"c{i}": pa.array(["a", None]).dictionary_encode() for i in range(columns)})
    stream = stream_of(table, use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4)
    (tmp_path / "old").write_bytes(stream)
    assert_equal(foreign.load(tmp_path / "old"), table)
    assert_equal(round_trip(stored(stream)), table)


def test_no_length_makes_an_old_stream_another_format(foreign, tmp_path):
    for length in range(0, 264, 8):
        table = pa.table({"x" * length: [1]})
        (tmp_path / "old").write_bytes(stream_of(table, use_legacy_format=True))
        assert_equal(foreign.load(tmp_path / "old"), table)


WORDS = [["b", None, "a word too long to be inline"], [], ["c", "b", "c"], ["a word too long to be inline", "d"]]


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view", "large_binary", "binary_view"])
@pytest.mark.parametrize("nested", [False, True])
def test_chunks_with_dictionaries_of_their_own_become_one_file(kind, nested, foreign, tmp_path):
    def chunk(words):
        coded = pa.array(words, "string").dictionary_encode()
        coded = pa.DictionaryArray.from_arrays(coded.indices, pa.array(coded.dictionary.to_pylist(), kind))
        return pa.ListArray.from_arrays([0, len(coded)], coded) if nested else coded

    table = pa.table({"x": pa.chunked_array(map(chunk, WORDS))})
    offband.dump(table, tmp_path / "in.ofb")
    got = pa.ipc.open_file(foreign.convert(tmp_path / "in.ofb", ".arrow")).read_all()
    got.validate(full=True)
    assert got.schema == table.schema and got.to_pylist() == table.to_pylist()
    first = got["x"].chunk(0)
    assert len((first.values if nested else first).dictionary) == 4


def test_entries_of_other_types_are_merged_exactly(foreign, tmp_path):
    def column(*dictionaries):
        return pa.chunked_array([pa.DictionaryArray.from_arrays(pa.array([1, 0], "i1"), x) for x in dictionaries])

    table = pa.table({"f": column([0.0, 1.0], [-0.0, 1.0]), "b": column([True, None], [False, True])})
    offband.dump(table, tmp_path / "in.ofb")
    got = pa.ipc.open_file(foreign.convert(tmp_path / "in.ofb", ".arrow")).read_all()
    assert str(got.to_pylist()) == str(table.to_pylist())
    offband.dump(pa.table({"n": column(np.arange(100), np.arange(100, 200))}), tmp_path / "in.ofb")
    pytest.raises(Refused, foreign.convert, tmp_path / "in.ofb", ".arrow").match("cannot count its 200 entries")


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_pickled_map_with_its_own_field_names(protocol, foreign, tmp_path):
    kind = pa.map_(pa.field("k", pa.string(), False), pa.field("v", pa.int8()))
    rows = [[("a", 1), ("b", None)], None, []]
    table = pa.table({"m": pa.array(rows, kind), "in": pa.array([[row] for row in rows], pa.list_(kind))})
    for value in table, table[1:], pa.table({"m": pa.array([[("x", rows[0])]], pa.map_(pa.string(), kind))}):
        (tmp_path / "map.pkl").write_bytes(pickle.dumps(value, protocol))
        assert foreign.load(tmp_path / "map.pkl").equals(value)


def newer_streams():
    """Streams with a type that Arrow does not have yet."""
    ints, decimals = (stream_of(pa.table({"x": pa.nulls(0, t)})) for t in (pa.int64(), pa.decimal256(40)))
    yield ints.replace(b"\x01\x40\0\0\0", b"\x01\x80\0\0\0")
    yield ints.replace(b"\x01\x02\x10", b"\x01\x63\x10")
    yield struct.pack("<i", 512).join(decimals.rsplit(struct.pack("<i", 256), 1))


@pytest.mark.parametrize("number", range(3))
def test_a_newer_type_is_not_supported(number, go):
    value = stored(list(newer_streams())[number])
    pytest.raises(offband.DecodeError, round_trip, value).match("not supported")
    [error] = go("same", [value])
    assert '"x"' in error and "not supported" in error and "corrupt" not in error


def test_int128_of_polars_is_not_supported(command, tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"big": pl.Series([1], dtype=pl.Int128)})
    frame.write_ipc(tmp_path / "t.arrow")
    (tmp_path / "t.pkl").write_bytes(pickle.dumps(frame))
    for name in "t.arrow", "t.pkl":
        for verb in "verify", "cat", "inspect":
            done = subprocess.run([command, verb, tmp_path / name], capture_output=True, text=True)
            said = done.stdout + done.stderr
            assert "128 bits, is not supported" in said and "corrupt" not in said, (name, verb)


def test_an_old_polars_is_an_error_that_names_the_least(tmp_path):
    pl = pytest.importorskip("polars")
    offband.dump(pl.DataFrame({"a": [1, 2]}), tmp_path / "t.ofb")
    for call in "dumps(polars.DataFrame({'a': [1]}))", "load('t.ofb')":
        program = f"import polars, offband; polars.__version__ = '1.21.0'; offband.{call}"
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
        assert "polars 1.22 or later is needed, and this is 1.21.0" in done.stderr


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
@pytest.mark.slow
def test_twenty_million_ones(codec, command, tmp_path):
    source, converted = tmp_path / "ones.arrow", tmp_path / "ones.ofb"
    pa.feather.write_feather(pa.table({"x": np.ones(20_000_000, np.int64)}), source, codec)
    run(command, "verify", source)
    assert "int64" in run(command, "inspect", source)
    run(command, "convert", source, converted)
    run(command, "verify", converted)
    assert pa.compute.sum(offband.load(converted)["x"]).as_py() == 20_000_000


def test_inspect_inflates_no_buffer(command, tmp_path):
    table = pa.table({"x": np.ones(100_000), "s": pa.array(["a", None] * 50_000).dictionary_encode()})
    stream = stream_of(table, compression="zstd")
    (tmp_path / "bad.arrow").write_bytes(stream.replace(b"\x28\xb5\x2f\xfd", b"junk"))
    shown = run(command, "inspect", tmp_path / "bad.arrow")
    assert "float64" in shown and "781" in shown
    assert subprocess.run([command, "verify", tmp_path / "bad.arrow"], capture_output=True).returncode


@pytest.mark.parametrize("rows", [100, 40_000])
@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_a_column_of_one_long_string(rows, dtype, go_program, command, tmp_path):
    words = ["é" * 1000] * rows + ["short", None, "another that is not inline"]
    offband.dump([pd.DataFrame({"prompt": pd.Series(words, dtype=dtype)})], tmp_path / "in.ofb")
    run(go_program("pyinterop/tests/go/tables"), "same", tmp_path / "in.ofb", tmp_path / "out.ofb")
    [table] = offband.load(tmp_path / "out.ofb")
    assert isinstance(table, pa.Table), table
    assert table["prompt"].to_pylist() == words
    run(command, "verify", tmp_path / "in.ofb")
    assert run(command, "cat", tmp_path / "in.ofb").count("é" * 1000) == rows


def test_the_command_reads_a_stream_in_pieces(command, tmp_path):
    table = pa.table({"n": [1, None], "s": ["a", "b"]})
    offband.dump({"t": in_pieces(pieces_of(table))}, tmp_path / "pieces.ofb")
    offband.dump({"t": table}, tmp_path / "whole.ofb")
    assert run(command, "cat", tmp_path / "pieces.ofb") == run(command, "cat", tmp_path / "whole.ofb")
    assert "int64" in run(command, "inspect", tmp_path / "pieces.ofb")
    run(command, "verify", tmp_path / "pieces.ofb")
    for name, load in ("t.ofb", offband.load), ("t.pkl", lambda path: pickle.loads(path.read_bytes())):
        run(command, "convert", tmp_path / "pieces.ofb", tmp_path / name)
        assert_equal(load(tmp_path / name)["t"], table)


def test_polars_loads_a_pickle_of_joined_pieces(command, tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"n": [1, None], "s": ["a", "b"]})
    offband.dump(in_pieces(pieces_of(frame), "polars.frame"), tmp_path / "in.ofb")
    run(command, "convert", tmp_path / "in.ofb", tmp_path / "out.pkl")
    assert pickle.loads((tmp_path / "out.pkl").read_bytes()).equals(frame)


def damaged(value, path, mark):
    """Maps a file of the value in which one bit of `mark` is flipped."""
    offband.dump([np.zeros(1 << 18), value], path)  # a small file would be read instead
    data = bytearray(path.read_bytes())
    data[data.rindex(mark)] ^= 1
    path.write_bytes(data)
    return offband.load(path, mmap=True)[1]


def test_what_is_copied_from_a_mapped_table_is_checked(tmp_path):
    bools = damaged(pa.array([True, False] * 64), tmp_path / "bools.ofb", b"\x55" * 16)
    pytest.raises(offband.DecodeError, offband.dumps, bools[3:]).match("checksum")
    table = pa.table({"x": np.full(2, 0x1122334455667788)})
    packed = stored(stream_of(table, compression="lz4"))
    pytest.raises(offband.DecodeError, damaged, packed, tmp_path / "lz4.ofb", b"\x44\x33\x22").match("checksum")
    codes = pd.Categorical.from_codes([2, 3] * 8, list("abcd"))
    pytest.raises(offband.DecodeError, damaged, codes, tmp_path / "codes.ofb", b"\2\3" * 8).match("checksum")
