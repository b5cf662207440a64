"""Between the protocol's values and PyTorch's."""

from __future__ import annotations

import ctypes
from typing import Any

import torch
from torch import Tensor

from .dtypes import DTYPE_NAMES, DTYPES


class Unsupported(Exception):
    """The request is valid, but outside what this runner can do."""


def decode_dtype(name: str) -> torch.dtype:
    if name not in DTYPES:
        raise Unsupported(f"unknown dtype {name}")
    return DTYPES[name]


def decode_inputs(
    headers: list[dict[str, Any]], payload: bytes, device: torch.device
) -> dict[str, Tensor]:
    """Each input as a view of a storage of its own."""
    inputs = {}
    start = 0
    for header in headers:
        dtype = decode_dtype(header["dtype"])
        storage = torch.empty(header["bytes"], dtype=torch.uint8)
        bytes_of(storage)[:] = memoryview(payload)[start : start + len(storage)]
        start += len(storage)
        elements = storage.to(device).view(dtype)
        view = elements.as_strided(header["shape"], header["strides"], header["offset"])
        if device.type != "cpu" and view.is_contiguous() and view.numel() == len(elements):
            # Some devices, such as `lazy` and `xla`, cannot write through `as_strided`.
            view = storage.view(dtype).view(header["shape"]).to(device)
        inputs[header["name"]] = view.detach()
    return inputs


def decode_argument(value: Any, scope: dict[str, Any]) -> Any:
    if isinstance(value, list):
        items = []
        for item in value:
            decoded = decode_argument(item, scope)
            # A name for all the items of a returned list.
            items += decoded if isinstance(item, dict) and isinstance(decoded, list) else [decoded]
        return items
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        if value["tensor"] not in scope:
            raise Unsupported(f"no step returned `{value['tensor']}`")
        return scope[value["tensor"]]
    if "dtype" in value:
        return decode_dtype(value["dtype"])
    if "float" in value:
        return float(value["float"])
    if "complex" in value:
        return complex(*decode_argument(value["complex"], scope))
    if "memory_format" in value:
        return getattr(torch, value["memory_format"])
    if "tuple" in value:
        return tuple(decode_argument(value["tuple"], scope))
    if "dict" in value:
        return dict(decode_argument(value["dict"], scope))
    raise Unsupported(f"unknown argument form {value}")


def encode_output(name: str, tensor: Tensor) -> tuple[dict[str, Any], Tensor]:
    if tensor.dtype not in DTYPE_NAMES or tensor.layout != torch.strided:
        kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
        raise Unsupported(
            f"`{name}` is {kind}, which cannot be compared; leave it out of `outputs`"
        )
    dense = unwrapped(tensor.detach())
    # A lazily negated, conjugated or all-zero tensor has no bytes of its own.
    is_lazy = dense.is_neg() or dense.is_conj() or dense._is_zerotensor()
    if is_lazy or not (dense.is_cpu and dense.is_contiguous()):
        dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(dense.cpu())
    dtype = DTYPE_NAMES[tensor.dtype]
    return {"name": name, "dtype": dtype, "shape": list(tensor.shape), "bytes": dense.nbytes}, dense


def unwrapped(tensor: Tensor) -> Tensor:
    """Where an older `lazy` falls back to the CPU, it hands out a wrapper that has no bytes."""
    if not (tensor.is_cpu and torch._is_functional_tensor(tensor)):
        return tensor
    torch._functionalize_sync(tensor)
    return torch._from_functional_tensor(tensor)


def bytes_of(dense: Tensor) -> memoryview:
    """Valid while the tensor lives."""
    return memoryview((ctypes.c_ubyte * dense.nbytes).from_address(dense.data_ptr())).cast("B")
