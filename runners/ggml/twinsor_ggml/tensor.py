"""Tensors on a ggml backend. Each of ggml's functions runs at once, as a graph of its own."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_bool, c_float, c_int, c_int64, c_size_t, c_uint8
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from twinsor_runner import BF16, Input, Unsupported
from twinsor_shared.arguments import axis_of, require

from .library import Aborted, Handle, InitParams, Node, checked, ggml

# `ggml_type`, and the bytes of an element. ggml's indices are 32-bit, so i64 is held as that.
TYPES: dict[str, tuple[int, np.dtype[Any]]] = {
    "f32": (0, np.dtype("f4")),
    "f16": (1, np.dtype("f2")),
    "bf16": (30, BF16),
    "i64": (26, np.dtype("i4")),
    "i32": (26, np.dtype("i4")),
}
FLOATS = ("f32", "f16", "bf16")
AXES = 4
_PREC_F32 = 10
_GRAPH_NODES = 16
_CONTEXT_BYTES = 1 << 15
# The CPU kernels state what these need of their first operand with `assert`, which a release build
# drops. Each has the function of ggml's that tells whether it holds.
_UNCHECKED = {
    "sum": "is_contiguous_rows",
    "mean": "is_contiguous_rows",
    "argmax": "is_contiguous_rows",
    "get_rows": "is_contiguous_rows",
    "leaky_relu": "is_contiguous_1",
}


class Backend:
    """The one in use."""

    name: str
    device: Handle
    handle: Handle

    @classmethod
    def open(cls, name: str, device: Handle) -> None:
        cls.name, cls.device, cls.handle = name, device, ggml("backend_dev_init")(device, None)
        if not cls.handle:
            raise OSError(f"ggml cannot start its {name} backend")
        if name == "CPU":
            # An assertion can only be survived on the thread that made the call.
            registry = ggml("backend_dev_backend_reg")(device)
            setter = ggml("backend_reg_get_proc_address")(registry, b"ggml_backend_set_n_threads")
            CFUNCTYPE(None, Handle, c_int)(setter.value)(cls.handle, 1)


class Memory:
    """A ggml context and its buffer, which live as long as any view of them."""

    def __init__(self, sources: Sequence[Memory]) -> None:
        self.sources = sources
        self.context = ggml("init")(InitParams(_CONTEXT_BYTES, None, True))
        weakref.finalize(self, ggml("free"), self.context).atexit = False
        # ggml sets up a context's views only along with a buffer, so there must be one.
        ggml("new_tensor_1d")(self.context, 0, c_int64(1))

    def allocate(self) -> None:
        buffer = ggml("backend_alloc_ctx_tensors")(self.context, Backend.handle)
        need(bool(buffer), "memory for this tensor")
        weakref.finalize(self, ggml("backend_buffer_free"), buffer).atexit = False
        # NaN in every float, so that an element that is never written cannot be right by luck.
        ggml("backend_buffer_clear")(buffer, c_uint8(0xFF))


@dataclass(frozen=True)
class Tensor:
    handle: Handle
    memory: Memory
    dtype: str
    #: ggml's tensors all have four axes, innermost first.
    ndim: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(Node.from_address(self.handle.value or 0).ne[: self.ndim][::-1])

    @property
    def strides(self) -> tuple[int, ...]:
        steps = Node.from_address(self.handle.value or 0).nb[: self.ndim][::-1]
        return tuple(step // TYPES[self.dtype][1].itemsize for step in steps)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return bool(ggml("is_contiguous")(self.handle))

    def axis(self, dim: int) -> int:
        return axis_of(self, dim)


def need(condition: bool, what: str) -> None:
    """Declines what cannot be put to ggml, invalid calls too: only ggml's own answers count."""
    require(condition, f"ggml lacks {what}")


def lengths(shape: Sequence[int]) -> list[c_int64]:
    """`shape` as ggml's `ne`."""
    need(len(shape) <= AXES, "tensors of more than four axes")
    need(min(shape, default=0) >= 0, "negative lengths")
    return [c_int64(length) for length in (*reversed(shape), *[1] * (AXES - len(shape)))]


def same_floats(*operands: Tensor | None) -> str:
    """The dtype of all the operands that are given."""
    dtype, *others = {each.dtype for each in operands if each is not None}
    need(not others, "type promotion")
    need(dtype in FLOATS, "arithmetic on integers")
    return dtype


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Unsupported("ggml lacks a meaning for shapes that do not broadcast") from None


def _as_c(argument: Any, context: Handle) -> Any:
    if isinstance(argument, Tensor):
        # A view has no operands, so the graph ends there.
        return checked("view_tensor", context, argument.handle)
    if type(argument) is int:
        need(abs(argument) < 2**31, "integer arguments beyond 32 bits")
    kind = {bool: c_bool, int: c_int, float: c_float}.get(type(argument))
    return kind(argument) if kind else argument


def _compute(memory: Memory, result: Handle) -> None:
    graph = ggml("new_graph_custom")(memory.context, c_size_t(_GRAPH_NODES), False)
    ggml("build_forward_expand")(graph, result)
    for index in range(ggml("graph_n_nodes")(graph)):
        node = ggml("graph_node")(graph, index)
        op = ggml("op_desc")(node).decode()
        if not checked("backend_supports_op", Backend.handle, node):
            raise Unsupported(f"ggml's {Backend.name} backend does not support this {op}")
    memory.allocate()
    try:
        status = checked("backend_graph_compute", Backend.handle, graph)
    except Aborted as error:
        # This backend is left in mid-graph.
        Backend.open(Backend.name, Backend.device)
        # The CPU claims every op, and aborts on a type that it lacks. Others have given their word.
        if Backend.name != "CPU" and "GGML_ASSERT" not in str(error):
            raise RuntimeError(f"the backend claims to support {op}, but {error}") from None
        raise
    if status:
        raise RuntimeError(f"ggml_backend_graph_compute returned {status}")


