"""Pickles torch's tensors as arrays. Under multiprocessing, torch itself would move them to memory that tasks share."""

from operator import methodcaller
from typing import Any

import numpy as np
import torch

from offband._values import Array

_BITS = {1: "u1", 2: "i2", 4: "i4", 8: "i8", 16: "c16"}
"""For each item size, a dtype that both torch and numpy have."""


def reduce(obj: Any, large: int) -> Any:
    """Is `reducer_override` for tensors and their storage. One of fewer than `large` bytes will own its memory."""
    if isinstance(obj, torch.UntypedStorage):  # torch cannot read its own pickle of one
        return methodcaller("untyped_storage"), (torch.empty(0, dtype=torch.uint8, device=obj.device).set_(obj),)
    if not isinstance(obj, torch.Tensor):
        return obj.__reduce_ex__(5)
    dense = obj.layout == torch.strided and not (obj.is_quantized or obj.is_nested)
    if not (type(obj) is torch.Tensor and obj.device.type == "cpu" and dense and obj.numel()):
        return obj.__reduce_ex__(5)  # a Parameter or a sparse tensor comes back here with its parts
    # In the order of its memory, a tensor with its channels last is contiguous too.
    order = sorted(range(obj.dim()), key=obj.stride, reverse=True)
    array = _as_array(obj.detach().resolve_conj().resolve_neg().permute(order))
    arguments = array, obj.dtype, np.argsort(order).tolist(), obj.requires_grad, array.nbytes < large
    return _restore, arguments, vars(obj) or None, None, None, _set_attributes


class _Memory:
    """Shows a storage to numpy. `Tensor.numpy` would keep the caller's tensor from ever being resized."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage
        self.__array_interface__ = {"shape": (storage.nbytes(),), "typestr": "|u1", "data": (storage.data_ptr(), True)}


def _as_array(tensor: Any) -> Array:
    size, memory = tensor.element_size(), np.asarray(_Memory(tensor.untyped_storage()))
    strides = [size * stride for stride in tensor.stride()]
    return np.ndarray(tuple(tensor.shape), _BITS[size], memory, size * tensor.storage_offset(), strides)


def _restore(array: Array, dtype: Any, order: list[int], requires_grad: bool, small: bool) -> Any:
    tensor = torch.from_numpy(array)
    return (tensor.clone() if small else tensor).view(dtype).permute(order).detach().requires_grad_(requires_grad)


def _set_attributes(tensor: Any, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)
