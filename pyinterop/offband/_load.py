"""Reads a whole blob."""

from collections.abc import Iterable
from types import MethodType
from typing import Any

from msgpack import unpackb
from numpy import frombuffer

from offband._blob import Blob
from offband._decode import Reader, parse_tensor
from offband._errors import DecodeError, LimitError
from offband._exts import no_ext
from offband._format import HEADER_SIZE, parse_header, place_few
from offband._lazy import find_path
from offband._reading import Options
from offband._values import DEFAULT_LIMITS, Array, Buffer, Limits

_DEFAULTS = Options()
_SMALL = 1024


def _tensor_only(blob: Blob, code: int, payload: bytes) -> Array:
    """Is the ext hook for a tree whose only exts are tensors, which needs no Reader. Any other tree fails."""
    number, offset, layout = parse_tensor(code, payload)
    return blob.tensor(number, offset, layout)


def read(blob: Blob, options: Options) -> Any:
    blob.check_metadata()
    if options.verifying:
        blob.check_contents()
    elif blob.header.tree_end - blob.header.metadata < _SMALL and options.limits is DEFAULT_LIMITS:
        try:
            value = unpackb(blob.tree(), ext_hook=MethodType(_tensor_only, blob), strict_map_key=False)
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


def _read_message(data: bytes, tree: bytes, frames: list[Buffer]) -> Any:
    """Reads plain values and tensors that each fill the next frame. Any other blob fails, with any kind of error."""
    sizes: list[int] = []

    def next_tensor(code: int, payload: bytes) -> Array:
        number, offset, layout = parse_tensor(code, payload)
        if number != len(sizes) or offset or layout.order != "C":
            raise NotImplementedError
        sizes.append(layout.nbytes)
        array = frombuffer(frames[number], layout.dtype)
        return array if array.shape == layout.shape else array.reshape(layout.shape)

    value = unpackb(tree, ext_hook=next_tensor, strict_map_key=False)
    # The header and the table are sound if they are what a writer makes of these sizes.
    if not data.startswith(place_few(len(tree), tuple(sizes), (), False)[0]):
        raise NotImplementedError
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
    if type(data) is bytes and len(data) < _SMALL and limits is DEFAULT_LIMITS:
        # Setting up a Blob would take longer than decoding a message.
        header = parse_header(data[:HEADER_SIZE])
        if header.checksums == header.size == len(data):
            tree = data[header.tree : header.tree_end]
            try:
                if not header.buffers and not buffers:
                    return unpackb(tree, ext_hook=no_ext, strict_map_key=False)
                if type(buffers) is list and len(buffers) == header.buffers:
                    return _read_message(data, tree, buffers)
            except Exception:  # the Reader reads it, or says what is wrong
                pass
    if allow_pickle or trusted or limits is not DEFAULT_LIMITS:
        return read(Blob(data, buffers), Options(allow_pickle, trusted, limits))
    return read(Blob(data, buffers), _DEFAULTS)
