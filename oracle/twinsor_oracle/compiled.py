"""A request's steps as one graph of `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import llm
from .codec import Unsupported, decode_argument
from .custom.call import Body, in_lines, place
from .custom.source import LOADED
from .program import Program, operands
from .protocol import Json, StepKind
from .status import first_line


class CompilerFailure(Exception):
    """No rejection of the program, though PyTorch raises a RuntimeError for it."""


def compiled_step(request: Json, backend: Any) -> Json:
    """One step in the place of all. It compiles when first called, and may be called again."""
    from torch._dynamo import exc

    steps = request["steps"]
    if any(StepKind.of(step) is StepKind.TORCHSCRIPT for step in steps):
        raise Unsupported("torch.compile does not trace TorchScript")
    read = {name for step in steps for value in step["args"].values() for name in operands(value)}
    graphs: list[Callable[..., Any]] = []

    def body(program: Program) -> None:
        if not graphs:
            # Else the graphs of earlier cases would count as recompilations of this one.
            torch.compiler.reset()
            function = traceable(request, program.device)
            graphs.append(torch.compile(function, backend=backend, fullgraph=True, dynamic=False))
        inputs = {name: tensor for name, tensor in program.scope.items() if name in read}
        try:
            with place(program):
                results, is_compiled = graphs[0](inputs)
        except exc.BackendCompilerFailed as error:
            cause = error.inner_exception
            kind = Unsupported if isinstance(cause, NotImplementedError) else CompilerFailure
            raise kind(f"the compiler raises {type(cause).__name__}: {cause}") from error
        except (exc.Unsupported, exc.UserError, exc.InternalTorchDynamoError) as error:
            raise Unsupported(f"it is not traced as one graph: {first_line(error)}") from None
        if not is_compiled:
            raise CompilerFailure("torch.compile is turned off, as by TORCHDYNAMO_DISABLE")
        program.scope.update(results)

    written = [name for step in steps for name in step.get("mutates", [])]
    return {"op": "compiled", "args": {}, "results": [], "mutates": written, "body": body}


def traceable(request: Json, device: torch.device) -> Callable[[Json], tuple[Json, bool]]:
    """From the inputs to all results. Each step is bound beforehand, so that little is traced."""
    inner = Program({"kind": "ops", "references": request.get("references", {})}, {}, device)
    calls = [
        custom_call(inner, step) if StepKind.of(step) is StepKind.CUSTOM else inner.bind(step)
        for step in request["steps"]
    ]
    scope = inner.scope

    def function(inputs: Json) -> tuple[Json, bool]:
        scope.update(inputs)
        for call in calls:
            call()
        results = {name: own for name, own in scope.items() if name not in inputs}
        scope.clear()
        return results, torch.compiler.is_compiling()

    return function


def custom_call(program: Program, step: Json) -> Callable[[], None]:
    body = reference(program, step)

    def call() -> None:
        args = step["args"].items()
        program.assign(step, body({k: decode_argument(own, program.scope) for k, own in args}))

    return call


def reference(program: Program, step: Json) -> Body:
    """Without the checks that the oracle has made of it already."""
    op = program.request["references"][step["op"]]
    if "shipped" in op:
        function = getattr(llm, op["shipped"])
        return lambda arguments: function(**arguments)
    if "path" not in op:
        return in_lines(program, step)
    function = LOADED[op["path"]].function(op["function"])
    leading = [param["name"] for param in op["params"] if not param["keyword"]]
    named = [param["name"] for param in op["params"] if param["keyword"]]
    return lambda given: function(*[given[k] for k in leading], **{k: given[k] for k in named})
