"""Quantisers and their products. None calls its reference."""

from __future__ import annotations

import torch
from torch import Tensor

SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def blocks_of(x: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """And the largest size in each."""
    blocks = x.float().reshape(len(x), -1, block)
    return blocks, blocks.abs().amax(2)


def over(way: str, x: Tensor, divisor: Tensor | float) -> Tensor:
    return x * (1 / divisor) if way == "rounds" else x / divisor


def scaled(way: str, blocks: Tensor, scales: Tensor) -> Tensor:
    found = over(way, blocks, scales[..., None])
    is_kept = (scales[..., None] != 0) | (way == "divides zeros by zero")
    return found.where(is_kept, 0.0).flatten(1)


def in_bytes(way: str, codes: Tensor) -> Tensor:
    weights = [16, 1] if way == "swaps the codes of a byte" else [1, 16]
    return (codes.reshape(len(codes), -1, 2) * torch.tensor(weights)).sum(2).to(torch.uint8)


def from_bytes(codes: Tensor) -> Tensor:
    return torch.stack([codes.long() % 16, codes.long() // 16], 2).flatten(1)


def quantize_fp8(
    way: str, x: Tensor, block: int | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    (blocks, largest), limits = blocks_of(x, block or x.shape[1]), torch.finfo(dtype)
    scales = over(way, largest, limits.max)
    values = scaled(way, blocks, scales).clamp(-limits.max, limits.max)
    if way == "truncates":
        values = (values.view(torch.int32) & -(1 << 20)).view(torch.float32)
    return values.to(dtype), scales


def scaled_mm(
    way: str,
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
    block: int,
) -> Tensor:
    def scale(x: Tensor, scales: Tensor, start: int) -> Tensor:
        """That of each row, at the column `start`."""
        scales = scales.reshape(scales.shape or (1, 1))
        is_first = scales.shape[1] == 1 or way == "keeps the first scale of each row"
        own = scales[:, 0 if is_first else start // block]
        return own if len(own) in (1, len(x)) else own.repeat_interleave(block)[: len(x)]

    total, step = torch.zeros(len(a), len(b)), block // 4 if way == "rounds" else block
    for start in range(0, a.shape[1], step):
        left, right = (x[:, start : start + step].float() for x in (a, b))
        factor = scale(a, a_scales, start)[:, None] * scale(b, b_scales, start)
        total += left @ right.T * factor
    if bias is not None:
        total += bias * (factor if way == "scales the bias" else 1)
    return total.to(out_dtype)


def quantize_int4(way: str, x: Tensor, block: int) -> tuple[Tensor, Tensor]:
    blocks, largest = blocks_of(x, block)
    scales = over(way, largest, 7.0)
    values = scaled(way, blocks, scales)
    # As in ggml, a half is added before the fraction is cut off, so ties go up.
    levels = (values + 8.5).floor() if way == "rounds" else values.round() + 8
    return in_bytes(way, values.trunc() + 8 if way == "truncates" else levels), scales


def product(way: str, x: Tensor, levels: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
    """With rounded weights, or with each block's sum scaled."""
    blocks, wide = levels.float().reshape(*scales.shape, -1), x.float()
    if way == "rounds":
        total = wide @ (blocks * scales[..., None]).flatten(1).to(x.dtype).float().T
    else:
        sums = torch.einsum("...bk,nbk->...nb", wide.unflatten(-1, blocks.shape[1:]), blocks)
        total = (sums * scales).sum(-1)
    return (total if bias is None else total + bias).to(x.dtype)


def linear_int4(
    way: str, x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor | None, bias: Tensor | None
) -> Tensor:
    block, shift = x.shape[-1] // scales.shape[1], way == "takes its zeros one too high"
    middle = 8 if zeros is None else zeros.long().repeat_interleave(block, 1) + shift
    if block > 256 and way == "changes scales after 256 weights at most":
        scales = scales[:, torch.arange(x.shape[-1] // 256) % scales.shape[1]]
    return product(way, x, from_bytes(codes) - middle, scales.float(), bias)


def fp4_codes(way: str, values: Tensor) -> Tensor:
    """Ties go down, or when it rounds up, and only then does a zero lose its sign."""
    edges = SIZES[1:] if way == "truncates" else (SIZES[1:] + SIZES[:-1]) / 2
    sizes = torch.bucketize(values.abs(), edges, right=way in ("rounds", "truncates"))
    return in_bytes(way, sizes + 8 * ((values < 0) & ((sizes > 0) | (way != "rounds"))))


def fp4_levels(way: str, codes: Tensor) -> Tensor:
    sizes, own = SIZES.clamp(max=5) if way == "reads 6 as 5" else SIZES, from_bytes(codes)
    return sizes[own % 8] * (1 - 2 * (own // 8))


def quantize_mxfp4(way: str, x: Tensor) -> tuple[Tensor, Tensor]:
    blocks, largest = blocks_of(x, 32)
    bits = largest.view(torch.int32) + (1 << 22) * (way == "rounds its exponent")
    biased = ((bits >> 23) - 2).clamp(min=0)
    values = blocks.double() * 2.0 ** (127 - biased[..., None].double())
    return fp4_codes(way, values.float().flatten(1)), biased.byte().view(torch.float8_e8m0fnu)


def linear_mxfp4(way: str, x: Tensor, codes: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
    return product(way, x, fp4_levels(way, codes), scales.float(), bias)


def quantize_nvfp4(way: str, x: Tensor, tensor_scale: Tensor) -> tuple[Tensor, Tensor]:
    blocks, largest = blocks_of(x, 16)
    wanted = over(way, over(way, largest, 6.0), tensor_scale).clamp(max=448)
    scales = wanted.to(torch.float8_e4m3fn)
    used = wanted if way == "divides by the scale before it is rounded" else scales.float()
    return fp4_codes(way, scaled(way, blocks, used * tensor_scale)), scales


def linear_nvfp4(
    way: str, x: Tensor, codes: Tensor, scales: Tensor, tensor_scale: Tensor, bias: Tensor | None
) -> Tensor:
    own = scales.float()[:, :: 2 if way == "has one scale for 32" else 1]
    return product(way, x, fp4_levels(way, codes), own * tensor_scale, bias)


def scaled_mm_fp4(
    way: str,
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    alpha: float,
    out_dtype: torch.dtype,
) -> Tensor:
    total = torch.zeros(len(a), len(b))
    parts = (fp4_levels(way, x).chunk(a_scales.shape[1], 1) for x in (a, b))
    for left, right, down, across in zip(*parts, a_scales.float().T, b_scales.float().T):
        total += left @ right.T * down[:, None] * across
        total = total.bfloat16().float() if way == "sums in bf16" else total
    return (total * alpha).to(out_dtype)
