"""What is known of each op, by family. `registry.Rule` says what a declaration can hold."""

from . import (
    attention,
    bits,
    images,
    linalg,
    moves,
    norms,
    pointwise,
    scaled,
    selections,
    softmax,
    sums,
)  # noqa: F401
