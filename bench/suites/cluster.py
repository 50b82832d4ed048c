"""One array read by every worker of a real Dask cluster, beside `scatter(broadcast=True)`.

It makes network namespaces, and Dask looks for its address over the network, so run it under scripts/offline.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offband.dask import StorePlugin, share
from suites import harness
from suites.harness import Row

sys.path.append(str(Path(__file__).parents[2] / "pyinterop" / "tests" / "helpers"))

from cluster_support import hold_and_sum, is_offline, let_go, on_each, one_host, proportional_memory, two_hosts
from store_support import until

GIB = 1 << 30
WORKERS = 4
PEER = "scatter(broadcast=True)"


def measure(client, x, send, read):
    """Returns the seconds until every worker has summed the array, and how far their PSS has grown by then."""
    memory, start = proportional_memory(client), time.perf_counter()
    sent = send(x)
    sums = on_each(client, read, sent)
    seconds = time.perf_counter() - start
    assert sums == [len(x)] * WORKERS
    return seconds, (proportional_memory(client) - memory) / GIB, sent


def compare(client, case, hosts):
    client.register_plugin(StorePlugin(linger=1))
    ours = lambda x: share(client, x), hold_and_sum
    theirs = lambda x: client.scatter(x, broadcast=True, hash=False), np.sum
    for contestant in ours, theirs:  # so that imports and connections are not counted
        measure(client, np.ones(1000), *contestant)
    x, idle = np.ones(GIB // 8), proportional_memory(client)
    our_time, our_memory, shared = measure(client, x, *ours)
    client.run(let_go)
    shared.release()
    until(lambda: proportional_memory(client) < idle + GIB / 20)  # a store keeps free pages for a while
    their_time, their_memory, _ = measure(client, x, *theirs)
    # The goal is at most 1.2 GiB a host. Ours is under 1 GiB a host as the store's server has a share of each page.
    target = round(their_memory / 1.2 / hosts, 2)
    yield Row("Dask, workers' memory (PSS)", case, our_memory, PEER, their_memory, target, "GiB")
    yield Row("Dask, send and sum", case, our_time, PEER, their_time)


def run() -> Iterator[Row]:
    if not is_offline():
        raise RuntimeError("run this suite under scripts/offline")
    if harness.only in (case := "1 GiB, 4 workers on one host"):
        with one_host(WORKERS) as client:
            yield from compare(client, case, 1)
    if harness.only in (case := "1 GiB, 4 workers on two hosts"):
        with two_hosts(2, 2) as (client, _):
            yield from compare(client, case, 2)
