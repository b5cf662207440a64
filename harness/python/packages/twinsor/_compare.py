"""Lines a kernel's answer up with what is expected, for the judge."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from twinsor_oracle.dtypes import DTYPE_NAMES, finite, largest, same, widen
from twinsor_oracle.protocol import Role

from ._expected import Expected
from ._kernel import Answer
from ._native import Golden, Judge
from ._new_values import significance
from ._poison import POISONS
from ._report import Json
from ._tensors import Tensors, bits, decoded, described, encoded, is_same

# A second answer needs no budget of its own while its largest and its mean error are within these
# multiples of those of the first, which the judge has passed. A replayed one is off by far more.
AS_NEAR = (2.0, 1.25)


@dataclass
class Judged:
    outcome: Json
    preview: Json | None = None

    @property
    def failed(self) -> bool:
        return bool(self.outcome["failed"])

    def explain(self, *lines: str, is_first: bool = False) -> None:
        parts = [self.outcome.get("message", ""), "\n".join(lines)]
        self.outcome["message"] = "\n".join(filter(None, parts[::-1] if is_first else parts))


def failure(verdict: str, message: str, stderr: str = "") -> Judged:
    return Judged({"verdict": verdict, "failed": True, "message": message, "stderr": stderr})


class Comparison:
    def __init__(self, expected: Expected, answer: Answer, optional: Collection[str] = ()) -> None:
        """The outputs that are `optional` are compared only if the answer has them."""
        self.expected, self.answer = expected, answer
        # What is wrong whatever the values.
        self.faults = [f"`{name}` {fault}" for name, fault in answer.faults.items()]
        self.current: Tensors = {}
        self.absent: list[str] = []
        if not answer.breakdown:
            self.take_results()
            self.take_effects(optional)

    def take_results(self) -> None:
        expected, answer = self.expected, self.answer
        is_silent = not answer.tensors.keys() & answer.results
        if expected.is_in_place and (is_silent or expected.others) and not expected.seeds:
            # What such a function returns besides is a matter of style.
            return
        if set(answer.results) != set(expected.results):
            theirs, own = (", ".join(one.results[:8]) or "nothing" for one in (answer, expected))
            self.faults.append(f"the kernel returns {theirs}, but the reference returns {own}")
            return
        for name in expected.results:
            if name in expected.outputs and name in answer.tensors:
                self.current[name] = self.as_expected(name, answer.tensors[name])
            elif answer.others.get(name) != expected.others.get(name):
                theirs = answer.others.get(name) or described(answer.tensors[name])
                own = expected.others.get(name) or described(decoded(expected.outputs[name]))
                self.faults.append(f"`{name}` is {theirs[:200]}, but the reference's is {own}")

    def as_expected(self, name: str, current: Tensor) -> Tensor:
        """A number of Python's has no width, so it matches a tensor with no axes of any."""
        if name not in self.expected.numbers and name not in self.answer.numbers:
            return current
        golden = decoded(self.expected.outputs[name])
        converted = current.to(golden.dtype)
        if current.is_floating_point() and golden.is_floating_point():
            return converted
        return converted if bool((converted.to(current.dtype) == current).all()) else current

    def take_effects(self, optional: Collection[str]) -> None:
        """The inputs that either side writes to, and the gradients."""
        expected, tensors = self.expected, self.answer.tensors
        for name in expected.outputs:
            if name in expected.results or (name in optional and name not in tensors):
                continue
            if name in tensors:
                self.current[name] = tensors[name]
            elif name in expected.written and name in expected.values:
                self.current[name] = expected.values[name]
            elif name in expected.written:
                self.faults.append(f"the reference sets `{name}`, and the kernel does not")
            else:
                self.current[name] = torch.zeros_like(decoded(expected.outputs[name]))
                self.absent.append(name)
        for name in tensors.keys() & expected.values.keys() - expected.outputs.keys():
            if tensors[name].dtype in DTYPE_NAMES:
                self.current[name] = tensors[name]
            else:
                self.faults.append(f"`{name}` is an input, and has been changed")

    @property
    def compared(self) -> list[str]:
        return [name for name in self.expected.outputs if name in self.current]

    def judge(
        self, judge: Judge, golden: Golden, more: Callable[[set[str]], Golden | None] | None = None
    ) -> Judged:
        """With `more`, a failure is tried under other arithmetics."""
        if self.answer.breakdown:
            return failure(*self.answer.breakdown)
        values = self.expected.values
        names = [name for name in values if more or name in self.current]
        inputs = [
            encoded(name, values[name]) for name in names if values[name].dtype in DTYPE_NAMES
        ]
        current = [encoded(name, tensor) for name, tensor in self.current.items()]
        judged = Judged(**json.loads(judge.judge(golden, current, inputs, more)))
        for difference in judged.outcome.get("differences", []):
            if hint := self.hint(difference):
                difference["hints"] = [hint]
        if self.faults:
            judged.outcome.update(verdict="different", failed=True, used=None, listed=None)
            judged.outcome["message"] = "\n".join(self.faults)
        return judged

    def hint(self, difference: Json) -> str | None:
        """What only the call can tell, which says more than the judge's patterns."""
        name, detached = difference["output"], self.answer.detached
        if name not in self.expected.outputs:
            return None
        if Role.GRAD.ends(name) and detached:
            return (
                f"the kernel's `{detached[0]}` has no gradient; if that is meant, detach it in the "
                "reference too, or pass `grad=False`"
            )
        if name in self.absent:
            return "the kernel's backward pass gives no gradient for this input"
        current, golden = self.current[name], decoded(self.expected.outputs[name])
        if current.shape != golden.shape:
            return None
        if current.dtype != golden.dtype:
            return "the dtypes must be the same: cast the reference's result if the kernel is right"
        if golden.element_size() == 1:
            return None
        is_fresh = (
            (bits(current) == own).all(-1) & (bits(golden) != own).any(-1) for own in POISONS
        )
        counts = [int(mask.sum()) for mask in is_fresh]
        count = sum(counts)
        # A cast to bf16 gives any NaN the first pattern, and so does much vector code.
        is_nan = count == counts[0] and golden.is_floating_point()
        if is_nan and not (current.isnan() & ~golden.isnan()).any():
            return None
        # A wrong integer may well be -1.
        if count and (golden.is_floating_point() or count >= difference.get("bad", 0)):
            return (
                f"{count} of its elements hold the bytes that fresh memory was filled with: they "
                "were never written, or were computed from memory that was not"
                + (", unless an invalid step such as 0 / 0 has made the same NaN" if is_nan else "")
            )
        return None

    @cached_property
    def errors(self) -> dict[str, tuple[float, float]] | None:
        """Each output's largest and mean, as shares of its own, if only floats are a little off."""
        found = {}
        for name, current in self.current.items():
            item = self.expected.outputs.get(name)
            golden = None if item is None else decoded(item)
            if golden is None or described(golden) != described(current):
                return None
            if is_same(golden, current):
                found[name] = 0.0, 0.0
            elif golden.is_floating_point() or golden.is_complex():
                a, b = widen(current), widen(golden)
                error = (a - b).abs().masked_fill_(same(a, b), 0)
                sizes = finite(b.abs())
                most, size = largest(error), largest(sizes)
                # Beside errors as large as those of unchecked elements, any answer would be near.
                if not 4 * most <= significance(golden.dtype) * size:
                    return None
                found[name] = (most / size, float(error.sum() / sizes.sum())) if most else (0, 0)
            else:
                return None
        return None if self.faults or self.answer.breakdown else found

    def is_as_near(self, passed: Comparison) -> bool:
        own, theirs = self.errors, passed.errors
        if own is None or theirs is None or own.keys() != theirs.keys():
            return False
        return all(
            error <= factor * before
            for name in own
            for error, before, factor in zip(own[name], theirs[name], AS_NEAR)
        )
