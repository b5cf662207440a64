"""A runner that doubles the result of the op that its argument names, or else `neg`'s input."""

import sys

import numpy as np
from numpy.typing import NDArray
from twinsor_runner import serve

Array = NDArray[np.float32]


def result(op: str, value: Array) -> Array:
    return value * 2 if op == sys.argv[1] else value


def neg(self: Array) -> Array:
    negated = -self
    self[...] = result("input", self)
    return negated


serve(
    "doubling",
    {
        "exp": lambda self: result("exp", np.exp(self)),
        "t": lambda self: result("t", self.T),
        "neg": neg,
    },
)
