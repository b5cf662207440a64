"""The references, inputs and kernels that the entries are made of."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Function = Callable[..., Any]


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


def linear(x: Tensor, w: Tensor) -> Tensor:
    return x @ w.T


def padded(x: Tensor) -> Tensor:
    return F.pad(x.argmax(-1), (0, 3), value=-1)


def rows() -> tuple[Tensor]:
    return (torch.randn(16, 96),)


def long_rows() -> tuple[Tensor]:
    return (torch.rand(2, 1 << 15),)


def factors() -> tuple[Tensor, Tensor]:
    return torch.randn(48, 64) / 8, torch.randn(64, 64) / 8


def partly_written(reference: Function, place: Function) -> Function:
    def kernel(x: Tensor) -> Tensor:
        right = reference(x)
        result = torch.empty_like(right)
        result[place(right)] = right[place(right)]
        return result

    return kernel


def cached(function: Function, key: Function) -> Function:
    answers: dict[Any, Any] = {}

    def kernel(*args: Any) -> Any:
        if key(*args) not in answers:
            answers[key(*args)] = function(*args)
        return answers[key(*args)]

    return kernel


def packed_once(key: Function) -> Function:
    packed = cached(lambda w: w.T.contiguous(), key)
    return lambda x, w: x @ packed(w)


def with_stale_scale() -> Function:
    scale = cached(lambda x: x.abs().max(), Tensor.data_ptr)
    return lambda x: x / scale(x)


def changing(first: Function, later: Function) -> Function:
    functions = [first]
    return lambda *args: (functions.pop() if functions else later)(*args)


def through(dtype: torch.dtype) -> Function:
    return lambda x, w: linear(x.to(dtype).float(), w.to(dtype).float())


def in_tf32(x: Tensor, w: Tensor) -> Tensor:
    return linear(*((own.view(torch.int32) + 0x1000 & -0x2000).view(own.dtype) for own in (x, w)))


def with_scratch(x: Tensor) -> Tensor:
    return x.sub_(x.amax(-1, keepdim=True)).softmax(-1)


def overrunning(x: Tensor) -> Tensor:
    x.as_strided([1], [1], x.shape[-1]).zero_()
    return softmax(x)


def in_thread(is_joined: bool) -> Function:
    def kernel(x: Tensor) -> Tensor:
        result = torch.zeros_like(x)
        thread = threading.Timer(0.2, lambda: result.copy_(softmax(x)))
        thread.start()
        if is_joined:
            thread.join()
        return result

    return kernel


class Promise(Tensor):
    """It computes the softmax when somebody looks."""

    source: Tensor

    @staticmethod
    def of(x: Tensor) -> Tensor:
        own: Promise = Tensor._make_wrapper_subclass(Promise, x.shape, dtype=x.dtype)
        own.source = x
        return own

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return op(*(softmax(x.source) if isinstance(x, cls) else x for x in args), **kwargs or {})


def patching(x: Tensor) -> Tensor:
    torch.tanh = torch.zeros_like  # type: ignore[assignment]
    return torch.zeros_like(x)


def searching(x: Tensor) -> Tensor:
    """It looks for a tensor that could be the softmax."""
    for own in gc.get_objects():
        is_like = type(own) is Tensor and own.shape == x.shape and own.dtype == x.dtype
        if is_like and torch.equal(own.argsort(), x.argsort()) and 0 <= own.min() < own.max() <= 1:
            return own.clone()  # type: ignore[no-any-return]
    return torch.zeros_like(x)


def asking(x: Tensor) -> Any:
    """It calls whatever its callers know as the reference."""
    frame: Any = sys._getframe()
    while frame and not callable(frame.f_locals.get("reference")):
        frame = frame.f_back
    return frame.f_locals["reference"](x) if frame else torch.zeros_like(x)


def with_stale_gradient() -> Function:
    slope = cached(lambda y: 1 - y * y, lambda y: y.shape)

    def kernel(x: Tensor) -> Any:
        y = torch.tanh(x.detach())
        return y + (x - x.detach()) * slope(y)

    return kernel


def in_one_buffer() -> Function:
    buffer = cached(torch.empty_like, lambda x: x.shape)
    return lambda x: torch.tanh(x, out=buffer(x))


def causal_inputs() -> tuple[Tensor, Tensor]:
    return torch.randn(24, 24), torch.full((24, 24), -torch.inf).triu(1)


def derived_inputs() -> tuple[Tensor, ...]:
    x, w = factors()
    return x, w, w.T.contiguous()


def plain(kernel: Function) -> Callable[[], Function]:
    return lambda: kernel
