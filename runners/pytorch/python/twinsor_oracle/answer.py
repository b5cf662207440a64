"""From a request to its reply."""

from __future__ import annotations

import traceback

import torch

from .codec import Unsupported, decode_inputs, encode_output
from .program import Json, Program
from .trace import Tracer


def answer(request: Json, payload: bytes, device: torch.device) -> tuple[Json, list[bytes]]:
    """Answers a request of kind `ops`, as any runner does, or of kind `golden`.

    The reply to `golden` also has a `trace`, with each step's results and mutated inputs.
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
    if request["kind"] not in ("ops", "golden"):
        raise Unsupported(f"unknown kind of request {request['kind']}")
    program = Program(request, decode_inputs(request["inputs"], payload, device), device)
    reply: Json = {"status": "ok"}
    if request["kind"] == "golden":
        tracer = Tracer(program)
        outputs = program.run(tracer)
        reply["trace"] = tracer.steps
    else:
        outputs = program.run()
    encoded = [encode_output(name, tensor) for name, tensor in outputs.items()]
    reply["outputs"] = [header for header, _ in encoded]
    return reply, [data for _, data in encoded]


def classify(error: Exception) -> str:
    """PyTorch raises RuntimeError for an invalid program, a missing kernel and a failure alike."""
    text = str(error)
    if isinstance(error, Unsupported) or "not implemented for" in text:
        return "unsupported"
    if any(sign in text for sign in ("allocate memory", "out of memory", "CUDA error", "INTERNAL")):
        return "error"
    if isinstance(error, NotImplementedError):
        return "unsupported"
    return "rejected" if isinstance(error, (RuntimeError, IndexError, ValueError, TypeError)) else "error"
