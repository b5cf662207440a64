"""Ops that err as the steps of their usual formula do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ...dtypes import finite, is_finite, is_float, parts, widen
from ..noise import Estimate, Mode
from ..replay import Replay
from ..tape import Call, Jitter, Observed, Ref, Results
from .base import Kind
from .opaque import in_any_precision

# Computes a call's results from other ops. `Jitter` adds what other sound ways would cost.
Formula = Callable[[Observed, Jitter], Any]

# A formula's result, in epsilon, for the roundings of another formula that is as good.
FORMULA_ERROR = 2.0


@dataclass
class Composite(Kind):
    calls: list[Call]
    results: list[Ref | None]

    def inner_calls(self) -> list[Call]:
        return self.calls

    def inner_results(self) -> list[Ref | None]:
        return self.results

    def replay(self, call: Call, replay: Replay) -> Results:
        if replay.mode is Mode.TRUTH:
            return self.truth(call, replay)
        if replay.mode is Mode.FUSED:
            return in_any_precision(call, replay.operands(call))
        error = Estimate.within(FORMULA_ERROR * replay.working(call).eps, is_relative=True)
        return [
            replay.shake(call, value, error)
            if value is not None and is_float(parts(value))
            else value
            for value in replay.vary_signs(call, self.play(call, replay))
        ]

    def play(self, call: Call, replay: Replay) -> Results:
        replay.play(self.calls)
        views = [widen(replay.view(ref), replay.dtype) if ref else None for ref in self.results]
        return [view.clone() if view is not None and call.written else view for view in views]

    def truth(self, call: Call, replay: Replay) -> Results:
        """The kernel's results. Some lose an infinity that the formula has, as gelu's does."""
        values = in_any_precision(call, replay.operands(call))
        if all(value is None or is_finite(parts(value)) for value in values):
            return values
        return [
            torch.where(~value.isfinite() & own.isinf(), own, value)
            if value is not None and own is not None and value.shape == own.shape
            else value
            for value, own in zip(values, self.play(call, replay))
        ]


@dataclass
class Jittered(Kind):
    """A formula's call of `Jitter`."""

    size: Callable[..., Tensor]

    def replay(self, call: Call, replay: Replay) -> Results:
        def error() -> Estimate:
            operands = map(replay.operand, call.args["operands"])
            return Estimate.within(finite(self.size(replay.working(call).eps, *operands)))

        value = replay.operand(call.args["value"])
        if replay.is_noisy or replay.mode is Mode.CLEAN:
            value = replay.shake(call, value, replay.noted(call, error))
        return [value]


def decomposed(seen: Observed, jitter: Jitter, /, **changes: Any) -> Any:
    """PyTorch's own formula, with some arguments changed."""
    args = {**seen.args, **changes}
    leading = [arg.name for arg in seen.op._schema.arguments if not arg.kwarg_only]
    positional = [args.pop(name) for name in leading if name in args]
    return decomposition_table[seen.op](*positional, **args)


def working(value: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Halves are computed in f32."""
    return value.to(torch.promote_types(dtype or value.dtype, torch.float32))


def as_if_rounded(value: Tensor, jitter: Jitter) -> Tensor:
    return jitter(working(value), lambda eps, x: eps * x.abs(), value)
