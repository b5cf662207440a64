"""The arithmetic of a library that follows NumPy's names. `xp` is its module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .arguments import Ops, Tensor, axes, choose, is_number, product_ops, renamed, require

UNARY = """
    abs neg:negative exp expm1 log log1p log2 log10 sqrt square reciprocal sign floor ceil trunc
    sin cos tan sinh cosh tanh asin:arcsin acos:arccos atan:arctan asinh:arcsinh acosh:arccosh
    atanh:arctanh isnan isinf isfinite logical_not bitwise_not:bitwise_invert real imag conj
"""
BINARY = """
    add sub:subtract mul:multiply remainder maximum minimum max.other:maximum
    min.other:minimum atan2:arctan2 logaddexp eq:equal ne:not_equal lt:less le:less_equal
    gt:greater ge:greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or
    bitwise_xor bitwise_left_shift:left_shift bitwise_right_shift:right_shift
"""


def unary_ops(module: Any, names: str) -> Ops:
    def op(name: str) -> Callable[..., Tensor]:
        return lambda self: function(module, name)(self)

    return {key: op(name) for key, name in renamed(names).items()}


def binary_ops(module: Any, names: str) -> Ops:
    def op(name: str) -> Callable[..., Tensor]:
        return lambda self, other: function(module, name)(self, other)

    return {key: op(name) for key, name in renamed(names).items()}


def function(module: Any, name: str) -> Any:
    """Older versions of a library lack some."""
    require(hasattr(module, name), f"no {module.__name__}.{name} in this version")
    return getattr(module, name)


def in_dtype(compute: Callable[[Tensor], Tensor], x: Tensor, dtype: Any) -> Tensor:
    """ATen's `dtype` is that of both the operand and the result."""
    return compute(x) if dtype is None else compute(x.astype(dtype)).astype(dtype)


def with_affine(y: Tensor, weight: Tensor, bias: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`y` times `weight` plus `bias`, each of which is None or of `shape`, its last axes."""
    for each in (weight, bias):
        if each is not None:
            require(each.shape == shape and each.dtype == y.dtype, "no such weight or bias")
            require(each.itemsize > 2, "no weight or bias of halves without rounding once more")
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def elementwise_ops(xp: Any, floor_divide: Callable[[Tensor, Tensor], Tensor]) -> Ops:
    def div(self: Tensor, other: Tensor, rounding_mode: str | None = None) -> Tensor:
        modes = {None: xp.divide, "floor": floor_divide}
        return choose(modes, rounding_mode, "division with the rounding")(self, other)

    def masked_fill(self: Tensor, mask: Tensor, value: Tensor) -> Tensor:
        require(is_number(value) or value.ndim == 0, "no filling with several values")
        filled = xp.where(mask, value, self)
        require(filled.dtype == self.dtype, "no `where` that keeps the dtype")
        return filled

    return {
        **unary_ops(xp, UNARY),
        **binary_ops(xp, BINARY),
        "div": div,
        "floor_divide": lambda self, other: floor_divide(self, other),
        "rsub": lambda self, other: xp.subtract(other, self),
        "pow": lambda self, exponent: xp.power(self, exponent),
        "round": lambda self, decimals=0: xp.round(self, decimals),
        "clamp": lambda self, min, max: xp.clip(self, min, max),
        "clamp_min": lambda self, min: xp.clip(self, min, None),
        "clamp_max": lambda self, max: xp.clip(self, None, max),
        "where": lambda condition, self, other: xp.where(condition, self, other),
        "masked_fill": masked_fill,
        "to.dtype": lambda self, dtype: self.astype(dtype),
    }


def reduction_ops(xp: Any) -> Ops:
    def reduction(reduce: Any) -> Callable[..., Tensor]:
        return lambda self, dim=None, keepdim=False, dtype=None: in_dtype(
            lambda x: reduce(x, axes(dim), keepdims=keepdim), self, dtype
        )

    def truth(reduce: Any) -> Callable[..., Tensor]:
        def op(self: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
            require(self.dtype != xp.uint8, "no truth value in u8, which ATen gives for u8")
            # To these alone, no axes means none.
            return reduce(self, () if dim == [] else axes(dim), keepdims=keepdim)

        return op

    def scan(accumulate: Any) -> Callable[..., Tensor]:
        return lambda self, dim, dtype: in_dtype(lambda x: accumulate(x, dim), self, dtype)

    def position(find: Any) -> Callable[..., Tensor]:
        return lambda self, dim, keepdim: find(self, dim, keepdims=keepdim).astype(xp.int64)

    def extreme(reduce: Any, find: Any) -> Callable[..., Tensor]:
        return lambda self, dim, keepdim: (
            reduce(self, dim, keepdims=keepdim),
            position(find)(self, dim, keepdim),
        )

    def spread(reduce: Any) -> Callable[..., Tensor]:
        def op(
            self: Tensor,
            dim: list[int] | None = None,
            unbiased: bool = True,
            correction: int | None = None,
            keepdim: bool = False,
        ) -> Tensor:
            ddof = int(unbiased) if correction is None else correction
            return reduce(self, axes(dim), keepdims=keepdim, ddof=ddof)

        return op

    def median(self: Tensor) -> Tensor:
        require(self.size % 2, "no median that takes the lower of two")
        return function(xp, "median")(self)

    names = "sum mean prod amax:max amin:min max.default:max min.default:min"
    return {
        **{key: reduction(getattr(xp, name)) for key, name in renamed(names).items()},
        **{name: truth(getattr(xp, name)) for name in ("any", "all")},
        **{name: scan(getattr(xp, name)) for name in ("cumsum", "cumprod")},
        **{name: position(getattr(xp, name)) for name in ("argmax", "argmin")},
        **{name: spread(getattr(xp, name)) for name in ("var", "std")},
        "max.dim": extreme(xp.max, xp.argmax),
        "min.dim": extreme(xp.min, xp.argmin),
        "median.default": median,
        **product_ops(xp.matmul),
        "einsum": lambda equation, tensors: xp.einsum(equation, *tensors),
    }


def fft_ops(fft: Any) -> Ops:
    def one_axis(name: str) -> Callable[..., Tensor]:
        return lambda self, n, dim, norm: function(fft, name)(self, n, dim, norm or "backward")

    def several_axes(name: str) -> Callable[..., Tensor]:
        def op(self: Tensor, s: list[int] | None, dim: list[int] | None, norm: str | None) -> Any:
            require(-1 not in (s or ()), "no -1 for a length")
            last = s and range(-len(s), 0)
            return function(fft, name)(self, s, dim or (last and list(last)), norm or "backward")

        return op

    names = ("fft", "ifft", "rfft", "irfft")
    return {
        **{f"fft_{name}": one_axis(name) for name in (*names, "hfft", "ihfft")},
        **{f"fft_{name}{axes}": several_axes(name + axes) for name in names for axes in "2n"},
    }
