"""Turns a short formula into replacements for PyTorch's kernels.

A replacement sits below autograd, so backward passes and composite ops use it too, as they would
use a real backend's kernel. It returns NotImplemented to leave a call to PyTorch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

Formula = Callable[..., Any]


@dataclass
class Variant:
    # The replacement for each ATen op, by name.
    kernels: dict[str, Formula]
    # The ops whose cases are run. With none, all cases are.
    ops: list[str]
    # Whether it replaces the program's own calls, so that autograd differentiates its formula.
    is_above_autograd: bool = False
    # With any, only the cases that have one of these tags are run.
    tags: list[str] = field(default_factory=list)
    # Whether it must see what its target held before, so that PyTorch's kernel gets copies.
    # Only such a one replaces the overloads with `out`.
    goes_first: bool = False


def working(value: Any) -> Any:
    """Halves are computed in f32."""
    is_half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half else value


def raw(names: str, formula: Formula, ops: str = "") -> Variant:
    """`formula` takes the op's own arguments."""
    return Variant(dict.fromkeys(names.split(), formula), (ops or names).split())


def floats(names: str, formula: Formula, ops: str = "") -> Variant:
    """The same for float tensors of one dtype that are not empty, with halves widened.

    A call that asks for a result of another dtype is left to PyTorch.
    """

    def kernel(*args: Any, **kwargs: Any) -> Any:
        tensors = [arg for arg in args if isinstance(arg, Tensor) and arg.dtype != torch.int64]
        if not tensors or tensors[0] is not args[0] or kwargs.get("dtype"):
            return NotImplemented
        if any(isinstance(arg, complex) for arg in args):
            return NotImplemented
        dtype = tensors[0].dtype
        if not dtype.is_floating_point or any(t.dtype != dtype or not t.numel() for t in tensors):
            return NotImplemented
        result = formula(*map(working, args), **kwargs)
        if isinstance(result, tuple):
            return tuple(part.to(dtype) for part in result)
        return result if result is NotImplemented else result.to(dtype)

    return raw(names, kernel, ops)


def composed(name: str, formula: Formula) -> Variant:
    """An op as a small library writes it: from other ops, with the gradient that follows."""
    positional = floats(name, formula).kernels[name]

    def kernel(**args: Any) -> Any:
        return NotImplemented if args.get("dtype") else positional(*args.values())

    return Variant({name: kernel}, [name], is_above_autograd=True)


def reduction(names: str, formula: Formula, ops: str = "") -> Variant:
    """`formula` reduces the last axis of a matrix."""

    def kernel(
        x: Tensor, dim: Any = None, keepdim: bool = False, dtype: None = None, **kwargs: Any
    ) -> Any:
        if not x.dim():
            return NotImplemented
        dims = [axis % x.dim() for axis in dim or range(x.dim())]
        rows = x.movedim(dims, list(range(-len(dims), 0))).reshape(
            -1, math.prod(x.shape[axis] for axis in dims)
        )
        shape = [
            1 if axis in dims else size
            for axis, size in enumerate(x.shape)
            if keepdim or axis not in dims
        ]
        return formula(rows, **kwargs).reshape(shape)

    return floats(names, kernel, ops)


def product(formula: Formula, ops: str = "matmul") -> Variant:
    """`formula` multiplies two batches of matrices."""

    def kernel(a: Tensor, b: Tensor) -> Any:
        if a.dim() == 3:
            return formula(a, b)
        result = formula(a.reshape(1, -1, len(b)), b.reshape(1, len(b), -1))
        return result.reshape(a.shape[:-1] + b.shape[1:])

    return floats("mm bmm mv dot", kernel, ops)


def softmax(formula: Formula, name: str = "softmax") -> Variant:
    """`formula` works along the last axis."""

    def kernel(x: Tensor, dim: int, _: bool) -> Any:
        return (
            formula(x.movedim(dim, -1)).movedim(-1, dim).contiguous() if x.dim() else NotImplemented
        )

    return floats(f"_{name}", kernel, name)


def layer_norm(
    moments: Formula, rstd: Formula = lambda var, eps: (var + eps).rsqrt(), folds: bool = False
) -> Variant:
    """`moments` gives the mean and the variance along the last axis."""

    def kernel(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
        kept = x.shape[: -len(shape)] + (1,) * len(shape)
        mean, var = (part.reshape(kept) for part in moments(x.flatten(-len(shape))))
        scale = rstd(var, eps)
        y = x * scale - mean * scale if folds else (x - mean) * scale
        # PyTorch's backward kernel reads all three as contiguous.
        parts = (affine(y, weight, bias), mean, scale)
        return tuple(part.contiguous() for part in parts)

    return floats("native_layer_norm", kernel, "layer_norm")


def affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def in_order(terms: Tensor) -> Tensor:
    """The sum along the last axis, one term after another in the terms' own precision."""
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.array(np.cumsum(terms.contiguous().numpy(), axis=-1)[..., -1]))


def terms(a: Tensor, b: Tensor) -> Tensor:
    """The products of a matrix multiplication, with those of one result along the last axis."""
    return a.unsqueeze(-2) * b.mT.unsqueeze(-3)


def two_pass(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = in_order(x) / x.shape[-1]
    return mean, in_order((x - mean.unsqueeze(-1)) ** 2) / x.shape[-1]


def shifted(x: Tensor) -> Tensor:
    return x - x.amax(-1, keepdim=True)


def normalised(x: Tensor) -> Tensor:
    return x / x.sum(-1, keepdim=True)
