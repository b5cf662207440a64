"""A Llama that needs no download: twinsor import model examples/models/llama.py:llama

Its modules and weights are named as Hugging Face names them.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass
class Config:
    words: int = 256
    width: int = 64
    hidden: int = 160
    layers: int = 4
    heads: int = 4
    key_heads: int = 2
    theta: float = 1e4
    eps: float = 1e-5


class Norm(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(1 + 0.2 * torch.randn(config.width)), config.eps

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, True) + self.eps)).to(x.dtype)


class Attention(nn.Module):
    inv_freq: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.size = size = config.width // config.heads
        self.q_proj = nn.Linear(config.width, config.width, bias=False)
        self.k_proj = nn.Linear(config.width, config.key_heads * size, bias=False)
        self.v_proj = nn.Linear(config.width, config.key_heads * size, bias=False)
        self.o_proj = nn.Linear(config.width, config.width, bias=False)
        self.register_buffer("inv_freq", config.theta ** -(torch.arange(0, size, 2) / size), False)

    def rotate(self, x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[-2])[:, None] * self.inv_freq.float()
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(-1, (-1, self.size)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        y: Tensor = self.o_proj(
            self.attend(self.rotate(q), self.rotate(k), v).transpose(1, 2).flatten(2)
        )
        return y


class Mlp(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.width, config.hidden, bias=False)
        self.up_proj = nn.Linear(config.width, config.hidden, bias=False)
        self.down_proj = nn.Linear(config.hidden, config.width, bias=False)
        self.act_fn = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x))
        return y


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.input_layernorm, self.self_attn = Norm(config), Attention(config)
        self.post_attention_layernorm, self.mlp = Norm(config), Mlp(config)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x))
        y: Tensor = x + self.mlp(self.post_attention_layernorm(x))
        return y


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.words, config.width)
        self.layers = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = Norm(config)
        self.lm_head = nn.Linear(config.width, config.words, bias=False)
        self.lm_head.weight = self.embed_tokens.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed_tokens(tokens)
        for layer in self.layers:
            x = layer(x)
        logits: Tensor = self.lm_head(self.norm(x))
        return logits


def llama() -> tuple[Llama, Tensor]:
    config = Config()
    model = Llama(config)
    for weight in (own for own in model.parameters() if own.dim() == 2):
        nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
    return model, torch.randint(config.words, (1, 24))
