"""A reference that computes outside PyTorch, as one op that the oracle knows only by its results.

The oracle then measures how it responds to noise in its operands, as for any op with no rule.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

Body = Callable[[list[Tensor]], list[Tensor]]

BODIES: list[Body] = []


@cache
def library() -> torch.library.Library:
    own = torch.library.Library("twinsor", "DEF")
    own.define("reference(Tensor[] operands) -> Tensor[]")
    own.impl("reference", lambda operands: BODIES[-1](operands), "CPU")
    return own


@contextmanager
def as_op(body: Body) -> Iterator[Body]:
    library()
    BODIES.append(body)
    try:
        yield torch.ops.twinsor.reference.default
    finally:
        BODIES.pop()
