"""The runner for one variant: `python -m mutants.runner NAME`."""

from __future__ import annotations

import sys
from typing import Any

from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from twinsor_oracle.__main__ import main as serve
from twinsor_oracle.dispatch import DispatchMode

from .kernels import Variant
from .variants import RIGHT, WRONG


def plain(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else value


def replace(variant: Variant, op: Any, args: Any, kwargs: Any) -> Any:
    kernel = variant.kernels.get(op.overloadpacket.__name__)
    if not variant.goes_first and any(arg.is_out for arg in op._schema.arguments):
        kernel = None
    # PyTorch goes first, so that it rejects what is invalid.
    is_deferred = kernel is not None and variant.goes_first
    given, named = (
        tree_map_only(Tensor, Tensor.clone, (args, kwargs)) if is_deferred else (args, kwargs)
    )
    result = op(*given, **named)
    try:
        replaced = kernel(*map(plain, args), **kwargs) if kernel else NotImplemented
    except Exception as error:
        # Reported as an error, and not as a rejection, so that it never counts as a catch.
        raise AssertionError(f"the variant is broken: {error}") from error
    if replaced is NotImplemented:
        return op(*args, **kwargs) if is_deferred else result
    return replaced


class BelowAutograd(DispatchMode):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.variant = variant

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return replace(self.variant, op, args, kwargs or {})


class AboveAutograd(TorchFunctionMode):
    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, OpOverload) or op.overloadpacket.__name__ not in self.variant.kernels:
            return op(*args, **kwargs or {})
        # In the order of the schema.
        named = {arg.name: kwargs[arg.name] for arg in op._schema.arguments}
        return replace(self.variant, op, (), named)


if __name__ == "__main__":
    chosen = {**WRONG, **RIGHT}[sys.argv[1]]
    with AboveAutograd(chosen) if chosen.is_above_autograd else BelowAutograd(chosen):
        serve()
