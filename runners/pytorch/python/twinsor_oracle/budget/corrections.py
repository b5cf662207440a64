"""Stand-ins for the f64 kernels of PyTorch that are too far off to give the truth."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor


def log1p(self: Tensor) -> Tensor:
    """The vector kernel loses subnormals, and overflows past 1e307."""
    if not self.is_floating_point():
        return self.log1p()
    return torch.where(
        self.abs() < 1e-300, self, torch.where(self > 1e300, self.log(), self.log1p())
    )


def hardsigmoid_backward(grad_output: Tensor, self: Tensor) -> Tensor:
    """The kernel's one sixth is an f32."""
    return torch.where(self.abs() < 3, grad_output / 6, 0.0)


CORRECTED: dict[object, Callable[..., Tensor]] = {
    torch.ops.aten.log1p.default: log1p,
    torch.ops.aten.hardsigmoid_backward.default: hardsigmoid_backward,
}
