"""The usual formulas of composite ops, whose steps show where errors arise and cancel.

Most are PyTorch's own decompositions. Those here allow for other sound ways to the same result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from .tape import Args, leaves


class Jitter(Protocol):
    def __call__(self, value: Tensor, size: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        """`value`, with a noise of `size(eps, *operands)`."""


# A kernel may compute `x * rstd - mean * rstd`, which is as if x had been rounded.
NORMS = {
    f"native_{kind}_norm{way}" for kind in ("layer", "group", "batch") for way in ("", "_backward")
}

# Their decompositions take memory in the square of the length.
UNWIELDY = {"cumprod", "prod"}

# Scaling by log2(e) before the maximum is taken off costs an error in proportion to the logit.
# Past this much, that is a fault.
MAX_LOGIT_ERROR = 2.0**-10


def formula(op: Any, name: str, args: Args, jitter: Jitter) -> Callable[[], Any] | None:
    if name in OWN and all(leaf.numel() for leaf in leaves(args) if isinstance(leaf, Tensor)):
        return lambda: OWN[name](name, args, jitter)
    if op not in decomposition_table or name in UNWIELDY:
        return None

    def decomposed() -> Any:
        own = dict(args)
        if name in NORMS:
            own["input"] = jitter(
                working(args["input"]), lambda eps, x: eps * x.abs(), args["input"]
            )
        positional = [
            own.pop(arg.name)
            for arg in op._schema.arguments
            if arg.name in own and not arg.kwarg_only
        ]
        return decomposition_table[op](*positional, **own)

    return decomposed


def working(value: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Halves are computed in f32."""
    return value.to(torch.promote_types(dtype or value.dtype, torch.float32))


def scaled(name: str, args: Args, jitter: Jitter) -> Tensor:
    """`add`, `sub` or `rsub` with an `alpha`. The product may be rounded to the result's dtype."""
    a, b = (args["other"], args["self"]) if name == "rsub" else (args["self"], args["other"])
    dtype = torch.result_type(a, b)
    product = (b.to(dtype) if isinstance(b, Tensor) else b) * args["alpha"]
    result: Tensor = a + product if name == "add" else a - product
    return result


def softmax(name: str, args: Args, jitter: Jitter) -> Tensor:
    x, dim = working(args["self"]), args["dim"]

    def shifted() -> Tensor:
        return jitter(
            difference, lambda eps, x: (eps * x.abs()).clamp(max=max(eps, MAX_LOGIT_ERROR)), x
        )

    difference = x - x.amax(dim, keepdim=True)
    total = shifted().exp().sum(dim, keepdim=True)
    return shifted() - total.log() if name == "_log_softmax" else shifted().exp() / total


def softmax_backward(name: str, args: Args, jitter: Jitter) -> Tensor:
    grad, y, dim = working(args["grad_output"]), working(args["output"]), args["dim"]
    terms, shares = (grad, y.exp()) if "log" in name else (grad * y, y)

    def residue(eps: float, terms: Tensor, y: Tensor) -> Tensor:
        """Autograd through `x - max(x)` sends the largest a sum that is zero but for rounding."""
        is_largest = y == y.amax(dim, keepdim=True)
        walk = 2 + math.sqrt(y.shape[dim] if y.dim() else 1) / 2
        size = terms.abs().sum(dim, keepdim=True) / is_largest.sum(dim, keepdim=True)
        return eps * walk * size * is_largest

    return jitter(terms - shares * terms.sum(dim, keepdim=True), residue, terms, y)


def reduced(x: Tensor, args: Args) -> tuple[list[int], int]:
    """The axes of a reduction, and their length together."""
    dims = list(args.get("dim") or range(x.dim()))
    return dims, math.prod(x.shape[dim] for dim in dims) if x.dim() else 1


def mean(name: str, args: Args, jitter: Jitter) -> Tensor:
    x = working(args["self"].to(args.get("dtype")), args.get("dtype"))
    dims, count = reduced(x, args)
    return x.sum(dims, keepdim=args.get("keepdim", False)) / count


def variance(name: str, args: Args, jitter: Jitter) -> Any:
    """In two passes, with room for Welford's method but not for E[x^2] - E[x]^2."""
    x = working(args["self"])
    dims, count = reduced(x, args)
    correction = 1 if args.get("correction") is None else args["correction"]
    walk = 1 + math.sqrt(count) / 2
    center = x.sum(dims, keepdim=True) / count
    spread = (x - center).abs().sum(dims, keepdim=True) / count
    center = jitter(center, lambda eps, m, s: eps * (m.abs() + s) * walk / 2, center, spread)
    squares = ((x - center) * (x - center)).sum(dims, keepdim=True)
    squares = jitter(
        squares, lambda eps, q, m: eps * (q * walk + m.abs() * (q * count).sqrt()), squares, center
    )
    result = squares / max(count - correction, 0)
    results = [result.sqrt() if name.startswith("std") else result, center]
    results = [part if args.get("keepdim") else part.squeeze(dims) for part in results]
    return results if name.endswith("mean") else results[0]


OWN: dict[str, Callable[[str, Args, Jitter], Any]] = {
    **dict.fromkeys(("add", "sub", "rsub"), scaled),
    **dict.fromkeys(("_softmax", "_log_softmax"), softmax),
    **dict.fromkeys(("var", "std", "var_mean", "std_mean"), variance),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), softmax_backward),
    "mean": mean,
}
