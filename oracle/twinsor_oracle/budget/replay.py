"""One replay of a tape, in f64 or, for the noise of a large program of halves, in f32."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ..dtypes import (
    F64,
    FORMATS,
    TF32,
    Format,
    finite,
    for_parts,
    is_float,
    is_fp8,
    like,
    parts,
    widen,
)
from .arithmetic import Arithmetic
from .blocks import LARGE, blocks, blockwise, is_large
from .noise import Draw, Estimate, Mode, Noise
from .reasons import Reason
from .relay import ReplayName
from .tape import Args, Call, Ref, Results, Tape, map_leaves

Note = TypeVar("Note")

# What an unspecified element is in the replays that vary it. NaN alone would not show in a
# comparison or a selection.
STAND_INS = (torch.nan, 1e30, -1e30, 0.0, torch.inf)

# The bytes of large notes that a series keeps. Later ones are worked out anew in each replay.
ROOM = 1 << 28

# The roundings of so few values do not average out.
FEW_VALUES = 4


@dataclass
class Series:
    """What the replays of one tape under one arithmetic share."""

    tape: Tape
    arithmetic: Arithmetic
    # The storages that are read after a replay.
    kept: Collection[int] = ()
    # That of the replays after the clean one.
    dtype: torch.dtype = torch.float64
    # What each call's kind worked out in the clean replay.
    notes: dict[Any, Any] = field(default_factory=dict)
    room: int = ROOM
    # The call whose estimates are wanted whatever their size, as no other replay will be needed.
    last: Call | None = None
    # How many replays the kinds ask for that vary unspecified elements, and why.
    variations: dict[Reason, int] = field(default_factory=dict)
    # The storages in which noise has made a jump, if that is of interest.
    jumped: set[int] | None = None


class Replay:
    def __init__(
        self, series: Series, mode: Mode, number: int = 0, reasons: Collection[Reason] = ()
    ) -> None:
        """It varies only the elements that are unspecified for one of `reasons`."""
        self.series, self.mode, self.number, self.reasons = series, mode, number, reasons
        self.tape, self.arithmetic, self.notes = series.tape, series.arithmetic, series.notes
        self.noise, self.is_noisy = Noise(mode, number), mode.is_noisy
        # Other replays are compared with the clean one bit for bit.
        is_rough = self.is_noisy or mode in (Mode.ROUNDED, Mode.FUSED)
        self.dtype = series.dtype if is_rough else torch.float64
        # What each selection chose from, which a later call may overwrite.
        self.choices: dict[Call, Tensor] = {}
        # How many results have had signs to flip.
        self.flips = 0
        # Whether what PyTorch had exactly may be otherwise here.
        self.is_stale, self.has_flushed = mode is Mode.DIRECTED, False
        self.storages = dict(self.tape.initial)
        for index in self.tape.overwritten & self.storages.keys():
            own = widen(self.storages[index], self.dtype)
            self.storages[index] = own.clone().resize_(self.tape.sizes[index])
        for index, relayed in self.tape.received.items():
            if (value := relayed.value(self.name)) is not None:
                self.storages[index] = value

    @cached_property
    def name(self) -> ReplayName:
        return ReplayName(repr(self.arithmetic), self.mode, self.number, frozenset(self.reasons))

    def run(self) -> None:
        self.play(self.tape.calls)
        for ref, relayed in self.tape.handed_on:
            relayed.note(self.name, self.view(ref))

    def working(self, call: Call) -> Format:
        return self.arithmetic.working(call.dtype)

    def play(self, calls: list[Call]) -> None:
        for call in calls:
            for ref, value in zip(call.results, self.results(call)):
                # A kernel may leave a result empty for one dtype and fill it for another.
                if ref and value is not None and 0 not in ref.shape:
                    unspecified = call.unspecified
                    if unspecified and ref == call.results[unspecified.at]:
                        value = self.vary(value, unspecified.mask, unspecified.reason)
                    self.watch_jumps(call, ref, value)
                    self.store(ref, value)
            for index in self.tape.last_uses.get(call, ()):
                if index not in self.series.kept:
                    self.storages.pop(index, None)

    def results(self, call: Call) -> Results:
        if self.mode is Mode.FLUSHED:
            # Notes whether an operand has a subnormal.
            self.operands(call)
        if call.selected:
            self.choices[call] = self.operand(call.args["self"]).clone()
        kind, profile = call.kind, self.arithmetic.profile
        if profile and call.name in profile.kinds and call.dtype in FORMATS:
            kind, self.is_stale = profile.kinds[call.name], True
        is_reordered = kind.has_ties and Reason.TIE in self.reasons
        if call.recorded is None or self.is_stale or is_reordered:
            return kind.replay(call, self)
        return call.recorded

    def watch_jumps(self, call: Call, ref: Ref, value: Tensor) -> None:
        jumped = self.series.jumped
        if jumped is None or not (self.mode.is_amplified or self.mode is Mode.CLEAN):
            return
        steps = call.kind.steps(call, value) if any(own.state for own in call.refs) else None
        if steps is not None:
            weights = torch.arange(steps.numel(), dtype=torch.float64).add_(1e3).sqrt_()
            digest = float(finite(steps.double()).flatten() @ weights)
            if self.notes.setdefault((call, ref), digest) != digest:
                jumped.add(ref.storage)

    def noted(self, key: Hashable, compute: Callable[[], Note]) -> Note:
        """What the clean replay found, if there was room to keep that."""
        if key in self.notes:
            found: Note = self.notes[key]
            return found
        found = compute()
        if self.mode is Mode.CLEAN:
            parts = tree_leaves(found) if self.tape.is_large else []
            size = sum(x.nbytes for x in parts if isinstance(x, Tensor))
            if size <= self.series.room or key is self.series.last:
                self.notes[key], self.series.room = found, max(0, self.series.room - size)
        return found

    def view(self, ref: Ref) -> Tensor:
        """What was there before any call may still have the program's own dtype."""
        if ref.storage not in self.storages:
            size = self.tape.sizes[ref.storage]
            self.storages[ref.storage] = torch.empty(size, dtype=widen(ref.dtype, self.dtype))
        view = self.storages[ref.storage].as_strided(ref.shape, ref.strides, ref.offset)
        view = torch.view_as_complex(view) if ref.is_complex else view
        view = view._neg_view() if ref.is_neg else view
        return view.conj() if ref.is_conj else view

    def store(self, ref: Ref, value: Tensor) -> None:
        if ref.is_complex:
            value = value.to(torch.complex128)
            value = parts(value.conj() if ref.is_conj else value)
            ref = replace(ref, is_complex=False, is_conj=False)
        format = FORMATS.get(ref.dtype) if is_float(value) else None
        # No backend may skip a rounding to fp8, as it may one to a half.
        if format and (is_fp8(ref.dtype) or self.mode in (Mode.ROUNDED, Mode.FUSED)):
            value = blockwise(format.round, widen(value, self.dtype))
        elif format and self.mode is Mode.DIRECTED:
            value = format.cut(value.double(), is_outward=bool(self.number))
        # The flushed replays: results and operands, operands alone, results alone.
        if self.mode is Mode.FLUSHED and self.number != 1:
            if ref.dtype == torch.float64:
                # Hardware flushes what is tiny before it is rounded, which no f64 replay can see.
                is_least = value.abs() == FORMATS[ref.dtype].least_normal
                value = torch.where(is_least, value / 2, value)
            value = self.flush(value, ref)
        if value.numel() >= LARGE and self.can_adopt(ref, value):
            self.storages[ref.storage] = value.as_strided([value.numel()], [1])
        else:
            self.view(ref).copy_(value)

    def can_adopt(self, ref: Ref, value: Tensor) -> bool:
        """Whether `value` is no view, and is laid out as the whole of a storage that stays so."""
        layout = value.dtype, value.shape, value.stride(), value.storage_offset(), value.numel()
        own = widen(ref.dtype, self.dtype), ref.shape, ref.strides, 0, self.tape.sizes[ref.storage]
        return (
            layout == own
            and value._base is None
            and not ref.is_neg
            and ref.storage not in self.tape.overwritten
        )

    def flush(self, value: Tensor, ref: Ref) -> Tensor:
        if value.is_complex():
            return like(value, self.flush(parts(value), ref))
        if not is_float(value) or ref.dtype not in FORMATS:
            return value
        is_subnormal = (value != 0) & (value.abs() < FORMATS[ref.dtype].least_normal)
        if is_subnormal.any():
            self.has_flushed = self.is_stale = True
        return torch.where(is_subnormal, value * 0, value)

    def operand(self, ref: Any, part: Tensor | None = None) -> Any:
        """An argument as it is, or a `part` of its view."""
        if not isinstance(ref, Ref):
            return widen(ref, self.dtype)
        value = widen(self.view(ref) if part is None else part, self.dtype).resolve_neg()
        return self.flush(value, ref) if self.mode is Mode.FLUSHED and self.number != 2 else value

    def operands(self, call: Call) -> Args:
        """The arguments as they are, for a call that does no arithmetic."""
        return map_leaves(self.operand, call.args)

    def read(self, call: Call) -> Args:
        """The arguments as arithmetic may see them.

        Rounding is charged where a value is read, not where it is made. So a result that is only
        moved afterwards has no noise and must be rounded correctly, and fused steps pass too.
        """
        return map_leaves(partial(self.read_one, call), call.args)

    def read_one(self, call: Call, ref: Any, part: Tensor | None = None) -> Any:
        value = self.operand(ref, part)
        for format in self.roundings(call, ref) if self.is_noisy and is_float(parts(value)) else []:
            value = like(
                value, self.rounded(parts(value), format, ref, call.kind.is_on_matrix_units)
            )
        return value

    def roundings(self, call: Call, ref: Ref) -> list[Format]:
        """The formats that an operand of `call` may have been rounded to."""
        own = FORMATS.get(ref.dtype)
        cast = FORMATS.get(call.dtype) if call.dtype.itemsize < ref.dtype.itemsize else None
        formats = [None if is_fp8(call.dtype) else cast, self.arithmetic.compute]
        formats = [own] * bool(ref.state) + [format for format in formats if format is not own]
        return [format for format in dict.fromkeys(formats) if format]

    def rounded(
        self, value: Tensor, format: Format, ref: Ref | None = None, is_factor: bool = False
    ) -> Tensor:
        """`value` as it may be after a rounding to `format`. It is all or a part of `ref`."""
        if self.mode.is_amplified:
            # A narrower compute format may be reached by cutting bits off, which is biased.
            is_cut = format is self.arithmetic.compute and self.mode is Mode.BIASED
            return blockwise(partial(self.noise.rounded, format=format, is_cut=is_cut), value)
        if format is F64:
            return value
        is_lone = self.is_lone(ref) if ref else value.numel() <= FEW_VALUES
        if self.mode is Mode.NEAREST:
            return blockwise(format.round, value)
        if self.mode is Mode.TYPICAL:
            noisy = partial(self.noise.rounded, format=format, is_cut=False)
            return value if is_lone else blockwise(noisy, value)
        if (format is TF32 and is_factor) or self.arithmetic.profile:
            return blockwise(format.cut, value)
        if not is_lone:
            return value
        side = self.noise.draw(f"rounding {ref and ref.shape}").side
        return blockwise(lambda x: x + finite(format.round(x) - x).copysign_(x) * side, value)

    def is_lone(self, ref: Ref) -> bool:
        """Whether a few roundings stand for all of its elements, by the first replay that asks."""
        if ref not in self.notes:
            view, sizes = self.view(ref), set()
            for index in blocks(view.shape):
                found = view[index].flatten()
                sizes.update(found[found != 0][: 1 << 12].abs().unique()[: FEW_VALUES + 1].tolist())
                if len(sizes) > FEW_VALUES:
                    break
            self.notes[ref] = len(sizes) <= FEW_VALUES
        return bool(self.notes[ref])

    def finished(self, ref: Ref) -> Tensor:
        """A tensor as a backend hands it out, but for the rounding to its own dtype."""
        value: Tensor = widen(self.view(ref), self.dtype)
        half = self.arithmetic.half
        format = FORMATS.get(ref.dtype) if ref.state and not ref.is_complex else None
        if self.is_noisy and half and format and half.digits < format.digits:
            return self.rounded(value, half, ref)
        return value

    def shake(self, call: Call, value: Tensor, error: Estimate, draw: Draw | None = None) -> Tensor:
        """`value` with this replay's share of `error`. The blocks of one result share a `draw`."""
        if not self.is_noisy or self.mode is Mode.NEAREST:
            return value
        if value.is_complex():
            each = Estimate(*(for_parts(value, size) for size in error))
            return like(value, self.shake(call, parts(value), each, draw))
        draw, noise = draw or self.noise.draw(call.name), self.noise
        value = widen(value, self.dtype)
        if self.mode is Mode.TYPICAL and isinstance(error.shared, Tensor):
            return noise.shaken_in_rows(value, error, draw)
        if not is_large(value):
            return noise.shaken(value, noise.size(error), draw, error.is_relative)
        return blockwise(noise.shaken, value, noise.size(error), draw, error.is_relative)

    def varies(self, unspecified: Tensor, reason: Reason) -> bool:
        """Whether this replay varies those elements. The clean one asks for replays that do."""
        if self.mode is Mode.CLEAN and unspecified.any():
            self.series.variations[reason] = len(STAND_INS)
        return reason in self.reasons

    def vary(self, value: Tensor, unspecified: Tensor | None, reason: Reason) -> Tensor:
        """With stand-ins for the unspecified elements. An integer stays safe as an index."""
        if unspecified is None or not self.varies(unspecified, reason):
            return value
        turn = self.number % len(STAND_INS)
        stand_in = STAND_INS[turn] if is_float(parts(value)) else -(turn % 2)
        return like(value, filled(parts(value), for_parts(value, unspecified), stand_in))

    def vary_numbers(self, value: Tensor, unspecified: Tensor | None, reason: Reason) -> Tensor:
        """As `vary`, but NaN stays NaN, and an integer may become any."""
        if unspecified is None or not self.varies(unspecified, reason):
            return value
        if is_float(parts(value)):
            return self.vary(value, unspecified & ~value.isnan(), reason)
        turn = self.number % len(STAND_INS)
        if not turn:
            return value.where(~unspecified, value ^ torch.tensor(-1).to(value.dtype))
        limits = None if value.dtype == torch.bool else torch.iinfo(value.dtype)
        stand_ins = (1, 0, limits.max, limits.min) if limits else (1, 0, 1, 0)
        return filled(value, unspecified, stand_ins[turn - 1])

    def vary_signs(self, call: Call, values: Results) -> Results:
        """The signs of a sum's or a formula's zeros and NaNs depend on its steps."""
        if self.mode not in (Mode.CLEAN, Mode.UNSPECIFIED):
            return values
        flipped = list(values)
        for at, (ref, value) in enumerate(zip(call.results, values)):
            if ref and value is not None and is_float(value) and self.tape.reads_signs(ref):
                either = (value == 0) | value.isnan()
                if either.any() and self.varies(either, Reason.SIGN):
                    # Two flips may undo each other, so only the first replay has them all.
                    self.flips += 1
                    if not self.number or self.flips >> (self.number - 1) & 1:
                        flipped[at] = torch.where(either, -value, value)
        return flipped


def filled(value: Tensor, mask: Tensor, number: float) -> Tensor:
    """The wide unsigned integers have no `masked_fill`."""
    own = torch.tensor(number, dtype=torch.int64 if number == -1 else value.dtype)
    return torch.where(mask, own.to(value.dtype), value)
