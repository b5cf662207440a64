"""Causal flash attention in f16. The bug lets each tile's last query see the next key."""

from functools import partial

import pytest
import torch
import twinsor

triton = pytest.importorskip("triton")
tl = triton.language

TILE = 64


@triton.jit
def attend(
    q,
    k,
    v,
    out,
    scale,
    LENGTH: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
    LEAK: tl.constexpr,
):
    queries = tl.program_id(0) * TILE + tl.arange(0, TILE)
    head = tl.program_id(1) * LENGTH * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = tl.load(q + head + queries[:, None] * WIDTH)
    last = queries + tl.where(queries % TILE == TILE - 1, LEAK, 0)
    top = tl.full([TILE], -float("inf"), tl.float32)
    total, sums = tl.zeros([TILE], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, LENGTH, TILE):
        keys = start + tl.arange(0, TILE)
        scores = tl.dot(own, tl.trans(tl.load(k + head + keys[:, None] * WIDTH))) * scale
        scores = tl.where(keys[None, :] <= last[:, None], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + head + keys[:, None] * WIDTH)
        sums = sums * decay[:, None] + tl.dot(weights.to(values.dtype), values)
        total, top = total * decay + tl.sum(weights, 1), new_top
    tl.store(out + head + queries[:, None] * WIDTH, (sums / total[:, None]).to(own.dtype))


def flash_attention(q, k, v, leak=0):
    q, k, v = (own.contiguous() for own in (q, k, v))
    out, (batch, heads, length, width) = torch.empty_like(q), q.shape
    assert length % TILE == 0
    attend[(length // TILE, batch * heads)](q, k, v, out, width**-0.5, length, width, TILE, leak)
    return out


def reference(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def inputs(device):
    return tuple(torch.randn(1, 2, 256, 64, device=device, dtype=torch.float16) for _ in "qkv")


def test_flash_attention(device):
    twinsor.check(flash_attention, reference, inputs(device))


def test_flash_attention_that_leaks_a_key(device):
    with pytest.raises(twinsor.Mismatch) as caught:
        twinsor.check(partial(flash_attention, leak=1), reference, inputs(device))
    _, _, query, _ = caught.value.report.differences[0]["worst"]["index"]
    assert query % TILE == TILE - 1
