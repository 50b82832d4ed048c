"""A minimal writer, from SPEC.md alone. It can write what the package never would, wrong blobs included."""

import struct
from zlib import crc32

import msgpack


def padded(data):
    return data + bytes(-len(data) % 64)


def ext(code, payload):
    return msgpack.ExtType(ord(code), payload if isinstance(payload, bytes) else msgpack.packb(payload))


def named(name, value):
    return [ext("N", name.encode()), value]


def tensor(*descriptor):
    return ext("T", descriptor)


def columns(*payload):
    return ext("C", payload)


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


class Raw(bytes):
    """MessagePack, as it is."""


def pack(value):
    if type(value) is Raw:
        return bytes(value)
    if type(value) is list:
        return msgpack.Packer().pack_array_header(len(value)) + b"".join(map(pack, value))
    return msgpack.packb(value)


def pairs(*items):
    """A map of keys and values in turn, which need be neither hashable nor distinct."""
    return Raw(msgpack.Packer().pack_map_header(len(items) // 2) + b"".join(map(pack, items)))


def blob(tree, *buffers, checksums=False, metadata_last=False, table=None, **header):
    """`table` and `header` replace what would be right."""
    tree, body = pack(tree), b"".join(map(padded, buffers))
    offset = 64 if metadata_last else 64 + len(padded(bytes(16 * len(buffers)) + tree))
    entries = []
    for buffer in buffers:
        entries.append((offset, len(buffer)))
        offset += len(padded(buffer))
    metadata = b"".join(struct.pack("<QQ", *entry) for entry in table or entries) + tree
    rest = body + padded(metadata) if metadata_last else padded(metadata) + body
    if checksums:
        rest += padded(u32(*map(crc32, [metadata, *buffers])))
    fields = {
        "major": 1,
        "minor": 0,
        "flags": int(checksums),
        "size": 64 + len(rest),
        "metadata": 64 + len(body) * metadata_last,
        "count": len(buffers),
        "tree_size": len(tree),
    }
    head = b"\x89OFB\r\n\x1a\n" + struct.pack("<HHIQQQQ12x", *(fields | header).values())
    return head + u32(crc32(head)) + rest


def from_json(expected):
    """Returns a blob with the value that one of testdata's JSON files describes."""
    buffers = {}

    def convert(node):
        match node:
            case list():
                return [convert(item) for item in node]
            case {"int": digits}:
                return int(digits)
            case {"float": bits}:
                return Raw(b"\xcb" + bytes.fromhex(bits))
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"map": entries}:
                return pairs(*(convert(part) for entry in entries for part in entry))
            case {"name": name, "value": value}:
                return named(name, convert(value))
            case {"tensor": number, "dtype": dtype, "shape": shape, "order": order, "data": digits}:
                buffers[number] = bytes.fromhex(digits)
                return tensor(number, 0, dtype, shape, order)
        return node

    return blob(convert(expected), *buffers.values())
