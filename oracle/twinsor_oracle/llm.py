"""The references of the `llm::` ops, in plain PyTorch. Their schemas are in the harness's llm.toml.

Each rounds to a half wherever common kernels do, and a kernel may leave out any of those
roundings. `twinsor shrink` copies this file into its scripts, so it imports nothing of ours.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

# The magnitudes of e2m1, by code. The fourth bit is the sign.
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)

MX_BLOCK, NV_BLOCK = 32, 16


def rope(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor,
    interleaved: bool = False,
    offset: int = 0,
) -> Tensor:
    end = offset + 2 * cos.shape[-1]
    if offset < 0 or end > x.shape[-1]:
        raise ValueError(f"columns {offset} to {end} are not within a head of {x.shape[-1]}")
    cos, sin = (table[positions].unsqueeze(-2).to(x.dtype) for table in (cos, sin))
    part = x[..., offset:end]
    a, b = (part[..., 0::2], part[..., 1::2]) if interleaved else part.chunk(2, -1)
    pair = [a * cos - b * sin, b * cos + a * sin]
    turned = torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)
    return torch.cat([x[..., :offset], turned, x[..., end:]], -1)


def rope_(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor,
    interleaved: bool = False,
    offset: int = 0,
) -> None:
    x.copy_(rope(x, cos, sin, positions, interleaved, offset))


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6
) -> tuple[Tensor, Tensor]:
    total = x + residual
    return functional.rms_norm(total, [x.shape[-1]], weight, eps), total


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def attention(
    q: Tensor, k: Tensor, v: Tensor, window: int | None = None, scale: float | None = None
) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    if queries > keys:
        raise ValueError(f"{queries} queries cannot be the last of {keys} tokens")
    if window is not None and window < 1:
        raise ValueError("a window holds at least the query's own token")
    age = torch.arange(keys - queries, keys).unsqueeze(1) - torch.arange(keys)
    is_seen = (age >= 0) & (age < (window or keys))
    return functional.scaled_dot_product_attention(q, k, v, is_seen, scale=scale, enable_gqa=True)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    lengths: Tensor,
    window: int | None = None,
    scale: float | None = None,
) -> Tensor:
    slots, results = k_cache.shape[1], []
    for own, pages, length in zip(q, block_table, lengths.tolist()):
        if length > len(pages) * slots:
            raise ValueError(f"{length} tokens do not fit in {len(pages)} pages of {slots}")
        # What has left every query's window is never read, so its pages may have been freed.
        start = max(0, length - own.shape[1] + 1 - (window or length))
        tokens = torch.arange(start, length)
        places = pages[tokens // slots], tokens % slots
        k, v = (cache[places].transpose(0, 1) for cache in (k_cache, v_cache))
        results.append(attention(own, k, v, window, scale))
    return torch.stack(results)


def topk_routing(
    logits: Tensor, k: int, scoring: str = "softmax", renormalize: bool = False
) -> tuple[Tensor, Tensor]:
    if scoring not in ("softmax", "sigmoid"):
        raise ValueError(f"`scoring` is softmax or sigmoid, not {scoring}")
    scores = logits.float().softmax(-1) if scoring == "softmax" else logits.float().sigmoid()
    weights, ids = scores.topk(k)
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights, ids.int()


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    logits = functional.linear(x, weight, bias).float()
    return functional.cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


def in_blocks(x: Tensor, block: int) -> Tensor:
    if block < 1 or x.shape[-1] % block:
        raise ValueError(f"{x.shape[-1]} columns are not whole blocks of {block}")
    return torch.unflatten(x.float(), -1, (-1, block))


def divided(blocks: Tensor, scales: Tensor) -> Tensor:
    """A block whose scale is zero gives zeros."""
    scales = scales.unsqueeze(-1)
    return (blocks / scales.masked_fill(scales == 0, torch.inf)).flatten(-2)


def quantize_fp8(
    x: Tensor, block: int | None = None, dtype: torch.dtype = torch.float8_e4m3fn
) -> tuple[Tensor, Tensor]:
    blocks, most = in_blocks(x, block or x.shape[-1]), torch.finfo(dtype).max
    scales = blocks.abs().amax(-1) / most
    return divided(blocks, scales).clamp(-most, most).to(dtype), scales


def for_each(scales: Tensor, axis: int, length: int, block: int) -> Tensor:
    """Along `axis`, there is one scale for all, one for each element, or one for each block."""
    if scales.shape[axis] in (1, length):
        return scales
    if scales.shape[axis] != -(-length // block):
        raise ValueError(f"{scales.shape[axis]} scales do not fit {length} in blocks of {block}")
    return scales.index_select(axis, torch.arange(length) // block)


def scaled_mm(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    block: int = 128,
) -> Tensor:
    def rows(x: Tensor, scales: Tensor) -> Tensor:
        return for_each(torch.atleast_2d(scales), 0, len(x), block)

    a_scales, b_scales = rows(a, a_scales), rows(b, b_scales)
    count = max(a_scales.shape[1], b_scales.shape[1])
    if count not in (1, -(-a.shape[1] // block)):
        raise ValueError(f"{count} scales do not fit {a.shape[1]} columns in blocks of {block}")
    # The codes are multiplied as they are, which tells the budget that matrix units may take them.
    parts = (x.float().split(block if count > 1 else max(x.shape[1], 1), 1) for x in (a, b))
    scales = (own.expand(-1, count).split(1, 1) for own in (a_scales, b_scales))
    terms = [left @ right.T * down * across.T for left, right, down, across in zip(*parts, *scales)]
    total: Tensor = sum(terms[1:], terms[0])
    return (total if bias is None else total + bias).to(out_dtype)


def packed(codes: Tensor) -> Tensor:
    """The even column goes in the low four bits."""
    return codes[..., 0::2] | codes[..., 1::2] << 4


def unpacked(codes: Tensor) -> Tensor:
    return torch.stack([codes & 15, codes >> 4], -1).flatten(-2)


def quantize_int4(x: Tensor, block: int = 128) -> tuple[Tensor, Tensor]:
    blocks = in_blocks(x, block)
    scales = blocks.abs().amax(-1) / 7
    return packed((divided(blocks, scales).round().clamp(-7, 7) + 8).to(torch.uint8)), scales


def linear_int4(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    levels = unpacked(codes).unflatten(-1, (scales.shape[-1], -1)).float()
    levels = levels - (8 if zeros is None else zeros.unsqueeze(-1))
    return with_weight(x, (levels * scales.unsqueeze(-1)).flatten(-2), bias)


def with_weight(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A kernel may round a dequantised weight to the dtype of `x`, or scale its sums instead."""
    return functional.linear(x, weight.to(x.dtype), bias)


