"""ATen's views, joins, indexing and factories as ONNX nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from twinsor_shared.arguments import (
    Ops,
    Tensor,
    axis_of,
    choose,
    chunk_length,
    default_dtype,
    expanded_shape,
    factory_ops,
    flattened_shape,
    narrowed,
    pad_pairs,
    piece_lengths,
    require,
    unit_axes,
)

from .session import DTYPES, constant, integers, node, nodes

FIRST, LAST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    return node("Reshape", x, integers(shape), allowzero=1)


def permute(self: Tensor, dims: Sequence[int]) -> Tensor:
    return node("Transpose", self, perm=[axis_of(self, dim) for dim in dims])


def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = axis_of(self, dim0), axis_of(self, dim1)
    return permute(self, [{first: second, second: first}.get(at, at) for at in range(self.ndim)])


def t(self: Tensor) -> Tensor:
    require(self.ndim <= 2, "no Transpose that is for matrices alone")
    return node("Transpose", self)


def unsqueeze(self: Tensor, dim: int) -> Tensor:
    return node("Unsqueeze", self, integers([dim]))


def squeeze(self: Tensor, dim: int | list[int] | None = None) -> Tensor:
    axes = unit_axes(self, dim)
    # To Squeeze, no axes means all.
    return node("Squeeze", self, integers(axes)) if axes else node("Identity", self)


def expand(self: Tensor, size: list[int]) -> Tensor:
    shape = expanded_shape(self, size)
    is_narrowed = any(new == 1 != old for new, old in zip(shape[::-1], self.shape[::-1]))
    require(not is_narrowed, "no Expand that broadcasts in one direction only")
    return node("Expand", self, integers(shape))


def repeat(self: Tensor, repeats: list[int]) -> Tensor:
    new = (1,) * (len(repeats) - self.ndim)
    return node("Tile", self.reshape(new + self.shape), integers(repeats))


def split(self: Tensor, split_size: int | list[int], dim: int) -> list[Tensor]:
    lengths = piece_lengths(self, split_size, dim)
    return nodes("Split", len(lengths), self, integers(lengths), axis=dim)


def sliced(self: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    bounds = (start or 0, LAST if end is None else end, dim, step)
    return node("Slice", self, *(integers([each]) for each in bounds))


def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
    return sliced(self, dim, *narrowed(self, dim, start, length), 1)


def flip(self: Tensor, dims: list[int]) -> Tensor:
    require(dims, "no Slice of no axes")
    starts, ends, steps = (integers([each] * len(dims)) for each in (-1, FIRST, -1))
    return node("Slice", self, starts, ends, integers(dims), steps)


def padded(self: Tensor, pad: list[int], mode: str, value: Any) -> Tensor:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    require(self.ndim, "no Pad of no axes")
    pairs = pad_pairs(self, pad)
    pads = integers([pair[side] for side in (0, 1) for pair in pairs])
    require(mode == "constant" or not value, "no value for that padding")
    require(mode == "constant" or min(pad, default=0) >= 0, "no order of cropping and padding")
    return node("Pad", self, pads, constant(value, self.dtype), mode=choose(modes, mode, "padding"))


def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
    require(index.ndim == 1, "no Gather that is for vectors of indices alone")
    return node("Gather", self, index, axis=dim)


def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    require(weight.ndim == 2, "no Gather that is for matrices alone")
    return node("Gather", weight, indices)


def index(self: Tensor, indices: list[Tensor]) -> Tensor:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    require(len(given) == 1, "no Gather along several axes")
    axis, chosen = given[0]
    if chosen.dtype != np.bool_:
        return node("Gather", self, chosen, axis=axis)
    require(chosen.shape == self.shape[axis : axis + 1], "no Compress but by a mask of one axis")
    return node("Compress", self, chosen, axis=axis)


def scatter(self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str = "set") -> Tensor:
    names = {"set": "none", "sum": "add", "prod": "mul", "amax": "max", "amin": "min"}
    require(src.shape == index.shape, "no scatter of part of the source")
    how = choose(names, reduce, "scatter with the reduction")
    return node("ScatterElements", self, index, src, axis=dim, reduction=how)


def full(size: Sequence[int], value: Any, dtype: Any) -> Tensor:
    value = bool(value) if dtype == np.bool_ else value
    return node("Expand", constant(value, dtype), integers(size))


def arange(end: float, dtype: Any, start: float = 0, step: float = 1) -> Tensor:
    own = DTYPES[default_dtype(start, end, step)] if dtype is None else dtype
    bounds = [constant(each, own) for each in (start, end, step)]
    # ATen counts the elements from the numbers as given.
    require([each.item() for each in bounds] == [start, end, step], "no Range of these numbers")
    return node("Range", *bounds)


def nonzero(self: Tensor) -> Tensor:
    return node("Transpose", node("NonZero", self))


SHAPES: Ops = {
    "reshape": lambda self, shape: reshape(self, shape),
    "view.default": lambda self, size: reshape(self, size),
    "flatten": lambda self, start_dim, end_dim: reshape(
        self, flattened_shape(self, start_dim, end_dim)
    ),
    "clone": lambda self: node("Identity", self),
    "permute": permute,
    "transpose": transpose,
    "t": t,
    "unsqueeze": unsqueeze,
    "squeeze": squeeze,
    "expand": expand,
    "repeat": repeat,
    "cat": lambda tensors, dim: node("Concat", *tensors, axis=dim),
    "stack": lambda tensors, dim: node("Concat", *(unsqueeze(x, dim) for x in tensors), axis=dim),
    "split": split,
    "split_with_sizes": lambda self, split_sizes, dim: split(self, split_sizes, dim),
    "chunk": lambda self, chunks, dim: split(self, chunk_length(self, chunks, dim), dim),
    "slice": sliced,
    "narrow": narrow,
    "flip": flip,
    "tril": lambda self, diagonal: node("Trilu", self, integers(diagonal), upper=0),
    "triu": lambda self, diagonal: node("Trilu", self, integers(diagonal), upper=1),
    "pad": padded,
    "constant_pad_nd": lambda self, pad, value: padded(self, pad, "constant", value),
    "select": lambda self, dim, index: node("Gather", self, integers(index), axis=dim),
    "index_select": index_select,
    "embedding": embedding,
    "index": index,
    "gather": lambda self, dim, index: node("GatherElements", self, index, axis=dim),
    "scatter.src": scatter,
    "scatter_add": lambda self, dim, index, src: scatter(self, dim, index, src, "sum"),
    "scatter_reduce": scatter,
    "nonzero": nonzero,
    "arange": arange,
    **factory_ops(full, DTYPES),
}
