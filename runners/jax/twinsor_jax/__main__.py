"""Tensors, errors and gradients."""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib.mlir.ir import MLIRError
from twinsor_runner import FP8, Input, Rejected, Unsupported, serve
from twinsor_shared.arguments import Tensor

from .compiled import Compiler
from .ops import DTYPES, OPS

#: How JAX says that an op is not defined for a dtype, or for a mix of them.
NO_DTYPE = re.compile(
    r"does not accept dtype|requires arguments to have the same dtypes|not supported for complex"
    r"|does not support complex|no available implicit dtype promotion|[Uu]nsupported .*dtype"
)
REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, AssertionError, MLIRError)


def refusing(op: Callable[..., Any]) -> Callable[..., Any]:
    """JAX refuses with Python's own exceptions, so only those raised inside it count."""

    @functools.wraps(op)
    def call(**arguments: Any) -> Any:
        try:
            return op(**arguments)
        except REFUSALS as error:
            frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
            if frame.f_globals["__name__"].startswith("twinsor_"):
                raise
            raise (Unsupported if NO_DTYPE.search(str(error)) else Rejected)(str(error)) from error

    return call


def gradients(forward: Callable[..., Any], leaves: list[Tensor], seeds: list[Tensor]) -> Any:
    """JAX's complex cotangents are the conjugates of the protocol's."""

    def conjugated(tensors: Any) -> list[Tensor]:
        return [jnp.conj(each) if jnp.iscomplexobj(each) else each for each in tensors]

    results, pull_back = jax.vjp(forward, *leaves)
    if [(x.shape, x.dtype) for x in results] != [(x.shape, x.dtype) for x in seeds]:
        raise Unsupported("no gradient of a result whose dtype or shape is not its seed's")
    return conjugated(pull_back(conjugated(seeds)))


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    # It would hide the frames that `refusing` looks for.
    jax.config.update("jax_traceback_filtering", "off")
    compiler, devices = Compiler(), jax.devices()

    def upload(x: Input) -> Tensor:
        compiler.trim()
        array = x.contiguous()
        return jax.device_put(array.view(DTYPES[x.dtype]) if x.dtype in ("bf16", *FP8) else array)

    serve(
        "jax",
        {name: refusing(compiler.jit(op)) for name, op in OPS.items()},
        version=jax.__version__,
        dtypes=DTYPES,
        upload=upload,
        download=np.asarray,
        gradients=gradients,
        wait=jax.block_until_ready,
        devices=[device.device_kind for device in devices],
        select=lambda index: jax.config.update("jax_default_device", devices[index]),
    )
