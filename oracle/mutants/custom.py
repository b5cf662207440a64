"""Serves kernels for custom ops, which are written in PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import twinsor_runner
from torch import Tensor
from twinsor_oracle.dtypes import DTYPE_NAMES, DTYPES
from twinsor_runner import BF16, FP8, Input


def upload(given: Input) -> Tensor:
    data = torch.from_numpy(given.storage.view(np.uint8).copy()).view(DTYPES[given.dtype])
    return data.as_strided(given.shape, given.strides, given.offset)


def download(tensor: Tensor) -> Any:
    record = {"bf16": BF16, **FP8}.get(DTYPE_NAMES[tensor.dtype])
    if record is None:
        return tensor.detach().numpy()
    bits = torch.int16 if record is BF16 else torch.uint8
    return tensor.detach().view(bits).numpy().view(record)


def gradients(
    forward: Callable[..., Any], leaves: list[Tensor], seeds: list[Tensor]
) -> Sequence[Tensor]:
    return torch.autograd.grad(forward(*(leaf.requires_grad_() for leaf in leaves)), leaves, seeds)


def serve(name: str, ops: Mapping[str, Callable[..., Any]]) -> None:
    torch.set_num_threads(1)
    twinsor_runner.serve(
        name, ops, dtypes=DTYPES, upload=upload, download=download, gradients=gradients
    )
