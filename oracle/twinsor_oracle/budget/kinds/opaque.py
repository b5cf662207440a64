"""Ops that are known by nothing but their results."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...dtypes import finite, is_float, like, parts
from ..failures import tolerated
from ..noise import Estimate
from ..replay import Replay
from ..tape import Args, Call, Ref, Results, leaves, map_leaves
from .base import Kind
from .pointwise import FUNCTION_ERROR

# The operands' noise in epsilon: a stable method gives the right answer to a nearby question.
OPERAND_ERROR = 2.0

# Noise this many times as large changes a smooth result far more, and a jump by the same.
MAGNIFICATION = 256


@dataclass(frozen=True)
class Opaque(Kind):
    # From the arguments and the sizes of a result's elements, a size that all err in proportion to.
    scale: Callable[[Args, Tensor], Tensor] | None = None
    # Small results of a product, if they are normal, are as accurate as large ones.
    is_product: bool = False
    # A filter's weights come from positions as large as the image.
    is_filter: bool = False

    def replay(self, call: Call, replay: Replay) -> Results:
        args = replay.read(call)
        values = in_any_precision(call, args)
        if not replay.mode.is_amplified:
            return values
        working, is_pointwise = replay.working(call), torch.Tag.pointwise in call.op.tags
        growth = 0 if is_pointwise else math.sqrt(terms(args, values)) / 2
        if self.is_filter:
            images = [leaf for leaf in (*leaves(args), *values) if isinstance(leaf, Tensor)]
            growth += max(max(image.shape[2:]) for image in images)
        noise = replay.noise
        signs = [
            noise.signs(x, noise.draw(call.name)) if is_float(x) else None
            for x in map(parts, leaves(args))
        ]

        def nudged(factor: float) -> Results:
            step, each = factor * working.eps * (OPERAND_ERROR + growth), iter(signs)

            def nudge(leaf: Any) -> Any:
                if (sign := next(each)) is None:
                    return leaf
                return leaf + like(leaf, finite(parts(leaf)).abs() * step * sign)

            with tolerated(RuntimeError):
                return in_any_precision(call, map_leaves(nudge, args))
            return values

        def noisy(whole: Tensor, near: Tensor, far: Tensor) -> Tensor:
            value: Tensor = parts(whole)
            if not is_float(value) or not value.numel():
                return value
            change = finite(near - value)
            change *= (far - value).abs() >= 4 * change.abs()
            size = finite(value).abs()
            if whole.is_complex():
                size = finite(whole.abs())[..., None].expand_as(value).clone()
            if self.scale:
                size += self.scale(args, size)
            elif not is_pointwise and not self.is_product:
                size += finite(size[size > 0].median()) * ((size > 0) | (change != 0))
            amplitude = size * working.eps * (FUNCTION_ERROR + growth)
            if self.is_product:
                # A partial product that is subnormal loses its digits, and may then grow again.
                amplitude += working.least_normal * ((size > 0) & (size < working.least_normal))
            return replay.shake(call, value + change, Estimate.within(amplitude))

        return [
            like(value, noisy(value, parts(near), parts(far)))
            if value is not None
            and near is not None
            and far is not None
            and value.shape == near.shape == far.shape
            else value
            for value, near, far in zip(values, nudged(1), nudged(MAGNIFICATION))
        ]


OPAQUE = Opaque()


def terms(args: Args, values: Results) -> float:
    """A guess at how many elements go into one result."""
    tensors = [leaf for leaf in leaves(args) if isinstance(leaf, Tensor)]
    results = max((value.numel() for value in values if value is not None), default=1)
    return max((max(leaf.numel() / max(results, 1), *leaf.shape, 1) for leaf in tensors), default=1)


def in_any_precision(call: Call, args: Args) -> Results:
    """In f64, or in the program's own dtypes if the op has no kernel for that."""
    if call.rule.has_f64:
        with tolerated(RuntimeError):
            return call.invoke(args)
    originals = leaves(call.args)

    def narrow(leaf: Any) -> Any:
        original = next(originals)
        if isinstance(original, Ref):
            return leaf.to(original.dtype) if is_float(leaf) else leaf
        return original

    # Without it, oneDNN leaves out what its backward kernels read.
    with torch.enable_grad():
        results = call.invoke(map_leaves(narrow, args))
    return [value.double() if value is not None and is_float(value) else value for value in results]
