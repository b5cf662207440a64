"""From a request to its reply."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from . import card
from .bench import bench
from .budget.criteria import Criteria
from .budget.failures import Unmeasurable
from .budget.relay import RELAY
from .budget.study import study
from .budget.tape import Jitter
from .codec import Unsupported, decode_inputs, encode_output
from .custom import source
from .custom.errors import Broken
from .draws.golden import random_golden
from .draws.mode import Drawing
from .dtypes import DTYPE_NAMES
from .memory import TooLarge
from .products import HOST, products
from .program import Program
from .protocol import Json, RequestKind, Role
from .status import classify, first_line
from .trace import Draws, Tracer
from .training.golden import training_golden
from .training.loop import Loop


def answer(
    request: Json,
    payload: bytes,
    device: torch.device,
    adapted: Callable[[Json], Json] = lambda request: request,
) -> tuple[Json, list[Tensor]]:
    try:
        request = adapted(request)
        # The oracle works on the host, and has only its large products taken on `device`.
        is_oracle = request["kind"] in (kind.value for kind in RequestKind if kind.is_for_oracle)
        with products(request, device) if is_oracle else nullcontext():
            reply, data = run(request, payload, HOST if is_oracle else device)
    except Exception as error:
        status = card.classify_on_card(error, device) if card.is_card(device) else classify(error)
        if isinstance(error, (Broken, TooLarge, Unmeasurable)):
            if error.__cause__:
                traceback.print_exception(None, error.__cause__, error.__cause__.__traceback__)
        elif status == "error":
            traceback.print_exc()
        reply, data = {"status": status, "message": first_line(error)}, []
    return {"id": request["id"], **reply}, data


def run(request: Json, payload: bytes, device: torch.device) -> tuple[Json, list[Tensor]]:
    def upload() -> dict[str, Tensor]:
        return decode_inputs(request["inputs"], payload, device)

    def fresh(on_tape: bool = False) -> Program:
        return Program(request, upload(), device, on_tape)

    try:
        kind, is_training = RequestKind(request["kind"]), "training" in request
    except ValueError:
        raise Unsupported(f"unknown kind of request {request['kind']}") from None
    reply: Json = {"status": "ok"}
    if kind is not RequestKind.IMPORTS:
        source.load(request.get("references", {}))
    if kind is RequestKind.TRACE:
        program = Loop(request, upload(), device).program(0) if is_training else fresh()
        tracer = Tracer(program)
        try:
            handed_on = program.run(tracer)
        except Draws:
            if is_training:
                raise
            # Draws whose law is known now leave the generator alone.
            tracer, reply["draws"] = Tracer(program := fresh()), True
            with Drawing():
                handed_on = program.run(tracer)
        # A model is traced in pieces, each of which starts from the results of the earlier ones.
        wanted = handed_on.items() if request.get("hands_on") else ()
        encoded = [encode_output(name, tensor) for name, tensor in wanted]
        reply.update(trace=tracer.steps, notes=program.notes, outputs=[own for own, _ in encoded])
        return reply, [data for _, data in encoded]
    criteria = None
    if kind is RequestKind.BENCH:
        outputs, reply["seconds"] = bench(request, upload, device)
    elif kind is RequestKind.PREPARE:
        outputs = prepare(fresh())
        reply["strides"] = {name: tensor.stride() for name, tensor in outputs.items()}
    elif kind is RequestKind.IMPORTS:
        return {**reply, "files": source.files(request["references"])}, []
    elif kind is RequestKind.OPS and card.is_card(device):
        program = fresh()
        outputs = {**program.run(partial(card.tried_on_host, program)), **storages(program)}
    elif kind is RequestKind.OPS:
        program = fresh()
        outputs = {**program.run(), **storages(program)}
    elif kind is RequestKind.TRAIN:
        outputs = Loop(request, upload(), device).run()
    elif is_training:
        outputs, criteria = training_golden(request, upload, device)
    elif request.get("draws"):
        outputs, criteria = random_golden(fresh, request["models"])
    elif "piece" in request:
        outputs, criteria = piece_golden(fresh, request["models"], **request["piece"])
    else:
        outputs = {name: tensor.detach() for name, tensor in fresh().run().items()}
        criteria = study(lambda _: fresh(on_tape=True).run, outputs, request["models"])
    encoded = [encode_output(name, tensor) for name, tensor in outputs.items()]
    if criteria is not None:
        encoded += [encode_output(name, tensor) for name, tensor in criteria.tensors.items()]
        reply.update(criteria.notes())
    reply["outputs"] = [header for header, _ in encoded]
    return reply, [data for _, data in encoded]


def piece_golden(
    fresh: Callable[..., Program], arithmetics: list[str], number: int, needed: list[str]
) -> tuple[dict[str, Tensor], Criteria]:
    """Of a model's whole run. It gets no limits, since those of each step alone are far sharper."""

    def start(_: Jitter) -> Callable[[], dict[str, Tensor]]:
        program = fresh(on_tape=True)
        RELAY.receive(program.scope)
        return program.run

    RELAY.begin(number, needed)
    outputs = fresh().run()
    return outputs, study(start, outputs, arithmetics, has_limits=False, relay=RELAY)


def storages(program: Program) -> dict[str, Tensor]:
    """Those that the request asks for, each as a vector."""
    inputs = {name: program.scope[name].detach() for name in program.request.get("storages", [])}
    return {
        Role.STORAGE.of(name): x.new_empty(0).set_(x.untyped_storage())
        for name, x in inputs.items()
    }


def prepare(program: Program) -> dict[str, Tensor]:
    """The outputs, and the inputs that the program writes to."""
    tracer = Tracer(program)
    outputs = program.run(tracer)
    for name in program.expand(program.request["outputs"]):
        if name not in outputs:
            raise Unsupported(f"`{name}` is None, which cannot be an input")
        if outputs[name].dtype not in DTYPE_NAMES or outputs[name].layout != torch.strided:
            raise Unsupported(f"`{name}` is of a dtype or layout that cannot travel to a runner")
    written = [name for step in tracer.steps for name in step["mutates"]]
    return {**outputs, **{name: program.scope[name] for name in written}}
