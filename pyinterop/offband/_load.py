"""Reads a whole blob."""

from collections.abc import Iterable
from types import MethodType
from typing import Any

from msgpack import unpackb

from offband._blob import Blob
from offband._decode import Reader, no_ext, tensor_only
from offband._errors import DecodeError, LimitError
from offband._format import HEADER_SIZE, parse_header
from offband._lazy import find_path
from offband._values import Buffer, Limits, Options

DEFAULT_LIMITS = Limits()
_DEFAULTS = Options(limits=DEFAULT_LIMITS)
_SMALL_TREE = 1024


def read(blob: Blob, options: Options) -> Any:
    blob.check_metadata()
    if options.verifying:
        blob.check_contents()
    elif blob.header.tree_end - blob.header.tree < _SMALL_TREE and options.limits is DEFAULT_LIMITS:
        try:
            value = unpackb(blob.tree(), ext_hook=MethodType(tensor_only, blob), strict_map_key=False)
        except Exception:  # the Reader reads it, or says what is wrong
            pass
        else:
            blob.check_frames()
            return value
    reader = Reader(blob, options, not options.verifying)
    try:
        value = reader.run(reader.unpack, blob.tree())
    except LimitError:
        raise
    except DecodeError as error:
        error.path = find_path(blob, options)
        raise
    blob.check_frames()
    return value


def loads(
    data: Buffer,
    *,
    buffers: Iterable[Buffer] | None = None,
    allow_pickle: bool = False,
    trusted: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Any:
    """Returns the value of a blob. Its arrays are views of `data` or `buffers`, writable if those are.

    `buffers` are those that `dumps` gave to its callback. With `allow_pickle`, embedded pickles are loaded, which can
    run any code. `trusted` skips the checks that read all of an Arrow table or sparse matrix; bad data can then crash
    the process.
    """
    if type(data) is bytes and len(data) < _SMALL_TREE and not buffers and limits is DEFAULT_LIMITS:
        # Setting up a Blob would take longer than decoding a few scalars.
        header = parse_header(data[:HEADER_SIZE])
        if not header.buffers and header.checksums == header.size == len(data):
            try:
                return unpackb(data[header.tree : header.tree_end], ext_hook=no_ext, strict_map_key=False)
            except Exception:  # the Reader reads it, or says what is wrong
                pass
    if allow_pickle or trusted or limits is not DEFAULT_LIMITS:
        return read(Blob(data, buffers), Options(allow_pickle, trusted, limits))
    return read(Blob(data, buffers), _DEFAULTS)
