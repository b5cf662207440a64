"""The dtypes that cases have, and their floating-point formats.

`twinsor_import` is unpacked alone and links to this file, so it imports nothing of ours.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# For the dtypes of replays: the integer of the same size, and the bits of the exponent in it.
BITS = {torch.float64: (torch.int64, 0x7FF0 << 48), torch.float32: (torch.int32, 0x7F80 << 16)}


@dataclass(frozen=True)
class Format:
    """Its methods take tensors of f64, or of f32 if that holds the format, and return the same."""

    digits: int
    least_normal: float
    largest: float
    dtype: torch.dtype | None = None

    @staticmethod
    def of(dtype: torch.dtype, digits: int) -> Format:
        limits = torch.finfo(dtype)
        return Format(digits, limits.smallest_normal, limits.max, dtype)

    @property
    def eps(self) -> float:
        return 2.0 ** (1 - self.digits)

    @property
    def least(self) -> float:
        return self.least_normal * self.eps

    @property
    def is_narrow(self) -> bool:
        return self.digits < F32.digits

    @property
    def sigma(self) -> float:
        """The root mean square of a rounding's relative error, over a few powers of two."""
        return 0.22 * self.eps

    def covers(self, other: Format) -> bool:
        """Whether it holds all that `other` does."""
        return (
            self.digits >= other.digits
            and self.least <= other.least < other.largest <= self.largest
        )

    def ulp(self, values: Tensor) -> Tensor:
        integer, exponent = BITS[values.dtype]
        power = (values.view(integer) & exponent).view(values.dtype)
        largest_power = 2.0 ** (math.frexp(self.largest)[1] - 1)
        return power.clamp_(self.least_normal, largest_power).mul_(self.eps)

    def round(self, values: Tensor) -> Tensor:
        """To nearest in one step. PyTorch's casts from f64 to a half take two."""
        if not self.is_narrow or (self.dtype and values.dtype == torch.float32):
            return values.to(self.dtype).to(values.dtype)
        ulp = self.ulp(values)
        rounded = (values / ulp).round_().mul_(ulp)
        if self.dtype and is_fp8(self.dtype):
            # Each has its own way with what is too large, and with signs.
            return rounded.to(self.dtype).to(values.dtype)
        return torch.where(rounded.abs() > self.largest, rounded * math.inf, rounded)

    def cut(self, values: Tensor, is_outward: bool = False) -> Tensor:
        """To the neighbour that is nearer to zero, or to the other one."""
        ulp = self.ulp(values)
        steps = (values / ulp).abs_()
        return (steps.ceil_() if is_outward else steps.floor_()).mul_(ulp).copysign_(values)

    def holds(self, values: Tensor) -> Tensor:
        own = values.to(self.dtype).to(values.dtype) if self.dtype else self.round(values)
        return values == own


F64 = Format.of(torch.float64, 53)
F32 = Format.of(torch.float32, 24)
F16 = Format.of(torch.float16, 11)
BF16 = Format.of(torch.bfloat16, 8)
TF32 = Format(11, F32.least_normal, math.ldexp(2 - F16.eps, 127))

FP8_DIGITS = {
    "float8_e4m3fn": 4,
    "float8_e5m2": 3,
    "float8_e4m3fnuz": 4,
    "float8_e5m2fnuz": 3,
    "float8_e8m0fnu": 1,
}

# Each dtype's name in cases and on the pipe, PyTorch's, and its format if it is a real float.
TABLE: list[tuple[str, torch.dtype, Format | None]] = [
    ("f64", torch.float64, F64),
    ("f32", torch.float32, F32),
    ("f16", torch.float16, F16),
    ("bf16", torch.bfloat16, BF16),
    ("i64", torch.int64, None),
    ("i32", torch.int32, None),
    ("i16", torch.int16, None),
    ("i8", torch.int8, None),
    ("u8", torch.uint8, None),
    ("bool", torch.bool, None),
    ("complex64", torch.complex64, None),
    ("complex128", torch.complex128, None),
    # An older PyTorch lacks some of the rest.
    *((f"u{n}", own, None) for n in (16, 32, 64) if (own := getattr(torch, f"uint{n}", None))),
    *(
        (name, own, Format.of(own, digits))
        for name, digits in FP8_DIGITS.items()
        if (own := getattr(torch, name, None))
    ),
]
DTYPES = {name: dtype for name, dtype, _ in TABLE}
DTYPE_NAMES = {dtype: name for name, dtype, _ in TABLE}
FORMATS = {dtype: format for _, dtype, format in TABLE if format}


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def is_half(dtype: torch.dtype) -> bool:
    return dtype in FORMATS and dtype.itemsize == 2


def is_fp8(dtype: torch.dtype) -> bool:
    return dtype in FORMATS and dtype.itemsize == 1


def is_complex(value: Any) -> bool:
    return isinstance(value, complex) or (isinstance(value, Tensor) and value.is_complex())


def parts(value: Any) -> Any:
    """A complex tensor as pairs of reals; anything else as it is."""
    if isinstance(value, Tensor) and value.is_complex():
        return torch.view_as_real(value.resolve_conj())
    return value


def like(value: Tensor, reals: Tensor) -> Tensor:
    """Undoes `parts`."""
    return torch.view_as_complex(reals.contiguous()) if value.is_complex() else reals


def for_parts(value: Tensor, each: Any) -> Any:
    """What is given for each element of `value`, so that it broadcasts to its `parts`."""
    return each[..., None] if value.is_complex() and isinstance(each, Tensor) else each


def finite(values: Tensor) -> Tensor:
    """With zero for NaN and the infinities."""
    return values.nan_to_num(0.0, 0.0, 0.0)


def same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def largest(values: Tensor) -> float:
    """The largest size, which is NaN if any is."""
    low, high = map(float, values.aminmax()) if values.numel() else (0.0, 0.0)
    return math.nan if math.isnan(low) else max(-low, high)


def is_finite(values: Tensor) -> bool:
    """In one pass, with no mask."""
    return math.isfinite(largest(values))


def widen(value: Any, real: torch.dtype = torch.float64) -> Any:
    """A tensor or a dtype of floats in the precision of a replay; anything else as it is."""
    dtype = value.dtype if isinstance(value, Tensor) else value
    if not isinstance(dtype, torch.dtype) or not (dtype.is_floating_point or dtype.is_complex):
        return value
    wide = torch.complex128 if dtype.is_complex else real
    return value.to(wide) if isinstance(value, Tensor) else wide


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
