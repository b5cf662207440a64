"""A port's dump, and its place in the model."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from .graph import Graph
from .layouts import Layout

# Ports mask with -inf, with the least float, with -1e9 or with -10000, all to the same effect.
MASKED = -9000.0


@dataclass(eq=False)
class Dump:
    name: str
    values: Tensor
    # For printed numbers, the most that printing may have cut off each.
    cut: Tensor | None = None


@dataclass(eq=False)
class Pair:
    dump: Dump
    result: str
    layout: Layout
    # What it is paired by: "map", "values", "name" or "order".
    by: str
    # Between the two, when they were paired.
    distance: float = 0.0

    def current(self, graph: Graph, expected: Tensor) -> Tensor:
        """The dump, in the form of `expected`, which is its part of the result."""
        values = self.layout.arranged(self.dump.values, graph.shapes[self.result])
        if not expected.is_floating_point():
            return values
        values = values.to(expected.dtype)
        if (is_masked := expected < MASKED).any():
            is_masked &= (expected < 1e3 * MASKED) | (values < 1e3 * MASKED)
            values = expected.where(is_masked & (values < MASKED), values)
        return values


def in_order(graph: Graph, pairs: list[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: graph.position(pair.result))
