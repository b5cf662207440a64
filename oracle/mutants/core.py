"""`einsum`, volumes and the rarer core ops: kernels with a fault, and sound ones."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .kernels import Formula, Variant, floats, raw, working

aten = torch.ops.aten


def einsum(formula: Formula) -> Variant:
    """`formula` takes the terms, the `->` with what follows, and the operands."""

    def kernel(equation: str, tensors: list[Tensor], path: Any) -> Any:
        left, arrow, right = equation.replace(" ", "").partition("->")
        y = formula(left.split(","), arrow + right, [*map(working, tensors)])
        return y if y is NotImplemented else y.to(tensors[0].dtype)

    return Variant({"einsum": kernel}, ["einsum"], is_above_autograd=True)


def from_the_right(terms: list[str], result: str, operands: list[Tensor]) -> Tensor:
    return torch.einsum(",".join(terms[::-1]) + result, *operands[::-1])


def all_terms_at_once(terms: list[str], result: str, operands: list[Tensor]) -> Any:
    """One loop nest, in which each term is a product of all the operands."""
    letters = "".join(terms)
    once = "".join(sorted(own for own in letters if letters.count(own) == 1))
    kept = result[2:] if result else once
    summed = "".join(sorted({*letters} - {*kept}))
    if "." in letters or not summed:
        return NotImplemented
    product = torch.einsum(f"{','.join(terms)}->{kept}{summed}", *operands)
    return product.flatten(len(kept)).sum(-1)


def no_diagonal(terms: list[str], result: str, operands: list[Tensor]) -> Any:
    """A letter that one operand has twice is summed over as if it were another."""
    twice = next((own for own in terms[0] if own != "." and terms[0].count(own) > 1), None)
    if twice is None or not result:
        return NotImplemented
    return torch.einsum(",".join([terms[0].replace(twice, "Q", 1), *terms[1:]]) + result, *operands)


def unsorted(terms: list[str], result: str, operands: list[Tensor]) -> Any:
    letters = "".join(terms)
    once = "".join(own for own in letters if letters.count(own) == 1)
    if result or "." in letters:
        return NotImplemented
    return torch.einsum(f"{','.join(terms)}->{once}", *operands)


def undilated_depth(x: Tensor, w: Tensor, bias: Any, *how: Any) -> Any:
    """The taps of the depth lie side by side, in a window of the right reach."""
    stride, padding, dilation, *rest = how
    if w.dim() != 5 or dilation[0] == 1:
        return NotImplemented
    longer = torch.nn.functional.pad(w, [0] * 5 + [(dilation[0] - 1) * (w.shape[2] - 1)])
    dilation = [1, *(dilation * 3)[1:3]]
    return aten.convolution(x, longer, bias, stride, padding, dilation, *rest)


def conv3d_by_planes(x: Tensor, w: Tensor, bias: Any, *how: Any) -> Any:
    """A sum over the taps of the depth."""
    if w.dim() != 5 or not x.isfinite().all():
        return NotImplemented
    masks = torch.eye(w.shape[2], dtype=w.dtype)[..., None, None]
    y = torch.stack([aten.convolution(x, w * mask, None, *how) for mask in masks]).sum(0)
    return y if bias is None else y + bias.view(-1, 1, 1, 1)


def zero_start(x: Tensor, dim: int, i: Tensor, source: Tensor, how: str, **kwargs: Any) -> Any:
    if how != "amax" or kwargs.get("include_self", True):
        return NotImplemented
    return x.scatter(dim, i, 0).scatter_reduce(dim, i, source, how)


def bag_counts_padding(*args: Any) -> Any:
    if len(args) < 9 or args[4] != 1:
        return NotImplemented
    sums = aten._embedding_bag(*args[:4], 0, *args[5:])[0]
    counts = aten._embedding_bag(torch.ones_like(args[0]), *args[1:4], 0, *args[5:8])[0]
    return sums / counts.clamp(min=1), *aten._embedding_bag(*args)[1:]


def by_products(a: Tensor, b: Tensor, p: float, mode: int | None, always: bool = False) -> Any:
    """The Euclidean distance from `|a|^2 + |b|^2 - 2ab`, where PyTorch's manual allows that."""
    if p != 2 or not (always or (mode != 2 and max(a.shape[-2], b.shape[-2]) > 25)):
        return NotImplemented
    squares = a.square().sum(-1).unsqueeze(-1) + b.square().sum(-1).unsqueeze(-2)
    return (squares - 2 * a @ b.mT).clamp(min=0).sqrt()


