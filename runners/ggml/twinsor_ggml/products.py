"""Matrix products and attention. ggml's give f32, which is then cast to the operands' dtype."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from twinsor_shared.arguments import product_ops

from .elementwise import add
from .moves import transpose
from .tensor import Tensor, broadcast, call, cast, constant, need, repeated, reshaped, same_floats


def _mul_mat(weights: Tensor, x: Tensor) -> Tensor:
    """`x @ weights.mT` in f32. ggml repeats only the weights."""
    same_floats(weights, x)
    x = repeated(x, (*broadcast(weights.shape[:-2], x.shape[:-2]), *x.shape[-2:]))
    return call("mul_mat", weights, x, ndim=x.ndim, precision="mul_mat_set_prec")


def matmul(self: Tensor, other: Tensor) -> Tensor:
    need(self.ndim > 0 and other.ndim > 0, "a product of scalars")
    left = replace(self, ndim=max(self.ndim, 2))
    right = transpose(other, -1, -2) if other.ndim > 1 else replace(other, ndim=2)
    result = cast(_mul_mat(right, left), self.dtype)
    *batch, rows, columns = result.shape
    return reshaped(result, batch + [rows] * (self.ndim > 1) + [columns] * (other.ndim > 1))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    dtype = same_floats(input, weight, bias)
    need(input.ndim > 0 and weight.ndim == 2, "a product of such shapes")
    result = replace(_mul_mat(weight, replace(input, ndim=max(input.ndim, 2))), ndim=input.ndim)
    if bias is not None:
        need(bias.shape == weight.shape[:1], "a bias of this shape")
        result = add(result, cast(bias, "f32"))
    return cast(result, dtype)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    dtype, ndim = same_floats(query, key, value), query.ndim
    need(2 + enable_gqa <= ndim == key.ndim == value.ndim, "attention of such ranks")
    q, k, v = (replace(each, ndim=4) for each in (query, key, value))
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    need(min(q.size, k.size, v.size) > 0, "attention of empty tensors")
    fits = heads % k.shape[1] == 0 if enable_gqa else k.shape[1] in (1, heads)
    need(fits and k.shape[:3] == v.shape[:3] and k.shape[0] == batch, "attention of such shapes")
    mask = attn_mask
    if mask is not None:
        need(mask.dtype == dtype == "f16" and not is_causal, "masks other than one of f16")
        scores = (batch, heads, queries, keys)
        need(2 <= mask.ndim <= ndim and broadcast(mask.shape, scores) == scores, "such a mask")
        mask = repeated(mask, (*mask.shape[:-2], queries, keys))
    elif is_causal:
        mask = constant(np.triu(np.full((queries, keys), -np.inf, "f2"), 1), "f16")
    factor = width**-0.5 if scale is None else float(scale)
    operands = (cast(q, "f32"), k, v, mask, factor, 0.0, 0.0)
    result = call("flash_attn_ext", *operands, precision="flash_attn_ext_set_prec")
    return replace(transpose(cast(result, dtype), 1, 2), ndim=ndim)


OPS: dict[str, Callable[..., Any]] = {
    **product_ops(matmul),
    "linear": linear,
    "scaled_dot_product_attention": attention,
}
