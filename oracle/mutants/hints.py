"""Tells whether each hint that the judge prints for a variant is true.

A hint that names a cause is true only of the variants that `causes.py` declares it for. One that
only describes the result is checked against the golden and the result themselves.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from .causes import CAUSES

# Each by its name, with a part of its text. The first that matches counts.
NAMING_A_CAUSE = {
    "poison": "^poison is read",
    "unwritten": "never written",
    "flushed": "^subnormals are flushed",
    "rounding": "^the errors are the size of|with which this passes$",
    "conjugate": "conjugates?$",
    "parts": "imaginary parts are",
    "saturates": "saturates at",
    "overflow to NaN": "^an overflow gives NaN",
    "truncated": "as if truncated$",
    "rounded away": "as if rounded away$",
    "signed": "as if they were signed",
    "shape": "axes of length 1|^the shape is",
    "input unwritten": "comes back as it was sent",
    "input written": "^this is an input|^its strides are",
    "not random": "^this is random",
}


@dataclass
class Output:
    """A wrong one, as f64s."""

    golden: Tensor
    current: Tensor
    # The judge's account of it.
    difference: dict[str, Any]

    def is_same(self) -> Tensor:
        return (self.golden == self.current) | (self.golden.isnan() & self.current.isnan())

    def is_all_that_fail(self, mask: Tensor) -> bool:
        """Whether `mask` has as many elements as fail, and those that the judge names."""
        named = all(mask[tuple(at)].any() for at in self.difference["first_bad"])
        return named and int(mask.sum()) >= self.difference["bad"]

    def is_wrong_only_in(self, axis: int | None, start: int, end: int | None = None) -> bool:
        """Along the flat tensor if there is no `axis`. All others must be far less wrong."""
        errors = (self.golden - self.current).abs().nan_to_num(torch.inf).where(~self.is_same(), 0)
        errors = errors.flatten() if axis is None else errors.movedim(axis, 0)
        sizes = self.golden.abs().nan_to_num(0, 0).clamp(min=1e-300)
        sizes = sizes.flatten() if axis is None else sizes.movedim(axis, 0)
        inside = torch.zeros_like(errors, dtype=torch.bool)
        inside[start:end] = True
        # By the absolute error or by the relative one, whichever suits the op.
        return any(own[inside].max() > 2 * own[~inside].max() for own in (errors, errors / sizes))

    def is_explained_by(self, values: Tensor) -> bool:
        """Whether the result is far nearer to `values` than to the golden, where it fails."""
        left, whole = ((self.current - own).abs() for own in (values, self.golden))
        return self.is_mostly((left < whole / 3) | (values.isnan() & self.current.isnan()))

    def is_mostly(self, mask: Tensor) -> bool:
        """Elements that barely fail are as near to anything."""
        worst = tuple(self.difference["worst"]["index"])
        return bool(mask[worst].any()) and int(mask.sum()) > 0.9 * self.difference["bad"]


def constant(text: str) -> float:
    """At the end of a hint, where it may be written as `1 - 2e-7`."""
    last = re.split("factor of | constant (?!factor)", text)[-1]
    return sum(map(float, last.replace("- ", "-").replace("+ ", "").split()))


def reordered(own: Output, _: str) -> bool:
    # Each element of the result is held against the golden's of the same rank.
    ranks = own.current.flatten().argsort().argsort()
    return own.is_explained_by(own.golden.flatten().sort().values[ranks].view(own.golden.shape))


def transposed(own: Output, _: str) -> bool:
    *batch, rows, columns = shape = own.golden.shape
    ways = own.golden.mT, own.golden.reshape(*batch, columns, rows).mT
    return any(own.is_explained_by(way.reshape(shape)) for way in ways)


def line(output: Output, text: str) -> bool:
    at, *axis = map(int, re.findall(r"\d+", text))
    return output.is_wrong_only_in(axis[0] if axis else -2 if "row" in text else -1, at, at + 1)


def tail(output: Output, text: str) -> bool:
    first, *start = map(int, re.findall(r"\d+", text))
    return output.is_wrong_only_in(*((first, start[0]) if start else (None, -first)))


def failing(mask: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Output, str], bool]:
    return lambda own, _: own.is_all_that_fail(mask(own.golden, own.current))


# Each with its check, which gets the output and the hint.
DESCRIBING: dict[str, tuple[str, Callable[[Output, str], bool]]] = {
    "factor": (
        "constant factor",
        lambda own, text: own.is_explained_by(own.golden * constant(text)),
    ),
    "offset": (
        "off by a constant",
        lambda own, text: own.is_explained_by(own.golden + constant(text)),
    ),
    "reordered": ("in another order", reordered),
    "transposed": ("golden transposed", transposed),
    "one code less": ("nearer to zero$", failing(lambda g, c: c.abs() < g.abs())),
    "one code more": ("further from zero$", failing(lambda g, c: c.abs() > g.abs())),
    "all zeros": ("is all zeros$", lambda own, _: not own.current.any()),
    "zeros": (
        "are zero$",
        failing(lambda g, c: (c == 0) & ((g != 0) | (g.signbit() != c.signbit()))),
    ),
    "signs of zeros": (
        "signs of zeros",
        failing(lambda g, c: (g == c) & (g.signbit() != c.signbit())),
    ),
    "not finite": (
        "^the golden is finite|^these NaNs",
        failing(lambda g, c: g.isfinite() & ~c.isfinite()),
    ),
    "NaN lost": ("^NaN is lost", failing(lambda g, c: g.isnan() & ~c.isnan())),
    "PyTorch's own": ("^this is PyTorch's own", lambda own, _: bool(own.is_same().all())),
    "row or column": (r"^only (row|column|index) \d", line),
    "tail": ("^only the tail", tail),
}

# It says which output is meant, and nothing about the fault.
LABEL = "^this is `"


def weigh(
    variant: str, difference: dict[str, Any], golden: dict[str, Tensor], current: dict[str, Tensor]
) -> Iterator[tuple[str, bool]]:
    """The name of each of its hints, and whether that is true. An unknown hint is false."""
    for text in (own for own in difference.get("hints", []) if not re.search(LABEL, own)):
        for name, (pattern, check) in DESCRIBING.items():
            if re.search(pattern, text):
                # Goldens do not hold the inputs that PyTorch leaves alone.
                if difference["output"] not in golden:
                    break
                pair = (own[difference["output"]].double() for own in (golden, current))
                yield name, check(Output(next(pair), next(pair), difference), text)
                break
        else:
            names = (name for name, own in NAMING_A_CAUSE.items() if re.search(own, text))
            name = next(names, text)
            yield name, any(fnmatchcase(variant, own) for own in CAUSES.get(name, []))


def table(counts: Counter[tuple[str, bool]]) -> str:
    """`counts` has how often each hint was true, and false."""
    names = sorted({name for name, _ in counts})
    rows = [(name, counts[name, True] + counts[name, False], counts[name, True]) for name in names]
    rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    return "\n".join(f"{a:<18}{b:>7}{c:>7}" for a, b, c in [("hint", "printed", "true"), *rows])
