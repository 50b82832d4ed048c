"""The name for torch's CPU tensors."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from offband import _dtypes
from offband._errors import DecodeError, EncodeError
from offband._values import Array, fields, reading, spend

_BITS = {1: torch.uint8, 2: torch.int16}
_arrays: "WeakValueDictionary[Hashable, Array]" = WeakValueDictionary()
"""Tied weights are distinct objects over the same memory. While a write holds their array, they all get that one."""


def describe(obj: Any) -> tuple[str, Any] | None:
    parameter = type(obj) is torch.nn.Parameter
    if not parameter and type(obj) is not torch.Tensor:
        return None
    if obj.device.type != "cpu":
        raise EncodeError(f"the tensor is on {obj.device}; call .cpu() first")
    if obj.layout != torch.strided or obj.is_quantized or obj.is_nested:
        raise EncodeError("a sparse, quantized or nested torch tensor has no portable form")
    if vars(obj):
        raise EncodeError(f"attribute {min(vars(obj))!r} of the tensor would be lost; call .detach() first")
    tensor = obj.detach().resolve_conj().resolve_neg()
    array = _arrays.setdefault((tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()), _as_array(tensor))
    return "torch.tensor", {"data": array, "requires_grad": obj.requires_grad, "parameter": parameter}


def _as_array(tensor: Any) -> Any:
    name = str(tensor.dtype).removeprefix("torch.")
    try:
        if name in _dtypes.SMALL_FLOATS:
            return tensor.view(_BITS[tensor.element_size()]).numpy().view(_dtypes.parse(name))
        return tensor.numpy()
    except (TypeError, DecodeError) as error:
        raise EncodeError(f"{tensor.dtype} cannot be stored: {error}") from error


def _as_tensor(array: Array) -> Any:
    # torch cannot mark memory read-only, so a view would let a write change the blob or kill the process.
    if not (array.flags.writeable and array.flags.aligned and array.dtype.isnative):
        spend(array.nbytes)
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.name in _dtypes.SMALL_FLOATS:
        bits = array.view(np.uint8 if array.itemsize == 1 else np.int16)
        return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def _tensor(stored: Any) -> Any:
    array, requires_grad, parameter = fields(stored, data=np.ndarray, requires_grad=bool, parameter=bool)
    built = reading().built
    if id(array) not in built:
        built[id(array)] = array, _as_tensor(array), {}
    _, data, variants = built[id(array)]
    flags = requires_grad, parameter
    if flags not in variants:
        variants[flags] = (
            torch.nn.Parameter(data, requires_grad) if parameter else data.detach().requires_grad_(requires_grad)
        )
    return variants[flags]


BUILDERS: dict[str, Callable[[Any], Any]] = {"torch.tensor": _tensor}
