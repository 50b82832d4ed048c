"""Finds exts of our types that the caller's own data brought in."""

import re
from collections import deque
from functools import partial
from typing import Any

import msgpack
import numpy as np

from offband._dtypes import UINT8
from offband._exts import RESERVED, unpacker
from offband._format import COLUMNS_EXT, NAME_EXT, TENSOR_EXT

# This finds every head of an ext of our types, and some bytes that only look like one.
_find_heads = re.compile(rb"[\xc7-\xc9\xd4-\xd8](?=[NTC]|.[NTC]|..[NTC]|....[NTC])", re.DOTALL).findall
_IS_MARKER = bytes(0xC7 <= byte <= 0xC9 or 0xD4 <= byte <= 0xD8 for byte in range(256))
_SHORT = 4096
_BLOCK = 1 << 20


def has_strays(packed: bytes, ours: int) -> bool:
    """Reports whether a run of MessagePack values holds more exts of our types than we put there.

    The packer writes a caller's msgpack.ExtType without telling anybody, so a quick search counts what may be such
    exts. Only if it finds too many is the data decoded.
    """
    if len(packed) < _SHORT:
        if packed.translate(_IS_MARKER).count(1) <= ours or len(_find_heads(packed)) <= ours:
            return False
    elif _count_suspects(packed) <= ours:
        return False
    codes: list[int] = []
    deque(unpacker(packed, ext_hook=lambda code, _: codes.append(code), object_pairs_hook=len, raw=True), 0)
    return sum(map(codes.count, RESERVED)) > ours


def _count_suspects(packed: bytes) -> int:
    """Returns at least the number of exts of our types. Bytes that only look like one must seldom pass for ours."""
    data = np.frombuffer(packed, UINT8)
    byte = partial(data.take, mode="clip")
    blocks = ((start, data[start : start + _BLOCK]) for start in range(0, len(data), _BLOCK))
    at = np.concatenate(
        [start + np.flatnonzero((b == NAME_EXT) | (b == TENSOR_EXT) | (b == COLUMNS_EXT)) for start, b in blocks]
    )
    count, doubtful = 0, []
    for low, high, width in ((0xD4, 0xD8, 0), (0xC7, 0xC7, 1), (0xC8, 0xC8, 2), (0xC9, 0xC9, 4)):
        markers = byte(at - width - 1)
        types = at[(markers >= low) & (markers <= high)]
        if len(types):
            heads, code = types - width - 1, byte(types)
            first, second, third = byte(types + 1), byte(types + 2), byte(types + 3)
            size = byte(types - 1).astype(np.intp) if width else 1 << (byte(heads).astype(np.intp) - 0xD4)
            ends = types + size + (byte(types - 2).astype(np.intp) << 8 if width > 1 else 0)
            like_ours = (
                ((code == NAME_EXT) & (byte(heads - 1) == 0x92) & _is_word(first, second, third, byte(ends)))
                | ((code == TENSOR_EXT) & (first == 0x95) & (byte(ends - 1) == 0xA1))
                | ((code == COLUMNS_EXT) & (first | 1 == 0x93) & (second - 0xA3 < 3) & _is_word(third))
            )
            count += len(types)
            doubtful += heads[~like_ours].tolist()
    return count - len(doubtful) if doubtful and _are_inside_values(packed, doubtful) else count


def _is_word(*characters: Any) -> Any:
    return np.logical_and.reduce([(byte >= ord("-")) & (byte <= ord("z")) for byte in characters])


def _are_inside_values(packed: bytes, places: list[int]) -> bool:
    """Reports whether no value starts at any of the places. Bytes within numbers often look like an ext's head."""
    spoiled = bytearray(packed)
    for place in places:
        spoiled[place] = 0xC1  # no value starts with this
    skipper = unpacker(spoiled)
    try:
        while skipper.tell() < len(spoiled):
            skipper.skip()
    except (ValueError, msgpack.OutOfData):
        return False
    return True
