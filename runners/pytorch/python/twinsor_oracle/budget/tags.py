"""Follows the indices that selections return, through casts, moves and offsets, to the outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .formats import FORMATS
from .replay import Run
from .selections import WINDOWS, Selection
from .tape import Call, Ref, Results, State, map_leaves

# These only move the elements of their `DATA`, by their other arguments.
MOVERS = {
    *("clone", "cat", "stack", "flip", "roll", "repeat", "constant_pad_nd", "where", "masked_fill"),
    *("gather", "index", "index_select", "scatter", "index_put", "index_copy"),
}
DATA = {"self", "other", "tensors", "src", "source", "values"}

# A tag is 0, or has the number of a slot in its low bits and what was added to the index above.
SLOT_BITS = 36


@dataclass
class Source:
    """The indices of one call, whose slots are numbered from `start`."""

    call: Call
    # None for a call that selects in windows, which has a slot for each index.
    selection: Selection | None
    start: int
    size: int
    # How the indices of a lane stand: "by_key", in "any" order, or "rising" or "falling".
    arrangement: str = "by_key"


@dataclass
class Held:
    """The elements of an output that hold indices of `source`, each one's slot and its offset."""

    source: Source
    mask: Tensor
    slots: Tensor
    offsets: Tensor


class Tags:
    def __init__(self, run: Run) -> None:
        """`run` has been played."""
        self.run, self.tape = run, run.study.tape
        self.sources: list[Source] = []
        self.storages: dict[int, Tensor] = {}
        for call in self.tape.calls:
            moved = self.moved(call)
            for ref, tags in zip(call.results, moved + [None] * len(call.results)):
                if ref and tags is not None and ref.storage not in self.storages:
                    size = self.tape.sizes[ref.storage]
                    self.storages[ref.storage] = torch.zeros(size, dtype=torch.int64)
                if ref and self.has(ref):
                    self.view(ref).copy_(torch.tensor(0) if tags is None else tags)

    def has(self, ref: Any) -> bool:
        return isinstance(ref, Ref) and not ref.is_complex and ref.storage in self.storages

    def view(self, ref: Ref) -> Tensor:
        if not self.has(ref):
            return torch.zeros(ref.shape, dtype=torch.int64)
        return self.storages[ref.storage].as_strided(ref.shape, ref.strides, ref.offset)

    def held(self, ref: Ref) -> Iterator[Held]:
        if self.has(ref):
            tags = self.view(ref)
            numbers = tags & ((1 << SLOT_BITS) - 1)
            for source in self.sources:
                mask = (numbers >= source.start) & (numbers < source.start + source.size)
                if mask.any():
                    yield Held(source, mask, numbers[mask] - source.start, tags[mask] >> SLOT_BITS)

    def add(self, source: Source) -> int:
        start = sum(earlier.size for earlier in self.sources) + 1
        self.sources.append(replace(source, start=start))
        return start

    def moved(self, call: Call) -> Results:
        if call.selected:
            values = [self.sorted(call)] * call.selected.at
            return [*values, self.selected(call)]
        if not any(map(self.has, call.refs)):
            return []
        if call.name == "cast":
            return [self.cast(call)]
        if call.name in ("add", "sub") and call.args.get("alpha", 1) == 1:
            return [self.shifted(call)]
        others = [ref for key, ref in call.args.items() if key not in DATA]
        if call.name not in MOVERS or call.args.get("accumulate") or call.args.get("reduce"):
            return []
        if not all(map(self.is_known, others)):
            return []
        args = map_leaves(self.run.operand, call.args)
        args.update(map_leaves(self.view, {key: call.args[key] for key in DATA & args.keys()}))
        return call.invoke({**args, "value": 0} if "value" in args else args)

    def is_known(self, value: Any) -> bool:
        """Whether an argument is the same in every run, and still is in this one."""
        if isinstance(value, (list, tuple)):
            return all(map(self.is_known, value))
        return not isinstance(value, Ref) or (
            value.state is State.EXACT and value.storage not in self.tape.overwritten
        )

    def selected(self, call: Call) -> Tensor:
        assert call.selected
        operand, indices, _ = call.selected
        if call.name in WINDOWS:
            start = self.add(Source(call, None, 0, indices.numel()))
            return torch.arange(indices.numel()).view(indices.shape) + start
        selection = Selection(call)
        arrangement = "any" if selection.is_unordered else "by_key"
        return selection.slots() + self.add(
            Source(call, selection, 0, operand.numel(), arrangement)
        )

    def cast(self, call: Call) -> Tensor | None:
        """The dtype must hold every index."""
        format, source = FORMATS.get(call.dtype), call.args["src"]
        if call.dtype == torch.bool:
            return None
        largest = 2**format.digits if format else torch.iinfo(call.dtype).max
        for held in self.held(source):
            selection = held.source.selection
            length = selection.length if selection else held.source.call.args["self"].shape
            if int(torch.tensor(length).prod()) - 1 + int(held.offsets.abs().max()) > largest:
                return None
        return self.view(source)

    def shifted(self, call: Call) -> Tensor | None:
        own, other = call.args["self"], call.args["other"]
        if call.name == "add" and not self.has(own):
            own, other = other, own
        if call.dtype in FORMATS or not self.has(own) or not self.is_known(other):
            return None
        tags, shift = self.view(own), torch.as_tensor(self.run.operand(other)).long()
        if shift.numel() and shift.abs().max() >> (60 - SLOT_BITS):
            return None
        return (tags + ((shift if call.name == "add" else -shift) << SLOT_BITS)) * (tags != 0)

    def sorted(self, call: Call) -> Tensor | None:
        """Whole lanes of indices that are sorted by their own size are still those lanes."""
        operand: Ref = call.args["self"]
        found = list(self.held(operand)) if call.name == "sort" else []
        if len(found) != 1 or not found[0].mask.all() or found[0].offsets.any():
            return None
        source, dim = found[0].source, call.args.get("dim", -1)
        slots = found[0].slots.view(operand.shape).sort(dim).values
        lanes = slots.movedim(dim, -1)
        if source.selection is None or (lanes.diff() != 1).any():
            return None
        if (lanes[..., 0] % source.selection.length).any() or lanes.shape[
            -1
        ] > source.selection.length:
            return None
        arrangement = "falling" if call.args.get("descending") else "rising"
        return slots + self.add(replace(source, arrangement=arrangement))
