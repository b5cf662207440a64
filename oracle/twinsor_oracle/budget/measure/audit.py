"""Where a replay and PyTorch's own run disagree, one of them is wrong. This finds out which."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...storage import storage_bytes
from ..failures import Unmeasurable
from ..kinds.composite import Composite
from ..kinds.opaque import Opaque
from ..recorder import Recorder
from ..tape import Call, Ref, Tape
from .budgets import Budget
from .spread import Spread


def is_opaque(call: Call) -> bool:
    kind = call.kind
    return (
        any(map(is_opaque, kind.calls)) if isinstance(kind, Composite) else isinstance(kind, Opaque)
    )


def opaque_sources(tape: Tape) -> dict[int, str]:
    """For each storage that depends on an op that is known by its results alone, the last such."""
    found = {index: own.opaque_op for index, own in tape.received.items() if own.opaque_op}
    for call in tape.calls:
        inherited = (found[ref.storage] for ref in call.refs if ref.storage in found)
        if name := call.name if is_opaque(call) else next(inherited, None):
            found.update((ref.storage, name) for ref in call.results if ref)
    return found


class Auditor(Recorder):
    """Notices a write that no call makes, as through NumPy."""

    def __init__(self) -> None:
        super().__init__()
        self.contents: dict[int, Tensor] = {}
        self.has_hidden_write = False

    def ref(self, tensor: Any, is_result: bool = False) -> Any:
        ref = super().ref(tensor, is_result)
        if isinstance(ref, Ref):
            now = storage_bytes(tensor)
            address = self.aliases.addresses[ref.storage]
            if is_result or address not in self.contents:
                self.contents[address] = now.clone()
            self.has_hidden_write |= not torch.equal(self.contents[address], now)
        return ref


@dataclass
class Disagreement:
    """An output as PyTorch has it, and as the replay has it."""

    name: str
    golden: Tensor
    truth: Tensor
    spread: Spread
    budget: Budget

    def warning(self, opaque_op: str | None, has_hidden_write: Callable[[], bool]) -> str | None:
        """How PyTorch is wrong, if it is. Raises where the replay may be the wrong one."""
        spread, truth = self.spread, self.truth
        is_astray, is_lost = self.budget.is_astray, self.budget.is_lost
        # Rounding explains a missed pole if the rounded replay, of known ops, misses it too.
        is_unexplained = self.golden.isfinite() & ~truth.isfinite()
        is_unexplained &= ~spread.rounded.isfinite() | (opaque_op is not None)
        is_doubtful = is_astray | (is_unexplained & (spread.reasons == 0))
        if not (is_doubtful | is_lost).any():
            return None
        is_third = (spread.clean.double() - truth).abs() > self.budget.radius
        if opaque_op and is_doubtful.any():
            cause = f"too little is known of `{opaque_op}` to tell which is right"
            raise self.unsound(is_doubtful, cause)
        if (is_astray & is_third).any():
            raise self.unsound(is_astray & is_third, "the formulas of its ops give a third value")
        if has_hidden_write():
            cause = "the replay misses a write, such as one through NumPy"
            raise self.unsound(is_doubtful | is_lost, cause)
        if is_astray.any():
            is_exact = not spread.clean.is_floating_point()
            ending = "either passes" if is_exact else "runners are judged by f64"
            return "gives {} where f64 gives {}, so {}".format(*self.worst(is_astray), ending)
        if is_lost.any():
            text = "gives {} where the formula in f64 gives {}, so either passes"
            return text.format(*self.worst(is_lost))
        return None

    def worst(self, where: Tensor) -> tuple[str, str]:
        at = int((self.golden - self.truth).abs().nan_to_num(1, 1).masked_fill(~where, -1).argmax())
        return f"{self.golden.flatten()[at].item():.8g}", f"{self.truth.flatten()[at].item():.8g}"

    def unsound(self, where: Tensor, cause: str) -> Unmeasurable:
        found, right = self.worst(where)
        return Unmeasurable(
            f"there is no sound truth for `{self.name}`: PyTorch gives {found} where the replay "
            f"in f64 gives {right}, and {cause}"
        )
