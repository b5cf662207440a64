"""ATen's arguments, in the forms that other libraries take them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from twinsor_runner import Unsupported

#: A library's own. All have `shape`, `ndim` and `dtype`.
Tensor = Any
Ops = dict[str, Callable[..., Any]]
Value = TypeVar("Value")


def require(condition: object, lack: str) -> None:
    """Declines the case unless `condition` holds."""
    if not condition:
        raise Unsupported(lack)


def choose(table: Mapping[Any, Value], key: object, what: str) -> Value:
    require(key in table, f"no {what} {key!r}")
    return table[key]


def renamed(names: str) -> dict[str, str]:
    """The library's name for each op, from words such as `exp` and `neg:negative`."""
    return {word.partition(":")[0]: word.rpartition(":")[2] for word in names.split()}


def is_number(value: object) -> bool:
    return isinstance(value, (bool, int, float, complex))


def axis_of(x: Tensor, dim: int) -> int:
    """`dim` from the front. The runner needs it itself, so the library cannot be asked about it."""
    require(-x.ndim <= dim < x.ndim, "no such axis to take a length from")
    return int(dim % x.ndim)


def length(x: Tensor, dim: int) -> int:
    return int(x.shape[axis_of(x, dim)])


def axes(dim: int | Sequence[int] | None) -> int | tuple[int, ...] | None:
    """Those of a reduction. To ATen, none means all."""
    return dim if dim is None or isinstance(dim, int) else tuple(dim) or None


def loss_reduction(reduction: int) -> str:
    return choose({0: "none", 1: "mean", 2: "sum"}, reduction, "reduction")


def default_dtype(*numbers: Any) -> str:
    """What a factory makes of these numbers when its `dtype` is None."""
    kinds = {type(number) for number in numbers}
    if complex in kinds:
        return "complex64"
    return "f32" if float in kinds or not kinds else "i64" if int in kinds else "bool"


def expanded_shape(x: Tensor, size: Sequence[int]) -> list[int]:
    """`size` of `expand`, with each -1 filled in."""
    new = len(size) - x.ndim
    require(new >= 0, "no broadcasting to fewer axes")
    return [x.shape[at - new] if n == -1 and at >= new else n for at, n in enumerate(size)]


def flattened_shape(x: Tensor, start_dim: int, end_dim: int) -> list[int]:
    start, end = axis_of(x, start_dim), axis_of(x, end_dim) + 1
    require(start < end, "no flattening of a reversed range")
    return [*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]]


