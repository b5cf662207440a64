"""Runs a program with draws that can be repeated or chosen, and follows where they go."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ..dispatch import DispatchMode
from ..protocol import Json
from ..storage import address
from .laws import BERNOULLI, Law, has_law, law_of, parameters_of

# Ops that only move elements, and ops that go by no element of their operand.
MOVES = {
    *("copy_", "_to_copy", "clone", "cat", "stack", "flip", "roll", "repeat", "constant_pad_nd"),
    *("_unsafe_view", "fill_", "zero_", "slice_backward", "select_backward"),
    *("index", "index_select", "gather", "index_put", "index_put_"),
}
BLIND = ("_like", "new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided")

# Gives the values that stand for the draws of a law, by its number. None leaves PyTorch's.
Choice = Callable[[int, Law], Any]


class Hold(IntEnum):
    """What a storage has of the draws."""

    # Each element is one of two values, as a Bernoulli draw decides.
    SIDES = 1
    # The draws themselves.
    DRAWS = 2
    # Anything else.
    MIXED = 3


class Trail(NamedTuple):
    hold: Hold
    # The op that has drawn, and the first one that has mixed.
    source: str
    mixer: str = ""


class Drawing(DispatchMode):
    """The modes below it see a draw as a constant."""

    def __init__(self, choose: Choice = lambda *_: None, seed: int = 0) -> None:
        super().__init__()
        self.choose = choose
        self.state = torch.Generator().manual_seed(seed).get_state()
        self.laws: list[Law] = []
        self.trails: dict[int | None, Trail] = {}
        # No address may be used twice.
        self.kept: list[Tensor] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, schema = op.overloadpacket.__name__, op._schema.arguments
        if op is torch.ops.aten.native_dropout.default:
            with self:
                return native_dropout(*args, **kwargs)
        if has_law(op):
            named = {arg.name: arg.default_value for arg in schema if arg.has_default_value()}
            named.update({arg.name: value for arg, value in zip(schema, args)}, **kwargs)
            if named.get("generator") is None and (drawn := self.draw(op, named)) is not None:
                return drawn
        returned = op(*args, **kwargs)
        trail = self.trail_of([args, kwargs])
        if trail and not op.is_view and not name.endswith(BLIND):
            is_kept = name in MOVES or (trail.hold is Hold.SIDES and is_pointwise(op))
            if not is_kept and trail.hold is not Hold.MIXED:
                trail = Trail(Hold.MIXED, trail.source, name)
            self.mark(returned, trail)
            if any(isinstance(leaf, (bool, int, float)) for leaf in tree_leaves(returned)):
                # A number has left the tensors, and may decide anything.
                self.trails[None] = trail
        return returned

    def draw(self, op: Any, args: Json) -> Tensor | None:
        """None if no law is known for it."""
        written = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        outer = torch.get_rng_state()
        with _disable_current_modes(), torch.no_grad():
            torch.set_rng_state(self.state)
            try:
                sample = op(**{**args, **{key: args[key].clone() for key in written}})
            finally:
                self.state = torch.get_rng_state()
                torch.set_rng_state(outer)
            if sample.is_complex() or not sample.numel():
                return None
            law = law_of(op, args, sample)
            values = sample.clone()
            if (chosen := self.choose(len(self.laws), law)) is not None:
                values.copy_(torch.where(law.is_certain(), sample, chosen.to(sample.dtype)))
        self.laws.append(law)
        result: Tensor = args[written[0]].copy_(values) if written else values
        trail = Trail(Hold.SIDES if law.family == BERNOULLI else Hold.DRAWS, law.op)
        if earlier := self.trail_of(parameters_of(op, args)):
            trail = Trail(Hold.MIXED, earlier.source, law.op)
        self.mark(result, trail)
        return result

    def trail_of(self, values: Any) -> Trail | None:
        places = [address(leaf) for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]
        return max(filter(None, map(self.trails.get, [*places, None])), default=None)

    def mark(self, returned: Any, trail: Trail) -> None:
        for leaf in tree_leaves(returned):
            if isinstance(leaf, Tensor):
                self.trails[address(leaf)] = max(trail, self.trails.get(address(leaf), trail))
                self.kept.append(leaf)


def is_pointwise(op: Any) -> bool:
    name = op.overloadpacket.__name__
    # The gradients of activations have no tag.
    forward = getattr(torch.ops.aten, name.removesuffix("_backward").removesuffix("_"), None)
    overloads = [getattr(forward, own) for own in forward.overloads()] if forward else []
    twins = overloads if name.endswith(("_backward", "_")) else []
    return any(torch.Tag.pointwise in own.tags for own in (op, *twins))


def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """PyTorch's kernel, with its draw in the open."""
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    mask = torch.zeros_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return (x * mask / (1 - p) if p < 1 else x * mask), mask
