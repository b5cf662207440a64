"""All replacements of PyTorch's kernels, from the modules that hold them."""

from __future__ import annotations

from . import core, dtypes, generators, right, sampling, sequences, sizes, writes, wrong

BOTH = (core, sampling, sequences, dtypes, writes, generators)

WRONG = {name: own for module in (wrong, sizes, *BOTH) for name, own in module.WRONG.items()}
RIGHT = {name: own for module in (right, *BOTH) for name, own in module.RIGHT.items()}
