"""Elementwise arithmetic and functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...dtypes import F64, FORMATS, Format, finite, is_complex, is_float, parts
from ..blocks import blockwise
from ..noise import REACH, Estimate, Mode, Size
from ..reasons import Reason
from ..replay import Replay
from ..tape import Args, Call, Observed, Ref, Results, State, first, leaves
from .base import Kind
from .complex import MIXED

# CUDA's manual gives most functions 2 ULP and none more than 4, and Vulkan gives division 2.5.
FUNCTION_ERROR = 4.0

OPERANDS = ("self", "other", "exponent")

# Numbers that every format holds.
PLAIN = (0, 1, 2, 3, -1, 0.5)


@dataclass
class RoundedOnce(Kind):
    is_product: bool = False
    # Whether noise on an operand would make it jump, which it must not where rounding could not.
    jumps: bool = False

    def for_complex(self, seen: Observed) -> Kind:
        """PyTorch multiplies even in a sum, by an `alpha` of 1, which makes NaN of an infinity."""
        mixes = self.is_product and sum(map(is_complex, leaves(seen.args))) > 1
        return MIXED if mixes or not seen.result.isfinite().all() else self

    def state(self, seen: Observed) -> State:
        format = FORMATS[seen.result.dtype.to_real()]
        if seen.inherited or not format.is_narrow:
            return State.INEXACT if seen.inherited else State.ROUNDED_ONCE
        # A kernel for halves may take a scalar as a half or as an f32.
        numbers = [leaf for leaf in leaves(seen.args) if isinstance(leaf, (int, float))]
        numbers += [tensor.item() for tensor in seen.tensors if not tensor.dim()]
        is_plain = format.holds(torch.tensor(numbers, dtype=torch.float64)).all()
        return State.ROUNDED_ONCE if is_plain else State.INEXACT

    def steps(self, call: Call, result: Tensor) -> Tensor | None:
        return result if self.jumps else None

    def replay(self, call: Call, replay: Replay) -> Results:
        if self.jumps and not any(ref.state for ref in call.refs):
            return call.invoke(replay.operands(call))
        return call.invoke(promoted(call, replay, self.is_product))


class Accumulation(Kind):
    """A sum of gradients. In another order, a term meets a partial sum that it does not cancel."""

    def replay(self, call: Call, replay: Replay) -> Results:
        args = promoted(call, replay, is_product=False)
        smaller = finite(torch.minimum(args["self"].abs(), args["other"].abs()))
        amplitude = smaller * FORMATS[call.dtype].eps
        error = Estimate(amplitude, amplitude / REACH, 0.0)
        return [replay.shake(call, first(call.invoke(args)), error)]


class Error(NamedTuple):
    """A function's relative error, the absolute error beside it, and where it may be anything."""

    share: Size
    floor: Size = 0.0
    unspecified: Tensor | None = None


def few_ulp(args: Args, size: Tensor, working: Format) -> Error:
    return Error(FUNCTION_ERROR * working.eps)


@dataclass
class Function(Kind):
    # From the operands, the size of the result and the format that it is computed in.
    error: Callable[[Args, Tensor, Format], Error] = few_ulp
    # For a periodic one, from its operand and the noise on that: what the noise may step over.
    lost_phase: Callable[[Tensor, Tensor], Tensor] | None = None
    is_product: bool = False

    def for_complex(self, seen: Observed) -> Kind:
        return MIXED

    def has_estimates(self, call: Call) -> bool:
        operands = [call.args[name] for name in OPERANDS if name in call.args]
        return all(x.dtype in FORMATS if isinstance(x, Ref) else x in PLAIN for x in operands)

    def replay(self, call: Call, replay: Replay) -> Results:
        args = promoted(call, replay, self.is_product)
        value, arithmetic = first(call.invoke(args)), replay.arithmetic
        if replay.mode is Mode.TRUTH:
            return [value]
        working = replay.working(call)
        error = arithmetic.error(call.name, self.error)
        share, floor, unspecified = replay.noted(
            (call, "error"), lambda: error(args, finite(value).abs_(), working)
        )
        if self.lost_phase and replay.mode is Mode.CLEAN:
            replay.notes[call, "operand"] = args["self"].clone()
        if self.lost_phase and replay.mode.is_amplified:
            clean = replay.notes[call, "operand"]
            floor = floor + self.lost_phase(clean, finite(args["self"] - clean).abs_())

        def estimate(value: Tensor, share: Size, floor: Size) -> Estimate:
            size = finite(value).abs_()
            # A share of a subnormal is nothing.
            amplitude = size.sign().mul_(working.least).add_(floor).add_(size.mul_(share))
            # The error of an approximation is smooth, so all of it may go one way.
            return Estimate(amplitude, 0.0, amplitude)

        def shaken(value: Tensor, share: Size, floor: Size) -> Tensor:
            own = estimate(value, share, floor)
            return replay.shake(call, value, own._replace(sigma=own.amplitude / 2), draw)

        if replay.is_noisy:
            draw = replay.noise.draw(call.name)
            value = blockwise(shaken, value, share, floor)
        elif call is replay.series.last:
            replay.notes[call] = [estimate(value, share, floor)]
        reason = Reason.PROFILE if arithmetic.profile else Reason.OVERFLOW
        return [replay.vary_numbers(value, unspecified, reason)]


def promoted(call: Call, replay: Replay, is_product: bool) -> Args:
    """The operands, with integers and scalars as the result's dtype may hold them."""
    args = replay.read(call)
    formats = [own for own in (FORMATS.get(call.dtype), replay.arithmetic.compute) if own]
    formats = [format for format in formats if format is not F64]
    for name in OPERANDS:
        value: Any = args.get(name)
        if isinstance(value, Tensor) and not is_float(parts(value)):
            value = value.double()
            if formats and replay.mode is Mode.ROUNDED:
                value = formats[0].round(value)
            for format in formats if replay.is_noisy else []:
                value = replay.rounded(value, format)
            args[name] = value
        elif isinstance(value, (int, float)) and replay.is_noisy and value not in PLAIN:
            value = torch.tensor(value, dtype=torch.float64)
            for format in formats:
                # A factor that is too small for the format would be lost, not rounded.
                if not (is_product and abs(value) < format.least_normal):
                    value = replay.rounded(value, format)
            args[name] = value.item()
    if call.unsigned:
        x, args["self"] = args["self"], call.unsigned(args["self"])
        if replay.mode is Mode.CLEAN:
            replay.notes[call, "signs"] = x.signbit()
        if Reason.SIGN in replay.reasons:
            # PyTorch's formula does tell the zeros apart, so a flip of this replay's must show.
            args["self"] *= 1 - 2 * (x.signbit() != replay.notes[call, "signs"])
    return args
