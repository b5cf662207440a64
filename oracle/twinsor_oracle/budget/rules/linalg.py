"""Products of matrices, convolutions, factorisations, transforms and distances."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ...dtypes import finite
from ..kinds.opaque import Opaque
from ..kinds.orders import inner
from ..kinds.sums import Sum
from ..reasons import Reason
from ..tape import Args, Observed
from .registry import Finder, Rule, declare

aten = torch.ops.aten


def unread_product(seen: Observed) -> Tensor | None:
    """With an `alpha` of zero, BLAS does not read the factors, and PyTorch's own loops do."""
    return ~seen.again(alpha=1, beta=0).isfinite() if seen.args.get("alpha", 1) == 0 else None


UNREAD = [Finder(unread_product, Reason.SKIPPED)]
GRADIENTS = [("grad_output", "weight"), ("grad_output", "input"), ("grad_output",)]

declare("mm bmm", Rule(Sum([("self", "mat2")], peak=inner, is_matmul=True)))
declare("mv", Rule(Sum([("self", "vec")], peak=inner)))
declare("dot", Rule(Sum([("self", "tensor")], peak=inner)))
declare("vdot", Rule(Sum([("self", "other")], peak=inner, conjugates=True)))
declare("addmm", Rule(Sum([("mat1", "mat2")], "self", inner), unspecified=UNREAD))
declare("addmv", Rule(Sum([("mat", "vec")], "self", inner), unspecified=UNREAD))
declare("baddbmm", Rule(Sum([("batch1", "batch2")], "self", inner), unspecified=UNREAD))
declare("addbmm", Rule(Sum([("batch1", "batch2")], "self"), unspecified=UNREAD))
declare("convolution", Rule(Sum([("input", "weight")], addend="bias", is_convolution=True)))
declare("convolution_backward", Rule(Sum(GRADIENTS, is_convolution=True)))
# oneDNN has no f64, and some of its kernels then read the bytes as f32 without a word.
declare(
    """mkldnn_convolution mkldnn_rnn_layer mkldnn_rnn_layer_backward mkldnn_linear
    mkldnn_linear_backward mkldnn_linear_backward_input mkldnn_linear_backward_weights
    mkldnn_max_pool2d mkldnn_max_pool2d_backward mkldnn_max_pool3d mkldnn_max_pool3d_backward
    mkldnn_adaptive_avg_pool2d mkldnn_adaptive_avg_pool2d_backward mkldnn_reorder_conv2d_weight
    mkldnn_reorder_conv3d_weight _mkldnn_reshape _mkldnn_transpose to_mkldnn to_mkldnn_backward""",
    Rule(has_f64=False),
)


def cutoff(args: Args, limits: torch.finfo) -> float:
    return limits.eps * int(max(args["self"].shape[-2:], default=1))


def relative_cutoff(args: Args, limits: torch.finfo) -> Args:
    """An `atol` above zero takes the place of the default."""
    rtol = torch.tensor(cutoff(args, limits), dtype=torch.float64, device=args["self"].device)
    return {"rtol": rtol if args.get("atol") is None else rtol * (args["atol"] <= 0)}


def whole_transform(args: Args, size: Tensor) -> Tensor:
    """Each result is made of all the elements along `dim`, even one that is zero by symmetry."""
    # A complex result has its parts along one more axis.
    axes = [*args["dim"], *range(args["self"].dim(), size.dim())]
    return finite(size.square().mean(axes, keepdim=True).sqrt())


# These are made of singular vectors, so each element errs in proportion to the largest.
NORMWISE = Opaque(scale=lambda _, size: size.amax((-2, -1), keepdim=True))

declare("linalg_polar linalg_matrix_sqrth", Rule(opaque=NORMWISE))
declare("linalg_pinv", Rule(opaque=NORMWISE, defaults=relative_cutoff))
declare("linalg_lstsq", Rule(defaults=lambda args, limits: {"rcond": cutoff(args, limits)}))
declare("_fft_r2c _fft_c2c _fft_c2r", Rule(opaque=Opaque(scale=whole_transform)))


def cdist_backward(grad_output: Tensor, x1: Tensor, x2: Tensor, p: float, cdist: Tensor) -> Any:
    """The kernel finds the largest difference by equality with `cdist`, which noise would spoil."""
    cdist = aten._cdist_forward(x1, x2, p, None) if p == math.inf else cdist
    return aten._cdist_backward(grad_output, x1, x2, p, cdist)


def pdist_backward(grad_output: Tensor, self: Tensor, p: float, pdist: Tensor) -> Any:
    pdist = aten._pdist_forward(self, p) if p == math.inf else pdist
    return aten._pdist_backward(grad_output, self, p, pdist)


declare("_cdist_backward", Rule(kernel=cdist_backward))
declare("_pdist_backward", Rule(kernel=pdist_backward))
