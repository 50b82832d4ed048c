"""The user's code runs once for each occurrence, whatever becomes of the call, and the collector is left alone."""

import gc
import threading
from collections import Counter, OrderedDict

import numpy as np
import pytest

import offband
from trips import forge, named

COUNTS = [1, 63, 64, 600, 5000]
calls = Counter()
collector = []


class Hooked:
    def __init__(self, n):
        self.n = n


class Unhashable(Hooked):
    __hash__ = None


def encode(obj):
    calls["encode", obj.n] += 1
    collector.append((gc.isenabled(), gc.get_threshold()))
    if obj.n == "unwritable":
        raise ValueError("boom")
    return {"n": obj.n}


def decode(stored, cls=Hooked):
    n = stored.pop("n")
    calls["decode", n] += 1
    collector.append((gc.isenabled(), gc.get_threshold()))
    if n == "unreadable":
        raise ValueError("boom")
    return cls(n)


offband.register("test.hooked", Hooked, encode=encode, decode=decode)
offband.register("test.unhashable", Unhashable, encode=encode, decode=lambda stored: decode(stored, Unhashable))


class Reduced:
    def __init__(self, n, state=None):
        self.n, self.state = n, state

    def __reduce__(self):
        calls["reduce", self.n] += 1
        return restore, (self.n, self.state), None, None, iter([("k", self.n)])

    def __setitem__(self, key, value):
        setattr(self, key, value)


def restore(n, state):
    calls["restore", n] += 1
    if n == "unreadable":
        raise ValueError("boom")
    return Reduced(n, state)


@pytest.fixture(autouse=True)
def forget():
    calls.clear()
    collector.clear()


def rows(count):
    return [{"id": i, "x": Hooked(i)} for i in range(count)]


def each_once(hook, count):
    return set(calls.values()) == {1} and all((hook, i) in calls for i in range(count))


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("allow_pickle", [False, True])
@pytest.mark.parametrize("last", [1, Hooked("unwritable"), len, "\ud800", threading.Lock()], ids=type)
def test_encode_runs_once(last, allow_pickle, count):
    value = {"rows": [*rows(count), {"id": -1, "x": last}]}
    if last == 1 or (allow_pickle and last in (len, "\ud800")):
        offband.dumps(value, allow_pickle=allow_pickle)
    else:
        caught = pytest.raises(offband.EncodeError, offband.dumps, value, allow_pickle=allow_pickle)
        assert caught.value.path == ("rows", count, "x")
    assert each_once("encode", count)
    calls.clear()
    offband.explain(value)
    assert each_once("encode", count)


@pytest.mark.parametrize("count", COUNTS)
def test_one_object_is_encoded_for_each_occurrence_and_each_call(count):
    value = [[Hooked(0)] * count, len]
    for turn in 1, 2:
        pytest.raises(offband.EncodeError, offband.dumps, value)
        assert calls == {("encode", 0): turn * count}


def test_a_lazy_value_is_loaded_once_by_a_write_that_fails():
    lazy = offband.view(offband.dumps(rows(3)))
    calls.clear()
    pytest.raises(offband.EncodeError, offband.dumps, [lazy, len])
    assert each_once("encode", 3) and each_once("decode", 3)


@pytest.mark.parametrize("count", [1, 2, 300, 5000])
@pytest.mark.parametrize("state", [None, []], ids=["apart", "shared"])
def test_reduce_runs_once(state, count):
    value = [Reduced(i, state) for i in range(count)]
    blob = offband.dumps(value, allow_pickle=True)
    assert each_once("reduce", count)
    got = offband.loads(blob, allow_pickle=True)
    assert [item.k for item in got] == list(range(count)) and got[0].state is got[-1].state
    calls.clear()
    pytest.raises(offband.EncodeError, offband.dumps, [value, threading.Lock()], allow_pickle=True)
    assert each_once("reduce", count)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("arrays", [0, 200])
