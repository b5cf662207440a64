"""ATen's elementwise ops, reductions and products as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from twinsor_shared.arguments import (
    Ops,
    Tensor,
    choose,
    is_number,
    length,
    product_ops,
    renamed,
    require,
)

from .session import attribute, constant, integers, is_float, node, nodes, type_code

UNARY = """
    abs:Abs neg:Neg exp:Exp expm1:Expm1 log:Log log1p:Log1p sqrt:Sqrt reciprocal:Reciprocal sin:Sin
    cos:Cos tan:Tan asin:Asin acos:Acos atan:Atan sinh:Sinh cosh:Cosh tanh:Tanh asinh:Asinh
    acosh:Acosh atanh:Atanh erf:Erf floor:Floor ceil:Ceil round:Round sign:Sign isnan:IsNaN
    isinf:IsInf logical_not:Not bitwise_not:BitwiseNot relu:Relu sigmoid:Sigmoid silu:Swish
    softplus:Softplus mish:Mish hardswish:HardSwish
"""
BINARY = """
    add:Add sub:Sub mul:Mul maximum:Max minimum:Min max.other:Max min.other:Min eq:Equal lt:Less
    le:LessOrEqual gt:Greater ge:GreaterOrEqual logical_and:And logical_or:Or logical_xor:Xor
    bitwise_and:BitwiseAnd bitwise_or:BitwiseOr bitwise_xor:BitwiseXor
"""
REDUCTIONS = """
    sum:ReduceSum mean:ReduceMean prod:ReduceProd amax:ReduceMax amin:ReduceMin
    max.default:ReduceMax min.default:ReduceMin logsumexp:ReduceLogSumExp
"""


def operands(*values: Any) -> list[Tensor]:
    """With each number as a constant of the first tensor's dtype."""
    tensors = [each for each in values if each is not None and not is_number(each)]
    require(tensors, "no op on numbers alone")
    return [constant(each, tensors[0].dtype) for each in values]


def unary(op: str) -> Callable[..., Tensor]:
    return lambda self: node(op, self)


def binary(op: str, **attributes: Any) -> Callable[..., Tensor]:
    return lambda self, other: node(op, *operands(self, other), **attributes)


def div(self: Tensor, other: Tensor, rounding_mode: str | None = None) -> Tensor:
    a, b = operands(self, other)
    require(rounding_mode == (None if is_float(a) else "trunc"), "no division with that rounding")
    return node("Div", a, b)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    require(low is not None or high is not None, "no Clip that needs a bound")
    if is_float(x):
        # Clip's own defaults are the largest finite numbers.
        low, high = -np.inf if low is None else low, np.inf if high is None else high
    bounds = [constant(each, x.dtype) for each in (low, high)]
    require(all(each is None or each.ndim == 0 for each in bounds), "no Clip between tensors")
    return node("Clip", x, *bounds)


