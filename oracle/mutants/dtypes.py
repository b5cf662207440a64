"""Wrong and sound kernels for fp8, complex numbers and the wide unsigned integers."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor
from twinsor_oracle.dtypes import FORMATS, Format, is_fp8

from .kernels import Formula, Variant, in_order, terms

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
FUNCTIONS = "abs angle sqrt exp log sin cos tan tanh asin acos atan asinh acosh atanh"


def variant(tag: str, names: str, kernel: Formula, ops: str = "") -> Variant:
    """It meets the cases that have `tag`, and one of `ops` if there are any."""
    return Variant(dict.fromkeys(names.split(), kernel), ops.split(), tags=[tag])


def to_fp8(change: Formula, only: torch.dtype | None = None) -> Variant:
    """`change` gives what is cast in place of the operand, from that as an f32 and the format."""

    def kernel(x: Tensor, dtype: Any = None, **_: Any) -> Any:
        if not dtype or not is_fp8(dtype) or dtype is not (only or dtype):
            return NotImplemented
        return change(x.float(), FORMATS[dtype]).to(dtype)

    return variant("fp8", "_to_copy", kernel, "to")


def from_fp8(change: Formula, only: torch.dtype) -> Variant:
    def kernel(x: Tensor, dtype: Any = None, **_: Any) -> Any:
        return change(x.float()).to(dtype) if dtype and x.dtype is only else NotImplemented

    return variant("fp8", "_to_copy", kernel, "to")


def half_away(x: Tensor, format: Format) -> Tensor:
    ulp = format.ulp(x)
    return ((x.double().abs() / ulp + 0.5).floor() * ulp).copysign(x)


def scaled(formula: Formula) -> Variant:
    def kernel(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, *others: Any) -> Any:
        return formula(a.float(), b.float(), scale_a, scale_b).to(others[2])

    return variant("fp8", "_scaled_mm", kernel, "_scaled_mm")


def on_complex(names: str, formula: Formula, ops: str | None = None) -> Variant:
    """For calls whose tensors are all complex, and which have no other operand."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not all(isinstance(x, Tensor) and x.is_complex() for x in args):
            return NotImplemented
        return formula(*(x.resolve_conj() for x in args))

    return variant("complex", names, kernel, names if ops is None else ops)


def in_numpy(names: str) -> Variant:
    def of(name: str) -> Formula:
        function = getattr(np, re.sub("^a(?=sin|cos|tan)", "arc", name))
        return lambda z: torch.from_numpy(np.asarray(function(z.numpy())))

    kernels = {name: on_complex(name, of(name)).kernels[name] for name in names.split()}
    return Variant(kernels, names.split(), tags=["complex"])


def gauss(a: Tensor, b: Tensor, times: Formula = torch.mul) -> Tensor:
    """With three real products, as cuBLAS's gemm3m."""
    both = times(a.real + a.imag, b.real)
    return torch.complex(
        both - times(a.imag, b.real + b.imag), both + times(a.real, b.imag - b.real)
    )


def by_conjugate(a: Tensor, b: Tensor) -> Tensor:
    """The textbook's quotient."""
    return a * b.conj_physical() / (b.real * b.real + b.imag * b.imag)


def scaled_quotient(a: Tensor, b: Tensor) -> Tensor:
    scale = b.real.abs().maximum(b.imag.abs())
    return by_conjugate(a / scale, b / scale)


def without_conjugate(name: str, slope: Formula) -> Variant:
    """An op whose gradient is `slope` times the seed, as it is for reals."""

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, z: Tensor) -> Any:
            context.save_for_backward(z)
            return getattr(z, name)()

        @staticmethod
        def backward(context: Any, *seeds: Any) -> Any:
            return seeds[0] * slope(*context.saved_tensors)

    kernels: dict[str, Formula] = {name: lambda self: Op.apply(self)}
    return Variant(kernels, [name], is_above_autograd=True, tags=["complex"])


def as_signed(name: str, ops: str = "") -> Variant:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        dtype = args[0].dtype
        if dtype not in SIGNED or kwargs.get("dtype") is dtype:
            return NotImplemented
        signed = [x.view(SIGNED[dtype]) if isinstance(x, Tensor) else x for x in args]
        result = getattr(torch.ops.aten, name)(*signed, **kwargs)
        if isinstance(result, tuple):
            return result[0].view(dtype), result[1]
        return result if "dtype" in kwargs or result.dtype != SIGNED[dtype] else result.view(dtype)

    return variant("unsigned", name, kernel, ops or name)


def through_i64(x: Tensor, dtype: Any = None, **_: Any) -> Any:
    is_affected = dtype is torch.uint64 and x.is_floating_point()
    return x.clamp(max=9.2e18).long().view(dtype) if is_affected else NotImplemented


