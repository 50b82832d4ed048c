"""Bombs and false lengths are refused under a real memory cap; honest zeros are not."""

import bz2
import io
import json
import lzma
import os
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import joblib
import lz4.frame
import numpy as np
import pyarrow as pa
import pytest

from foreign_driver import PROGRAM

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA and /proc")
MIB = 1 << 20
CAP = 256 * MIB


@pytest.fixture
def run(go_program):
    def run(path, /, *, capped, **request):
        """Returns Go's error and its peak memory."""
        limit = CAP // 1024 if capped else "unlimited"
        command = ["sh", "-c", f'ulimit -d {limit} && exec "$0"', go_program(PROGRAM)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as go:
            print(json.dumps({"in": str(path), **request}), file=go.stdin, flush=True)
            reply = json.loads(go.stdout.readline())
            with open(f"/proc/{go.pid}/status") as status:
                peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        return reply["error"], peak * 1024

    return run


def npy_header(count):
    out = io.BytesIO()
    np.lib.format.write_array_header_1_0(out, {"descr": "|u1", "fortran_order": False, "shape": (count,)})
    return out.getvalue()


def streams(compress, fill):
    """A pickle of 4 GiB of bytes, in streams that follow each other."""
    return compress(b"\x80\x04\x8e" + struct.pack("<Q", 4 << 30)) + compress(fill * 8 * MIB) * 512 + compress(b".")


def npz(fill, declared):
    """An archive whose member inflates to 2 GiB."""
    z = zlib.compressobj(wbits=-15)
    head = z.compress(npy_header(2 << 30)) + z.flush(zlib.Z_FULL_FLUSH)
    body = z.compress(fill * 8 * MIB) + z.flush(zlib.Z_FULL_FLUSH)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("x.npy", head + body * 256 + z.flush())
        archive.filelist[0].compress_type = zipfile.ZIP_DEFLATED
        archive.filelist[0].file_size = declared
    return out.getvalue()


def with_dictionary(format, at, size):
    data = bytearray(lzma.compress(b"\x80\x04N.", format))
    data[at : at + len(size)] = size
    if format == lzma.FORMAT_XZ:
        data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def laughs():
    """A pickle of a list that holds one list twice, 60 times over."""
    return b"\x80\x02]q\x00" + b"(h\x00h\x00lq\x00" * 60 + b"."


CODECS = {
    "gzip": lambda data: zlib.compress(data, wbits=31),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lz4.frame.compress,
}
BOMBS = {
    **{
        f"{name}-{fill.hex()}": (lambda c=compress, f=fill: streams(c, f), "limit")
        for name, compress in CODECS.items()
        for fill in [b"\0", b"A"]
    },
    "lzma": (lambda: lzma.compress(npy_header(200 * MIB) + b"A" * 200 * MIB, lzma.FORMAT_ALONE, preset=0), "limit"),
    "not-a-pickle": (lambda: CODECS["gzip"](bytes(8 * MIB)) * 512, "zeros"),
    **{
        f"opcodes-{n}": (lambda n=n: CODECS["gzip"](b"\x80\x04(" + b"]" * n * MIB + b"l."), "limit")
        for n in [4, 30, 60]
    },
    "npz": (lambda: npz(b"\0", (2 << 30) + 128), "limit"),
    "npz-understated": (lambda: npz(b"A", 1000), "longer than"),
    "npz-within-the-limit": (lambda: npz(b"A", 500 * MIB), "too few|no memory"),
    "npy-shape": (lambda: npy_header(1 << 40), "too few"),
    "npy-header": (lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "cut short"),
    "safetensors": (lambda: struct.pack("<Q", 99_000_000) + b'{"a"', "declares"),
    "lzma-dictionary": (lambda: with_dictionary(lzma.FORMAT_ALONE, 1, struct.pack("<I", 1 << 30)), "dictionary"),
    "xz-dictionary": (lambda: with_dictionary(lzma.FORMAT_XZ, 16, b"\x26"), "dictionary"),
    "shared-lists": (laughs, "limit"),
}


@pytest.mark.parametrize("name", BOMBS)
@pytest.mark.slow
def test_bombs(run, tmp_path, name):
    make, cause = BOMBS[name]
    path = tmp_path / "bomb"
    path.write_bytes(make())
    for capped in [True, False]:
        error, peak = run(path, capped=capped, out=str(tmp_path / "out.ofb"))
        assert re.search(cause, error.replace(str(tmp_path), ""))
        assert peak < CAP


@pytest.mark.parametrize(
    ("save", "size"),
    [
        (np.savez_compressed, 400 * MIB),
        (lambda path, x: joblib.dump({"arr_0": x}, path, compress=6), 400 * MIB),
        (lambda path, x: joblib.dump({"arr_0": x}, path, compress=("xz", 1)), 100 * MIB),
    ],
)
@pytest.mark.slow
def test_honest_zeros_open_and_take_no_memory(run, tmp_path, save, size):
    x = np.zeros(size, "u1")
    x[::100_003] = 1
    save(tmp_path / "zeros.npz", x)
    error, peak = run(tmp_path / "zeros.npz", capped=False, path=["arr_0"], out=str(tmp_path / "out.npy"))
    assert error == ""
    assert peak < CAP // 2
    assert np.array_equal(np.load(tmp_path / "out.npy", mmap_mode="r"), x)
    os.remove(tmp_path / "out.npy")
