"""What a golden holds besides PyTorch's outputs: what the harness judges answers by."""

from __future__ import annotations

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..dtypes import BF16, F32, largest
from ..protocol import Json, Role
from .blocks import blockwise, is_large
from .reasons import Reason


@dataclass
class Criteria:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    # The outputs that hold values in an unspecified order, and those that hold indices.
    orders: dict[str, Json] = field(default_factory=dict)
    picks: dict[str, Json] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)
    # Those by which random numbers are drawn.
    laws: list[Json] = field(default_factory=list)

    def add_budget(
        self, name: str, arithmetic: str, budget: Tensor, reasons: Tensor, dtype: torch.dtype
    ) -> None:
        """Stores the budget of an output of `dtype`, and why elements are unchecked."""
        if most := largest(budget):
            stored = budget if dtype == torch.float64 else budget.float()
            if is_large(budget) and dtype != torch.float64 and most < BF16.largest / 2:
                # A budget needs few digits. It is rounded up.
                stored = blockwise(rounded_up, stored)
            self.tensors[Role.BUDGET.of(name, arithmetic)] = stored
            if not most < F32.largest:
                Reason.OVERFLOW.mark(reasons, stored.isinf())
        if reasons.any():
            self.tensors[Role.REASONS.of(name, arithmetic)] = reasons

    def join_parts(self, names: list[str]) -> None:
        """These outputs are complex, and were studied as pairs of reals. They get no limits."""
        for key in [key for key in self.tensors if key.partition("@")[0] in names]:
            pairs = self.tensors.pop(key)
            if Role.REASONS.value in key:
                self.tensors[key] = pairs.amax(-1)
            elif Role.LIMITS.value not in key:
                wide = pairs.to(torch.promote_types(pairs.dtype, torch.float32))
                self.tensors[key] = torch.view_as_complex(wide.contiguous())

    def notes(self) -> Json:
        """For the header of the reply."""
        coded = [tensor for name, tensor in self.tensors.items() if Role.REASONS.value in name]
        codes = {code for tensor in coded for code in tensor.unique().tolist()}
        reasons = {own.code: own.value for own in (Reason if codes else []) if own.code in codes}
        own = {"orders": self.orders, "picks": self.picks, "flags": self.flags, "laws": self.laws}
        return {**own, "reasons": reasons}


def rounded_up(sizes: Tensor) -> Tensor:
    """To bf16, which is the upper half of an f32."""
    return ((sizes.view(torch.int32) + 0xFFFF) >> 16).to(torch.int16).view(torch.bfloat16)
