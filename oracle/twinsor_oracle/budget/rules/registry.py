"""The one table of rules, by op. An op that has none is `UNDECLARED`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ...dtypes import is_float
from ..kinds.base import INFERRED, Kind
from ..kinds.composite import Formula, decomposed
from ..kinds.opaque import OPAQUE, Opaque
from ..reasons import Reason
from ..tape import Args, Call, Kernel, Observed, Ref, Selected, State, Unspecified, leaves


class Finder(NamedTuple):
    """Finds the elements of result `at` that may be anything, in a call that has results."""

    find: Callable[[Observed], Tensor | None]
    reason: Reason
    at: int = 0
    only_floats: bool = True


class Selects(NamedTuple):
    """How an op picks the indices that are its result `at`."""

    at: int = 1
    # Whether by default it takes the largest first.
    falls: bool = False
    # For one that picks once in each lane, the place in the order, by arguments, lanes and picks.
    place: Callable[[Args, Tensor, Tensor], Tensor | int] | None = None
    # Whether a NaN, or a value that is equal to another, changes that place.
    place_moves: bool = False
    # Among exact ties an extremum must be the first, and NaN goes before any number.
    is_extremum: bool = False
    # Whether it picks in windows, which may overlap, and not along an axis.
    in_windows: bool = False

    def is_falling(self, args: Args) -> bool:
        return bool(args.get("descending", args.get("largest", self.falls)))


class Indices(Flag):
    """What an op does with indices, beside selecting them."""

    NOTHING = 0
    MAKES = auto()
    MOVES = auto()  # the elements of `tracking.DATA`, by its other arguments
    LOOKS_UP = auto()  # in a table of one axis
    LOOKS_UP_ROWS = auto()  # each lane in its own row of a table
    MAPS = auto()  # as an op with the tag `pointwise` does
    CASTS = auto()
    ADDS = auto()
    SUBTRACTS = auto()
    SORTS = auto()
    COUNTS = auto()
    MASKS = auto()  # where it writes a number, as in `one_hot`


class Packing(Enum):
    """What an op does to the fields of bits in an integer."""

    SHIFTS_LEFT = auto()
    SHIFTS_RIGHT = auto()
    MULTIPLIES = auto()  # which by a power of two is a shift
    MERGES = auto()
    TESTS_SIGN = auto()  # if it has no other operand, or that is zero


@dataclass(frozen=True)
class Rule:
    # How it errs.
    kind: Kind = INFERRED
    # Where that goes by a formula: ours unless an operand is empty, else PyTorch's, else none.
    formula: Formula | None = None
    decomposition: Formula | None = decomposed
    opaque: Opaque = OPAQUE
    unspecified: Sequence[Finder] = ()

    # Corrections, where PyTorch would not give the truth. The kernel for its replays:
    kernel: Kernel | None = None
    unsigned: Callable[[Observed], Kernel | None] | None = None  # see `Call`
    has_f64: bool = True
    # The defaults that depend on the dtype of `self`, and so would be others in f64.
    defaults: Callable[[Args, torch.finfo], Args] | None = None
    # Other arguments for a step: in every run of the oracle, and only for the gradient on tape.
    safe_args: Callable[[Args], Args] | None = None
    gradient_args: Callable[[Args], Args] | None = None
    # For an op that PyTorch takes apart before any call: other calls for the tape, or None.
    rewrite: Kernel | None = None

    # What it means for the calls around it.
    selects: Selects | None = None
    indices: Indices = Indices.NOTHING
    packing: Packing | None = None
    # Whether it takes floats to a few levels, so that all which follows may jump.
    quantises: bool = False
    # Whether a call of it could tell the signs of the zeros in an earlier result.
    reads_signs: Callable[[Call, Ref], bool] | None = None
    is_attention: bool = False
    # Whether it is the CPU's own kernel for attention, which no other device has.
    is_for_host: bool = False

    # For the recorder, where the schema does not tell: what runs unrecorded in its place, its
    # twin if it works in place, the arguments that it writes to, and whether it returns a number.
    off_tape: Kernel | None = None
    functional: Kernel | None = None
    writes: Callable[[Args], list[str]] | None = None
    is_item: bool = False

    def apply(self, seen: Observed, refs: Args) -> Call:
        """The call as it goes on tape."""
        call = Call(seen.op, refs, self, self.kind.select(seen))
        call.kind.note(seen)
        call.unspecified = self.find_unspecified(seen)
        call.state = State.INEXACT if call.unspecified else call.kind.state(seen)
        # A kernel of ours has no `out` argument.
        if self.kernel and seen.op is seen.op.overloadpacket.default:
            call.kernel = self.kernel
        call.unsigned = self.unsigned(seen) if self.unsigned else None
        call.selected = self.find_selected(seen)
        return call

    def find_unspecified(self, seen: Observed) -> Unspecified | None:
        result = seen.results[0]
        for find, reason, at, only_floats in self.unspecified:
            if result is not None and result.numel() and (is_float(result) or not only_floats):
                mask = find(seen)
                if mask is not None and mask.any():
                    return Unspecified(at, mask, reason)
        return None

    def find_selected(self, seen: Observed) -> Selected | None:
        if not self.selects or seen.is_in_formula or self.selects.at >= len(seen.results):
            return None
        operand, indices = seen.args["self"], seen.results[self.selects.at]
        has_axis = self.selects.in_windows or any(
            a.name == "dim" for a in seen.op._schema.arguments
        )
        if not has_axis or indices is None or not indices.numel() or not operand.dim():
            return None
        return Selected(operand.detach().clone(), indices.clone(), self.selects.at)

    def formula_for(self, seen: Observed) -> Formula | None:
        if self.formula and all(x.numel() for x in leaves(seen.args) if isinstance(x, Tensor)):
            return self.formula
        return self.decomposition if seen.op in decomposition_table else None

    def with_defaults(self, args: Args) -> Args:
        if not self.defaults or not (is_float(args["self"]) or args["self"].is_complex()):
            return args
        defaults = self.defaults(args, torch.finfo(args["self"].dtype))
        return {**args, **{key: own for key, own in defaults.items() if args.get(key) is None}}

    def written(self, op: Any, args: Args) -> list[str]:
        names = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        names = (self.writes and self.writes(args)) or names
        return [name for name in names if isinstance(args.get(name), Tensor)]


UNDECLARED = Rule()
RULES: dict[str, Rule] = {}


def declare(ops: str, rule: Rule) -> None:
    """For every overload of `ops`, which are ATen's names between spaces."""
    for name in ops.split():
        if name in RULES:
            raise ValueError(f"`{name}` is declared twice")
        RULES[name] = rule


@cache
def rule_of(op: Any) -> Rule:
    return (
        RULES.get(op.overloadpacket.__name__, UNDECLARED) if op.namespace == "aten" else UNDECLARED
    )