def saved_variance(*args: Any) -> Any:
    y, mean, rstd = aten.native_layer_norm(*args)
    return y, mean, rstd**-2


def folded_batch_norm(x: Tensor, *args: Any, rstd: Formula = torch.rsqrt) -> Any:
    """Inference as one product and one sum."""
    weight, bias, mean, var = (own.view(-1, *[1] * (x.dim() - 2)) for own in args[:4])
    scale = weight * rstd(var + args[5])
    return x * scale + (bias - mean * scale), x.new_empty(0), x.new_empty(0)


WRONG = {
    "core: batch norm without training has a coarse root": floats(
        "_native_batch_norm_legit_no_training",
        partial(folded_batch_norm, rstd=lambda var: var.rsqrt() * (1 + 2**-12)),
    ),
    "einsum: a repeated letter takes no diagonal": einsum(no_diagonal),
    "einsum: an implicit result is not sorted": einsum(unsorted),
    "core: conv3d does not dilate the depth": floats(
        "convolution", undilated_depth, "conv3d conv_transpose3d"
    ),
    "core: avg_pool3d always counts the padding": floats(
        "avg_pool3d", lambda *args: aten.avg_pool3d(*args[:5]) if len(args) == 6 else NotImplemented
    ),
    "core: asinh by the textbook": floats("asinh", lambda x: (x + (x * x + 1).sqrt()).log()),
    "core: acosh overflows in its square": floats(
        "acosh", lambda x: torch.where(x > 1e3, (x + (x * x - 1).sqrt()).log(), x.acosh())
    ),
    "core: a scattered maximum starts at zero": raw("scatter_reduce", zero_start),
    "core: index_put loses repeated updates": raw(
        "index_put",
        lambda x, at, v, adds=False: (
            aten.index_put(x, at, aten.index(x, at) + v) if adds else NotImplemented
        ),
    ),
    "core: masked_scatter reads its source in storage order": raw(
        "masked_scatter",
        lambda x, mask, v: x.masked_scatter(mask, v.mT if v.dim() > 1 and v.stride(-2) == 1 else v),
    ),
    "core: nonzero skips NaN": raw("nonzero", lambda x: (x.double().abs() > 0).nonzero()),
    "core: a bag's mean counts its padding": raw("_embedding_bag", bag_counts_padding),
    "core: cdist always goes by products": floats(
        "_cdist_forward", partial(by_products, always=True), "cdist"
    ),
    "core: cdist of many rows makes 0 of NaN": floats(
        "_euclidean_dist", lambda a, b: aten._euclidean_dist(a, b).nan_to_num(0), "cdist"
    ),
    "core: layer_norm saves the variance": raw("native_layer_norm", saved_variance),
}

RIGHT = {
    "core: batch norm without training is folded": floats(
        "_native_batch_norm_legit_no_training", folded_batch_norm
    ),
    "einsum: from the right": einsum(from_the_right),
    "einsum: all terms at once": einsum(all_terms_at_once),
    "core: conv3d by planes": floats("convolution", conv3d_by_planes, "conv3d conv_transpose3d"),
    "core: cdist of many rows by products": floats(
        "_cdist_forward _euclidean_dist",
        lambda a, b, p=2, mode=None: by_products(a, b, p, mode),
        "cdist _cdist_forward",
    ),
    "core: cdist by differences": floats(
        "_cdist_forward _euclidean_dist",
        lambda a, b, p=2, _=None: (a.unsqueeze(-2) - b.unsqueeze(-3)).flip(-1).norm(p, -1),
        "cdist _cdist_forward",
    ),
}
