"""Where PyTorch on a card refuses, or fails, in other ways than on the CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .codec import Unsupported
from .program import Program, operands
from .protocol import Json, StepKind
from .status import classify, first_line

# What only the CPU has: a dtype, more than 25 axes, or an argument that must lie on the host, where
# the runner puts every tensor on the card.
LACKS = re.compile(
    r"n[o']t (currently )?support|only support|too many \(>|same device|on (the )?cpu", re.I
)


def is_card(device: torch.device) -> bool:
    return device.type != "cpu"


def synchronize(device: torch.device) -> None:
    """Waits for all its streams, if it has any."""
    wait = getattr(getattr(torch, device.type, None), "synchronize", None)
    if wait and is_card(device):
        # There is one such device, which it does not take.
        wait(*[] if device.type == "mps" else [device])


def is_lost(device: torch.device) -> bool:
    """After a device assert or a bad address, every later call of this process fails."""
    try:
        synchronize(device)
    except RuntimeError:
        return True
    return False


def classify_on_card(error: Exception, device: torch.device) -> str:
    if is_lost(device):
        return "error"
    status = classify(error)
    return "unsupported" if status == "rejected" and LACKS.search(str(error)) else status


@contextmanager
def tried_on_host(program: Program, step: Json) -> Iterator[None]:
    """Declines a call with integer operands that the CPU rejects.

    On a card a bad index is a device assert, or a wild read, and an integer that is divided by zero
    gives some number. It is not called `rejected`, since the card has rejected nothing. A module or
    a custom op is not tried, since the CPU could take longer over it than a runner may.
    """
    names = [name for argument in step["args"].values() for name in operands(argument)]
    tensors = {name: x for name in names if isinstance(x := program.scope.get(name), Tensor)}
    has_integers = any(
        not x.is_floating_point() and x.dtype != torch.bool for x in tensors.values()
    )
    if has_integers and StepKind.of(step) is StepKind.ATEN:
        copies = {name: x.detach().to("cpu", copy=True) for name, x in tensors.items()}
        try:
            Program({"kind": "ops"}, copies, torch.device("cpu")).bind(step)()
        except Exception as error:
            if classify(error) == "rejected":
                raise Unsupported(
                    "not run on the card, which checks no indices or divisors; "
                    f"on the CPU: {first_line(error)}"
                ) from None
    yield
