"""Follows the indices of selections, through moves, offsets and lookups, to the outputs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...dtypes import FORMATS
from ..replay import Replay
from ..rules.registry import Indices
from ..tape import Call, Ref, Results, State, first, map_leaves
from .selection import Selection

# The arguments whose elements an op with `Indices.MOVES` moves.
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
    # For each lane and index, what stands for it, unless that is the index itself.
    labels: Tensor | None = None

    def all_labels(self) -> Tensor:
        assert self.selection
        plain = torch.arange(self.selection.length).expand(self.size // self.selection.length, -1)
        return plain if self.labels is None else self.labels


@dataclass
class Held:
    """The elements of an output that hold indices of `source`, each one's slot and its offset."""

    source: Source
    mask: Tensor
    slots: Tensor
    offsets: Tensor


class Tags:
    def __init__(self, replay: Replay) -> None:
        """`replay` has been played."""
        self.replay, self.tape = replay, replay.tape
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
        if not any(map(self.has, call.refs)) or any(ref and ref.is_complex for ref in call.results):
            return []
        does = call.rule.indices
        if Indices.CASTS in does and self.holds_indices(call):
            return [self.view(call.args["self"])]
        if does & (Indices.ADDS | Indices.SUBTRACTS) and call.args.get("alpha", 1) == 1:
            return [self.shifted(call, Indices.ADDS in does)]
        if (relabelled := self.relabelled(call)) is not None:
            return [relabelled]
        others = [ref for key, ref in call.args.items() if key not in DATA]
        if Indices.MOVES not in does or call.args.get("accumulate") or call.args.get("reduce"):
            return []
        if not self.is_known(others):
            return []
        args = map_leaves(self.replay.operand, call.args)
        args.update(map_leaves(self.view, {key: call.args[key] for key in DATA & args.keys()}))
        if "value" in args:
            args["value"] = torch.tensor(0) if isinstance(args["value"], Tensor) else 0
        return call.invoke(args)

    def is_known(self, value: Any) -> bool:
        """Whether an argument is the same in every replay, and still is in this one."""
        if isinstance(value, (list, tuple)):
            return all(map(self.is_known, value))
        return not isinstance(value, Ref) or (
            value.state is State.EXACT and value.storage not in self.tape.overwritten
        )

    def selected(self, call: Call) -> Tensor:
        assert call.selected and call.rule.selects
        operand, indices, _ = call.selected
        if call.rule.selects.in_windows:
            start = self.add(Source(call, None, 0, indices.numel()))
            return torch.arange(indices.numel()).view(indices.shape) + start
        selection = Selection(call)
        arrangement = "any" if selection.is_unordered else "by_key"
        start = self.add(Source(call, selection, 0, operand.numel(), arrangement))
        return selection.slots() + start

    def holds_indices(self, cast: Call) -> bool:
        """Whether a cast leaves every index as it is."""
        format, dtype = FORMATS.get(cast.dtype), cast.dtype
        if dtype in (cast.args["self"].dtype, torch.bool):
            return bool(dtype == cast.args["self"].dtype)
        largest = 2**format.digits if format else torch.iinfo(dtype).max
        for held in self.held(cast.args["self"]):
            source = held.source
            operand: Ref = source.call.args["self"]
            length = source.selection.length if source.selection else math.prod(operand.shape)
            if source.labels is not None or length - 1 + held.offsets.abs().max() > largest:
                return False
        return True

    def sole(self, ref: Ref) -> tuple[Source, int, Tensor] | None:
        """The source, its lanes' length and the slots, if all of `ref` is plain indices of one."""
        found = list(self.held(ref))
        if len(found) != 1 or not found[0].mask.all() or found[0].offsets.any():
            return None
        source = found[0].source
        if source.selection is None or source.arrangement not in ("by_key", "any"):
            return None
        return source, source.selection.length, found[0].slots.view(ref.shape)

    def relabelled(self, call: Call) -> Tensor | None:
        """For a call that gives each index a value of its own, which is judged as the index."""
        operand, result = index_operand(call), call.results[0]
        others = [ref for ref in call.refs if ref is not operand]
        found = operand and self.is_known(others) and self.sole(operand)
        if not found or not operand or not result or result.is_complex:
            return None
        source, length, slots = found
        if others:
            table = self.replay.operand(others[0])
            new = looked_up(call, source.all_labels(), slots // length, table)
        else:
            new = computed(call, source.all_labels(), operand.dtype)
        if new is None or result.shape != slots.shape:
            return None
        return slots + self.add(replace(source, labels=new))

    def shifted(self, call: Call, adds: bool) -> Tensor | None:
        own, other = call.args["self"], call.args["other"]
        if adds and not self.has(own):
            own, other = other, own
        if call.dtype in FORMATS or not self.has(own) or not self.is_known(other):
            return None
        tags, shift = self.view(own), torch.as_tensor(self.replay.operand(other)).long()
        if shift.numel() and shift.abs().max() >> (60 - SLOT_BITS):
            return None
        return (tags + ((shift if adds else -shift) << SLOT_BITS)) * (tags != 0)

    def sorted(self, call: Call) -> Tensor | None:
        """Whole lanes of indices that are sorted by their own size are still those lanes."""
        found = self.sole(call.args["self"]) if Indices.SORTS in call.rule.indices else None
        if found is None or found[0].labels is not None:
            return None
        (source, length, slots), dim = found, call.args.get("dim", -1)
        slots = slots.sort(dim).values
        lanes = slots.movedim(dim, -1)
        if (lanes.diff() != 1).any() or (lanes[..., 0] % length).any() or lanes.shape[-1] > length:
            return None
        arrangement = "falling" if call.args.get("descending") else "rising"
        return slots + self.add(replace(source, arrangement=arrangement))


def index_operand(call: Call) -> Ref | None:
    """The operand that would have to hold the indices."""
    found = call.args.get("index", call.args.get("indices", call.args.get("self")))
    found = found[0] if isinstance(found, (list, tuple)) and len(found) == 1 else found
    return found if isinstance(found, Ref) and found.dtype not in (*FORMATS, torch.bool) else None


def looked_up(call: Call, labels: Tensor, lanes: Tensor, table: Tensor) -> Tensor | None:
    """The labels that `call` looks up. `lanes` has the lane of each of its indices."""
    if Indices.LOOKS_UP not in call.rule.indices or not table.dim() or labels.min() < 0:
        return None
    if table.dim() == 1:
        return table[labels.long()] if labels.max() < len(table) else None
    if Indices.LOOKS_UP_ROWS not in call.rule.indices:
        return None
    rows, lanes = (x.movedim(call.args["dim"], -1) for x in (table, lanes))
    if rows.shape[:-1] != lanes.shape[:-1] or labels.max() >= rows.shape[-1]:
        return None
    # Each lane must have its own row of the table.
    rows, lanes = rows.flatten(0, -2), lanes.flatten(0, -2)
    is_aligned = len(lanes) == len(labels) and (lanes == torch.arange(len(lanes))[:, None]).all()
    return rows.gather(1, labels.long()) if is_aligned else None


def computed(call: Call, labels: Tensor, dtype: torch.dtype) -> Tensor | None:
    """The labels after integer work on the indices alone, which have `dtype`."""
    if call.dtype in FORMATS:
        return None
    if Indices.CASTS in call.rule.indices:
        return labels.to(call.dtype)
    is_pointwise = torch.Tag.pointwise in call.op.tags or Indices.MAPS in call.rule.indices
    return first(call.invoke({**call.args, "self": labels.to(dtype)})) if is_pointwise else None
