"""From one sample to one case, which is tried before it is written."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from .. import Json
from .calls import Input, LeftOut, Recorder, Result, Step, items, needed, operands, with_scalars
from .inputs import check, describe, laid_out
from .open_results import settled
from .spelling import Names

# A replay may take another kernel than the sample did, for its strides or its gradients.
REPLAY_TOLERANCE = 1e-3


def convert(entry: Any, sample: Any) -> Json:
    recorder, results = record(entry, sample)
    outputs = {source: value for source, value in results if isinstance(source, Result)}
    if not outputs:
        raise LeftOut("computes nothing in ATen")
    steps = needed(recorder.steps, list(outputs))
    used = (item for step in steps for item in operands(step))
    inputs = list(dict.fromkeys(item for item in used if isinstance(item, Input)))
    for value in [*(one.value for one in inputs), *outputs.values()]:
        check(value)
    for step in steps:
        step.op = with_scalars(step)
    names = Names(inputs, steps)
    run = [names.line(step) for step in steps]
    grad = [one for one in inputs if one.requires_grad]
    if not grad or not replays(inputs, steps, outputs, grad):
        grad = []
        if not replays(inputs, steps, outputs, grad):
            raise LeftOut("gives other results when run as a case")
    return {
        "run": run,
        "inputs": {names[one]: describe(one) for one in inputs},
        "outputs": names.outputs(list(outputs)),
        "grad": [names[one] for one in grad],
    }


def record(entry: Any, sample: Any) -> tuple[Recorder, list[tuple[Any, Tensor]]]:
    """The calls of a sample, and each of its results with its source."""
    recorder = Recorder()
    try:
        with torch.inference_mode(), recorder:
            returned = settled(
                entry.name, sample, entry(sample.input, *sample.args, **sample.kwargs)
            )
            values = [value for _, value in items(returned)]
    except LeftOut:
        raise
    except Exception as error:
        raise LeftOut("fails in PyTorch on a CPU") from error
    if recorder.objection:
        raise LeftOut(recorder.objection)
    last = recorder.steps[-1] if recorder.steps else None
    if last and isinstance(returned, (bool, int, float)) and last.returned is returned:
        return recorder, [(Result(last, ()), as_tensor(returned))]
    tensors = [value for value in values if isinstance(value, Tensor)]
    return recorder, [(recorder.source(value, "x"), value) for value in tensors]


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value)


def replays(
    inputs: list[Input], steps: list[Step], outputs: dict[Result, Tensor], grad: list[Input]
) -> bool:
    """Whether the case, run as the oracle runs it, gives the sample's results and gradients."""
    scope: dict[Input | Step, Any] = {
        one: laid_out(one).requires_grad_(one in grad) for one in inputs
    }

    def look_up(value: Any) -> Any:
        if isinstance(value, list):
            return [look_up(item) for item in value]
        if isinstance(value, Result):
            return dict(items(scope[value.step]))[value.path]
        return scope[value] if isinstance(value, Input) else value

    def agrees(output: Result) -> bool:
        own, theirs = as_tensor(look_up(output)).detach(), outputs[output]
        return (own.shape, own.dtype) == (theirs.shape, theirs.dtype) and torch.allclose(
            own.to(torch.complex128),
            theirs.to(torch.complex128),
            REPLAY_TOLERANCE,
            REPLAY_TOLERANCE,
            equal_nan=True,
        )

    with suppress(Exception):
        for step in steps:
            scope[step] = step.op(**{name: look_up(value) for name, value in step.args.items()})
        if grad:
            roots = [root for _, root in items(scope[steps[-1]]) if as_tensor(root).requires_grad]
            if not roots:
                return False
            seeds = [torch.ones_like(root) for root in roots]
            found = torch.autograd.grad(roots, look_up(grad), seeds, allow_unused=True)
            if any(one is not None and one.layout != torch.strided for one in found):
                return False
        return all(map(agrees, outputs))
    return False
