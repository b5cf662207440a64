"""What the reference gives for some inputs."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor
from twinsor_oracle.budget.criteria import Criteria

from . import _goldens as goldens
from ._native import Golden
from ._tensors import Encoded, Tensors, decoded, encoded


@dataclass
class Expected:
    """Its outputs are bytes, so that a kernel that searches for tensors finds no answer."""

    values: Tensors
    # The results, then the inputs that it writes to, then the gradients.
    outputs: dict[str, Encoded]
    # The names of all results. Those that are no arrays are here as text, or named as numbers.
    results: list[str]
    others: dict[str, str]
    numbers: set[str]
    written: list[str]
    # Whether it returns nothing but None or an argument that it has written to.
    is_in_place: bool
    seeds: Tensors
    draw: int
    # The arguments that it has no use for.
    unread: list[str]
    # None unless equal digests prove equal goldens.
    digest: str | None
    is_opaque: bool
    needs_host: bool
    captured: list[tuple[Tensor, Tensor]]

    def tensors(self) -> Tensors:
        return {name: decoded(item) for name, item in self.outputs.items()}


def as_golden(
    expected: Expected,
    criteria: Criteria,
    arithmetics: Collection[str],
    content: str,
    inconclusive: str | None,
) -> Golden:
    record = {"case": "", "content": content, "provenance": goldens.provenance(), "trace": []}
    record |= {"outputs": list(expected.outputs), "models": sorted(arithmetics)}
    parts = [encoded(name, tensor) for name, tensor in criteria.tensors.items()]
    text = json.dumps({**record, "inconclusive": inconclusive, **criteria.notes()})
    return Golden(text, [*expected.outputs.values(), *parts])
