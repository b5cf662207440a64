"""Causal attention that stores its keys and values in a cache."""

from __future__ import annotations

import numpy as np
from support import Array, like, record, run, wide
from twinsor_runner import Rejected


def attend(
    q: Array, k: Array, v: Array, k_cache: Array, v_cache: Array, position: int, scale: float | None
) -> Array:
    tokens, width = q.shape[-2:]
    if position + tokens > k_cache.shape[-2]:
        raise Rejected("the cache is full")
    new, used = np.s_[..., position : position + tokens, :], np.s_[..., : position + tokens, :]
    k_cache[new] = k
    v_cache[new] = v
    factor = width**-0.5 if scale is None else scale
    queries, keys, values = wide(q), wide(k_cache[used]), wide(v_cache[used])
    scores = queries @ keys.swapaxes(-1, -2) * factor
    scores[..., ~np.tri(tokens, position + tokens, position, bool)] = -np.inf
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    y = like(q, weights @ values)

    def backward(dy: Array, dk_cache: Array, dv_cache: Array) -> list[Array]:
        dweights = dy @ values.swapaxes(-1, -2)
        dscores = weights * (dweights - (dweights * weights).sum(-1, keepdims=True)) * factor
        dk_cache[used] += dscores.swapaxes(-1, -2) @ queries
        dv_cache[used] += weights.swapaxes(-1, -2) @ dy
        dk, dv = dk_cache[new].copy(), dv_cache[new].copy()
        # What was there before is overwritten.
        dk_cache[new] = dv_cache[new] = 0
        return [dscores @ keys, dk, dv, dk_cache, dv_cache]

    record([y, k_cache, v_cache], [q, k, v, k_cache, v_cache], backward)
    return y


run("attention", "demo::attend", attend)
