"""How far the replays of a tape move each tensor that is watched."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from ...dtypes import FORMATS, Format, finite, is_finite, is_fp8, is_half, same
from ..blocks import blockwise, is_large
from ..failures import Unmeasurable, tolerated
from ..kinds.composite import Composite
from ..kinds.estimated import reads_exactly
from ..kinds.ties import reorderings
from ..noise import NOISY_REPLAYS, Estimate, Mode, Size
from ..reasons import Reason
from ..replay import Replay, Series
from ..tape import Call, Ref, State
from .fields import Fields, Layout

Key = TypeVar("Key", bound=Hashable)

# A deviation to either side gives a float its budget, but a level changes only in the replays that
# err toward its boundary. With these, the odds of missing a change that rounding can make are about
# 1e-9 for an element within its budget of a boundary, and no longer 1e-4.
FURTHER_REPLAYS = 32

# Noise may change a shape, or make a matrix singular. Fewer replays than this measure nothing.
LEAST_NOISY_REPLAYS = 4


@dataclass(frozen=True)
class Probe:
    """A tensor to watch: `ref` as it is in the end, or the operand of the selection `call`."""

    ref: Ref
    call: Call | None = None
    # An axis whose order is unspecified, and where along it the golden has its least element, its
    # next, and so on. Each replay's elements are put in that order.
    order: tuple[int, Tensor] | None = None
    # Whether it depends on which level a computed float is taken to, and how it packs such levels.
    has_levels: bool = False
    layout: Layout | None = None

    def read(self, replay: Replay) -> Tensor:
        """It may be a view of what other replays use."""
        value = replay.choices[self.call] if self.call else replay.finished(self.ref)
        if self.order is None:
            return value
        dim, places = self.order
        return value.scatter(dim, places, value.sort(dim).values)

    def kept(self, value: Tensor) -> Tensor:
        """An f32 is truth enough for a large half that has a budget."""
        is_rough = is_large(value) and is_half(self.ref.dtype) and self.ref.state is State.INEXACT
        if is_rough and not self.call and is_finite(narrow := value.float()):
            return narrow
        return value


class Spread:
    """How far the replays take one tensor from its clean value."""

    def __init__(
        self, clean: Tensor, has_codes: bool = False, layout: Layout | None = None
    ) -> None:
        # Integers stay integers, since an f64 cannot tell the large ones apart.
        self.clean = self.rounded = clean
        self.dtype = clean.dtype if clean.is_floating_point() else torch.float64
        self.deviation = torch.zeros((), dtype=self.dtype).expand(clean.shape)
        # The largest changes that another order of ties makes, and a directed rounding.
        self.by_ties = self.directed = self.deviation
        # For an element that may be anything, the code of the reason.
        self.reasons = torch.zeros(clean.shape, dtype=torch.uint8)
        self.has_nan: Tensor | None = None
        self.has_flushed = False
        # Where every replay rounds it to a code: the least of those, and the largest.
        self.ends = (clean, clean) if has_codes else None
        # In place of noisy replays, if the tensor comes from one call with exact operands.
        self.estimate: Estimate | None = None
        self.fields = Fields(layout, clean) if layout else None

    def distance(self, value: Tensor, clean: Tensor) -> Tensor:
        if value.is_floating_point():
            return finite(value - clean).abs_().to(self.dtype)
        return (value.double() - clean.double()).abs_().maximum(value != clean)

    def further(self, so_far: Tensor, value: Tensor) -> Tensor:
        def one(value: Tensor, clean: Tensor, so_far: Tensor) -> Tensor:
            return self.distance(value, clean).maximum(so_far)

        return blockwise(one, value, self.clean, so_far)

    def take(self, estimate: Estimate) -> None:
        self.estimate, amplitude = estimate, torch.as_tensor(estimate.amplitude).to(self.dtype)
        if estimate.is_relative:
            amplitude = blockwise(
                lambda x, share: finite(x).abs_().mul_(share), self.clean, amplitude
            )
        self.deviation = amplitude.expand(self.clean.shape)

    def add(self, replay: Replay, value: Tensor) -> None:
        if replay.mode is Mode.UNSPECIFIED:
            reason = min(replay.reasons, key=lambda reason: reason.code)
            is_changed = ~same(value.to(self.clean.dtype), self.clean)
            if reason is Reason.TIE:
                change = self.distance(value.to(self.clean.dtype), self.clean)
                self.by_ties = self.by_ties.maximum(change)
                # The same terms in another order change a sum by no more than rounding does.
                if value.is_floating_point():
                    is_changed = (change > self.deviation) | self.leaves_the_finite(value)
            reason.mark(self.reasons, is_changed)
            return
        if self.fields:
            self.fields.add(value)
        if replay.mode is Mode.DIRECTED:
            self.directed = self.further(self.directed, value)
            return
        self.deviation = self.further(self.deviation, value)
        self.ends = self.ends and (self.ends[0].fmin(value), self.ends[1].fmax(value))
        is_ordinary = not value.is_floating_point() or is_finite(value)
        if not is_ordinary:
            self.has_nan = value.isnan() | (False if self.has_nan is None else self.has_nan)
        # Unlike noise, a flushed operand really leaves a function's domain.
        if replay.mode is Mode.FLUSHED:
            Reason.FLUSHED.mark(self.reasons, self.leaves_the_finite(value))
            self.has_flushed |= replay.has_flushed
        if replay.mode is Mode.ROUNDED and not (
            is_ordinary and is_large(value) and is_finite(self.clean)
        ):
            self.rounded = value

    def leaves_the_finite(self, value: Tensor) -> Tensor:
        return ~same(value, self.clean) & ~(value.isfinite() & self.clean.isfinite())


def read(replay: Replay, probes: Mapping[Key, Probe]) -> dict[Key, Tensor]:
    replay.run()
    return {key: probe.read(replay) for key, probe in probes.items()}


def moving(series: Series, probes: Mapping[Key, Probe]) -> dict[Key, Probe]:
    """Those that can have a spread under its arithmetic."""
    least = State.ROUNDED_ONCE if series.arithmetic.compute else State.INEXACT
    flushes = series.arithmetic.flushes
    return {key: probe for key, probe in probes.items() if flushes or probe.ref.state >= least}


def lone_call(series: Series, probes: Mapping[Key, Probe]) -> Call | None:
    """The last call, if only it rounds and its estimates say all about the probes."""
    # A later piece of the model needs the replays themselves.
    if not series.tape.calls or series.tape.handed_on:
        return None
    *others, last = series.tape.calls
    if not last.kind.has_estimates(last) or any(call.state for call in others):
        return None
    arithmetic = series.arithmetic
    if (
        last.unspecified
        or is_fp8(last.dtype)
        or arithmetic.flushes
        or not reads_exactly(last, Replay(series, Mode.CLEAN))
    ):
        return None
    if arithmetic.half and FORMATS[last.dtype] is not arithmetic.half:
        return None
    is_plain = (place(last, own) is not None for own in probes.values() if own.ref.state)
    return last if all(is_plain) else None


def place(call: Call, probe: Probe) -> int | None:
    """Which result of `call` has the same rows as `probe`."""

    def rows(ref: Ref) -> tuple[object, ...]:
        # Axes that follow one another in memory count as one.
        merged: list[tuple[int, int]] = []
        for size, stride in zip(ref.shape[:-1], ref.strides):
            if merged and merged[-1][1] == size * stride:
                size *= merged.pop()[0]
            merged += [(size, stride)] * (size != 1)
        return ref.storage, ref.offset, ref.shape[-1:], ref.strides[-1:], merged

    is_whole = not probe.call and not probe.order
    for at, ref in enumerate(call.results if is_whole else []):
        if ref and (ref == probe.ref or rows(ref) == rows(probe.ref)):
            return at
    return None


def reshaped(estimate: Estimate, own: Ref, probe: Ref) -> Estimate:
    if own.shape == probe.shape:
        return estimate

    def one(size: Size) -> Size:
        if not isinstance(size, Tensor) or not size.dim():
            return size
        return size.expand(*own.shape[:-1], -1).reshape(*probe.shape[:-1], size.shape[-1])

    amplitude, sigma, lean, shared = map(one, estimate[:4])
    return Estimate(amplitude, sigma, lean, shared, estimate.is_relative)


def spreads(
    series: Series, probes: Mapping[Key, Probe], clean: Mapping[Key, Tensor]
) -> dict[Key, Spread]:
    """`clean` has what the clean replay of `series` gave."""
    found = {
        key: Spread(clean[key], is_fp8(own.ref.dtype), own.layout) for key, own in probes.items()
    }
    if series.last and not series.variations:
        for key, probe in probes.items():
            at = place(series.last, probe)
            if at is not None and (error := series.notes[series.last][at]):
                found[key].take(reshaped(error, series.last.results[at] or probe.ref, probe.ref))
        return found
    series.last = None
    noisy_count = 0
    for replay, watched in schedule(series, probes):
        values = {}
        with tolerated(RuntimeError, IndexError):
            values = read(replay, watched)
        noisy_count += replay.is_noisy and len(values) == len(probes)
        replay.storages.clear()
        for key in list(values):
            format, value = FORMATS.get(probes[key].ref.dtype), values.pop(key)
            if format and replay.mode in (Mode.ROUNDED, Mode.FUSED):
                # The output's own rounding is no deviation: it has one right result.
                value = blockwise(partial(unrounded, format), value, found[key].clean)
            found[key].add(replay, value)
    if noisy_count < LEAST_NOISY_REPLAYS:
        raise Unmeasurable(
            "its error budget cannot be measured: with the noise of rounding the program fails, "
            "or gives another shape; choose inputs further from that edge"
        )
    return found


def unrounded(format: Format, value: Tensor, clean: Tensor) -> Tensor:
    return torch.where(value == format.round(clean), clean, value.to(clean.dtype))


def schedule(
    series: Series, probes: Mapping[Key, Probe]
) -> Iterator[tuple[Replay, Mapping[Key, Probe]]]:
    """Each replay, and the probes that it counts for."""
    levelled = {key: probe for key, probe in probes.items() if probe.has_levels}
    for number in range(FURTHER_REPLAYS if levelled else 0):
        yield Replay(series, Mode.BY_POSITION, NOISY_REPLAYS[Mode.BY_POSITION] + number), levelled
    yield from ((replay, probes) for replay in replays(series))


def replays(series: Series) -> Iterator[Replay]:
    """Those that follow the clean one."""
    counts = {
        **NOISY_REPLAYS,
        Mode.ROUNDED: 1,
        Mode.FUSED: int(any(map(is_formula_of_halves, series.tape.calls[:-1]))),
        Mode.DIRECTED: 2 * bool(series.arithmetic.profile),
        Mode.FLUSHED: 3 * series.arithmetic.flushes,
    }
    for mode, count in counts.items():
        yield from (Replay(series, mode, number) for number in range(count))
    wanted = dict(series.variations)
    if count := reorderings(series.tape):
        wanted[Reason.TIE] = count
    # Each reason alone tells which elements depend on it. Together they may reach more.
    groups = [[reason] for reason in Reason if reason in wanted]
    for reasons in groups + [list(wanted)] * (len(wanted) > 1):
        for number in range(min(wanted[reason] for reason in reasons)):
            yield Replay(series, Mode.UNSPECIFIED, number, reasons)


def is_formula_of_halves(call: Call) -> bool:
    return isinstance(call.kind, Composite) and is_half(call.dtype)
