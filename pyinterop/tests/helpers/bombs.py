"""Small inputs that ask for much. Each function returns a file's bytes."""

import pickle
import struct
import zlib

import numpy as np
import pyarrow as pa

from minimal import Raw, blob, columns, ext, named, pack, pairs, tensor, u32

WORD = 200_000  # bytes that many rows share
ROWS = 100_000


def nested_lists():
    return blob(Raw(b"\x91" * ROWS + b"\xc0"))


def nested_maps():
    return blob(Raw(b"\x81\x00" * ROWS + b"\xc0"))


def nested_names():
    return blob(Raw(pack(named("n", None))[:-1] * ROWS + b"\xc0"))


def _wrapped(head, levels, rows):
    """A column of bytes inside that many columns that start with `head`."""
    descriptor = head * levels + pack(["number", rows, "|u1", 0])
    payload = pack(["list", Raw(descriptor)])
    return blob(ext("C", payload), bytes(rows))


def nested_descriptors():
    return _wrapped(pack(["named", 1, "n", None])[:-1], ROWS, 1)


def nested_packed_rows():
    buffers, row = [], pack(None)
    for level in range(2000):
        buffers += [u32(0, len(row)), row]
        row = pack(columns("list", ["packed", 1, 4, 2 * level, 2 * level + 1]))
    return blob(Raw(row), *buffers)


def rank():
    return blob(tensor(0, 0, "|u1", [1] * 65, "C"), b"\0")


def rows_of_many_names():
    return _wrapped(pack(["named", ROWS, "n", None])[:-1], 200, ROWS)


def rows_of_many_records():
    return _wrapped(pack(["record", ROWS, ["k"], [None]])[:-1], 40, ROWS)


def _words(kind, make, *more):
    """Gives `make` a column whose rows are all one long word."""
    column = ["dictionary", ROWS, 1, 0, [kind, 1, 4, 1, 2]]
    return blob(columns("list", make(column)), bytes(ROWS), u32(0, WORD + 1), b"1" * WORD + b"\0", *more)


def dictionary_of_text():
    return _words("str", lambda words: words)


def dictionary_of_bytes():
    return _words("bytes", lambda words: words)


def dictionary_of_integers():
    return _words("bytes", lambda words: ["named", ROWS, "int", words])


def dictionary_of_decimals():
    return _words("str", lambda words: ["named", ROWS, "decimal", words])


def dictionary_of_keys():
    def sets(words):
        return ["named", ROWS, "frozenset", ["list", ROWS, 4, 3, ["named", ROWS, "n", words]]]

    return _words("str", sets, u32(*range(ROWS + 1)))


def long_record_key():
    return blob(columns("list", ["record", ROWS, ["k" * WORD], [["number", ROWS, "|u1", 0]]]), bytes(ROWS))


def empty_rows():
    return blob(tensor(0, 0, "|u1", [1 << 30, 0], "C"), b"")


def empty_items():
    return blob(tensor(0, 0, "|V0", [1 << 30], "C"), b"")


def empty_object_rows():
    return blob(named("numpy.objects", {"shape": [1 << 30, 0], "order": "C", "items": []}))


def _range(stop):
    return named("pandas.range_index", {"start": 0, "stop": stop, "step": 1})


def frame_of_no_columns():
    return blob(named("pandas.frame", pairs("columns", _range(0), "index", _range(1 << 30), "blocks", [])))


def frame_of_no_rows():
    blocks = [tensor(0, 0, "|u1", [1 << 30, 0], "C")]
    return blob(named("pandas.frame", pairs("columns", _range(1 << 30), "index", _range(0), "blocks", blocks)), b"")


def sparse_series():
    nothing = {"positions": tensor(0, 0, "<i4", [0], "C"), "values": tensor(0, 0, "<f8", [0], "C")}
    values = named("pandas.sparse", {"length": 1 << 30, "fill": 0.0, "kind": "integer", **nothing})
    return blob(named("pandas.series", pairs("index", _range(1 << 30), "values", values)), b"")


def shared_tensor():
    return blob([tensor(0, 0, "|u1", [WORD], "C")] * 20_000, bytes(WORD))


def overlapping_tensors():
    return blob([tensor(0, 0, "|u1", [WORD - i], "C") for i in range(20_000)], bytes(WORD))


def _stream(batches, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write(batch)
    return sink.getvalue().to_pybytes()


def _table(stream):
    return named("arrow.table", tensor(0, 0, "|u1", [len(stream)], "C"))


def _column(array):
    stream = _stream([pa.record_batch({"x": array})])
    return blob(_table(stream), stream)


def arrow_nulls():
    return _column(pa.Array.from_buffers(pa.null(), 1 << 30, [None]))


def arrow_dictionary():
    return _column(pa.DictionaryArray.from_arrays(np.zeros(ROWS, "i1"), ["w" * WORD]))


def _views():
    view = struct.pack("<I4sII", WORD, "éé".encode(), 0, 0)
    buffers = [None, pa.py_buffer(view * (ROWS // 2)), pa.py_buffer("é".encode() * (WORD // 2))]
    return pa.Array.from_buffers(pa.string_view(), ROWS // 2, buffers)


def arrow_views():
    return _column(_views())


def arrow_nested_views():
    words = pa.DictionaryArray.from_arrays(np.zeros(1, "i1"), _views())
    return _column(pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([words], ["w"])))


def arrow_batches_of_one_dictionary():
    array = pa.DictionaryArray.from_arrays(np.zeros(1, "i4"), ["é"] * ROWS)
    stream = _stream([pa.record_batch({"x": array})] * 3000)
    return blob(_table(stream), stream)


def arrow_compressed():
    stream = _stream([pa.record_batch({"x": np.zeros(8 << 20, "u1")})] * 128, compression="zstd")
    return blob(_table(stream), stream)


def shared_arrow_stream():
    stream = _stream([pa.record_batch({"x": ["é"] * ROWS})])
    return blob([_table(stream)] * 10_000, stream)


def shared_sparse_matrix():
    data, indices, pointers = tensor(0, 0, "|u1", [0], "C"), tensor(0, 0, "<i4", [0], "C"), [ROWS + 1]
    parts = {
        "format": "lil",
        "shape": [ROWS, 1],
        "data": data,
        "indices": [indices, tensor(0, 0, "<i4", pointers, "C")],
    }
    return blob([named("scipy.sparse", parts)] * 1000, bytes(4 * ROWS + 4))


def pickle_nested():
    return b"\x80\x02" + b"]" * ROWS + b"a" * (ROWS - 1) + b"."


def pickle_shared_lists():
    return b"\x80\x02]q\x00" + b"0(h\x00h\x00lq\x00" * 60 + b"."


def pickle_shared_keys():
    return b"\x80\x04\x8f()q\x00" + b"0h\x00h\x00\x86q\x00" * 60 + b"h\x00\x90."


def pickle_shared_text():
    return pickle.dumps(["w" * WORD] * ROWS)


def pickle_compressed():
    return zlib.compress(b"\x80\x04(" + b"]" * (20 << 20) + b"l.", wbits=31)
