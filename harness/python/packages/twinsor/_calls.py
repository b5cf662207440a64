"""The calls of a kernel: on the given inputs, on new values, and on those that break kernels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from twinsor_oracle.storage import address

from . import _variants as variants
from ._check import Callee, Check
from ._compare import Comparison, Judged
from ._expected import Expected
from ._native import Golden
from ._new_values import count_changed, second_call, with_changes
from ._report import OracleError
from ._tensors import Tensors, is_same


@dataclass
class Calls:
    check: Check
    kernel: Callee

    def run(self) -> Judged:
        """Up to the first that fails."""
        __tracebackhide__ = True
        check = self.check
        expected = check.reference.evaluate(check.values)
        golden, second = check.golden(expected), None
        if check.settings.replay:
            # Before any call of the kernel, which could tamper with what the reference uses.
            second = second_call(check.reference, expected, check.inputs)
        first = check.ask(self.kernel, expected)
        judged = check.conclude(first, golden)
        if judged.failed:
            return judged
        again = self.called_again(first, second) if second else ()
        outcome = judged.outcome
        for comparison, own in chain(again, self.stressed(expected, golden)):
            if own.failed:
                check.last = comparison
                return own
            if own.outcome["verdict"] == "close" and outcome["verdict"] in ("exact", "close"):
                shares = [one["used"] for one in (outcome, own.outcome) if one.get("used")]
                outcome.update(verdict="close", used=max(shares, default=0.0))
        return judged

    def weigh(self, comparison: Comparison, passed: Comparison | None = None) -> Judged:
        """Judges a later call, with no budget where one that has `passed` vouches for it."""
        if passed and not self.check.settings.is_strict and comparison.is_as_near(passed):
            is_exact = not any(most for most, _ in (comparison.errors or {}).values())
            return Judged({"verdict": "exact" if is_exact else "close", "failed": False})
        judged = comparison.judge(
            self.check.settings.judge, self.check.reference.golden(comparison.expected, ())
        )
        if not judged.outcome.get("differences") or comparison.faults:
            return judged
        judged = self.check.judge(comparison, self.check.golden(comparison.expected))
        # These inputs are ours, so the caller cannot be asked for better ones.
        judged.outcome["failed"] &= judged.outcome["verdict"] != "inconclusive"
        return judged

    def weigh_without_budget(self, second: Comparison, first: Comparison, why: Exception) -> Judged:
        judged = second.judge(
            self.check.settings.judge, self.check.reference.golden(second.expected, ())
        )
        try:
            self.check.reference.require_repeatable(first.expected)
        except OracleError:
            judged.explain("hint: the kernel has changed what the reference computes")
            return judged
        if all(is_same(own, second.current.get(k, own)) for k, own in first.current.items()):
            return judged
        self.check.warnings.append(f"the second call is not judged: {str(why).splitlines()[0]}")
        return Judged({"verdict": "close", "failed": False})

    def called_again(
        self, first: Comparison, second: Expected
    ) -> Iterator[tuple[Comparison, Judged]]:
        comparison = self.check.ask(self.kernel, second, reuses_buffers=True)
        try:
            judged = self.weigh(comparison, first)
        except OracleError as error:
            judged = self.weigh_without_budget(comparison, first, error)
        old, new = first.expected.values, second.values
        changes = {
            name: new[name] for name in self.check.inputs if not is_same(old[name], new[name])
        }
        names = ", ".join(f"`{name}`" for name in changes)
        unread = first.expected.unread if judged.failed and not comparison.answer.breakdown else []
        if unread and (followed := self.follows(first, changes)):
            self.check.warnings.append(
                f"the kernel may take `{unread[0]}`, which the reference does not read, to be "
                f"derived from other arguments, so only `{followed}` was given new values"
            )
            return
        if judged.failed:
            how = f"new values of {names}" if changes else "the same values"
            lines = [f"the first call is right, but not a second with {how} in the same buffers"]
            wrong = [one["output"] for one in judged.outcome.get("differences", [])]
            for name in first.current.keys() & wrong[:1]:
                if is_same(first.current[name], comparison.current[name]):
                    lines.append(f"hint: `{name}` is that of the first call again, bit for bit")
            if changes and not comparison.answer.breakdown:
                lines.append(
                    "hint: if the kernel is meant to rely on the values of an argument, such as a "
                    f'weight that was packed beforehand, pass `fixed=["{[*changes][-1]}"]`'
                )
            judged.explain(*lines, is_first=True)
        yield comparison, judged

    def follows(self, first: Comparison, changes: Tensors) -> str | None:
        """An argument for whose new values the kernel gives the new result."""
        before = first.expected
        for name in (own for own in changes if own not in before.unread):
            try:
                values = with_changes(before.values, {name: changes[name]})
                expected = self.check.reference.evaluate(values, draw=1)
            except OracleError:
                continue
            is_telling = count_changed(before, before.tensors(), expected) > 0
            if (
                is_telling
                and not self.weigh(self.check.ask(self.kernel, expected, True), first).failed
            ):
                return name
        return None

    def stressed(self, first: Expected, golden: Golden) -> Iterator[tuple[Comparison, Judged]]:
        for kind in self.check.settings.stress:
            trials = self.laid_out if kind == "layouts" else self.revalued
            for how, comparison, judged in trials(kind, first, golden):
                if judged.outcome["verdict"] == "unsupported":
                    self.check.warnings.append(f"with {how}, {judged.outcome['message']}")
                    continue
                if judged.failed:
                    judged.explain(f"the given inputs pass, but not with {how}", is_first=True)
                yield comparison, judged

    def revalued(
        self, kind: str, first: Expected, _: Golden
    ) -> Iterator[tuple[str, Comparison, Judged]]:
        for how, changes in variants.other_values(kind, self.check.inputs):
            try:
                expected = self.check.reference.evaluate(with_changes(first.values, changes))
                comparison = self.check.ask(self.kernel, expected)
                yield how, comparison, self.weigh(comparison)
            except OracleError as error:
                self.check.warnings.append(f"not tried with {how}: {str(error).splitlines()[0]}")

    def laid_out(
        self, _: str, first: Expected, golden: Golden
    ) -> Iterator[tuple[str, Comparison, Judged]]:
        """The values are the same, and so is the golden."""
        slots, storages = self.check.arguments.slots, list(map(address, first.values.values()))
        inputs = {
            name: own
            for name, own in self.check.inputs.items()
            if storages.count(address(own)) == 1
            if slots[name].is_tensor or slots[name].numpy_dtype is not None
        }
        seeds = {f"the gradient of {name}": name for name in first.seeds}
        given = {label: first.seeds[name] for label, name in seeds.items()}
        for how, changes in variants.other_layouts(inputs | given):
            own = {name: changes.pop(label, first.seeds[name]) for label, name in seeds.items()}
            comparison = self.check.ask(
                self.kernel, replace(first, values=first.values | changes, seeds=own)
            )
            yield how, comparison, self.check.judge(comparison, golden)
