"""ATen's layers and losses as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from twinsor_shared.arguments import (
    Ops,
    Tensor,
    choose,
    loss_reduction,
    per_axis,
    require,
    require_heads,
    resized,
    with_batch,
)

from .session import attribute, integers, node, type_code
from .shapes import reshape


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    require(input.ndim and weight.ndim == 2, "no Gemm without matrices")
    rows = reshape(input, [int(np.prod(input.shape[:-1])), input.shape[-1]])
    return reshape(node("Gemm", rows, weight, bias, transB=1), input.shape[:-1] + weight.shape[:1])


def filled(parameter: Tensor, shape: Any, value: int, like: Tensor) -> Tensor:
    """ONNX requires some parameters that ATen does not."""
    return np.full(shape, value, like.dtype) if parameter is None else parameter


def norm_options(x: Tensor, eps: float) -> dict[str, Any]:
    """The statistics are kept in f32 unless the node says otherwise."""
    stash = type_code(x.dtype) if x.dtype == np.float64 else None
    return {"epsilon": attribute(eps, x), "stash_type": stash}


def last_axes(x: Tensor, shape: list[int]) -> int:
    require(shape and list(x.shape[-len(shape) :]) == shape, "no norm but over the last axes")
    return -len(shape)


def layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    axis, scale = last_axes(input, normalized_shape), filled(weight, normalized_shape, 1, input)
    return node("LayerNormalization", input, scale, bias, axis=axis, **norm_options(input, eps))


def rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor, eps: float) -> Tensor:
    axis, scale = last_axes(input, normalized_shape), filled(weight, normalized_shape, 1, input)
    return node("RMSNormalization", input, scale, axis=axis, **norm_options(input, eps))


def channel_parameters(x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    require(x.ndim >= 2, "no norm without channels")
    return [filled(weight, x.shape[1], 1, x), filled(bias, x.shape[1], 0, x)]


def group_norm(input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    parameters, options = channel_parameters(input, weight, bias), norm_options(input, eps)
    return node("GroupNormalization", input, *parameters, num_groups=num_groups, **options)


def batch_norm(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`momentum` has no part in inference."""
    has_statistics = running_mean is not None and running_var is not None
    require(has_statistics and not training, "no batch norm but for inference")
    parameters = [*channel_parameters(input, weight, bias), running_mean, running_var]
    return node("BatchNormalization", input, *parameters, epsilon=attribute(eps, input))


def window(rank: int, stride: Any, padding: Any, dilation: Any = None) -> dict[str, Any]:
    options: dict[str, Any] = {"strides": per_axis(stride, rank)}
    if dilation is not None:
        options["dilations"] = per_axis(dilation, rank)
    if isinstance(padding, str):
        names = {"same": "SAME_UPPER", "valid": "VALID"}
        return {**options, "auto_pad": choose(names, padding, "padding")}
    return {**options, "pads": per_axis(padding, rank) * 2}


def convolution(op: str, rank: int) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: list[int],
        padding: list[int] | str,
        dilation: list[int],
        groups: int,
        output_padding: list[int] | None = None,
    ) -> Tensor:
        options = window(rank, stride, padding, dilation)
        options["output_padding"] = output_padding and per_axis(output_padding, rank)
        return with_batch(input, rank, lambda x: node(op, x, weight, bias, group=groups, **options))

    return convolve


def pool(op: str, rank: int) -> Callable[..., Tensor]:
    def reduce(
        self: Tensor,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        dilation: list[int] | None = None,
        count_include_pad: bool | None = None,
    ) -> Tensor:
        options = window(rank, stride or kernel_size, padding, dilation)
        options.update(kernel_shape=per_axis(kernel_size, rank), ceil_mode=int(ceil_mode))
        options["count_include_pad"] = None if count_include_pad is None else int(count_include_pad)
        return with_batch(self, rank, lambda x: node(op, x, **options))

    return reduce


def global_average(rank: int) -> Callable[..., Tensor]:
    def reduce(self: Tensor, output_size: list[int]) -> Tensor:
        is_global = output_size == [1] * rank and self.ndim - rank in (1, 2)
        require(is_global, "no adaptive pooling but to one element")
        return with_batch(self, rank, lambda x: node("GlobalAveragePool", x))

    return reduce


