"""Variants of the overloads that write to `out`, and of in-place ones on views."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .kernels import Variant

# Stores a result in its `out`.
Store = Callable[[Tensor, Tensor], object]


def storing(names: str, store: Store, ops: str = "") -> Variant:
    """Computes as PyTorch does, and leaves the writing to `store`."""

    def kernel(name: str) -> Callable[..., Any]:
        def run(*args: Any, out: Any = None, **kwargs: Any) -> Any:
            if out is None:
                return NotImplemented
            store(out, getattr(torch.ops.aten, name)(*args, **kwargs).to(out.dtype))
            return out

        return run

    kernels = {name: kernel(name) for name in names.split()}
    return Variant(kernels, (ops or names).split(), goes_first=True)


def dense(out: Tensor, count: int) -> Tensor:
    """The storage from where `out` starts, as far as there is any."""
    room = out.untyped_storage().nbytes() // out.element_size() - int(out.storage_offset())
    return out.as_strided([min(count, room)], [1])


def ignoring_strides(out: Tensor, result: Tensor) -> None:
    dense(out, out.numel()).copy_(result.flatten())


def clearing_the_span(out: Tensor, result: Tensor) -> None:
    """As a kernel does that starts with a memset."""
    reach = sum((size - 1) * stride for size, stride in zip(out.shape, out.stride()))
    dense(out, reach + 1 if out.numel() else 0).zero_()
    out.copy_(result)


def rounding_up_to_a_vector(out: Tensor, result: Tensor) -> None:
    if out.is_contiguous():
        dense(out, -(-out.numel() // 4) * 4).zero_()
    out.copy_(result)


def ignoring_the_offset(out: Tensor, result: Tensor) -> None:
    out.as_strided(out.shape, out.stride(), 0).copy_(result)


def only_if_contiguous(out: Tensor, result: Tensor) -> None:
    out.contiguous().copy_(result)


def scaling_the_old(out: Tensor, result: Tensor) -> None:
    """As BLAS would with a beta of 0 that it multiplied by."""
    out.copy_(result + 0 * out)


def accumulating(out: Tensor, result: Tensor) -> None:
    out.add_(result)


def filling_the_span(x: Tensor, value: Any) -> Tensor:
    clearing_the_span(x, torch.full_like(x, 0).fill_(value))
    return x


def wide_product(a: Tensor, b: Tensor, out: Any = None) -> Any:
    return NotImplemented if out is None else out.copy_(a.double() @ b.double())


WRONG = {
    "out: addmv ignores its stride": storing("addmv", ignoring_strides),
    "out: addmv clears the gaps": storing("addmv", clearing_the_span),
    "out: mm ignores its strides": storing("mm", ignoring_strides),
    "out: mm lets an old NaN through": storing("mm", scaling_the_old),
    "out: bmm adds to what is there": storing("bmm", accumulating),
    "out: sum clears the gaps": storing("sum", clearing_the_span),
    "out: exp writes a whole last vector": storing("exp", rounding_up_to_a_vector),
    "out: cat ignores its offset": storing("cat", ignoring_the_offset),
    "out: index_select writes to a copy of a view": storing("index_select", only_if_contiguous),
    "out: cumsum ignores its strides": storing("cumsum", ignoring_strides),
    "in place: fill_ clears the gaps": Variant({"fill_": filling_the_span}, ["fill_"]),
}

RIGHT = {"out: mm in f64, then copied": Variant({"mm": wide_product}, ["mm"])}
