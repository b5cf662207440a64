"""What is known of each op, by family. `registry.Rule` says what a declaration can hold."""

from . import (  # noqa: F401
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
)
