"""A runner on the Python SDK with every dtype. $FAULT names what it gets wrong."""

import os

import numpy as np
from twinsor_runner import FP8, from_fp8, serve, to_fp8

FAULT = os.environ.get("FAULT")
E4M3 = "float8_e4m3fn"


def to(self, dtype):
    self = from_fp8(self) if self.dtype.names else self
    if not dtype.names:
        return self.astype(dtype)
    codes = to_fp8(self, dtype.names[0])
    if FAULT == "truncates":
        return (codes.view("u1") - (abs(from_fp8(codes)) > abs(self))).view(dtype)
    return codes


def mul(self, other):
    product = self * other
    if FAULT == "conjugates":
        return product.conj()
    return product ^ (product >> 63) if FAULT == "last bit" else product


def quantize(x):
    return np.array([int(code) for code in FAULT.split()], "u1").view(FP8[E4M3])


serve(
    "numpy",
    {"to": to, "mul": mul, "fft_rfft": lambda self: np.fft.rfft(self), "my::quantize": quantize},
    dtypes=["f32", "u64", "complex64", "complex128", *FP8],
)
