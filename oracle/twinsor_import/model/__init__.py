"""A model as the program, the layers and the tensors of a case."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from pathlib import Path

from .. import Json
from .graph import Stored, pure_steps
from .source import exported
from .spelling import Names, dtype_name


def main(request: Json) -> Iterator[Json]:
    """Each tensor's bytes go to a file in the request's `scratch`, named by its position."""
    stored, steps = pure_steps(exported(request))
    names = Names(stored, steps)
    yield {
        "run": [names.line(step) for step in steps],
        "tensors": [
            dump(one, names[one], Path(request["scratch"], str(at)))
            for at, one in enumerate(stored)
        ],
    }


def dump(stored: Stored, name: str, path: Path) -> Json:
    value = stored.value.detach().cpu().resolve_neg().contiguous()
    size = value.numel() * value.element_size()
    path.write_bytes((ctypes.c_char * size).from_address(value.data_ptr()) if size else b"")
    return {
        "name": name,
        "key": stored.key,
        "dtype": dtype_name(value.dtype, f"`{stored.key}`"),
        "shape": list(value.shape),
    }
