"""Random values come back exactly by every way, on both sides of every size threshold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offband._bytes._format import CACHED_BUFFERS
from offband._write._columnize import _TINY_TENSOR, FEW_ROWS
from offband._write._encode import MANY_ROWS
from offband._write._plan import LARGE_BYTES
from same import assert_same
from strategies import values
from trips import ALL, travel

pytestmark = pytest.mark.usefixtures("early_columns")


def around(*thresholds):
    return st.sampled_from([threshold + step for threshold in thresholds for step in (-1, 0, 1)])


# Each of these is a strategy for rows of one shape.
schemas = st.recursive(
    st.sampled_from(
        [st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.datetimes(), st.decimals()]
    ),
    lambda inner: st.one_of(
        inner.map(lambda row: st.lists(row, max_size=3)),
        inner.map(lambda row: st.none() | row),
        inner.map(lambda row: st.dictionaries(st.text(max_size=2) | st.integers(0, 3), row, max_size=3)),
        st.lists(inner, max_size=3).map(lambda rows: st.tuples(*rows)),
        st.tuples(inner, inner).map(lambda rows: st.fixed_dictionaries({"a": rows[0]}, optional={"b": rows[1]})),
    ),
    max_leaves=4,
)


def fresh(value):
    """Copies the containers, since rows that share them are not stored by column."""
    if type(value) is dict:
        return {key: fresh(item) for key, item in value.items()}
    return type(value)(map(fresh, value)) if type(value) in (list, tuple) else value


@st.composite
def tables(draw):
    pool = draw(st.lists(draw(schemas), min_size=1, max_size=6))
    rows = [fresh(pool[i % len(pool)]) for i in range(draw(around(FEW_ROWS, MANY_ROWS)))]
    if draw(st.booleans()):
        rows[draw(st.integers(0, len(rows) - 1))] = draw(values)
    return draw(st.sampled_from([list, tuple, lambda rows: {f"k{i}": row for i, row in enumerate(rows)}]))(rows)


@st.composite
def buffers(draw):
    count, size = draw(around(2, FEW_ROWS, CACHED_BUFFERS, MANY_ROWS)), draw(around(1, 64, _TINY_TENSOR))
    return [[np.full(size, i % 256, "u1") for i in range(count)], b"\1" * draw(around(LARGE_BYTES))]


@pytest.mark.parametrize("strategy", [values, tables(), buffers()], ids=["values", "tables", "buffers"])
@settings(max_examples=60)
@given(data=st.data())
def test_every_way_is_exact(through_go, strategy, data):
    value = data.draw(strategy)
    for way in ALL:
        assert_same(value, travel(value, way, through_go), way)
