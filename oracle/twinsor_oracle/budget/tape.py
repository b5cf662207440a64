"""A program as the list of ATen calls that it comes to, backward pass included.

A tensor is a view of a numbered storage, so views and in-place writes need no rules of their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Protocol

import torch
from torch import Tensor

from ..dtypes import is_float
from .blocks import LARGE
from .reasons import Reason

if TYPE_CHECKING:
    from .kinds.base import Kind
    from .relay import Relayed
    from .rules.registry import Rule

Args = dict[str, Any]
Results = list[Optional[Tensor]]
Kernel = Callable[..., Any]


class Jitter(Protocol):
    def __call__(self, value: Tensor, size: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        """`value`, with a noise of `size(eps, *operands)`."""


class State(IntEnum):
    """How far right backends agree on the contents of a storage."""

    EXACT = 0
    ROUNDED_ONCE = 1
    INEXACT = 2


@dataclass(frozen=True)
class Ref:
    """A tensor at one moment. A complex one is described by its pairs of reals."""

    storage: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    state: State
    is_complex: bool = False
    is_conj: bool = False
    is_neg: bool = False


class Observed(NamedTuple):
    """A call that PyTorch has just made, with its real tensors: what a rule goes by."""

    op: Any
    args: Args
    results: Results
    # The worst state among its operands.
    inherited: State
    is_in_formula: bool
    # What the kinds of earlier calls have noted of their results, by topic and address.
    notes: dict[tuple[str, int | None], Any]

    @property
    def result(self) -> Tensor:
        return first(self.results)

    @property
    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in [*self.results, *leaves(self.args)] if isinstance(leaf, Tensor)]

    def again(self, /, **changes: Any) -> Tensor:
        """The first result with other arguments."""
        return first(flatten(self.op(**{**self.args, **changes})))


class Selected(NamedTuple):
    """What PyTorch chose from, what it chose, and which of a call's results that is."""

    operand: Tensor
    indices: Tensor
    at: int


class Unspecified(NamedTuple):
    """The elements of one result that may be anything."""

    at: int
    mask: Tensor
    reason: Reason


@dataclass(eq=False)
class Call:
    op: Any
    args: Args
    rule: Rule
    kind: Kind
    state: State = State.INEXACT
    # The returned tensors, then the arguments that `written` names.
    results: list[Ref | None] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    # PyTorch's own results, where the operands are exact and the call does not round.
    recorded: Results | None = None
    unspecified: Unspecified | None = None
    selected: Selected | None = None
    is_backward: bool = False
    # What computes it in a replay, where PyTorch's kernel would not give the truth.
    kernel: Kernel | None = None
    # In the gradient of a root: what takes the sign of the root's zero off `self`.
    unsigned: Kernel | None = None

    @cached_property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @cached_property
    def refs(self) -> list[Ref]:
        """Its operands."""
        return [leaf for leaf in leaves(self.args) if isinstance(leaf, Ref)]

    @property
    def dtype(self) -> torch.dtype:
        """Of the first result."""
        return next(ref.dtype for ref in self.results if ref)

    def invoke(self, args: Args) -> Results:
        """The op itself, with no effect on `args`."""
        args = {**args, **{name: args[name].clone() for name in self.written}}
        return flatten((self.kernel or self.op)(**args)) + [args[name] for name in self.written]


