"""Views, joins and indexing in a library that follows NumPy's names. `xp` is its module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

from .arguments import (
    Ops,
    Tensor,
    axis_of,
    choose,
    chunk_length,
    default_dtype,
    expanded_shape,
    factory_ops,
    flattened_shape,
    is_number,
    narrowed,
    pad_pairs,
    piece_lengths,
    require,
    unit_axes,
)
from .numpy_math import function

Key = tuple[Any, ...]
PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def along(x: Tensor, dim: int, index: Any) -> Key:
    """The subscript that applies `index` to one axis."""
    return (slice(None),) * axis_of(x, dim) + (index,)


def subscript(indices: list[Tensor]) -> Key:
    return tuple(slice(None) if index is None else index for index in indices)


def shape_ops(xp: Any, dtypes: Mapping[str, Any], pad_modes: Mapping[str, str]) -> Ops:
    def t(self: Tensor) -> Tensor:
        require(self.ndim <= 2, "no transpose that is for matrices alone")
        return self.T

    def split(self: Tensor, split_size: int | list[int], dim: int) -> Tensor:
        return xp.split(self, list(accumulate(piece_lengths(self, split_size, dim)))[:-1], dim)

    def roll(self: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
        require(len(shifts) == max(len(dims), 1), "no roll but with a shift for each axis")
        return xp.roll(self, tuple(shifts), tuple(dims)) if dims else xp.roll(self, shifts[0])

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        return self[along(self, dim, slice(*narrowed(self, dim, start, length)))]

    def padded(self: Tensor, pad: list[int], mode: str, value: Any) -> Tensor:
        require(min(pad, default=0) >= 0, "no negative padding")
        if mode == "constant":
            return xp.pad(self, pad_pairs(self, pad), constant_values=0 if value is None else value)
        require(not value, "no value for that padding")
        return xp.pad(self, pad_pairs(self, pad), choose(pad_modes, mode, "padding"))

    def arange(end: float, dtype: Any, start: float = 0, step: float = 1) -> Tensor:
        own = dtypes[default_dtype(start, end, step)] if dtype is None else dtype
        return xp.arange(start, end, step, dtype=own)

    return {
        "reshape": lambda self, shape: xp.reshape(self, shape),
        "view.default": lambda self, size: xp.reshape(self, size),
        "flatten": lambda self, start_dim, end_dim: xp.reshape(
            self, flattened_shape(self, start_dim, end_dim)
        ),
        "permute": lambda self, dims: xp.transpose(self, dims),
        "transpose": lambda self, dim0, dim1: xp.swapaxes(self, dim0, dim1),
        "t": t,
        "unsqueeze": lambda self, dim: xp.expand_dims(self, dim),
        "squeeze": lambda self, dim=None: xp.squeeze(self, tuple(unit_axes(self, dim))),
        "expand": lambda self, size: xp.broadcast_to(self, expanded_shape(self, size)),
        "repeat": lambda self, repeats: xp.tile(self, repeats),
        "cat": lambda tensors, dim: xp.concatenate(tensors, dim),
        "stack": lambda tensors, dim: xp.stack(tensors, dim),
        "split": split,
        "split_with_sizes": lambda self, split_sizes, dim: split(self, split_sizes, dim),
        "chunk": lambda self, chunks, dim: split(self, chunk_length(self, chunks, dim), dim),
        "unbind": lambda self, dim: function(xp, "unstack")(self, axis=dim),
        "flip": lambda self, dims: function(xp, "flip")(self, tuple(dims)),
        "roll": roll,
        "tril": lambda self, diagonal: xp.tril(self, diagonal),
        "triu": lambda self, diagonal: xp.triu(self, diagonal),
        "diagonal": lambda self, offset, dim1, dim2: xp.diagonal(self, offset, dim1, dim2),
        "slice": lambda self, dim, start, end, step: self[
            along(self, dim, slice(start, end, step))
        ],
        "narrow": narrow,
        "pad": padded,
        "constant_pad_nd": lambda self, pad, value: padded(self, pad, "constant", value),
        "arange": arange,
        **factory_ops(xp.full, dtypes),
    }


def index_ops(
    xp: Any,
    update: Callable[[Tensor, Key, str, Tensor], Tensor],
    checked: Callable[[Tensor, Key], Key] = lambda _, key: key,
) -> Ops:
    """`update(x, key, how, values)` gives a new `x`, where `how` is a reduction of ATen's or "set".

    `checked` declines a subscript that the library must not be given.
    """

    def take(x: Tensor, dim: int, index: Tensor) -> Tensor:
        checked(x, along(x, dim, index))
        return xp.take(x, index, dim)

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        require(index.ndim == 1, "no `take` that is for vectors of indices alone")
        return take(self, dim, index)

    def embedding(weight: Tensor, indices: Tensor) -> Tensor:
        require(weight.ndim == 2, "no `take` that is for matrices alone")
        return take(weight, 0, indices)

    def gather(self: Tensor, dim: int, index: Tensor) -> Tensor:
        axis = axis_of(self, dim)
        others = [x.shape[:axis] + x.shape[axis + 1 :] for x in (self, index)]
        is_alike = self.ndim == index.ndim and others[0] == others[1]
        require(is_alike, "no gather with an index of another shape, which would broadcast")
        checked(self, along(self, dim, index))
        return xp.take_along_axis(self, index, dim)

    def put(x: Tensor, key: Key, how: str, values: Tensor) -> Tensor:
        return update(x, checked(x, key), how, values)

    def scatter(x: Tensor, dim: int, index: Tensor, how: str, src: Tensor) -> Tensor:
        require(index.ndim == x.ndim, "no scatter with an index of another rank")
        require(is_number(src) or src.shape == index.shape, "no scatter of part of the source")
        key = [
            xp.arange(n).reshape([-1] + [1] * (x.ndim - 1 - at)) for at, n in enumerate(index.shape)
        ]
        key[axis_of(x, dim)] = index
        return put(x, tuple(key), how, src)

    def slice_scatter(
        self: Tensor, src: Tensor, dim: int, start: int | None, end: int | None, step: int
    ) -> Tensor:
        return put(self, along(self, dim, slice(start, end, step)), "set", src)

    return {
        "select": lambda self, dim, index: self[checked(self, along(self, dim, index))],
        "index": lambda self, indices: self[checked(self, subscript(indices))],
        "index_select": index_select,
        "embedding": embedding,
        "gather": gather,
        "index_put": lambda self, indices, values, accumulate: put(
            self, subscript(indices), "sum" if accumulate else "set", values
        ),
        "scatter.src": lambda self, dim, index, src: scatter(self, dim, index, "set", src),
        "scatter.value": lambda self, dim, index, value: scatter(self, dim, index, "set", value),
        "scatter_add": lambda self, dim, index, src: scatter(self, dim, index, "sum", src),
        "scatter_reduce": lambda self, dim, index, src, reduce: scatter(
            self, dim, index, reduce, src
        ),
        "slice_scatter": slice_scatter,
        "select_scatter": lambda self, src, dim, index: put(
            self, along(self, dim, index), "set", src
        ),
    }
