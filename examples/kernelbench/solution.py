"""A sound solution, which works through the classes in tiles."""

from __future__ import annotations

import torch
from torch import Tensor, nn

TILE = 1024


class ModelNew(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, classes)

    def forward(self, x: Tensor) -> Tensor:
        tiles = zip(self.linear.weight.split(TILE), self.linear.bias.split(TILE))
        logits = torch.cat([torch.addmm(bias, x, weight.T) for weight, bias in tiles], -1).relu_()
        weights = logits.sub_(logits.amax(-1, keepdim=True)).exp_()
        return weights.div_(weights.sum(-1, keepdim=True))
