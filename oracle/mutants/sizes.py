"""Fast paths with a fault, which only calls of some size, dtype and layout reach."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .kernels import Formula, Variant

aten = torch.ops.aten

ATTENTION = "scaled_dot_product_attention"


def gated(op: str, gate: Callable[..., Any], fault: Formula, tags: str = "") -> Variant:
    """`gate` takes the op's arguments in order, and `fault` the right kernel before them."""

    def kernel(**named: Any) -> Any:
        def right(**changes: Any) -> Any:
            return getattr(aten, op)(**{**named, **changes})

        args = list(named.values())
        is_plain = "out" not in named and isinstance(args[0], Tensor) and args[0].dim()
        return fault(right, *args) if is_plain and gate(*args) else NotImplemented

    return Variant({op: kernel}, [op], is_above_autograd=True, tags=tags.split())


def is_half(x: Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def before(x: Tensor, end: int, dim: int = -1, value: float = 0.0) -> Tensor:
    """With `value` from `end` on."""
    return x.index_fill(dim, torch.arange(end, x.shape[dim]), value)


def whole(length: int, block: int) -> int:
    return length // block * block


def all_past(size: int, a: Tensor, b: Tensor) -> bool:
    return min(a.dim(), b.dim()) > 1 and min(*a.shape[-2:], *b.shape[-2:]) > size


def tiles_in_turns(right: Formula, q: Tensor, k: Tensor, *_: Any) -> Any:
    """From the third tile of 128 on, a query also sees the first key after its own."""
    seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool)
    late = torch.arange(q.shape[-2]).unsqueeze(1) >= 256
    return right(attn_mask=seen.tril(1).where(late, seen.tril()), is_causal=False)


