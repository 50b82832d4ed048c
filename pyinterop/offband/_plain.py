"""Packs and unpacks plain data with ormsgpack, which takes half of msgpack's time.

Plain data is None, bools, 64-bit ints, floats, strs, bytes, lists and dicts with str keys. Everything else is left to
msgpack: ormsgpack drops what a hook raises, even Ctrl-C, and may crash if another thread changes a list during a hook.
"""

import builtins
import gc
import os
import sys
from sys import getrefcount
from typing import Any

_WAS_IMPORTED = "ormsgpack" in sys.modules

import ormsgpack  # noqa: E402
from ormsgpack import Ext, Fragment, packb, unpackb  # noqa: E402

from offband._values import Buffer  # noqa: E402

# With these options and no hook, ormsgpack refuses what it would otherwise turn into something else.
_STRICT = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)

# No option makes it refuse its own Ext and Fragment. Every instance holds a reference to its class, so none exists
# while the classes have this many. A free-threaded Python does not count them so.
_WITHOUT_INSTANCES = -1 if "t" in getattr(sys, "abiflags", "") else getrefcount(Ext) + getrefcount(Fragment)
if _WAS_IMPORTED:
    _WITHOUT_INSTANCES -= sum(type(holder) in (Ext, Fragment) for holder in gc.get_referrers(Ext, Fragment))

PACKS_DICTS = not hasattr(builtins, "frozendict")
"""From Python 3.15 on, ormsgpack writes a frozendict as a dict, and nothing shows that it did."""

SMALL = 16 << 10
"""A tree below this size gains nothing by columns, and makes too few objects to wake the collector often."""

_END = int.from_bytes(os.urandom(8))
_PACKED_END = packb(_END)


def pack(value: Any) -> bytes | None:
    """Returns None unless the value is plain. Where `PACKS_DICTS` is false, the caller must refuse dicts in it."""
    if getrefcount(Ext) + getrefcount(Fragment) != _WITHOUT_INSTANCES:
        return None
    try:
        packed = packb(value, None, _STRICT)
    except TypeError:
        return None
    return packed if len(packed) < 1 << 32 else None  # it cuts the length of a longer str short


def unpack(packed: Buffer) -> Any:
    """Returns the one plain value in `packed`, or raises ValueError."""
    # ormsgpack ignores whatever follows a value, so it is given a pair whose second item no input can know.
    value, end = unpackb(b"".join((b"\x92", packed, _PACKED_END)))
    if end != _END:
        raise ValueError("bytes follow the value")
    return value
