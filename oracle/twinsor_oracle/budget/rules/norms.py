"""Means, variances and norms."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...dtypes import FORMATS, finite, is_half, same
from ..arithmetic import DEFAULT
from ..kinds.base import BY_FORMULA, INFERRED, When
from ..kinds.composite import as_if_rounded, decomposed, working
from ..reasons import Reason
from ..tape import Args, Jitter, Observed, map_floats
from .registry import Finder, Rule, declare
from .sums import along


def reduced(x: Tensor, args: Args) -> tuple[list[int], int]:
    """The axes of a reduction, and their length together."""
    dims = list(args.get("dim") or range(x.dim()))
    return dims, math.prod(x.shape[dim] for dim in dims) if x.dim() else 1


def mean(seen: Observed, jitter: Jitter) -> Tensor:
    args, dtype = seen.args, seen.args.get("dtype")
    x = working(args["self"], dtype)
    if dtype in FORMATS and dtype != args["self"].dtype:
        # The manual has the operand cast to a narrower `dtype` first, unlike the CPU's kernel.
        x = jitter(x, lambda _, x: (FORMATS[dtype].round(x) - x).abs(), x)
    dims, count = reduced(x, args)
    return x.sum(dims, keepdim=args.get("keepdim", False)) / count


def variance(seen: Observed, jitter: Jitter, is_root: bool = False) -> Any:
    """In two passes. Welford's method passes too, but not E[x^2] - E[x]^2."""
    args, x = seen.args, working(seen.args["self"])
    dims, count = reduced(x, args)
    correction = 1 if args.get("correction") is None else args["correction"]
    walk = 1 + math.sqrt(count) / 2
    center = x.sum(dims, keepdim=True) / count
    spread = (x - center).abs().sum(dims, keepdim=True) / count
    center = jitter(center, lambda eps, m, s: eps * (m.abs() + s) * walk / 2, center, spread)
    squares = (x - center).abs().square() if x.is_complex() else (x - center) * (x - center)
    squares = squares.sum(dims, keepdim=True)
    squares = jitter(
        squares, lambda eps, q, m: eps * (q * walk + m.abs() * (q * count).sqrt()), squares, center
    )
    result = squares / max(count - correction, 0)
    results = [result.sqrt() if is_root else result, center][: len(seen.op._schema.returns)]
    return [part if args.get("keepdim") else part.squeeze(dims) for part in results]


def squares_overflow(seen: Observed) -> Tensor | None:
    """On the CPU PyTorch takes a variance in f64, and on a GPU in f32 like anyone else."""
    x, largest = seen.args["self"].double(), DEFAULT.working(seen.result.dtype).largest
    if not x.numel() or finite(x).abs().max() < math.sqrt(largest / x.numel()) / 2:
        return None
    deviations = x - x.mean(seen.args.get("dim"), keepdim=True)
    sizes = along(deviations * deviations, seen).maximum(along(x.abs(), seen))
    return (sizes > largest) & (along(~x.isfinite(), seen) == 0)


def every_axis(args: Args) -> Args:
    """`dim=[]` reduces every axis, but the gradient then counts one element."""
    return {**args, "dim": None} if args.get("dim") == [] else args


def moduli(args: Args) -> Args:
    """The gradient finds the largest modulus by equality, which a second `abs` would spoil."""
    is_extreme = args["self"].is_complex() and math.isinf(args["ord"]) and not args["dtype"]
    return {**args, "self": args["self"].abs()} if is_extreme else args


def has_root(seen: Observed) -> bool:
    """The norm of one element is that element, or the root of its square."""
    return abs(seen.args.get("ord", 2)) not in (0, 1, math.inf)


DEVIATION = partial(variance, is_root=True)
SQUARES = [Finder(squares_overflow, Reason.OVERFLOW)]

declare("mean", Rule(formula=mean))
declare("var", Rule(formula=variance, unspecified=SQUARES, gradient_args=every_axis))
declare("std", Rule(formula=DEVIATION, unspecified=SQUARES, gradient_args=every_axis))
declare("var_mean", Rule(formula=variance, gradient_args=every_axis))
declare("std_mean", Rule(formula=DEVIATION, gradient_args=every_axis))
declare("linalg_vector_norm", Rule(When(has_root, BY_FORMULA, INFERRED), gradient_args=moduli))


