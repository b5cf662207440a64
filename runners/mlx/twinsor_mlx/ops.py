"""ATen's ops as calls of `mlx.core`."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
from twinsor_shared import numpy_math, numpy_shapes
from twinsor_shared.arguments import Ops, Tensor, axes, choose, renamed, require
from twinsor_shared.numpy_math import in_dtype, unary_ops
from twinsor_shared.numpy_shapes import Key

NAMES = """
    f64:float64 f32:float32 f16:float16 bf16:bfloat16 i64:int64 i32:int32 i16:int16 i8:int8
    u8:uint8 u16:uint16 u32:uint32 u64:uint64 bool:bool_ complex64
"""
DTYPES = {key: getattr(mx, name) for key, name in renamed(NAMES).items()}


def in_bounds(x: Tensor, key: Key) -> Key:
    """MLX documents that it checks no index, so one out of range would reach any memory."""
    for size, index in zip(x.shape, key):
        if not isinstance(index, slice):
            index = mx.array(index)
            require(index.dtype != mx.bool_, "no indexing by a mask")
            is_inside = not index.size or -size <= index.min().item() <= index.max().item() < size
            require(is_inside, "an index out of range is undefined")
    return key


def update(x: Tensor, key: Key, how: str, values: Tensor) -> Tensor:
    if how == "set":
        copy = mx.array(x)
        copy[key] = values
        return copy
    methods = {"sum": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}
    return getattr(x.at[key], choose(methods, how, "scatter with the reduction"))(values)


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    quotient = mx.floor_divide(a, b)
    is_whole = not mx.issubdtype(quotient.dtype, mx.inexact)
    require(is_whole, "no exact floor division of floats: MLX floors the rounded quotient")
    return quotient


def argsort(self: Tensor, dim: int, stable: bool | None = None) -> Tensor:
    """Always stable, which is one of the orders that `stable=False` allows."""
    return mx.stop_gradient(mx.argsort(self, dim)).astype(mx.int64)


def triangle(keep: Any, x: Tensor, diagonal: int) -> Tensor:
    require(abs(diagonal) < 2**31, "no diagonal past 32 bits")
    return keep(x, diagonal)


def vector_norm(self: Tensor, ord: float, dim: list[int] | None, keepdim: bool, dtype: Any) -> Any:
    x = self if dtype is None else self.astype(dtype)
    if ord == 2 and not dim:
        return mx.linalg.norm(x, keepdims=keepdim)
    require(len(dim or x.shape) == 1, "no vector norm over several axes")
    return mx.linalg.norm(x, ord, dim or [0], keepdim)


def scaled_product(c: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, rank: int) -> Tensor:
    fits = a.ndim == b.ndim == rank >= c.ndim and a.shape[:-2] == b.shape[:-2]
    require(fits, "no `addmm` but the general one, which takes any ranks")
    return mx.addmm(c, a, b, alpha, beta)


def addmm(self: Tensor, mat1: Tensor, mat2: Tensor, beta: float, alpha: float) -> Tensor:
    return scaled_product(self, mat1, mat2, beta, alpha, 2)


def baddbmm(self: Tensor, batch1: Tensor, batch2: Tensor, beta: float, alpha: float) -> Tensor:
    return scaled_product(self, batch1, batch2, beta, alpha, 3)


OPS: Ops = {
    **numpy_math.elementwise_ops(mx, floor_divide),
    **numpy_math.reduction_ops(mx),
    **numpy_math.fft_ops(mx.fft),
    **numpy_shapes.shape_ops(mx, DTYPES, {"reflect": "reflect", "replicate": "edge"}),
    **numpy_shapes.index_ops(mx, update, in_bounds),
    **unary_ops(mx, "rsqrt erf sigmoid contiguous"),
    "flatten": lambda self, start_dim, end_dim: mx.flatten(self, start_dim, end_dim),
    "tril": lambda self, diagonal: triangle(mx.tril, self, diagonal),
    "triu": lambda self, diagonal: triangle(mx.triu, self, diagonal),
    "softmax": lambda self, dim, dtype: in_dtype(lambda x: mx.softmax(x, dim), self, dtype),
    "logsumexp": lambda self, dim, keepdim: mx.logsumexp(self, axes(dim), keepdim),
    "linalg_vector_norm": vector_norm,
    "sort": lambda self, dim, stable=None: (mx.sort(self, dim), argsort(self, dim)),
    "argsort": argsort,
    "addmm": addmm,
    "baddbmm": baddbmm,
}
