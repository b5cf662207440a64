"""Calls that mix the parts of complex numbers, so that each errs in proportion to the modulus."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ...dtypes import Format, finite, is_complex, is_float, like, parts
from ..noise import Estimate, Mode
from ..reasons import Reason
from ..replay import Replay
from ..tape import Args, Call, Jitter, Observed, Results, first
from .base import Kind

# In epsilon of the result's modulus. A product is within 1.2, and Smith's quotient within 3.
MIXED_ERROR = 4.0

# In epsilon of each operand. A formula of real functions gives the right answer to a nearby
# question, as `log(hypot(x, y))` does near 1.
OPERAND_ERROR = 2.0

# A sum of two products may overflow on the way to this share of the largest number.
HEADROOM = 4


class Mixed(Kind):
    """An elementwise product, quotient or function."""

    def select(self, seen: Observed) -> Kind:
        return self

    def replay(self, call: Call, replay: Replay) -> Results:
        args = replay.read(call)
        values, working = call.invoke(args), replay.working(call)
        if replay.mode is Mode.TRUTH:
            return values
        value = first(values)
        amplitude, is_infinite, is_extreme = replay.noted(
            call, lambda: (error(call, args, value, working), *extremes(call, args, value, working))
        )
        value = replay.shake(call, value, Estimate.within(amplitude))
        value = replay.vary(value, is_infinite, Reason.COMPLEX_INFINITY)
        return [replay.vary(value, is_extreme, Reason.OVERFLOW)] * len(values)


MIXED = Mixed()


def operands(call: Call, args: Args) -> Args:
    """The floats and complex numbers among them, and an exponent of any type."""
    return {
        key: value
        for key, value in args.items()
        if is_float(value) or is_complex(value) or isinstance(value, float) or key == "exponent"
        if key not in call.written
    }


def error(call: Call, args: Args, value: Tensor, working: Format) -> Tensor:
    size, step = finite(value.abs()), 1 + OPERAND_ERROR * working.eps
    amplitude = size * (MIXED_ERROR * working.eps) + size.sign() * (MIXED_ERROR * working.least)
    for key, operand in operands(call, args).items():
        # A complex product would lose the signs of zeros, which choose the side of a branch cut.
        is_tensor = isinstance(operand, Tensor)
        nudged = like(operand, parts(operand) * step) if is_tensor else operand * step
        amplitude += finite((first(call.invoke({**args, key: nudged})) - value).abs())
    return amplitude


def extremes(call: Call, args: Args, value: Tensor, working: Format) -> tuple[Tensor, Tensor]:
    """Where an infinity takes part, and where a step may leave the range."""
    nowhere = torch.zeros(value.shape, dtype=torch.bool)
    if not value.is_complex():
        return nowhere, nowhere
    sizes = [torch.as_tensor(abs(x), dtype=torch.float64) for x in operands(call, args).values()]
    has_nan = reduce(torch.logical_or, map(torch.isnan, sizes), nowhere)
    is_infinite = reduce(torch.logical_or, map(torch.isinf, sizes), ~value.isfinite() & ~has_nan)
    is_large = (x > working.largest / HEADROOM for x in [*sizes, value.abs()])
    is_subnormal = ((x > 0) & (x < working.least_normal) for x in sizes)
    return is_infinite, reduce(torch.logical_or, [*is_large, *is_subnormal]) & ~is_infinite


def by_parts(seen: Observed, jitter: Jitter) -> Tensor:
    """A sum is one of the real parts, and one of the imaginary parts."""

    def of(part: int) -> Tensor:
        own = {key: parts(x)[..., part] for key, x in seen.args.items() if is_complex(x)}
        return seen.again(**own)

    return torch.complex(of(0), of(1))


def by_real_products(
    seen: Observed, jitter: Jitter, factors: Sequence[str], addend: str, conjugates: bool
) -> Any:
    """Gauss's three products, which err no less than the usual four."""
    args = seen.args
    (a, b), (c, d) = (parts(args[key]).unbind(-1) for key in factors)
    b = -b if conjugates else b
    plain = {addend: a.new_zeros(args[addend].shape), "alpha": 1, "beta": 0} if addend else {}

    def product(*pair: Tensor) -> Tensor:
        return seen.again(**dict(zip(factors, pair)), **plain)

    real, imaginary = product(a, c), product(b, d)
    result = torch.complex(real - imaginary, product(a + b, c + d) - real - imaginary)
    # Even by 1, this product gives each part an error in proportion to the modulus.
    result = result * complex(args.get("alpha", 1))
    return result + args[addend] * args.get("beta", 1) if addend and args.get("beta", 1) else result
