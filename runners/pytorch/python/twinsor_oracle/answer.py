"""From a request to its reply."""

from __future__ import annotations

import traceback
from collections.abc import Callable

import torch
from torch import Tensor

from .bench import bench
from .budget import Judgement, judge
from .codec import Unsupported, decode_inputs, encode_output
from .program import Json, Program
from .trace import Tracer


def answer(request: Json, payload: bytes, device: torch.device) -> tuple[Json, list[bytes]]:
    """Answers a request of kind `ops` or `bench`, as any runner does, or of the oracle's own two.

    `trace` tells each step's results and mutated inputs. `golden` adds the error budgets.
    """
    try:
        reply, data = run(request, payload, device)
    except Exception as error:
        status = classify(error)
        if status == "error":
            traceback.print_exc()
        reply, data = {"status": status, "message": str(error).strip().split("\n")[0]}, []
    return {"id": request["id"], **reply}, data


def run(request: Json, payload: bytes, device: torch.device) -> tuple[Json, list[bytes]]:
    def upload() -> dict[str, Tensor]:
        return decode_inputs(request["inputs"], payload, device)

    def fresh() -> Program:
        return Program(request, upload(), device)

    reply: Json = {"status": "ok"}
    if request["kind"] == "trace":
        program = fresh()
        tracer = Tracer(program)
        program.run(tracer)
        return {**reply, "trace": tracer.steps}, []
    if request["kind"] == "bench":
        outputs, reply["seconds"] = bench(request, upload, device)
    elif request["kind"] in ("ops", "golden"):
        outputs = fresh().run()
    else:
        raise Unsupported(f"unknown kind of request {request['kind']}")
    encoded = [encode_output(name, tensor) for name, tensor in outputs.items()]
    if request["kind"] == "golden":
        judgement = budgets(fresh, outputs, request["models"])
        encoded += [encode_output(name, tensor) for name, tensor in judgement.tensors.items()]
        reply.update(orders=judgement.orders, flags=judgement.flags)
    reply["outputs"] = [header for header, _ in encoded]
    return reply, [data for _, data in encoded]


def budgets(
    fresh: Callable[[], Program], outputs: dict[str, Tensor], models: list[str]
) -> Judgement:
    """A program that cannot be studied still has a golden, and is judged strictly."""
    try:
        return judge(fresh, {name: tensor.detach() for name, tensor in outputs.items()}, models)
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        advice = f"has no error budget, so it must be exact unless a tolerance is set: {cause}"
        return Judgement(flags={name: f"`{name}` {advice}" for name in outputs})


def classify(error: Exception) -> str:
    """PyTorch raises RuntimeError for an invalid program, a missing kernel and a failure alike."""
    text = str(error)
    if isinstance(error, Unsupported) or "not implemented for" in text:
        return "unsupported"
    if any(sign in text for sign in ("allocate memory", "out of memory", "CUDA error", "INTERNAL")):
        return "error"
    if isinstance(error, NotImplementedError):
        return "unsupported"
    return (
        "rejected"
        if isinstance(error, (RuntimeError, IndexError, ValueError, TypeError))
        else "error"
    )
