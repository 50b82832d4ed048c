"""Reads a whole blob."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgpack import packb
from numpy import frombuffer, ndarray

from offband import _plain
from offband._blob import Blob
from offband._decode import Reader, parse_tensor
from offband._dtypes import DType, Layout
from offband._errors import DecodeError, LimitError
from offband._format import HEADER_SIZE, TENSOR_EXT, parse_header
from offband._lazy import find_path
from offband._reading import Options
from offband._values import DEFAULT_LIMITS, Buffer, Limits

_DEFAULTS = Options()
_REMEMBERED = 4096


def _starts(numbers: range) -> list[bytes]:
    """Returns how the payload of a tensor ext starts, for the tensor at the start of each buffer."""
    return [b"\x95%b\0" % packb(number) for number in numbers]


_FIRST_STARTS = _starts(range(1024))

_dense: dict[bytes, tuple[int, tuple[int, ...], DType, DType, int, bool]] = {}
"""By the rest of the payload: the tensor's size, shape and dtype; then the dtype and number of the rows that numpy's
`frombuffer` should find in its bytes, and whether these give it its shape."""


def _remember(rest: bytes, layout: Layout) -> None:
    dtype, shape = layout.dtype, layout.shape
    if layout.order != "C" or dtype.names is not None or not dtype.itemsize:  # a record's names can be changed in place
        return
    if len(_dense) >= _REMEMBERED:
        _dense.clear()
    if 0 < len(shape) < 32 and layout.nbytes and layout.nbytes // shape[0] < 2**31:
        _dense[rest] = layout.nbytes, shape, dtype, np.dtype((dtype, shape[1:])), shape[0], True
    else:
        _dense[rest] = layout.nbytes, shape, dtype, dtype, math.prod(shape), False


class _WholeReader(Reader):
    """Reads a blob whose buffer table has been checked.

    Writers give each new array the next buffer. Such a tensor needs no parsing, and cannot be one that was seen before.
    """

    __slots__ = ("starts",)
    starts: list[bytes]

    def _ext(self, code: int, data: bytes) -> Any:
        if code != TENSOR_EXT:
            return Reader._ext(self, code, data)
        blob = self.blob
        number = blob.unused
        rest = data.removeprefix(self.starts[number])
        try:
            size, shape, dtype, row, rows, shaped = _dense[rest]
            if size == blob.sizes[number] and rest is not data:
                offset = blob.offsets[number]
                if offset:
                    array = ndarray(shape, dtype, blob.memory(), offset)
                else:
                    array = frombuffer(blob.frames[number], row)  # type: ignore[index]
                    if not shaped or len(array) != rows:
                        array = array.reshape(shape)
                blob.filled[number] = array
                blob.unused = number + 1
                return array
        except (LookupError, TypeError, ValueError, BufferError):  # the general way reads it, or says what is wrong
            pass
        number, offset, layout = parse_tensor(data)
        tensor = blob.tensor(number, offset, layout)
        if data.startswith(self.starts[number]):
            _remember(data.removeprefix(self.starts[number]), layout)
        return tensor


def read(blob: Blob, options: Options, mapped: bool = False) -> Any:
    """Returns the blob's value. Every checksum is read, but for those of the arrays of a `mapped` blob."""
    count = blob.header.buffers
    if count and not blob.offsets:
        blob.check_table()
    reader = _WholeReader(blob, options)
    reader.starts = _FIRST_STARTS
    if count >= len(_FIRST_STARTS):
        reader.starts = _FIRST_STARTS + _starts(range(len(_FIRST_STARTS), count + 1))
    try:
        if blob.checksums and not mapped:
            blob.check_buffers()
        if options.verifying:
            blob.check_padding()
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

    `buffers` are those that `dumps` gave to its callback. If the blob has checksums, all are checked. With
    `allow_pickle`, embedded pickles are loaded, which can run any code. `trusted` skips the checks that read all of an
    Arrow table or sparse matrix; bad data can then crash the process.
    """
    if type(data) is bytes and not buffers and len(data) < _plain.SMALL and limits is DEFAULT_LIMITS:
        # Setting up a reader would take longer than decoding a plain message.
        header = parse_header(data[:HEADER_SIZE])
        if header.checksums == header.size == len(data) and not header.buffers:
            try:
                return _plain.unpack(data[header.tree : header.tree_end])
            except ValueError:
                pass
    if allow_pickle or trusted or limits is not DEFAULT_LIMITS:
        return read(Blob(data, buffers), Options(allow_pickle, trusted, limits))
    return read(Blob(data, buffers), _DEFAULTS)
