"""Validates the contents of Arrow data whose buffers are known to be long enough."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from offband._bytes import _threads
from offband._types._arrow_write import identity, is_flat
from offband._types._reading import spend

# From this many rows, numpy checks offsets and indices sooner than pyarrow does.
_MANY_ROWS = 8192
_STEP = 1 << 17  # the rows of text in one test
# As an int8, a byte that continues a character is below this.
_FIRST_LEAD = -64
_DICTIONARY = pa.dictionary(pa.int8(), pa.int8()).id
# The types in which any bits are a value.
_ANY_BITS = {kind.id for kind in (pa.bool_(), pa.date32(), pa.timestamp("s"), pa.duration("s"))}
_ANY_BITS |= {pa.from_numpy_dtype(np.dtype(code)).id for code in "bhiqBHIQefd"}
_OFFSETS = {pa.string().id: np.int32, pa.large_string().id: np.int64}


def charge_views(batches: list[pa.RecordBatch]) -> None:
    """pyarrow checks the UTF-8 of each view, however many of them show the same bytes."""
    seen: set[str] = set()
    for batch in batches:
        for i, column in enumerate(batch.columns):
            if pa.types.is_dictionary(column.type) and is_flat(column.type.value_type):
                key = f"{i} {identity(column.dictionary)}"
                if key in seen:
                    continue
                seen.add(key)
            _charge_views(column)


def _charge_views(array: pa.Array) -> None:
    kind, types = array.type, pa.types
    if types.is_string_view(kind) and len(array):
        lengths = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)[::4]
        spend(int(lengths.sum(dtype=np.uint64)) // 8)
    elif types.is_dictionary(kind):
        _charge_views(array.dictionary)
    elif isinstance(kind, pa.BaseExtensionType):
        _charge_views(array.storage)
    elif types.is_struct(kind) or types.is_union(kind):
        for i in range(kind.num_fields):
            _charge_views(array.field(i))
    elif kind.num_fields:
        _charge_views(array.values)


def validate(schema: pa.Schema, batches: list[pa.RecordBatch]) -> None:
    """Checks all but the ranges of decimals and times: pyarrow builds such values itself, and they are safe."""
    # pyarrow would read a dictionary again for each batch that uses it.
    shared = len(batches) > 1 and any(map(pa.types.is_dictionary, schema.types))
    seen: dict[int, object] = {}
    slow: list[tuple[pa.Array, str]] = []
    for batch in batches:
        if not shared and len(batch) < _MANY_ROWS:
            try:
                batch.validate(full=True)
                continue
            except pa.ArrowInvalid:  # it may only be a decimal that is out of range
                pass
        for i, column in enumerate(batch.columns):
            kind = column.type
            if kind.id in _ANY_BITS and not column.null_count:
                continue
            if kind.id == _DICTIONARY and is_flat(kind.value_type):
                before, seen[i] = seen.get(i), identity(column.dictionary)
                if before == seen[i]:
                    blank = pa.Array.from_buffers(pa.null(), len(column.dictionary), [None])
                    column = pa.DictionaryArray.from_arrays(column.indices, blank, safe=False)
            slow.append((column, batch.field(i).name))
    if slow:
        _validate_columns(slow)


def _validate_columns(columns: list[tuple[pa.Array, str]]) -> None:
    """Quick tests, shared among threads, pass what is plainly valid. pyarrow judges the rest, and names the fault."""
    tests: list[tuple[int, Callable[[], bool]]] = []
    for i, (column, _) in enumerate(columns):
        layout = column.type.id
        if len(column) < _MANY_ROWS or (layout not in _OFFSETS and layout != _DICTIONARY):
            tests.append((i, partial(_is_valid, column)))
        elif layout == _DICTIONARY:
            tests.append((i, partial(_in_range, column)))
        else:
            tests += [(i, partial(_is_text, column, start)) for start in range(0, len(column), _STEP)]
    doubtful: set[int] = set()

    def run(test: tuple[int, Callable[[], bool]]) -> None:
        if test[0] not in doubtful and not test[1]():
            doubtful.add(test[0])

    _threads.share(
        run, iter(tests), sum([column.get_total_buffer_size() for column, _ in columns]) if len(tests) > 1 else 0
    )
    for i in sorted(doubtful):
        column, name = columns[i]
        plain = _plain(column.type)
        try:
            (column if plain == column.type else column.view(plain)).validate(full=True)
        except pa.ArrowInvalid as error:
            raise ValueError(f"Arrow column {name!r:.80}: {error}") from None


def validate_strings(column: pa.Array) -> None:
    column.validate(full=len(column) < _MANY_ROWS)
    if len(column) >= _MANY_ROWS:
        _validate_columns([(column, "")])


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _counts_its_nulls(column: pa.Array) -> bool:
    """Any array of bools will do to have the bitmap counted."""
    nulls, bitmap = column.null_count, column.buffers()[0]
    return not nulls or _is_valid(pa.Array.from_buffers(pa.bool_(), len(column), [bitmap] * 2, nulls, column.offset))


def _is_text(column: pa.Array, start: int) -> bool:
    """Tests some rows. pyarrow goes string by string, but text that is valid as a whole need only be cut well."""
    _, buffer, text = column.buffers()
    dtype, count = np.dtype(_OFFSETS[column.type.id]), min(_STEP, len(column) - start)
    offsets = np.frombuffer(buffer, dtype, count + 1, (column.offset + start) * dtype.itemsize)
    data = np.frombuffer(text or b"", np.int8)
    if offsets[0] < 0 or offsets[-1] > len(data) or (offsets[1:] < offsets[:-1]).any():
        return False
    if not start and not _counts_its_nulls(column):
        return False
    if data[offsets[0] : offsets[-1]].min(initial=0) >= 0:  # ASCII
        return True
    whole = pa.Array.from_buffers(column.type, 1, [None, pa.py_buffer(offsets[[0, -1]]), text])
    return _is_valid(whole) and bool(data.take(offsets[: offsets.searchsorted(offsets[-1])]).min() >= _FIRST_LEAD)


def _in_range(column: pa.Array) -> bool:
    """Reports whether all of a dictionary's indices are in range, even those under a null."""
    kind = column.type.index_type
    width = kind.byte_width
    indices = np.frombuffer(column.buffers()[1], f"u{width}", len(column), column.offset * width)
    limit = min(len(column.dictionary), 1 << (8 * width - pa.types.is_signed_integer(kind)))
    return int(indices.max()) < limit and _counts_its_nulls(column) and _is_valid(column.dictionary)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Returns a type with the same layout, in which every bit pattern is a value."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if types.is_decimal(kind) or types.is_time(kind) or types.is_date64(kind):
        return pa.binary(kind.byte_width)
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type), kind.ordered)
    if not kind.num_fields:
        return kind
    fields = [field.with_type(_plain(field.type)) for field in map(kind.field, range(kind.num_fields))]
    if types.is_struct(kind):
        return pa.struct(fields)
    if types.is_union(kind):
        return pa.union(fields, kind.mode, kind.type_codes)
    if types.is_map(kind):
        return pa.map_(*fields[0].type)
    if types.is_run_end_encoded(kind):
        return pa.run_end_encoded(kind.run_end_type, fields[1].type)
    if types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    for make in pa.list_, pa.large_list, pa.list_view, pa.large_list_view:
        if make(fields[0]).id == kind.id:
            return make(fields[0])
    return kind
