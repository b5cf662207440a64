"""A run of the model in which each dump replaces the result that it stands for.

So every result is computed from the port's own latest dumps, and holds no error from before them.
Beside that run go the replays, which also round as a sound port may.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .graph import Graph, Step
from .noise import Noise
from .pairs import Pair


class Result(NamedTuple):
    name: str
    value: Tensor
    replays: list[Tensor]


def widened(x: Any, dtype: torch.dtype) -> Any:
    is_float = isinstance(x, Tensor) and x.is_floating_point() and x.dtype.itemsize > 1
    return x.to(dtype) if is_float else x


class Walk:
    """`weights` replace the model's own, and the results in `rounded` are rounded to a dtype."""

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, Tensor] | None = None,
        rounded: Mapping[str, torch.dtype] | None = None,
    ) -> None:
        self.graph, self.rounded = graph, rounded or {}
        self.inputs = {**graph.inputs, **(weights or {})}
        is_double = any(x.dtype == torch.float64 for x in graph.inputs.values())
        self.dtype = torch.float64 if is_double else torch.float32

    def results(
        self, pairs: Iterable[Pair] = (), noise: Noise | None = None, until: int | None = None
    ) -> Iterator[Result]:
        """Each as it is before its own dumps replace it, up to the step `until`."""
        graph, anchors = self.graph, defaultdict(list)
        # A whole dump has the last word.
        for pair in sorted(pairs, key=lambda pair: not pair.layout.extents):
            anchors[pair.result].append(pair)
        dtype = torch.float64 if noise and noise.is_fine else self.dtype
        values: dict[str, Any] = {}
        replays: dict[str, list[Any]] = {}
        for step in graph.steps[: None if until is None else until + 1]:
            read = {name: self.read(name, values) for name in step.reads}
            made = graph.run(step, {name: widened(x, dtype) for name, x in read.items()}, dtype)
            others = self.replay(step, read, replays, noise) if noise else []
            for name, value in made.items():
                values[name] = value = self.finished(name, value, dtype)
                if others:
                    replays[name] = [self.finished(name, own[name], self.dtype) for own in others]
                if isinstance(value, Tensor):
                    yield Result(name, value, replays.get(name, []))
                for pair in anchors.get(name, ()):
                    self.anchor(pair, values, replays, noise)
            for name in [*step.reads, *made]:
                readers = graph.readers.get(name)
                if readers[-1] is step if readers else "." not in name:
                    values.pop(name, None)
                    replays.pop(name, None)

    def read(self, name: str, values: dict[str, Any]) -> Any:
        if name in values:
            return values[name]
        stored = self.inputs[name]
        return stored.to(self.rounded[name]) if name in self.rounded else stored

    def finished(self, name: str, value: Any, dtype: torch.dtype) -> Any:
        return widened(widened(value, self.rounded.get(name, dtype)), dtype)

    def replay(
        self, step: Step, read: dict[str, Any], replays: dict[str, list[Any]], noise: Noise
    ) -> list[dict[str, Any]]:
        shared = {name: widened(x, self.dtype) for name, x in read.items() if name not in replays}
        own = [name for name in read if name in replays]
        operands = [
            {**shared, **{name: replays[name][at] for name in own}} for at in range(noise.replays)
        ]
        return noise.results(step, operands, self.dtype)

    def anchor(
        self, pair: Pair, values: dict[str, Any], replays: dict[str, list[Any]], noise: Noise | None
    ) -> None:
        name, layout = pair.result, pair.layout
        current = pair.current(self.graph, layout.part(values[name]))

        def replaced(whole: Tensor, part: Tensor) -> Tensor:
            if not layout.extents:
                return part.to(whole.dtype)
            whole = whole.clone(memory_format=torch.contiguous_format)
            layout.part(whole).copy_(part)
            return whole

        values[name] = replaced(values[name], current)
        if noise:
            # The port itself went on with what it had before it saved the dump.
            part = widened(current, self.dtype)
            replays[name] = [replaced(own, noise.saved(pair, part)) for own in replays[name]]

    def errors(self, pairs: list[Pair], shown: list[Pair], until: int | None = None) -> list[float]:
        """The relative error of each of `shown`, in a run that `pairs` anchor."""
        found, wanted = {}, defaultdict(list)
        for pair in shown:
            wanted[pair.result].append(pair)
        until = max(map(self.graph.position, wanted), default=-1) if until is None else until
        for name, value, _ in self.results(pairs, until=until):
            for pair in wanted.get(name, ()):
                expected = pair.layout.part(value)
                found[pair] = relative_error(pair.current(self.graph, expected), expected)
        return [found[pair] for pair in shown]


def relative_error(current: Tensor, expected: Tensor) -> float:
    """The rms over the rows of each one's error beside its size, so that no huge row decides."""
    if current.is_complex() or expected.is_complex():
        current, expected = (
            torch.view_as_real(x.to(torch.complex128)) for x in (current, expected)
        )
    current, expected = (torch.atleast_1d(x.double()) for x in (current, expected))
    is_same = (current == expected) | (current.isnan() & expected.isnan())
    error = (current - expected).masked_fill_(is_same, 0).square_().sum(-1)
    size = expected.nan_to_num(0, 0, 0).masked_fill_(expected.abs() > 1e30, 0).square_().sum(-1)
    size = size + 0.01 * size.median() + 1e-6 * size.mean() + 1e-200
    return float((error / size).mean().sqrt().nan_to_num(torch.inf, torch.inf))
