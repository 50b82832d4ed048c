"""Lazy containers, and explain."""

import gc
import pickle
import tracemalloc
import weakref
from collections import OrderedDict

import numpy as np
import pytest

import offband
import samples
from same import assert_same
from trips import ext, forge

pytestmark = pytest.mark.usefixtures("early_columns")


def lazy(value):
    return offband.view(offband.dumps(value))


@pytest.mark.parametrize("count", [5, 3000])
@pytest.mark.parametrize("make", [int, str, lambda i: str(i % 3), lambda i: [i, "a"], lambda i: {"a": (i,)}])
def test_a_lazy_list_is_a_sequence(count, make):
    items = [make(i) for i in range(count)]
    view = lazy(items)
    assert len(view) == count and view == items == list(view) and view.load() == items
    assert view[-1] == items[-1] and view[np.int64(2)] == items[2]
    assert view[1:4] == items[1:4] and view[::-2] == items[::-2] and view[4:2] == []
    assert view.index(items[2]) == 2
    pytest.raises(IndexError, view.__getitem__, count)
    pytest.raises(TypeError, view.__getitem__, "a")


@pytest.mark.parametrize("count", [5, 3000])
@pytest.mark.parametrize("make", [int, "k{}".format, "{}\0k".format, lambda i: (i, "a")])
def test_a_lazy_map_is_a_mapping(count, make):
    entries = {make(i): i for i in range(count)}
    for i in 0, 3, count - 1:
        assert lazy(entries)[make(i)] == i
    for absent in "k", "", "k1\0k2", "\ud800", -1, 2**70, None:
        assert absent not in lazy(entries)
    view = lazy(entries)
    assert all(view[key] == value for key, value in entries.items())
    assert view == entries and list(view.items()) == list(entries.items()) and len(view) == count
    pytest.raises(KeyError, view.__getitem__, "absent")


def test_equal_numbers_are_one_key():
    view = lazy(dict.fromkeys(range(1000), "a"))
    assert view[1.0] == view[True] == view[np.int8(1)] == "a"


def test_reaching_one_item_decodes_no_others(tmp_path):
    value = {"words": [str(i) for i in range(200_000)], "rows": samples.records(50_000), "w": np.ones(9)}
    offband.dump(value, tmp_path / "a.ofb")
    offband.open(tmp_path / "a.ofb")
    tracemalloc.start()
    with offband.open(tmp_path / "a.ofb") as view:
        found = view["words"][123_456], view["rows"][-3]["tags"][1], view["w"].sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ("123456", "b", 9) and peak < 128 << 10


def test_an_unknown_kind_or_dtype_fails_only_its_value():
    rows = ext("C", "list", ["record", 1, ["old", "new"], [["number", 1, "|u1", 0], ["runs", 1, 7]]])
    view = offband.view(forge({"rows": rows, "w": ext("T", 0, 0, "float4", [1], "C"), "n": 1}, b"\5"))
    assert view["n"] == 1 and view["rows"][0]["old"] == 5 and "'w': <unreadable>" in repr(view)
    pytest.raises(offband.DecodeError, view["rows"][0].get, "new").match(r"at \$\.rows\[0\]\.new: a newer format")
    pytest.raises(offband.DecodeError, view.get, "w").match("unknown dtype")


def test_reprs():
    value = {"w": np.ones((2, 3), "f4"), "ids": list(range(5000)), "t": (1,), "\x1b": "\x1b", "f": len}
    view = offband.view(offband.dumps(value, allow_pickle=True))
    assert repr(view) == (
        "<lazy dict of 5 items: {'w': <float32[2, 3]>, 'ids': <list of 5,000 items>, 't': <tuple of 1 item>, "
        "'\\x1b': '\\x1b', 'f': <pickle>}>"
    )
    assert repr(view["ids"]) == "<lazy list of 5,000 items: [0, 1, 2, 3, 4, 5, 6, 7, ...]>"


def test_lazy_values_are_written_and_pickled_as_what_they_stand_for():
    value = {"a": OrderedDict(b=(1, 2)), "c": list(range(1000)), "d": (1,), "e": tuple(range(1000))}
    assert_same(value, offband.loads(offband.dumps(dict(lazy(value)))))
    assert_same([value] * 600, offband.loads(offband.dumps([lazy(value)] * 600)))
    assert_same(value, pickle.loads(pickle.dumps(lazy(value))))


@pytest.mark.parametrize("read", [offband.loads, lambda data: offband.view(data)["rows"][0]["tags"].load()])
def test_nothing_holds_on_to_memory_through_a_cycle(read):
    array = np.ones(9)
    blob = np.frombuffer(offband.dumps({"rows": samples.records(600), "w": (array,)}), "u1")
    watched = [weakref.ref(array), weakref.ref(blob)]
    gc.disable()
    try:
        read(blob)
        del array, blob
        assert [reference() for reference in watched] == [None, None] and not gc.isenabled()
    finally:
        gc.enable()


def test_explain():
    w = np.ones((4, 4), "f4")
    value = {"w": w, "cut": w[::2], "ids": list(range(99)), "more": ({"f": len}, 1j), "m": np.ma.array(w)}
    leaves = {leaf.path: leaf for leaf in offband.explain(value)}
    assert leaves["w",][1:] == ("float32[4, 4]", "viewed", "contiguous", 64)
    assert leaves["m", "data"].how == "viewed"
    assert leaves["cut",].how == leaves["ids",].how == leaves["more", 1].how == "copied"
    assert leaves["more", 0, "f"].how == "pickled" and "allow_pickle" in leaves["more", 0, "f"].why


def test_a_long_explanation_still_shows_what_is_pickled():
    lines = repr(offband.explain([*(np.ones(1) for _ in range(1000)), len])).splitlines()
    assert len(lines) == 61 and lines[-2].split()[:3] == ["$[1000]", "builtin_function_or_method", "pickled"]
    assert lines[-1] == "... and 941 more"


def test_a_key_is_not_mistaken_for_text_that_holds_it():
    entries = {"w5": 1, "aw5": "w5", "w55": b"w5", "x" * 40: 2, "¥w5": ["w5"], **{f"w5{i}": i for i in range(40)}}
    for key, value in entries.items():
        assert lazy(entries)[key] == value
    assert "5" not in lazy(entries)
    assert (
        offband.view(forge(b"\x83\xa1k\1\xda\0\1k\2\xa1j\3"))["k"] == 2
    )  # the last of a repeat, however it is spelled
