"""`ggml` has the CPU as device 0, and then those of Vulkan. `ggml-vulkan` has only those."""

from __future__ import annotations

from twinsor_runner import Device, Unsupported, serve, unavailable

from . import elementwise, moves, products, rows, windows
from .library import devices, ggml
from .loader import VARIABLE
from .tensor import TYPES, Backend, download, upload


def describe(backend: str, description: str) -> Device:
    if description.startswith("llvmpipe"):
        return Device("Vulkan on lavapipe, a software driver", description)
    return Device(f"{backend}: {description}")


def run(name: str) -> None:
    try:
        found = [each for each in devices() if name == "ggml" or each[0] == "Vulkan"]
        version = f"{ggml('version')().decode()} ({ggml('commit')().decode()})"
    except (OSError, AttributeError, Unsupported) as error:
        advice = f"Put llama.cpp's programs on PATH, or name its libggml with ${VARIABLE}"
        unavailable(name, f"{error}. {advice}")
    if not found:
        unavailable(name, "this ggml has no Vulkan backend, or finds no Vulkan driver")
    serve(
        name,
        {**elementwise.OPS, **moves.OPS, **products.OPS, **rows.OPS, **windows.OPS},
        version=version,
        dtypes={dtype: dtype for dtype in TYPES},
        upload=upload,
        download=download,
        devices=[describe(backend, description) for backend, description, _ in found],
        select=lambda index: Backend.open(found[index][0], found[index][2]),
    )
