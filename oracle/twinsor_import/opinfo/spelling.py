"""Recorded calls in the syntax of case files."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from .. import Json
from .calls import Input, LeftOut, Result, Step, items
from .inputs import dtype_name

UNSPEAKABLE = "has an argument that a case cannot pass"


class Names(dict[object, str]):
    """A name for each input, after the parameter that it is first passed as, and for each step."""

    def __init__(self, inputs: list[Input], steps: list[Step]) -> None:
        self.steps = steps
        for one in inputs:
            self.add(one, "x" if one.name in ("self", "input") else one.name.lstrip("_"))
        for step in steps:
            self.add(step, "y" if step is steps[-1] else step.op.overloadpacket.__name__.strip("_"))

    def add(self, key: object, stem: str) -> None:
        numbered = (f"{stem}{number}" for number in itertools.count(2))
        self[key] = next(n for n in itertools.chain([stem], numbered) if n not in self.values())

    def line(self, step: Step) -> Json:
        """Tensors go by position, up to the first argument that is none; the rest go by name."""
        words, is_positional = [], True
        for param in step.op._schema.arguments:
            value = step.args.get(param.name)
            has_tensor = any(isinstance(item, (Input, Result)) for _, item in items(value))
            is_positional &= has_tensor and not param.kwarg_only
            if param.name in step.args:
                words.append(("" if is_positional else f"{param.name}=") + self.spell(value))
            elif not param.has_default_value() and "Optional" not in str(param.type):
                raise LeftOut(UNSPEAKABLE)
        return {
            "result": self[step] if step.op._schema.returns else None,
            "op": step.op.overloadpacket.__name__,
            "overload": step.op._overloadname,
            "arguments": ", ".join(words),
        }

    def spell(self, value: Any) -> str:
        if isinstance(value, Input):
            return self[value]
        if isinstance(value, Result) and len(value.path) <= 1:
            return self[value.step] + "".join(f"[{index}]" for index in value.path)
        if isinstance(value, list):
            return f"[{', '.join(map(self.spell, value))}]"
        if isinstance(value, torch.dtype):
            return dtype_name(value)
        if value is None or isinstance(
            value, (bool, int, float, complex, str, torch.memory_format)
        ):
            return repr(value)
        raise LeftOut(UNSPEAKABLE)

    def outputs(self, results: list[Result]) -> list[str] | None:
        """None where they are all that the steps return."""
        names: list[str] = []
        for step in self.steps:
            own = [result for result in results if result.step is step]
            is_whole = own and len(own) == len(items(step.returned))
            names += [self[step]] if is_whole else map(self.spell, own)
        return None if names == [self[step] for step in self.steps] else names
