import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def other_device():
    """One that is not the host to PyTorch, though it computes there."""
    from torch._lazy import ts_backend

    ts_backend.init()
    return "lazy"
