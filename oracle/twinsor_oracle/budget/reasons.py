"""Why an element is unchecked."""

from enum import Enum
from functools import cached_property

from torch import Tensor


class Reason(Enum):
    """A golden stores each element's reason by its `code`, and the texts of the codes it uses."""

    UNINITIALISED = "uninitialised memory"
    UNDEFINED = "PyTorch leaves the result undefined"
    CLASH = "several writes go to one element"
    KERNELS = "PyTorch's own kernels disagree"
    SKIPPED = "an infinity or NaN meets a factor that a kernel may skip"
    PROFILE = "the profile promises no accuracy there"
    FLUSHED = "flushing a subnormal changes whether it is finite"
    OVERFLOW = "the order of the steps decides whether one overflows"
    JUMP = "rounding decides on which side of a jump or a pole it falls"
    SIGN = "the sign of a computed zero or NaN decides"
    ILL_CONDITIONED = "rounding leaves no correct digit"
    TIE = "it depends on the order of a tie"
    NEAR_TIE = "rounding decides which element is selected"
    DRIFT = "correct training runs drift further than training moves it"
    COMPLEX_INFINITY = "kernels differ in the parts that they give a complex infinity"

    @cached_property
    def code(self) -> int:
        return list(Reason).index(self) + 1

    def mark(self, reasons: Tensor, where: Tensor) -> None:
        """The first reason for an element stands."""
        reasons.masked_fill_(where & (reasons == 0), self.code)
