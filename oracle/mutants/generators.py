"""Variants of the ops that draw random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .kernels import Variant

# Another algorithm than PyTorch's.
PHILOX = np.random.Generator(np.random.Philox(0))

# From the number of draws to that many in [0, 1).
Source = Callable[[int], Tensor]


def sound(count: int) -> Tensor:
    return torch.from_numpy(PHILOX.random(count))


def periodic(period: int) -> Source:
    return lambda count: sound(period)[torch.arange(count) % period]


def in_pairs(count: int) -> Tensor:
    return sound(count)[torch.arange(count) // 2]


def reseeded(count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(7).random(count))


def like(x: Tensor, source: Source = sound) -> Tensor:
    return source(x.numel()).view(x.shape)


def dropout(
    mask: Callable[[Tensor, float], Tensor] = lambda x, p: like(x) >= p,
    scale: Callable[[float], float] = lambda p: 1 / (1 - p),
    backward: Callable[[Tensor, Tensor], Tensor] | None = None,
    op: str = "dropout",
) -> Variant:
    """`backward` gives what the gradient is multiplied by, from the mask and from a new one."""

    def kernel(input: Tensor, p: float, train: bool) -> Any:
        if not train or p in (0, 1):
            return NotImplemented
        x = input.to(torch.promote_types(input.dtype, torch.float32))
        kept = mask(x, p).to(x.dtype) * scale(p)
        if backward is None:
            return (x * kept).to(input.dtype)
        linear = x * backward(kept, mask(x, p).to(x.dtype) * scale(p))
        return ((x * kept).detach() + (linear - linear.detach())).to(input.dtype)

    return Variant({op: kernel}, [op], is_above_autograd=True)


def without_the_tail(x: Tensor, p: float) -> Tensor:
    mask = like(x) >= p
    mask[..., x.shape[-1] // 8 * 8 :] = True
    return mask


def filling(name: str, values: Callable[..., Tensor]) -> Variant:
    """An in-place op. `values` takes its arguments."""
    return Variant({name: lambda x, *args, **_: x.copy_(values(x, *args))}, [name], goes_first=True)


def making(name: str, values: Callable[..., Tensor], dtype: Any = torch.float32) -> Variant:
    """A factory. `values` takes its positional arguments."""

    def kernel(*args: Any, **options: Any) -> Any:
        if "out" in options:
            return NotImplemented
        return values(*args).to(options.get("dtype") or dtype)

    return Variant({name: kernel}, [name])


def uniform(x: Tensor, low: float = 0, high: float = 1, source: Source = sound) -> Tensor:
    values = (low + (high - low) * like(x, source)).to(x.dtype)
    return values.masked_fill(values.double() >= high, low)


def on_a_copy(x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return uniform(x, low, high) if x.is_contiguous() else x


def through_the_span(x: Tensor, low: float = 0, high: float = 1, **_: Any) -> Tensor:
    reach = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    span = x.as_strided([reach if x.numel() else 0], [1])
    span.copy_(uniform(span, low, high))
    return x


def rand(source: Source) -> Variant:
    def kernel(size: Any, dtype: Any = None, **_: Any) -> Tensor:
        return uniform(torch.empty(size, dtype=dtype), source=source)

    return Variant({"rand": kernel}, ["rand"])


def quantile(shares: Tensor) -> Tensor:
    return math.sqrt(2) * (2 * shares - 1).erfinv()


def normal(size: Any) -> Tensor:
    return quantile(sound(math.prod(size))).view(size)


def one_sided_box_muller(size: Any) -> Tensor:
    """Both of a pair take the cosine."""
    return quantile(in_pairs(math.prod(size))).view(size)


def integers(draw: Callable[[int, int, Tensor], Tensor]) -> Variant:
    def values(*args: Any) -> Tensor:
        low, (high, size) = args[0] if len(args) == 3 else 0, args[-2:]
        return draw(low, high, sound(math.prod(size)).view(size))

    return making("randint", values, torch.int64)


def local_shuffle(n: int) -> Tensor:
    return (torch.arange(n) + 256 * sound(n)).argsort()


def multinomial(change: Callable[[Tensor], Tensor], always_replaces: bool = False) -> Variant:
    def kernel(weights: Tensor, count: int, replacement: bool = False, **_: Any) -> Tensor:
        own = change(weights.double())
        if replacement or always_replaces:
            edges = own.cumsum(-1) / own.sum(-1, keepdim=True)
            points = like(torch.empty(*own.shape[:-1], count))
            return torch.searchsorted(edges.contiguous(), points, right=True)
        gumbel = -(-like(own).log()).log()
        return (own.log() + gumbel).topk(count).indices

    return Variant({"multinomial": kernel}, ["multinomial"])


WRONG = {
    "random: dropout zeroes everything": dropout(lambda x, p: like(x) < 0),
    "random: dropout keeps everything": dropout(lambda x, p: like(x) >= 0),
    "random: dropout keeps p": dropout(lambda x, p: like(x) < p),
    "random: dropout drops a tenth too many": dropout(lambda x, p: like(x) >= 1.1 * p),
    "random: dropout does not scale": dropout(scale=lambda p: 1),
    "random: dropout scales by 1 + p": dropout(scale=lambda p: 1 + p),
    "random: dropout draws again for the gradient": dropout(backward=lambda _, new: new),
    "random: dropout's gradient is not scaled": dropout(backward=lambda kept, _: kept.sign()),
    "random: dropout has one mask for all rows": dropout(
        lambda x, p: like(x, periodic(x.shape[-1])) >= p
    ),
    "random: dropout repeats after 4,096": dropout(lambda x, p: like(x, periodic(4096)) >= p),
    "random: dropout has one draw for two": dropout(lambda x, p: like(x, in_pairs) >= p),
    "random: dropout has one mask for every call": dropout(lambda x, p: like(x, reseeded) >= p),
    "random: dropout keeps each row's tail": dropout(without_the_tail),
    "random: feature dropout drops elements": dropout(op="feature_dropout"),
    "random: uniform_ writes to a copy of a view": filling("uniform_", on_a_copy),
    "random: uniform_ fills the gaps": Variant({"uniform_": through_the_span}, ["uniform_"]),
    "random: uniform_ takes its end for a width": filling(
        "uniform_", lambda x, low=0, high=1: uniform(x, low, low + high)
    ),
    "random: rand rounds up to 1 in halves": making(
        "rand", lambda size: sound(math.prod(size)).view(size)
    ),
    "random: rand starts anew in every call": rand(reseeded),
    "random: rand repeats after 1,000": rand(periodic(1000)),
    "random: randn is 5% too wide": making("randn", lambda size: 1.05 * normal(size)),
    "random: randn is cut at 3": making("randn", lambda size: normal(size).clamp(-3, 3)),
    "random: randn gives each value twice": making("randn", one_sided_box_muller),
    "random: normal_ takes a variance": filling(
        "normal_", lambda x, mean=0, std=1: mean + std**0.5 * normal(x.shape)
    ),
    "random: exponential_ takes a mean": filling(
        "exponential_", lambda x, rate=1: -like(x).log() * rate
    ),
    "random: bernoulli_ goes by its first probability": filling(
        "bernoulli_", lambda x, p=0.5: like(x) < torch.as_tensor(p).flatten()[0]
    ),
    "random: randint includes its end": integers(lambda a, b, u: a + (u * (b - a + 1)).long()),
    "random: randint misses its last value": integers(lambda a, b, u: a + (u * (b - a - 1)).long()),
    "random: randint has only 31 bits": integers(
        lambda a, b, u: a + (u * min(b - a, 2**31)).long()
    ),
    "random: randperm repeats values": making(
        "randperm", lambda n: (sound(n) * n).long(), torch.int64
    ),
    "random: randperm shuffles only nearby": making("randperm", local_shuffle, torch.int64),
    "random: multinomial ignores the weights": multinomial(lambda weights: weights.sign()),
    "random: multinomial takes logits": multinomial(lambda weights: weights.exp()),
    "random: multinomial always replaces": multinomial(lambda weights: weights, True),
}

RIGHT = {
    "random: dropout with Philox": dropout(),
    "random: dropout with 16-bit draws": dropout(
        lambda x, p: (like(x) * 65536).floor() >= round(p * 65536)
    ),
    "random: rand with Philox": rand(sound),
    "random: uniform_ with Philox": filling("uniform_", uniform),
    "random: randn by the inverse distribution function": making("randn", normal),
    "random: randint by scaling": integers(lambda a, b, u: a + (u * (b - a)).long()),
    "random: randperm by sorting": making("randperm", lambda n: sound(n).argsort(), torch.int64),
    "random: multinomial by Gumbel's trick": multinomial(lambda weights: weights),
}
