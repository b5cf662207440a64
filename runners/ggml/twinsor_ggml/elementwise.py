"""Ops on each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .tensor import Tensor, broadcast, call, cast, constant, copy, need, repeated, same_floats


def unary(name: str, *arguments: Any) -> Callable[[Tensor], Tensor]:
    def op(self: Tensor) -> Tensor:
        same_floats(self)
        return call(name, self, *arguments)

    return op


def binary(name: str) -> Callable[[Tensor, Any], Tensor]:
    def op(self: Tensor, other: Tensor | float) -> Tensor:
        if not isinstance(other, Tensor):
            same_floats(self)
            with np.errstate(over="ignore"):
                return call(name, self, constant(np.array(other, "f4"), "f32"))
        same_floats(self, other)
        # ggml repeats only the second operand.
        return call(name, repeated(self, broadcast(self.shape, other.shape)), other)

    return op


add, multiply = binary("add"), binary("mul")


def mul(self: Tensor, other: Tensor | float) -> Tensor:
    if isinstance(other, Tensor) or self.dtype != "f32":
        return multiply(self, other)
    return call("scale", self, float(other))


def gelu(self: Tensor, approximate: Literal["none", "tanh"]) -> Tensor:
    return unary("gelu" if approximate == "tanh" else "gelu_erf")(self)


def leaky_relu(self: Tensor, negative_slope: float) -> Tensor:
    return unary("leaky_relu", float(negative_slope), False)(self)


def clamp(self: Tensor, min: float | None, max: float | None) -> Tensor:
    need(min is not None or max is not None, "a clamp with no bounds")
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    need(low <= high, "a rule for bounds that are NaN or out of order")
    # It works in place.
    return unary("clamp", float(low), float(high))(copy(self))


def clamp_min(self: Tensor, min: float) -> Tensor:
    return clamp(self, min, None)


def clamp_max(self: Tensor, max: float) -> Tensor:
    return clamp(self, None, max)


def fill(self: Tensor, value: float) -> Tensor:
    need(not 3.4e38 < abs(value) < math.inf, "numbers beyond f32")
    return unary("fill", float(value))(self)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    same_floats(gate, up)
    return call("swiglu_split", gate, up)


_SAME_NAME = (
    "abs ceil cos elu exp expm1 floor hardsigmoid hardswish log neg relu round sgn sigmoid silu "
    "sin softplus sqrt tanh trunc"
)

OPS: dict[str, Callable[..., Any]] = {
    **{name: unary(name) for name in _SAME_NAME.split()},
    "sign": unary("sgn"),
    "square": unary("sqr"),
    "gelu": gelu,
    "leaky_relu": leaky_relu,
    "add": add,
    "sub": binary("sub"),
    "mul": mul,
    "div": binary("div"),
    "clamp": clamp,
    "clamp_min": clamp_min,
    "clamp_max": clamp_max,
    "hardtanh": lambda self, min_val, max_val: clamp(self, min_val, max_val),
    "relu6": lambda self: clamp(self, 0, 6),
    "fill": fill,
    "zeros_like": lambda self: fill(self, 0),
    "ones_like": lambda self: fill(self, 1),
    "to.dtype": lambda self, dtype: cast(self, dtype),
    "llm::swiglu": swiglu,
}
