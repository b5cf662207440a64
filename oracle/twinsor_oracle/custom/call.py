"""One call of a custom op."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from .. import llm
from ..budget.kinds.casts import optional_casts
from ..codec import decode_argument
from ..program import ALL_ITEMS, Program
from ..protocol import Json, RequestKind, StepKind
from . import checks
from .errors import Broken, blamed
from .modes import Watch
from .source import LOADED, Source

REDUCTIONS = ["none", "mean", "sum"]

# The op of a line that works out a size or a number. Its overload is such as `operator.mul`.
PYTHON_STEP = "python"

# Computes the results from the arguments, which it gets by name.
Body = Callable[[dict[str, Any]], Any]


def bind(program: Program, step: Json) -> Callable[[], None]:
    name = step["op"]
    op = program.request["references"][name]
    source = LOADED.get(op.get("path"))
    if "shipped" in op:
        body = shipped(program, op["shipped"])
    else:
        body = in_python(program, name, source) if source else in_lines(program, step)

    def run(body: Body, arguments: dict[str, Any]) -> tuple[Any, ...]:
        try:
            returned = body(arguments)
        except (Exception, SystemExit) as error:
            raise blamed(name, error, source.files if source else []) from error
        return checks.results(name, op, arguments, returned)

    def again(arguments: dict[str, Any]) -> tuple[Any, ...]:
        assert source
        # What it drew while it was loaded would be another number in another process.
        twin = Source(source.path, source.text) if source.has_drawn else source
        return run(in_python(program, name, twin), arguments)

    def call() -> None:
        args = step["args"].items()
        arguments = {key: decode_argument(value, program.scope) for key, value in args}
        if not program.kind.checks_references:
            results = run(body, arguments)
        else:
            with checks.only_declared_writes(name, op, arguments):
                results = (
                    checks.repeatable(name, arguments, lambda: run(body, arguments), again)
                    if source
                    else run(body, arguments)
                )
        program.assign(step, results)

    return call


def shipped(program: Program, function: str) -> Body:
    def body(arguments: dict[str, Any]) -> Any:
        with place(program), optional_casts():
            return getattr(llm, function)(**arguments)

    return body


def place(program: Program) -> AbstractContextManager[Any]:
    """The tensors that a reference makes belong on the device under test."""
    return nullcontext() if program.device.type == "cpu" else program.device


def in_python(program: Program, name: str, source: Source) -> Body:
    """The function is called as PyTorch calls a custom op's: by position, up to the `*`."""
    op = program.request["references"][name]
    function = source.function(op["function"])
    leading = [param["name"] for param in op["params"] if not param["keyword"]]
    named = [param["name"] for param in op["params"] if param["keyword"]]
    if program.kind.checks_references:
        check_parameters(name, op["function"], function, leading, named)
    is_watched = program.kind is RequestKind.TRACE

    def body(arguments: dict[str, Any]) -> Any:
        watch = Watch(name, program.notes) if is_watched else nullcontext()
        with source.active(), place(program), watch:
            return function(*map(arguments.get, leading), **{key: arguments[key] for key in named})

    return body


def check_parameters(
    op: str, name: str, function: Callable[..., Any], leading: list[str], named: list[str]
) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    start = f"`{name}{signature}` does not fit the schema of `{op}`"
    try:
        bound = signature.bind(*leading, **dict.fromkeys(named))
    except TypeError as error:
        raise Broken(f"{start}: {error}") from None
    for own, given in bound.arguments.items():
        if isinstance(given, str) and own != given and own in leading and given in bound.arguments:
            raise Broken(f"{start}: `{own}` and `{given}` come in another order")


def in_lines(program: Program, step: Json) -> Body:
    op = program.request["references"][step["op"]]
    values = {p["name"]: step["args"][p["name"]] for p in op["params"] if not p["tensor"]}
    steps = [with_values(step["op"], line, values) for line in op["steps"]]
    request = {"kind": program.request["kind"], "references": program.request["references"]}
    inner = Program(request, {}, program.device)
    inner.notes = program.notes
    calls = [
        bind_python(inner, line) if line["op"] == PYTHON_STEP else inner.bind(line)
        for line in steps
    ]

    def body(arguments: dict[str, Any]) -> Any:
        scope = inner.scope
        for key, value in arguments.items():
            scope[key] = scope[key + ALL_ITEMS] = value
            if isinstance(value, list):
                scope.update((f"{key}.{at}", item) for at, item in enumerate(value))
        for call in calls:
            call()
        results = tuple(decode_argument(result, scope) for result in op["results"])
        scope.clear()
        return results[0] if len(results) == 1 else results

    return body


def bind_python(program: Program, line: Json) -> Callable[[], None]:
    module, name = line["overload"].split(".")
    function, scope = getattr(importlib.import_module(module), name), program.scope

    def call() -> None:
        value = function(*(decode_argument(own, scope) for _, own in sorted(line["args"].items())))
        (result,) = line["results"]
        scope[result] = list(value) if isinstance(value, torch.Size) else value
        if isinstance(scope[result], list):
            scope.update((f"{result}.{at}", item) for at, item in enumerate(value))

    return call


def with_values(op: str, line: Json, values: Json) -> Json:
    """A line of a reference, with `values` for the parameters that are no tensors."""

    def filled(argument: Any) -> Any:
        if isinstance(argument, list):
            items = list(map(filled, argument))
            # An `int?` that stands for a list has been wrapped in one.
            return None if items != argument and all(item is None for item in items) else items
        name = argument.get("tensor", "") if isinstance(argument, dict) else ""
        key, _, index = name.partition(".")
        if key not in values:
            return argument
        if index and int(index) >= len(values[key] or []):
            raise blamed(op, IndexError(f"`{key}` has no item {index}"), [])
        return values[key][int(index)] if index else values[key]

    args = {key: filled(argument) for key, argument in line["args"].items()}
    if args.get("reduction") in REDUCTIONS and StepKind.of(line) is StepKind.ATEN:
        schema = getattr(getattr(torch.ops.aten, line["op"]), line["overload"])._schema
        if any(arg.name == "reduction" and str(arg.type) == "int" for arg in schema.arguments):
            args["reduction"] = REDUCTIONS.index(args["reduction"])
    return {**line, "args": args}
