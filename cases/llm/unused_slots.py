"""Prepares the caches of paged_attention.toml."""

from __future__ import annotations

import torch
from torch import Tensor


def poisoned(
    cache: Tensor, table: Tensor, lengths: Tensor, queries: int, window: int | None
) -> Tensor:
    """With NaN after each sequence's last token, and in the pages that have left its window."""
    slots, result = cache.shape[1], torch.full_like(cache, torch.nan)
    for pages, length in zip(table, lengths.tolist()):
        start = max(0, length - queries + 1 - (window or length))
        tokens = torch.arange(start // slots * slots, length)
        places = pages[tokens // slots], tokens % slots
        result[places] = cache[places]
    return result
