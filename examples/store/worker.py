"""Scores one shard of the Go service's batch: worker.py ADDRESS SHARD SHARDS."""

import sys

import numpy as np

import offband

shard, shards = int(sys.argv[2]), int(sys.argv[3])

with offband.Store(sys.argv[1]) as store:
    batch = store.get("batch", timeout=60)  # views of the memory that Go wrote
    total = len(batch["features"])
    rows = slice(total * shard // shards, total * (shard + 1) // shards)
    features, customers = batch["features"][rows], batch["customers"].iloc[rows]

    with store.create(len(features), np.float32, name=f"scores/{shard}") as draft:
        scores = np.matmul(features, batch["weights"], out=draft.value)  # computed in shared memory

    summary = customers.assign(mean=scores.astype(float)).groupby("region", as_index=False)["mean"].mean()
    store.put(summary, f"summary/{shard}")
