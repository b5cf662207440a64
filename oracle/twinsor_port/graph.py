"""A model's steps, and how their results depend on one another."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from twinsor_oracle.codec import Unsupported
from twinsor_oracle.dtypes import DTYPES, default_dtype
from twinsor_oracle.program import Program, operands
from twinsor_oracle.protocol import Json

from .ops import MOVES, REARRANGEMENTS

Shape = tuple[int, ...]

WIDENED = ("f64", "f32", "f16", "bf16")


class Rejected(Exception):
    """PyTorch cannot run a step."""


class Step:
    def __init__(self, at: int, call: Json, layer: str) -> None:
        self.at, self.call, self.layer = at, call, layer
        self.op: str = call["op"]
        self.results: list[str] = call["results"]
        # The main operand is first.
        args = sorted(call["args"].items(), key=lambda arg: arg[0] not in ("self", "input"))
        self.reads = list(dict.fromkeys(name for _, arg in args for name in operands(arg)))
        self.is_move = self.op in MOVES

    def operand(self, argument: str) -> str | None:
        return next(operands(self.call["args"].get(argument)), None)

    @property
    def cast(self) -> torch.dtype | None:
        """The float dtype that it names for its result."""
        name = (self.call["args"].get("dtype") or {}).get("dtype")
        return DTYPES[name] if name in WIDENED and self.op != "view" else None


class Graph:
    def __init__(self, calls: list[Json], layers: list[str], inputs: dict[str, Tensor]) -> None:
        self.inputs = inputs
        self.steps = [Step(at, *own) for at, own in enumerate(zip(calls, layers))]
        self.maker = {name: step for step in self.steps for name in step.results}
        self.readers: dict[str, list[Step]] = defaultdict(list)
        for step in self.steps:
            for name in step.reads:
                self.readers[name].append(step)
        self.program = Program({"kind": "ops"}, {}, torch.device("cpu"))
        # The rest is known once `note` has seen a run.
        self.shapes: dict[str, Shape] = {}
        self.dtypes = {name: x.dtype for name, x in inputs.items()}
        # For a result that only rearranges another, the first of that chain; else itself.
        self.root: dict[str, str] = {}
        self.aliases: dict[str, list[str]] = defaultdict(list)
        # A name for each root that differs between repeated layers only in their number.
        self.role: dict[str, str] = {}
        # What comes from a matrix of floats, as positions, masks and RoPE's tables do not.
        self.activations: set[str] = set()
        self.calls_so_far: Counter[tuple[str, str]] = Counter()

    def run(self, step: Step, values: Mapping[str, Any], dtype: torch.dtype) -> dict[str, Any]:
        """The results of `step`, with `dtype` in place of any float dtype that it names."""
        call = step.call
        if step.cast:
            wide = {"dtype": "f64" if dtype == torch.float64 else "f32"}
            call = {**call, "args": {**call["args"], "dtype": wide}}
        self.program.scope = scope = dict(values)
        try:
            with default_dtype(dtype):
                self.program.bind(call)()
        except (RuntimeError, IndexError, TypeError, ValueError, Unsupported) as cause:
            reason = str(cause).strip().partition("\n")[0]
            raise Rejected(f"step {step.at + 1}, {step.op}: {reason}") from cause
        return {name: x for name, x in scope.items() if name not in values and x is not None}

    def note(self, name: str, value: Tensor) -> None:
        self.shapes[name], step = tuple(value.shape), self.maker.get(name)
        self.root[name] = self.role[name] = name
        is_matrix = not step and value.dim() > 1 and value.is_floating_point()
        if is_matrix or (step and not self.activations.isdisjoint(step.reads)):
            self.activations.add(name)
        if step:
            self.dtypes[name] = self.own_dtype(step, value)
            full = [own for own in step.reads if 0 not in self.shapes.get(own, ())]
            if step.op in REARRANGEMENTS and len(full) == 1 and self.is_like(name, full[0]):
                self.root[name] = self.root[full[0]]
            else:
                self.role[name] = f"{step.layer}:{step.op}:" + "i" * self.count_call(step)
        self.aliases[self.root[name]].append(name)

    def is_like(self, name: str, other: str) -> bool:
        if other not in self.shapes:
            return False
        kinds = {self.dtypes[own].is_floating_point for own in (name, other)}
        return len(kinds) == 1 and count(self.shapes[name]) == count(self.shapes[other])

    def count_call(self, step: Step) -> int:
        self.calls_so_far[step.layer, step.op] += 1
        return self.calls_so_far[step.layer, step.op]

    def own_dtype(self, step: Step, value: Tensor) -> torch.dtype:
        """The dtype in the model as it is written, though `value` is from a wider run."""
        if value.dtype not in (torch.float32, torch.float64):
            return value.dtype
        read = [self.dtypes[own] for own in step.reads if self.shapes.get(own)]
        floats = [own for own in read if own.is_floating_point and own.itemsize > 1]
        return step.cast or max(floats, key=lambda own: own.itemsize, default=torch.float32)

    def position(self, name: str) -> int:
        return self.maker[name].at if name in self.maker else -1

    def is_stored(self, name: str) -> bool:
        return self.root[name] in self.inputs

    def behind(self, names: Iterable[str], known: Container[str] = ()) -> list[Step]:
        """The steps that make `names` from the inputs and from what is `known`, in order."""
        found: dict[int, Step] = {}
        pending = list(names)
        while pending:
            step = self.maker.get(pending.pop())
            if step and step.at not in found:
                found[step.at] = step
                pending += [name for name in step.reads if name not in known]
        return [found[at] for at in sorted(found)]

    def users(self, name: str) -> list[Step]:
        """The steps that do more with it than rearrange it, in order."""
        own = self.aliases[self.root[name]]
        steps = {step for alias in own for step in self.readers[alias]}
        return sorted((step for step in steps if step.results[0] not in own), key=lambda s: s.at)

    def first_after(self, name: str, among: Container[str]) -> str | None:
        """The earliest of `among` that is computed from `name`."""
        reached = {name}
        for step in self.steps[self.position(name) + 1 :]:
            if not reached.isdisjoint(step.reads):
                reached.update(step.results)
                if found := [own for own in step.results if own in among]:
                    return found[0]
        return None

    def handed_on_by(self, name: str) -> list[str]:
        """The modules whose output it is, from the innermost. The model's own path is empty."""
        if name not in self.maker:
            return []
        users = [step.layer for step in self.users(name)]
        modules = enclosing(self.maker[name].layer)
        return [own for own in modules if not users or not all(is_within(u, own) for u in users)]

    def uncovered(self, names: Iterable[str], wanted: Iterable[str] | None = None) -> list[Step]:
        """The steps that compute something, on the way to `wanted`, which none of `names` shows."""
        shown = {step.at for step in self.behind(names)}
        steps = self.steps if wanted is None else self.behind(wanted)
        return [step for step in steps if step.at not in shown and not step.is_move]


def count(shape: Iterable[int]) -> int:
    return torch.Size(tuple(shape)).numel()


def enclosing(path: str) -> list[str]:
    """`a.b`, `a` and the model itself, for `a.b`."""
    parts = path.split(".") if path else []
    return [".".join(parts[:end]) for end in range(len(parts), -1, -1)]


def is_within(path: str, module: str) -> bool:
    return not module or path == module or path.startswith(module + ".")


def is_numbered(path: str) -> bool:
    return bool(re.search(r"(^|\.)\d+$", path))
