"""The ways in which a dump may hold a result: reshaped, permuted, or only a slice of it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, permutations
from operator import mul
from typing import Any, NamedTuple

from torch import Tensor

from .graph import Graph, Shape, count

# Along a longer axis, only the first and the last place are tried as a slice.
ANY_PLACE = 128
# Past this many axes, trying every order takes too long.
MOST_AXES = 5
LARGEST_HEAD = 512


class Layout(NamedTuple):
    """As in a map: `reshape` and then `permute` apply to the dump, and `extents` to the result."""

    reshape: Shape = ()
    permute: Shape = ()
    # For each leading axis, a start and a stop.
    extents: tuple[tuple[int, int], ...] = ()

    def part(self, result: Tensor) -> Tensor:
        return result[tuple(slice(*ends) for ends in self.extents)] if self.extents else result

    def part_shape(self, shape: Shape) -> Shape:
        return (*(stop - start for start, stop in self.extents), *shape[len(self.extents) :])

    def arranged(self, dump: Tensor, shape: Shape) -> Tensor:
        """`dump` as that part of a result of `shape`."""
        dump = dump.reshape(self.reshape).permute(self.permute) if self.permute else dump
        return dump.reshape(self.part_shape(shape))


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def merges_into(shape: Shape, wanted: Shape) -> bool:
    """Whether `wanted` is `shape` with neighbouring axes joined, axes of size 1 aside."""
    own, other = ({1, *accumulate(sizes, mul)} for sizes in (shape, wanted))
    return count(shape) == count(wanted) and other <= own


def resolved(index: list[Any], shape: Shape) -> tuple[tuple[int, int], ...] | None:
    """A map's `slice`, whose items are a place, a start and a stop, or None for `...`."""
    spare = len(shape) - sum(item is not None for item in index)
    items = [own for item in index for own in ([[None, None]] * spare if item is None else [item])]
    ends = []
    for item, size in zip(items, shape):
        start, stop = (item, item + 1 or None) if isinstance(item, int) else item
        ends.append(slice(start, stop).indices(size)[:2])
    return None if spare < 0 or any(start >= stop for start, stop in ends) else tuple(ends)


def splits(graph: Graph, name: str) -> tuple[Shape, ...]:
    """The shapes into which the model splits the axes of this result, as it does into heads."""
    shape = graph.shapes[name]
    found: dict[Shape, None] = {}
    for alias in graph.aliases[name]:
        if merges_into(graph.shapes[alias], shape):
            found[squeezed(graph.shapes[alias])] = None
    return tuple(found)


def layouts(shape: Shape, fine: tuple[Shape, ...], dumped: Shape) -> list[Layout]:
    """For a result of `shape` and a dump of the shape `dumped`. The plainest come first."""
    found: dict[Layout, None] = {}
    for index in slices(shape, count(dumped)):
        part = Layout(extents=index).part_shape(shape)
        found[Layout(extents=index)] = None
        if len(own := squeezed(dumped)) <= MOST_AXES:
            for order in list(permutations(range(len(own))))[1:]:
                if merges_into(tuple(own[axis] for axis in order), part):
                    found[Layout(own, order, index)] = None
        finer = [own[:at] + own[at + 1 :] for own in fine for at in range(len(own))]
        for own in [squeezed(part), *(finer if index else fine)]:
            if merges_into(own, part):
                found.update((Layout(*order, index), None) for order in orders(own))
    return list(found)


def orders(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Each as a `reshape` and a `permute`. A port that rotates neighbours in RoPE, where the model
    rotates halves, has the halves of the last axis of its queries and keys interleaved."""
    rank = len(shape)
    for order in permutations(range(rank)) if 0 < rank < MOST_AXES else ():
        back = tuple(order.index(axis) for axis in range(rank))
        stored = tuple(shape[axis] for axis in order)
        if order != tuple(range(rank)):
            yield stored, back
        if order[-1] == rank - 1 and shape[-1] % 2 == 0 and 4 <= shape[-1] <= LARGEST_HEAD:
            yield (*stored[:-1], shape[-1] // 2, 2), (*back[:-1], rank, rank - 1)


def slices(shape: Shape, size: int) -> Iterator[tuple[tuple[int, int], ...]]:
    """Those of `size` elements: one place along one axis, perhaps of the first of a batch."""
    whole = [(0, own) for own in shape]
    if count(shape) == size:
        yield ()
    for axis, length in enumerate(shape):
        if length > 1 and count(shape) == size * length:
            places = range(length - 1, -1, -1) if length <= ANY_PLACE else (length - 1, 0)
            yield from ((*whole[:axis], (at, at + 1)) for at in places)
        elif axis and length > 1 and shape[0] > 1 and count(shape) == size * length * shape[0]:
            yield ((0, 1), *whole[1:axis], (length - 1, length))


def weight_layouts(shape: Shape, stored: Shape) -> list[Layout]:
    """A weight is whole, and its rows may be interleaved within each head, for the sake of RoPE."""
    if count(shape) != count(stored):
        return []
    rows = shape[0] if shape else 1
    heads = [size for size in range(4, LARGEST_HEAD + 1, 2) if rows % size == 0]
    rest = count(shape[1:])
    woven = [Layout((rows // size, size // 2, 2, rest), (0, 2, 1, 3)) for size in heads]
    return layouts(shape, (), stored) + woven
