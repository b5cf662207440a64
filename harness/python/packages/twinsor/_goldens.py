"""Goldens that are kept: in this process, and under pytest between runs.

Each is known by a digest of every call that the reference made and of every byte that it read, so
no edit to a reference, a helper or a weight can leave one stale. A reference whose calls do not
tell all, such as one that branches on a computed number, has no digest and is never kept.
"""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
import twinsor_oracle

from ._native import Golden

# The bytes of all those in memory, and of any one file.
ROOM = 1 << 28

# With their sizes, which a golden does not tell while it is being judged by.
KEPT: OrderedDict[str, tuple[Golden, int]] = OrderedDict()


@cache
def provenance() -> dict[str, str]:
    digest = hashlib.sha256()
    for package in (twinsor_oracle.__file__, __file__):
        for path in sorted(Path(package).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return {"oracle": digest.hexdigest(), "torch": str(torch.__version__)}


def find(content: str, file: Path | None) -> Golden | None:
    stored = Golden.read(file, content) if file else None
    found = stored or (KEPT[content][0] if content in KEPT else None)
    if found:
        keep(content, found, None if stored else file)
    return found


def keep(content: str, golden: Golden, file: Path | None) -> None:
    """`file` belongs to one check of one test, so other inputs replace it and nothing piles up."""
    if golden.nbytes > ROOM:
        return
    KEPT[content] = golden, golden.nbytes
    KEPT.move_to_end(content)
    while len(KEPT) > 256 or sum(size for _, size in KEPT.values()) > ROOM:
        KEPT.popitem(last=False)
    if file:
        # A cache that cannot be written only costs time.
        with suppress(OSError):
            golden.write(file)
