"""Convolutions, pools and resampling. ggml's take their data in f32, and a kernel as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from twinsor_shared.arguments import resized

from .elementwise import add
from .tensor import Tensor, call, cast, lengths, need, reshaped, same_floats

# `ggml_op_pool`, `ggml_scale_mode` and `ggml_scale_flag`.
MAX, AVERAGE = 0, 1
NEAREST, BILINEAR, BICUBIC = 0, 1, 2
ALIGN_CORNERS, ANTIALIAS = 1 << 8, 1 << 9


def _per_axis(values: Sequence[int], axes: int, least: int) -> list[int]:
    """Innermost first, as ggml takes them."""
    need(len(values) in (1, axes) and min(values) >= least, "a meaning for such a window")
    return list(values[::-1]) * (axes // len(values))


def _batched(x: Tensor, axes: int) -> Tensor:
    need(x.ndim in (axes + 1, axes + 2) and x.size > 0, "windows on such a shape")
    return replace(x, ndim=axes + 2)


def _check_fit(x: Tensor, kernel: list[int], padding: list[int], dilation: list[int]) -> None:
    sides = zip(reversed(x.shape), kernel, padding, dilation)
    need(all(d * (k - 1) < n + 2 * p for n, k, p, d in sides), "windows larger than the input")


def _biased(result: Tensor, bias: Tensor | None, like: Tensor) -> Tensor:
    if bias is not None:
        need(bias.shape == result.shape[1:2], "a bias of this shape")
        result = add(result, reshaped(cast(bias, "f32"), bias.shape + (1,) * (result.ndim - 2)))
    return replace(cast(result, like.dtype), ndim=like.ndim)


def convolution(axes: int) -> Callable[..., Tensor]:
    def op(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        groups: int,
    ) -> Tensor:
        same_floats(input, weight, bias)
        x, name = cast(_batched(input, axes), "f32"), "conv_1d" if axes == 1 else "conv_2d_direct"
        need(weight.ndim == x.ndim and weight.size > 0, "a kernel of this shape")
        need(weight.shape[1] * groups == x.shape[1], "a kernel of this shape")
        if groups > 1:
            need(axes == 2 and groups == x.shape[1] == weight.shape[0], "such groups")
            name, weight = "conv_2d_dw_direct", cast(weight, "f32")
        pads, gaps = _per_axis(padding, axes, 0), _per_axis(dilation, axes, 1)
        _check_fit(x, list(weight.shape[:1:-1]), pads, gaps)
        return _biased(
            call(name, weight, x, *_per_axis(stride, axes, 1), *pads, *gaps), bias, input
        )

    return op


def transposed_convolution(axes: int) -> Callable[..., Tensor]:
    def op(input: Tensor, weight: Tensor, bias: Tensor | None, stride: list[int]) -> Tensor:
        same_floats(input, weight, bias)
        x = cast(_batched(input, axes), "f32")
        need(weight.ndim == x.ndim and weight.size > 0, "a kernel of this shape")
        step, *others = set(_per_axis(stride, axes, 1))
        need(not others, "a stride for each axis")
        if axes == 1:
            return _biased(call("conv_transpose_1d", weight, x, step, 0, 1), bias, input)
        return _biased(call("conv_transpose_2d_p0", weight, x, step), bias, input)

    return op


def pool(axes: int, kind: int) -> Callable[..., Tensor]:
    def op(
        self: Tensor,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        count_include_pad: bool = True,
    ) -> Tensor:
        dtype, x = same_floats(self), _batched(self, axes)
        # Only a debug build of the CPU kernels asserts this.
        need(dtype != "bf16", "pools of bf16")
        if kind == AVERAGE and any(padding):
            need(count_include_pad == (axes == 2), "this count: it counts padding only in 2-d")
        kernel, pads = _per_axis(kernel_size, axes, 1), _per_axis(padding, axes, 0)
        need(all(2 * p <= k for p, k in zip(pads, kernel)), "windows of padding alone")
        _check_fit(x, kernel, pads, [1, 1])
        steps = _per_axis(stride or kernel_size, axes, 1)
        margins = pads if axes == 1 else map(float, pads)
        result = call(f"pool_{axes}d", x, kind, *kernel, *steps, *margins, ndim=self.ndim)
        return cast(result, dtype)

    return op


def resampling(mode: int) -> Callable[..., Tensor]:
    def op(
        output_size: list[int] | None,
        self: Tensor | None = None,
        input: Tensor | None = None,
        align_corners: bool = False,
        scale_factors: list[float] | None = None,
    ) -> Tensor:
        x = self or input
        assert x is not None
        same_floats(x)
        size = resized(x, 2, output_size, scale_factors)
        need(min(size) > 0 and x.size > 0, "resampling of empty tensors")
        need(not (align_corners and mode & ANTIALIAS), "PyTorch's antialiasing at aligned corners")
        flags = mode | ALIGN_CORNERS * align_corners
        return call("interpolate", x, *lengths((*x.shape[:2], *size)), flags)

    return op


OPS: dict[str, Callable[..., Any]] = {
    **{f"conv{axes}d": convolution(axes) for axes in (1, 2)},
    **{f"conv_transpose{axes}d": transposed_convolution(axes) for axes in (1, 2)},
    **{f"max_pool{axes}d": pool(axes, MAX) for axes in (1, 2)},
    **{f"avg_pool{axes}d": pool(axes, AVERAGE) for axes in (1, 2)},
    "upsample_nearest2d": resampling(NEAREST),
    "upsample_bilinear2d": resampling(BILINEAR),
    "upsample_bicubic2d": resampling(BICUBIC),
    "_upsample_bilinear2d_aa": resampling(BILINEAR | ANTIALIAS),
}
