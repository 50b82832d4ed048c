"""The names for torch's CPU tensors, and for the sizes, dtypes and devices that stand beside them in checkpoints."""

import contextlib
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from offband._bytes import _dtypes
from offband._bytes._checksums import check_views
from offband._bytes._expect import expect, fields, within
from offband._errors import DecodeError, EncodeError, brief
from offband._types._reading import reading, spend
from offband._values import Array, Named
from offband.store._client import private_view

_TENSORS = (torch.Tensor, torch.nn.Parameter)
_arrays: "WeakValueDictionary[Hashable, Array]" = WeakValueDictionary()
"""Tied weights are distinct objects over the same memory. While a write holds their array, they all get that one."""


def describe(obj: Any) -> tuple[str, Any] | None:
    kind = type(obj)
    if kind in _TENSORS:
        return "torch.tensor", _describe_tensor(obj)
    if kind is torch.Size:
        return "torch.size", list(obj)
    if kind is torch.dtype:
        return "torch.dtype", str(obj).removeprefix("torch.")
    if kind is torch.device:
        return "torch.device", str(obj)
    return None


def _describe_tensor(obj: Any) -> dict[str, Any]:
    if obj.device.type != "cpu":
        raise EncodeError(f"the tensor is on {obj.device}; call .cpu() first")
    if obj.layout != torch.strided or obj.is_quantized or obj.is_nested:
        raise EncodeError("a sparse, quantized or nested torch tensor has no portable form")
    if vars(obj):
        raise EncodeError(f"attribute {min(vars(obj))!r} of the tensor would be lost; call .detach() first")
    tensor = obj.detach().resolve_conj().resolve_neg()
    if obj.is_conj() or obj.is_neg():
        check_views([_as_array(obj)])  # resolving has copied it
    array = _arrays.setdefault((tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()), _as_array(tensor))
    return {"data": array, "requires_grad": obj.requires_grad, "parameter": type(obj) is torch.nn.Parameter}


def with_metadata(entries: dict[Any, Any], metadata: Any) -> dict[Any, Any]:
    """Puts a state dict's `_metadata` in one of its tensors, so that to other readers the dict is a plain map."""
    for key, item in entries.items():
        if type(item) in _TENSORS:
            with contextlib.suppress(EncodeError):  # it is refused, or pickled, in its own place
                return entries | {key: Named("torch.tensor", _describe_tensor(item) | {"metadata": metadata})}
    return entries


class _Memory:
    """Shows numpy a tensor's memory, and keeps it alive. torch's own `numpy()` forbids resizing the tensor for ever."""

    def __init__(self, tensor: Any) -> None:
        size = tensor.element_size()
        self._tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": f"|V{size}",
            "shape": tuple(tensor.shape),
            "strides": None if tensor.is_contiguous() else tuple(size * stride for stride in tensor.stride()),
        }


def _as_array(tensor: Any) -> Any:
    dtype = _numpy_dtype(tensor.dtype)
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    if not tensor.untyped_storage().nbytes():
        raise EncodeError("the tensor's storage has been freed")
    return np.asarray(_Memory(tensor)).view(dtype)


@cache
def _numpy_dtype(dtype: Any) -> Any:
    name = str(dtype).removeprefix("torch.")
    try:
        if name in _dtypes.SMALL_FLOATS:
            return _dtypes.parse(name)
        return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
    except (TypeError, DecodeError) as error:
        raise EncodeError(f"{dtype} cannot be stored: {error}") from error


def _as_tensor(array: Array) -> Any:
    # torch cannot mark memory read-only, so a view would let a write change the blob or kill the process.
    if not array.flags.writeable:
        private = private_view(array, reading().built)
        array = array if private is None else private
    if not (array.flags.writeable and array.flags.aligned and array.dtype.isnative):
        spend(array.nbytes)
        check_views([array])
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.name in _dtypes.SMALL_FLOATS:
        bits = array.view(np.uint8 if array.itemsize == 1 else np.int16)
        return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def _tensor(stored: Any) -> Any:
    array, requires_grad, parameter, metadata, attributes = fields(
        stored, data=np.ndarray, requires_grad=bool, parameter=bool, metadata=object, attributes=object
    )
    built = reading().built
    if id(array) not in built:
        built[id(array)] = array, _as_tensor(array), {}
    _, data, variants = built[id(array)]
    if (requires_grad, parameter) not in variants:
        variants[requires_grad, parameter] = _variant(data, requires_grad, parameter)
    tensor = variants[requires_grad, parameter]
    if attributes is not None:
        tensor = _variant(data, requires_grad, parameter)
        vars(tensor).update((expect(name, str), item) for name, item in expect(attributes, dict).items())
    if metadata is None:
        return tensor
    # Other dicts may hold the tensor too, so a twin marks this one. The ordereddict around it puts the tensor back.
    twin = _variant(data, requires_grad, parameter)
    built.setdefault("metadata", {})[id(twin)] = twin, tensor, metadata
    return twin


def _variant(data: Any, requires_grad: bool, parameter: bool) -> Any:
    return torch.nn.Parameter(data, requires_grad) if parameter else data.detach().requires_grad_(requires_grad)


def _dtype(name: Any) -> Any:
    dtype = vars(torch).get(expect(name, str))  # getattr could import a module
    if type(dtype) is not torch.dtype:
        raise DecodeError(f"unknown dtype {brief(name)}")
    return dtype


BUILDERS: dict[str, Callable[[Any], Any]] = {
    "torch.tensor": _tensor,
    "torch.size": lambda sizes: torch.Size(within(size, -(2**63)) for size in expect(sizes, list)),
    "torch.dtype": _dtype,
    "torch.device": lambda name: torch.device(expect(name, str)),
}
