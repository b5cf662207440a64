"""Ports of examples/models/llama.py at several precisions, and faults to plant in them."""

from __future__ import annotations

import copy
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LLAMA = runpy.run_path(str(Path(__file__).parents[3] / "examples/models/llama.py"))


def quantised(x: Tensor, bits: int, group: int = 0) -> Tensor:
    groups: Tensor = x.float().unflatten(-1, (-1, group or x.shape[-1]))
    step: Tensor = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / (2 ** (bits - 1) - 1)
    return ((groups / step).round() * step).flatten(-2).to(x.dtype)


def eager(q: Tensor, k: Tensor, v: Tensor, scale: float = 1.0, ahead: int = 0) -> Tensor:
    """Attention with its scores and weights in the dtype of `q`."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).float() for x in (k, v))
    scores = (q.float() @ k.mT).to(q.dtype) * (scale * q.shape[-1] ** -0.5)
    is_seen = torch.ones(scores.shape[-2:], dtype=torch.bool).tril(ahead)
    weights: Tensor = scores.float().where(is_seen, -torch.inf).softmax(-1).to(q.dtype)
    return (weights.float() @ v).to(q.dtype)


def linear(own: nn.Linear, operand: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Through f32, since many CPUs are slow at halves."""
    return F.linear(operand(x).float(), own.weight.float()).to(x.dtype)


def in_sequence(own: nn.Linear, x: Tensor) -> Tensor:
    """As the plainest loop sums."""
    y = torch.zeros(*x.shape[:-1], len(own.weight))
    for term, column in zip(x.unbind(-1), own.weight.T.contiguous()):
        y += term[..., None] * column
    return y


class Arithmetic(NamedTuple):
    # What the user says of it, and whether they give its weights.
    declared: tuple[str, ...] = ()
    gives_weights: bool = False
    dtype: torch.dtype = torch.float32
    weights: Callable[[Tensor], Tensor] = lambda x: x
    operand: Callable[[Tensor], Tensor] = lambda x: x
    is_eager: bool = False
    # As `model.to(dtype)` does, it rounds the frequencies of RoPE too.
    rounds_buffers: bool = False
    is_sequential: bool = False

    def port(self, model: Any) -> Any:
        port = copy.deepcopy(model).requires_grad_(False)
        for weight in port.parameters():
            weight.data = (self.weights(weight) if weight.dim() == 2 else weight).to(self.dtype)
        for own in port.modules():
            if isinstance(own, nn.Linear):
                plain = partial(linear, own, self.operand)
                vars(own)["forward"] = partial(in_sequence, own) if self.is_sequential else plain
            elif hasattr(own, "attend") and self.is_eager:
                own.attend = eager
        return port.to(self.dtype) if self.rounds_buffers else port


INT8, INT4 = partial(quantised, bits=8), partial(quantised, bits=4, group=32)
Q8 = partial(quantised, bits=8, group=32)

ARITHMETICS = {
    "f32": Arithmetic(is_eager=True),
    "f32 in sequence": Arithmetic(is_sequential=True),
    "f16": Arithmetic(dtype=torch.float16, is_eager=True),
    "bf16": Arithmetic(dtype=torch.bfloat16),
    "bf16, eager": Arithmetic(dtype=torch.bfloat16, is_eager=True),
    "bf16, frequencies too": Arithmetic(dtype=torch.bfloat16, rounds_buffers=True),
    "tf32": Arithmetic(("tf32",), weights=lambda x: x.half().float(), operand=Tensor.half),
    "int8, given": Arithmetic((), True, weights=INT8),
    "int8, named": Arithmetic(("int8",), weights=INT8),
    "int8 in bf16, given": Arithmetic((), True, torch.bfloat16, INT8),
    "int8 activations, given": Arithmetic(("act-int8",), True, weights=INT8, operand=INT8),
    "q8_0, named": Arithmetic(("q8_0",), weights=Q8, operand=Q8),
    "int4, given": Arithmetic((), True, weights=INT4),
    "int4, named": Arithmetic(("int4:32",), weights=INT4),
    "fp8, named": Arithmetic(
        ("fp8",), weights=lambda x: (x * 32).to(torch.float8_e4m3fn).float() / 32
    ),
}


def interleaved_rope(block: Any) -> None:
    attention = block.self_attn
    rotate = attention.rotate
    attention.rotate = lambda x: (
        rotate(x.unflatten(-1, (-1, 2)).mT.flatten(-2)).unflatten(-1, (2, -1)).mT.flatten(-2)
    )


def wrong_theta(block: Any) -> None:
    """A tenth of it."""
    own = block.self_attn.inv_freq
    block.self_attn.inv_freq = (own * 10 ** (torch.arange(len(own)) / len(own))).to(own.dtype)


def swapped_weights(block: Any) -> None:
    block.mlp.gate_proj, block.mlp.up_proj = block.mlp.up_proj, block.mlp.gate_proj


def setting(path: str, name: str, value: Any) -> Callable[[Any], None]:
    return lambda block: vars(block.get_submodule(path)).update({name: value})


FAULTS: dict[str, Callable[[Any], None]] = {
    "interleaved RoPE": interleaved_rope,
    "theta": wrong_theta,
    "eps": setting("input_layernorm", "eps", 1e-3),
    "scale by 1.1": setting("self_attn", "attend", partial(eager, scale=1.1)),
    "mask": setting("self_attn", "attend", partial(eager, ahead=1)),
    "GELU": setting("mlp.act_fn", "forward", F.gelu),
    "swapped weights": swapped_weights,
    "no MLP": setting("mlp", "forward", torch.zeros_like),
    "NaN": setting("mlp", "forward", lambda x: x * torch.nan),
}


def dumps(port: Any, tokens: Tensor, is_dense: bool = False) -> dict[str, Tensor]:
    """By module path: the outputs of the blocks and the logits, or of every module. All are f32."""
    found: dict[str, Tensor] = {}
    hooks = [
        module.register_forward_hook(lambda _, __, y, path=path: found.update({path: y.float()}))
        for path, module in port.named_modules()
        if path and (is_dense or path == "lm_head" or path.rpartition(".")[2].isdigit())
    ]
    with torch.no_grad():
        port(tokens)
    for hook in hooks:
        hook.remove()
    return found
