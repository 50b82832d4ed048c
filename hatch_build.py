"""Builds the `offband` command into the wheel.

GOOS and GOARCH choose another platform. The command is static, so one Linux wheel serves glibc and musl alike.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "_offband_command"
LINUX_MACHINES = {"amd64": "x86_64", "386": "i686", "arm64": "aarch64", "ppc64le": "ppc64le", "s390x": "s390x"}
PLATFORMS = {
    **{("linux", go): f"manylinux_2_17_{name}.musllinux_1_1_{name}" for go, name in LINUX_MACHINES.items()},
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
    ("windows", "amd64"): "win_amd64",
    ("windows", "arm64"): "win_arm64",
}


class CommandHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise RuntimeError("building offband from source needs Go on the PATH: see https://go.dev/dl")
        system, machine = self._go("env", "GOOS", "GOARCH").split()
        name = "offband.exe" if system == "windows" else "offband"
        self._scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        command = (Path(self.root, "pyinterop", PACKAGE) if editable else Path(self._scratch.name)) / name
        linker = f"-ldflags=-s -w -X main.version={self.metadata.version}"
        self._go("build", "-trimpath", "-buildvcs=false", linker, "-o", str(command), "./cmd/offband")
        if editable:
            return
        build_data["force_include"][str(command)] = f"{PACKAGE}/{name}"
        build_data["pure_python"] = False
        if platform := PLATFORMS.get((system, machine)):
            build_data["tag"] = f"py3-none-{platform}"
        else:
            build_data["infer_tag"] = True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _go(self, *arguments: str) -> str:
        environment = {**os.environ, "CGO_ENABLED": "0"}
        return subprocess.check_output(["go", *arguments], cwd=self.root, env=environment, text=True)
