"""Reductions, scans, sorts and norms. ggml's work on rows, so the axis is moved to the end."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .elementwise import add, multiply
from .moves import permute, transpose
from .tensor import Tensor, call, cast, need, reshaped, same_floats


def _reduce(name: str, x: Tensor, dims: list[int] | None, keepdim: bool) -> Tensor:
    same_floats(x)
    axes = sorted(x.axis(dim) for dim in dims or range(x.ndim))
    need(len(set(axes)) == len(axes), "a meaning for an axis that is named twice")
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    outer, length = [x.shape[axis] for axis in kept], math.prod(x.shape[axis] for axis in axes)
    if name == "sum_rows" and not kept:
        result = call("sum", x)
    elif name == "argmax":
        need(length > 0, "a maximum of nothing")
        result = call(name, reshaped(permute(x, kept + axes), (math.prod(outer), length)), ndim=1)
    else:
        result = call(name, reshaped(permute(x, kept + axes), (*outer, length)))
    whole = [1 if axis in axes else each for axis, each in enumerate(x.shape)]
    return reshaped(result, whole if keepdim else outer)


def reduction(name: str) -> Callable[..., Tensor]:
    def op(self: Tensor, dtype: Any, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
        return _reduce(name, cast(self, dtype), dim, keepdim)

    return op


def argmax(self: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return _reduce("argmax", self, None if dim is None else [dim], keepdim)


def along(name: str, x: Tensor, dim: int, *arguments: Any) -> Tensor:
    same_floats(x)
    return transpose(call(name, transpose(x, dim, -1), *arguments), dim, -1)


def _with_values(x: Tensor, dim: int, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Looks the values up as llama.cpp does for its experts, as rows of one element."""
    places = transpose(indices, dim, -1)
    count = math.prod(places.shape[:-1])
    table = reshaped(transpose(x, dim, -1), (count, x.shape[dim], 1))
    values = call("get_rows", table, reshaped(places, (count, places.shape[-1])))
    return transpose(reshaped(cast(values, x.dtype), places.shape), dim, -1), indices


def argsort(
    self: Tensor, dim: int, descending: bool, stable: Literal[False, None] = None
) -> Tensor:
    return along("argsort", self, dim, int(descending))


def sort(
    self: Tensor, dim: int, descending: bool, stable: Literal[False, None] = None
) -> tuple[Tensor, Tensor]:
    return _with_values(self, dim, argsort(self, dim, descending, stable))


def topk(self: Tensor, k: int, dim: int, sorted: bool) -> tuple[Tensor, Tensor]:
    need(k >= 0, "negative lengths")
    return _with_values(self, dim, along("argsort_top_k" if sorted else "top_k", self, dim, k))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: list[int]) -> Tensor:
    """`shape` is the one in which the parameters meet `x`."""
    for op, operand in ((multiply, weight), (add, bias)):
        if operand is not None:
            x = op(x, reshaped(operand, shape))
    return x


def _norm(
    name: str, x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    same_floats(x, weight, bias)
    own = [x.shape[-len(shape) :], *(each.shape for each in (weight, bias) if each is not None)]
    need(bool(shape) and all(each == tuple(shape) for each in own), "a norm of such shapes")
    rows = reshaped(x, (*x.shape[: -len(shape)], math.prod(shape)))
    return _affine(reshaped(call(name, rows, float(eps)), x.shape), weight, bias, shape)


def layer_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    return _norm("norm", input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float | None
) -> Tensor:
    eps = float(np.finfo("f4").eps) if eps is None else eps
    return _norm("rms_norm", input, normalized_shape, weight, None, eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    same_floats(input, weight, bias)
    need(input.ndim >= 2 and num_groups > 0, "a norm of such shapes")
    channels = input.shape[1]
    fits = all(each.shape == (channels,) for each in (weight, bias) if each is not None)
    need(fits and channels % num_groups == 0, "a norm of such shapes")
    images = reshaped(input, (*input.shape, 1, 1)[:4])
    result = _affine(
        call("group_norm", images, num_groups, float(eps)), weight, bias, [channels, 1, 1]
    )
    return reshaped(result, input.shape)


OPS: dict[str, Callable[..., Any]] = {
    **{op.__name__: op for op in (argmax, argsort, sort, topk, layer_norm, rms_norm, group_norm)},
    "sum": reduction("sum_rows"),
    "mean": reduction("mean"),
    "cumsum": lambda self, dim, dtype: along("cumsum", cast(self, dtype), dim),
    "softmax": lambda self, dim, dtype: along("soft_max", cast(self, dtype), dim),
}
