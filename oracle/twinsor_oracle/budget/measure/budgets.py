"""From a tensor's spread to its budget."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ...dtypes import DTYPE_NAMES, F32, FORMATS, Format, finite, is_finite, largest, same
from ..blocks import blockwise
from ..reasons import Reason
from .spread import Spread

# The budget is this many times the largest deviation, and one ULP for the output's own rounding.
MARGIN = 1.5

# A few orders of the ties move a count by less than the worst order does.
TIE_MARGIN = 2.0

# PyTorch's own error joins the budget up to this many budgets. Beyond that PyTorch is taken to be
# wrong; but an op that is known by its results alone may well be harder than it looks.
GOLDEN_CAP = 8
OPAQUE_GOLDEN_CAP = 1024

# At the edge of a domain, one rounding moves a root or an `acos` by an eighth at most, in bf16.
# That must not excuse a NaN, which may come from a `tanh` just above 1.
ILL_CONDITIONED = 0.25


@dataclass
class Budget:
    """How far a tensor may be from its truth. With no radius: the golden, or the rounded truth."""

    radius: Tensor
    # The code of a `Reason` for each unchecked element. Nearly all have an infinite radius.
    reasons: Tensor
    # Where the golden is too far from the truth, and where it alone is not finite.
    is_astray: Tensor
    is_lost: Tensor
    # Whether all is finite and checked, and PyTorch agrees with the truth.
    is_ordinary: bool = False

    def leave_unchecked(self, where: Tensor, reason: Reason) -> None:
        self.is_ordinary = False
        reason.mark(self.reasons, where)
        self.radius.masked_fill_(where, torch.inf)


def for_integers(golden: Tensor, truth: Tensor, spread: Spread, is_index: bool) -> Budget:
    """A count stays near the truth. An index that moves by more than one could be any."""
    deviation, reasons = spread.deviation, spread.reasons.clone()
    if not is_index:
        deviation = deviation.maximum(spread.by_ties * TIE_MARGIN / MARGIN)
        reasons.masked_fill_((reasons == Reason.TIE.code) & (spread.by_ties > 0), 0)
    is_unchecked, moves, differs = reasons > 0, deviation > 0, golden != truth
    reach = deviation.maximum((golden.double() - truth.double()).abs() * moves)
    budget = torch.where(reach > 1, (MARGIN * deviation).ceil().maximum(reach), reach)
    is_astray = differs & ~moves & ~is_unchecked
    found = Budget(budget.masked_fill(is_unchecked, torch.inf), reasons, is_astray, differs & False)
    found.leave_unchecked((budget > 1) & is_index, Reason.NEAR_TIE)
    return found


def ordinary(golden: Tensor, truth: Tensor, spread: Spread) -> Tensor | None:
    """The budget, where none of the corner cases of `for_floats` comes up."""
    format, is_plain = FORMATS[golden.dtype], not spread.reasons.any()
    is_plain &= spread.rounded is spread.clean or is_finite(spread.rounded)
    is_plain &= spread.has_nan is None

    def budget(truth: Tensor, golden: Tensor, deviation: Tensor) -> Tensor:
        nonlocal is_plain
        ulp, error = format.ulp(truth), (golden.to(truth.dtype) - truth).abs_()
        own = torch.add(ulp, deviation, alpha=MARGIN)
        is_plain &= not truth.numel() or float((error / own).amax()) <= GOLDEN_CAP
        return own.add_(error).mul_(deviation.sign())

    if not is_plain or not largest(truth) < format.largest / 2:
        return None
    radius = blockwise(budget, truth, golden, spread.deviation)
    return radius if is_plain and largest(radius) < format.largest / 2 else None


def for_floats(golden: Tensor, truth: Tensor, spread: Spread, has_opaque: bool) -> Budget:
    """`has_opaque` says whether the tensor depends on an op that is known by its results alone."""
    format = FORMATS[golden.dtype]
    if (radius := ordinary(golden, truth, spread)) is not None:
        nowhere = torch.tensor(False).expand(golden.shape)
        return Budget(radius, spread.reasons.clone(), nowhere, nowhere, is_ordinary=True)
    wide, truth = golden.double(), truth.double()
    error, is_unchecked = finite(wide - truth).abs(), spread.reasons > 0
    ulp, rounded = format.ulp(truth), format.round(truth)
    budget = (MARGIN * spread.deviation.double() + ulp) * (spread.deviation > 0)
    # An element that cancels may carry the rounding of typical ones.
    typical = format.ulp(finite(rounded).abs().mean().nan_to_num())
    cap = budget.maximum(ulp).maximum(typical) * (OPAQUE_GOLDEN_CAP if has_opaque else GOLDEN_CAP)
    is_astray = (error > cap) & ~is_unchecked
    # The formulas give PyTorch's value, as where one ends in a half and a wider result keeps that.
    is_confirmed = is_astray & (format.round(spread.clean.double()) == wide)
    budget, is_astray = budget.maximum(ulp * is_confirmed), is_astray & ~is_confirmed
    budget = torch.where(is_astray, torch.maximum(budget, ulp), budget + error * (budget > 0))
    # Where the program itself overflows on the way, that is no fault of PyTorch's.
    is_lost = ~wide.isfinite() & ~same(wide, rounded) & spread.rounded.isfinite() & ~is_unchecked
    is_lost &= ~((truth.abs() + budget >= format.largest) & wide.isinf())
    # The truth overflows, but its error spans every number.
    spans_all = ~rounded.isfinite() & (budget - truth.abs() >= format.largest)
    budget = budget.clamp(max=max(format.largest, F32.largest))
    # Rounding decides whether these are finite: a step overflows unless it is fused with the
    # next, or the program misses a pole that f64 meets.
    overflows = ~spread.rounded.isfinite() & ~same(spread.rounded, rounded)
    overflows &= rounded.isfinite() | ~same(spread.rounded, spread.clean)
    is_wide = wide.isfinite() & ~rounded.isfinite() & (budget >= format.largest)
    # Noise leaves a function's domain, and in other replays leaves the value no digit.
    is_ill_conditioned = spread.deviation > ILL_CONDITIONED * spread.clean.abs().clamp(min=1)
    is_ill_conditioned &= False if spread.has_nan is None else spread.has_nan
    radius = budget.masked_fill(is_unchecked, torch.inf)
    found = Budget(radius, spread.reasons.clone(), is_astray, is_lost)
    found.leave_unchecked(overflows, Reason.OVERFLOW)
    found.leave_unchecked(wide.isfinite() & ~truth.isfinite(), Reason.JUMP)
    found.leave_unchecked(spans_all | is_wide | is_ill_conditioned, Reason.ILL_CONDITIONED)
    # The truth is right there, but so is NaN or an infinity.
    Reason.OVERFLOW.mark(found.reasons, is_lost)
    return found


def between_codes(golden: Tensor, truth: Tensor, spread: Spread, budget: Budget) -> Tensor:
    """Narrows the `budget` of fp8 to the codes that its replays gave. Returns their middle.

    One ULP more, as other floats get, would let a truncation pass.
    """
    assert spread.ends
    format, wide = FORMATS[golden.dtype], golden.double().where(~budget.is_astray, truth)
    low, high = spread.ends[0].fmin(truth).fmin(wide), spread.ends[1].fmax(truth).fmax(wide)
    # The judge takes one step past the largest number for an overflow, which may be NaN.
    beyond = format.largest + float(format.ulp(torch.tensor(format.largest, dtype=torch.float64)))
    has_nan = truth.isnan() | wide.isnan() | (False if spread.has_nan is None else spread.has_nan)
    low = low.masked_fill(has_nan & (low == -format.largest), -beyond).clamp(-beyond, beyond)
    high = high.masked_fill(has_nan & (high == format.largest), beyond).clamp(-beyond, beyond)
    is_open = high > low
    budget.radius = budget.radius.where(budget.radius.isinf(), finite(high - low) / 2)
    return torch.where(is_open, (low + high) / 2, truth)


def with_subnormals(budget: Tensor, truth: Tensor, format: Format) -> Tensor:
    """Where subnormals read as zero, a selection may hand on any of them in place of another."""
    is_zero = truth.abs() < format.least_normal
    return budget.maximum(finite(truth.abs() + format.least_normal - format.least) * is_zero)


def at_least_row_mean(budget: Tensor) -> Tensor:
    """For the whole run of a large model of halves, whose errors are too large to be linear.

    In a flat tail, as gelu's, only a replay that errs to one side moves an element. Among a hundred
    million elements some have had none, and are left with far less than their neighbours.
    """
    mean = finite(budget).mean(-1, keepdim=True) if budget.dim() else budget
    return budget.maximum(mean * (budget > 0))


def interval(golden: Tensor, truth: Tensor, budget: Budget | None) -> tuple[Tensor, Tensor]:
    """The least and the largest value that each element may have. NaN is above every number."""
    format = FORMATS.get(golden.dtype)
    if budget is None:
        if format is None:
            # With its top bit flipped, a u64 has its order as an i64.
            keys = golden.long() ^ -(2**63) * (DTYPE_NAMES[golden.dtype] == "u64")
            return keys, keys
        ends = [truth, format.round(truth), golden.double()]
    elif format is None:
        reach = finite(budget.radius).clamp(max=2.0**62).long()
        return truth.long() - reach, truth.long() + reach
    else:
        ends = [truth + sign * finite(budget.radius) for sign in (-1, 1)]
        ends += [*map(format.round, ends), golden.double().where(~budget.is_astray, truth)]
    ordered = torch.stack(ends).sort(0).values
    return ordered[0], ordered[-1]
