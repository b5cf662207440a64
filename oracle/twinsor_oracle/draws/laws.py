"""The law by which each of PyTorch's random kernels draws."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..protocol import Json

BERNOULLI = "bernoulli"

# For an op without its `_` or `_like`: the family, and the argument or value of each parameter.
FAMILIES: dict[str, tuple[str, list[Any]]] = {
    "rand": ("uniform", [0.0, 1.0]),
    "uniform": ("uniform", ["from", "to"]),
    "randn": ("normal", [0.0, 1.0]),
    "normal": ("normal", ["mean", "std"]),
    "normal_functional": ("normal", ["mean", "std"]),
    "log_normal": ("log_normal", ["mean", "std"]),
    "cauchy": ("cauchy", ["median", "sigma"]),
    "exponential": ("exponential", ["lambd"]),
    "geometric": ("geometric", ["p"]),
    "poisson": ("poisson", ["self"]),
    "bernoulli": (BERNOULLI, ["p"]),
    "multinomial": ("choices", ["self"]),
    "randperm": ("distinct", []),
    "randint": ("integers", []),
    "random": ("integers", []),
}

# Up to this range PyTorch takes 32 random bits modulo the range, which favours the lower values.
MODULO_RANGE = 2**28

# Past this rate the judge takes a Poisson law for a normal one, which is off by 0.07 / sqrt(rate).
NORMAL_RATE = 1e4


@dataclass
class Law:
    op: str
    family: str
    # Each has one element, or one for each draw, or is the weights of each row.
    parameters: list[Tensor]
    # PyTorch's own draws.
    sample: Tensor
    # How far a sound generator's distribution function may be from the exact one.
    slack: float

    def is_certain(self) -> Tensor:
        """The draws that can have only one value."""
        first, last = self.parameters[0], self.parameters[-1]
        certain = {
            BERNOULLI: lambda: (first == 0) | (first == 1),
            "uniform": lambda: first == last,
            "integers": lambda: first == last,
            "normal": lambda: last == 0,
            "geometric": lambda: first == 1,
            "poisson": lambda: first == 0,
        }.get(self.family, lambda: torch.tensor([False]))()
        return certain.expand(self.sample.numel()).view(self.sample.shape)


def name_of(op: Any) -> str:
    return str(op.overloadpacket.__name__).removesuffix("_").removesuffix("_like")


def has_law(op: Any) -> bool:
    return op.namespace == "aten" and name_of(op) in FAMILIES


def parameters_of(op: Any, args: Json) -> list[Any]:
    """As the call has them."""
    names = FAMILIES[name_of(op)][1]
    # Without a `p`, the operand holds the probabilities.
    return [args.get(own, args.get("self")) if isinstance(own, str) else own for own in names]


def law_of(op: Any, args: Json, sample: Tensor) -> Law:
    name, family = name_of(op), FAMILIES[name_of(op)][0]
    given = parameters_of(op, args)
    floats = [x.dtype for x in (sample, *given) if isinstance(x, Tensor) and x.is_floating_point()]
    slack = 2 * max(torch.finfo(dtype).eps for dtype in (*floats, torch.float32))
    if family == BERNOULLI and not isinstance(given[0], Tensor):
        # That of comparing it with a uniform number of the mask's own dtype.
        slack /= 4
    parameters = [torch.as_tensor(own, dtype=torch.float64).detach() for own in given]
    if family == "poisson" and parameters[0].max() > NORMAL_RATE:
        slack += 0.1 / math.sqrt(NORMAL_RATE)
    if family == "integers":
        low, last = integer_range(args, sample.dtype)
        parameters = [torch.tensor([low]), torch.tensor([last])]
        slack += min(last - low, MODULO_RANGE) / 2**34
    elif name == "randperm":
        parameters = [torch.ones(sample.shape, dtype=torch.float64)]
    elif family == "choices":
        family = family if args["replacement"] else "distinct"
    else:
        parameters = [(x.expand(sample.shape) if x.dim() else x).flatten() for x in parameters]
    return Law(name, family, [x.contiguous() for x in parameters], sample, slack)


def integer_range(args: Json, dtype: torch.dtype) -> tuple[int, int]:
    """The least and the greatest value of `randint` or `random_`."""
    low: int = args.get("low") or args.get("from") or 0
    high = args.get("high", args.get("to"))
    if high is not None:
        return low, int(high) - 1
    if dtype.is_floating_point:
        return low, 2 ** round(1 - math.log2(torch.finfo(dtype).eps))
    return low, 1 if dtype == torch.bool else torch.iinfo(dtype).max
