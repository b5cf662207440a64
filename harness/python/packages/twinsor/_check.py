"""One check: its inputs, its reference, and how one answer is asked for and judged."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from twinsor_oracle.dtypes import widen
from twinsor_oracle.protocol import Role

from . import _session as session
from . import _trees as trees
from . import _variants as variants
from ._arguments import RESULT, capture, leaves
from ._compare import Comparison, Judged
from ._expected import Expected
from ._kernel import Answer, Kernel, Request, in_hand
from ._modules import Modules, owner
from ._native import Golden
from ._new_values import changeable, with_changes
from ._reference import Reference
from ._report import OracleError
from ._settings import Settings
from ._state import Ambient, preserved
from ._tensors import Tensors, copies, is_same
from ._watch import put_back

# The seconds after which the search for sharper inputs starts no further trial.
SEARCH = 20

# Autograd's words for a graph that cannot be gone through again.
SPENT = ("a second time", "donated buffers")

NO_BACKWARD = (
    "the kernel gives no gradient for some parameter, so none is compared; if it should, have an "
    "argument require one"
)


class Callee(Protocol):
    def call(self, request: Request) -> Answer: ...


class Check:
    def __init__(
        self,
        functions: tuple[Callable[..., Any], Callable[..., Any] | None],
        args: Any,
        kwargs: Any,
        settings: Settings,
        ambient: Ambient,
    ) -> None:
        """`functions` are the reference, and the kernel unless its result is in hand."""
        reference, self.function = functions
        self.settings, self.ambient = settings, ambient
        named = [own for own in functions if own is not None]
        self.arguments, values, self.arrays = capture(named, args, kwargs)
        self.reference = Reference(reference, self.arguments, ambient, settings.seed)
        self.values = values | copies(self.reference.weights)
        self.inputs = changeable(self.values, self.arguments.slots, self.fixed())
        self.warnings: list[str] = []
        self.pair_weights()
        # What the outcome is about.
        self.last: Comparison | None = None
        self.test, self.goldens = session.current, 0
        if self.test:
            self.test.count += 1
        self.number = self.test.count if self.test else 0

    def fixed(self) -> list[str]:
        found = []
        for name in self.settings.fixed:
            own = [k for k in self.arguments.slots if f"{k}.".startswith((f"{name}.", f"{name}["))]
            if not own:
                known = ", ".join(self.arguments.slots) or "none"
                raise ValueError(f"`fixed` has {name!r}, but the arrays are: {known}")
            found += own
        return found

    def pair_weights(self) -> None:
        """Finds the kernel's tensor for each weight of the reference, and what to differentiate.

        A kernel that is no module may use the reference's weights, or copies that nothing shows.
        """
        weights, slots = self.reference.weights, self.reference.slots
        own = Modules(self.function, leaves(self.arguments.skeleton)).tensors()
        held = set(map(id, own.values()))
        self.twins: Tensors = {}
        self.unequal: list[str] = []
        self.optional: set[str] = set()
        for name, weight in weights.items():
            if id(weight) in held or (name not in own and not owner(self.function)):
                self.twins[name] = weight
                self.optional |= set() if id(weight) in held else {name, Role.GRAD.of(name)}
            elif name in own and is_same(own[name], weight):
                self.twins[name] = own[name]
            elif name in own and own[name].shape == weight.shape:
                self.unequal.append(name)
        tracked = [name for name, twin in self.twins.items() if twin.requires_grad]
        wrt = [name for name in (*self.arguments.slots, *tracked) if slots[name].requires_grad]
        self.reference.wrt = wrt if self.settings.grad and self.ambient.has_grad else []
        self.reference.shared = self.twins.keys()

    def kernel(self) -> Kernel:
        assert self.function is not None
        return Kernel(self.function, self.arguments, self.ambient, self.twins, self.reference.wrt)

    def golden(self, expected: Expected, is_kept: bool = True) -> Golden:
        __tracebackhide__ = True
        settings, file = self.settings, None
        dtypes = [dtype for _, dtype, _, _ in expected.outputs.values()]
        if settings.is_fixed and all(
            own.is_floating_point() for own in expected.tensors().values()
        ):
            self.reference.require_repeatable(expected)
            return self.reference.golden(expected, ())
        # A kernel in a process of its own could still read a file.
        if is_kept and self.test and self.test.goldens and not settings.isolate:
            self.goldens += 1
            name = hashlib.sha256(f"{self.test.id} {self.number} {self.goldens}".encode())
            # The tests may lie where nothing can be written.
            with suppress(OSError):
                file = self.test.goldens() / f"{name.hexdigest()[:32]}.safetensors"
        arithmetics = settings.judge.arithmetics(dtypes)
        return self.reference.golden(expected, arithmetics, settings.inconclusive, file)

    def ask(self, kernel: Callee, expected: Expected, reuses_buffers: bool = False) -> Comparison:
        __tracebackhide__ = True
        sizes = [len(data) for *_, data in expected.outputs.values()]
        try:
            answer = kernel.call(Request(expected.values, expected.seeds, sizes, reuses_buffers))
        finally:
            put_back(expected.captured)
        gradients = {Role.GRAD.of(name) for name in self.twins} & expected.outputs.keys()
        is_asked = any(name in self.arguments.slots for name in self.reference.wrt)
        if is_asked or gradients - self.optional <= answer.tensors.keys():
            return Comparison(expected, answer, self.optional)
        # Weights require gradients by default, also in a module that has no backward pass.
        self.warnings += [NO_BACKWARD] * (NO_BACKWARD not in self.warnings and not answer.breakdown)
        answer.tensors = {k: own for k, own in answer.tensors.items() if k not in gradients}
        return Comparison(expected, answer, self.optional | gradients)

    def judge(self, comparison: Comparison, golden: Golden) -> Judged:
        def more(arithmetics: set[str]) -> Golden | None:
            try:
                return self.reference.golden(comparison.expected, arithmetics)
            except OracleError:
                return None

        judged = comparison.judge(self.settings.judge, golden)
        if judged.outcome.get("differences") and not comparison.faults:
            judged = comparison.judge(self.settings.judge, golden, more)
        return judged

    def match(self, actual: Any) -> Judged:
        """For a result in hand. Its gradients are compared if it has any."""
        __tracebackhide__ = True
        results = dict(trees.leaves(actual, RESULT))
        tensors = {**self.arrays, **self.twins}
        if not any(getattr(leaf, "requires_grad", False) for leaf in results.values()):
            self.reference.wrt = []
        expected = self.reference.evaluate(self.values)
        golden = self.golden(expected)
        if expected.is_in_place and expected.others:
            if len(results) != len(expected.written):
                raise ValueError(
                    f"the reference returns nothing and writes to {', '.join(expected.written)}, "
                    f"so `actual` must have one array for each, and not {len(results)}"
                )
            results = dict(zip(expected.written, results.values()))
        with preserved():
            answer = in_hand(results, {k: tensors[k] for k in self.reference.wrt}, expected.seeds)
        optional = {*expected.written, *map(Role.GRAD.of, self.twins)}
        if answer.breakdown and any(words in answer.breakdown[1] for words in SPENT):
            raise ValueError(
                "the graph behind `actual` has been used up, so its gradients cannot be checked; "
                "check before `backward()`, or pass `grad=False`"
            ) from answer.error
        return self.conclude(Comparison(expected, answer, optional), golden)

    def conclude(self, comparison: Comparison, golden: Golden) -> Judged:
        """Judges the answer to the caller's own inputs."""
        self.last, judged = comparison, self.judge(comparison, golden)
        if comparison.expected.captured:
            self.warnings.append(
                "the reference writes to a tensor that is no argument, and that is not compared"
            )
        if judged.failed and judged.outcome["verdict"] == "inconclusive":
            found = judged.outcome["message"].partition("\nhint: ")[0]
            judged.outcome["message"] = found
            judged.explain(
                f"hint: an inconclusive check says nothing about the kernel; {self.sharper()}",
                'hint: or set `rtol`, `atol` or `ulps`, or pass `inconclusive="why"`',
            )
        elif judged.outcome.get("differences") and self.unequal:
            judged.explain(
                f"hint: the two modules have different values in `{self.unequal[0]}`; copy them "
                "with `load_state_dict`, or build both from one seed"
            )
        return judged

    def sharper(self) -> str:
        found, end = [], time.monotonic() + SEARCH
        for how, changes in variants.sharper(self.inputs):
            try:
                expected = self.reference.evaluate(with_changes(self.values, changes))
                own = Answer(expected.tensors(), expected.results, expected.others)
                golden = self.golden(expected, is_kept=False)
            except OracleError:
                continue
            is_trivial = not any((widen(x) != 0).any() for x in own.tensors.values())
            judged = Comparison(expected, own).judge(self.settings.judge, golden)
            if not is_trivial and not judged.failed:
                found.append(how)
            if len(found) == 2 or time.monotonic() > end:
                break
        if found:
            return f"the check would be sharp with {', or with '.join(found)}"
        return (
            "smaller, larger and fresh values leave it so, so compare a result that rounding "
            "does not decide"
        )
