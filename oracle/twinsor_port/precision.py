"""The arithmetic that a port declares, or that its files show."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from twinsor_oracle.dtypes import BF16, F16, F32, F64, FORMATS, TF32, Format

FLOATS = {"f64": F64, "f32": F32, "tf32": TF32, "f16": F16, "bf16": BF16}
E4M3 = FORMATS[torch.float8_e4m3fn]

# Sizes of a group that shares a scale, besides a number of elements.
ROW, TENSOR = 0, -1


class Scheme(NamedTuple):
    """Integers of `bits` with a scale for each group, or with no bits, fp8 with a scale."""

    bits: int
    group: int

    def scales(self, x: Tensor) -> Tensor:
        """The largest magnitude in the group of each element, along the last axis."""
        size, length = x.abs(), x.shape[-1]
        if self.group == TENSOR:
            return size.amax()
        if self.group == ROW or length % self.group:
            return size.amax(-1, keepdim=True)
        groups: Tensor = size.unflatten(-1, (-1, self.group)).amax(-1)
        return groups.repeat_interleave(self.group, -1)

    def sigma(self, x: Tensor) -> Tensor:
        """The rms of its rounding of each element."""
        if not self.bits:
            return x.abs() * E4M3.sigma
        steps: float = 2 ** (self.bits - 1) - 1
        return self.scales(x).div(steps * 12**0.5)


@dataclass(frozen=True)
class Precision:
    # What any weight and the result of any step may be rounded to.
    steps: Format = F64
    # What the factors of products may be rounded to as well.
    factors: Format = F64
    # How the matrices of weights are quantised, where the port does not give them.
    weights: Scheme | None = None
    # How the activations that they multiply are.
    activations: Scheme | None = None
    # ggml sums attention in f16, and looks GELU up in a table of f16.
    is_ggml: bool = False
    # Whether the arguments of sines and cosines are rounded like any other step.
    rounds_angles: bool = False

    def at_most(self, format: Format) -> Precision:
        return replace(self, steps=coarsest(self.steps, format))

    def declaring(self, word: str) -> Precision:
        """With one word of `--precision`, which the harness has checked."""
        if word in FLOATS:
            if word == "tf32":
                # TF32 may truncate, which errs as rounding to one bit less does.
                return replace(self, factors=coarsest(self.factors, replace(TF32, digits=10)))
            return self.at_most(FLOATS[word])
        if word == "ggml":
            return replace(self, factors=coarsest(self.factors, F16), is_ggml=True)
        if blocks := re.fullmatch(r"q(\d)_([01k])", word):
            # The K types have a scale for 16 or 32 weights, but only one for 256 activations.
            activations = Scheme(8, 256 if blocks[2] == "k" else 32)
            weights = Scheme(int(blocks[1]), 32)
            return replace(self.declaring("ggml"), weights=weights, activations=activations)
        name, _, size = word.partition(":")
        group = TENSOR if size == "tensor" else int(size or ROW)
        scheme = Scheme(0 if name.endswith("fp8") else int(name[-1]), group)
        if name.startswith("act-"):
            return replace(self, activations=scheme)
        return replace(self, weights=scheme)


def coarsest(*formats: Format) -> Format:
    return min(formats, key=lambda format: format.digits)


def name_of(format: Format) -> str:
    return next((name for name, own in FLOATS.items() if own == format), "tf32")


def half_of(x: Tensor) -> Format | None:
    """The coarsest half that holds every element: NumPy has no bf16, so ports save it as f32."""
    if not x.is_floating_point():
        return None
    if x.dtype.itemsize == 1:
        return FORMATS[x.dtype]
    x = x.reshape(-1)
    x = x[:: x.numel() // 65536 | 1].double().nan_to_num(0, 0, 0)
    x = x[x.abs() < 1e30]
    return next((half for half in (BF16, F16) if half.holds(x).all()), None)
