"""Indices that sort or select. Any that point at keys as good as PyTorch's are valid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..program import Json, Program
from .formats import same
from .ties import SELECTIONS

# Among exact ties, these must pick the first.
EXTREMA = {"argmax", "argmin", "max", "min"}


@dataclass
class Selection:
    indices: str
    values: str | None
    operand: Tensor
    # With no `dim`, the indices count through the flattened operand.
    dim: int | None
    is_stable: bool
    is_unordered: bool

    @property
    def order(self) -> Json:
        return {"dim": (self.dim or 0) % self.operand.dim(), "unordered": self.is_unordered}

    def keys(self, slack: Tensor | None) -> Tensor:
        """A rank for each element of the operand, shared by those that may come in either order.

        `slack` is how far each may be from PyTorch's value, if any may.
        """
        parts = (self.operand.detach(), torch.zeros(self.operand.shape) if slack is None else slack)
        values, slack = (part.flatten() if self.dim is None else part for part in parts)
        dim = self.order["dim"]
        values, places = values.movedim(dim, -1).sort(stable=True)
        slack = slack.movedim(dim, -1).gather(-1, places).double()
        lower, upper = values[..., :-1], values[..., 1:]
        # How far up those before each gap may reach, and how far down those after it.
        is_fixed = ~(slack > 0) | ~values.isfinite()
        up = (slack + values.double()).masked_fill(is_fixed, -torch.inf).cummax(-1).values[..., :-1]
        down = (
            (slack - values.double()).masked_fill(is_fixed, -torch.inf).flip(-1).cummax(-1).values
        )
        down = -down.flip(-1)[..., 1:]
        is_near = (up.isfinite() & (up >= down.fmin(upper))) | (down.isfinite() & (down <= lower))
        # An element may come anywhere if it may be anything, or need not have overflowed.
        is_near |= (slack.isinf() | (~values.isfinite() & (slack > 0))).any(-1, keepdim=True)
        is_tied = is_near if self.is_stable else is_near | same(lower, upper)
        ranks = torch.zeros_like(places)
        ranks[..., 1:] = (~is_tied).cumsum(-1)
        return torch.empty_like(ranks).scatter_(-1, places, ranks).movedim(-1, dim)


def may_write(step: Json) -> bool:
    return bool(step["op"].endswith("_") or step.get("mutates"))


def selections(program: Program) -> Iterator[Selection]:
    steps = program.request["steps"]
    for at, step in enumerate(steps):
        op, args, results = step["op"], step["args"], step["results"]
        if op in {*SELECTIONS, *EXTREMA, "argsort"} and (op.startswith("arg") or len(results) == 2):
            operand = program.scope[args["self"]["tensor"]]
            # What a later step has written to is no longer what was selected, or from what.
            tensors = [operand, *(program.scope[name] for name in results)]
            is_stale = any(tensor._version for tensor in tensors) and any(
                map(may_write, steps[at + 1 :])
            )
            if operand.dim() and operand.numel() and not is_stale:
                values = results[0] if len(results) == 2 else None
                is_stable = op in EXTREMA or bool(args.get("stable"))
                yield Selection(
                    results[-1],
                    values,
                    operand,
                    args["dim"],
                    is_stable,
                    args.get("sorted") is False,
                )
