"""Times `twinsor.check`, and prints the seconds as JSON. bench_harness.py runs it."""

from __future__ import annotations

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def softmax(x: Tensor) -> Tensor:
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def flash(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """With its weights rounded, so that it does not give PyTorch's own bits."""
    weights = softmax(q.float() @ k.float().mT / 8).bfloat16()
    return (weights.float() @ v.float()).bfloat16()


def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.mT / 8).softmax(-1) @ v


def heads() -> tuple[Tensor, ...]:
    return tuple(torch.randn(4, 512, 64).bfloat16() for _ in "qkv")


def rows() -> tuple[Tensor, ...]:
    return (torch.randn(16, 64),)


# The kernel, the reference, the inputs, and how often each is timed.
CHECKS: dict[str, tuple[Any, Any, Callable[[], tuple[Tensor, ...]], int]] = {
    "exp": (lambda x: torch.exp2(x * 1.4426950408889634), torch.exp, rows, 50),
    "softmax": (softmax, lambda x: x.softmax(-1), rows, 20),
    "attention": (flash, F.scaled_dot_product_attention, heads, 5),
    "attention's formula": (flash, formula, heads, 3),
}


def medians(name: str) -> dict[str, float]:
    import twinsor

    kernel, reference, inputs, rounds = CHECKS[name]

    def peer(args: tuple[Tensor, ...]) -> None:
        torch.testing.assert_close(kernel(*args), reference(*args), rtol=0.1, atol=0.1)

    def once(args: tuple[Tensor, ...]) -> list[float]:
        ours = [timed(lambda: twinsor.check(kernel, reference, args)) for _ in range(2)]
        return [*ours, timed(lambda: peer(args))]

    times = [once(inputs()) for _ in range(1 + rounds)][1:]
    return dict(zip(["new", "warm", "peer"], map(statistics.median, zip(*times))))


if __name__ == "__main__":
    torch.manual_seed(0)
    seconds = timed(lambda: __import__("twinsor"))
    print(json.dumps({"import": seconds, "checks": {name: medians(name) for name in CHECKS}}))
