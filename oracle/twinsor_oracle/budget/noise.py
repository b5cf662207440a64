"""The errors that replays make: their sizes, and how each kind of replay draws them."""

from __future__ import annotations

import random
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Union

import torch
from torch import Tensor

from ..dtypes import BITS, F32, F64, Format, finite

# The noise on a value that its format cannot hold, in that format's epsilon. Rounding to nearest
# costs at most 0.5. f32 and f64 get more, since a right backend may round there more often than
# PyTorch does; that adds nothing to speak of beside the rounding of a half.
ROUNDING = 1.5
HALF_ROUNDING = 1.0

# The amplitude for an error of random sign, in standard deviations. A half's rounding has the same.
REACH = 4.7

Size = Union[Tensor, float]


class Mode(Enum):
    """Each value seeds its replays, so another would change the goldens."""

    TRUTH = "TRUTH"  # PyTorch's own kernels
    CLEAN = "CLEAN"  # the formulas that they stand for; it comes before all that follow
    # For the elements' budgets, with each error at its full amplitude:
    BIASED = "BIASED"  # every function errs to one side
    BY_VALUE = "BY_VALUE"  # equal values err alike, so their errors add up
    BY_POSITION = "BY_POSITION"  # each element errs on its own
    # With no noise:
    ROUNDED = "ROUNDED"  # every result is rounded, which makes ties and overflows
    FUSED = "FUSED"  # the same, but a formula is rounded only at its end
    DIRECTED = "DIRECTED"  # every result is rounded toward zero, or away from it
    FLUSHED = "FLUSHED"  # subnormals become zero
    UNSPECIFIED = "ARBITRARY"  # whatever PyTorch does not specify is decided another way
    # For the limits of whole tensors, with errors of their real size:
    NEAREST = "NEAREST"  # each operand is really rounded
    TYPICAL = "TYPICAL"  # the errors that average out
    LEANING = "LEANING"  # those that do not

    @cached_property
    def is_amplified(self) -> bool:
        return self in (Mode.BIASED, Mode.BY_VALUE, Mode.BY_POSITION)

    @cached_property
    def is_noisy(self) -> bool:
        return self.is_amplified or self in (Mode.NEAREST, Mode.TYPICAL, Mode.LEANING)


# With 4 noisy replays some element's largest deviation is too small by chance; with 16, none is.
NOISY_REPLAYS = {Mode.BIASED: 2, Mode.BY_VALUE: 7, Mode.BY_POSITION: 7}


class Estimate(NamedTuple):
    """How far one result of a call may be off, given its operands. Each size is broadcast."""

    amplitude: Size
    # The standard deviation of the part that averages out, and a bound on the part that does not.
    sigma: Size
    lean: Size
    # The share of the variance that is one error for a whole row.
    shared: Size = 0.0
    # Whether the sizes are shares of the result.
    is_relative: bool = False
    # Where the order of the steps decides whether one overflows.
    overflows: Tensor | None = None

    def plus(self, other: Estimate) -> Estimate:
        """With an independent error. Both are absolute."""
        sigma = torch.as_tensor(self.sigma)
        sigma = sigma.hypot(torch.as_tensor(other.sigma, dtype=sigma.dtype))
        return Estimate(self.amplitude + other.amplitude, sigma, self.lean + other.lean)

    @staticmethod
    def within(amplitude: Size, is_relative: bool = False) -> Estimate:
        """Of a few roundings, of which nothing is known but their reach."""
        return Estimate(amplitude, amplitude / 3, amplitude / 3, is_relative=is_relative)

    @staticmethod
    def normal(sigma: Tensor, lean: Size, shared: Size) -> Estimate:
        return Estimate(REACH * sigma + lean, sigma, lean, shared)


class Draw(NamedTuple):
    """What one source of error does in one replay."""

    key: int
    # The side that it leans to: 1 is away from zero.
    side: float


