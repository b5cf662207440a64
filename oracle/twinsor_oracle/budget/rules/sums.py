"""Sums, counts and products along axes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...dtypes import finite
from ..arithmetic import DEFAULT
from ..kinds.base import EXACT, INFERRED, When, given
from ..kinds.casts import out_of_range
from ..kinds.opaque import Opaque
from ..kinds.orders import along_axes, running
from ..kinds.sums import SUM, Sum
from ..reasons import Reason
from ..tape import Args, Jitter, Observed
from .registry import Finder, Indices, Packing, Rule, declare

# A product of up to this many factors may be taken in any order. Longer ones go in runs, since the
# worst order of a thousand ordinary numbers overflows, and no kernel has that order.
FEW_FACTORS = 64


def along(values: Tensor, seen: Observed) -> Tensor:
    """The sum of `values` over the axes that a call reduces."""
    return values.sum(seen.args.get("dim"), keepdim=True).reshape(seen.result.shape)


def undefined_cast(seen: Observed, is_running: bool = False) -> Tensor | None:
    """With an integer `dtype`, the elements are cast first."""
    undefined = out_of_range(seen.args["self"], seen.result.dtype)
    if undefined is None:
        return None
    return (undefined.cumsum(seen.args["dim"]) if is_running else along(undefined, seen)) > 0


def leaves_range(seen: Observed, is_running: bool = False) -> Tensor | None:
    """Where a partial product overflows or underflows, though the whole does not do just that."""
    x, dim, format = (
        seen.args["self"].double(),
        seen.args.get("dim"),
        DEFAULT.working(seen.result.dtype),
    )
    if not x.dim() or not x.numel():
        return None
    x = x.flatten() if dim is None else x.movedim(dim, -1)
    logs = finite(x.abs().log())
    if not is_running and x.shape[-1] <= FEW_FACTORS:
        rise, fall = logs.clamp(min=0).cumsum(-1), -logs.clamp(max=0).cumsum(-1)
    else:
        level = logs.cumsum(-1)
        rise = (level - level.cummin(-1).values.clamp(max=0)).cummax(-1).values
        fall = (level.cummax(-1).values.clamp(min=0) - level).cummax(-1).values
    high, low = math.log(format.largest), math.log(format.least_normal)
    # It is NaN where the product is NaN in any order.
    size = x.abs().log().cumsum(-1)
    found: Tensor = ((rise > high) & (size <= high)) | ((-fall < low) & (size >= low))
    return (
        found.movedim(-1, seen.args["dim"])
        if is_running
        else found[..., -1].reshape(seen.result.shape)
    )


def cast_first(args: Args) -> Args:
    """The operand is cast to a narrower `dtype` first, so its gradient may be computed in that."""
    x, dtype = args["self"], args.get("dtype")
    return (
        {**args, "self": x.to(dtype)}
        if dtype and dtype.is_floating_point and x.requires_grad
        else args
    )


def histogram(seen: Observed, jitter: Jitter) -> Any:
    """A density is divided by the difference of two rounded edges."""
    if not seen.args.get("density") or isinstance(seen.args.get("bins"), Tensor):
        return None
    counts, edges = torch.ops.aten.histogram.bin_ct(**{**seen.args, "density": False})
    return counts / counts.sum() / edges.diff(), edges


CAST = Finder(undefined_cast, Reason.UNDEFINED, only_floats=False)
RUNNING_CAST = CAST._replace(find=partial(undefined_cast, is_running=True))
RANGE = Finder(leaves_range, Reason.OVERFLOW)
RUNNING_RANGE = RANGE._replace(find=partial(leaves_range, is_running=True))
# The decomposition of a product takes memory in the square of its length.
PRODUCT = partial(Rule, decomposition=None, opaque=Opaque(is_product=True))

declare(
    "sum",
    Rule(Sum(peak=along_axes), unspecified=[CAST], indices=Indices.COUNTS, packing=Packing.MERGES),
)
declare(
    "cumsum",
    Rule(
        Sum(peak=running),
        unspecified=[RUNNING_CAST],
        gradient_args=cast_first,
        indices=Indices.COUNTS,
    ),
)
declare("prod", PRODUCT(unspecified=[CAST, RANGE]))
declare("cumprod", PRODUCT(unspecified=[RUNNING_CAST, RUNNING_RANGE], gradient_args=cast_first))
declare("nansum trace unfold_backward", Rule(SUM))
declare("embedding_dense_backward", Rule(When(given("scale_grad_by_freq"), INFERRED, SUM)))
declare("bincount count_nonzero", Rule(indices=Indices.COUNTS))
declare("histc", Rule(EXACT, indices=Indices.COUNTS))
declare("histogram", Rule(formula=histogram))
