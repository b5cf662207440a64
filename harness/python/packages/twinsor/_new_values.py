"""Values for the second call, which shows whether the kernel computes its answer anew.

A kernel may rely on what its inputs are: sorted, symmetric, normalised, a causal mask, valid
indices. So the change is the gentlest that changes the reference's result. Moving whole rows keeps
whatever holds within a row, and between the rows of tensors that have the same batch.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import torch
from torch import Tensor
from twinsor_oracle.dtypes import DTYPE_NAMES, finite, largest, widen
from twinsor_oracle.storage import address

from ._expected import Expected
from ._reference import Reference
from ._report import OracleError
from ._tensors import Tensors, copies, has_memory, is_same, write


def is_real(tensor: Tensor) -> bool:
    """Whether it holds measured values, and not counts or flags."""
    return tensor.is_floating_point() or tensor.is_complex()


def changeable(values: Tensors, names: Collection[str], fixed: Collection[str]) -> Tensors:
    """Those of `names` that share no storage with a `fixed` one."""
    held = {address(values[name]) for name in fixed}
    found = {name: values[name] for name in names if has_memory(values[name])}
    found = {name: own for name, own in found.items() if own.dtype in DTYPE_NAMES}
    return {name: own for name, own in found.items() if own.numel() and address(own) not in held}


def with_changes(values: Tensors, changes: Tensors) -> Tensors:
    own = copies(values)
    for name, changed in changes.items():
        if changed.dtype == own[name].dtype:
            write(own[name], changed)
        else:
            own[name] = changed
    return own


def first_axis(x: Tensor) -> int | None:
    return next((at for at in range(x.dim()) if x.shape[at] > 1 and x.stride(at)), None)


def numbers(x: Tensor) -> Tensor:
    return x.abs().double() if x.is_complex() else x.double()


def has_pattern(tensor: Tensor) -> bool:
    """Whether its rows seem to belong where they are."""
    axis, x = first_axis(tensor), numbers(tensor)
    if axis is None or not x.isfinite().all() or 8 * int((x == 0).sum()) > x.numel():
        return True
    steps = x.diff(dim=axis)
    if steps.min() >= 0 or steps.max() <= 0:
        return True
    if x.dim() < 2 or axis < x.dim() - 2 or x.shape[-1] != x.shape[-2]:
        return False
    sizes = x.abs()
    is_dominant = bool((sizes.diagonal(dim1=-2, dim2=-1) == sizes.amax(-1)).all())
    return is_dominant or torch.allclose(sizes, sizes.mT, rtol=0.02, atol=1e-4 * largest(x))


def has_scale(tensor: Tensor) -> bool:
    """Whether its sizes seem to mean something: it holds whole numbers, or is normalised."""
    x = torch.atleast_1d(finite(numbers(tensor)))
    totals = [x.sum(-1), x.square().sum(-1), x.exp().sum(-1)]
    return torch.equal(x, x.round()) or any(largest(own - 1) < 0.02 for own in totals)


def moved(x: Tensor) -> Tensor:
    axis = first_axis(x)
    return x if axis is None else x.index_select(axis, torch.arange(x.shape[axis]).roll(1))


def halved(x: Tensor) -> Tensor:
    if x.dtype == torch.bool:
        return ~x
    return (widen(x) / 2 if is_real(x) else x.long() // 2).to(x.dtype)


def is_centred(x: Tensor) -> bool:
    """Whether halving keeps it in its range."""
    low, high = numbers(x).aminmax()
    return bool(low < 0 < high)


def gentle(inputs: Tensors, are_derived: bool) -> Iterator[Tensors]:
    """If some `are_derived` from others, as a saved mean is, only moving keeps that true."""
    reals = {name: own for name, own in inputs.items() if is_real(own)}
    rows = {name: moved(own) for name, own in reals.items() if not has_pattern(own)}
    free = [name for name, own in reals.items() if not has_scale(own)]
    # Moving alone would leave a stale maximum or mean of the whole tensor right.
    centred = [name for name in free if name in rows and is_centred(reals[name])]
    yield rows | {name: halved(rows[name]) for name in centred if not are_derived}
    yield rows | {name: halved(rows.get(name, reals[name])) for name in free}


def bold(inputs: Tensors) -> Iterator[Tensors]:
    reals = {name: own for name, own in inputs.items() if is_real(own)}
    yield {name: halved(own) for name, own in reals.items()}
    yield {name: moved(own) for name, own in inputs.items()}
    yield {name: halved(own) for name, own in inputs.items()}
    yield {name: (widen(own) + 1).to(own.dtype) for name, own in reals.items()}


def significance(dtype: torch.dtype) -> float:
    """A change of this share takes half the digits, which rounding does not."""
    return math.sqrt(torch.finfo(dtype).eps)


def differs(old: Tensor, new: Tensor) -> bool:
    if old.shape != new.shape or not is_real(old):
        return not is_same(old, new)
    change, size = (largest(finite(own.abs())) for own in (widen(new) - widen(old), widen(old)))
    return change > significance(old.dtype) * size


def not_finite(tensors: Tensors) -> int:
    return sum(int((~widen(own).isfinite()).sum()) for own in tensors.values() if is_real(own))


def count_changed(first: Expected, old: Tensors, second: Expected) -> int:
    """The results and written inputs that change. It is -1 if the new inputs are out of range."""
    new = second.tensors()
    if new.keys() != old.keys() or not_finite(new) > not_finite(old):
        return -1
    names = [name for name in (*first.results, *first.written) if name in old]
    return sum(differs(old[name], new[name]) for name in names)


def second_call(reference: Reference, first: Expected, inputs: Tensors) -> Expected:
    """With new values for some of `inputs`, or with the same if no others are valid."""
    old = first.tensors()
    most = sum(name in old and old[name].numel() > 0 for name in (*first.results, *first.written))
    best, score = first, -1
    are_derived = any(name not in first.written for name in first.unread)
    for candidates, enough in ((gentle(inputs, are_derived), most), (bold(inputs), 0)):
        for changes in filter(None, candidates) if score < 1 else []:
            try:
                second = reference.evaluate(with_changes(first.values, changes), draw=1)
            except OracleError:
                continue
            count = count_changed(first, old, second)
            # A bold change that shows nothing is not worth its risk.
            if count > score and (count or enough):
                best, score = second, count
            if score >= max(1, enough):
                break
    return best
