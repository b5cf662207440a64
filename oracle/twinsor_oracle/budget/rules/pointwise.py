"""Elementwise arithmetic, functions and activations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ...dtypes import F32, F64, FORMATS, Format, finite, is_float, same
from ..kinds.base import BY_FORMULA, EXACT, INFERRED, MOVE, When, given, has_complex
from ..kinds.complex import MIXED
from ..kinds.pointwise import FUNCTION_ERROR, Accumulation, Error, Function, RoundedOnce
from ..reasons import Reason
from ..tape import Args, Call, Jitter, Kernel, Observed, Ref, autograd_node, in_backward, map_floats
from .registry import Finder, Indices, Packing, Rule, declare


def always(call: Call, earlier: Ref) -> bool:
    return True


def directly(*keys: str) -> Callable[[Call, Ref], bool]:
    """For an op that nearly every gradient has: it counts only if it reads the result itself."""
    return lambda call, earlier: any(
        getattr(call.args.get(key), "storage", None) == earlier.storage for key in keys
    )


def pair(args: Args) -> list[Tensor]:
    return [torch.as_tensor(args[key], dtype=torch.float64) for key in ("self", "other")]


# Sums and products


def adds_gradients(seen: Observed) -> bool:
    """Autograd's order of these is its own affair."""
    a, b = seen.args["self"], seen.args["other"]
    return in_backward() and is_float(a) and is_float(b) and a.shape == b.shape


def has_alpha(seen: Observed) -> bool:
    return bool(seen.args.get("alpha", 1) != 1)


def scaled(seen: Observed, jitter: Jitter, scales: str = "other", subtracts: bool = True) -> Tensor:
    """A sum with an `alpha`. The product may be rounded to the result's dtype."""
    a, b = seen.args["self" if scales == "other" else "other"], seen.args[scales]
    dtype, alpha = torch.result_type(a, b), seen.args["alpha"]
    product = (b.to(dtype) if isinstance(b, Tensor) else b) * alpha
    if dtype == torch.float64 and isinstance(product, Tensor) and alpha % 1:
        # Nothing else could tell that such a product was rounded, if it looks simple.
        product = jitter(product, lambda eps, product: eps * product.abs() / 2, product)
    result: Tensor = a - product if subtracts else a + product
    return result


def infinity_meets_overflow(seen: Observed) -> Tensor | None:
    """A fused multiply-add keeps an infinite addend, even where its product would overflow."""
    result = seen.result
    if result.dtype != torch.float64 or not result.isinf().any():
        return None
    term = seen.again(**{**map_floats(finite, seen.args), "self": torch.zeros_like(result)})
    return result.isinf() & (term == -result)


def from_the_right(seen: Observed) -> Kernel | None:
    """A root has a slope only to the right of zero. At -0 PyTorch gives it the other sign."""
    number = seen.args["exponent" if "exponent" in seen.args else "other"]
    if isinstance(number, Tensor) or not is_float(seen.args["self"]):
        return None
    step = autograd_node(), seen.op.overloadpacket.__name__, number
    if step in [("SqrtBackward0", "mul", 2), ("PowBackward0", "pow", -0.5)]:
        return lambda x: x + 0.0
    return torch.abs if step == ("RsqrtBackward0", "pow", 3) else None


FUSED = [Finder(infinity_meets_overflow, Reason.OVERFLOW)]
ADD = When(has_alpha, INFERRED, When(adds_gradients, Accumulation(), RoundedOnce()))
SUBTRACT = When(has_alpha, INFERRED, RoundedOnce())

declare(
    "add",
    Rule(
        ADD,
        partial(scaled, subtracts=False),
        unspecified=FUSED,
        indices=Indices.ADDS,
        packing=Packing.MERGES,
    ),
)
declare("sub", Rule(SUBTRACT, scaled, unspecified=FUSED, indices=Indices.SUBTRACTS))
declare("rsub", Rule(SUBTRACT, partial(scaled, scales="self")))
declare(
    "mul", Rule(RoundedOnce(is_product=True), unsigned=from_the_right, packing=Packing.MULTIPLIES)
)
declare("addcmul", Rule(unspecified=FUSED))


# Quotients and remainders


def quotient(args: Args, size: Tensor, working: Format) -> Error:
    """A product with the reciprocal, which may be subnormal or overflow."""
    x, divisor = map(torch.abs, pair(args))
    floor = finite(x * (divisor.isfinite() & (divisor > 1 / working.least_normal))) * working.least
    if working is F64:
        # A quotient of zero may be half of the least number.
        floor = floor + working.least * ((size == 0) & (x != 0) & divisor.isfinite())
    overflows = (divisor > 0) & (divisor * working.largest <= 1) & x.isfinite()
    return Error(FUNCTION_ERROR * working.eps, floor, overflows)


def whole_quotient(seen: Observed, mode: str | None = None) -> Tensor | None:
    """For halves, a lone divisor and the quotient may each be rounded to a half first, or not."""
    mode, format = seen.args.get("rounding_mode", mode), FORMATS[seen.result.dtype]
    if mode is None or not format.is_narrow:
        return None
    a, b = pair(seen.args)
    a = format.round(a)
    wide = [format.round(torch.div(a, by, rounding_mode=mode)) for by in (b, format.round(b))]
    narrow = format.round(a / format.round(b)).trunc() if mode == "trunc" else wide[1]
    return ~(same(wide[0], wide[1]) & same(wide[0], narrow) & same(wide[0], seen.result.double()))


