"""The ways in which a value can travel, and blobs made by hand."""

import msgpack

import offband
from offband._write._plan import Plan

LOCAL = ["bytes", "frames", "lazy"]
ALL = [*LOCAL, "go eager", "go lazy"]


def walk(value):
    """Rebuilds a lazy value by reaching each of its items separately."""
    if isinstance(value, offband.LazyMap):
        entries = {key: walk(item) for key, item in value.items()}
        return type(value.load())(entries) if value.name else entries
    if isinstance(value, offband.LazyList):
        return (tuple if value.name else list)(walk(value[i]) for i in range(len(value)))
    return value


def travel(value, way, through_go=None, **options):
    if way == "frames":
        frames = []
        return offband.loads(offband.dumps(value, buffer_callback=frames.append, **options), buffers=frames, **options)
    blob = offband.dumps(value, checksums=True, **options)
    offband.verify(blob)
    if way.startswith("go"):
        through_go(blob, "verify")
        blob = through_go(blob, way.removeprefix("go "))
    return walk(offband.view(blob, **options)) if way.endswith("lazy") else offband.loads(blob, **options)


def ext(code, *payload):
    return msgpack.ExtType(ord(code), msgpack.packb(payload))


def named(name, value):
    return [msgpack.ExtType(ord("N"), name.encode()), value]


def forge(tree, *buffers, checksums=False):
    """Returns a blob with a sound header and table around any tree: bytes, or a value to pack."""
    tree = tree if isinstance(tree, bytes) else msgpack.packb(tree)
    return Plan(tree, list(buffers), [memoryview(buffer).nbytes for buffer in buffers], checksums).to_bytes()
