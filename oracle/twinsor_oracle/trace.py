"""Observes what only a run can tell: each step's results, and the inputs that it writes to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .codec import Unsupported, decode_argument
from .dtypes import DTYPE_NAMES
from .limits import bounded_memory, check_size
from .memory import bytes_for_output, require
from .program import Program
from .program import operands as names_in
from .protocol import Json
from .storage import address, storage_bytes


class Draws(Unsupported):
    """A step has drawn from PyTorch's generator."""


class Tracer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.inputs = dict(program.scope)
        self.steps: list[Json] = []
        # No golden takes less. The inputs come as bytes, go to PyTorch, and are widened.
        sizes = [(x.numel(), x.untyped_storage().nbytes()) for x in self.inputs.values()]
        self.memory = 2 * sum(size for _, size in sizes) + 8 * max(sizes, default=[0])[0]
        self.compared = set(program.request.get("compared", []))
        for name in program.request.get("backward", {}).get("wrt", []):
            self.memory += bytes_for_output(self.inputs[name])
        require(self.memory)

    @contextmanager
    def __call__(self, step: Json) -> Iterator[None]:
        scope = self.program.scope
        operands = tree_leaves(decode_argument(list(step["args"].values()), scope))
        storages = {address(operand) for operand in operands}
        # The version counter misses batch_norm's running statistics; the bytes miss `x += 0`.
        before = {
            name: (tensor._version, storage_bytes(tensor).clone())
            for name, tensor in self.inputs.items()
            if address(tensor) in storages
        }
        passed = [name for key in step.get("outs", []) for name in names_in(step["args"][key])]
        outs = {name: scope[name].shape for name in passed if isinstance(scope[name], Tensor)}
        generator = torch.get_rng_state()
        with bounded_memory(step["op"]):
            yield
        if not torch.equal(generator, torch.get_rng_state()):
            raise Draws(f"{step['op']} draws random numbers, which no runner can repeat")
        for name, shape in outs.items():
            if scope[name].shape != shape:
                shapes = f"has the shape {list(shape)}, and its result {list(scope[name].shape)}"
                raise Unsupported(f"the `out` of {step['op']} {shapes}; a runner resizes nothing")
        mutates = [
            name
            for name, (version, contents) in before.items()
            if self.inputs[name]._version != version
            or not torch.equal(contents, storage_bytes(self.inputs[name]))
        ]
        results = [describe(name, scope[name]) for name in self.program.expand(step["results"])]
        for name in self.compared.intersection(step["results"]):
            self.memory += (
                bytes_for_output(scope[name]) if isinstance(scope.get(name), Tensor) else 0
            )
        require(self.memory)
        self.steps.append({"results": results, "mutates": mutates})


def describe(name: str, result: Tensor | None) -> Json:
    if result is None:
        return {"name": name}
    check_size(name, result)
    return {
        "name": name,
        "dtype": DTYPE_NAMES.get(result.dtype),
        "shape": list(result.shape),
        "differentiable": result.requires_grad,
    }