def heads_in_turns(right: Formula, q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Any:
    times = [1, q.shape[1] // k.shape[1], 1, 1]
    return right(key=k.repeat(times), value=v.repeat(times))


def with_dense_batch(x: Tensor) -> Tensor:
    """What a kernel reads that takes the heads for the next axis in memory after the batch."""
    return x.transpose(1, 2).reshape(x.shape)


def few_of_each_block(right: Formula, x: Tensor, k: int, dim: int, largest: bool, *_: Any) -> Any:
    """Each block of 1,024 hands on only its best 8."""
    worst = -torch.inf if largest else torch.inf
    parts = [
        torch.full_like(part, worst).scatter(dim, *reversed(part.topk(8, dim, largest)))
        for part in x.split(1024, dim)
    ]
    return right(self=torch.cat(parts, dim))


def first_part_stands_for_all(right: Formula, x: Tensor, shape: Any, w: Any, eps: Any) -> Any:
    scale = (x[..., :4096].float().square().mean(-1, True) + (eps or 0)).rsqrt()
    return (x * scale * (1 if w is None else w)).to(x.dtype)


def flushed_between(low: float, high: float, value: Formula) -> Formula:
    return lambda right, x, *_: torch.where((x.abs() > low) & (x.abs() < high), value(x), right())


def is_f32(x: Tensor, *_: Any) -> bool:
    return x.dtype == torch.float32


WRONG = {
    "short attention reads permuted heads as dense": gated(
        ATTENTION,
        lambda q, k, v, *_: (
            q.dim() == 4
            and q.shape[0] > 1
            and q.shape[2] <= 8
            and q.shape[3] == 64
            and all(x.transpose(1, 2).is_contiguous() for x in (q, k, v))
        ),
        lambda right, q, k, *_: right(key=with_dense_batch(k)),
    ),
    "decoding from 1,024 keys takes the key heads in turns": gated(
        ATTENTION,
        lambda q, k, *_: q.dim() == 4 and q.shape[2:] == (1, 128) and k.shape[2] >= 1024,
        heads_in_turns,
    ),
    "decoding in halves loses the last split of the keys": gated(
        ATTENTION,
        lambda q, k, v, mask, *_: (
            is_half(q) and q.shape[-2] == 1 and k.shape[-2] > 512 and mask is None
        ),
        lambda right, q, k, v, *_: right(
            key=k[..., : whole(k.shape[-2], 512), :], value=v[..., : whole(k.shape[-2], 512), :]
        ),
    ),
    "causal attention in halves leaks a key past 256 queries": gated(
        ATTENTION,
        lambda q, k, v, mask, dropout, causal, *_: is_half(q) and causal and q.shape[-2] > 256,
        tiles_in_turns,
    ),
    "attention pads heads of 80 or 96 to 128, and scales for that": gated(
        ATTENTION,
        lambda q, *_: is_half(q) and q.shape[-1] in (80, 96),
        lambda right, *_: right(scale=128**-0.5),
    ),
    "topk keeps 8 of each block of 1,024": gated(
        "topk",
        lambda x, k, *_: x.shape == (4096,) and k <= 32,
        few_of_each_block,
    ),
    "matmul past 256 in every axis loses its last terms": gated(
        "matmul",
        lambda a, b: all_past(256, a, b),
        lambda right, a, b: right(self=before(a, whole(a.shape[-1], 32))),
    ),
    "batched matmul of halves in whole tiles ignores a transposed operand": gated(
        "matmul",
        lambda a, b: (
            is_half(a) and a.dim() == 3 and b.shape[-2:] == (128, 128) and b.stride(-1) != 1
        ),
        lambda right, a, b: right(other=b.mT),
    ),
    "split-K adds the bias in each split": gated(
        "linear",
        lambda x, w, b: b is not None and is_half(x) and x.shape[-1] >= 8192,
        lambda right, x, w, b: right() + b,
    ),
    "a bias in halves repeats its first tile of 128": gated(
        "linear",
        lambda x, w, b: b is not None and is_half(x) and x.dim() == 3 and all_past(128, x, w),
        lambda right, x, w, b: right(bias=b[torch.arange(len(b)) % 128]),
    ),
    "a large f32 product rounds its operands to bf16": gated(
        "matmul",
        lambda a, b: is_f32(a) and all_past(511, a, b),
        lambda right, a, b: right(self=a.bfloat16().float(), other=b.bfloat16().float()),
    ),
    "channels-last convolution of halves loses the channels after its blocks of 64": gated(
        "conv2d",
        lambda x, w, *_: is_half(x) and x.dim() == 4 and x.stride(1) == 1 and w.shape[1] > 64,
        lambda right, x, w, *_: right(weight=before(w, whole(w.shape[1], 64), 1)),
    ),
    "pointwise convolution of 128 channels with a stride starts one pixel late": gated(
        "conv2d",
        lambda x, w, b, stride, *_: w.shape[1] >= 128 and w.shape[2:] == (1, 1) and stride[0] > 1,
        lambda right, x, *_: right(input=x.roll(-1, -1)),
    ),
    "rms_norm takes its mean from the first 4,096": gated(
        "rms_norm",
        lambda x, shape, *_: is_half(x) and len(shape) == 1 and shape[0] > 4096,
        first_part_stands_for_all,
    ),
    "layer_norm past 8,192 repeats its first weights": gated(
        "layer_norm",
        lambda x, shape, w, *_: w is not None and is_half(x) and shape[-1] > 8192,
        lambda right, x, shape, w, *_: right(weight=w[torch.arange(len(w)) % 8192]),
    ),
    "cross-entropy stops at 65,536 classes": gated(
        "cross_entropy_loss",
        lambda x, *_: is_half(x) and x.shape[-1] > 65536,
        lambda right, x, *_: right(self=before(x, 65536, value=-30.0)),
    ),
    "embedding keeps its ids in 16 bits": gated(
        "embedding", lambda w, *_: len(w) > 65536, lambda right, w, i, *_: right(indices=i % 65536)
    ),
    "tanh is NaN between 1e3 and 1e9": gated(
        "tanh", is_f32, flushed_between(1e3, 1e9, lambda x: x * torch.nan)
    ),
    "log1p takes the logarithm alone from 1e4 on": gated(
        "log1p", is_f32, flushed_between(1e4, 1e6, lambda x: x.log())
    ),
    "round goes through an i32": gated(
        "round", is_f32, flushed_between(2.0**31, 2.0**40, lambda x: x.sign() * 2.0**31)
    ),
    "index_select has 32-bit offsets": gated(
        "index_select",
        lambda x, *_: x.numel() > 1 << 31,
        lambda right, x, dim, i: right(index=i * x.stride(dim) % (1 << 31) // x.stride(dim)),
        tags="huge",
    ),
}
