"""Installs what is committed, each way that a user can, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from places import ROOT

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

MODULE = "github.com/offband-format/offband"

USE = """
import json, subprocess, sys
import numpy as np
import offband

assert sys.prefix in offband.__file__
offband.dump({"x": np.arange(3.0), "when": (1, 2)}, "x.ofb")
assert offband.load("x.ofb")["x"].sum() == 3
assert json.loads(subprocess.check_output(["offband", "cat", "x.ofb"])) == {"x": [0, 1, 2], "when": [1, 2]}
with offband.Store() as store:
    assert store.get(store.put(np.ones(1 << 20))).sum() == 1 << 20
for extra in "arrow", "pandas", "polars":
    try:
        offband.load(f"{sys.argv[1]}/python-{extra}.ofb")
    except offband.Error as error:
        assert "offband's extra '" in str(error), error
    else:
        raise AssertionError(f"{extra} is installed")
"""

PROGRAM = f"""
package main

import (
	"fmt"

	"{MODULE}"
	"{MODULE}/store"
)

func must[T any](x T, err error) T {{
	if err != nil {{
		panic(err)
	}}
	return x
}}

func main() {{
	must(0, offband.WriteFile("x.ofb", map[string][]float64{{"x": {{1, 2}}}}))
	server := must(store.Serve(store.Config{{}}))
	defer server.Close()
	client := must(store.Dial(server.Address()))
	id := must(client.Put(must(offband.Open("x.ofb")).Root()))
	fmt.Print(must(must(client.Get(id)).Root().Get("x", 1).Float()))
}}
"""


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OFFBAND", "PYTHON"))}
    return subprocess.check_output(command, cwd=cwd, env=inherited | environment, text=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(clone, tmp_path_factory):
    """An sdist, and a wheel made from that."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=clone)
    return folder


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_the_package_works_with_only_numpy_and_msgpack_and_no_go(source, clone, built, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / "bin"
    assert not shutil.which("go", path=scripts)
    requirement = f"git+{clone.as_uri()}" if source == "git" else next(built.glob(source))
    path = str(scripts) if source == "*.whl" else os.environ["PATH"]
    run(scripts / "python", "-m", "pip", "install", "--quiet", requirement, cwd=tmp_path, PATH=path)
    run(scripts / "python", "-c", USE, ROOT / "testdata" / "valid", cwd=tmp_path, PATH=str(scripts))


def test_go_gets_the_module_and_the_command_from_git(clone, tmp_path):
    from_clone = {
        "GOPRIVATE": MODULE,
        "GOBIN": str(tmp_path),
        "CGO_ENABLED": "0",
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{clone.as_uri()}.insteadOf",
        "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
    }
    commit = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    (tmp_path / "main.go").write_text(PROGRAM)
    run("go", "mod", "init", "example.com/user", cwd=tmp_path)
    run("go", "get", f"{MODULE}@{commit}", f"{MODULE}/store@{commit}", cwd=tmp_path, **from_clone)
    assert run("go", "run", ".", cwd=tmp_path, **from_clone) == "2"
    assert "arrow" not in run("go", "list", "-deps", cwd=tmp_path, **from_clone)

    run("go", "install", f"{MODULE}/cmd/offband@{commit}", cwd=tmp_path, **from_clone)
    run(tmp_path / "offband", "verify", "x.ofb", cwd=tmp_path)
