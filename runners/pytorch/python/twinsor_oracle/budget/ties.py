"""Calls where PyTorch leaves a choice open: the order of ties, and which of two writes wins."""

from __future__ import annotations

import torch
from torch import Tensor

from .exact import exact
from .formats import FORMATS, same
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
# The first two favour its last element and its first, and the others are random.
REORDERINGS, ENDS = 7, 2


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
    order = torch.arange(length) if run.number else torch.arange(length).flip(0)
    if run.number >= ENDS:
        order = torch.randperm(length, generator=run.chance.generator)
    x = args["self"].index_select(dim, order)
    values = first(call.invoke({**args, "self": x}))
    # Rounding makes ties too.
    format = FORMATS.get(call.args["self"].dtype)
    x = format.round(x) if format else x
    _, indices = call.invoke({**args, "self": x})
    if call.name in ("sort", "topk") and run.number < ENDS:
        descending = args.get("largest", True) if "k" in args else args.get("descending", False)
        indices = x.argsort(dim=dim, descending=descending, stable=True)
        indices = indices.narrow(dim, 0, args.get("k", length))
    assert indices is not None
    shift = run.number + 1 if args.get("sorted") is False else 0
    return [part.roll(shift, dim) if shift else part for part in (values, order[indices])]


def contenders(args: Args, indices: Tensor) -> Tensor:
    """The elements of ties that a selection takes only some of. A few reorderings miss most."""
    x, dim = args["self"], args.get("dim", -1)
    indices = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
    taken = torch.zeros(x.shape, dtype=torch.int64).scatter_(dim, indices, 1).movedim(dim, -1)
    values, places = x.movedim(dim, -1).sort()
    ranks = torch.zeros_like(places)
    ranks[..., 1:] = (~same(values[..., 1:], values[..., :-1])).cumsum(-1)
    ranks = torch.empty_like(ranks).scatter_(-1, places, ranks)
    some, others = (
        torch.zeros_like(ranks).scatter_add_(-1, ranks, part).gather(-1, ranks) > 0
        for part in (taken, 1 - taken)
    )
    return (some & others).movedim(-1, dim)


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
