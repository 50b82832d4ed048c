"""Mapping and replacing files."""

import contextlib
import ctypes
import errno
import mmap
import os
import stat
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

_MAP_FIXED = 0x10
_MADV_HUGEPAGE = 14  # a Python that was built on an old system lacks the name
# Without this, Linux refuses a private writable mapping that is larger than its memory.
MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


def map_file(descriptor: int, size: int, offset: int = 0, *, shared: bool = False) -> mmap.mmap:
    """Maps part of a file, copy-on-write unless `shared`."""
    if sys.platform == "win32":
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY, offset=offset)
    # An mmap of a file holds a descriptor for life, so the file is laid over an anonymous one.
    mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    remap(mapping, descriptor, offset, shared=shared)
    return mapping


def remap(mapping: mmap.mmap, descriptor: int, offset: int, *, shared: bool = False) -> None:
    """Puts part of a file at the mapping's address. Not for Windows."""
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    overlay(address, len(mapping), mmap.PROT_READ | mmap.PROT_WRITE, descriptor, offset, shared=shared)


def overlay(address: int, size: int, protection: int, descriptor: int, offset: int, *, shared: bool) -> None:
    """Puts part of a file at addresses that the caller owns."""
    flags = _MAP_FIXED | (mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE | MAP_NORESERVE)
    if _libc().mmap(address, size, protection, flags, descriptor, offset) != address:
        raise OSError(ctypes.get_errno(), f"cannot map {size} bytes: {os.strerror(ctypes.get_errno())}")


def prefer_huge_pages(memory: memoryview) -> None:
    """Asks for what numpy does for its own large arrays. Fresh memory then fills about three times as fast."""
    if sys.platform == "linux":
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        skipped = -address % mmap.PAGESIZE
        _libc().madvise(address + skipped, len(memory) - skipped, _MADV_HUGEPAGE)


@cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mmap.restype = ctypes.c_void_p
    return libc


@contextlib.contextmanager
def replace(path: str) -> Iterator[BinaryIO]:
    """Gives a new file, which takes the place of `path` once it is whole and on disk. A symlink is followed."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".offband-{os.urandom(8).hex()}.tmp")
    try:
        old = os.stat(target)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL, "not a regular file", path)
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    try:
        descriptor, unnamed = _create(folder, temporary, 0o600 if old else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "r+b", buffering=1 << 16) as file:
            yield file
            file.flush()
            if old and sys.platform != "win32":
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            _sync(descriptor)
            if unnamed:
                # Giving a directory descriptor, which an absolute path ignores, makes Python follow the link.
                os.link(f"/proc/self/fd/{descriptor}", temporary, src_dir_fd=descriptor)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(folder)


def _create(folder: str, temporary: str, mode: int) -> tuple[int, bool]:
    """Returns a new file, and whether it has no name yet. Such a file vanishes if the process is killed."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # not every file system has them
            return os.open(folder, os.O_RDWR | os.O_TMPFILE, mode), True
    return os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode), False


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        import fcntl

        with contextlib.suppress(OSError):  # not every file system can
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync_folder(folder: str) -> None:
    if sys.platform == "win32":
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # a folder may be writable and not readable
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
