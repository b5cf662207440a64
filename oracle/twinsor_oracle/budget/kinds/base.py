"""What a kind is, and the kinds that any op may turn out to have."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...dtypes import FORMATS, is_complex, is_float, is_fp8, like, parts, widen
from ..blocks import is_large
from ..failures import tolerated
from ..replay import Replay
from ..tape import Args, Call, Observed, Ref, Results, State, flatten, leaves, map_leaves


class Kind:
    """How a call errs."""

    has_ties = has_sums = False
    # Whether it is a product that matrix units may take. They cut their operands to TF32.
    is_on_matrix_units = False

    def select(self, seen: Observed) -> Kind:
        """The kind of this very call. Most kinds are only for real floats."""
        if has_complex(seen):
            return self.for_complex(seen)
        return self if any(map(is_float, seen.results)) else self.for_integers()

    def for_integers(self) -> Kind:
        return EXACT

    def for_complex(self, seen: Observed) -> Kind:
        return BY_FORMULA

    def state(self, seen: Observed) -> State:
        """Of its results."""
        return State.INEXACT

    def note(self, seen: Observed) -> None:
        """Adds to `seen.notes` what the rules of later calls need to know."""

    def has_estimates(self, call: Call) -> bool:
        """Whether, as a series' `last` call with exact operands, it notes all about its errors."""
        return False

    def quantises(self, call: Call) -> bool:
        """As `Rule.quantises`, where the dtypes decide."""
        return False

    def inner_calls(self) -> list[Call]:
        return []

    def inner_results(self) -> list[Ref | None]:
        return []

    def steps(self, call: Call, result: Tensor) -> Tensor | None:
        """If a result can jump, what then changes."""
        return None if is_float(result) or result.is_complex() else result

    def replay(self, call: Call, replay: Replay) -> Results:
        """Its results in f64, with the errors that a right backend may make."""
        raise NotImplementedError


@dataclass
class ByFormula(Kind):
    """Once its formula is recorded, such a call is `Composite`. With none, it is `Opaque`."""

    # In place of the rule's.
    formula: Callable[..., Any] | None = None


@dataclass
class When(Kind):
    """One of two kinds, where the arguments decide."""

    test: Callable[[Observed], Any]
    then: Kind
    otherwise: Kind

    def select(self, seen: Observed) -> Kind:
        return (self.then if self.test(seen) else self.otherwise).select(seen)


def has_complex(seen: Observed) -> bool:
    return any(map(is_complex, [*seen.results, *leaves(seen.args)]))


def given(argument: str) -> Callable[[Observed], Any]:
    return lambda seen: seen.args.get(argument)


@dataclass
class Exact(Kind):
    """It does not round. Rounding keeps order, so it can only make ties here."""

    # Whether it gives the same for rounded operands as if its result were rounded.
    is_move: bool = False

    def for_integers(self) -> Kind:
        return self

    def for_complex(self, seen: Observed) -> Kind:
        return self

    def state(self, seen: Observed) -> State:
        return seen.inherited if self.is_move or not seen.inherited else State.INEXACT

    def steps(self, call: Call, result: Tensor) -> Tensor | None:
        if self.is_move or not is_float(result):
            return super().steps(call, result)
        # A gate makes zeros, and `floor` whole numbers.
        return result if torch.equal(result, result.round()) else result == 0

    def replay(self, call: Call, replay: Replay) -> Results:
        dtypes = [ref.dtype for ref in [*call.refs, *call.results] if isinstance(ref, Ref)]
        dtype = next((dtype for dtype in dtypes if dtype in FORMATS), None)
        args = replay.operands(call)
        for arg in call.op._schema.arguments if dtype else []:
            number = args.get(arg.name)
            if isinstance(number, float) and (
                "number" in str(arg.type) or "Tensor" in str(arg.type)
            ):
                args[arg.name] = torch.tensor(number, dtype=torch.float64).to(dtype).item()
        values = call.invoke(args)
        if torch.Tag.dynamic_output_shape in call.op.tags and any(
            ref and value is not None and value.shape != ref.shape
            for ref, value in zip(call.results, values)
        ):
            raise RuntimeError(f"rounding decides the shape of the result of `{call.name}`")
        return values


class Inferred(Kind):
    """Exact if a trial shows that it only moves elements. Else it goes by its formula."""

    def select(self, seen: Observed) -> Kind:
        kind = super().select(seen)
        return kind if kind is not self else EXACT if only_moves(seen) else BY_FORMULA

    def for_complex(self, seen: Observed) -> Kind:
        return self


def only_moves(seen: Observed) -> bool:
    """It must hold for the actual operands, and for random ones in f64, where it is no accident."""

    def scramble(leaf: Any) -> Any:
        if not is_float(parts(leaf)):
            return widen(leaf)
        if leaf.is_complex():
            return like(leaf, scramble(parts(leaf)))
        values = torch.empty(leaf.shape, dtype=torch.float64)
        if is_large(leaf):
            return values.uniform_(-9, 9, generator=generator)
        return values.normal_(generator=generator).mul_(3)

    # A large half holds nearly every value, so its own results prove nothing.
    is_small = not any(is_float(x) and is_large(x) for x in map(parts, leaves(seen.args)))
    if is_small and not is_drawn_from(seen.args, seen.results):
        return False
    generator = torch.Generator().manual_seed(0)
    trial = map_leaves(scramble, seen.args)
    with tolerated(RuntimeError, ValueError, IndexError):
        is_move = is_drawn_from(trial, flatten(seen.op(**trial)))
        return is_move and (is_small or is_drawn_from(seen.args, seen.results))
    return False


def is_drawn_from(args: Args, results: Results) -> bool:
    """Whether each float result is an operand, an argument, 0 or 1, up to its sign."""
    numbers = [float(leaf) for leaf in leaves(args) if isinstance(leaf, (int, float))]
    numbers += [x for z in leaves(args) if isinstance(z, complex) for x in (z.real, z.imag)]
    pool: list[Tensor] = [x.flatten() for x in map(parts, leaves(args)) if is_float(x)]
    pool.append(torch.tensor([0, 1, torch.inf, *numbers], dtype=torch.float64))
    for result in map(parts, results):
        if is_float(result):
            # fp8 has few kernels.
            result = result.float() if is_fp8(result.dtype) else result
            # A few elements settle most calls, and spare the sorting of them all.
            for size in result.flatten()[-4:].abs() if any(map(is_large, pool)) else []:
                own = (part.to(result.dtype) for part in pool)
                if not size.isnan() and not any(
                    (x == size).any() or (x == -size).any() for x in own
                ):
                    return False
            known = torch.cat([part.to(result.dtype).double() for part in pool]).abs()
            for part in (result.flatten()[-4:], result):
                if not (torch.isin(part.double().abs(), known) | part.isnan()).all():
                    return False
    return True


EXACT, MOVE, INFERRED = Exact(), Exact(is_move=True), Inferred()
BY_FORMULA = ByFormula()
