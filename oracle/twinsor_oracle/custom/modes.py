"""Ways to look into a reference that is written in Python."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

EXITS = {Tensor.numpy, Tensor.__array__, Tensor.tolist}
NARROWINGS = {Tensor.float, Tensor.half, Tensor.bfloat16}


class Watch(TorchFunctionMode):
    """Notes when floats leave PyTorch, since their rounding is then not seen."""

    def __init__(self, op: str, notes: list[str]) -> None:
        self.op, self.notes = op, notes

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in EXITS and (args[0].is_floating_point() or args[0].is_complex()):
            self.notes.append(
                f"the reference of `{self.op}` calls `{func.__name__}`, and what is computed "
                "outside PyTorch has no error budget; use PyTorch's ops, or set a tolerance"
            )
        return func(*args, **kwargs or {})


class Widened(TorchFunctionMode):
    """Keeps a run in f64, whatever dtypes a reference names and whatever constants it holds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def wide(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value.is_floating_point:
                return torch.float64
            is_float = isinstance(value, Tensor) and value.is_floating_point()
            return value.double() if is_float else value

        func = Tensor.double if func in NARROWINGS else func
        return func(*tree_map(wide, args), **tree_map(wide, kwargs or {}))
