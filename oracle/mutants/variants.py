"""All replacements of PyTorch's kernels, from the modules that hold them."""

from __future__ import annotations

from . import core, dtypes, right, sampling, sequences, sizes, wrong

WRONG = {**wrong.WRONG, **sizes.WRONG, **core.WRONG, **sampling.WRONG, **sequences.WRONG}
WRONG.update(dtypes.WRONG)
RIGHT = {**right.RIGHT, **core.RIGHT, **sampling.RIGHT, **sequences.RIGHT, **dtypes.RIGHT}
