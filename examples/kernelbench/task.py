"""A task in KernelBench's form: a `Model`, and the arguments of its constructor and of a call."""

from __future__ import annotations

import torch
from torch import Tensor, nn

BATCH, FEATURES, CLASSES = 8, 64, 4096


class Model(nn.Module):
    """A linear layer, a ReLU and a softmax."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, classes)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.linear(x)).softmax(-1)


def get_inputs() -> list[Tensor]:
    return [torch.rand(BATCH, FEATURES)]


def get_init_inputs() -> list[int]:
    return [FEATURES, CLASSES]
