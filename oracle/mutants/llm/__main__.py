"""The runner for one variant: `python -m mutants.llm NAME`."""

from __future__ import annotations

import sys
from functools import partial

from ..custom import serve
from . import KERNELS, RIGHT, WRONG

if __name__ == "__main__":
    variant = {**WRONG, **RIGHT}[sys.argv[1]]
    serve("llm", {f"llm::{op}": partial(KERNELS[op], variant.way) for op in variant.ops})
