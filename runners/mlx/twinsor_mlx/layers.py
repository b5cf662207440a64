"""ATen's layers and losses as calls of `mlx.nn` and `mx.fast`, which keep channels last."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx import nn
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
from twinsor_shared.numpy_math import in_dtype, unary_ops, with_affine

from .ops import in_bounds


def channels_last(x: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
    require(x.ndim >= 2, "no channels to move")
    return mx.moveaxis(layer(mx.moveaxis(x, 1, -1)), -1, 1)


def image_layer(x: Tensor, rank: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    return with_batch(x, rank, lambda batch: channels_last(batch, layer))


def option(values: list[int], rank: int) -> Any:
    """The functions for one axis take a number."""
    require(len(values) in (1, rank), "no option for another number of axes")
    return values[0] if rank == 1 else per_axis(values, rank)


def gelu(self: Tensor, approximate: str) -> Tensor:
    return choose({"none": nn.gelu, "tanh": nn.gelu_approx}, approximate, "approximation")(self)


def leaky_relu(self: Tensor, negative_slope: float) -> Tensor:
    require(negative_slope <= 1, "no slope above 1: MLX defines it as a maximum")
    return nn.leaky_relu(self, negative_slope)


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    require(weight.ndim == 2, "no linear layer without a matrix")
    layer = nn.Linear(1, 1, bias is not None)
    return with_parameters(layer, weight=weight, bias=bias)(input)


def with_parameters(layer: Any, **parameters: Tensor) -> Any:
    """Those that are None keep their initial ones or zeros."""
    return layer.update({name: value for name, value in parameters.items() if value is not None})


def last_axis_only(x: Tensor, normalized_shape: list[int]) -> None:
    require(x.ndim and list(x.shape[-1:]) == normalized_shape, "no norm but over the last axis")


def layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    last_axis_only(input, normalized_shape)
    return mx.fast.layer_norm(input, weight, bias, eps)


def rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor, eps: float) -> Tensor:
    last_axis_only(input, normalized_shape)
    return mx.fast.rms_norm(input, weight, eps)


def has_affine(input: Tensor, weight: Tensor, bias: Tensor) -> bool:
    require(input.ndim >= 2, "no norm without channels")
    require((weight is None) == (bias is None), "no norm with only one of weight and bias")
    return weight is not None


def group_norm(input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    is_affine = has_affine(input, weight, bias)
    layer = nn.GroupNorm(num_groups, input.shape[1], eps, is_affine, pytorch_compatible=True)
    return channels_last(input, with_parameters(layer, weight=weight, bias=bias))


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
    is_affine = has_affine(input, weight, bias)
    require(input.ndim <= 4, "no batch norm of volumes")
    given = {each is not None for each in (running_mean, running_var)}
    require(given == {not training}, "no batch norm that updates its statistics in place")
    layer = nn.BatchNorm(input.shape[1], eps, momentum, is_affine, not training).train(training)
    statistics = {"running_mean": running_mean, "running_var": running_var}
    return channels_last(input, with_parameters(layer, weight=weight, bias=bias, **statistics))


def convolution(rank: int, is_transposed: bool) -> Callable[..., Tensor]:
    def op(
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        groups: int,
        output_padding: list[int] | None = None,
    ) -> Tensor:
        require(weight.ndim >= 2, "no kernel without channels")
        require(groups == 1 or not is_transposed, "no groups in ATen's layout of the kernel")
        name = f"conv_transpose{rank}d" if is_transposed else f"conv{rank}d"
        kernel = mx.moveaxis(weight, 0 if is_transposed else 1, -1)
        given = (stride, padding, dilation, output_padding)
        options = [option(each, rank) for each in given if each is not None]

        def layer(x: Tensor) -> Tensor:
            y = getattr(mx, name)(x, kernel, *options, groups=groups)
            return with_affine(y, None, bias, y.shape[-1:])

        return image_layer(input, rank, layer)

    return op


def pool(kind: str, rank: int) -> Callable[..., Tensor]:
    def op(self: Tensor, kernel_size: list[int], stride: list[int], padding: list[int]) -> Tensor:
        options = [option(each, rank) for each in (kernel_size, stride or kernel_size, padding)]
        return image_layer(self, rank, getattr(nn, f"{kind}Pool{rank}d")(*options))

    return op


def upsample(rank: int, mode: str, antialias: bool = False) -> Callable[..., Tensor]:
    def op(
        output_size: list[int] | None,
        align_corners: bool,
        self: Tensor = None,
        input: Tensor = None,
        scale_factors: list[float] | None = None,
    ) -> Tensor:
        x = input if self is None else self
        sizes = resized(x, rank, output_size, scale_factors)
        scales = tuple(new / old for new, old in zip(sizes, x.shape[2:]))
        is_exact = sizes == [int(scale * old) for scale, old in zip(scales, x.shape[2:])]
        require(is_exact, "no scale that gives this size")
        require(not (antialias and align_corners), "no antialiasing with aligned corners")
        options = {"antialias": True} if antialias else {}
        return channels_last(x, nn.Upsample(scales, mode, align_corners, **options))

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
    require_heads(query, key, value, enable_gqa)
    require(not is_causal or query.shape[2] == key.shape[2], "no causal mask from the top left")
    require(not is_causal or attn_mask is None, "no attention with two masks")
    require(scale is not None or query.shape[3], "no scale for heads of no width")
    scale = query.shape[3] ** -0.5 if scale is None else scale
    mask = "causal" if is_causal else attn_mask
    return mx.fast.scaled_dot_product_attention(query, key, value, scale=scale, mask=mask)


def classes(logits: Tensor, target: Tensor) -> int:
    """Their axis. MLX has no `ignore_index`, and would read the logit -100."""
    require(logits.ndim, "no loss without classes")
    axis = min(1, logits.ndim - 1)
    require(target.ndim != logits.ndim, "no probabilities that need not add up to 1")
    require(not target.size or target.min().item() >= 0, "no target that is ignored")
    in_bounds(logits, (slice(None),) * axis + (target,))
    return axis


def cross_entropy(self: Tensor, target: Tensor, reduction: int, label_smoothing: float) -> Tensor:
    axis, how = classes(self, target), loss_reduction(reduction)
    return nn.losses.cross_entropy(self, target, None, axis, label_smoothing, how)


def nll_loss(self: Tensor, target: Tensor, reduction: int) -> Tensor:
    return nn.losses.nll_loss(self, target, classes(self, target), loss_reduction(reduction))


def loss(compute: Any, self: Tensor, target: Tensor, reduction: int, **options: Any) -> Tensor:
    require(self.shape == target.shape, "no loss that broadcasts")
    return compute(self, target, reduction=loss_reduction(reduction), **options)


LAYERS: Ops = {
    **unary_ops(nn, "relu relu6 silu softplus log_sigmoid mish hardswish"),
    "gelu": gelu,
    "elu": lambda self, alpha: nn.elu(self, alpha),
    "leaky_relu": leaky_relu,
    "hardtanh": lambda self, min_val, max_val: nn.hard_tanh(self, min_val, max_val),
    "log_softmax": lambda self, dim, dtype: in_dtype(lambda x: nn.log_softmax(x, dim), self, dtype),
    "linear": linear,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "group_norm": group_norm,
    "batch_norm": batch_norm,
    "scaled_dot_product_attention": attention,
    **{f"conv{rank}d": convolution(rank, False) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": convolution(rank, True) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": pool("Max", rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": pool("Avg", rank) for rank in (1, 2, 3)},
    "upsample_linear1d": upsample(1, "linear"),
    "upsample_bilinear2d": upsample(2, "linear"),
    "upsample_trilinear3d": upsample(3, "linear"),
    "upsample_bicubic2d": upsample(2, "cubic"),
    "_upsample_bilinear2d_aa": upsample(2, "linear", antialias=True),
    "_upsample_bicubic2d_aa": upsample(2, "cubic", antialias=True),
    "cross_entropy_loss": cross_entropy,
    "nll_loss_nd": nll_loss,
    "mse_loss": lambda self, target, reduction: loss(nn.losses.mse_loss, self, target, reduction),
    "l1_loss": lambda self, target, reduction: loss(nn.losses.l1_loss, self, target, reduction),
    "smooth_l1_loss": lambda self, target, reduction, beta: loss(
        nn.losses.smooth_l1_loss, self, target, reduction, beta=beta
    ),
    "binary_cross_entropy_with_logits": lambda self, target, reduction: loss(
        nn.losses.binary_cross_entropy, self, target, reduction
    ),
}
