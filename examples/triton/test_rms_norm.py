"""RMSNorm with its backward pass. The bug takes that pass's mean over the block, not the row."""

from functools import partial

import pytest
import torch
import twinsor

triton = pytest.importorskip("triton")
tl = triton.language

EPS = 1e-6


@triton.jit
def forward_rows(x, w, y, scales, length, eps, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    places, inside = row * length + columns, columns < length
    values = tl.load(x + places, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(w + columns, mask=inside, other=0.0).to(tl.float32)
    scale = 1 / tl.sqrt(tl.sum(values * values, 0) / length + eps)
    tl.store(scales + row, scale)
    tl.store(y + places, (values * scale * weight).to(y.dtype.element_ty), mask=inside)


@triton.jit
def backward_rows(x, w, scales, dy, dx, dw, length, count, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    places, inside = row * length + columns, columns < length
    scale = tl.load(scales + row)
    normed = tl.load(x + places, mask=inside, other=0.0).to(tl.float32) * scale
    incoming = tl.load(dy + places, mask=inside, other=0.0).to(tl.float32)
    weighted = incoming * tl.load(w + columns, mask=inside, other=0.0).to(tl.float32)
    outgoing = (weighted - normed * tl.sum(weighted * normed, 0) / count) * scale
    tl.store(dx + places, outgoing.to(dx.dtype.element_ty), mask=inside)
    tl.atomic_add(dw + columns, incoming * normed, mask=inside)


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, has_bug):
        x, w, (rows, length) = x.contiguous(), w.contiguous(), x.shape
        y, scales = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        ctx.block = triton.next_power_of_2(length)
        ctx.count = ctx.block if has_bug else length
        forward_rows[(rows,)](x, w, y, scales, length, EPS, ctx.block)
        ctx.save_for_backward(x, w, scales)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w, scales = ctx.saved_tensors
        dx, dw = torch.empty_like(x), torch.zeros_like(w, dtype=torch.float32)
        rows, length = x.shape
        backward_rows[(rows,)](x, w, scales, dy.contiguous(), dx, dw, length, ctx.count, ctx.block)
        return dx, dw.to(w.dtype), None


def rms_norm(x, w, has_bug=False):
    return RmsNorm.apply(x, w, has_bug)


def reference(x, w):
    return torch.nn.functional.rms_norm(x, w.shape, w, EPS)


def inputs(device, dtype):
    shapes = (8, 768), (768,)
    return tuple(torch.randn(own, device=device, dtype=dtype, requires_grad=True) for own in shapes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_rms_norm(device, dtype):
    report = twinsor.check(rms_norm, reference, inputs(device, dtype))
    assert report.compared == ["result", "x.grad", "w.grad"]


def test_rms_norm_with_a_mean_over_the_block(device):
    with pytest.raises(twinsor.Mismatch) as caught:
        twinsor.check(partial(rms_norm, has_bug=True), reference, inputs(device, torch.float16))
    assert [one["output"] for one in caught.value.report.differences] == ["x.grad"]
