"""Integers that hold several codes side by side, such as two of four bits in a byte.

A budget for the whole integer would excuse any low code once a high one may move. So each field
of bits gets its own range of valid values.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...dtypes import FORMATS
from ..kinds.bits import REINTERPRETED
from ..rules.registry import Indices, Packing
from ..tape import Call, Ref, Tape

# Fields are cut to this width, so that their arithmetic fits an i64.
WIDEST = 32


class Layout(NamedTuple):
    """The bits at which fields start, and those of them that are signs."""

    starts: frozenset[int] = frozenset()
    signs: frozenset[int] = frozenset()

    def shifted(self, amounts: list[int]) -> Layout:
        starts, signs = self.starts | {0}, self.signs
        return Layout(
            *(frozenset(at + by for at in own for by in amounts) for own in (starts, signs))
        )

    def beside(self, other: Layout) -> Layout:
        """A bit is a sign only if nothing else starts there."""
        plain = (self.starts - self.signs) | (other.starts - other.signs)
        return Layout(self.starts | other.starts, (self.signs | other.signs) - plain)


SIGN = Layout(frozenset({0}), frozenset({0}))


def layouts(tape: Tape) -> dict[int, Layout]:
    """For each storage of integers that have been packed."""
    found: dict[int, Layout] = {}
    known = dict(tape.initial)
    for call in tape.calls:
        result = call.results[0] if call.results else None
        if not result or result.is_complex:
            continue
        if not call.state and call.recorded and call.recorded[0] is not None:
            known[result.storage] = call.recorded[0]
        if result.dtype not in FORMATS and (own := layout(call, found, known)):
            found[result.storage] = own.beside(found.get(result.storage, Layout()))
    return {index: own for index, own in found.items() if own != SIGN}


def layout(call: Call, found: dict[int, Layout], known: dict[int, Tensor]) -> Layout | None:
    def numbers(value: Any) -> list[int]:
        """The distinct values of an operand that is the same for every backend."""
        if isinstance(value, Ref):
            is_known = not value.state and value.storage in known
            return known[value.storage].unique().tolist() if is_known else []
        return [value] if isinstance(value, int) else []

    packing, joined = call.rule.packing, Layout()
    for ref in call.refs:
        joined = joined.beside(found.get(ref.storage, Layout()))
    if call.kind is REINTERPRETED:
        return reinterpreted(call, found)
    if packing is Packing.TESTS_SIGN:
        return SIGN if numbers(call.args.get("other", 0)) == [0] else None
    if packing is Packing.MULTIPLIES:
        factors = numbers(call.args["other"]) or numbers(call.args["self"])
        amounts = [int(factor).bit_length() - 1 for factor in factors if factor > 0]
        is_shift = [1 << amount for amount in amounts if amount >= 0] == factors
        return joined.shifted(amounts) if is_shift and any(amounts) else None
    if packing in (Packing.SHIFTS_LEFT, Packing.SHIFTS_RIGHT):
        way = 1 if packing is Packing.SHIFTS_LEFT else -1
        amounts = [way * int(amount) for amount in numbers(call.args["other"])]
        return joined.shifted(amounts) if amounts and (way > 0 or joined.starts) else None
    keeps = packing is Packing.MERGES or call.rule.indices & (Indices.MOVES | Indices.CASTS)
    return joined if keeps and joined.starts else None


def reinterpreted(call: Call, found: dict[int, Layout]) -> Layout:
    bits, joined = 8 * call.dtype.itemsize, Layout()
    for ref in call.args["writes"]:
        step, own = 8 * ref.dtype.itemsize, found.get(ref.storage, Layout())
        amounts = range(0, bits, step) if step <= bits else range(0, -step, -bits)
        joined = joined.beside(own.shifted(list(amounts)))
    return joined


class Fields:
    """How far down and up from its clean value the replays take each field of one tensor."""

    def __init__(self, layout: Layout, clean: Tensor) -> None:
        bits = 8 * clean.element_size()
        starts = sorted({at for at in layout.starts if 0 <= at < bits} | {*range(0, bits, WIDEST)})
        self.shifts = torch.tensor(starts)
        self.widths = torch.tensor([*starts, bits]).diff()
        self.counts = 1 << self.widths
        is_sign = torch.tensor([at in layout.signs and at > 0 for at in starts])
        self.is_sign = is_sign & (self.widths == 1) & (self.widths.roll(1) > 1)
        self.is_magnitude = self.is_sign.roll(-1)
        self.clean = self.split(clean)
        self.down, self.up = torch.zeros_like(self.clean), torch.zeros_like(self.clean)

    def split(self, value: Tensor) -> Tensor:
        """With a row for each element."""
        return value.reshape(-1, 1).long() >> self.shifts & (self.counts - 1)

    def add(self, value: Tensor) -> None:
        """Only a magnitude does not wrap around. In two's complement, -1 is next to 0."""
        offsets, half = self.split(value) - self.clean, self.counts // 2
        offsets = offsets.where(self.is_magnitude, ((offsets + half) & (self.counts - 1)) - half)
        self.down, self.up = self.down.minimum(offsets), self.up.maximum(offsets)

    def table(self, is_open: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """The golden's part `fields`, and which elements have a code that may be any.

        Those that are `is_open` may be anything at all.
        """
        down, up = (
            torch.where(own.abs() > 1, own * margin + own.sign() / 2, own).long()
            for own in (self.down, self.up)
        )
        # On its way from one sign to the other, a magnitude passes zero.
        flips = (down != up).roll(-1, 1)
        least = (self.clean + down).clamp(min=0).masked_fill(flips, 0)
        most = (self.clean + up).minimum(self.counts - 1)
        first = least.where(self.is_magnitude, (self.clean + down) & (self.counts - 1))
        more = (most - least).where(self.is_magnitude, up - down)
        # A range of half the values could be meant either way round. The two zeros are equal.
        is_any = (~self.is_magnitude & (2 * more >= self.counts)) | is_open.reshape(-1, 1)
        is_any |= self.is_sign & (least == 0).roll(1, 1)
        more = more.where(~is_any, self.counts - 1)
        at, field = more.nonzero().T
        columns = [at, self.shifts[field], self.widths[field], first[at, field], more[at, field]]
        is_unchecked = (is_any & (self.widths > 1)).any(1) | is_any.all(1)
        return torch.stack(columns, 1), is_unchecked.view(is_open.shape)