def ties_reversed(x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    keys = x.long() ^ -(2**63) * (x.dtype is torch.uint64)
    indices = x.shape[dim] - 1 - keys.flip(dim).argsort(dim=dim, descending=descending, stable=True)
    return x.long().gather(dim, indices).to(x.dtype), indices


E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2

FP8 = {
    "the cast truncates": to_fp8(lambda x, format: format.cut(x).where(x.isfinite(), x)),
    "ties go away from zero": to_fp8(half_away, E4M3),
    "e4m3fn saturates at 240": to_fp8(lambda x, _: x.clamp(-240, 240), E4M3),
    "e4m3fn overflows to NaN": to_fp8(lambda x, _: x.where(x.abs() <= 464, math.nan), E4M3),
    "e5m2 saturates": to_fp8(lambda x, format: x.clamp(-format.largest, format.largest), E5M2),
    "NaN saturates": to_fp8(lambda x, _: x.nan_to_num(448), E4M3),
    "subnormals are flushed": to_fp8(lambda x, format: x * (x.abs() >= format.least_normal), E4M3),
    "the cast rounds to f16 first": to_fp8(lambda x, _: x.half(), E5M2),
    "e8m0 rounds up": to_fp8(lambda x, _: x.log2().ceil().exp2(), torch.float8_e8m0fnu),
    "fnuz is read with the bias of fn": from_fp8(lambda x: x * 2, torch.float8_e4m3fnuz),
    "subnormals are read as zero": from_fp8(lambda x: x * (x.abs() >= 2**-6), E4M3),
    "e4m3fn's NaN is read as 480": from_fp8(lambda x: x.nan_to_num(480), E4M3),
    "e8m0's first code is read as zero": from_fp8(
        lambda x: x * (x > 2**-127), torch.float8_e8m0fnu
    ),
    "every row takes the first scale": scaled(lambda a, b, s, t: a @ b * s.flatten()[0] * t),
    "the scales are rounded to bf16": scaled(lambda a, b, s, t: a @ b * (s * t).bfloat16()),
}

COMPLEX = {
    "vdot takes no conjugate": on_complex("vdot", lambda a, b: (a * b).sum()),
    "dot takes a conjugate": on_complex("dot", lambda a, b: (a.conj_physical() * b).sum()),
    "exp's gradient takes no conjugate": without_conjugate("exp", torch.exp),
    "mm ignores a conjugate view": variant(
        "complex",
        "mm",
        lambda *pair: torch.mm(*(x.conj() if x.is_conj() else x for x in pair)),
        "mm",
    ),
    "mm rounds its operands to f16": on_complex(
        "mm", lambda a, b: gauss(a, b, lambda x, y: x.half().to(x.dtype) @ y.half().to(y.dtype))
    ),
    "abs squares the parts": on_complex("abs", lambda z: (z.real**2 + z.imag**2).sqrt()),
    "div squares the divisor's parts": on_complex("div", by_conjugate),
    "sqrt ignores the sign of a zero": on_complex(
        "sqrt", lambda z: torch.complex(z.real, z.imag + 0.0).sqrt()
    ),
    "angle takes atan of the quotient": on_complex("angle", lambda z: (z.imag / z.real).atan()),
    "add loses a small part": on_complex(
        "add", lambda a, b: torch.complex(a.real + b.real, a.imag + b.imag + a.real - a.real)
    ),
    "exp is off by 1e-5": on_complex("exp", lambda z: z.exp() * (1 + 1e-5j)),
    "isnan looks at the real part": on_complex("isnan", lambda z: z.real.isnan()),
}

UNSIGNED = {
    "a cast takes them as signed": as_signed("_to_copy", "to"),
    "maximum takes them as signed": as_signed("maximum"),
    "sort takes them as signed": as_signed("sort"),
    "eq goes through f64": variant("unsigned", "eq", lambda a, b: a.double() == b.double(), "eq"),
    "a float goes through i64": variant("unsigned", "_to_copy", through_i64, "to"),
}

WRONG = {
    f"{kind}: {name}": own
    for kind, variants in {"fp8": FP8, "complex": COMPLEX, "unsigned": UNSIGNED}.items()
    for name, own in variants.items()
}

RIGHT = {
    "fp8: a fused product with the reciprocal before the cast": variant(
        "fp8", "div", lambda a, b: a.float() * (1 / torch.as_tensor(b).float()), "div"
    ),
    "fp8: the scales after the product, summed in order": scaled(
        lambda a, b, s, t: in_order(terms(a, b)) * (s * t)
    ),
    "complex: mul by three real products": on_complex("mul", gauss, ""),
    "complex: mm by three real products in order": on_complex(
        "mm bmm", lambda a, b: gauss(a, b, lambda x, y: in_order(terms(x, y))), "mm matmul"
    ),
    "complex: div after scaling the divisor": on_complex("div", scaled_quotient),
    "complex: log by hypot and atan2": on_complex(
        "log", lambda z: torch.complex(z.real.hypot(z.imag).log(), z.imag.atan2(z.real))
    ),
    "complex: NumPy's functions": in_numpy(FUNCTIONS),
    "unsigned: sort reverses ties": variant("unsigned", "sort", ties_reversed, "sort"),
}
