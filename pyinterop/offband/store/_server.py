"""Starts `offband serve`."""

import operator
import os
import subprocess
import weakref

import _offband_command
from offband.store._errors import StoreError
from offband.store._holder import fork_lock

Path = str | os.PathLike[str]
Process = subprocess.Popen[bytes]

_private: weakref.WeakSet[Process] = weakref.WeakSet()


def options(memory: int | str | None, directory: Path | None, disk: int | str | None) -> list[str]:
    flags = [] if directory is None else [f"--directory={os.path.abspath(directory)}"]
    for name, size in ("memory", memory), ("disk", disk):
        if isinstance(size, str):  # such as "2GiB", which the server reads
            flags.append(f"--{name}={size}")
        elif size is not None:
            size = int(size) if isinstance(size, float) else operator.index(size)
            if size <= 0:
                raise StoreError(f"{name} must be a positive number of bytes, not {size}")
            flags.append(f"--{name}={size}")
    return flags


class PrivateServer:
    """A server that ends when this process does, however it does: it reads a pipe that only this process writes."""

    def __init__(self, flags: list[str]) -> None:
        with fork_lock:
            process = _spawn([_command(), "serve", "--until-eof", *flags], subprocess.PIPE)
            _private.add(process)
        self.stop = weakref.finalize(self, _stop, process, os.getpid())
        try:
            self.address = _await_address(process)
        except BaseException:
            self.stop()
            raise


def _stop(process: Process, parent: int) -> None:
    if parent == os.getpid():
        process.terminate()  # a child forked by C code may have the pipe too
        _let_go(process)
        process.wait()


def _let_go(process: Process) -> None:
    assert process.stdin is not None
    process.stdin.close()
    process.poll()


def start_shared(address: str, linger: float, flags: list[str]) -> None:
    """Starts a server that is nobody's child, and ends when it has had no client for `linger` seconds."""
    serve = [_command(), "serve", f"--address={address}", f"--linger={linger:f}s", *flags]
    with fork_lock:
        shell = _spawn(["/bin/sh", "-c", '"$@" &', "sh", *serve], subprocess.DEVNULL)
    with shell:
        _await_address(shell)


def _command() -> str:
    command = os.environ.get("OFFBAND_COMMAND") or _offband_command.PATH
    if not os.access(command, os.X_OK):
        raise StoreError(f"the offband command is missing from {command}: reinstall offband, or set OFFBAND_COMMAND")
    return os.path.abspath(command)


def _spawn(arguments: list[str], stdin: int) -> Process:
    # In a process group of its own, Ctrl-C at the terminal does not reach it.
    return subprocess.Popen(
        arguments, bufsize=0, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    )


def _await_address(process: Process) -> str:
    assert process.stdout is not None
    with process.stdout as output:
        line = output.readline()
        if line.startswith((b"@", b"/")):
            return os.fsdecode(line[:-1])
        message = (line + output.read()).decode(errors="replace").strip().removeprefix("offband: ")
    raise StoreError(message or "the store's server ended as it started")


def _disown() -> None:
    for process in list(_private):
        _let_go(process)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
