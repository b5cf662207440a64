"""Products of fp8 matrices with scales."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...dtypes import is_fp8
from ..kinds.units import LOSS
from ..reasons import Reason
from ..tape import Jitter, Observed
from .registry import Finder, Rule, declare


def product(
    self: Tensor, mat2: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Any = None, **_: Any
) -> Tensor:
    """In the operands' own dtype. PyTorch's kernel takes only fp8."""
    result = (self * scale_a) @ (mat2 * scale_b)
    return result if bias is None else result + bias


def formula(seen: Observed, jitter: Jitter) -> Tensor:
    """The CPU scales the operands. Matrix units take them as they are, and truncate their sums."""
    args = seen.args
    a, b = args["self"].float() * args["scale_a"], args["mat2"].float() * args["scale_b"]

    def truncation(eps: float, a: Tensor, b: Tensor, net: Tensor) -> Tensor:
        return (net.abs() + (a.square() @ b.square()).sqrt()) * (eps * LOSS * (a.shape[-1] - 1))

    result = a @ b
    result = jitter(result, truncation, a, b, result)
    result = result if args.get("bias") is None else result + args["bias"].float()
    return result.to(seen.result.dtype)


def scaled_result(seen: Observed) -> Tensor | None:
    """The CPU ignores `scale_result`, and cuBLAS applies it to a result in fp8."""
    scale = seen.args.get("scale_result")
    if scale is None or not is_fp8(seen.result.dtype):
        return None
    return torch.ne(scale, 1).any().expand(seen.result.shape)


declare(
    "_scaled_mm",
    Rule(formula=formula, kernel=product, unspecified=[Finder(scaled_result, Reason.KERNELS)]),
)
