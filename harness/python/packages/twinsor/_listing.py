"""A check in the terms of a case, for the reports and for saving it."""

from __future__ import annotations

from torch import Tensor

from ._check import Check
from ._report import Json
from ._tensors import Tensors, dense, described, dtype_name, has_memory
from ._variants import reverse

# As many inputs and values as the reports show of a case.
INPUTS, VALUES = 8, 6


def layout(x: Tensor) -> str:
    """The layout of a case that is most like it."""
    if not has_memory(x) or not x.numel():
        return "contiguous"
    if x.is_contiguous():
        return "offset" if x.storage_offset() else "contiguous"
    if x.stride(0) == 0:
        return "broadcast"
    if x.dim() > 1 and x.mT.is_contiguous():
        return "transposed"
    if reverse(x).is_contiguous():
        return "permuted"
    if x.dim() > 2 and x.movedim(1, -1).is_contiguous():
        return "channels_last"
    return "padded" if x.stride(-1) == 1 else "stepped"


def facts(check: Check) -> Json:
    inputs = check.values.values()
    floats = [own for own in inputs if own.is_floating_point()] or inputs
    return {
        "position": 0,
        "elements": max((own.numel() for own in inputs), default=0),
        "dtypes": list(dict.fromkeys(dtype_name(own.dtype) for own in floats)),
        "layouts": sorted(set(map(layout, inputs)) - {"contiguous"}),
        "grad": bool(check.reference.wrt),
    }


def listing(check: Check, name: str, values: Tensors) -> Json:
    def row(name: str, x: Tensor) -> list[str]:
        form = described(x) + ("" if layout(x) == "contiguous" else f", strides {list(x.stride())}")
        first = [f"{value:.6g}" for value in dense(x).flatten()[:VALUES].tolist()]
        return [name, form, ", ".join(first + ["..."] * (x.numel() > VALUES))]

    wrt = check.reference.wrt
    return {
        "first": 1,
        "length": 1,
        "steps": [f"result = {name}({', '.join(check.arguments.skeleton)})"],
        "then": f"gradients of {', '.join(wrt)}" if wrt else None,
        "inputs": [row(*item) for item in list(values.items())[:INPUTS]],
        "more_inputs": max(0, len(values) - INPUTS),
        "seed": str(check.settings.seed),
    }
