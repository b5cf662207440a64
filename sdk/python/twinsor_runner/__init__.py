"""Turns an array library into a Twinsor runner.

    from twinsor_runner import serve

    serve("mine", {"exp": lambda self: mine.exp(self)}, upload=..., download=...)

`serve` documents the rest.
"""

from ._errors import Rejected, Unsupported
from ._fp8 import FP8, from_fp8, to_fp8
from ._program import Updated
from ._serve import Device, serve, unavailable
from ._tensors import BF16, Input, from_bf16, to_bf16

__all__ = [
    "BF16",
    "FP8",
    "Device",
    "Input",
    "Rejected",
    "Unsupported",
    "Updated",
    "from_bf16",
    "from_fp8",
    "serve",
    "to_bf16",
    "to_fp8",
    "unavailable",
]
