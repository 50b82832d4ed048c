"""Reads a whole blob."""

from collections.abc import Iterable
from typing import Any

from offband._blob import Blob
from offband._decode import Reader
from offband._errors import DecodeError, LimitError
from offband._lazy import find_path
from offband._values import Buffer, Limits, Options

DEFAULT_LIMITS = Limits()
_DEFAULTS = Options()


def read(blob: Blob, options: Options) -> Any:
    blob.check_metadata()
    if options.verifying:
        blob.check_contents()
    reader = Reader(blob, options, not options.verifying)
    try:
        return reader.run(reader.unpack, blob.tree)
    except LimitError:
        raise
    except DecodeError as error:
        error.path = find_path(blob, options)
        raise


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
    if allow_pickle or trusted or limits is not DEFAULT_LIMITS:
        return read(Blob(data, buffers), Options(allow_pickle, trusted, limits))
    return read(Blob(data, buffers), _DEFAULTS)
