"""Rotary embedding, norms, attention, routing and the loss. None calls its reference."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from twinsor_runner import Rejected

# The keys of one tile, and of one partition whose result is merged with the others'.
TILE, PARTITION = 64, 512

# The tokens and the classes that the loss takes at once.
TOKENS, CLASSES = 64, 4096


def working(way: str, x: Tensor, like: Tensor) -> Tensor:
    return x.to(like.dtype) if way == "rounds" else x.float()


def rope(
    way: str, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool, offset: int
) -> Tensor:
    pairs = cos.shape[-1]
    if offset + 2 * pairs > x.shape[-1]:
        raise Rejected("the tables are too wide")
    interleaved &= way != "pairs halves when interleaved"
    rows = positions.long() % 65536 if way == "keeps positions in 16 bits" else positions.long()
    cos, sin, y = (working(way, own, x) for own in (cos[rows, None], sin[rows, None], x))
    first = offset + torch.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    a, b, y = y[..., first], y[..., second], y.clone()
    y[..., first], y[..., second] = a * cos - b * sin, a * sin + b * cos
    return y.to(x.dtype)


def rope_in_place(
    way: str, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool, offset: int
) -> None:
    if way == "steps from head to head by the turned width":
        shape, strides = [*x.shape[:2], 2 * cos.shape[-1]], [x.stride(0), 2 * cos.shape[-1], 1]
        x, offset = x.as_strided(shape, strides, int(x.storage_offset()) + offset), 0
    x.copy_(rope(way, x, cos, sin, positions, interleaved, offset))


def add_rms_norm(
    way: str, x: Tensor, residual: Tensor, weight: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    total = working(way, x.float() + residual.float(), x).float()
    squares = total.to(x.dtype).square() if way == "squares in the operand's dtype" else total**2
    mean = squares.float().sum(-1, True) * (1 / x.shape[-1])
    root = mean.sqrt() + eps if way == "adds eps after the root" else (mean + eps).sqrt()
    return (working(way, total / root, x) * weight).to(x.dtype), total.to(x.dtype)


def swiglu(way: str, gate: Tensor, up: Tensor) -> Tensor:
    slope = 1.702 if way == "gates by gelu's sigmoid" else 1.0
    wide = gate.float()
    return (working(way, wide * (slope * wide).sigmoid(), gate) * up).to(gate.dtype)


def partial_result(
    way: str, q: Tensor, k: Tensor, v: Tensor, is_seen: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The running maximum, sum and weighted values after all tiles. `q` is scaled."""
    top = torch.full((*q.shape[:-1], 1), -1e30)
    total, values = torch.zeros_like(top), torch.zeros(q.shape)
    for keys, own, seen in zip(k.split(TILE, -2), v.split(TILE, -2), is_seen.split(TILE, -1)):
        scores = (q @ keys.float().mT).masked_fill(~seen, -math.inf)
        before, top = top, top.maximum(scores.detach().amax(-1, True))
        weights, shrink = (scores - top).exp(), (before - top).exp()
        total = total * shrink + weights.sum(-1, True)
        values = values * shrink + working(way, weights, v).float() @ own.float()
    return top, total, values


def attend(
    way: str, q: Tensor, k: Tensor, v: Tensor, length: int, window: int | None, scale: float | None
) -> Tensor:
    """Only the first `length` keys are tokens."""
    queries, heads = q.shape[-2], torch.arange(q.shape[-3]) // (q.shape[-3] // k.shape[-3])
    first = 0 if way == "aligns its mask top left" else length - queries
    if window and queries == 1 and way == "has one key too many in a decoding window":
        window += 1
    own, key = first + torch.arange(queries)[:, None], torch.arange(k.shape[-2])
    is_seen = (key <= own) & (key > own - (window or length))
    scaled = working(way, q.float() * (scale or q.shape[-1] ** -0.5), q).float()
    splits = [x[..., heads, :, :].split(PARTITION, -2) for x in (k, v)]
    parts = [
        partial_result(way, scaled, *own) for own in zip(*splits, is_seen.split(PARTITION, -1))
    ]
    tops, totals, values = map(torch.stack, zip(*parts))
    shares = (tops - tops.amax(0)).exp()
    if way == "forgets to rescale between partitions":
        shares = shares.sign()
    return ((values * shares).sum(0) / (totals * shares).sum(0)).to(q.dtype)


def attention(
    way: str, q: Tensor, k: Tensor, v: Tensor, window: int | None, scale: float | None
) -> Tensor:
    return attend(way, q, k, v, k.shape[-2], window, scale)


def paged_attention(
    way: str,
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    lengths: Tensor,
    window: int | None,
    scale: float | None,
) -> Tensor:
    slots, results = k_cache.shape[1], []
    for own, pages, length in zip(q, block_table.long(), lengths.tolist()):
        pages = pages[: -(-length // slots)]
        pages = pages.sort().values if way == "takes the pages in order" else pages
        freed = max(0, length - own.shape[1] + 1 - (window or length)) // slots
        k, v = (cache[pages[freed:]].flatten(0, 1).transpose(0, 1) for cache in (k_cache, v_cache))
        length -= freed * slots
        if way != "weighs unused slots by zero":
            k, v = k[:, :length], v[:, :length]
        results.append(attend(way, own, k, v, length, window, scale))
    return torch.stack(results)


def topk_routing(
    way: str, logits: Tensor, k: int, scoring: str, renormalize: bool
) -> tuple[Tensor, Tensor]:
    """One expert after another. Of equal scores it takes the first, or when it rounds the last."""
    x = logits.float()
    scores = (x - x.logsumexp(-1, True)).exp() if scoring == "softmax" else 1 / (1 + (-x).exp())
    left, picks = scores.detach().clone(), []
    for _ in range(k):
        best = x.shape[1] - 1 - left.flip(1).argmax(1) if way == "rounds" else left.argmax(1)
        if way == "repeats an expert among NaN":
            best = best.masked_fill(scores.isnan().all(1), 0)
        picks.append(best)
        left.scatter_(1, best[:, None], 0.0 if way == "marks a taken expert with zero" else -1.0)
    ids = torch.stack(picks, 1)
    weights = scores.gather(1, ids)
    return weights * (1 / weights.sum(1, True)) if renormalize else weights, ids.int()


def linear_cross_entropy(
    way: str,
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    counts, losses = target != ignore_index, []
    wide, shift = weight.float(), torch.zeros(len(weight)) if bias is None else bias.float()
    seen = 65536 if way == "stops at 65,536 classes" else len(weight)
    for rows, own in zip(x.float().split(TOKENS), (target * counts).split(TOKENS)):
        logits = working(way, rows @ wide.T + shift, x).float()
        parts = torch.stack([part.logsumexp(1) for part in logits[:, :seen].split(CLASSES, 1)])
        losses.append(parts.logsumexp(0) - logits.gather(1, own[:, None])[:, 0])
    each = torch.cat(losses) * counts
    if reduction != "mean":
        return each if reduction == "none" else each.sum()
    if way == "averages the means of its chunks":
        chunks = zip(each.split(TOKENS), counts.split(TOKENS))
        return torch.stack([own.sum() / count.sum() for own, count in chunks]).mean()
    return each.sum() / counts.sum()
