"""Prints how much of its limits each right port uses at most, and each fault at least.

A share over 1 fails. Every port dumps only its blocks' outputs and its logits.
"""

from __future__ import annotations

import argparse
import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .ports import ARITHMETICS, FAULTS, LLAMA, dumps
from .trial import Model

SMOLLM2 = {"words": 49152, "width": 576, "hidden": 1536, "layers": 30, "heads": 9, "key_heads": 3}
# "The capital of France is Paris, and" and what SmolLM2 makes of it.
PROMPT, TOKENS = [504, 3575, 282, 4649, 314, 7042, 28, 284], 32


def smollm2(file: Path) -> tuple[Any, Tensor]:
    from safetensors.torch import load_file

    model = LLAMA["Llama"](LLAMA["Config"](**SMOLLM2, theta=1e5)).requires_grad_(False)
    state = {name.removeprefix("model."): x for name, x in load_file(file).items()}
    model.load_state_dict({**state, "lm_head.weight": state["embed_tokens.weight"]})
    tokens = torch.tensor([PROMPT])
    while tokens.numel() < TOKENS:
        tokens = torch.cat([tokens, model(tokens)[:, -1:].argmax(-1)], 1)
    return model, tokens


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m mutants.ports", description=__doc__)
    parser.add_argument("part", nargs="*", help="only the ports whose names start with this")
    parser.add_argument("--smollm2", type=Path, help="its model.safetensors, for a real model")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    shares: dict[str, dict[str, list[float]]] = {}
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        module, tokens = smollm2(options.smollm2) if options.smollm2 else LLAMA["llama"]()
        model, depth = Model(module, tokens), len(module.layers)
        for name, arithmetic in ARITHMETICS.items():
            if name.startswith(tuple(options.part or [""])):
                right = arithmetic.port(module)
                weights = dict(right.named_parameters()) if arithmetic.gives_weights else None
                row = shares.setdefault(name, {})
                trial = model.compare(dumps(right, tokens), arithmetic.declared, weights)
                assert len(trial.found) == depth + 1
                row.setdefault("right", []).extend(one.share for one in trial.found.values())
                # Each is judged from the dump before it, so one run can hold many faults.
                faults = [own for own in FAULTS if own not in ("NaN", "no MLP")] * 2
                for start in range(0, len(faults), half := depth // 2):
                    planted = dict(zip(range(depth - 2, -1, -2), faults[start : start + half]))
                    wrong = copy.deepcopy(right)
                    for at, fault in planted.items():
                        FAULTS[fault](wrong.layers[at])
                    trial = model.compare(dumps(wrong, tokens), arithmetic.declared, weights)
                    for at, fault in planted.items():
                        row.setdefault(fault, []).append(trial.found[f"layers.{at}"].share)
    for name, row in shares.items():
        cells = [f"{key} {(max if key == 'right' else min)(own):.3g}" for key, own in row.items()]
        print(f"{name}: {', '.join(cells)}")


main()
