"""From the runs of a tape to each output's truth and budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .formats import F32, FORMATS, Model, finite, same
from .pointwise import function
from .replay import Kind, Run, Study
from .rules import Composite
from .tape import Call, Ref, State, Tape
from .ties import REORDERINGS

# With 4 noisy runs some element's largest deviation is too small by chance; with 16, none is.
NOISY_RUNS = {Kind.BIASED: 2, Kind.BY_VALUE: 7, Kind.BY_POSITION: 7}

# The budget is this many times the largest deviation, and one ULP for the output's own rounding.
MARGIN = 1.5

# PyTorch's own error joins the budget up to this many budgets. Beyond that PyTorch is taken to be
# wrong; but an op that is known by its results alone may well be harder than it looks.
GOLDEN_CAP = 8
OPAQUE_GOLDEN_CAP = 1024

# At the edge of a domain, one rounding moves a root or an `acos` by an eighth at most, in bf16.
# That must not excuse a NaN, which may come from a `tanh` just above 1.
SWAMPED = 0.25


@dataclass
class Allowance:
    """What one output may be. Without a budget, it is the golden or the rounded truth."""

    budget: Tensor | None = None
    flag: str | None = None


class Spread:
    """How far the runs take one output from its clean value."""

    def __init__(self, clean: Tensor) -> None:
        self.clean = self.rounded = clean
        self.deviation = torch.zeros_like(clean)
        self.is_arbitrary = torch.zeros(clean.shape, dtype=torch.bool)
        self.has_nan = torch.zeros(clean.shape, dtype=torch.bool)

    @property
    def is_swamped(self) -> Tensor:
        """Where noise leaves a function's domain, and in other runs leaves the value no digit."""
        return self.has_nan & (self.deviation > SWAMPED * self.clean.abs().clamp(min=1))

    def add(self, kind: Kind, value: Tensor) -> None:
        if kind is Kind.ARBITRARY:
            self.is_arbitrary |= ~same(value, self.clean)
            return
        self.deviation = torch.maximum(self.deviation, finite(value - self.clean).abs_())
        self.has_nan |= value.isnan()
        # Unlike noise, a flushed operand really leaves a function's domain.
        if kind is Kind.FLUSHED:
            self.is_arbitrary |= ~same(value, self.clean) & ~(
                value.isfinite() & self.clean.isfinite()
            )
        if kind is Kind.ROUNDED:
            self.rounded = value


def outputs_of(run: Run, refs: dict[str, Ref]) -> dict[str, Tensor]:
    run.play(run.study.tape.calls)
    return {name: run.view(ref).to(torch.float64, copy=True) for name, ref in refs.items()}


def spreads(tape: Tape, model: Model, refs: dict[str, Ref]) -> dict[str, Spread]:
    """Of the outputs that can have any under `model`."""
    least = State.EXACT if model.flushes else State.ROUNDED_ONCE if model.compute else State.OPEN
    refs = {name: ref for name, ref in refs.items() if ref.state >= least}
    if not refs:
        return {}
    study = Study(tape, model)
    clean = outputs_of(Run(study, Kind.CLEAN), refs)
    found = {name: Spread(value) for name, value in clean.items()}
    if any(call.has_ties for call in tape.calls):
        study.arbitrary_runs = REORDERINGS
    counts = {
        **NOISY_RUNS,
        Kind.ROUNDED: 1,
        Kind.FUSED: int(any(map(is_formula_of_halves, tape.calls[:-1]))),
        Kind.FLUSHED: 3 * model.flushes,
        Kind.ARBITRARY: study.arbitrary_runs,
    }
    is_one_function = len(tape.calls) == 1 and tape.calls[0].rule is function
    is_spanned = False
    for kind, number in each(counts):
        if is_spanned and kind in (Kind.BY_VALUE, Kind.BY_POSITION):
            continue
        run = Run(study, kind, number)
        try:
            values = outputs_of(run, refs)
        except (RuntimeError, IndexError):
            # The noise changed a shape, or made a matrix singular.
            continue
        # Where only the result is shaken, the two biased runs have taken it to either side.
        is_spanned |= is_one_function and kind is Kind.BIASED and run.draws == 1
        for name, value in values.items():
            if kind in (Kind.ROUNDED, Kind.FUSED) and refs[name].dtype in FORMATS:
                # The output's own rounding is no deviation: it has one right result.
                is_own = value == FORMATS[refs[name].dtype].round(found[name].clean)
                value = torch.where(is_own, found[name].clean, value)
            found[name].add(kind, value)
    return found


