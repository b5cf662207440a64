"""The custom ops of the tests, on NumPy."""

import itertools
from pathlib import Path

import numpy as np
from twinsor_runner import serve

CALLS = itertools.count(1)


def total(x, bias, gain, dims, dtype):
    summed = x.astype(dtype or x.dtype).sum(tuple(dims)) * gain
    return summed if bias is None else summed + bias


def accumulate(x, terms):
    x += terms[0] + terms[1]


def scale(x):
    call = next(CALLS)
    if call == 2:
        Path("lib/mine/factor.py").write_text("FACTOR = 3\n")
    return x * (2 if call <= 2 else 3)


def add_(self, other):
    self += other
    return self


serve(
    "numpy",
    {
        "my::total": total,
        "my::accumulate": accumulate,
        "my::scale": scale,
        "my::cut": lambda x, sizes: [x.max(), *np.split(x, sizes[:1])],
        "my::same": lambda x: x.copy(),
        "my::shift": lambda x: x + x.dtype.type(0.25),
        "my::twice": lambda x: x + x.dtype.type(0.5),
        "my::loss": lambda a, b, reduction: {"sum": np.sum, "mean": np.mean}[reduction](abs(a - b)),
        "my::f": lambda x: x * 2,
        "add_": add_,
        "cat": lambda tensors: np.concatenate(tensors),
    },
)
