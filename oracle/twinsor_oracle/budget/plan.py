"""What the study of a tape is worth: which outputs get limits, and how its replays are made."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property

import torch
from torch import Tensor

from ..dtypes import FORMATS, is_fp8, is_half
from ..memory import bytes_for_output
from .arithmetic import Arithmetic
from .measure.spread import Probe, lone_call
from .replay import Series
from .tape import Ref, Tape

# Smaller outputs have no limits. In f32, the elements' budgets are sharp but for long sums.
LEAST_SURVEYED, LEAST_SURVEYED_IN_F32 = 32, 2048

# The elements in a program of halves from which its noisy replays are in f32.
LEAST_IN_F32 = 1 << 23


class Plan:
    def __init__(
        self, tape: Tape, outputs: dict[str, Ref], opaque: Collection[int], with_limits: bool
    ) -> None:
        """`opaque` has the storages that depend on an op that is known by its results alone."""
        self.tape, self.outputs, self.opaque = tape, outputs, opaque
        self.with_limits = with_limits and not any(tape.items)

    @cached_property
    def dtypes(self) -> set[torch.dtype]:
        """Those that results are rounded to."""
        return {ref.dtype for call in self.tape.flat for ref in call.results if ref and call.state}

    def is_narrow(self, arithmetic: Arithmetic) -> bool:
        declares = arithmetic.compute or arithmetic.accumulate or arithmetic.quantises
        return bool(declares) or any(map(is_half, self.dtypes))

    def has_limits(self, name: str, arithmetic: Arithmetic) -> bool:
        """Whether that output's errors can be modelled well enough, and are worth it."""
        ref = self.outputs[name]
        if not self.with_limits or not ref.state or ref.is_complex or ref.storage in self.opaque:
            return False
        if ref.dtype not in FORMATS or ref.dtype == torch.float64 or is_fp8(ref.dtype):
            return False
        if self.is_narrow(arithmetic):
            return math.prod(ref.shape) >= LEAST_SURVEYED
        return math.prod(ref.shape) >= LEAST_SURVEYED_IN_F32 and self.tape.has_sums

    def series(self, arithmetic: Arithmetic, probes: Mapping[Hashable, Probe]) -> Series:
        series = Series(self.tape, arithmetic, {probe.ref.storage for probe in probes.values()})
        for relayed in self.tape.received.values():
            series.variations.update(relayed.variations())
        series.last = lone_call(series, probes)
        if any(self.has_limits(name, arithmetic) for name in self.outputs):
            series.jumped = set()
        # The noise of halves drowns that of f32.
        is_large = sum(self.tape.sizes) >= LEAST_IN_F32 or bool(self.tape.received)
        is_large = is_large and not self.opaque
        if is_large and self.is_narrow(arithmetic) and torch.float64 not in self.dtypes:
            series.dtype = torch.float32
        return series

    def memory(self, golden: dict[str, Tensor], arithmetics: int) -> int:
        """The bytes that the study will take. The inputs are there as a request's bytes too."""
        if not self.tape.is_large:
            return 0
        held = sum(x.nbytes for x in self.tape.initial.values())
        peak = self.tape.peak({ref.storage for ref in self.outputs.values()})
        return 2 * held + 8 * peak + sum(bytes_for_output(x, arithmetics) for x in golden.values())
