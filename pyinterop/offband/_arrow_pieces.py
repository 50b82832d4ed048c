"""Makes Arrow arrays of a stream in pieces, with no copy. pyarrow's reader wants each body in one run of memory."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import py_buffer
from pyarrow.lib import _restore_array  # pickles call it, so it cannot change

from offband._arrow_ipc import Batch

_EMPTY = pa.allocate_buffer(0)
_PART_COST = 32


class _Node(NamedTuple):
    """What a batch holds for one field."""

    kind: pa.DataType
    buffers: int
    """How many, with the validity bitmap, and without the data of views."""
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
            return _Node(kind, 2, [], "dictionary", number)
        children = [self._node(stored.field(i).type, numbers) for i in range(stored.num_fields)]
        if types.is_null(stored):
            return _Node(kind, 0, children, "null", 0)
        if types.is_union(stored) or types.is_run_end_encoded(stored):
            return _Node(kind, stored.num_buffers - 1, children, "no bitmap", 0)
        views = types.is_string_view(stored) or types.is_binary_view(stored)
        return _Node(kind, stored.num_buffers, children, "views" if views else "", 0)

    def assemble(self, batches: list[Batch], spend: Callable[[int], None]) -> list[pa.RecordBatch]:
        """Returns the record batches, with their buffers' sizes checked. They lack the schema's own metadata."""
        dictionaries: dict[int, tuple[Any, int]] = {}
        records = []
        for batch in batches:
            if batch.dictionary is not None and batch.dictionary not in self._entries:
                raise ValueError(f"Arrow dictionary {batch.dictionary} belongs to no field")
            cursor = _Cursor(batch, dictionaries)
            try:
                arrays = cursor.arrays(self._columns if batch.dictionary is None else [self._entries[batch.dictionary]])
            except (StopIteration, IndexError):
                raise ValueError("an Arrow batch has fewer parts than its schema needs") from None
            for array in arrays:
                if array[1] != batch.rows:
                    raise ValueError(f"{array[1]} rows are in an Arrow batch of {batch.rows}")
            if batch.dictionary is not None:
                dictionaries[batch.dictionary] = arrays[0], cursor.borrowed + len(batch.nodes) + len(batch.sizes)
                continue
            if cursor.borrowed:
                spend(_PART_COST * cursor.borrowed)
            # Nothing looks into the fields of a struct before it is validated. Other arrays abort if they are bad.
            rows = _restore_array((self._row, batch.rows, 0, 0, [None], arrays, None))
            rows.validate()
            records.append(pa.RecordBatch.from_struct_array(rows))
        return records


class _Cursor:
    """What is left of one batch."""

    __slots__ = ("_at", "_buffers", "_dictionaries", "_nodes", "_variadic", "borrowed")

    def __init__(self, batch: Batch, dictionaries: dict[int, tuple[Any, int]]) -> None:
        pieces = map(py_buffer, batch.pieces)
        self._buffers: list[Any] = [next(pieces) if size else _EMPTY for size in batch.sizes]
        self._nodes, self._variadic = iter(batch.nodes), iter(batch.variadic)
        self._dictionaries = dictionaries
        self._at = 0
        self.borrowed = 0
        """How many parts the dictionaries have, which are put together again for each use."""

    def arrays(self, fields: list[_Node]) -> list[Any]:
        """Returns the next arrays, as pyarrow pickles them."""
        arrays, nodes = [], self._nodes
        for kind, count, children, special, number in fields:
            length, nulls, entries = next(nodes), next(nodes), None
            if special == "views":
                count += next(self._variadic)
            start = self._at
            self._at = start + count
            buffers = self._buffers[start : start + count]
            if len(buffers) != count:
                raise IndexError
            if not special or special == "views":
                if not nulls:
                    buffers[0] = None
            elif special == "dictionary":
                if number not in self._dictionaries:
                    raise ValueError(f"Arrow dictionary {number} is used before it is given")
                entries, parts = self._dictionaries[number]
                self.borrowed += parts
                if not nulls:
                    buffers[0] = None
            elif nulls and special != "null":
                raise ValueError("an Arrow array that has no bitmap has nulls")
            else:
                buffers.insert(0, None)
            arrays.append((kind, length, nulls, 0, buffers, children and self.arrays(children), entries))
        return arrays
