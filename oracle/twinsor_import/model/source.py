"""From what the user names to an exported program."""

from __future__ import annotations

import importlib.util
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import serialize
from torch.export import ExportedProgram
from torch.utils import _pytree

from .. import Json, Refusal
from . import hub
from .holders import opened
from .refusing import refusing

RETURNS = "return `model, (x, y)` for positional inputs, or `model, {'x': x}` for named ones"


def exported(request: Json) -> ExportedProgram:
    options = hub.Options(**request["options"])
    if request["kind"] == "archive":
        refuse_options(options, "an archive")
        return archive(request["file"])
    # Weights and inputs that are drawn at random come out the same at every import.
    torch.manual_seed(0)
    if request["kind"] == "hub":
        model = hub.load(request["file"], options)
        inputs = hub.inputs(model, options)
    else:
        model, inputs = example(Path(request["file"]), request["function"], options)
    if isinstance(inputs, Mapping):
        args, kwargs = opened(model, ((), dict(inputs)))
    else:
        own = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)
        args, kwargs = opened(model, (own, {}))
    model.eval()
    # It logs what it then raises, with a traceback of its own code.
    logging.getLogger("torch._subclasses.fake_tensor").disabled = True
    advice = (
        "the model must run on these inputs, and `torch.export.export` must be able to trace it"
    )
    with refusing("export the model", advice), torch.no_grad():
        return torch.export.export(model, args, kwargs)


def refuse_options(options: hub.Options, source: str) -> None:
    for flag in options.given():
        advice = (
            "it is for a Hugging Face model, by its name or from a function that returns only it"
        )
        raise Refusal(f"{flag} does not go with {source}, which brings its own inputs", advice)


class Containers(dict[str, type[Any]]):
    """Takes an unknown class of results, such as one of `transformers`, for a tuple.

    Only the tensors in it matter, so the archive loads without the model's packages.
    """

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> type[Any]:
        return tuple


def cause_only(record: logging.LogRecord) -> bool:
    """`load` logs the real cause of a failure, with a long traceback, and raises another."""
    if record.exc_info:
        print(f"PyTorch says: {record.exc_info[1]}", file=sys.stderr)
    return False


def load_onto_cpu() -> None:
    """`torch.export.load` has no `map_location`, and would need the card that the model was on."""

    def on_cpu(saved: Any) -> torch.device:
        return torch.device("meta" if saved.type == "meta" else "cpu")

    def restore(storage: Any, location: str) -> Any:
        return None if location == "meta" else storage

    # The graph and the weights name their devices in JSON. A module may have imported the function.
    original = serialize.deserialize_device
    for name, module in list(sys.modules.items()):
        if name.startswith("torch.") and vars(module).get("deserialize_device") is original:
            vars(module)["deserialize_device"] = on_cpu
    # The example inputs are pickled.
    torch.serialization.register_package(0, lambda _: None, restore)


def archive(file: str) -> ExportedProgram:
    load_onto_cpu()
    logging.getLogger("torch.export").addFilter(cause_only)
    _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE = Containers(_pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE)
    advice = (
        f"it must come from `torch.export.save`, in a format that PyTorch {torch.__version__} "
        "reads; for a checkpoint, write a function that loads it, and import FILE.py:FUNCTION"
    )
    with refusing(f"load {file}", advice), open(file, "rb") as stream:
        program: ExportedProgram = torch.export.load(stream)
    if program.example_inputs is None:
        raise Refusal(f"{file} has no example inputs", "save the program as `export` returned it")
    return program


def call(file: Path, function: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"twinsor_model_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As for a script, the files beside it can be imported.
    sys.path.insert(0, str(file.resolve().parent))
    sys.dont_write_bytecode = True
    with refusing(f"run {file}", f"it runs in {sys.executable}, and PYTHONPATH adds packages"):
        spec.loader.exec_module(module)
    found = getattr(module, function, None)
    if not callable(found):
        own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == spec.name]
        raise Refusal(f"{file} has no function `{function}`", f"it has: {', '.join(own) or 'none'}")
    with refusing(f"call `{function}`", f"it gets no arguments, and must {RETURNS}"):
        return found()


def example(file: Path, function: str, options: hub.Options) -> tuple[torch.nn.Module, Any]:
    returned = call(file, function)
    if hub.is_hub_model(returned):
        if options.dtype:
            hub.cast(returned, options.dtype)
        return returned, hub.inputs(returned, options)
    is_pair = isinstance(returned, (tuple, list)) and len(returned) == 2
    if not is_pair or not isinstance(returned[0], torch.nn.Module):
        raise Refusal(f"`{function}` must return a module and its example inputs", RETURNS)
    refuse_options(options, f"`{function}`")
    return returned[0], returned[1]
