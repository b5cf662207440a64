"""The 8-bit floats, which NumPy lacks."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The bits of the fraction, the exponent's bias, and the code of NaN.
_FORMATS = {
    "float8_e4m3fn": (3, 7, 0x7F),
    "float8_e5m2": (2, 15, 0x7F),
    "float8_e4m3fnuz": (3, 8, 0x80),
    "float8_e5m2fnuz": (2, 16, 0x80),
    "float8_e8m0fnu": (0, 127, 0xFF),
}

#: The byte of each format, by its name. As a record it has no arithmetic.
FP8: dict[str, np.dtype[Any]] = {name: np.dtype([(name, "u1")]) for name in _FORMATS}


@cache
def _sizes(name: str) -> NDArray[np.float64]:
    """What the codes from 0 on would be if none were special, up to the one for an overflow."""
    bits, bias, nan = _FORMATS[name]
    exponent, fraction = np.divmod(np.arange(256), 1 << bits)
    is_normal = (exponent > 0) | (bits == 0)
    sizes = (fraction / (1 << bits) + is_normal) * 2.0 ** (exponent + ~is_normal - bias)
    last = {"float8_e4m3fn": 0x7E, "float8_e5m2": 0x7C}.get(name, nan)
    return np.asarray(sizes[: last + 1], np.float64)


def from_fp8(array: NDArray[Any]) -> NDArray[np.float32]:
    """An array of one of `FP8`, widened exactly."""
    names = array.dtype.names
    if not names or names[0] not in FP8:
        raise TypeError(f"an array of {array.dtype} is not fp8")
    name, table = names[0], np.full(256, np.nan)
    table[: len(_sizes(name))] = _sizes(name)
    if name == "float8_e5m2":
        table[0x7C] = np.inf
    if name != "float8_e8m0fnu":
        table[128:] = -table[:128]
    table[_FORMATS[name][2]] = np.nan
    return np.asarray(table.astype(np.float32)[array[name]])


def to_fp8(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as f32, rounded to `FP8[name]` as PyTorch does: e4m3fn saturates, and no other."""
    wide, sizes, nan = np.asarray(values, np.float32), _sizes(name), _FORMATS[name][2]
    size, middles = np.where(np.isnan(wide), np.inf, np.abs(wide)), (sizes[:-1] + sizes[1:]) / 2
    down, up = np.searchsorted(middles, size, "left"), np.searchsorted(middles, size, "right")
    if name == "float8_e8m0fnu":
        # It has no even code, so ties go up. So does all between its first two.
        code = np.maximum(up, size > sizes[0])
    else:
        code = np.where(np.isnan(wide), nan, np.where(down % 2, up, down))
        code = code | (np.signbit(wide) & ((code > 0) | (nan != 0x80))) * 0x80
    return np.asarray(code, "u1").view(FP8[name])