def remainder_jumps(seen: Observed) -> Tensor:
    """Only the vector code gives NaN if the quotient overflows. A number may be made a half."""
    (a, b), jumps, format = pair(seen.args), seen.result.isnan(), FORMATS[seen.result.dtype]
    if format.is_narrow:
        jumps = jumps | ((a / b).floor() != (format.round(a) / format.round(b)).floor())
    return jumps & a.isfinite() & b.isfinite() & (b != 0)


DIVIDE = When(given("rounding_mode"), EXACT, Function(quotient, is_product=True))
WHOLE = [Finder(whole_quotient, Reason.JUMP)]
FLOORED = [Finder(partial(whole_quotient, mode="floor"), Reason.JUMP)]
JUMPS = [Finder(remainder_jumps, Reason.JUMP)]

declare("div", Rule(DIVIDE, unspecified=WHOLE, reads_signs=directly("other")))
declare("divide", Rule(When(given("rounding_mode"), EXACT, INFERRED)))
declare("floor_divide", Rule(EXACT, unspecified=FLOORED, indices=Indices.MAPS))
declare("remainder", Rule(RoundedOnce(jumps=True), unspecified=JUMPS))
declare("fmod", Rule(EXACT, unspecified=JUMPS))


# Functions


def exponential(
    args: Args, size: Tensor, working: Format, growth: int = 1, is_odd: bool = False
) -> Error:
    """It may go through exp2 of a rounded product, whose error grows with the logarithm."""
    logarithm = finite((size.log1p() if is_odd else size.log()).abs())
    # 1 / (1 + exp(90)) is 0 in f32, and so is much else that should be subnormal.
    floor = 0.0 if is_odd else size * (size < working.least_normal)
    return Error(working.eps * (FUNCTION_ERROR + logarithm * growth), floor)


def power(args: Args, size: Tensor, working: Format) -> Error:
    """CUDA's `pow` has been specified to 8 ULP."""
    error = exponential(args, size, working)
    return error._replace(share=error.share + 2 * working.eps)


def log1p(self: Tensor) -> Tensor:
    """The vector kernel loses subnormals, and overflows past 1e307."""
    if not self.is_floating_point():
        return self.log1p()
    return self.where(self.abs() < 1e-300, torch.where(self > 1e300, self.log(), self.log1p()))


def floats_first(args: Args) -> Args:
    """The gradient squares an integer operand in that operand's own dtype."""
    dtype = torch.result_type(args["self"], args["other"])
    keys = [key for key in ("self", "other") if dtype.is_floating_point and not is_float(args[key])]
    return {**args, **{key: args[key].to(dtype) for key in keys}}


# Noise that spans a wave, or a pole of the tangent, says nothing by its two ends.
WAVE = Function(lost_phase=lambda x, shift: (shift * shift).clamp_(max=2))
TANGENT = Function(lost_phase=lambda x, shift: (shift > x.cos().abs() / 2) * F32.largest)

declare("sqrt hypot log log2 log10 erf asin acos atan tanh asinh acosh atanh", Rule(Function()))
declare("reciprocal rsqrt", Rule(Function(), reads_signs=always))
declare("log1p", Rule(Function(), kernel=log1p))
declare("atan2", Rule(Function(), gradient_args=floats_first, reads_signs=always))
declare("sin cos", Rule(WAVE))
declare("tan", Rule(TANGENT))
declare("exp exp2 sigmoid cosh", Rule(Function(exponential)))
declare("expm1 sinh", Rule(Function(partial(exponential, is_odd=True))))
declare("erfc", Rule(Function(partial(exponential, growth=2))))
declare(
    "pow",
    Rule(Function(power), unsigned=from_the_right, reads_signs=directly("self", "exponent")),
)


# Steps, signs and kinks


def at_nan(seen: Observed) -> Tensor:
    """The vector code and the scalar code of these gradients take NaN down different branches."""
    x: Tensor = seen.args["self" if "self" in seen.args else "self_or_result"]
    return x.isnan().expand(seen.result.shape)


def hardsigmoid_backward(grad_output: Tensor, self: Tensor) -> Tensor:
    """The kernel's one sixth is an f32."""
    return torch.where(self.abs() < 3, grad_output / 6, 0.0)


declare("abs", Rule(When(has_complex, MIXED, MOVE)))
declare("sgn", Rule(When(has_complex, MIXED, EXACT)))
declare("angle", Rule(When(has_complex, MIXED, INFERRED)))
declare("complex conj_physical _conj_physical", Rule(MOVE))
declare("neg relu maximum minimum clamp", Rule(MOVE))
declare("floor ceil trunc frexp", Rule(EXACT, quantises=True))
declare("frac sign heaviside nextafter threshold_backward", Rule(EXACT))
declare("round", Rule(When(given("decimals"), BY_FORMULA, EXACT), quantises=True))
declare("nan_to_num", Rule(EXACT, defaults=lambda _, own: {"posinf": own.max, "neginf": own.min}))
declare("copysign", Rule(reads_signs=always))
declare("signbit", Rule(reads_signs=always, packing=Packing.TESTS_SIGN))
declare(
    "hardtanh_backward elu_backward hardswish_backward",
    Rule(unspecified=[Finder(at_nan, Reason.KERNELS)]),
)
declare("hardsigmoid_backward", Rule(kernel=hardsigmoid_backward))
