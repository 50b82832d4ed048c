"""Under a cap on memory, each way to read an input that asks for much gives its value or names the limit."""

import os
import subprocess
import sys

import pytest

import bombs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")

# 256 MiB of memory. The cap on processor time only ends a runaway.
CAPS = 'ulimit -d 262144 && ulimit -t 30 && exec "$@"'
# Both libraries otherwise reserve more than the cap, without using it.
FRUGAL = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
PYTHON = """
import sys, offband
try:
    offband.load(sys.argv[1])
except offband.LimitError as error:
    sys.exit(str(error))
except BaseException as error:
    print(repr(error), file=sys.stderr)
    sys.exit(2)
"""

WHOLE = "any verify python cat .ofb .pkl"
# For each input: the limit, the readers that must refuse it, and those that read it by sharing or skipping its parts.
CASES = {
    bombs.nested_lists: ("depth", f"{WHOLE} typed", ""),
    bombs.nested_maps: ("depth", WHOLE, ""),
    bombs.nested_names: ("depth", f"{WHOLE} typed", ""),
    bombs.nested_descriptors: ("depth", f"{WHOLE} typed", ""),
    bombs.nested_packed_rows: ("depth", f"{WHOLE} typed", ""),
    bombs.rank: ("rank", f"{WHOLE} .npy", ""),
    bombs.rows_of_many_names: ("expansion", WHOLE, ""),
    bombs.rows_of_many_records: ("expansion", WHOLE, ""),
    bombs.dictionary_of_text: ("expansion", "cat .ofb .pkl", "any verify python"),
    bombs.dictionary_of_bytes: ("expansion", "any verify cat .ofb .pkl", "python"),
    bombs.dictionary_of_integers: ("expansion", WHOLE, ""),
    bombs.dictionary_of_decimals: ("expansion", WHOLE, ""),
    bombs.dictionary_of_keys: ("expansion", WHOLE, ""),
    bombs.long_record_key: ("expansion", "cat .ofb .pkl", "any verify python"),
    bombs.empty_rows: ("expansion", "typed cat", "any verify python .ofb .npy"),
    bombs.empty_items: ("expansion", "typed cat", "any verify python .ofb .npy"),
    bombs.empty_object_rows: ("expansion", "cat", "any verify python .ofb .npy"),
    bombs.frame_of_no_columns: ("expansion", "rows cat", "any verify python .ofb .arrow"),
    bombs.frame_of_no_rows: ("expansion", "rows cat .arrow", "any verify python .ofb"),
    bombs.sparse_series: ("expansion", "rows cat .arrow", "any verify python .ofb"),
    bombs.shared_tensor: ("expansion", "cat .npz .safetensors", "any verify python .ofb .pkl"),
    bombs.overlapping_tensors: ("expansion", "cat .ofb .pkl .npz .safetensors", "any verify python"),
    bombs.shared_sparse_matrix: ("expansion", "verify python cat .ofb", "any"),
    bombs.arrow_nulls: ("expansion", "rows cat", "verify python .arrow"),
    bombs.arrow_dictionary: ("expansion", "rows cat", "verify python .arrow"),
    bombs.arrow_batches_of_one_dictionary: (None, "", "rows verify python cat .arrow"),
    bombs.arrow_views: ("expansion", "rows cat python", "verify .arrow"),
    bombs.arrow_nested_views: ("expansion", "python", "verify cat"),
    bombs.arrow_compressed: ("expansion", "rows verify python cat .ofb .arrow", "any"),
    bombs.shared_arrow_stream: ("expansion", "verify python cat .ofb .pkl", "any"),
    bombs.pickle_nested: ("depth", "any typed verify cat .ofb .pkl", ""),
    bombs.pickle_shared_lists: ("expansion", "typed cat .ofb .pkl", "any verify"),
    bombs.pickle_shared_keys: ("expansion", "any typed verify cat .ofb .pkl", ""),
    bombs.pickle_shared_text: ("expansion", "cat .ofb .pkl", "any verify"),
    bombs.pickle_compressed: ("expansion", "any typed verify cat .ofb .pkl", ""),
}


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
@pytest.mark.slow
def test_bomb(make, go_program, command, tmp_path):
    path = tmp_path / "in"
    path.write_bytes(make())

    def run(reader):
        if reader == "python":
            line = [sys.executable, "-c", PYTHON, path]
        elif reader == "cat":
            line = [command, "cat", path]
        elif reader.startswith("."):
            line = [command, "convert", path, tmp_path / f"out{reader}"]
        else:
            line = [go_program("pyinterop/tests/go/files"), reader, path]
        line = ["sh", "-c", CAPS, "sh", *line]
        return subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | FRUGAL)

    limit, refusing, reading = CASES[make]
    for reader in refusing.split():
        done = run(reader)
        assert done.returncode == 1, (reader, done.stderr[:500])
        assert f"{limit} limit".encode() in done.stderr, reader
    assert os.listdir(tmp_path) == ["in"]
    for reader in reading.split():
        done = run(reader)
        assert done.returncode == 0, (reader, done.stderr[:500])
