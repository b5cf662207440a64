"""A reference that computes outside PyTorch, as one op that the oracle knows only by its results.

The oracle then measures how it responds to noise in its operands, as for any op with no rule.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

Body = Callable[[list[Tensor]], list[Tensor]]

BODIES: list[Body] = []

LIBRARY = torch.library.Library("twinsor", "DEF")
LIBRARY.define("reference(Tensor[] operands) -> Tensor[]")
LIBRARY.impl("reference", lambda operands: BODIES[-1](operands), "CPU")


@contextmanager
def as_op(body: Body) -> Iterator[Body]:
    BODIES.append(body)
    try:
        yield torch.ops.twinsor.reference.default
    finally:
        BODIES.pop()