def unit_axes(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    """Those that `squeeze` removes: ATen passes over longer ones, which others refuse."""
    named = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    require(len({axis_of(x, at) for at in named}) == len(named), "no axis that is named twice")
    return [at for at in named if length(x, at) == 1]


def piece_lengths(x: Tensor, split_size: int | Sequence[int], dim: int) -> list[int]:
    total = length(x, dim)
    if isinstance(split_size, int):
        require(split_size > 0, "no pieces of that length")
        return [min(split_size, total - at) for at in range(0, total, split_size)] or [0]
    is_valid = split_size and min(split_size) >= 0 and sum(split_size) == total
    require(is_valid, "no pieces that do not add up to the axis")
    return list(split_size)


def chunk_length(x: Tensor, chunks: int, dim: int) -> int:
    require(chunks > 0 and length(x, dim), "no chunks of nothing")
    return -(-length(x, dim) // chunks)


def narrowed(x: Tensor, dim: int, start: int, count: int) -> tuple[int, int]:
    """The bounds of `narrow`. A slice would clamp those that it refuses."""
    start += length(x, dim) if start < 0 else 0
    require(0 <= start <= start + count <= length(x, dim), "no slice past the axis")
    return start, start + count


def pad_pairs(x: Tensor, pad: Sequence[int]) -> list[tuple[int, int]]:
    """Before and after for every axis. ATen lists only the last ones, and from the back."""
    require(len(pad) % 2 == 0 and len(pad) <= 2 * x.ndim, "no padding of axes that are not there")
    pairs = list(zip(pad[::2], pad[1::2]))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


def per_axis(values: Sequence[int], rank: int) -> tuple[int, ...]:
    """A stride, padding or window, of which ATen takes one for all axes."""
    return tuple(values) * rank if len(values) == 1 else tuple(values)


def resized(
    x: Tensor, rank: int, output_size: Sequence[int] | None, scale_factors: Sequence[float] | None
) -> list[int]:
    """The size of an upsampled image, for a library that takes its scale from the two sizes."""
    require(x.ndim == rank + 2 and 0 not in x.shape[2:], f"no resizing but of {rank + 2} axes")
    given = output_size or scale_factors or ()
    require(len(given) == rank and not (output_size and scale_factors), "no such size")
    sizes = output_size or [n * factor for n, factor in zip(x.shape[2:], given)]
    require(min(sizes) >= 1, "no resizing to nothing")
    require(all(size == int(size) for size in sizes), "no scale apart from the ratio of the sizes")
    return [int(size) for size in sizes]


def with_batch(x: Tensor, rank: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """`layer` of an input with `rank` spatial axes, which for ATen may lack the batch."""
    return layer(x[None])[0] if x.ndim == rank + 1 else layer(x)


def require_heads(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
    """For attention of a batch of heads, which groups them unasked and does not broadcast."""
    require(query.ndim == key.ndim == value.ndim == 4, "no attention but of 4 axes")
    require(query.shape[0] == key.shape[0] == value.shape[0], "no broadcasting of the batch")
    require(key.shape[1] == value.shape[1], "no broadcasting of the keys' heads")
    require(enable_gqa or key.shape[1] in (1, query.shape[1]), "no attention that never groups")


def product_ops(matmul: Callable[[Tensor, Tensor], Tensor]) -> Ops:
    """`matmul`, and its special cases where their operands are of that case."""

    def product(a: Tensor, b: Tensor, *ranks: int) -> Tensor:
        fits = (a.ndim, b.ndim) == ranks and a.shape[:-2] == b.shape[:-2]
        require(fits, "no product but the general one, which takes any ranks")
        return matmul(a, b)

    return {
        "matmul": lambda self, other: matmul(self, other),
        "mm": lambda self, mat2: product(self, mat2, 2, 2),
        "bmm": lambda self, mat2: product(self, mat2, 3, 3),
        "mv": lambda self, vec: product(self, vec, 2, 1),
        "dot": lambda self, tensor: product(self, tensor, 1, 1),
    }


def factory_ops(
    full: Callable[[Sequence[int], Any, Any], Tensor], dtypes: Mapping[str, Any]
) -> Ops:
    """The ops that fill a new tensor, from the library's `full(shape, value, dtype)`."""

    def new(size: Sequence[int], value: Any, dtype: Any, *numbers: Any) -> Tensor:
        own = choose(dtypes, default_dtype(*numbers), "dtype") if dtype is None else dtype
        return full(size, value, own)

    def like(x: Tensor, size: Sequence[int], value: Any, dtype: Any) -> Tensor:
        return full(size, value, x.dtype if dtype is None else dtype)

    return {
        "zeros": lambda size, dtype: new(size, 0, dtype),
        "ones": lambda size, dtype: new(size, 1, dtype),
        "full": lambda size, fill_value, dtype: new(size, fill_value, dtype, fill_value),
        "zeros_like": lambda self, dtype: like(self, self.shape, 0, dtype),
        "ones_like": lambda self, dtype: like(self, self.shape, 1, dtype),
        "full_like": lambda self, fill_value, dtype: like(self, self.shape, fill_value, dtype),
        "new_zeros": lambda self, size, dtype: like(self, size, 0, dtype),
        "new_ones": lambda self, size, dtype: like(self, size, 1, dtype),
        "new_full": lambda self, size, fill_value, dtype: like(self, size, fill_value, dtype),
    }
