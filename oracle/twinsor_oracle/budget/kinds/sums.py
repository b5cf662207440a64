"""Sums and sums of products, which are right in any order that does not look at the values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from ...dtypes import F64, FORMATS, finite, is_complex, is_float, is_half, largest
from ...storage import address
from ..arithmetic import HOPPER_FP8
from ..blocks import is_large
from ..noise import Estimate
from ..replay import Replay
from ..tape import Args, Call, Observed, Results, State, first, in_backward, map_floats
from . import units
from .base import BY_FORMULA, ByFormula, Kind
from .complex import by_parts, by_real_products
from .estimated import Estimated, Estimates
from .samples import coherence, grid, net_error, sample, sampled_products

# Up to this many terms, the worst case is hardly worse than the likely one.
FEW_TERMS = 8

# Up to this many, the worst order is hardly worse than the real ones.
FEW_ORDERS = 64

# Rounding errors of random sign come to a standard deviation of at most 0.17 * sqrt(n) ULP of the
# largest partial sum, so with the budget's margin this factor allows six of those.
RANDOM_WALK = 0.7
WALK_SIGMAS = 4

# In attention's gradient, the scale may come before a product or after it. This is one over the
# usual scale of a head of 1,024.
GRADIENT_HEADROOM = 32

# The ULP sizes for which the drift is measured.
MAX_SIZES = 16

# It makes the exponent of any f64 positive.
BIAS = 1100

# Between this and its reciprocal, the fourth powers of large factors are normal in f32.
MODERATE = 1e7

# The topic of the note with the two operands of a product of matrices.
FACTORS = "factors"


@dataclass
class Sum(Estimated):
    """By default, each result adds up elements of the operands."""

    # For a sum of products: the arguments that are each result's factors, and one that is added.
    factors: Sequence[Sequence[str]] = ()
    addend: str = ""
    # The largest partial sum in real orders. Without it, any order is allowed for.
    peak: Callable[[Args, list[Tensor], Tensor], Tensor] | None = None
    is_matmul: bool = False
    is_convolution: bool = False
    # For an average: how many axes its window has.
    window_rank: int = 0
    # Whether it takes the conjugate of a complex first factor.
    conjugates: bool = False

    def __post_init__(self) -> None:
        self.is_on_matrix_units = bool(self.factors)

    def for_complex(self, seen: Observed) -> Kind:
        args = seen.args
        if len(seen.results) > 1 or self.is_convolution or not is_complex(seen.result):
            return BY_FORMULA
        if self.factors:
            keys: Args = {
                "factors": self.factors[0],
                "addend": self.addend,
                "conjugates": self.conjugates,
            }
            return ByFormula(partial(by_real_products, **keys))
        return BY_FORMULA if args.get("dtype") or is_complex(args.get("alpha")) else BY_PARTS

    def note(self, seen: Observed) -> None:
        if self.is_matmul and in_backward():
            seen.notes[FACTORS, address(seen.result)] = [seen.args[key] for key in self.factors[0]]

    def read(self, call: Call, replay: Replay) -> Args:
        args = replay.read(call)
        if "self" in args:
            # With a float `dtype`, it may be integers.
            args["self"] = args["self"].to(replay.dtype)
        return args

    def estimates(self, call: Call, args: Args, values: Results, replay: Replay) -> Estimates:
        return Terms(self, call, args, replay).errors(values)


class Terms:
    """Learns about a call's terms by calling it on functions of its operands."""

    def __init__(self, kind: Sum, call: Call, args: Args, replay: Replay) -> None:
        self.kind, self.call, self.arithmetic = kind, call, replay.arithmetic
        self.working = self.arithmetic.sums(call.dtype, bool(kind.factors))
        self.given, self.alpha = args, args.get("alpha", 1)
        sizes = [largest(x) for x in args.values() if is_float(x)]
        self.is_finite = all(map(math.isfinite, sizes))
        self.args = args if self.is_finite else map_floats(finite, args)
        self.is_plain = not kind.factors and not kind.window_rank
        self.has_addend = is_float(args.get(kind.addend))
        # Whether another order may leave a constant factor for later.
        self.is_scaled = call.is_backward and kind.is_matmul and replay.tape.has_attention
        # The sizes of errors need few digits.
        self.is_rough = bool(kind.factors) and self.working is not F64
        self.is_rough &= any(is_float(x) and is_large(x) for x in args.values())
        self.is_rough &= all(not size or 1 / MODERATE < size < MODERATE for size in sizes)
        if self.is_rough:
            self.args = map_floats(Tensor.float, args)

    def of(self, change: Callable[[Tensor], Tensor], factor: Callable[[Any], Any] = abs) -> Results:
        scales = {key: factor(self.args[key]) for key in {"alpha", "beta"} & self.args.keys()}
        return self.call.invoke({**map_floats(change, self.args), **scales})

    def errors(self, values: Results) -> Estimates:
        signed = values if self.is_finite else self.call.invoke(self.args)
        sizes, counts = self.of(torch.abs), self.counts()
        return [
            None
            if value is None or net is None or size is None or count is None
            else self.error(at, value, net.to(size.dtype).abs(), size, count)
            for at, (value, net, size, count) in enumerate(zip(values, signed, sizes, counts))
        ]

    def counts(self) -> Results:
        """How many terms are not zero, or for a large product how many can be."""
        if self.is_rough and self.kind.peak and not self.call.written:
            a, b = self.factors(0)
            if b.dim() > 1:
                rows, columns = a.sign().abs_().sum(-1, True), b.sign().abs_().sum(-2, True)
                return [rows.minimum(columns).add_(self.has_addend)]
        return self.of(lambda value: value.sign().abs_(), lambda factor: int(factor != 0))

    def error(self, at: int, value: Tensor, net: Tensor, size: Tensor, count: Tensor) -> Estimate:
        # No partial sum, in any order, is larger than the terms of one sign together.
        worst = size / 2 + net / 2
        if self.kind.window_rank:
            count = torch.full_like(size, self.window(value))
        most, peak = largest(count), finite(worst)
        if self.kind.peak and most > FEW_ORDERS:
            real = self.kind.peak(self.args, self.factors(at) if self.kind.factors else [], size)
            if self.has_addend:
                real += (self.args[self.kind.addend] * self.args.get("beta", 1)).abs()
            peak = peak.fmin(real)
        error = self.rounding(at, peak, size, count, most)
        error = reduce(Estimate.plus, self.hardware(at, net, size, peak, count), error)
        sizes = [torch.as_tensor(own) for own in (error.amplitude, error.sigma, error.lean)]
        if not self.kind.is_convolution and not self.kind.window_rank:
            is_inexact = None if self.arithmetic.quantises else self.is_inexact(at, size)
            sizes = sizes if is_inexact is None else [own * is_inexact for own in sizes]
        if (unfused := self.unfused(at)) is not None:
            sizes[:2] = sizes[0] + unfused, sizes[1].hypot(unfused / math.sqrt(3))
        amplitude, sigma, lean = map(finite, sizes)
        overflows = self.overflows(at, value, net, size, count, worst)
        return Estimate(amplitude, sigma, lean, overflows=overflows)

    def rounding(self, at: int, peak: Tensor, size: Tensor, count: Tensor, most: float) -> Estimate:
        unit = peak * self.working.eps
        walk = unit * count.sqrt() * (RANDOM_WALK * (2 if self.working is HOPPER_FP8 else 1))
        limit = unit * (count - 1).clamp(min=0) / (1 if self.working is HOPPER_FP8 else 2)
        drift, lean = self.drift(at, peak, size, count) if most > FEW_TERMS else (limit, limit)
        amplitude, sigma = (walk + drift).minimum(limit), walk.minimum(limit) / WALK_SIGMAS
        if self.working.is_narrow:
            # It cannot lose more than all its terms. A variance below zero would spoil the replay.
            amplitude = amplitude.minimum(size * 0.9)
        if not self.is_plain or self.alpha != 1:
            # Each product is rounded too, and so is a factor such as `alpha`.
            floor = count * self.working.least * size.sign()
            amplitude, sigma, lean = amplitude + 2 * unit + floor, sigma + unit / 2, lean + floor
        return Estimate(amplitude, sigma, lean.minimum(amplitude))

    def hardware(
        self, at: int, net: Tensor, size: Tensor, peak: Tensor, count: Tensor
    ) -> list[Estimate]:
        if not self.kind.factors:
            return []
        factors, arithmetic, found = self.factors(at), self.arithmetic, []
        is_narrow = is_half(self.call.dtype) or arithmetic.compute or arithmetic.accumulate
        if self.working is not F64 and (is_narrow or units.fits_matrix_units(factors)):
            format = self.working if self.working is HOPPER_FP8 else arithmetic.plain(torch.float32)
            found.append(units.truncation(format, count, net, size, peak))
        if arithmetic.quantises and self.kind.peak:
            found.append(units.quantisation([factors[0] * self.alpha, factors[1]], net))
        if self.kind.is_convolution:
            format = arithmetic.plain(self.call.dtype)
            found += filter(None, [units.transformation(self.call, self.args, at, format)])
        return found

    def overflows(
        self, at: int, value: Tensor, net: Tensor, size: Tensor, count: Tensor, peak: Tensor
    ) -> Tensor | None:
        """Where the order decides whether a partial sum overflows."""
        most = self.working.largest
        if largest(size) < most / GRADIENT_HEADROOM * min(1, abs(self.alpha) or 1):
            return None
        is_sure = value.isfinite() & (net > most)
        # The terms of the other sign are a difference, which may have lost as much as this.
        is_sure &= size / 2 - net / 2 + size * F64.eps * (count > 1) <= most
        overflows = ~(peak <= most) & ~is_sure
        is_early = self.overflows_before_alpha(at) & ~is_sure
        if self.is_scaled:
            is_sure &= net / GRADIENT_HEADROOM > most
            is_early = is_early | (~(peak <= most / GRADIENT_HEADROOM) & ~is_sure)
        if overflows.any() or is_early.any():
            tamed = self.without_overflow(at)
            overflows = ~tamed.isnan() & (is_early | (overflows & ((count > 1) | tamed.isinf())))
        return overflows

    def overflows_before_alpha(self, at: int) -> Tensor:
        """A small `alpha` may scale a factor, or only the whole product."""
        if not self.kind.factors or not 0 < abs(self.alpha) < 1:
            return torch.tensor(False)
        sizes = self.call.invoke({**map_floats(torch.abs, self.args), "alpha": 1, "beta": 0})
        return first(sizes[at:]) > self.working.largest

    def without_overflow(self, at: int) -> Tensor:
        """A result that has only the NaNs and infinities which the operands' own make."""
        tamed = map_floats(lambda value: value.where(~value.isfinite(), value.sign()), self.given)
        return first(self.call.invoke(tamed)[at:])

    def window(self, value: Tensor) -> float:
        """At least as many terms as an average has."""
        rank = self.kind.window_rank
        if "kernel_size" in self.args:
            return float(math.prod((list(self.args["kernel_size"]) * rank)[:rank]))
        other = self.args["grad_output" if "grad_output" in self.args else "self"]
        pairs = zip(other.shape[-rank:], value.shape[-rank:])
        return float(math.prod(math.ceil(a / max(b, 1)) + 1 for a, b in pairs))

    def factors(self, at: int) -> list[Tensor]:
        if names := self.kind.factors:
            # An `out` argument is a second result with the same terms.
            return [self.args[name] for name in names[at % len(names)]]
        terms = [value for value in self.args.values() if is_float(value)]
        return terms if len(terms) == 1 else [torch.cat([value.flatten() for value in terms])]

    def is_inexact(self, at: int, size: Tensor) -> Tensor | None:
        """Terms on one binary grid add exactly in any order, while their sizes fit the digits."""
        if any(self.args.get(name, 1) not in (0, 1) for name in ("alpha", "beta")):
            return None
        span = 2.0 ** min(self.working.digits, F64.digits - 1) * (1 - 1e-3 * self.is_rough)
        # A few elements of each factor have a coarser grid than all, and settle most calls.
        factors, step = self.factors(at), 0.0
        for some in [map(sample, factors)] * any(map(is_large, factors)) + [iter(factors)]:
            step = math.prod(map(grid, some))
            if not ((size <= step * span) & (size > 0)).any():
                return None
        if self.has_addend:
            step = min(step, grid(self.args[self.kind.addend]))
        return (size > step * span) | (step < self.working.least)

    def drift(self, at: int, peak: Tensor, size: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        """A bound on the roundings that go the same way, as of equal or tiny terms, and their mean.

        The error of adding a term depends only on that term and on the accumulator's ULP. Where the
        terms of the two signs are mixed, so are their errors.
        """
        ulps, apart = self.working.ulp(peak), finite(2 * peak / size).clamp_(max=1)
        drift = lean = count * ulps / 2
        is_long = (count > FEW_TERMS) & (peak > 0)
        terms = None if self.is_plain else sampled_products(self.factors(at))
        powers = torch.frexp(ulps).exponent.add_(BIAS).mul_(is_long).flatten().bincount()[1:]
        for power in powers.nonzero().flatten().flip(0)[:MAX_SIZES].tolist():
            ulp = math.ldexp(1, power - BIAS)
            if terms is None:
                below = self.rounding_errors(at, max(ulp / 2, F64.least), apart)
                # Computed terms may be a little off, and then lie otherwise between the ULPs.
                is_computed = any(ref.state is State.INEXACT for ref in self.call.refs)
                grids = [1, 0.93, 0.86] if is_computed and ulp > F64.least_normal else [1]
                errors = (self.rounding_errors(at, ulp * by, apart) for by in grids)
                own = mean = reduce(torch.maximum, errors) + below / 2
            else:
                # An average may add before it divides, or after.
                scale = 1 / largest(count) if self.kind.window_rank else self.alpha
                steps = [finite(terms * by / step) for by in {1, scale} for step in (ulp, ulp / 2)]
                alike, net = max(map(coherence, steps)), max(map(net_error, steps))
                one_sign = max(net_error(own.abs()) for own in steps)
                own, mean = (
                    (apart * share).clamp_(min=net).mul_(count).mul_(ulp / 2)
                    for share in (max(alike, one_sign), one_sign)
                )
            has_ulp = is_long & (ulps == ulp)
            drift, lean = own.where(has_ulp, drift), mean.where(has_ulp, lean)
        return drift, lean

    def rounding_errors(self, at: int, ulp: float, apart: Tensor) -> Tensor:
        """The net error of all terms, or those of the terms of each sign `apart`."""

        def error(part: Tensor) -> Tensor:
            return finite((part / ulp).round() * ulp - part)

        up = first(self.of(lambda value: error(value.clamp(min=0)))[at:])
        down = first(self.of(lambda value: error(value.clamp(max=0)))[at:])
        return (up + down).abs().maximum((up.abs() + down.abs()) * apart)

    def unfused(self, at: int) -> Tensor | None:
        """A product of halves may be rounded before the bias is added."""
        format, addend = self.arithmetic.half or FORMATS[self.call.dtype], self.kind.addend
        format = min(format, FORMATS[self.call.dtype], key=lambda own: own.digits)
        if not format.is_narrow or not self.has_addend:
            return None
        product = first(self.call.invoke({**self.args, addend: self.args[addend] * 0})[at:])
        return format.ulp(product) / 2 * ~format.holds(product)


SUM, BY_PARTS = Sum(), ByFormula(by_parts)
