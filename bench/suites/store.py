"""The store beside Ray's, each with a server of its own in another process.

Ray looks for its address and its cloud over the network, so run this where there is only a loopback interface.
"""

import contextlib
import multiprocessing
import statistics
import time
from collections.abc import Iterator

import numpy as np
import ray

import offband
from suites import go, harness
from suites.harness import Row, race
from suites.workloads import workloads

GIB = 1 << 30
FLOATS = GIB // 8
FRESH_PUTS = 3
MEMORY = 6 * GIB  # so that neither store spills
PAGE = 512  # floats


def first_pass(x):
    """Returns the time to read one element of every page."""
    start = time.perf_counter()
    total = x[::PAGE].sum()
    elapsed = time.perf_counter() - start
    assert total == np.arange(0, FLOATS, PAGE).sum()
    return elapsed


def first_pass_of(ref):
    return first_pass(ref.get())


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def wake_free_memory():
    """A virtual machine's host takes back free memory, and whoever touches it next would be timed for that."""
    np.ones(2 * FLOATS)


def check_large(x):
    assert x.shape == (FLOATS,)
    assert x[-1] == FLOATS - 1


def small(store):
    message = workloads(scale=0.001)["message"]

    def ours():  # Ray frees its object when the ref is dropped
        return store.get(store.put(message), delete=True)

    def check(got):
        assert got["opts"] == message["opts"]
        assert np.array_equal(got["x"], message["x"])

    times = race({"offband": ours, "ray": lambda: ray.get(ray.put(message))}, check, seconds=1)
    yield Row("store", "put and get of message", times["offband"], "ray", times["ray"], 10)


def large(store):
    x = np.arange(FLOATS, dtype="f8")
    ours, theirs = [], []
    for _ in range(FRESH_PUTS):
        for puts, put in (ours, store.put), (theirs, ray.put):
            wake_free_memory()
            puts.append(timed(lambda put=put: put(x)))
    medians = [statistics.median(seconds for seconds, _ in puts) for puts in (ours, theirs)]
    yield Row("store", "1 GiB put into fresh memory", medians[0], "ray", medians[1], 4)
    ours, theirs = [ref for _, ref in ours], [ref for _, ref in theirs]

    times = race({"offband": lambda: store.get(ours[0]), "ray": lambda: ray.get(theirs[0])}, check_large)
    yield Row("store", "get of 1 GiB", times["offband"], "ray", times["ray"], 8)

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        mine = statistics.median(pool.map(first_pass_of, ours))
    task = ray.remote(first_pass)
    peer = statistics.median(ray.get(task.remote(theirs[i])) for i in range(FRESH_PUTS))
    yield Row("store", "first pass over 1 GiB in another process", mine, "ray", peer, 5)

    samples = {"offband": [], "ray": []}
    for _ in range(7):
        theirs.clear()
        time.sleep(0.3)  # Ray frees in the background
        while ours:
            store.delete(ours.pop())
        for name, refs, put in ("offband", ours, store.put), ("ray", theirs, ray.put):
            start = time.perf_counter()
            refs.append(put(x))
            samples[name].append(time.perf_counter() - start)
    check_large(store.get(ours[0]))
    check_large(ray.get(theirs[0]))
    assert store.stats().spills == 0
    medians = [statistics.median(times) for times in samples.values()]
    yield Row("store", "1 GiB put into reused memory", medians[0], "ray", medians[1], 1)


def crowded():
    def contestant(store, count):
        refs, place = [store.put(i) for i in range(count)], 0

        def replace_one():
            nonlocal place
            place = (place + 7919) % count
            value = store.get(refs[place], delete=True)
            refs[place] = store.put(place)
            return value - place

        return replace_one

    def check(difference):
        assert difference == 0

    with offband.Store() as few, offband.Store() as many:
        times = race({"few": contestant(few, 1000), "many": contestant(many, 1_000_000)}, check, seconds=1)
    yield Row("store", "put and get among a million objects", times["many"], "offband among 1,000", times["few"], 0.8)


GO_CASES = {
    "put and get of message": {"message": ""},
    "get of 1 GiB": {"borrow-1GiB": ", by Borrow", "get-1GiB": ", by Get"},
    "1 GiB put into fresh memory": {"put-1GiB-fresh": ""},
    "1 GiB put into reused memory": {"put-1GiB-reused": ""},
    "first pass over 1 GiB in another process": {"first-pass-1GiB": ""},
    "start to first put": {"start": ""},
}


def run() -> Iterator[Row]:
    rows = list(from_python())
    yield from rows
    times = go.measure("^BenchmarkStore$/^(message|.*1GiB.*|start)$", passes=1)
    for row in rows:
        for case, how in GO_CASES.get(row.case, {}).items():
            ours = times["Store", case]["offband"]
            yield Row("store, from Go", row.case + how, ours, "offband from Python", row.ours, 1)


def from_python() -> Iterator[Row]:
    def start_ours():
        store = stack.enter_context(offband.Store(memory=MEMORY))
        return store, store.put(1)

    def start_theirs():
        ray.init(
            address="local", num_cpus=1, object_store_memory=MEMORY, include_dashboard=False, logging_level="ERROR"
        )
        return ray.put(1)

    if any(harness.only in cases for cases in ("start", "message", "1 GiB")):
        with contextlib.ExitStack() as stack:
            stack.callback(ray.shutdown)
            offband.Store  # noqa: B018 - imported before the clock starts, as Ray is
            mine, (store, ours) = timed(start_ours)
            peer, theirs = timed(start_theirs)
            assert store.get(ours) == ray.get(theirs) == 1
            yield Row("store", "start to first put", mine, "ray", peer, 20)
            if harness.only in "message":
                yield from small(store)
            if harness.only in "1 GiB":
                yield from large(store)
    if harness.only in "million":
        yield from crowded()
