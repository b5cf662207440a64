"""Rotary embedding, as a product of complex numbers."""

from __future__ import annotations

import numpy as np
from support import Array, like, record, run, wide
from twinsor_runner import Rejected


def rope(q: Array, k: Array, positions: Array, base: float, interleaved: bool) -> list[Array]:
    half, odd = divmod(q.shape[-1], 2)
    if odd:
        raise Rejected("the width must be even")
    rates = 1 / np.float32(base) ** (np.arange(half, dtype=np.float32) / half)
    turns = np.exp(1j * np.outer(positions.astype(np.float32), rates))
    real, imaginary = (np.s_[0::2], np.s_[1::2]) if interleaved else (np.s_[:half], np.s_[half:])

    def times(factors: Array, x: Array) -> Array:
        product, result = (x[..., real] + 1j * x[..., imaginary]) * factors, np.empty_like(x)
        result[..., real], result[..., imaginary] = product.real, product.imag
        return result

    results = [like(x, times(turns, wide(x))) for x in (q, k)]
    # The transpose of a rotation is the rotation back.
    record(results, [q, k], lambda *given: [times(turns.conj(), one) for one in given])
    return results


run("rope", "demo::rope", rope)
