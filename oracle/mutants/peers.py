"""Other harnesses' rules, applied to the files that Twinsor judged."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path

import torch
from torch import Tensor
from twinsor_oracle.dtypes import DTYPES, is_fp8, parts

RULES = ["assert_close", "at 1e-2", "ggml"]


def stored_as(name: str) -> torch.dtype:
    """By its name in safetensors."""
    others = {"c64": "complex64", "f8_e4m3": "float8_e4m3fn", "f8_e8m0": "float8_e8m0fnu"}
    return DTYPES[others.get(name.lower(), name.lower().replace("f8_", "float8_"))]


def load(path: Path) -> dict[str, Tensor]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors, header = {}, json.loads(data[8:start])
    for name, entry in header.items():
        # No rule that compares elements is meant for a random output.
        is_plain = name != "__metadata__" and "@" not in name and f"{name}@draws" not in header
        if is_plain and 0 not in entry["shape"]:
            begin, end = entry["data_offsets"]
            own = bytearray(data[start + begin : start + end])
            stored = torch.frombuffer(own, dtype=stored_as(entry["dtype"])).view(entry["shape"])
            tensors[name] = parts(stored)
    return tensors


def assert_close(golden: Tensor, current: Tensor, tolerance: float | None = None) -> bool:
    """With `tolerance` as both `rtol` and `atol` for floats, and NaN equal to NaN."""
    own = tolerance if golden.is_floating_point() else None
    if is_fp8(golden.dtype):
        golden, current, own = golden.float(), current.float(), own or 0.0
    try:
        torch.testing.assert_close(current, golden, rtol=own, atol=own, equal_nan=True)
    except AssertionError:
        return False
    return True


def ggml(golden: Tensor, current: Tensor, limit: float) -> bool:
    """The normalised mean squared error of ggml's test-backend-ops, with NaN equal to NaN."""
    golden, current = golden.double(), current.double()
    is_finite = golden.isfinite() & current.isfinite()
    if not (is_finite | (golden == current) | (golden.isnan() & current.isnan())).all():
        return False
    golden, current = golden[is_finite], current[is_finite]
    return not ((golden - current) ** 2).sum() / (golden**2).sum() > limit


def refusals(golden: dict[str, Tensor], current: dict[str, Tensor], ops: list[str]) -> list[bool]:
    """Whether each of RULES fails one case."""
    pairs = [
        (golden[name], current[name]) for name in golden.keys() & current if ".alone" not in name
    ]
    if any(a.shape != b.shape for a, b in pairs):
        return [True] * len(RULES)
    # ggml is looser for products of matrices and for softmax.
    is_product = re.search("mm|matmul|linear|conv|attention", " ".join(ops))
    limit = 5e-4 if is_product else 1e-6 if {"softmax", "half::softmax"} & {*ops} else 1e-7
    rules: list[Callable[..., bool]]
    rules = [assert_close, partial(assert_close, tolerance=1e-2), partial(ggml, limit=limit)]
    return [not all(starmap(rule, pairs)) for rule in rules]
