"""Makes Arrow arrays of a stream in pieces, with no copy. pyarrow's reader wants each body in one run of memory."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import py_buffer
from pyarrow.lib import _restore_array  # pickles call it, so it cannot change

from offband._types._arrow_ipc import Batch

_EMPTY = pa.allocate_buffer(0)
_PART_COST = 32


class _Node(NamedTuple):
    """What a batch holds for one field."""

    kind: pa.DataType
    buffers: int
    """How many, apart from the validity bitmap and the data of views."""
    children: list["_Node"]
    special: str
    """The layout, if it is not just a bitmap and other buffers."""
    dictionary: int


class Assembler:
    """Knows where a schema's fields are in its batches."""

    def __init__(self, schema: pa.Schema, dictionaries: list[int]) -> None:
        """`dictionaries` has the number of each dictionary, depth first."""
        self._entries: dict[int, _Node] = {}
        numbers = iter(dictionaries)
        self._columns = [self._node(kind, numbers) for kind in schema.types]
        self._row = pa.struct(schema)

    def _node(self, kind: pa.DataType, numbers: Iterator[int]) -> _Node:
        stored, types = kind, pa.types
        while isinstance(stored, pa.BaseExtensionType):
            stored = stored.storage_type
        if types.is_dictionary(stored):
            number = next(numbers)
            entries = self._node(stored.value_type, numbers)
            if self._entries.setdefault(number, entries).kind != entries.kind:
                raise ValueError(f"Arrow dictionary {number} has two types")
            return _Node(kind, 1, [], "dictionary", number)
        children = [self._node(stored.field(i).type, numbers) for i in range(stored.num_fields)]
        if types.is_null(stored):
            return _Node(kind, 0, children, "null", 0)
        if types.is_union(stored) or types.is_run_end_encoded(stored):
            return _Node(kind, stored.num_buffers - 1, children, "no bitmap", 0)
        views = types.is_string_view(stored) or types.is_binary_view(stored)
        return _Node(kind, stored.num_buffers - 1, children, "views" if views else "", 0)

    def assemble(self, batches: list[Batch], spend: Callable[[int], None]) -> list[pa.RecordBatch]:
        """Returns the record batches, with their buffers' sizes checked. They lack the schema's own metadata."""
        dictionaries: dict[int, tuple[Any, int]] = {}
        records = []
        for batch in batches:
            number, rows, nodes, sizes, _, _ = batch
            if number is not None and number not in self._entries:
                raise ValueError(f"Arrow dictionary {number} belongs to no field")
            cursor = _Cursor(batch, dictionaries)
            try:
                arrays = cursor.arrays(self._columns if number is None else [self._entries[number]], rows)
            except StopIteration:
                raise ValueError("an Arrow batch has fewer parts than its schema needs") from None
            if number is not None:
                dictionaries[number] = arrays[0], cursor.borrowed + len(nodes) + len(sizes)
                continue
            if cursor.borrowed:
                spend(_PART_COST * cursor.borrowed)
            # Nothing looks into the fields of a struct before it is validated. Other arrays abort if they are bad.
            whole = _restore_array((self._row, rows, 0, 0, [None], arrays, None))
            whole.validate()
            records.append(pa.RecordBatch.from_struct_array(whole))
        return records


class _Cursor:
    """What is left of one batch."""

    __slots__ = ("_buffers", "_dictionaries", "_nodes", "_variadic", "borrowed")

    def __init__(self, batch: Batch, dictionaries: dict[int, tuple[Any, int]]) -> None:
        _, _, nodes, sizes, variadic, pieces = batch
        full = map(py_buffer, pieces)
        self._buffers = iter([next(full) if size else _EMPTY for size in sizes])
        self._nodes, self._variadic = iter(nodes), iter(variadic)
        self._dictionaries = dictionaries
        self.borrowed = 0
        """How many parts the dictionaries have, which are put together again for each use."""

    def arrays(self, fields: list[_Node], rows: int | None = None) -> list[Any]:
        """Returns the next arrays, as pyarrow pickles them. Those at the top must have `rows`."""
        arrays, nodes, rest = [], self._nodes, self._buffers
        for kind, count, children, special, number in fields:
            length, nulls, entries = next(nodes), next(nodes), None
            if length != rows and rows is not None:
                raise ValueError(f"{length} rows are in an Arrow batch of {rows}")
            if special in ("null", "no bitmap"):
                if nulls and special != "null":
                    raise ValueError("an Arrow array that has no bitmap has nulls")
                buffers = [None]
            else:
                bitmap = next(rest)
                buffers = [bitmap if nulls else None]
            if special == "views":
                count += next(self._variadic)
            elif special == "dictionary":
                if number not in self._dictionaries:
                    raise ValueError(f"Arrow dictionary {number} is used before it is given")
                entries, parts = self._dictionaries[number]
                self.borrowed += parts
            while count:
                buffers.append(next(rest))
                count -= 1
            arrays.append((kind, length, nulls, 0, buffers, children and self.arrays(children), entries))
        return arrays
