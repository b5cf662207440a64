"""Fills the memory that a kernel is about to get, so that what it never writes cannot be right."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch

from ._tensors import SYMBOLIC

# The byte for each call in turn. The first makes NaN or -1, which are right for some results.
POISONS = (0xFF, 0x7B)

# glibc then fills each block that it hands out with the complement of the value's low byte. Unlike
# PyTorch's own filling, this changes no choice of algorithm, and reaches NumPy and C++ too.
M_PERTURB = -6
MALLOPT = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)

# glibc keeps blocks up to this size at hand, and does not fill those.
SMALL = 1 << 10

# The blocks of each size that are filled and freed, which a caching allocator hands out next.
BLOCKS = 3


@contextmanager
def poisoned(
    byte: int, sizes: Collection[int], devices: Collection[torch.device]
) -> Iterator[None]:
    """`sizes` has the bytes of the outputs."""
    for device in devices:
        own = [size for size in sizes if size <= SMALL or device.type != "cpu"]
        own = own * BLOCKS if device.type not in SYMBOLIC else []
        blocks = [torch.full([size], byte, dtype=torch.uint8, device=device) for size in own]
        del blocks
    MALLOPT(M_PERTURB, 0x100 | (byte ^ 0xFF))
    try:
        yield
    finally:
        before = os.environ.get("MALLOC_PERTURB_", "")
        MALLOPT(M_PERTURB, int(before) if before.isdecimal() else 0)
