"""Package foreign, as the test_foreign modules use it."""

import json
import subprocess
from types import SimpleNamespace

import pytest

import offband

PROGRAM = "pyinterop/tests/go/foreign"


class Refused(Exception):
    """Go returned an error."""


class Foreign:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def ask(self, path, /, **request):
        print(json.dumps({"in": str(path), **request}), file=self.process.stdin, flush=True)
        reply = SimpleNamespace(**json.loads(self.process.stdout.readline()))
        if reply.error:
            raise Refused(reply.error)
        return reply

    def convert(self, path, extension, *part, allow_pickle=False):
        """Has Go write the file, or a part of it, in another format."""
        out = self.folder / f"converted{extension}"
        reply = self.ask(path, out=str(out), path=part, allowpickle=allow_pickle)
        assert reply.verify == ""
        return out

    def load(self, path, *part):
        """What Go reads, by way of a blob."""
        return offband.loads(self.convert(path, ".ofb", *part).read_bytes())

    def is_mapped(self, path, *part):
        return self.ask(path, path=part, locate=True).offset >= 0


@pytest.fixture(scope="module")
def foreign(go_program, tmp_path_factory):
    with subprocess.Popen([go_program(PROGRAM)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as go:
        yield Foreign(go, tmp_path_factory.mktemp("foreign"))
        go.terminate()  # older versions of torch fork workers, which keep the pipe open
