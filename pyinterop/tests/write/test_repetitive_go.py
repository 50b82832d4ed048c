"""What Go writes by default, Python and the command read by default."""

import subprocess

import pytest

import offband


@pytest.mark.slow
def test_deep_rows_of_one_byte(go_program, command, tmp_path):
    path = tmp_path / "rows.ofb"
    subprocess.run([go_program("pyinterop/tests/go/repetitive"), path], check=True)
    rows = offband.load(path)
    assert len(rows) == 400_000
    assert rows[-1] == {"A": {"B": {"C": {"D": {"E": True}}}}}
    for arguments in [("verify", path), ("cat", path), ("convert", path, tmp_path / "again.ofb")]:
        subprocess.run([command, *arguments], check=True, stdout=subprocess.DEVNULL)
