"""Tensors as they cross the pipe: strided on the way in, row-major on the way out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Misuse, Unsupported
from ._fp8 import FP8

#: The bits of a bf16. As a record it has no arithmetic, so it cannot be mistaken for an integer.
BF16: np.dtype[Any] = np.dtype([("bf16", "<u2")])

DTYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype("<f8"),
    "f32": np.dtype("<f4"),
    "f16": np.dtype("<f2"),
    "bf16": BF16,
    "i64": np.dtype("<i8"),
    "i32": np.dtype("<i4"),
    "i16": np.dtype("<i2"),
    "i8": np.dtype("i1"),
    "u8": np.dtype("u1"),
    "bool": np.dtype("?"),
}
#: A runner gets any other only if it lists it.
BASIC = tuple(DTYPES)
DTYPES.update(
    u16=np.dtype("<u2"),
    u32=np.dtype("<u4"),
    u64=np.dtype("<u8"),
    complex64=np.dtype("<c8"),
    complex128=np.dtype("<c16"),
    **FP8,
)
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def from_bf16(array: NDArray[Any]) -> NDArray[np.float32]:
    """An array of `BF16`, widened exactly."""
    bits = array["bf16"].astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def to_bf16(values: ArrayLike) -> NDArray[Any]:
    """`values` as f32, rounded to the nearest `BF16`, with ties to even."""
    wide = np.asarray(values, np.float32)
    bits = wide.view(np.uint32).astype(np.int64)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    # Rounding would carry some NaNs over to infinity or zero.
    return np.where(np.isnan(wide), (bits >> 16) | 0x40, rounded).astype("<u2").view(BF16)


@dataclass(frozen=True, eq=False)
class Input:
    """A view into a flat `storage`, which is the runner's to keep and to write to."""

    name: str
    #: As on the wire: "f32", "bf16", "i64", "bool"...
    dtype: str
    shape: tuple[int, ...]
    #: In elements, as is `offset`.
    strides: tuple[int, ...]
    offset: int
    storage: NDArray[Any]

    def view(self) -> NDArray[Any]:
        """The tensor with its strides, sharing `storage`."""
        if 0 in self.shape:
            return np.empty(self.shape, self.storage.dtype)
        size = self.storage.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, self.storage.dtype, self.storage, self.offset * size, strides)

    def contiguous(self) -> NDArray[Any]:
        """A row-major copy, for libraries that have no strides."""
        return self.view().copy(order="C")


def decode(headers: list[dict[str, Any]], payload: bytes) -> list[Input]:
    """Each with a storage of its own, which is also what aligns it."""
    inputs, start = [], 0
    for header in headers:
        name, dtype, end = header["name"], header["dtype"], start + header["bytes"]
        if dtype not in DTYPES:
            raise Unsupported(f"no {dtype}")
        if end > len(payload):
            raise Misuse(f"the payload ends inside `{name}`")
        storage = np.frombuffer(memoryview(payload)[start:end], DTYPES[dtype]).copy()
        shape, strides = tuple(header["shape"]), tuple(header["strides"])
        inputs.append(Input(name, dtype, shape, strides, header["offset"], storage))
        start = end
    return inputs


def as_input(name: str, value: ArrayLike) -> Input:
    """`value` in row-major order, with the dtype that the protocol has for it."""
    array = np.asarray(value)
    # JAX and others get these types from the package ml_dtypes.
    array = array.view({"bfloat16": BF16, **FP8}.get(array.dtype.name, array.dtype))
    dtype = _NAMES.get(array.dtype.newbyteorder("<"))
    if dtype is None:
        raise Misuse(
            f"`{name}` came out as {type(value).__name__} of {array.dtype}, "
            f"but a result has one of the dtypes {', '.join(DTYPES)}"
        )
    shape = array.shape
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Input(name, dtype, shape, strides, 0, array.astype(DTYPES[dtype], "C").reshape(-1))