def _run(name: str, arguments: Sequence[Any], ndim: int | None, precision: str | None) -> Tensor:
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    if Backend.name == "CPU" and name in _UNCHECKED:
        need(ggml(_UNCHECKED[name])(tensors[0].handle), f"{name} of such a view")
    memory = Memory([each.memory for each in tensors])
    result = checked(name, memory.context, *(_as_c(each, memory.context) for each in arguments))
    if precision:
        ggml(precision)(result, _PREC_F32)
    _compute(memory, result)
    code = Node.from_address(result.value).type
    dtype = next(d for d in (*(each.dtype for each in tensors), *TYPES) if TYPES[d][0] == code)
    return Tensor(result, memory, dtype, tensors[0].ndim if ndim is None else ndim)


def call(
    name: str, *arguments: Any, ndim: int | None = None, precision: str | None = None
) -> Tensor:
    """`ggml_NAME`, on views as they are if ggml takes them, and otherwise on copies.

    The result has the ndim of the first operand by default. `precision` names the function that
    asks the op to accumulate in f32.
    """
    try:
        return _run(name, arguments, ndim, precision)
    except Unsupported:
        if all(each.is_dense for each in arguments if isinstance(each, Tensor)):
            raise
    copies = [dense(each) if isinstance(each, Tensor) else each for each in arguments]
    return _run(name, copies, ndim, precision)


def copy(x: Tensor) -> Tensor:
    return _run("cont", [x], None, None)


def dense(x: Tensor) -> Tensor:
    return x if x.is_dense else copy(x)


def cast(x: Tensor, dtype: str | None) -> Tensor:
    if dtype is None or dtype == x.dtype:
        return x
    need("i64" not in (dtype, x.dtype), "casts of i64")
    return replace(call("cast", x, TYPES[dtype][0]), dtype=dtype)


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else call("reshape_4d", x, *lengths(shape), ndim=len(shape))


def repeated(x: Tensor, shape: Sequence[int]) -> Tensor:
    ne = lengths(shape)
    if tuple(shape) == (1,) * (len(shape) - x.ndim) + x.shape:
        return replace(x, ndim=len(shape))
    return call("repeat_4d", x, *ne, ndim=len(shape))


def strided(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
    """A view of the memory that starts at `x`. Axes with a stride of 0 are repeated in a copy."""
    ne = [each.value for each in lengths(shape)]
    nb = [*reversed(strides), *[0] * (AXES - len(shape))]
    ne = [min(length, 1) if step == 0 else length for length, step in zip(ne, nb)]
    # A view's first axis is dense, so any other layout is a permutation of a view.
    dense_axes = [axis for axis in range(AXES) if ne[axis] <= 1 or nb[axis] == 1]
    need(bool(dense_axes), "views of four axes of which none is dense")
    order = list(range(AXES))
    order[0], order[dense_axes[0]] = dense_axes[0], 0
    steps, extent = [], 1
    for axis in order:
        steps.append(nb[axis] if ne[axis] > 1 else extent)
        extent = max(extent, steps[-1] * ne[axis])
    width = TYPES[x.dtype][1].itemsize
    places = [c_size_t(each * width) for each in (*steps[1:], 0 if 0 in shape else offset)]
    view = _run("view_4d", [x, *(c_int64(ne[axis]) for axis in order), *places], len(shape), None)
    return repeated(call("permute", view, *order) if order[0] else view, shape)


def constant(values: NDArray[Any], dtype: str) -> Tensor:
    """`values`, which are in the bytes of `dtype`."""
    memory, values = Memory([]), np.asarray(values, order="C")
    handle = ggml("new_tensor_4d")(memory.context, TYPES[dtype][0], *lengths(values.shape))
    memory.allocate()
    start, size = Handle(values.ctypes.data), c_size_t(values.nbytes)
    ggml("backend_tensor_set")(handle, start, c_size_t(0), size)
    return Tensor(handle, memory, dtype, values.ndim)


def upload(x: Input) -> Tensor:
    if x.dtype == "i64":
        need(np.array_equal(x.view(), x.view().astype("i4")), "indices beyond 32 bits")
    storage = x.storage.astype(TYPES[x.dtype][1], copy=False)
    if 0 in x.shape:
        return constant(np.empty(x.shape, storage.dtype), x.dtype)
    return strided(constant(storage, x.dtype), x.shape, x.strides, x.offset)


def download(x: Tensor) -> NDArray[Any]:
    """Reads a view through its strides, so that no kernel of ggml's has a part in it."""
    dtype = TYPES[x.dtype][1]
    values = np.empty(x.shape, dtype)
    if x.size:
        span = np.empty(ggml("nbytes")(x.handle), "u1")
        start = Handle(span.ctypes.data)
        ggml("backend_tensor_get")(x.handle, start, c_size_t(0), c_size_t(span.size))
        values = np.ndarray(x.shape, dtype, span, 0, [each * dtype.itemsize for each in x.strides])
    return values.astype("i8") if x.dtype == "i64" else values
