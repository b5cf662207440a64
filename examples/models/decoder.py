"""A decoding step with a cache: twinsor import model examples/models/decoder.py:step

Like those of Hugging Face, the model takes and returns objects that `torch.export` does not know.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

WIDTH, HEADS = 512, 8


@dataclass
class Cache:
    """The keys and values of each layer."""

    layers: dict[int, Tensor] = field(default_factory=dict)

    def update(self, layer: int, new: Tensor) -> Tensor:
        self.layers[layer] = (
            torch.cat([self.layers[layer], new], -2) if layer in self.layers else new
        )
        return self.layers[layer]


@dataclass
class Output:
    hidden: Tensor
    cache: Cache


class Block(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.SiLU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        qkv = self.qkv(self.norm(x)).view(-1, 3, HEADS, WIDTH // HEADS).permute(1, 2, 0, 3)
        keys, values = cache.update(self.number, qkv[1:])
        mixed = nn.functional.scaled_dot_product_attention(qkv[0], keys, values)
        y: Tensor = x + self.mlp(mixed.transpose(0, 1).reshape(x.shape))
        return y


class Decoder(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(50, WIDTH)
        self.blocks = nn.ModuleList(Block(number) for number in range(depth))

    def forward(self, tokens: Tensor, cache: Cache) -> Output:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, cache)
        return Output(x, cache)


def step(depth: int = 4, tokens: int = 1) -> tuple[nn.Module, dict[str, Any]]:
    model = Decoder(depth).bfloat16()
    with torch.no_grad():
        cache = model(torch.arange(5), Cache()).cache
    return model, {"tokens": torch.arange(tokens) % 50, "cache": cache}
