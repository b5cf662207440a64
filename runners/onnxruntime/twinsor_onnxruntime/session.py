"""Runs one ONNX node. Between nodes, tensors are NumPy's arrays."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from twinsor_runner import Rejected, Unsupported
from twinsor_shared.arguments import Tensor, is_number, renamed, require

NAMES = "f64:f8 f32:f4 f16:f2 i64:i8 i32:i4 i16:i2 i8:i1 u8:u1 u16:u2 u32:u4 u64:u8 bool"
FP8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
#: Those that ONNX Runtime's binding takes and gives only as bits.
RAW = {"bf16": np.dtype(ml_dtypes.bfloat16), **{n: np.dtype(getattr(ml_dtypes, n)) for n in FP8}}
DTYPES = {**{key: np.dtype(name) for key, name in renamed(NAMES).items()}, **RAW}

REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.RuntimeException,
    RuntimeError,
)
#: How it says that ONNX does not define the op for these operands, or that it has no such kernel.
LACK = re.compile(
    r"Type Error|NOT_IMPLEMENTED|[Uu]nsupported .*type|type.* not supported|Only support"
    r"|Ellipsis for input|does not contain an ellipsis|may be too large for stride"
)
#: The last opset in which it runs these: later it has no kernel for them.
LAST_OPSET = {"Attention": 24, "Swish": 24}


@functools.cache
def opset() -> int:
    """The newest that both `onnx` and ONNX Runtime have."""
    version = int(onnx.defs.onnx_opset_version())
    while True:
        try:
            _session(version, "Identity", ((onnx.TensorProto.FLOAT, ()),), 1, ())
        except (errors.Fail, errors.InvalidArgument):
            if version == 1:
                raise
            version -= 1
        else:
            return version


def type_code(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def is_float(x: Tensor) -> bool:
    return x.dtype.kind == "f" or x.dtype in RAW.values()


def integers(values: int | Sequence[int]) -> Tensor:
    return np.array(values, np.int64)


def constant(value: Any, dtype: Any) -> Tensor:
    """A number as a tensor, since ONNX has no scalars. It must not change on the way."""
    if not is_number(value):
        return value
    lack = f"no {dtype} constant for this number"
    if dtype.kind in "iub":
        is_bool = dtype.kind == "b"
        low, high = (0, 1) if is_bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        require(isinstance(value, bool if is_bool else int) and low <= value <= high, lack)
        return np.array(value, dtype)
    with np.errstate(over="ignore"):
        # ATen too rounds a number to f32, unless the tensor is f64.
        wide = np.array(value, np.float64 if dtype == np.float64 else np.float32)
        own = wide.astype(dtype)
    require(math.isnan(value) or float(own) == float(wide), lack)
    return own


def attribute(value: float, x: Tensor) -> float:
    """Attributes are f32, which is too coarse for an op on f64."""
    is_exact = x.dtype != np.float64 or float(np.float32(value)) == value
    require(is_exact, "no attribute that holds this number as an f64")
    return float(value)


def node(op: str, *inputs: Tensor, **attributes: Any) -> Tensor:
    return nodes(op, 1, *inputs, **attributes)[0]


def nodes(op: str, count: int, *inputs: Tensor, **attributes: Any) -> list[Tensor]:
    """The first `count` outputs. An input or attribute that is None is left out."""
    version = min(opset(), LAST_OPSET.get(op, opset()))
    require(onnx.defs.has(op, version), f"no {op} in opset {version}")
    types = tuple(None if x is None else (type_code(x.dtype), x.shape) for x in inputs)
    options = tuple(
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in attributes.items()
        if value is not None
    )
    # An OrtValue only borrows its array.
    arrays = {f"x{at}": np.asarray(x, order="C") for at, x in enumerate(inputs) if x is not None}
    feed = {name: _ort_value(array) for name, array in arrays.items()}
    try:
        outputs = _session(version, op, types, count, options).run_with_ort_values(None, feed)
    except errors.NotImplemented as error:
        raise Unsupported(f"no kernel of {op} for these dtypes") from error
    except REFUSALS as error:
        if LACK.search(str(error)):
            raise Unsupported(f"no {op} for these operands") from error
        raise Rejected(str(error)) from error
    return [_array(value) for value in outputs]


@functools.lru_cache(maxsize=64)
def _session(version: int, op: str, types: Any, count: int, attributes: Any) -> Any:
    # ONNX leaves out an optional input by giving it the empty name.
    inputs = [f"x{at}" if each else "" for at, each in enumerate(types)]
    outputs = [f"y{at}" for at in range(count)]
    call = helper.make_node(op, inputs, outputs)
    for name, value in attributes:
        is_empty = isinstance(value, tuple) and not value
        kind = onnx.AttributeProto.INTS if is_empty else None
        call.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    graph = helper.make_graph(
        [call],
        op,
        [helper.make_tensor_value_info(name, *each) for name, each in zip(inputs, types) if each],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", version)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or 0)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


def _ort_value(x: Tensor) -> Any:
    if x.dtype not in RAW.values():
        return onnxruntime.OrtValue.ortvalue_from_numpy(x)
    bits = x.view(f"u{x.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, type_code(x.dtype))


def _array(value: Any) -> Tensor:
    array = np.empty(value.shape(), helper.tensor_dtype_to_np_dtype(value.element_type()))
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
