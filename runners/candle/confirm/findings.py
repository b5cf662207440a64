"""The programs of main.rs in plain PyTorch, each beside what PyTorch and candle give."""

from __future__ import annotations

from math import inf, nan
from typing import Any, Callable, NamedTuple, Union

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, float16, float64, int64, ones, uint8, zeros

# A result's elements, or "error", or "panic".
Outcome = Union[list[float], str]


class Finding(NamedTuple):
    program: Callable[[], Any]
    pytorch: Outcome
    candle: Outcome
    # Part of the name of the devices that show it. On others, candle must agree with PyTorch.
    device: str = ""


def t(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.tensor(values, dtype=dtype)


def row(*values: float) -> Tensor:
    return t([[[values]]])


def gradient(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.autograd.grad(function(x.requires_grad_()).sum(), x)[0]


def ramp(*shape: int) -> Tensor:
    return torch.arange(float(torch.Size(shape).numel())).reshape(shape)


def running_mean(x: Tensor) -> Tensor:
    mean = zeros(1)
    F.batch_norm(x, mean, ones(1), training=True)
    return mean


def refused(program: Callable[[], Any], candle: Outcome) -> Finding:
    """PyTorch raises. If candle answers, its outcome is the answer's shape."""
    return Finding(program, "error", candle)


FIRST = t([0], int64)
PIXEL = row(1)
SCATTERED = [nan if at % 3 == 1 else 21 - at for at in range(21)]

FINDINGS = {
    # Values
    "matmul_batches": Finding(
        lambda: F.linear(ramp(2, 2, 2).mT, t([[1, 0]])), [0, 1, 4, 5], [0, 1, 2, 3]
    ),
    "conv1d_kernel/value": Finding(
        lambda: F.conv1d(t([[[0, 1], [0, 0]]]), t([[[1, 2], [3, 4]]]).mT), [3], [2]
    ),
    "gather_smaller_index": Finding(
        lambda: (ramp(2, 2, 1) + 1).gather(2, zeros(2, 1, 1, dtype=int64)), [1, 3], [1, 2]
    ),
    "bilinear_same_size": Finding(
        lambda: F.interpolate((ramp(1, 1, 2, 2) + 1).mT, (2, 2), mode="bilinear"),
        [1, 3, 2, 4],
        [1, 2, 3, 4],
    ),
    "attention_causal": Finding(
        lambda: F.scaled_dot_product_attention(
            zeros(2, 1, 2, 1), zeros(2, 1, 3, 1), ramp(2, 1, 3, 1), is_causal=True
        ),
        [0, 0.5, 3, 3.5],
        [0.5, 1, 3.5, 4],
    ),
    "cumsum_not_finite": Finding(lambda: t([1, inf]).cumsum(0), [1, inf], [nan, inf]),
    "pow_by_logarithm/negative": Finding(lambda: t([-2]).pow(t([2])), [4], [nan]),
    "pow_by_logarithm/zero": Finding(lambda: t([0]).pow(t([0])), [1], [nan]),
    "number_operand/divide": Finding(lambda: t([6], int64).div(3, rounding_mode="trunc"), [2], [0]),
    "number_operand/subtract": Finding(lambda: t([5], uint8) - 3, [2], [5]),
    "number_operand/large": Finding(lambda: t([-(2**53)], int64) + (2**53 + 1), [1], [0]),
    "number_operand/half": Finding(lambda: t([0.5], float16) * 1e5, [49984], [inf]),
    "layer_norm_variance": Finding(
        lambda: F.layer_norm(t([40000, 40001]), [2], ones(2), zeros(2)),
        [-0.99998, 0.99998],
        [nan, nan],
    ),
    "sort_nan/order": Finding(lambda: t([nan, 1]).sort().values, [1, nan], [nan, 1]),
    "logsumexp_infinite": Finding(lambda: t([-inf]).logsumexp(0), [-inf], [nan]),
    "bce_overflow": Finding(
        lambda: F.binary_cross_entropy_with_logits(t([17]), t([0])), [17], [inf]
    ),
    "arange_drift": Finding(lambda: len(torch.arange(0, 1, 0.01)), [100], [101]),
    "var_of_nothing": Finding(lambda: t([]).var(0), [nan], [0]),
    "batch_norm_of_nothing/batch": Finding(lambda: running_mean(zeros(0, 1)), [0], [nan]),
    "half_sum/sum": Finding(lambda: t([2048, 1, 1], float16).sum(), [2050], [2048]),
    "half_sum/mean": Finding(lambda: ones(1000, dtype=bfloat16).mean(), [1], [0.255859]),
    "half_sum/pool": Finding(
        lambda: F.avg_pool2d(row(40000, 40000).half(), (1, 2)), [40000], [inf]
    ),
    "half_sum/conv_transpose": Finding(
        lambda: F.conv_transpose1d(t([[2048, 1, 1, 1, 1]], float16), ones(1, 1, 5).half())[0, 4],
        [2052],
        [2048],
    ),
    "half_matmul": Finding(
        lambda: t([[2048, 1, 1]], float16) @ ones(3, 2).half(), [2050, 2050], [2048, 2048]
    ),
    "bf16_subnormal": Finding(
        lambda: (t([1e-38] * 32, bfloat16) + zeros(32, dtype=bfloat16))[0],
        [109 * 2.0**-133],
        [0],
        device="AVX-512 BF16",
    ),
    "half_steps": Finding(lambda: t([-12], float16).sigmoid(), [6.13928e-6], [0]),
    "elu_cancellation/value": Finding(lambda: F.elu(t([-1e-8])), [-1e-8], [0]),
    "mish_cancellation/value": Finding(lambda: F.mish(t([-20])), [-4.12231e-8], [0]),
    "round_ties": Finding(lambda: t([2.5]).round(), [2], [3]),
    "nan_is_dropped/relu": Finding(lambda: t([nan]).relu(), [nan], [0]),
    "nan_is_dropped/maximum": Finding(lambda: t([1]).maximum(t([nan])), [nan], [1]),
    "nan_is_dropped/max": Finding(lambda: t([1, nan]).max(), [nan], [1]),
    "nan_is_dropped/argmax": Finding(lambda: t([1, nan]).argmax(), [1], [0]),
    "nan_is_dropped/pool": Finding(lambda: F.max_pool2d(row(1, nan), (1, 2)), [nan], [1]),
    "chunk_sizes": Finding(
        lambda: [len(part) for part in t([1, 2, 3, 4]).chunk(3)], [2, 2], [2, 1, 1]
    ),
    # Gradients
    "conv1d_kernel/gradient": Finding(
        lambda: gradient(
            ones(2, 1, 1), lambda w: F.conv1d(t([[[1]], [[2]]]), w) * (ramp(2, 2, 1) + 1)
        ),
        [7, 10],
        [5, 11],
    ),
    "max_pool_gradient": Finding(
        lambda: gradient(row(1, 2), lambda x: F.max_pool2d(x, (1, 2))), [0, 1], [0, 0.5]
    ),
    "pool_gradient_remainder": Finding(
        lambda: gradient(row(1, 2, 3), lambda x: F.avg_pool2d(x, (1, 2))),
        [0.5, 0.5, 0],
        [0.5, 0.5, 0.5],
    ),
    "scatter_gradient/scatter": Finding(
        lambda: gradient(t([1]), lambda x: x.scatter(0, FIRST, t([2]))), [0], [1]
    ),
    "scatter_gradient/scatter_add": Finding(
        lambda: gradient(t([1]), lambda x: x.scatter_add(0, FIRST, t([2]))), [1], [0]
    ),
    "upsample_gradient": Finding(
        lambda: gradient(t([[[1]]]), lambda x: F.interpolate(x, 1) + x), [2], [1]
    ),
    "layer_norm_gradient": Finding(
        lambda: gradient(zeros(2), lambda b: F.layer_norm(t([0, 1]), [2], ones(2), b)), [1, 1], []
    ),
    "max_tie_gradient": Finding(lambda: gradient(t([2, 2]), torch.max), [0.5, 0.5], [1, 1]),
    "conv2d_gradient_shape": Finding(
        lambda: gradient(row(1, 2), lambda x: F.conv2d(x, PIXEL, stride=2)), [1, 0], "error"
    ),
    "gelu_gradient/erf": Finding(
        lambda: gradient(t([-0.75], float64), F.gelu), [7.74278e-4], [7.74437e-4]
    ),
    "gelu_gradient/tanh": Finding(
        lambda: gradient(t([-0.75], float64), lambda x: F.gelu(x, approximate="tanh")),
        [1.061744e-3],
        [1.061861e-3],
    ),
    "divisor_gradient/div": Finding(
        lambda: gradient(t([1e-30]), lambda x: t([1e-30]) / x), [-1e30], [-inf]
    ),
    "divisor_gradient/reciprocal": Finding(
        lambda: gradient(t([2e19]), torch.reciprocal), [-2.5e-39], [0]
    ),
    "zeroth_power_gradient": Finding(lambda: gradient(t([0]), lambda x: x.pow(0)), [0], [nan]),
    "masked_gradient": Finding(lambda: gradient(t([-1]), lambda x: x.relu().sqrt()), [0], [nan]),
    "shift_gradient": Finding(
        lambda: gradient(zeros(1000, 2), lambda x: x.logsumexp(0))[0, 0], [1e-3], [1.009298e-3]
    ),
    "elu_cancellation/gradient": Finding(lambda: gradient(t([-20]), F.elu), [2.06115e-9], [0]),
    "mish_cancellation/gradient": Finding(lambda: gradient(t([90]), F.mish), [1], [nan]),
    "kink_gradient/relu": Finding(lambda: gradient(t([0]), torch.relu), [0], [1]),
    "kink_gradient/abs": Finding(lambda: gradient(t([0]), torch.abs), [0], [1]),
    "kink_gradient/clamp": Finding(lambda: gradient(t([0]), lambda x: x.clamp(0, 1)), [0], [0.5]),
    "kink_gradient/leaky_relu": Finding(
        lambda: gradient(t([0]), lambda x: F.leaky_relu(x, 0.5)), [0.5], [0.75]
    ),
    "nan_gradient/maximum": Finding(
        lambda: gradient(t([nan]), lambda x: x.maximum(t([1]))), [1], [0]
    ),
    "nan_gradient/abs": Finding(lambda: gradient(t([nan]), torch.abs), [0], [-1]),
    # Failures
    "sort_nan/panic": Finding(lambda: t(SCATTERED).sort().values[0], [1], "panic"),
    "integer_unary/neg": Finding(lambda: -t([1], int64), [-1], "panic"),
    "integer_unary/square": Finding(lambda: t([1], int64).square(), [1], "panic"),
    "empty_panic/roll": Finding(lambda: t([]).roll(1, 0), [], "panic"),
    "empty_panic/sort": Finding(lambda: t([]).sort().values, [], "panic"),
    "empty_panic/layer_norm": Finding(lambda: F.layer_norm(t([]), [0], t([]), t([])), [], "panic"),
    "empty_panic/rms_norm": Finding(lambda: F.rms_norm(t([]), [0]), [], "panic"),
    "empty_panic/read": Finding(lambda: zeros(0, 2).select(1, 1), [], "panic"),
    "batch_norm_of_nothing/channels": Finding(
        lambda: F.batch_norm(zeros(2, 0), None, None, training=True), [], "error"
    ),
    "zero_panic/stride": refused(lambda: F.conv2d(PIXEL, PIXEL, stride=0), "panic"),
    "zero_panic/pool_stride": refused(lambda: F.avg_pool2d(PIXEL, 1, 0), "panic"),
    "zero_panic/pool_kernel": refused(lambda: F.max_pool2d(PIXEL, 0, 1), "panic"),
    "zero_panic/chunk": refused(lambda: t([1]).chunk(0), "panic"),
    "zero_panic/divide": refused(lambda: FIRST.div(FIRST, rounding_mode="trunc"), "panic"),
    "negative_length": refused(
        lambda: F.conv_transpose2d(zeros(0, 1, 1, 1), PIXEL, padding=1), [0, 1, 2**64, 2**64]
    ),
    "lenient/flip": refused(lambda: t([1]).flip([0, 0]), [1]),
    "lenient/flatten": refused(lambda: t([[1]]).flatten(1, 0), [1, 1]),
    "lenient/t": refused(lambda: t([[[1]]]).t(), [1, 1, 1]),
    "lenient/repeat": refused(lambda: t([[1]]).repeat(2), [2, 1]),
    "lenient/arange": refused(lambda: torch.arange(1, 0), [0]),
    "lenient/bias": refused(lambda: F.linear(t([[1]]), t([[1]]), ones(2, 1, 1)), [2, 1, 1]),
    "lenient/upsample": refused(lambda: F.interpolate(PIXEL, (0, 1)), [1, 1, 0, 1]),
    "lenient/kernel": refused(lambda: F.conv1d(ones(1, 1, 1), ones(1, 1, 2)), [1, 1, 0]),
    "lenient/dilation": refused(lambda: F.conv2d(PIXEL, PIXEL, dilation=0), [1, 1, 1, 1]),
    "lenient/groups": refused(
        lambda: F.conv2d(ones(1, 2, 1, 1), ones(3, 1, 1, 1), groups=2), [1, 2, 1, 1]
    ),
    "lenient/output_padding": refused(
        lambda: F.conv_transpose2d(PIXEL, PIXEL, output_padding=1), [1, 1, 2, 2]
    ),
    "lenient/pool_kernel": refused(lambda: F.avg_pool2d(PIXEL, 0, 1), [1, 1, 2, 2]),
}
