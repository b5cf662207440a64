"""Calls where PyTorch leaves a choice open: the order of ties, and which of two writes wins."""

from __future__ import annotations

import torch
from torch import Tensor

from .exact import exact
from .formats import same
from .replay import Kind, Run, first
from .tape import Args, Call, Results

# These return values and indices along `dim`. Which of several equal elements is meant is open.
SELECTIONS = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}

# An op that overwrites: its operand with the new values, and its twin that adds them.
WRITES = {
    "scatter": ("src", torch.ops.aten.scatter_add.default, {}),
    "index_copy": ("source", torch.ops.aten.index_add.default, {}),
    "index_put": ("values", torch.ops.aten.index_put.default, {"accumulate": True}),
    "put": ("source", torch.ops.aten.put.default, {"accumulate": True}),
}

# Runs with ties in other orders. An element of a tie stays in its place in all with odds below 1%.
REORDERINGS = 6


def is_open_selection(name: str, args: Args, results: Results) -> bool:
    if name not in SELECTIONS or len(results) != 2 or args.get("stable") or not args["self"].dim():
        return False
    ordered = args["self"].sort(args.get("dim", -1)).values.movedim(args.get("dim", -1), 0)
    return args.get("sorted") is False or bool(same(ordered[1:], ordered[:-1]).any())


def selection(call: Call, run: Run) -> Results:
    if run.kind is not Kind.ARBITRARY:
        return exact(call, run)
    args = run.operands(call)
    dim = args.get("dim", -1)
    length = args["self"].shape[dim]
    order = (
        torch.randperm(length, generator=run.chance.generator)
        if run.number
        else torch.arange(length).flip(0)
    )
    values, indices = call.invoke({**args, "self": args["self"].index_select(dim, order)})
    assert values is not None and indices is not None
    shift = run.number + 1 if args.get("sorted") is False else 0
    return [part.roll(shift, dim) if shift else part for part in (values, order[indices])]


def clashes(name: str, args: Args) -> Tensor | None:
    """Where different values are written to one element, if anywhere."""
    if (
        name not in WRITES
        or WRITES[name][0] not in args
        or args.get("accumulate")
        or args.get("reduce")
    ):
        return None
    key, adding, extra = WRITES[name]
    # Numbered, so that the test for equal values is exact: their variance is zero.
    numbers = args[key].double().nan_to_num().unique(return_inverse=True)[1].double()
    zeros = torch.zeros(args["self"].shape, dtype=torch.float64)
    count, total, squares = (
        adding(**{**args, **extra, "self": zeros, key: numbers**power}) for power in range(3)
    )
    found: Tensor = count * squares != total * total
    return found if found.any() else None


def write(call: Call, run: Run) -> Results:
    return [run.spoil(first(exact(call, run)), clashes(call.name, run.operands(call)))]
