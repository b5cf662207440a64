"""Overloads that write their results to `out` arguments."""

from __future__ import annotations

from functools import cache
from typing import Any

from torch import Tensor

from .protocol import Json

# What a factory's `out` tells, and its other overloads have to be told.
OPTIONS = ("dtype", "layout", "device", "pin_memory")


@cache
def outs_of(op: Any) -> list[str]:
    return [arg.name for arg in op._schema.arguments if arg.is_out]


@cache
def returning(op: Any) -> Any:
    """The overload that takes the same arguments but for `out`, and returns new tensors."""

    def signature(op: Any) -> list[str]:
        arguments = [a for a in op._schema.arguments if not a.is_out and a.name not in OPTIONS]
        return [f"{arg.type} {arg.name}" for arg in arguments]

    if op.namespace != "aten" or not outs_of(op):
        return None
    overloads = [getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()]
    twins = [own for own in overloads if not outs_of(own) and signature(own) == signature(op)]
    return next((twin for twin in twins if len(twin._schema.returns) == len(outs_of(op))), None)


def through_twin(op: Any, args: Json) -> Any:
    """The call as that of `returning(op)` and a copy, or None if the two do not agree in form."""
    twin, outs = returning(op), [args[name] for name in outs_of(op)]
    if twin is None or not all(isinstance(out, Tensor) for out in outs):
        return None
    names = [arg.name for arg in twin._schema.arguments]
    passed = {name: value for name, value in args.items() if name in names}
    if "dtype" in names and passed.get("dtype") is None:
        passed["dtype"] = outs[0].dtype
    results = twin(**passed)
    results = results if isinstance(results, tuple) else (results,)
    # A composite op may hand a kernel an `out` that is yet to get its size.
    written = [
        out.resize_(x.shape) if out.shape != x.shape else out for out, x in zip(outs, results)
    ]
    written = [out.copy_(x) for out, x in zip(written, results)]
    return written[0] if len(written) == 1 else tuple(written)
