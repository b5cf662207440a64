"""PyTorch's devices, as the protocol lists them: the CPU first, then each CUDA device."""

from __future__ import annotations

from typing import Any

import torch

from .driver import Driver, Unavailable
from .dtypes import DTYPES
from .status import first_line


def open_device(index: int, driver: Driver) -> tuple[torch.device, dict[str, Any]]:
    """Sets PyTorch up, and returns the device with the fields of the first message."""
    # The order of a sum depends on the number of threads; a golden must not.
    torch.set_num_threads(1)
    if index:
        device = open_card(index, driver)
        found = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        cards = [(card.name, card.total_memory) for card in found]
    else:
        device = torch.device("cpu")
        cards = [(card.name, card.memory) for card in driver.cards if torch.version.cuda]

    version = driver.cuda() if driver.version else None
    devices: list[dict[str, Any]] = [{"name": "cpu"}]
    devices += [{"name": name, "driver": version, "memory": memory} for name, memory in cards]
    return device, {
        "version": str(torch.__version__),
        "device": devices[index]["name"],
        "driver": devices[index].get("driver"),
        "devices": devices,
        "dtypes": list(DTYPES),
    }


def open_card(index: int, driver: Driver) -> torch.device:
    """Only a kernel that has run shows that the driver, the build and the card fit together."""
    if not (driver.failure or torch.version.hip or 0 < index <= len(driver.cards)):
        raise Unavailable(f"there is no device {index}: found {1 + len(driver.cards)}")
    keep_full_precision()
    device = torch.device("cuda", index - 1)
    try:
        # Else some calls would take a context on the first card too.
        torch.cuda.set_device(device)
        total = torch.ones(3, device=device).sum().item()
        if total != 3:
            raise RuntimeError(f"three ones add up to {total}")
    except Exception as error:
        cause = first_line(error)
        raise Unavailable(
            f"{build()} runs no kernel on device {index}: {driver}: {cause}"
        ) from None
    return device


def keep_full_precision() -> None:
    """A budget allows neither TF32 nor partial sums in half precision, unless it is told to."""
    torch.backends.cudnn.allow_tf32 = False
    matmul = torch.backends.cuda.matmul
    # Off by default, but NVIDIA's containers turn it on.
    matmul.allow_tf32 = False
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False


def build() -> str:
    if not torch.version.cuda:
        return f"PyTorch {torch.__version__}, which is built without CUDA,"
    # `get_arch_list` gives nothing in older versions, unless the driver works.
    architectures = torch._C._cuda_getArchFlags()
    return f"PyTorch {torch.__version__}, built for CUDA {torch.version.cuda} and {architectures},"
