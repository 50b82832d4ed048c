"""Random values of the core's types, for hypothesis."""

from collections import OrderedDict

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

zones = st.none() | st.timezones()
atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.dates(),
    st.uuids(),
)
keys = st.recursive(atoms, lambda inner: st.lists(inner, max_size=3).map(tuple) | st.frozensets(inner), max_leaves=4)
dtypes = npst.scalar_dtypes() | npst.byte_string_dtypes() | npst.nested_dtypes(max_leaves=3)
arrays = st.builds(
    lambda array, view: view(array),
    npst.arrays(dtypes.filter(lambda dtype: not dtype.shape), npst.array_shapes(min_dims=0, min_side=0, max_side=3)),
    st.sampled_from([np.asarray, np.transpose, lambda array: array[::-2] if array.ndim else array]),
)
leaves = st.one_of(
    atoms,
    arrays,
    st.floats(),
    st.complex_numbers(),
    st.decimals(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.timedeltas(),
    st.sets(keys, max_size=3),
    npst.scalar_dtypes().flatmap(npst.from_dtype),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.dictionaries(keys, inner, max_size=4),
        st.dictionaries(keys, inner, max_size=4).map(OrderedDict),
    ),
    max_leaves=10,
)
