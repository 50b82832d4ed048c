"""The name for scipy's sparse arrays and matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from offband._bytes._checksums import check_views
from offband._bytes._expect import expect, fields, within
from offband._errors import DecodeError, brief
from offband._types._reading import build_once, spend, trusted
from offband._values import Array

_STORED_AS = {"csr": "csr", "csc": "csc", "bsr": "bsr", "coo": "coo", "dia": "dia", "lil": "csr", "dok": "coo"}


def _class(form: str, matrix: bool) -> Any:
    return getattr(scipy.sparse, f"{form}_{'matrix' if matrix else 'array'}")


def describe(obj: Any) -> tuple[str, Any] | None:
    matrix = isinstance(obj, scipy.sparse.spmatrix)
    if not scipy.sparse.issparse(obj) or type(obj) is not _class(obj.format, matrix):
        return None
    stored = obj.asformat(_STORED_AS[obj.format])
    if stored.format == "coo":
        indices = list(stored.coords)
    else:
        indices = [stored.offsets] if stored.format == "dia" else [stored.indices, stored.indptr]
    shape = [int(size) for size in obj.shape]
    payload = {"format": obj.format, "matrix": matrix, "shape": shape, "data": stored.data, "indices": indices}
    return "scipy.sparse", payload


def _sparse(stored: Any) -> Any:
    form, matrix, sizes, data, indices = fields(
        stored, format=str, matrix=bool, shape=list, data=np.ndarray, indices=list
    )
    if form not in _STORED_AS:
        raise DecodeError(f"unknown format {brief(form)}")
    for index in indices:
        if expect(index, np.ndarray).dtype.kind not in "iu" or index.ndim != 1:
            raise DecodeError("indices must be 1-D tensors of integers")
    if data.dtype.kind not in "biufc" or data.ndim != {"bsr": 3, "dia": 2}.get(form, 1):
        raise DecodeError(f"the data has dtype {data.dtype} and {data.ndim} axes")
    shape = tuple(map(within, sizes))
    spend(cost(form, data, indices))
    return build_once(partial(_convert, form, matrix, shape), (form, matrix, shape), data, *indices)


def cost(form: str, data: Array, indices: list[Array]) -> int:
    """Returns what reading a matrix is charged. Checking reads every index, and many matrices could share them."""
    checking: int = sum(index.nbytes for index in indices) + data.size
    if form == _STORED_AS[form]:
        return checking
    return checking + 64 * data.size + (480 * len(indices[-1]) if form == "lil" and indices else 0)  # two lists a row


def _convert(form: str, matrix: bool, shape: tuple[int, ...], data: Array, *indices: Array) -> Any:
    built = _build(_STORED_AS[form], matrix, shape, data, list(indices))
    # scipy copies the arrays that are small beside their blob, and those that it converts.
    kept = [] if form != built.format else [*vars(built).values(), *vars(built).get("coords", ())]
    kept = [array for array in kept if type(array) is np.ndarray]
    check_views(array for array in (data, *indices) if not any(np.may_share_memory(array, view) for view in kept))
    return built.asformat(form)


def _build(form: str, matrix: bool, shape: tuple[int, ...], data: Array, indices: list[Array]) -> Any:
    cls = _class(form, matrix)
    if form == "coo":
        built = cls((data, tuple(indices)), shape=shape)  # checks every coordinate
        if _can_replace(built.coords, indices):
            built.coords = tuple(indices)
    elif form == "dia":
        (offsets,) = indices
        built = cls((data, offsets), shape=shape)
        if not np.array_equal(built.offsets, offsets):
            raise DecodeError("an offset is out of range")
    else:
        columns, pointers = indices
        built = cls((data, columns, pointers), shape=shape)
        if _can_replace([built.indices, built.indptr], indices):
            built.indices, built.indptr = indices
        if not trusted():
            _check_compressed(built)
    return built


def _can_replace(chosen: list[Array], stored: list[Array]) -> bool:
    """Reports whether the stored indices can stand in for the narrower copies that scipy's matrix classes make."""
    return all(a.shape == b.shape and b.dtype == np.int64 for a, b in zip(chosen, stored, strict=True))


def _check_compressed(built: Any) -> None:
    """scipy's compiled loops trust the indices, and its own check skips some when there are no values."""
    if (built.indptr[1:] < built.indptr[:-1]).any():
        raise DecodeError("the index pointers go down")
    if built.format == "bsr" and any(size % block for size, block in zip(built.shape, built.blocksize, strict=True)):
        raise DecodeError("the blocks do not tile the shape")
    built.check_format(full_check=True)


COSTS = {"scipy.sparse": lambda stored: cost(stored["format"], stored["data"], stored["indices"])}
BUILDERS: dict[str, Callable[[Any], Any]] = {"scipy.sparse": _sparse}
