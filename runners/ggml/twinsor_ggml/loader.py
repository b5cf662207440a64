"""Finds and loads ggml's shared library. It imports nothing that would load NumPy."""

from __future__ import annotations

import ctypes
import ctypes.util
import os
import shutil
from functools import cache
from pathlib import Path

VARIABLE = "GGML_LIBRARY"


def _find() -> str | None:
    if os.environ.get(VARIABLE):
        return os.environ[VARIABLE]
    if program := shutil.which("llama-cli"):
        # Beside it in a build folder, and in lib/ once it is installed.
        folder = Path(program).resolve().parent
        for place in (folder, folder.parent / "lib"):
            for name in ("libggml.so", "libggml.dylib"):
                if (place / name).exists():
                    return str(place / name)
    return ctypes.util.find_library("ggml")


@cache
def load() -> ctypes.CDLL:
    """Raises OSError if ggml is not installed."""
    path = _find()
    if path is None:
        raise OSError("no libggml was found")
    # ggml passes over a software driver unless it is asked for.
    os.environ.setdefault("GGML_VK_VISIBLE_DEVICES", "0")
    library = ctypes.CDLL(path)
    if not library.ggml_backend_dev_count():
        # A build whose backends are plugins.
        library.ggml_backend_load_all_from_path(os.fsencode(Path(path).parent))
    return library
