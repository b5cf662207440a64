"""ATen's ops as calls of `jax.numpy`, `jax.nn`, `jax.lax` and `jax.image`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax, nn
from twinsor_runner import FP8
from twinsor_shared import numpy_math, numpy_shapes
from twinsor_shared.arguments import (
    Ops,
    Tensor,
    axes,
    choose,
    pad_pairs,
    per_axis,
    renamed,
    require,
    resized,
    with_batch,
)
from twinsor_shared.numpy_math import binary_ops, in_dtype, unary_ops, with_affine

NAMES = """
    f64:float64 f32:float32 f16:float16 bf16:bfloat16 i64:int64 i32:int32 i16:int16 i8:int8
    u8:uint8 u16:uint16 u32:uint32 u64:uint64 bool complex64 complex128
"""
DTYPES = {
    key: jnp.dtype(getattr(jnp, name))
    for key, name in renamed(" ".join([NAMES, *FP8])).items()
    if hasattr(jnp, name)
}
ACTIVATIONS = """
    relu relu6 sigmoid silu softplus log_sigmoid mish hardtanh:hard_tanh hardswish:hard_swish
    hardsigmoid:hard_sigmoid
"""


def update(x: Tensor, key: Any, how: str, values: Tensor) -> Tensor:
    methods = {"set": "set", "sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}
    return getattr(x.at[key], choose(methods, how, "scatter with the reduction"))(values)


def gelu(self: Tensor, approximate: str) -> Tensor:
    return nn.gelu(self, choose({"none": False, "tanh": True}, approximate, "approximation"))


def constant_pad_nd(self: Tensor, pad: list[int], value: Any) -> Tensor:
    return lax.pad(self, jnp.asarray(value, self.dtype), [(*p, 0) for p in pad_pairs(self, pad)])


def argsort(self: Tensor, dim: int, descending: bool, stable: bool | None = None) -> Tensor:
    """Always stable, as by default, which is one of the orders that `stable=False` allows."""
    return jnp.argsort(self, dim, descending=descending).astype(jnp.int64)


def sort(self: Tensor, dim: int, descending: bool, stable: bool | None = None) -> Any:
    return jnp.sort(self, dim, descending=descending), argsort(self, dim, descending)


def topk(self: Tensor, k: int, dim: int, sorted: bool) -> Any:
    values, indices = lax.top_k(self, k, axis=dim)
    return values, indices.astype(jnp.int64)


def vector_norm(self: Tensor, ord: float, dim: list[int] | None, keepdim: bool, dtype: Any) -> Any:
    x = self if dtype is None else self.astype(dtype)
    return jnp.linalg.vector_norm(x, axis=axes(dim), keepdims=keepdim, ord=ord)


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    require(weight.ndim == 2, "no linear layer without a matrix")
    return with_affine(jnp.matmul(input, weight.T), None, bias, weight.shape[:1])


def layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    shape = tuple(normalized_shape)
    require(shape and input.shape[-len(shape) :] == shape, "no norm but over the last axes")
    y = nn.standardize(input, tuple(range(-len(shape), 0)), epsilon=eps)
    return with_affine(y, weight, bias, shape)


def with_channel_bias(y: Tensor, bias: Tensor) -> Tensor:
    units = (1,) * (y.ndim - 2)
    bias = None if bias is None else bias.reshape(bias.shape + units)
    return with_affine(y, None, bias, (y.shape[1], *units))


def convolution(rank: int) -> Callable[..., Tensor]:
    def op(
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: list[int],
        padding: list[int] | str,
        dilation: list[int],
        groups: int,
    ) -> Tensor:
        pads = padding if isinstance(padding, str) else [(p, p) for p in per_axis(padding, rank)]

        def layer(x: Tensor) -> Tensor:
            y = lax.conv_general_dilated(
                x,
                weight,
                per_axis(stride, rank),
                pads,
                rhs_dilation=per_axis(dilation, rank),
                feature_group_count=groups,
            )
            return with_channel_bias(y, bias)

        return with_batch(input, rank, layer)

    return op


def transposed_convolution(rank: int) -> Callable[..., Tensor]:
    def op(
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: list[int],
        padding: list[int],
        output_padding: list[int],
        dilation: list[int],
    ) -> Tensor:
        require(weight.ndim == rank + 2, "no kernel of that rank")
        dilations, layout = per_axis(dilation, rank), tuple(range(rank + 2))
        # JAX pads the dilated input, where ATen crops the output.
        reaches = [step * (size - 1) for step, size in zip(dilations, weight.shape[2:])]
        crops = zip(reaches, per_axis(padding, rank), per_axis(output_padding, rank))
        pads = [(reach - crop, reach - crop + extra) for reach, crop, extra in crops]

        def layer(x: Tensor) -> Tensor:
            numbers = lax.ConvDimensionNumbers(layout, layout, layout)
            y = lax.conv_transpose(
                x, weight, per_axis(stride, rank), pads, dilations, numbers, transpose_kernel=True
            )
            return with_channel_bias(y, bias)

        return with_batch(input, rank, layer)

    return op


def max_pool(rank: int) -> Callable[..., Tensor]:
    def op(
        self: Tensor,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
    ) -> Tensor:
        require(self.ndim - rank in (1, 2), "no pooling that is for images alone")
        require(jnp.issubdtype(self.dtype, jnp.floating), "no pooling from -inf of integers")
        whole = (1,) * (self.ndim - rank)
        window, strides, dilations = (
            whole + per_axis(each, rank) for each in (kernel_size, stride or kernel_size, dilation)
        )
        pads = [(0, 0)] * len(whole) + [(p, p) for p in per_axis(padding, rank)]
        return lax.reduce_window(self, -jnp.inf, lax.max, window, strides, pads, None, dilations)

    return op


def resize(rank: int, method: str, antialias: bool) -> Callable[..., Tensor]:
    def op(
        output_size: list[int] | None,
        self: Tensor = None,
        input: Tensor = None,
        align_corners: bool = False,
        scale_factors: list[float] | None = None,
    ) -> Tensor:
        require(not align_corners, "no resizing with aligned corners")
        x = input if self is None else self
        size = resized(x, rank, output_size, scale_factors)
        return jax.image.resize(x, (*x.shape[:2], *size), method, antialias)

    return op


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    require(query.ndim == key.ndim == value.ndim in (3, 4), "no attention but of 3 or 4 axes")
    require(query.shape[:-3] == key.shape[:-3], "no attention that broadcasts the batch")
    require(key.shape == value.shape, "no attention with values of another shape than the keys")
    heads = query.shape[-3], key.shape[-3]
    require(enable_gqa or heads[1] in (1, heads[0]), "no attention that never groups heads")
    is_bias = attn_mask is not None and attn_mask.dtype != jnp.bool
    bias, mask = (attn_mask, None) if is_bias else (None, attn_mask)
    q, k, v = (jnp.swapaxes(each, -2, -3) for each in (query, key, value))
    y = nn.dot_product_attention(q, k, v, bias, mask, scale=scale, is_causal=is_causal)
    return jnp.swapaxes(y, -2, -3)


OPS: Ops = {
    **numpy_math.elementwise_ops(jnp, jnp.floor_divide),
    **numpy_math.reduction_ops(jnp),
    **numpy_math.fft_ops(jnp.fft),
    **numpy_shapes.shape_ops(jnp, DTYPES, numpy_shapes.PAD_MODES),
    **numpy_shapes.index_ops(jnp, update),
    **unary_ops(jnp, "exp2 angle clone:copy"),
    **unary_ops(lax, "rsqrt"),
    **unary_ops(jax.scipy.special, "erf"),
    **unary_ops(nn, ACTIVATIONS),
    **binary_ops(jnp, "fmod hypot copysign"),
    "gelu": gelu,
    "elu": lambda self, alpha: nn.elu(self, alpha),
    "leaky_relu": lambda self, negative_slope: nn.leaky_relu(self, negative_slope),
    "softmax": lambda self, dim, dtype: in_dtype(lambda x: nn.softmax(x, dim), self, dtype),
    "log_softmax": lambda self, dim, dtype: in_dtype(lambda x: nn.log_softmax(x, dim), self, dtype),
    "logsumexp": lambda self, dim, keepdim: nn.logsumexp(self, axes(dim), keepdims=keepdim),
    "linalg_vector_norm": vector_norm,
    "constant_pad_nd": constant_pad_nd,
    "nonzero": lambda self: jnp.argwhere(self),
    "sort": sort,
    "argsort": argsort,
    "topk": topk,
    "linear": linear,
    "layer_norm": layer_norm,
    "scaled_dot_product_attention": attention,
    **{f"conv{rank}d": convolution(rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": transposed_convolution(rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": max_pool(rank) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": resize(rank, "nearest", False) for rank in (1, 2, 3)},
    "upsample_linear1d": resize(1, "linear", False),
    "upsample_bilinear2d": resize(2, "linear", False),
    "upsample_trilinear3d": resize(3, "linear", False),
    "_upsample_bilinear2d_aa": resize(2, "linear", True),
    "_upsample_bicubic2d_aa": resize(2, "cubic", True),
}
