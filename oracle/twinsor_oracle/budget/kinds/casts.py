"""Calls that fill a tensor: casts, copies and factories."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from ...dtypes import FORMATS, finite, is_float, is_fp8, is_half, like, parts, same
from ..blocks import blockwise
from ..noise import Mode, Noise
from ..reasons import Reason
from ..replay import Replay
from ..tape import Call, Observed, Ref, Results, State, in_backward
from .base import Kind

ARE_OPTIONAL = ContextVar("are_optional", default=False)


@contextmanager
def optional_casts() -> Iterator[None]:
    """For code whose casts to a half say where a kernel may round, and not where it must."""
    before = ARE_OPTIONAL.set(True)
    try:
        yield
    finally:
        ARE_OPTIONAL.reset(before)


class Factory(Kind):
    """It does not look at its operands' values."""

    def select(self, seen: Observed) -> Kind:
        return self

    def state(self, seen: Observed) -> State:
        return State.EXACT

    def replay(self, call: Call, replay: Replay) -> Results:
        return call.recorded or []


class Uninitialised(Kind):
    def select(self, seen: Observed) -> Kind:
        return FACTORY if seen.is_in_formula else self

    def replay(self, call: Call, replay: Replay) -> Results:
        zeros = [torch.zeros_like(replay.view(ref)) for ref in call.results if ref]
        return [replay.vary_numbers(x, torch.tensor(True), Reason.UNINITIALISED) for x in zeros]


class Cast(Kind):
    """`self` in the result's dtype."""

    def select(self, seen: Observed) -> Kind:
        source = seen.args["self"]
        is_to_half = is_half(seen.result.dtype) and source.dtype != seen.result.dtype
        is_to_half &= not source.is_complex()
        is_optional = (in_backward() or ARE_OPTIONAL.get()) and not seen.is_in_formula
        return OptionalCast() if is_to_half and is_optional else self

    def state(self, seen: Observed) -> State:
        source, result = seen.args["self"], seen.result
        if source.dtype == result.dtype:
            return seen.inherited
        undefined = out_of_range(source, result.dtype)
        if seen.inherited or (undefined is not None and undefined.any()):
            return State.INEXACT
        # From a wide dtype, PyTorch goes through f32 and so may round twice.
        if result.dtype in FORMATS and source.element_size() > 2 and source.dtype != torch.float32:
            wide = (source.real if source.is_complex() else source).double()
            is_agreed = same(FORMATS[result.dtype].round(wide), result.double()).all()
            return State.EXACT if is_agreed else State.ROUNDED_ONCE
        return State.EXACT

    def steps(self, call: Call, result: Tensor) -> Tensor | None:
        return (
            FORMATS[call.dtype].round(result) if is_fp8(call.dtype) else super().steps(call, result)
        )

    def quantises(self, call: Call) -> bool:
        return not call.dtype.is_floating_point or is_fp8(call.dtype)

    def replay(self, call: Call, replay: Replay) -> Results:
        source: Ref = call.args["self"]
        value = replay.operand(source)
        if value.is_complex() and not any(ref and ref.is_complex for ref in call.results):
            value = value.abs() if call.dtype == torch.bool else value.real
        return [like(value, self.of_reals(call, replay, parts(value)))]

    def of_reals(self, call: Call, replay: Replay, value: Tensor) -> Tensor:
        source: Ref = call.args["self"]
        origin, target = FORMATS.get(source.dtype), FORMATS.get(call.dtype)
        if source.dtype == call.dtype or not (origin or target):
            # A replay keeps integers in their own dtypes, so storing one casts it.
            return value
        if not target:
            undefined = out_of_range(value, call.dtype)
            return replay.vary_numbers(value.to(call.dtype), undefined, Reason.UNDEFINED)
        value = clean = value if origin else value.double()
        if origin and replay.is_noisy and source.state:
            value = replay.rounded(value, origin, source)
        if is_fp8(call.dtype):
            return to_either_side(call, replay, value) if source.state else value
        if replay.mode is Mode.DIRECTED or (origin and target.covers(origin)):
            return value
        # The cast of a known value is known. Any other is rounded when it is next read.
        is_known = replay.noted(call, lambda: blockwise(origin.holds, clean)) if origin else True
        if is_known is True:
            return blockwise(target.round, value)
        return blockwise(lambda x, known: target.round(x).where(known, x), value, is_known)


class OptionalCast(Kind):
    """To a half, as of a gradient, where a backend may carry on in f32 instead."""

    def state(self, seen: Observed) -> State:
        return State.INEXACT if seen.inherited else State.ROUNDED_ONCE

    def replay(self, call: Call, replay: Replay) -> Results:
        source: Ref = call.args["self"]
        value, has_noise = replay.operand(source), replay.is_noisy and source.state
        return [replay.rounded(value, FORMATS[source.dtype], source) if has_noise else value]


def to_either_side(call: Call, replay: Replay, value: Tensor) -> Tensor:
    """`value`, moved as far as noise has yet moved it. Two replays in a row take opposite sides.

    The replay then really rounds it. By chance alone, some of a million elements would never cross
    a boundary that is within their reach.
    """
    if replay.mode is Mode.CLEAN:
        replay.notes[call, "operand"] = value.clone()
    if not replay.mode.is_amplified:
        return value
    clean = replay.notes[call, "operand"]
    reach = finite(value - clean).abs_().clamp_(min=replay.notes.get((call, "reach"), 0.0))
    replay.notes[call, "reach"] = reach
    noise = Noise(replay.mode, replay.number // 2)
    moved = noise.shaken(clean, reach * (-1) ** replay.number, noise.draw(call.name), False)
    return moved.where(value.isfinite() & clean.isfinite(), value)


def out_of_range(value: Tensor, dtype: torch.dtype) -> Tensor | None:
    """Where the cast of a float to `dtype` is undefined."""
    value = value.real if value.is_complex() else value
    if dtype == torch.bool or dtype.is_floating_point or dtype.is_complex or not is_float(value):
        return None
    limits, whole = torch.iinfo(dtype), value.double().trunc()
    return ~((whole >= limits.min) & (whole < float(limits.max + 1)))


FACTORY, UNINITIALISED, CAST = Factory(), Uninitialised(), Cast()
