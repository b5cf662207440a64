"""The words of the protocol: the kinds of request and of step, and the roles of tensors."""

from __future__ import annotations

from enum import Enum
from typing import Any

Json = dict[str, Any]


class RequestKind(Enum):
    # Any runner gets these.
    OPS = "ops"
    TRAIN = "train"
    BENCH = "bench"
    # Only the oracle gets these.
    TRACE = "trace"  # each step's results and mutated inputs
    PREPARE = "prepare"  # inputs for the runners
    GOLDEN = "golden"  # outputs with their truths and budgets
    IMPORTS = "imports"  # the files that references have read

    @property
    def checks_references(self) -> bool:
        return self in (RequestKind.TRACE, RequestKind.PREPARE)

    @property
    def is_for_oracle(self) -> bool:
        """Whether PyTorch runs the program as the oracle, and not as a backend under test."""
        return self.checks_references or self is RequestKind.GOLDEN


class StepKind(Enum):
    ATEN = "aten"
    CUSTOM = "custom"
    TORCHSCRIPT = "torchscript"

    @staticmethod
    def of(step: Json) -> StepKind:
        if step["op"] == StepKind.TORCHSCRIPT.value:
            return StepKind.TORCHSCRIPT
        return StepKind.CUSTOM if "::" in step["op"] else StepKind.ATEN


class Role(Enum):
    """What a tensor is to the one that it is named after, and the suffix that says so."""

    VALUE = ""
    GRAD = ".grad"
    STORAGE = ".storage"
    # An optimizer's buffers, named as in `torch.optim`.
    MOMENTUM_BUFFER = ".momentum_buffer"
    EXP_AVG = ".exp_avg"
    EXP_AVG_SQ = ".exp_avg_sq"
    # What a golden holds beside an output.
    TRUTH = "@truth"
    BUDGET = "@budget"
    REASONS = "@reasons"
    LIMITS = "@limits"
    SLOTS = "@slots"
    OFFSETS = "@offsets"
    LABELS = "@labels"
    LOW = "@low"
    HIGH = "@high"
    DECODED = "@decoded"
    FIELDS = "@fields"
    DRAWS = "@draws"
    # The output once more, with every Bernoulli draw the other way.
    FLIPPED = ".flipped"

    def of(self, name: str, arithmetic: str = "") -> str:
        """Such as `y@budget:tf32`."""
        return name + self.value + (f":{arithmetic}" if arithmetic else "")

    def ends(self, name: str) -> bool:
        return name.endswith(self.value)
