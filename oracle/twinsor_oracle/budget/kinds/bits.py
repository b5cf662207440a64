"""The bytes of one storage, read as another dtype than they were written in."""

from __future__ import annotations

import torch
from torch import Tensor

from ...dtypes import FORMATS, is_fp8
from ..replay import Replay
from ..tape import Call, Ref, Results, State
from .base import Kind


class Reinterpreted(Kind):
    """`self` is a whole storage, and `writes` what has gone to its bytes in other dtypes."""

    def quantises(self, call: Call) -> bool:
        return True

    def steps(self, call: Call, result: Tensor) -> Tensor | None:
        return result

    def replay(self, call: Call, replay: Replay) -> Results:
        whole: Ref = call.args["self"]
        # The storage need not be whole elements of every dtype.
        words = torch.zeros(whole.shape[0] * whole.dtype.itemsize // 8 + 2, dtype=torch.int64)
        for ref in [whole, *call.args["writes"]]:
            value, format = replay.operand(ref), FORMATS.get(ref.dtype)
            is_computed = ref is not whole and ref.state is State.INEXACT and not is_fp8(ref.dtype)
            if format and is_computed and replay.is_noisy:
                value = replay.rounded(value, format, ref)
            place = words.view(ref.dtype).as_strided(ref.shape, ref.strides, ref.offset)
            place.copy_(format.round(value) if format else value)
        result = words.view(whole.dtype)[: whole.shape[0]]
        return [result.to(replay.dtype) if whole.dtype in FORMATS else result]


REINTERPRETED = Reinterpreted()
