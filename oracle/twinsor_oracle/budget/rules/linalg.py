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

# Past this many rows, `cdist` goes by a product of matrices.
FEW_POINTS = 25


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


def infinite_squares(seen: Observed) -> Tensor | None:
    """`|a|^2 + |b|^2 - 2ab` makes NaN of an infinite distance, and the differences do not."""
    a, b, mode = seen.args["x1"], seen.args["x2"], seen.args.get("compute_mode")
    has_many = mode != 2 and max(a.shape[-2], b.shape[-2]) > FEW_POINTS
    if "p" in seen.args and not (seen.args["p"] == 2 and (mode == 1 or has_many)):
        return None
    has_nan: Tensor = a.isnan().any(-1).unsqueeze(-1) | b.isnan().any(-1).unsqueeze(-2)
    return seen.result.isnan() & ~has_nan


def sign_of_nan(seen: Observed) -> Tensor | None:
    """These slopes are signs. That of NaN is NaN in the CPU's kernel, and 0 by `sign`."""
    return seen.result.isnan() if seen.args["p"] in (1, math.inf) else None


SIGNS = [Finder(sign_of_nan, Reason.KERNELS)]

declare(
    "_cdist_forward _euclidean_dist", Rule(unspecified=[Finder(infinite_squares, Reason.KERNELS)])
)
declare("_cdist_backward", Rule(kernel=cdist_backward, unspecified=SIGNS))
declare("_pdist_backward", Rule(kernel=pdist_backward, unspecified=SIGNS))
