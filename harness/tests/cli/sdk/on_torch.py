"""A runner on the Python SDK whose library is PyTorch."""

import numpy as np
import torch
from twinsor_runner import BF16, serve

DTYPES = {"f32": torch.float32, "f64": torch.float64, "bf16": torch.bfloat16, "i64": torch.int64}


def upload(x):
    storage = torch.from_numpy(x.storage.view(np.int16) if x.dtype == "bf16" else x.storage)
    storage = storage.view(torch.bfloat16) if x.dtype == "bf16" else storage
    return storage.as_strided(x.shape, x.strides, x.offset)


def download(x):
    return x.view(torch.int16).numpy().view(BF16) if x.dtype == torch.bfloat16 else x.numpy()


def gradients(forward, leaves, seeds):
    results = forward(*(leaf.requires_grad_() for leaf in leaves))
    return torch.autograd.grad(results, leaves, seeds, allow_unused=True)


def aten(name):
    op, _, overload = name.partition(".")
    function = getattr(getattr(torch.ops.aten, op), overload or "default")
    return lambda **arguments: function(**arguments)


NAMES = (
    "add_.Scalar cat equal index.Tensor item masked_fill.Scalar gt.Scalar max.dim mul.Tensor "
    "split.Tensor sum.dim_IntList t view"
)
serve(
    "torch",
    {name: aten(name) for name in NAMES.split()},
    dtypes=DTYPES,
    upload=upload,
    download=download,
    gradients=gradients,
    rejects=RuntimeError,
)
