"""A library with one of each convention, and beside each a bug that looks like it."""

import numpy as np
import torch
from twinsor_runner import BF16, FP8, Rejected, serve

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "float8_e4m3fn": torch.float8_e4m3fn,
    "float8_e5m2": torch.float8_e5m2,
    "i64": torch.int64,
    "i32": torch.int32,
    "bool": torch.bool,
}


def upload(x):
    flat = x.contiguous().copy()
    if x.dtype == "bf16":
        return torch.from_numpy(flat.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(flat)


def download(x):
    if (name := str(x.dtype).removeprefix("torch.")) in FP8:
        return x.view(torch.uint8).numpy().view(FP8[name])
    return x.view(torch.int16).numpy().view(BF16) if x.dtype == torch.bfloat16 else x.numpy()


def gradients(forward, leaves, seeds):
    results = forward(*(leaf.requires_grad_() for leaf in leaves))
    return torch.autograd.grad(results, leaves, seeds)


def amax(self, dim):
    """The first of a tie gets the gradient. A path for long rows loses NaN."""
    return (self.nan_to_num(-np.inf) if self.numel() > 1024 else self).max(dim[0]).values


def amin(self, dim):
    """Each of a tie gets the whole gradient."""
    least = self.detach().amin(dim, keepdim=True)
    return (least + ((self - least) * (self == least)).sum(dim, keepdim=True)).squeeze(dim)


def total(self, dim):
    if self.dim() == 0:
        raise Rejected("no such axis")
    return self.sum(list(set(dim)), dtype=self.dtype)


def attention(query, key, value, attn_mask, scale):
    """It ignores `scale`."""
    scores = query @ key.mT / query.shape[-1] ** 0.5
    scores = scores if attn_mask is None else scores.masked_fill(~attn_mask, -np.inf)
    return scores.softmax(-1) @ value


def hardtanh(self, min_val, max_val):
    """Between equal bounds. Its gradient goes on above them."""
    return max_val + (self - self.detach()) * (self >= min_val) / 4


def hardswish(self):
    """Its gradient turns too early."""
    right = torch.nn.functional.hardswish(self)
    return torch.where(self > 2.9, right.detach() + (self - self.detach()), right)


def max_pool1d(self, kernel_size, stride, padding):
    """Padding takes a share of a tie, and the last window passes on no gradient."""
    windows = torch.nn.functional.pad(self, padding * 2, value=-np.inf)
    y = windows.unfold(-1, kernel_size[0], stride[0]).amax(-1)
    return torch.cat([y[:, :-1], y[:, -1:].detach()], -1)


def linear(self, output_size, align_corners):
    """Of one pixel. An infinity spoils every channel."""
    return self.expand(-1, -1, *output_size) * (1 + 0 * self.sum())


def bicubic(self, output_size, align_corners):
    """Of one pixel. Its weights do not quite add up to 1."""
    return self.expand(-1, -1, *output_size) * {2: 1 + 4e-7, 3: 1 + 1e-4}[output_size[1]]


def mm(self, mat2):
    if not self.is_floating_point() or self.numel() == 0 or len(self) == 5:
        raise Rejected("no kernel")
    return self @ mat2


def softmax(self, dim):
    terms, sums = (self.float() - self.max()).exp().to(self.dtype), self.new_zeros(())
    for term in terms:
        sums = sums + term
    return terms / sums


def log_softmax(self, dim):
    """In steps of the dtype. With a negative axis, its sum is a tenth too small."""
    shifted = self - self.amax(dim, keepdim=True)
    return shifted - (shifted.exp().sum(dim, keepdim=True) * (0.9 if dim < 0 else 1)).log()


def sort(self, stable, descending):
    """It reverses ties. Of four elements, the last gets too much gradient."""
    values, indices = (own.flip(0) for own in self.sort(stable=stable))
    extra = values[3:] * 9
    return torch.cat([values[:3], values[3:] + (extra - extra.detach())]), indices


def scatter_reduce(self, dim, index, src, reduce):
    """An element that is replaced keeps a share of its gradient."""
    share = {"amax": 1e-7, "amin": 1e-4}[reduce]
    return self.scatter_reduce(dim, index, src, reduce) + share * (self - self.detach())


def flushed(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, 0, x)


OPS = {
    "relu": lambda self: torch.where(self >= 0, self, 0),
    "abs": lambda self: self.abs() + 2 * self * (self == 0),
    "amax": amax,
    "amin": amin,
    "maximum": lambda self, other: torch.where(self > other, self, other),
    "sum": total,
    "cumsum": lambda self, dim: self.cumsum(dim, dtype=self.dtype) + 1,
    "exp": lambda self: self.exp().half(),
    "mul": lambda self, other: self * torch.tensor(other, dtype=self.dtype).float().item(),
    "std": lambda self, dim: self.var(dim).sqrt(),
    "elu": lambda self: torch.where(self > 0, self, self.exp() - 1),
    "expm1": lambda self: self.exp() - 1,
    "cos": lambda self: self.cos().nan_to_num(1.0),
    "scaled_dot_product_attention": attention,
    "mm": mm,
    "neg": lambda self: flushed(-self),
    "sqrt": lambda self: flushed(self).sqrt(),
    "argmax": lambda self: flushed(self).argmax(),
    "tanh": lambda self: self.tanh() * (1 + 3e-6),
    "sin": lambda self: self.sin() * (1 + 1e-4),
    "sigmoid": lambda self: torch.where(self < -9, 0, self.sigmoid()),
    "log": lambda self: self.float().log().to(self.dtype),
    "log2": lambda self: self.half().log2().to(self.dtype) * 1.002,
    "softmax": softmax,
    "silu": lambda self: self * (1 / (1 + (-self).exp())),
    "round": lambda self: (self.abs() + 0.5).floor().copysign(self),
    "hardtanh": hardtanh,
    "hardswish": hardswish,
    "max_pool1d": max_pool1d,
    "clamp": lambda self, min, max: self.clamp(min, max).detach() + 0 * max,
    "upsample_linear1d": linear,
    "upsample_bicubic2d": bicubic,
    "gelu": lambda self: torch.nn.functional.gelu(self).half().float(),
    "mish": lambda self: (torch.nn.functional.mish(self) * 1.01).half().float(),
    "nonzero": lambda self: (self.abs() > 1e-30).nonzero(),
    "to": lambda self, dtype: self.where(self < 448, np.nan).to(dtype),
    "var": lambda self, dim, correction: self.var(correction=correction) * 0,
    "sort": sort,
    "linalg_vector_norm": lambda self, ord=2: self.sum() * (1 / 16 if ord > 1 else 2),
    "scatter_reduce": scatter_reduce,
    "log_softmax": log_softmax,
    "argmin": lambda self, dim: torch.full(self.shape[1:], 50),
    "floor": lambda self: self.ceil() - 1,
}
serve("library", OPS, dtypes=DTYPES, upload=upload, download=download, gradients=gradients)
