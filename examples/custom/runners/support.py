"""What the three runners share: arithmetic in f32, and a tape for gradients derived by hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from twinsor_runner import BF16, from_bf16, serve, to_bf16

Array = NDArray[Any]

# From the gradients of a call's results to those of its operands.
Backward = Callable[..., Sequence[Array]]

Entry = tuple[Sequence[Array], Sequence[Array], Backward]

TAPE: list[Entry] | None = None


def wide(x: Array) -> Array:
    return from_bf16(x) if x.dtype == BF16 else x.astype(np.float32)


def like(x: Array, values: Array) -> Array:
    return to_bf16(values) if x.dtype == BF16 else values.astype(x.dtype)


def record(results: Sequence[Array], operands: Sequence[Array], backward: Backward) -> None:
    """An array that a call writes to is among its results and its operands."""
    if TAPE is not None:
        TAPE.append((results, operands, backward))


def gradients(
    forward: Callable[..., list[Array]], leaves: list[Array], seeds: list[Array]
) -> list[Array | None]:
    global TAPE
    tape: list[Entry] = []
    TAPE = tape
    try:
        found = {id(result): wide(seed) for result, seed in zip(forward(*leaves), seeds)}
    finally:
        TAPE = None
    for results, operands, backward in reversed(tape):
        given = [found.pop(id(x), np.zeros(x.shape, np.float32)) for x in results]
        for operand, gradient in zip(operands, backward(*given)):
            found[id(operand)] = found.get(id(operand), 0) + gradient
    return [like(leaf, found[id(leaf)]) if id(leaf) in found else None for leaf in leaves]


def run(name: str, op: str, kernel: Callable[..., Any]) -> None:
    serve(name, {op: kernel}, dtypes=["f32", "f16", "bf16", "i64", "i8"], gradients=gradients)