def to_e2m1(x: Tensor) -> Tensor:
    """To nearest, ties to the even code. What is too large becomes 6."""
    size = x.abs()
    steps = torch.where(size < 2, size * 2, torch.where(size < 4, size + 2, size / 2 + 4))
    return packed(steps.round().clamp(max=7).to(torch.uint8) | x.signbit().to(torch.uint8) << 3)


def from_e2m1(codes: Tensor, scales: Tensor, block: int) -> Tensor:
    table = torch.tensor([*E2M1, *(-size for size in E2M1)], dtype=torch.float32)
    blocks = in_blocks(table[unpacked(codes).long()], block)
    if blocks.shape[:-1] != scales.shape:
        raise ValueError(f"the scales must have the shape {list(blocks.shape[:-1])}")
    return (blocks * scales.float().unsqueeze(-1)).flatten(-2)


def quantize_mxfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """As the Open Compute Project has it: a block's largest power of two becomes 4."""
    blocks = in_blocks(x, MX_BLOCK)
    largest = blocks.abs().amax(-1).clamp(min=2.0**-125)
    biased = (largest.frexp().exponent + (127 - 3)).to(torch.uint8)
    scales = biased.view(torch.float8_e8m0fnu)
    return to_e2m1(divided(blocks, scales.float())), scales


def linear_mxfp4(x: Tensor, codes: Tensor, scales: Tensor, bias: Tensor | None = None) -> Tensor:
    return with_weight(x, from_e2m1(codes, scales, MX_BLOCK), bias)


def quantize_nvfp4(x: Tensor, tensor_scale: Tensor) -> tuple[Tensor, Tensor]:
    blocks, dtype = in_blocks(x, NV_BLOCK), torch.float8_e4m3fn
    scales = (blocks.abs().amax(-1) / 6 / tensor_scale).clamp(max=torch.finfo(dtype).max).to(dtype)
    return to_e2m1(divided(blocks, scales.float() * tensor_scale)), scales


def linear_nvfp4(
    x: Tensor, codes: Tensor, scales: Tensor, tensor_scale: Tensor, bias: Tensor | None = None
) -> Tensor:
    return with_weight(x, from_e2m1(codes, scales, NV_BLOCK) * tensor_scale, bias)


def scaled_mm_fp4(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    alpha: float = 1.0,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    block = NV_BLOCK if a_scales.dtype == torch.float8_e4m3fn else MX_BLOCK
    product = from_e2m1(a, a_scales, block) @ from_e2m1(b, b_scales, block).T
    return (product * alpha).to(out_dtype)
