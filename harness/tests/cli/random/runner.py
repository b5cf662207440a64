"""NumPy's generator and `out`, with the fault that FAULT names."""

import os

import numpy as np
from twinsor_runner import serve

FAULT = os.environ.get("FAULT")
RANDOM = np.random.default_rng()


def dropout(input, p, train):
    kept = RANDOM.random(input.shape) >= (1 if FAULT == "zeros" else p)
    return input * kept * np.float32(1 if FAULT == "unscaled" else 1 / (1 - p))


def uniform_(self, from_, to):
    self[...] = from_ + (to - from_) * RANDOM.integers(2**20, size=self.shape) / 2**20
    if FAULT == "end":
        self[-1, -1] = to
    return self


def exp(self, out):
    if FAULT == "gaps":
        out.base[...] = 0
    return np.exp(self, out=out)


OPS = {"dropout": dropout, "uniform_": uniform_, "exp.out": exp, "neg": lambda self: -self}
serve("numpy", OPS)
