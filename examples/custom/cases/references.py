"""What the kernels are meant to compute, in plain PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def rope(
    q: Tensor, k: Tensor, positions: Tensor, base: float, *, interleaved: bool
) -> tuple[Tensor, Tensor]:
    """Turns each pair of features of [batch, heads, tokens, width] by an angle of its own."""
    width = q.shape[-1]
    if width % 2:
        raise ValueError("features are turned in pairs")
    angles = positions[:, None] * base ** (torch.arange(0, width, 2) / -width)

    def turn(x: Tensor) -> Tensor:
        a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        pair = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
        return (torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)).to(
            x.dtype
        )

    return turn(q), turn(k)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    position: int,
    scale: float | None,
) -> Tensor:
    """Stores the new tokens from `position` on. Each then attends to itself and all before it."""
    end = position + q.shape[-2]
    if end > k_cache.shape[-2]:
        raise ValueError("the cache is full")
    k_cache[..., position:end, :] = k
    v_cache[..., position:end, :] = v
    is_seen = torch.arange(end) <= torch.arange(position, end)[:, None]
    keys, values = k_cache[..., :end, :], v_cache[..., :end, :]
    return scaled_dot_product_attention(q, keys, values, is_seen, scale=scale)
