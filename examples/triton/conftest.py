"""With no GPU, Triton's interpreter runs the kernels on the CPU."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture
def device() -> str:
    torch.manual_seed(0)
    return "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
