"""Talks to the Go program in go/pickles."""

import importlib.util
import struct
import subprocess

import pytest

from places import ROOT

_spec = importlib.util.spec_from_file_location("samples", ROOT / "pickle5/testdata/samples.py")
samples = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(samples)


class RefusedError(Exception):
    pass


@pytest.fixture(scope="module")
def go(go_program):
    """A function that sends a verb, a pickle and its buffers, and returns the parts of the reply."""
    program = go_program("./pyinterop/tests/go/pickles")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def number():
            return struct.unpack("<Q", process.stdout.read(8))[0]

        def ask(verb, *parts):
            parts = [verb.encode(), *map(bytes, parts)]
            process.stdin.write(struct.pack("<Q", len(parts)))
            process.stdin.writelines(struct.pack("<Q", len(part)) + part for part in parts)
            process.stdin.flush()
            error, *results = [bytearray(process.stdout.read(number())) for _ in range(number())]
            if error:
                raise RefusedError(error.decode())
            return results

        yield ask
