"""A small runner on NumPy, with the faults that its arguments name."""

import os
import signal
import sys
import time

import numpy as np
from twinsor_runner import Rejected, serve

FAULTS = sys.argv[1:]
# The names of all inputs so far. One comes twice only in a later program.
uploaded = []


def tanh(self):
    right = np.tanh(self)
    if "value" in FAULTS:
        return np.where(self > 0.5, right * np.float32(1.01), right)
    if "flushes" in FAULTS:
        right = np.where(abs(right) < 2**-126, np.float32(0), right)
    if "zeroes" in FAULTS:
        return np.where((self > 2) & (self.size > 2), np.float32(0), right)
    if "grows" in FAULTS:
        return right * np.float32(1 + 0.57 * (self.size / 64) ** 3)
    return right


def neg(self):
    if "crash" in FAULTS and (self > 100).any():
        os.kill(os.getpid(), signal.SIGSEGV)
    if "error" in FAULTS and self.size > 2:
        raise KeyError(f"no kernel for {self.shape}")
    if "other_error" in FAULTS and self.size <= 2:
        raise KeyError("too few")
    if "hang" in FAULTS and self.size > 1:
        time.sleep(60)
    return -self + np.float32("stale" in FAULTS and len(uploaded) > len(set(uploaded)))


def relu(self):
    return np.fmax(self, 0) if "nan" in FAULTS else np.maximum(self, 0)


def total(self, dim=None, keepdim=False):
    if "tail" in FAULTS:
        self = self[..., :256] if self.ndim else self
    axes = tuple(dim) if dim and self.ndim else None
    return np.sum(self, axes, np.float64, keepdims=keepdim).astype(np.float32)


def mm(self, mat2):
    if self.shape[1] != len(mat2) and "lenient" not in FAULTS:
        raise Rejected("the shapes differ")
    inner = min(self.shape[1], len(mat2), 2 if "inner" in FAULTS else len(mat2))
    return self[:, :inner] @ mat2[:inner]


def upload(input):
    uploaded.append(input.name)
    view = input.view()
    if "dense" in FAULTS:
        return np.lib.stride_tricks.as_strided(view, strides=np.empty(view.shape, "f4").strides)
    return view.ravel("K").reshape(view.shape) if "strides" in FAULTS else view


OPS = {
    "abs": lambda self: np.abs(self) * np.float32(np.nan if "invalid" in FAULTS else 1),
    "mm": mm,
    "mul.Tensor": lambda self, other: self * other,
    "my::scaled": lambda x, by: tanh(x) * np.float32(by),
    "neg": neg,
    "relu": relu,
    "reshape": lambda self, shape: self.reshape(shape),
    "sum": total,
    "tanh": tanh,
}

np.seterr(all="ignore")
serve("planted", {} if "nothing" in FAULTS else OPS, dtypes=["f32"], upload=upload)
