"""Blobs through a real local Ray's object store."""

import os
import subprocess
import sys

import numpy as np
import pytest

import offband
import pool_tasks as tasks
from cluster_support import is_offline
from same import assert_same
from store_support import MIB

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not is_offline(), reason="Ray is started only without a network: use scripts/offline"),
]
ray = pytest.importorskip("ray")

import offband.ray  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        ray.init(
            "local", num_cpus=1, object_store_memory=200 * MIB, include_dashboard=False, _node_ip_address="127.0.0.1"
        )
    yield
    ray.shutdown()


def in_task(function, *arguments):
    return ray.get(ray.remote(function).remote(*arguments))


def check_is_rays_memory(place):
    """Checks that an array lies in the object store's file, and returns where."""
    name, inode, offset = place
    assert "plasma" in name
    assert offset % 64 == 0
    return inode, offset


def test_a_task_reads_a_blob_written_by_go(go_program, tmp_path):
    subprocess.run([go_program("pyinterop/tests/go/model"), tmp_path / "model.ofb"], check=True)

    def look(model):
        weights = model.pop("weights")
        return model, np.array_equal(weights, np.arange(MIB, dtype="f4")), tasks.place_of(weights)

    for blob in tmp_path / "model.ofb", (tmp_path / "model.ofb").read_bytes():
        ref = offband.ray.put_blob(blob)
        rest, right, place = in_task(look, ref)
        assert rest == {"name": "written by Go", "labels": ["cat", "dog"]}
        assert right
        assert check_is_rays_memory(place) == check_is_rays_memory(tasks.place_of(ray.get(ref)["weights"]))


def test_every_process_reads_the_same_bytes_in_place():
    x = np.arange(MIB).reshape(1024, -1)
    value = {"plain": x, "fortran": (x + 1).T, "strided": x[::2, ::2], "times": x.astype("M8[s]")}
    ref = offband.ray.put(value)
    here, there = ray.get(ref), in_task(lambda got: {key: tasks.place_of(got[key]) for key in got}, ref)
    for key in value:
        assert np.array_equal(here[key], value[key])
        assert check_is_rays_memory(there[key]) == check_is_rays_memory(tasks.place_of(here[key]))
        assert not here[key].flags.writeable


def test_a_wrapped_result_is_read_in_place_and_outlives_its_ref():
    x = in_task(lambda: offband.ray.wrap({"x": np.ones(MIB)}))["x"]
    check_is_rays_memory(tasks.place_of(x))
    for _ in range(60):
        ray.put(np.zeros(MIB))
    assert x.sum() == MIB


def test_small_values_and_tables():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": np.arange(1e5), "s": "text"})
    for value in None, (1, "a", {2.5}), [np.ones((0, 3)), np.arange(3, dtype="i1"), np.ones(3)], frame:
        assert_same(in_task(lambda got: offband.ray.wrap(got), offband.ray.put(value)), value)


def test_pickles_need_permission():
    with pytest.raises(offband.EncodeError):
        offband.ray.put(tasks.Box())
    assert in_task(lambda box: box.n, offband.ray.put(tasks.Box(n=1), allow_pickle=True)) == 1
    blob = offband.dumps(tasks.Box(n=2), allow_pickle=True)
    assert ray.get(offband.ray.put_blob(blob, allow_pickle=True)).n == 2
    with pytest.raises(ray.exceptions.RayError, match="allow_pickle"):
        ray.get(offband.ray.put_blob(blob))


def test_what_is_no_blob_is_refused_at_once(tmp_path):
    (tmp_path / "empty").touch()
    for blob in b"junk" * 100, offband.dumps(np.ones(100))[:-64], tmp_path / "empty":
        with pytest.raises(offband.DecodeError):
            offband.ray.put_blob(blob)


def test_a_damaged_file_is_refused_at_once(tmp_path):
    offband.dump(np.ones(1000), tmp_path / "x.ofb")
    damaged = bytearray((tmp_path / "x.ofb").read_bytes())
    damaged[-1000] ^= 1
    (tmp_path / "x.ofb").write_bytes(damaged)
    for blob in damaged, tmp_path / "x.ofb":
        with pytest.raises(offband.DecodeError, match="checksum"):
            offband.ray.put_blob(blob)
