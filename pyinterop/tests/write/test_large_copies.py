"""Huge arrays are moved within their padding, to where they are copied quickly."""

import io

import numpy as np
import pytest

import offband
from offband._bytes._format import HUGE
from offband._write._encode import plan
from same import assert_same


@pytest.mark.parametrize("checksums", [False, True])
@pytest.mark.parametrize("size", [HUGE - 1, HUGE + 1])
def test_no_huge_array_lands_just_past_its_source(size, checksums):
    memory, layouts = (np.arange(size + 4096) % 251).astype("u1"), set()
    memory_for_blobs = np.empty(2 * size + 80_000, "u1")
    for start in range(0, 4096, 256):
        value = [b"a" * 70_000, memory[start:][:size], np.ones(3), memory[:size][::-1]]
        blob = plan(value, checksums=checksums)
        room = memory_for_blobs[: blob.size]
        room[:] = 255
        blob.write_into(room, any_layout=True)
        offband.verify(room.data)
        back = offband.loads(room)
        assert np.array_equal(back[1], value[1])
        layouts.add(back[1].ctypes.data - room.ctypes.data)
        assert size < HUGE or not 32 <= (back[1].ctypes.data - value[1].ctypes.data) % 4096 < 320
    assert len(layouts) == (1 if size < HUGE else 2)
    file = io.BytesIO()
    offband.dump(value, file, checksums=checksums)
    assert file.getvalue() == offband.dumps(value, checksums=checksums)
    assert_same(value, offband.loads(file.getvalue()))
