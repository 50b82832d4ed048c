"""Makes the tree's exts, and finds those that the caller's own data brought in."""

import re
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from msgpack import ExtType

from offband._dtypes import UINT8
from offband._format import COLUMNS_EXT, NAME_EXT, TENSOR_EXT

RESERVED = (NAME_EXT, TENSOR_EXT, COLUMNS_EXT)
_HEAD = re.compile(rb"[NTC](?:(?<=[\xd4-\xd8].)|(?<=\xc7..)|(?<=\xc8...)|(?<=\xc9.....))", re.DOTALL)
_SHORT = 4096


def make(code: int, payload: Any) -> ExtType:
    return tuple.__new__(ExtType, (code, msgpack.packb(payload, buf_size=256)))


@lru_cache(1024)
def name(text: str) -> ExtType:
    return ExtType(NAME_EXT, text.encode())


def has_strays(tree: bytes, packed: list[bytes], ours: int) -> bool:
    """Reports whether MessagePack holds more exts of our types than we put there.

    The packer writes a caller's msgpack.ExtType without telling anybody, so a quick search looks for what may be ext
    heads. Only if it finds too many is the data parsed.
    """
    suspects = len(_HEAD.findall(tree)) if len(tree) < _SHORT else _count_suspects(tree)
    for data in packed:
        suspects += len(_HEAD.findall(data)) if len(data) < _SHORT else _count_suspects(data)
    if suspects <= ours:
        return False
    codes: list[int] = []
    for data in (tree, *packed):
        unpacker = msgpack.Unpacker(
            ext_hook=lambda code, _: codes.append(code), object_pairs_hook=len, raw=True, strict_map_key=False,
            max_buffer_size=len(data) + 1,
        )  # fmt: skip
        unpacker.feed(data)
        for _ in unpacker:
            pass
    return sum(map(codes.count, RESERVED)) > ours


def _count_suspects(packed: bytes) -> int:
    data = np.frombuffer(packed, UINT8)
    at = np.flatnonzero((data == NAME_EXT) | (data == TENSOR_EXT) | (data == COLUMNS_EXT))
    count = 0
    for markers, distance in (((0xD4, 0xD8), 1), ((0xC7, 0xC7), 2), ((0xC8, 0xC8), 3), ((0xC9, 0xC9), 5)):
        marker = data[at - distance]
        types = at[(marker >= markers[0]) & (marker <= markers[1])]
        before, after = data[types - distance - 1], data.take(types + 1, mode="clip")
        readable = np.where(data[types] == NAME_EXT, before == 0x92, np.isin(after, (0x92, 0x93, 0x95, 0xDC, 0xDD)))
        # One in some thousand bytes of a number looks like a head. Those that no reader would accept are passed over.
        others = types[~readable]
        window = data.take(others[:, None] - distance - np.arange(1, 9), mode="clip")
        count += len(types) - np.count_nonzero(((window >= 0xCB) & (window <= 0xD3)).any(axis=1))
    return int(count)
