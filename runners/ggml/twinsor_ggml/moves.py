"""Views, and ops that only move elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, Literal

from twinsor_shared.arguments import expanded_shape, flattened_shape, narrowed

from .tensor import (
    AXES,
    Tensor,
    broadcast,
    call,
    cast,
    copy,
    dense,
    download,
    need,
    repeated,
    reshaped,
    strided,
)


def permute(self: Tensor, dims: list[int]) -> Tensor:
    order, last = [self.axis(dim) for dim in dims], self.ndim - 1
    need(sorted(order) == list(range(self.ndim)), "a meaning for this permutation")
    if order == sorted(order):
        return self
    # ggml takes the place that each axis goes to.
    places = [last - order.index(last - axis) for axis in range(self.ndim)]
    return call("permute", self, *places, *range(self.ndim, AXES))


def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
    order, first, second = list(range(self.ndim)), self.axis(dim0), self.axis(dim1)
    order[first], order[second] = second, first
    return permute(self, order)


def t(self: Tensor) -> Tensor:
    need(self.ndim == 2, "`t` of other than a matrix")
    return call("transpose", self)


def reshape(self: Tensor, shape: list[int]) -> Tensor:
    known = -math.prod(shape)
    if shape.count(-1) == 1 and known > 0:
        shape = [self.size // known if length == -1 else length for length in shape]
    return reshaped(self, shape)


def flatten(self: Tensor, start_dim: int, end_dim: int) -> Tensor:
    return reshaped(self, flattened_shape(self, start_dim, end_dim))


def unsqueeze(self: Tensor, dim: int) -> Tensor:
    at = replace(self, ndim=self.ndim + 1).axis(dim)
    return reshaped(self, (*self.shape[:at], 1, *self.shape[at:]))


def slice_(self: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    need(step > 0, "steps that are not positive")
    axis, shape, strides = self.axis(dim), list(self.shape), list(self.strides)
    taken = range(shape[axis])[start:end:step]
    offset = taken.start * strides[axis]
    shape[axis], strides[axis] = len(taken), strides[axis] * step
    return strided(self, shape, strides, offset)


def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
    return slice_(self, dim, *narrowed(self, dim, start, length), 1)


def select(self: Tensor, dim: int, index: int) -> Tensor:
    axis, shape, strides = self.axis(dim), list(self.shape), list(self.strides)
    length, step = shape.pop(axis), strides.pop(axis)
    need(-length <= index < length, "a check of indices")
    return strided(self, shape, strides, index % length * step)


def expand(self: Tensor, size: list[int]) -> Tensor:
    shape = tuple(expanded_shape(self, size))
    need(broadcast(self.shape, shape) == shape, "a meaning for this expansion")
    return repeated(self, shape)


def repeat(self: Tensor, repeats: list[int]) -> Tensor:
    need(len(repeats) >= self.ndim and min(repeats, default=0) >= 0, "a meaning for these repeats")
    own = (1,) * (len(repeats) - self.ndim) + self.shape
    return repeated(self, [length * count for length, count in zip(own, repeats)])


def cat(tensors: list[Tensor], dim: int) -> Tensor:
    need(len({(each.dtype, each.ndim) for each in tensors}) == 1, "a cat of mixed dtypes or ranks")
    axis = tensors[0].ndim - 1 - tensors[0].axis(dim)
    return reduce(lambda a, b: call("concat", a, b, axis), tensors)


def roll(self: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    if not dims and len(shifts) == 1:
        return reshaped(roll(reshaped(self, [self.size]), shifts, [0]), self.shape)
    need(len(shifts) == len(dims) > 0 and self.size > 0, "a meaning for these shifts")
    moves = [0] * AXES
    for shift, dim in zip(shifts, dims):
        at = self.ndim - 1 - self.axis(dim)
        # It takes less than a whole turn, either way.
        moves[at] = int(math.fmod(moves[at] + shift, self.shape[dim]))
    return call("roll", self, *moves)


def triangle(kinds: dict[int, int]) -> Callable[[Tensor, int], Tensor]:
    """`kinds` has the `ggml_tri_type` for each diagonal."""

    def op(self: Tensor, diagonal: int) -> Tensor:
        need(self.ndim >= 2 and diagonal in kinds, "this triangle")
        return call("tri", self, kinds[diagonal])

    return op


def pad(
    self: Tensor,
    pad: list[int],
    mode: Literal["constant", "circular", "reflect"] = "constant",
    value: float | None = None,
) -> Tensor:
    axes, is_odd = divmod(len(pad), 2)
    need(not is_odd and axes <= self.ndim and min(pad, default=0) >= 0, "such padding")
    need(not value, "padding with other than zeros")
    if mode != "constant":
        fits = all(each <= self.shape[-1 - at // 2] for at, each in enumerate(pad))
        need(0 < axes < self.ndim <= axes + 2 and fits and self.size > 0, "such padding")
    if mode == "reflect":
        need(axes == 1, "reflection along several axes")
        return call("pad_reflect_1d", self, *pad)
    name = "pad_ext" if mode == "constant" else "pad_ext_circular"
    return call(name, self, *pad, *[0] * (2 * AXES - len(pad)))


def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    need(weight.ndim == 2 and indices.dtype in ("i32", "i64"), "a lookup with such operands")
    values = download(indices)
    need(bool(((values >= 0) & (values < weight.shape[0])).all()), "a check of indices")
    rows = call("get_rows", weight, reshaped(indices, [indices.size]))
    rows = cast(rows, weight.dtype) if rows.dtype == "f32" else rows
    return reshaped(rows, (*indices.shape, weight.shape[1]))


def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
    need(index.ndim == 1, "a lookup with such operands")
    first, *rest = (x := transpose(self, dim, 0)).shape
    rows = embedding(reshaped(x, (first, math.prod(rest))), index)
    return transpose(reshaped(rows, (index.size, *rest)), dim, 0)


OPS: dict[str, Callable[..., Any]] = {
    **{op.__name__: op for op in (permute, transpose, t, reshape, flatten, unsqueeze)},
    **{op.__name__: op for op in (select, expand, repeat, cat, roll, pad, embedding, index_select)},
    "slice": slice_,
    "narrow": narrow,
    "clone": lambda self: copy(self),
    "contiguous": lambda self: dense(self),
    "stack": lambda tensors, dim: cat([unsqueeze(each, dim) for each in tensors], dim),
    "triu": triangle({0: 0, 1: 1}),
    "tril": triangle({0: 2, -1: 3}),
    "constant_pad_nd": pad,
    "reflection_pad1d": lambda self, padding: pad(self, padding, "reflect"),
}