@dataclass
class Tape:
    calls: list[Call] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    # What was there before any call, and the storages that a call writes to in place.
    initial: dict[int, Tensor] = field(default_factory=dict)
    overwritten: set[int] = field(default_factory=set)
    # Each number that has left the tensors, as through `item`: a copy, unless it is exact.
    items: list[tuple[Ref, Tensor] | None] = field(default_factory=list)
    # In a piece of a model: the storages that earlier pieces made, and what later ones read.
    received: dict[int, Relayed] = field(default_factory=dict)
    handed_on: list[tuple[Ref, Relayed]] = field(default_factory=list)

    @cached_property
    def has_attention(self) -> bool:
        return any(call.rule.is_attention for call in self.calls)

    @cached_property
    def is_large(self) -> bool:
        return sum(self.sizes) >= 4 * LARGE

    @cached_property
    def flat(self) -> list[Call]:
        """All calls in the order in which they end, so each after those of its formula."""

        def within(calls: list[Call]) -> Iterator[Call]:
            for call in calls:
                yield from within(call.kind.inner_calls())
                yield call

        return list(within(self.calls))

    @cached_property
    def last_uses(self) -> dict[Call, list[int]]:
        """The storages that no later call needs."""
        last = {
            ref.storage: call
            for call in (self.flat if self.is_large else [])
            for ref in [*call.refs, *call.results, *call.kind.inner_results()]
            if ref
        }
        found: dict[Call, list[int]] = {}
        for index, call in last.items():
            found.setdefault(call, []).append(index)
        return found

    def peak(self, kept: Collection[int]) -> int:
        """The most elements that a replay holds at once, with the operands that it widens."""
        live: dict[int, int] = {}
        peak = 0
        for call in self.flat:
            live.update((ref.storage, self.sizes[ref.storage]) for ref in call.results if ref)
            read = max((math.prod(ref.shape) for ref in call.refs), default=0)
            peak = max(peak, sum(live.values()) + read)
            for index in self.last_uses.get(call, ()):
                if index not in kept:
                    live.pop(index, None)
        return peak

    @cached_property
    def sign_readers(self) -> list[Call]:
        return [call for call in self.calls if call.unsigned or call.rule.reads_signs]

    def reads_signs(self, ref: Ref) -> bool:
        """Whether some call could tell the signs of the zeros there."""
        return any(
            not call.rule.reads_signs or call.unsigned or call.rule.reads_signs(call, ref)
            for call in self.sign_readers
        )

    @cached_property
    def has_sums(self) -> bool:
        return any(call.kind.has_sums for call in self.flat)

    @cached_property
    def quantised(self) -> set[int]:
        """The storages that depend on which level a computed float is taken to."""

        def quantises(call: Call) -> bool:
            is_computed = any(ref.state and ref.dtype.is_floating_point for ref in call.refs)
            return is_computed and (call.rule.quantises or call.kind.quantises(call))

        levels = [ref for call in self.flat if quantises(call) for ref in call.results]
        earlier = {index for index, own in self.received.items() if own.is_quantised}
        return self.downstream_within({ref.storage for ref in levels if ref} | earlier)

    def known_storages(self) -> set[int]:
        """Those that hold integers, or only what is exact."""
        refs = [ref for call in self.flat for ref in [*call.refs, *call.results] if ref]
        inexact = {ref.storage for ref in refs if ref.state and ref.dtype.is_floating_point}
        return {ref.storage for ref in refs} - inexact

    def downstream_within(self, storages: set[int]) -> set[int]:
        """`storages`, which may be inside formulas, and all that is made from them."""
        found = set(storages)
        for call in self.flat if found else []:
            if any(
                ref and ref.storage in found for ref in [*call.refs, *call.kind.inner_results()]
            ):
                found.update(ref.storage for ref in call.results if ref)
        return found

    def downstream(self, storages: set[int], passes: Callable[[Call], bool]) -> set[int]:
        """`storages`, and those that the calls which `passes` make from them."""
        found = set(storages)
        for call in self.calls:
            if any(ref.storage in found for ref in call.refs) and passes(call):
                found.update(ref.storage for ref in call.results if ref)
        return found


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def autograd_node() -> str:
    """The name of the gradient that is being computed, if any."""
    node = torch._C._current_autograd_node()
    return "" if node is None else str(node.name())


def flatten(returned: Any) -> Results:
    if isinstance(returned, (list, tuple)):
        return [item for part in returned for item in flatten(part)]
    return [returned if isinstance(returned, Tensor) else None]


def first(results: Results) -> Tensor:
    assert results[0] is not None
    return results[0]


def leaves(args: Args) -> Iterator[Any]:
    for value in args.values():
        yield from value if isinstance(value, (list, tuple)) else [value]


def map_leaves(change: Callable[[Any], Any], args: Args) -> Args:
    return {
        name: list(map(change, value)) if isinstance(value, (list, tuple)) else change(value)
        for name, value in args.items()
    }


def map_floats(change: Callable[[Tensor], Tensor], args: Args) -> Args:
    return {name: change(value) if is_float(value) else value for name, value in args.items()}
