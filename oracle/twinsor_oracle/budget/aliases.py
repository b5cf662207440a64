"""Storages that a program views in several dtypes. On tape, each dtype has a storage of its own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import torch

from ..dtypes import FORMATS, is_fp8
from .tape import Ref, State


class Aliases:
    def __init__(self, states: list[State]) -> None:
        """`states` is the recorder's own list, by storage on tape."""
        self.states = states
        # For each storage on tape, the address of its bytes and how many writes to them it has.
        self.addresses: list[int] = []
        self.seen: list[int] = []
        self.writes: dict[int, list[Ref]] = defaultdict(list)

    def add(self, address: int) -> None:
        self.addresses.append(address)
        self.seen.append(0)

    def note_write(self, ref: Ref) -> None:
        self.writes[self.addresses[ref.storage]].append(ref)
        self.seen[ref.storage] += 1

    def take_missed(self, index: int) -> list[Ref]:
        """The writes in other dtypes that the storage `index` has yet to get."""
        writes = self.writes[self.addresses[index]]
        missed, self.seen[index] = writes[self.seen[index] :], len(writes)
        return [
            replace(
                ref, state=self.states[ref.storage], is_complex=False, is_conj=False, is_neg=False
            )
            for ref in missed
        ]

    def encoding(self, address: int | None, dtype: torch.dtype) -> torch.dtype | None:
        """The floats whose codes the integers of `dtype` at `address` are, if they are that alone.

        A wide float that is exact is left as bits, since a case may ask for just those.
        """
        writes = self.writes.get(address or 0, [])
        if dtype in FORMATS or dtype == torch.bool or len({ref.dtype for ref in writes}) != 1:
            return None
        own, state = writes[0].dtype, self.states[writes[0].storage]
        fits = own in FORMATS and own.itemsize == dtype.itemsize
        return own if fits and (state or is_fp8(own)) else None
