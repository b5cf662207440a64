"""A `dtype` argument that is narrower than the operand.

PyTorch's manual has the operand cast first. Some of its kernels and gradients skip that rounding,
so both ways must pass.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..program import Json, Program, operands
from .formats import FORMATS
from .tape import Jitter

# Their gradients are computed in the operand's dtype.
WIDE_GRADIENTS = {"cumsum", "cumprod"}


def maybe_rounded(value: Tensor, dtype: torch.dtype, jitter: Jitter) -> Tensor:
    """`value`, with the error that a cast to `dtype` would cost as its noise."""
    if dtype not in FORMATS or FORMATS[dtype].digits >= FORMATS[value.dtype].digits:
        return value
    return jitter(value, lambda _, exact: (FORMATS[dtype].round(exact) - exact).abs(), value)


def round_gradient(program: Program, step: Json, jitter: Jitter) -> None:
    """Lets the gradient of a step that has run pass through the result's dtype."""
    if step["op"] not in WIDE_GRADIENTS:
        return
    result = program.scope[step["results"][0]]
    (name,) = operands(step["args"]["self"])
    if result.grad_fn and result.dtype != program.scope[name].dtype:
        result.grad_fn.register_hook(
            lambda grads, _: tuple(
                None if grad is None else maybe_rounded(grad, result.dtype, jitter)
                for grad in grads
            )
        )
