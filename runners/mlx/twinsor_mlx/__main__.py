"""Tensors, errors and gradients."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np
from twinsor_runner import BF16, Input, Unsupported, serve
from twinsor_shared.arguments import Tensor, require

from .layers import LAYERS
from .ops import DTYPES, OPS

#: How MLX says that it lacks a gradient, a dtype or an option.
LACK = re.compile(
    r"[Nn]ot (yet )?(implemented|supported)|NYI|[Uu]nsupported|[Oo]nly .*(supported|allowed)"
    r"|[Oo]nly supports?|[Cc]annot calculate VJP|floating point type|Can only handle|must be 32-bit"
    r"|Cannot gather with indices type"
)


def declining(op: Callable[..., Any]) -> Callable[..., Any]:
    """Tells what MLX lacks from what it finds invalid, for which it has the same exceptions."""

    @functools.wraps(op)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return op(*arguments, **named)
        except (ValueError, IndexError, RuntimeError, OverflowError) as error:
            if LACK.search(str(error)):
                raise Unsupported(str(error)) from error
            raise

    return call


def upload(x: Input) -> Tensor:
    dtype = DTYPES[x.dtype]
    if 0 in x.shape:
        return mx.zeros(x.shape, dtype)
    is_bits = x.dtype == "bf16"
    flat = mx.array(x.storage.view("u2")).view(dtype) if is_bits else mx.array(x.storage, dtype)
    return mx.as_strided(flat, x.shape, x.strides, x.offset)


def download(tensor: Tensor) -> Any:
    # An exception inside NumPy's buffer protocol would abort the process.
    mx.eval(tensor)
    if tensor.dtype != mx.bfloat16:
        return np.array(tensor)
    return np.array(tensor.view(mx.uint16)).view(BF16)


def gradients(forward: Callable[..., Any], leaves: list[Tensor], seeds: list[Tensor]) -> Any:
    def checked(*inputs: Tensor) -> Any:
        results = forward(*inputs)
        is_alike = [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in seeds]
        require(is_alike, "no gradient of a result whose dtype or shape is not its seed's")
        return results

    found = mx.vjp(checked, leaves, seeds)[1]
    mx.eval(found)
    return found


def main() -> None:
    serve(
        "mlx",
        {name: declining(op) for name, op in {**OPS, **LAYERS}.items()},
        version=mx.__version__,
        dtypes=DTYPES,
        upload=upload,
        download=declining(download),
        rejects=(ValueError, IndexError, OverflowError),
        gradients=declining(gradients),
        wait=mx.eval,
        devices=[mx.default_device().type.name],
    )
