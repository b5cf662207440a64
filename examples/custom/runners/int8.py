"""A linear layer on int8 weights. It scales the sums, where the reference scales the weights."""

from __future__ import annotations

import numpy as np
from support import Array, like, record, run, wide


def int8_linear(x: Array, weight: Array, scale: Array, bias: Array | None) -> Array:
    rows, whole = wide(x).reshape(-1, x.shape[-1]), weight.astype(np.float32)
    sums = rows @ whole.T
    y = like(x, sums * scale + (0 if bias is None else bias)).reshape(*x.shape[:-1], -1)

    def backward(dy: Array) -> list[Array]:
        dy = dy.reshape(sums.shape)
        return [((dy * scale) @ whole).reshape(x.shape), (dy * sums).sum(0), dy.sum(0)]

    record([y], [x, scale] if bias is None else [x, scale, bias], backward)
    return y


run("int8", "demo::int8_linear", int8_linear)
