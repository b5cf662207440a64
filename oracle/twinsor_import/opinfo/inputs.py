"""A sample's tensors as the inputs of a case."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import Json
from ..dtypes import DTYPE_NAMES
from .calls import Input, LeftOut

# The few samples beyond this would take most of the oracle's time.
MAX_ELEMENTS = 1 << 18


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in DTYPE_NAMES:
        raise LeftOut("has a dtype that cases lack")
    return DTYPE_NAMES[dtype]


def check(value: Tensor) -> None:
    if value.layout != torch.strided:
        raise LeftOut("has a sparse tensor")
    dtype_name(value.dtype)
    if value.numel() > MAX_ELEMENTS:
        raise LeftOut(f"has a tensor of over {MAX_ELEMENTS} elements")


def layouts(shape: torch.Size) -> dict[str, list[int]]:
    """The strides of those layouts of case files that samples have."""

    def dense(order: Any) -> list[int]:
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis], step = step, step * max(shape[axis], 1)
        return strides

    axes = list(range(len(shape)))
    found = {"contiguous": dense(axes)}
    if len(shape) > 1:
        found["transposed"] = dense([*axes[:-2], axes[-1], axes[-2]])
        found["permuted"] = dense(axes[::-1])
        found["channels_last"] = dense([0, *axes[2:], 1])
    found["broadcast"] = [0, *found["contiguous"][1:]][: len(shape)]
    found["stepped"] = [2 * stride for stride in found["contiguous"]]
    return found


def layout_of(one: Input) -> str:
    """The layout with the sample's strides, or else one that is not dense either."""
    shape = one.value.shape

    def fits(strides: list[int]) -> bool:
        return all(size == 1 or a == b for size, a, b in zip(shape, strides, one.strides))

    found = (name for name, strides in layouts(shape).items() if 0 in shape or fits(strides))
    return next(found, "stepped")


def laid_out(one: Input) -> Tensor:
    """A copy with the strides that the harness will give it."""
    value, layout = one.value, layout_of(one)
    if layout == "broadcast":
        return value[:1].clone(memory_format=torch.contiguous_format).expand(value.shape)
    strides = layouts(value.shape)[layout]
    return torch.empty_strided(value.shape, strides, dtype=value.dtype).copy_(value)


def describe(one: Input) -> Json:
    value = one.value
    dense = torch.empty(value.shape, dtype=value.dtype).copy_(value).flatten()
    return {
        "dtype": dtype_name(value.dtype),
        "shape": list(value.shape),
        "layout": layout_of(one),
        "hex": dense.view(torch.uint8).numpy().tobytes().hex() if len(dense) else "",
    }