@pytest.mark.parametrize("last", [Hooked("unreadable"), offband.Named("numpy.dtype", "nonsense")], ids=type)
def test_decode_runs_once_and_the_error_has_its_path(last, arrays, count):
    value = {
        "w": [np.ones(2000) for _ in range(arrays)],
        "t": (OrderedDict(rows=[*rows(count), {"id": 0, "x": last}]),),
    }
    blob = offband.dumps(value)
    for read in offband.loads, offband.verify:
        calls.clear()
        assert pytest.raises(offband.DecodeError, read, blob).value.path == ("t", 0, "rows", count, "x")
        assert each_once("decode", count)


@pytest.mark.parametrize("count", COUNTS)
def test_a_hook_that_stops_an_iteration_loses_no_row(count):
    kind = type("Stopping", (), {})
    offband.register("test.stopping", kind, encode=lambda obj: 0, decode=lambda stored: next(iter(())))
    pytest.raises(offband.DecodeError, offband.loads, offband.dumps([kind() for _ in range(count)])).match(
        "StopIteration"
    )


def test_no_hook_runs_after_one_has_failed():
    blob = offband.dumps([{Hooked("unreadable"): 1}, Hooked(1)])
    calls.clear()
    error = pytest.raises(offband.DecodeError, offband.loads, blob).value
    assert calls == {("decode", "unreadable"): 1} and error.path == (0,) and type(error.__cause__) is ValueError


def test_a_pickle_that_fails_is_loaded_once_and_has_a_path():
    blob = offband.dumps({"a": [Reduced(0), Reduced("unreadable")]}, allow_pickle=True)
    calls.clear()
    assert pytest.raises(offband.DecodeError, offband.loads, blob, allow_pickle=True).value.path == ("a", 1)
    assert calls == {("restore", 0): 1, ("restore", "unreadable"): 1}


def test_a_read_with_an_unhashable_key_or_a_depth_limit_only_decodes_and_only_once():
    blob = offband.dumps([Hooked(0), {offband.Named("test.unhashable", {"n": 1}): Hooked(2)}])
    for limits in offband.Limits(), offband.Limits(depth=9):
        calls.clear()
        assert [key.name for key in offband.loads(blob, limits=limits)[1]] == ["test.unhashable"]
        assert calls == {("decode", i): 1 for i in range(3)}


def test_an_import_error_in_a_hook_is_not_taken_for_a_missing_extra():
    def needs_library(stored):
        raise ImportError("no such module")

    offband.register("test.importing", type("Importing", (), {}), encode=str, decode=needs_library)
    for read in offband.loads, offband.verify:
        error = pytest.raises(offband.DecodeError, read, forge(named("test.importing", 1))).value
        assert type(error) is offband.DecodeError and "extra" not in str(error)


@pytest.fixture
def restored_collector():
    threshold = gc.get_threshold()
    yield
    gc.enable()
    gc.set_threshold(*threshold)


@pytest.mark.parametrize("enabled", [True, False])
def test_hooks_see_the_collector_as_the_caller_left_it(enabled, restored_collector):
    (gc.enable if enabled else gc.disable)()
    gc.set_threshold(777)
    state = enabled, gc.get_threshold()
    offband.loads(offband.dumps(rows(5000)))
    assert set(collector) == {state} and (gc.isenabled(), gc.get_threshold()) == state


def test_what_another_thread_does_to_the_collector_during_a_read_stays(restored_collector):
    seen = []

    def change():
        seen.append(gc.isenabled())
        gc.disable()
        gc.set_threshold(555)

    class Key(tuple):  # it is hashed in the middle of the read, after its hook has returned
        def __hash__(self):
            thread = threading.Thread(target=change)
            thread.start()
            thread.join()
            return 0

        _fields, _field_defaults, _make = (), {}, classmethod(tuple.__new__)

    offband.register("test.key", Key)
    offband.loads(offband.dumps({offband.Named("test.key", {}): 1}))
    assert seen == [True] and not gc.isenabled() and gc.get_threshold()[0] == 555


def test_overlapping_calls_leave_the_collector_as_it_was():
    before, value = gc.get_threshold(), [(i, [i]) for i in range(5000)]
    threads = [
        threading.Thread(target=lambda: [offband.loads(offband.dumps(value)) for _ in range(10)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert gc.isenabled() and gc.get_threshold() == before