def resize(rank: int, coordinates: str = "half_pixel", **options: Any) -> Callable[..., Tensor]:
    def op(
        output_size: list[int] | None,
        self: Tensor = None,
        input: Tensor = None,
        align_corners: bool = False,
        scale_factors: list[float] | None = None,
    ) -> Tensor:
        x = input if self is None else self
        sizes = integers([*x.shape[:2], *resized(x, rank, output_size, scale_factors)])
        require(not (align_corners and options.get("antialias")), "no such antialiasing")
        mode = "align_corners" if align_corners else coordinates
        return node("Resize", x, None, None, sizes, coordinate_transformation_mode=mode, **options)

    return op


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    mode = choose(dict(enumerate(["linear", "nearest", "cubic"])), interpolation_mode, "mode")
    padding = choose(dict(enumerate(["zeros", "border", "reflection"])), padding_mode, "padding")
    return node(
        "GridSample", input, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners)
    )


def col2im(
    self: Tensor,
    output_size: list[int],
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    sizes = [integers(per_axis(each, 2)) for each in (output_size, kernel_size)]
    options = window(2, stride, padding, dilation)
    return with_batch(self, 1, lambda x: node("Col2Im", x, *sizes, **options))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    require_heads(query, key, value, enable_gqa)
    is_padded = attn_mask is not None and attn_mask.shape[-1:] != key.shape[2:3]
    require(not is_padded, "no mask that broadcasts over the keys: ONNX pads a short one")
    require(scale != 0, "no scale of 0, which stands for the default")
    factor = None if scale is None else attribute(scale, query)
    return node("Attention", query, key, value, attn_mask, is_causal=int(is_causal), scale=factor)


def class_loss(op: str) -> Callable[..., Tensor]:
    def loss(
        self: Tensor, target: Tensor, weight: Tensor, reduction: int, ignore_index: int
    ) -> Any:
        require(self.ndim >= 2, "no loss without a batch")
        how = loss_reduction(reduction)
        return node(op, self, target, weight, reduction=how, ignore_index=ignore_index)

    return loss


RANKS = (1, 2, 3)
ANTIALIASED: dict[str, Any] = {"antialias": 1, "exclude_outside": 1}
LAYERS: Ops = {
    "linear": linear,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "group_norm": group_norm,
    "batch_norm": batch_norm,
    **{f"conv{rank}d": convolution("Conv", rank) for rank in RANKS},
    **{f"conv_transpose{rank}d": convolution("ConvTranspose", rank) for rank in RANKS},
    **{f"max_pool{rank}d": pool("MaxPool", rank) for rank in RANKS},
    **{f"avg_pool{rank}d": pool("AveragePool", rank) for rank in RANKS},
    **{f"adaptive_avg_pool{rank}d": global_average(rank) for rank in RANKS},
    **{f"upsample_nearest{n}d": resize(n, "asymmetric", nearest_mode="floor") for n in RANKS},
    **{f"_upsample_nearest_exact{n}d": resize(n, nearest_mode="round_prefer_ceil") for n in RANKS},
    "upsample_linear1d": resize(1, mode="linear"),
    "upsample_bilinear2d": resize(2, mode="linear"),
    "upsample_trilinear3d": resize(3, mode="linear"),
    "upsample_bicubic2d": resize(2, mode="cubic"),
    "_upsample_bilinear2d_aa": resize(2, mode="linear", **ANTIALIASED),
    "_upsample_bicubic2d_aa": resize(2, mode="cubic", cubic_coeff_a=-0.5, **ANTIALIASED),
    "grid_sampler_2d": grid_sampler,
    "grid_sampler_3d": grid_sampler,
    "col2im": col2im,
    "scaled_dot_product_attention": attention,
    "cross_entropy_loss": class_loss("SoftmaxCrossEntropyLoss"),
    "nll_loss_nd": class_loss("NegativeLogLikelihoodLoss"),
}