class Noise:
    """The errors of one replay."""

    def __init__(self, mode: Mode, number: int) -> None:
        self.mode, self.number = mode, number
        self.sources: dict[str, int] = {}

    @cached_property
    def random(self) -> random.Random:
        """Made when first needed, since seeding takes longer than a small op."""
        return random.Random(f"{self.mode.value} {self.number}")

    @cached_property
    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.random.getrandbits(32))

    @cached_property
    def rounding_key(self) -> int:
        """One for the whole replay, so that a value is rounded the same way wherever it is read."""
        return self.key()

    def key(self) -> int:
        return self.random.getrandbits(63) | 1

    def draw(self, source: str) -> Draw:
        """An op leans the same way in all its calls. Replays differ in which ops go together."""
        if self.mode is Mode.LEANING:
            bits = 2 * self.sources.setdefault(source, len(self.sources))
            return Draw(0, (-1.0) ** (bits >> self.number & 1))
        is_keyed = self.mode in (Mode.BY_VALUE, Mode.TYPICAL)
        return Draw(self.key() if is_keyed else 0, (-1.0) ** self.number)

    def signs(self, value: Tensor, draw: Draw) -> Tensor:
        """1 or -1 for each element: the side to which it errs."""
        if self.mode in (Mode.BIASED, Mode.LEANING):
            return torch.ones_like(value).copysign_(value).mul_(draw.side)
        if self.mode is not Mode.BY_POSITION:
            return hashed(value, draw.key)
        # Hashing the positions takes a tenth of the time of PyTorch's generator.
        if value.numel() > 1024:
            ramp = torch.arange(value.numel(), dtype=torch.int32).view(value.shape)
            return mixed(ramp.add_(self.random.getrandbits(30)), self.key()).to(value.dtype)
        bits = torch.randint(2, value.shape, generator=self.generator, dtype=torch.int8)
        return bits.mul_(2).sub_(1).to(value.dtype)

    def size(self, error: Estimate) -> Size:
        return {Mode.TYPICAL: error.sigma, Mode.LEANING: error.lean}.get(self.mode, error.amplitude)

    def shaken(self, value: Tensor, size: Size, draw: Draw, is_relative: bool) -> Tensor:
        signs = self.signs(value, draw).mul_(size)
        return (signs.mul_(finite(value).abs_()) if is_relative else signs).add_(value)

    def shaken_in_rows(self, value: Tensor, error: Estimate, draw: Draw) -> Tensor:
        """With a typical error, part of which goes one way along each row."""
        shared = torch.as_tensor(error.shared, dtype=value.dtype)
        # Equal rows err alike. Those of a softmax all have one sum.
        marks = finite(value).square_().sum(-1, keepdim=True)
        rows = hashed(marks, draw.key).mul_(shared.sqrt())
        signs = hashed(value, draw.key).mul_((1 - shared).sqrt()).addcmul_(rows, value.sign())
        signs.mul_(error.sigma)
        return (signs.mul_(finite(value).abs_()) if error.is_relative else signs).add_(value)

    def rounded(self, value: Tensor, format: Format, is_cut: bool) -> Tensor:
        """`value` with the noise of rounding to `format`, wherever that would change it."""
        size = value.abs()
        if self.mode is Mode.TYPICAL:
            # Another kernel rounds another multiple of the value, which is as if to another grid.
            # So near values err alike, and a second rounding changes nothing.
            key, ulps = self.rounding_key, 1 if format.is_narrow else 2
            step = format.ulp(size).mul_(ulps * (0.9 + 0.2 * (key % 4093) / 4093))
            noise = finite((size / step).round_().mul_(step).sub_(size))
        else:
            share = format.eps * (HALF_ROUNDING if format.is_narrow else ROUNDING)
            noise = finite(size * share).clamp_(min=format.least)
            noise *= -1.0 if is_cut else hashed(size, self.rounding_key)
        # A value cannot show that it was rounded to its own format, unless an f32 holds an f64.
        if format is F32 and value.dtype == torch.float32:
            noise *= size.sign()
        else:
            noise *= (F32 if format is F64 else format).holds(value).logical_not_()
        return size.add_(noise).clamp_(min=0).copysign_(value)


def hashed(values: Tensor, key: int) -> Tensor:
    """1 or -1 by each value's bits, with opposite signs for opposite values."""
    integer, _ = BITS[values.dtype]
    top = 8 * values.element_size() - 1
    return (values.view(integer) * (key % (1 << top)) >> top).bitwise_or_(1).to(values.dtype)


def mixed(numbers: Tensor, key: int) -> Tensor:
    """1 or -1 for each i32, with no pattern along a ramp."""
    numbers *= key & 0x7FFF_FFFF
    numbers ^= numbers >> 15
    return numbers.mul_(key >> 32 | 1).bitwise_right_shift_(31).bitwise_or_(1)