def masked_fill(self: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    require(is_number(value) or value.ndim == 0, "no filling with several values")
    return node("Where", mask, constant(value, self.dtype), self)


def cast(x: Tensor, dtype: Any) -> Tensor:
    if dtype is None:
        return x
    # Of the 8-bit floats, ATen saturates only this one.
    saturate = int(dtype.name == "float8_e4m3fn") if dtype.name.startswith("float8") else None
    return node("Cast", x, to=type_code(dtype), saturate=saturate)


def reduction(op: str) -> Callable[..., Tensor]:
    def reduce(self: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        axes = None if dim is None else integers(dim).reshape(-1)
        return node(op, cast(self, dtype), axes, keepdims=int(keepdim))

    return reduce


def truth(op: str) -> Callable[..., Tensor]:
    def reduce(self: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        require(self.dtype == np.bool_ and dim != [], "no `any` or `all` but over axes of bools")
        return reduction(op)(self, dim, keepdim)

    return reduce


def position(op: str) -> Callable[..., Tensor]:
    def find(self: Tensor, dim: int | None, keepdim: bool) -> Tensor:
        require(dim is not None or not keepdim, f"no {op} that keeps all axes")
        x = node("Reshape", self, integers([-1])) if dim is None else self
        return node(op, x, axis=dim or 0, keepdims=int(keepdim))

    return find


def extreme(name: str) -> Callable[..., Any]:
    return lambda self, dim, keepdim: (
        reduction(f"Reduce{name}")(self, dim, keepdim),
        position(f"Arg{name}")(self, dim, keepdim),
    )


def scan(op: str) -> Callable[..., Tensor]:
    return lambda self, dim, dtype: node(op, cast(self, dtype), integers(dim))


def vector_norm(self: Tensor, ord: float, dim: list[int] | None, keepdim: bool, dtype: Any) -> Any:
    op = choose({1: "ReduceL1", 2: "ReduceL2"}, ord, "norm of the order")
    return reduction(op)(self, dim, keepdim, dtype)


def topk(self: Tensor, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    return nodes("TopK", 2, self, integers([k]), axis=dim, largest=int(largest), sorted=int(sorted))


def sort(self: Tensor, dim: int, descending: bool, stable: bool | None = None) -> Any:
    """TopK puts the lower index first among equals, so it is always stable."""
    return topk(self, length(self, dim), dim, descending, True)


def addmm(self: Tensor, mat1: Tensor, mat2: Tensor, beta: float, alpha: float) -> Tensor:
    return node("Gemm", mat1, mat2, self, alpha=attribute(alpha, self), beta=attribute(beta, self))


ARITHMETIC: Ops = {
    **{key: unary(op) for key, op in renamed(UNARY).items()},
    **{key: binary(op) for key, op in renamed(BINARY).items()},
    **{key: reduction(op) for key, op in renamed(REDUCTIONS).items()},
    "rsub": lambda self, other: node("Sub", *operands(other, self)),
    "div": div,
    "pow": lambda self, exponent: node("Pow", *operands(self, exponent)),
    "remainder": binary("Mod", fmod=0),
    "fmod": binary("Mod", fmod=1),
    "bitwise_left_shift": binary("BitShift", direction="LEFT"),
    "bitwise_right_shift": binary("BitShift", direction="RIGHT"),
    "clamp": lambda self, min, max: clip(self, min, max),
    "clamp_min": lambda self, min: clip(self, min, None),
    "clamp_max": lambda self, max: clip(self, None, max),
    "hardtanh": lambda self, min_val, max_val: clip(self, min_val, max_val),
    "relu6": lambda self: clip(self, 0, 6),
    "hardsigmoid": lambda self: node("HardSigmoid", self, alpha=attribute(1 / 6, self)),
    "gelu": lambda self, approximate: node("Gelu", self, approximate=approximate),
    "elu": lambda self, alpha: node("Elu", self, alpha=attribute(alpha, self)),
    "leaky_relu": lambda self, negative_slope: node(
        "LeakyRelu", self, alpha=attribute(negative_slope, self)
    ),
    "where": lambda condition, self, other: node("Where", condition, *operands(self, other)),
    "masked_fill": masked_fill,
    "to.dtype": lambda self, dtype: cast(self, dtype),
    "any": truth("ReduceMax"),
    "all": truth("ReduceMin"),
    "argmax": position("ArgMax"),
    "argmin": position("ArgMin"),
    "max.dim": extreme("Max"),
    "min.dim": extreme("Min"),
    "cumsum": scan("CumSum"),
    "cumprod": scan("CumProd"),
    "linalg_vector_norm": vector_norm,
    "softmax": lambda self, dim, dtype: node("Softmax", cast(self, dtype), axis=dim),
    "log_softmax": lambda self, dim, dtype: node("LogSoftmax", cast(self, dtype), axis=dim),
    "topk": topk,
    "sort": sort,
    "argsort": lambda self, dim, descending, stable=None: sort(self, dim, descending)[1],
    **product_ops(lambda a, b: node("MatMul", a, b)),
    "addmm": addmm,
    "einsum": lambda equation, tensors: node("Einsum", *tensors, equation=equation),
}