def norm(seen: Observed, jitter: Jitter, **changes: Any) -> Any:
    """A kernel may compute `x * rstd - mean * rstd`, which is as if x had been rounded."""
    args, x = seen.args, seen.args["input"]
    results = decomposed(seen, jitter, input=as_if_rounded(x, jitter), **changes)
    rstd = args.get("rstd", args.get("save_invstd")) if "grad_out" in args else results[2]
    if results[0] is None or rstd is None or not rstd.numel() == x.numel() > 0:
        return results
    weight = [] if args.get("weight") is None else [args["weight"]]
    source = args["grad_out" if "grad_out" in args else "input"]
    return jitter(results[0], lone_error, source, rstd, *weight), *results[1:]


def lone_error(eps: float, x: Tensor, rstd: Tensor, weight: Tensor | None = None) -> Tensor:
    """An element that is its own mean takes its noise with it, so that would cancel."""
    scale = finite(rstd).reshape(x.shape)
    if weight is not None:
        # There is one weight, or one for each channel.
        scale = scale * finite(weight).reshape(-1, *[1] * (x.dim() - 2))
    return (eps * x * scale).abs()


def layer_norm(seen: Observed, jitter: Jitter) -> Any:
    """Kernels for halves may round the normalised value before they apply the weight."""
    x, weight, bias = seen.args["input"], seen.args.get("weight"), seen.args.get("bias")
    if weight is None or not is_half(seen.result.dtype):
        return norm(seen, jitter)
    bare = {**seen.args, "input": working(x), "weight": None, "bias": None}
    normalised, *others = norm(seen._replace(args=bare), jitter)
    scaled = working(normalised.to(seen.result.dtype)) * working(weight)
    return (scaled if bias is None else scaled + working(bias)).to(seen.result.dtype), *others


def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor | None:
    """The same, as in Llama's own code and in vLLM."""
    if weight is None or not is_half(input.dtype):
        return None
    normalised = torch.rms_norm(input, normalized_shape, None, eps)
    return (working(normalised) * working(weight)).to(input.dtype)


def batch_norm(seen: Observed, jitter: Jitter) -> Any:
    """The running variance of a lone element is 0 / 0, which the decomposition cannot take."""
    x, running = seen.args["input"], seen.args.get("running_var")
    if seen.args["training"] and x.numel() == x.shape[1] and running is not None:
        running.fill_(torch.nan)
        return norm(seen, jitter, running_var=None)
    return norm(seen, jitter)


def statistics(args: Args) -> list[str]:
    return ["running_mean", "running_var"] if args["training"] else []


def folded_scale(seen: Observed) -> Tensor | None:
    """A norm as `x * scale + shift` makes NaN of an infinite scale, unlike the plain formula."""
    result, x = seen.result, seen.args["input"]
    # An f64 has no truth beside it to show that an infinity came from an overflow on the way.
    is_lost = ~result.isfinite() if result.dtype == torch.float64 else result.isnan()
    if not is_lost.any():
        return None
    tamed = map_floats(torch.clone, seen.args)
    tamed["input"] = x.where(~x.isfinite(), x.clamp(-100, 100))
    if tamed.get("weight") is not None:
        tamed["weight"] = tamed["weight"].clamp(-1, 1)
    return is_lost & ~same(seen.again(**tamed), result)


FOLDED = [Finder(folded_scale, Reason.OVERFLOW)]

declare("rms_norm", Rule(rewrite=rms_norm))
declare("native_layer_norm", Rule(decomposition=layer_norm, unspecified=FOLDED))
declare("native_group_norm", Rule(decomposition=norm, unspecified=FOLDED))
declare("native_batch_norm", Rule(decomposition=batch_norm, unspecified=FOLDED, writes=statistics))
declare("_native_batch_norm_legit", Rule(decomposition=batch_norm, unspecified=FOLDED))
declare("_native_batch_norm_legit_no_training", Rule(decomposition=norm, unspecified=FOLDED))
declare(
    "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward",
    Rule(decomposition=norm),
)
