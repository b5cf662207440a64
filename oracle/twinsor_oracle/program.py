"""Runs a request's steps and its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from . import script
from .budget.rules.registry import rule_of
from .codec import Unsupported, decode_argument
from .protocol import Json, RequestKind, Role, StepKind

# In a request for a trace, a name with this ending stands for all the items of a returned list.
ALL_ITEMS = ".*"


class Program:
    """One run of a request. `scope` holds its tensors by name."""

    def __init__(
        self, request: Json, inputs: dict[str, Tensor], device: torch.device, on_tape: bool = False
    ) -> None:
        """A run `on_tape` is the one that the truth and the budgets come from."""
        self.request, self.kind = request, RequestKind(request["kind"])
        self.device, self.on_tape = device, on_tape
        self.scope: dict[str, Any] = dict(inputs)
        # What a trace finds to warn of.
        self.notes: list[str] = []
        for name in request.get("backward", {}).get("wrt", []):
            inputs[name].requires_grad_()

    def run(
        self, around: Callable[[Json], AbstractContextManager[Any]] = lambda _: nullcontext()
    ) -> dict[str, Tensor]:
        """Runs everything, each step inside `around(step)`, and returns the outputs."""
        for step, spent in zip(self.request["steps"], self.last_uses()):
            with around(step):
                self.bind(step)()
            for name in spent:
                self.scope.pop(name, None)
        if "backward" in self.request:
            self.differentiate(**self.request["backward"])
        return self.outputs()

    def last_uses(self) -> list[list[str]]:
        """For each step, the results that nothing needs after it."""
        request = self.request
        last: dict[str, int] = {}
        for at, step in enumerate(request["steps"]):
            read = [name for value in step["args"].values() for name in operands(value)]
            last.update(dict.fromkeys([*step["results"], *last.keys() & read], at))
        kept = {*request["outputs"], *request.get("backward", {}).get("seeds", [])}
        found: list[list[str]] = [[] for _ in request["steps"]]
        # Training reads results on its own, and an item of a list may be read with all the others.
        if self.kind in (RequestKind.GOLDEN, RequestKind.TRACE) and "training" not in request:
            for name, at in last.items():
                found[at] += [name] * (name not in kept and "." not in name)
        return found

    def outputs(self) -> dict[str, Tensor]:
        names = self.expand(self.request["outputs"])
        return {name: self.scope[name] for name in names if self.scope[name] is not None}

    def expand(self, names: list[str]) -> Iterator[str]:
        """`names`, with each returned list's items one by one."""
        for name in names:
            if isinstance(self.scope.get(name), dict):
                yield from self.scope[name]
            elif name.endswith(ALL_ITEMS):
                yield from (f"{name[:-1]}{index}" for index in range(len(self.scope[name])))
            else:
                yield name

    def bind(self, step: Json) -> Callable[[], None]:
        """The call of `step`. Only operands that are yet to be computed are left to look up."""
        if "body" in step:
            # It stands for the steps that a compiler has taken over.
            return lambda: step["body"](self)
        if StepKind.of(step) is StepKind.TORCHSCRIPT:
            return script.bind(step["args"], self.scope, self.device)
        if StepKind.of(step) is StepKind.CUSTOM:
            # Imported here, since a reference is a program in its turn.
            from .custom.call import bind

            if step["op"] not in self.request.get("references", {}):
                raise Unsupported(f"the request has no reference for {step['op']}")
            return bind(self, step)
        try:
            overload = getattr(getattr(torch.ops.aten, step["op"]), step["overload"])
        except AttributeError:
            name = f"{step['op']}.{step['overload']}"
            raise Unsupported(f"PyTorch {torch.__version__} has no {name}") from None
        if self.kind.is_for_oracle:
            rule = rule_of(overload)
            overload = corrected(overload, rule.safe_args)
            overload = corrected(overload, rule.gradient_args if self.on_tape else None)
        scope, names = self.scope, step["results"]
        arguments, late = {}, []
        for key, value in step["args"].items():
            if all(name in scope for name in operands(value)):
                arguments[key] = decode_argument(value, scope)
            else:
                late.append((key, value))
        if "device" in arguments:
            arguments["device"] = self.device

        def call() -> None:
            for key, value in late:
                arguments[key] = decode_argument(value, scope)
            returned = overload(**arguments)
            # The usual case is kept short, since `bench` has it on the clock.
            if type(returned) is Tensor and len(names) == 1:
                scope[names[0]] = returned
            else:
                self.assign(step, returned)

        return call

    def assign(self, step: Json, returned: Any) -> None:
        names = step["results"]
        parts = returned if isinstance(returned, tuple) else [returned] if names else []
        if any(name.endswith(ALL_ITEMS) for name in names):
            self.scope.update(zip(names, parts))
            names = list(self.expand(names))
        values = [item for part in parts for item in (part if isinstance(part, list) else [part])]
        if len(values) != len(names):
            raise Unsupported(f"{step['op']} returned {len(values)} results for {len(names)} names")
        self.scope.update(zip(names, map(as_tensor, values)))

    def differentiate(self, seeds: dict[str, str], wrt: list[str], **_: Any) -> None:
        roots = [name for name in seeds if self.scope[name].requires_grad]
        leaves = [self.scope[name] for name in wrt]
        results = [self.scope[name] for name in roots]
        weights = [self.scope[seeds[name]] for name in roots]
        grads: Sequence[Tensor | None] = [None] * len(wrt)
        if roots:
            grads = torch.autograd.grad(results, leaves, weights, allow_unused=True)
        for name, leaf, grad in zip(wrt, leaves, grads):
            self.scope[Role.GRAD.of(name)] = torch.zeros_like(leaf) if grad is None else grad


def corrected(op: Any, correct: Callable[[Json], Json] | None) -> Any:
    return op if correct is None else lambda **arguments: op(**correct(arguments))


def operands(argument: Any) -> Iterator[str]:
    """The names of the tensors in an argument."""
    for item in argument if isinstance(argument, list) else [argument]:
        if isinstance(item, dict) and "tensor" in item:
            yield item["tensor"]


def as_tensor(value: Any) -> Tensor | None:
    """A returned number or bool travels as a 0-d tensor. An undefined result stays None."""
    if value is None or isinstance(value, Tensor):
        return value
    if isinstance(value, (bool, int, float, complex)):
        wide = {float: torch.float64, complex: torch.complex128}
        return torch.tensor(value, dtype=wide.get(type(value)))
    raise Unsupported(f"a result of type {type(value).__name__} cannot be compared")
