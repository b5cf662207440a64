"""Other inputs than the caller's: those that break kernels, and those that make a check sharp."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from twinsor_oracle.dtypes import finite, is_half, largest

from ._new_values import has_pattern, is_real
from ._tensors import Tensors, memory

Change = Callable[[Tensor], Tensor]


def setting(value: float, place: Callable[[Tensor], Tensor]) -> Change:
    def change(x: Tensor) -> Tensor:
        own = x.clone(memory_format=torch.contiguous_format)
        place(own.view(-1, own.shape[-1] if own.dim() else 1)).fill_(value)
        return own

    return change


def middle(rows: Tensor) -> Tensor:
    return rows[len(rows) // 2, rows.shape[1] // 2]


def size(x: Tensor) -> float:
    return largest(finite(x)) or 1.0


# Each takes and gives f64.
VALUES: dict[str, dict[str, Change]] = {
    "signs": {
        "negated": torch.neg,
        "all negative": lambda x: -x.abs(),
        "all positive": torch.abs,
    },
    "scales": {
        "times 16": lambda x: x * 16,
        "times 256": lambda x: x * 256,
        "divided by 1024": lambda x: x / 1024,
        "given a large mean": lambda x: x + 256 * size(x),
        "given a large negative mean": lambda x: x - 256 * size(x),
    },
    "special": {
        "given a row of zeros": setting(0, lambda rows: rows[-1]),
        "all zero": torch.zeros_like,
        "full of ties": lambda x: (x * 2 / size(x)).round() * size(x) / 2,
        "given one NaN": setting(math.nan, middle),
        "given one inf": setting(math.inf, middle),
        "given one -inf": setting(-math.inf, middle),
        "-inf in the first half of a row": setting(-math.inf, lambda x: x[-1, : x.shape[1] // 2]),
    },
}


def within(x: Tensor, shape: list[int], cut: Change) -> Tensor:
    """`x` as a view of a larger tensor, whose other elements are NaN or -1."""
    whole = torch.empty(shape, dtype=x.dtype)
    memory(whole).fill_(1 if x.dtype == torch.bool else 0xFF)
    return cut(whole).copy_(x).detach()


# As those of the same names in a case.
LAYOUTS: dict[str, Change] = {
    "transposed": lambda x: x.mT.contiguous().mT if x.dim() > 1 else x,
    "offset": lambda x: within(x, [x.numel() + 6], lambda own: own[3:-3].view(x.shape)),
    "stepped": lambda x: within(x, [*x.shape, 2], lambda own: own[..., 0]),
    "padded": lambda x: within(
        x, [length + 1 for length in x.shape], lambda own: own[tuple(map(slice, x.shape))]
    ),
    "permuted": lambda x: reverse(reverse(x).contiguous()) if x.dim() > 2 else x,
}


def reverse(x: Tensor) -> Tensor:
    return x.permute(list(range(x.dim()))[::-1])


def groups(changes: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Each alone, so that a failure names one, and then all at once."""
    for name, changed in changes.items():
        yield f"`{name}`", {name: changed}
    if len(changes) > 1:
        yield ", ".join(f"`{name}`" for name in changes), changes


def other_values(kind: str, inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    """A tensor that looks like a mask or a table is left alone, unless all do."""
    floats = {name: own for name, own in inputs.items() if own.is_floating_point()}
    floats = {name: own for name, own in floats.items() if not has_pattern(own)} or floats
    for how, change in VALUES[kind].items():
        changes = {}
        for name, own in floats.items():
            wide = change(own.double())
            fits = size(wide) <= torch.finfo(own.dtype).max
            if fits and not torch.equal(wide, own.double()):
                changes[name] = wide.to(own.dtype)
        yield from ((f"{names} {how}", group) for names, group in groups(changes))


def other_layouts(inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    for how, change in LAYOUTS.items():
        placed = {name: change(own) for name, own in inputs.items()}
        changes = {name: own for name, own in placed.items() if own is not inputs[name]}
        yield from ((f"{names} laid out as `{how}`", group) for names, group in groups(changes))


def sharper(inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Inputs on which rounding may leave more of the result."""
    halves = {name: own.float() for name, own in inputs.items() if is_half(own.dtype)}
    if halves:
        yield ", ".join(f"`{name}`" for name in halves) + " in f32", halves
    generator = torch.Generator().manual_seed(0)
    changes: dict[str, Change] = {
        "divided by 64": lambda x: x / 64,
        "drawn from a standard normal": lambda x: torch.randn(x.shape, generator=generator),
        "drawn from 0.5 to 1.5": lambda x: torch.rand(x.shape, generator=generator) + 0.5,
        "divided by 4096": lambda x: x / 4096,
        "times 64": lambda x: x * 64,
    }
    for how, change in changes.items():
        found = {
            name: change(own.double()).to(own.dtype)
            for name, own in inputs.items()
            if own.is_floating_point() or (not is_real(own) and how.startswith("divided"))
            if own.dtype != torch.bool
        }
        yield from ((f"{names} {how}", group) for names, group in groups(found))
