"""A product of fp8 matrices with a scale for each row and block of 128 terms. The bug rounds the
scales to bf16."""

from functools import partial

import pytest
import torch
import twinsor

triton = pytest.importorskip("triton")
tl = triton.language

BLOCK, TILE = 128, 32


@triton.jit
def multiply(
    a,
    a_scales,
    b,
    b_scales,
    out,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    sums = tl.zeros([TILE, TILE], tl.float32)
    for block in range(K // BLOCK):
        terms = block * BLOCK + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * K + terms[None, :])
        right = tl.load(b + columns[None, :] * K + terms[:, None])
        left_scale = tl.load(a_scales + rows * (K // BLOCK) + block)
        right_scale = tl.load(b_scales + columns * (K // BLOCK) + block)
        sums += tl.dot(left, right) * left_scale[:, None] * right_scale[None, :]
    tl.store(out + rows[:, None] * N + columns[None, :], sums)


def fp8_matmul(a, a_scales, b, b_scales, scales_dtype=torch.float32):
    a_scales, b_scales = (own.to(scales_dtype).float() for own in (a_scales, b_scales))
    (m, k), n = a.shape, len(b)
    out = torch.empty(m, n, device=a.device)
    multiply[(m // TILE, n // TILE)](a, a_scales, b, b_scales, out, n, k, BLOCK, TILE)
    return out


def reference(a, a_scales, b, b_scales):
    def dequantised(codes, scales):
        return codes.float() * scales.repeat_interleave(BLOCK, -1)

    return dequantised(a, a_scales) @ dequantised(b, b_scales).T


def quantised(x):
    blocks = x.unflatten(-1, (-1, BLOCK))
    scales = blocks.abs().amax(-1) / 448
    return (blocks / scales[..., None]).flatten(-2).to(torch.float8_e4m3fn), scales


def inputs(device):
    return tuple(own for _ in "ab" for own in quantised(torch.randn(64, 512, device=device)))


def arithmetic(device):
    """The interpreter adds in f32. The matrix units of Hopper and Ada keep fewer bits."""
    return {"accumulate": "hopper-fp8"} if device == "cuda" else {}


def test_fp8_matmul(device):
    twinsor.check(fp8_matmul, reference, inputs(device), **arithmetic(device))


def test_fp8_matmul_with_scales_in_bf16(device):
    wrong = partial(fp8_matmul, scales_dtype=torch.bfloat16)
    with pytest.raises(twinsor.Mismatch, match="result"):
        twinsor.check(wrong, reference, inputs(device), **arithmetic(device))
