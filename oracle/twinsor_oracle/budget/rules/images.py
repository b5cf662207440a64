"""Average pools, padding and resampling. Pools that select are among the selections."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..kinds.base import BY_FORMULA, INFERRED, When
from ..kinds.composite import as_if_rounded, decomposed
from ..kinds.opaque import Opaque
from ..kinds.sums import SUM, Sum
from ..reasons import Reason
from ..tape import Jitter, Observed
from .registry import Finder, Rule, declare

# Two values of `grid_sampler`'s `interpolation_mode`.
NEAREST, BICUBIC = 1, 2

# The coordinates of a coarse grid are whole multiples of one over this.
COARSE = 256

# A small cubic weight, or its slope, is what is left of terms up to this size: 3.75 d^2 at d = 2.
CUBIC_TERMS = 15

declare(
    "avg_pool2d avg_pool2d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward",
    Rule(Sum(window_rank=2)),
)
declare(
    "avg_pool3d avg_pool3d_backward _adaptive_avg_pool3d _adaptive_avg_pool3d_backward",
    Rule(Sum(window_rank=3)),
)
declare(
    """col2im reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward
    _upsample_nearest_exact3d_backward""",
    Rule(SUM),
)


def ignored_scale(seen: Observed) -> Tensor | None:
    """Where a length stays or doubles, only some kernels go by the scale that it came from."""
    args = seen.args
    lengths = args["input_size"] if "input_size" in args else args["self"].shape
    keys = ("scales_d", "scales_h", "scales_w")[5 - len(lengths) :]
    for length, count, key in zip(lengths[2:], args["output_size"], keys):
        scale, places = args.get(key, args.get("scales")), torch.arange(count)
        if scale and count in (length, 2 * length):
            by_scale = (places / scale).long().clamp(max=length - 1)
            if (by_scale != places * length // count).any():
                return torch.ones(seen.result.shape, dtype=torch.bool)
    return None


def unweighted_infinity(seen: Observed) -> Tensor | None:
    """A neighbour of weight zero may be skipped, or be multiplied and make NaN."""
    key = "self" if "self" in seen.args else "grad_output"
    x = seen.args[key]
    if x.isfinite().all():
        return None
    return seen.result.isnan() & ~(seen.again(**{key: x.isnan().to(x.dtype)}) > 0)


def blend(seen: Observed, jitter: Jitter) -> Any:
    """A kernel may compute `a * (1 - t) + b * t`, where PyTorch's formula has `a + (b - a) * t`."""
    return decomposed(seen, jitter, self=as_if_rounded(seen.args["self"], jitter))


SCALE = [Finder(ignored_scale, Reason.KERNELS, only_floats=False)]
UNWEIGHTED = [Finder(unweighted_infinity, Reason.SKIPPED)]
FILTER = Opaque(is_filter=True)
# Equal neighbours blend to themselves in some kernels only.
BLEND = When(lambda seen: seen.result.shape != seen.args["self"].shape, BY_FORMULA, INFERRED)

declare("upsample_nearest1d upsample_nearest2d upsample_nearest3d", Rule(unspecified=SCALE))
declare(
    "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
    Rule(SUM, unspecified=SCALE),
)
declare(
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
    Rule(BLEND, decomposition=blend, opaque=FILTER, unspecified=UNWEIGHTED),
)
declare(
    "upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward",
    Rule(opaque=FILTER, unspecified=UNWEIGHTED),
)
declare(
    """upsample_bicubic2d upsample_bicubic2d_backward _upsample_bicubic2d_aa
    _upsample_bicubic2d_aa_backward _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward
    _upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward""",
    Rule(opaque=FILTER),
)


def grid_sample(seen: Observed, jitter: Jitter) -> Any:
    """The kernel, with the error of `(grid + 1) * size / 2`.

    The decomposition takes `floor` and `fmod` of one number, and noise would make them disagree.
    """
    args, mode = seen.args, seen.args["interpolation_mode"]
    longest = max(args["input"].shape[2:])

    def places(eps: float, grid: Tensor) -> Tensor:
        """A coarse grid's places are exact by any formula, so their ties and kinks are checked."""
        size = 1 + grid.abs()
        is_exact = ((grid * COARSE).frac() == 0) & (size * (4 * COARSE * longest * eps) < 1)
        return torch.mul(size * ~is_exact, eps)

    grid = jitter(args["grid"], places, args["grid"])
    results = seen.op.overloadpacket.default(**{**args, "grid": grid})

    def largest(x: Tensor) -> Tensor:
        return x.abs().amax(list(range(2, x.dim())), keepdim=True)

    def weights(eps: float, result: Tensor, weighted: Tensor) -> Tensor:
        return torch.mul(largest(weighted) * (result != 0), eps * CUBIC_TERMS * (mode == BICUBIC))

    def slopes(eps: float, grad: Tensor, x: Tensor) -> Tensor:
        """A slope is a difference of weighted elements, and at a border those are all equal."""
        scales = torch.tensor(x.shape[:1:-1]) / 2
        share = eps * {NEAREST: 0, BICUBIC: CUBIC_TERMS}.get(mode, 1)
        sizes: Tensor = (grad.abs() * largest(x)).sum(1).unsqueeze(-1) * scales
        return sizes * share

    if "grad_output" not in args:
        return jitter(results, weights, results, args["input"])
    (to_input, to_grid), grad = results, args["grad_output"]
    return (
        None if to_input is None else jitter(to_input, weights, to_input, grad),
        None if to_grid is None else jitter(to_grid, slopes, grad, args["input"]),
    )


declare("grid_sampler_2d grid_sampler_2d_backward", Rule(formula=grid_sample))
declare("grid_sampler_3d grid_sampler_3d_backward", Rule(formula=grid_sample))
