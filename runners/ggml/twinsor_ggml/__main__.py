"""The entry point, which takes the runner's name."""

import contextlib
import sys

from .loader import load


def main() -> None:
    # Before NumPy, which loads the system's C++ library: a ggml that brings a newer one crashes in
    # that. If ggml is missing, `run` says so.
    with contextlib.suppress(OSError, AttributeError):
        load()
    from .runner import run

    run(sys.argv[1])
