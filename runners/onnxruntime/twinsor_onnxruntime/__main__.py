"""Starts the runner. ONNX Runtime only infers, so there are no gradients."""

from __future__ import annotations

import onnxruntime
from twinsor_runner import serve

from .arithmetic import ARITHMETIC
from .layers import LAYERS
from .session import DTYPES, opset
from .shapes import SHAPES

#: Its errors reach the report as exceptions, and need no second copy in the log.
FATAL_ONLY = 4


def main() -> None:
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    serve(
        "onnxruntime",
        {**ARITHMETIC, **SHAPES, **LAYERS},
        version=f"{onnxruntime.__version__}, opset {opset()}",
        dtypes=DTYPES,
        upload=lambda x: x.contiguous().view(DTYPES[x.dtype]),
    )
