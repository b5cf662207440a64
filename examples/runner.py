"""A whole runner on NumPy, to copy from: twinsor verify --exec "python3 runner.py"."""

from typing import Any

import numpy as np
from twinsor_runner import Input, Unsupported, serve


def like(tensor: Any, other: Any) -> Any:
    if isinstance(other, np.ndarray) and other.dtype != tensor.dtype:
        raise Unsupported("NumPy has other rules for mixed dtypes")
    return other


def add(self: Any, other: Any, alpha: float) -> Any:
    return self + alpha * like(self, other)


# Each function takes the arguments of ATen's schema by name. A call that sets one that is not
# named here, such as sum's `dim`, or that does not fit its annotation, is declined.
OPS = {
    "abs": lambda self: np.abs(self),
    "add": add,
    "exp": lambda self: np.exp(self),
    "matmul": lambda self, other: self @ like(self, other),
    "mul": lambda self, other: self * like(self, other),
    "relu": lambda self: np.maximum(self, 0),
    "sum": lambda self: np.sum(self),
    "unbind": lambda self, dim: list(np.moveaxis(self, dim, 0)),
}

np.seterr(all="ignore")
serve(
    "numpy",
    OPS,
    version=np.__version__,
    dtypes=["f32", "f64"],
    upload=Input.view,  # To your tensor. With no strides, start from Input.contiguous.
    download=np.asarray,  # From your tensor to NumPy.
    rejects=ValueError,  # How the library refuses an invalid call.
)