def is_formula_of_halves(call: Call) -> bool:
    return isinstance(call.rule, Composite) and call.dtype in (torch.float16, torch.bfloat16)


def slack(tape: Tape, models: list[str], ref: Ref) -> Tensor | None:
    """How far each element of a tensor may move under any of `models`, if any may."""
    found = [
        spread for name in models for spread in spreads(tape, Model.parse(name), {"": ref}).values()
    ]
    room = torch.zeros(ref.shape)
    for spread in found:
        own, format = MARGIN * spread.deviation, FORMATS.get(ref.dtype)
        if format:
            own += format.ulp(spread.clean) * ((own > 0) | ~format.holds(finite(spread.clean)))
        room = room.maximum(own.masked_fill(spread.is_arbitrary, torch.inf))
    return room if room.any() else None


def each(counts: dict[Kind, int]) -> Iterator[tuple[Kind, int]]:
    return ((kind, number) for kind, count in counts.items() for number in range(count))


def allowance(golden: Tensor, truth: Tensor, spread: Spread, has_opaque: bool) -> Allowance:
    format, wide = FORMATS.get(golden.dtype), golden.double()
    error, flag = finite(wide - truth).abs(), None
    if format is None:
        # A count may be one off. An index that moves further could be any.
        budget = torch.maximum(spread.deviation, error * (spread.deviation > 0))
        budget[budget > 1] = torch.inf
    else:
        ulp, rounded = format.ulp(truth), format.round(truth)
        budget = (MARGIN * spread.deviation + ulp) * (spread.deviation > 0)
        # An element that cancels may carry the rounding of typical ones.
        typical = format.ulp(finite(rounded).abs().mean().nan_to_num())
        cap = budget.maximum(ulp).maximum(typical) * (
            OPAQUE_GOLDEN_CAP if has_opaque else GOLDEN_CAP
        )
        is_astray = (error > cap) & ~spread.is_arbitrary
        budget = torch.where(is_astray, torch.maximum(budget, ulp), budget + error * (budget > 0))
        # Where the program itself overflows on the way, that is no fault of PyTorch's.
        is_lost = (
            ~wide.isfinite()
            & ~same(wide, rounded)
            & spread.rounded.isfinite()
            & ~spread.is_arbitrary
        )
        is_lost &= ~((truth.abs() + budget >= format.largest) & wide.isinf())
        if is_astray.any():
            at = int((error / cap * is_astray).argmax())
            found, right = wide.flatten()[at].item(), truth.flatten()[at].item()
            flag = f"gives {found:.8g} where f64 gives {right:.8g}, so runners are judged by f64"
        elif is_lost.any():
            at = int(is_lost.flatten().byte().argmax())
            found, right = wide.flatten()[at].item(), truth.flatten()[at].item()
            flag = f"gives {found} where the formula in f64 gives {right:.8g}, so either passes"
        # The truth overflows, but its error spans every number.
        spans_all = ~rounded.isfinite() & (budget - truth.abs() >= format.largest)
        budget = budget.clamp(max=max(format.largest, F32.largest))
        # Rounding decides whether these are finite: a step overflows unless it is fused with the
        # next, or the program misses a pole that f64 meets.
        overflows = ~spread.rounded.isfinite() & ~same(spread.rounded, rounded)
        overflows &= rounded.isfinite() | ~same(spread.rounded, spread.clean)
        is_unbounded = ~truth.isfinite() | (~rounded.isfinite() & (budget >= format.largest))
        budget[overflows | (wide.isfinite() & is_unbounded) | spans_all | spread.is_swamped] = (
            torch.inf
        )
    budget[spread.is_arbitrary] = torch.inf
    stored = budget if golden.dtype == torch.float64 else budget.float()
    return Allowance(stored if budget.any() else None, flag)
