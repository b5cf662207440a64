"""PyTorch's global state: what the caller has set, and must find again."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch.overrides import _pop_mode, _push_mode
from torch.utils import _python_dispatch as dispatch
from twinsor_oracle.dtypes import default_dtype

# Of `torch._C`, which has `_get_NAME` and `_set_NAME` for each that this version knows.
SWITCHES = """
float32_matmul_precision cublas_allow_tf32 cudnn_allow_tf32 cublas_allow_fp16_accumulation
cublas_allow_fp16_reduced_precision_reduction cublas_allow_bf16_reduced_precision_reduction
cpu_allow_fp16_reduced_precision_reduction math_sdp_allow_fp16_bf16_reduction onednn_allow_tf32
cudnn_enabled cudnn_benchmark cudnn_deterministic mkldnn_enabled mkldnn_deterministic
nnpack_enabled deterministic_fill_uninitialized_memory
"""
ATTENTION = ["flash", "math", "mem_efficient", "cudnn", "overrideable"]
PRECISIONS = [("generic", "all")] + [
    (backend, op) for backend in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")
]
AUTOCAST = ["cpu", "cuda", "xpu", "mps"]

Flag = tuple[Callable[[], Any], Callable[..., object]]


def is_flushing() -> bool:
    """PyTorch does not say, but Python's floats are flushed too."""
    return sys.float_info.min / 2 == 0


@cache
def flags() -> dict[str, Flag]:
    """In an order in which none undoes an earlier one. A tuple is set as several arguments."""
    native: Any = torch._C
    names = {name: (f"_get_{name}", f"_set_{name}") for name in SWITCHES.split()}
    names.update({own: (f"_get_{own}_sdp_enabled", f"_set_sdp_use_{own}") for own in ATTENTION})
    found: dict[str, Flag] = {
        name: (getattr(native, get), getattr(native, put))
        for name, (get, put) in names.items()
        if hasattr(native, get) and hasattr(native, put)
    }
    for key in PRECISIONS if hasattr(native, "_get_fp32_precision_getter") else []:
        get, put = native._get_fp32_precision_getter, native._set_fp32_precision_setter
        found[" ".join(key)] = partial(get, *key), partial(put, *key)
    return found | {
        "dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "flush": (is_flushing, torch.set_flush_denormal),
        "anomaly": (
            lambda: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
            torch.set_anomaly_enabled,
        ),
        "deterministic": (
            lambda: (
                native._get_deterministic_algorithms(),
                native._get_deterministic_algorithms_warn_only(),
            ),
            lambda mode, warns: native._set_deterministic_algorithms(mode, warn_only=warns),
        ),
    }


def read(name: str) -> Any:
    try:
        return flags()[name][0]()
    except RuntimeError:
        # An old switch has no value once the new ones for precision contradict it.
        return None


def read_flags() -> dict[str, Any]:
    try:
        return {name: get() for name, (get, _) in flags().items()}
    except RuntimeError:
        return {name: read(name) for name in flags()}


def set_flags(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if value is not None and read(name) != value:
            flags()[name][1](*value if isinstance(value, tuple) else [value])


def oracle_flags() -> dict[str, Any]:
    """Those under which a reference has its full precision, and its kernels are the usual ones."""
    wanted: dict[str, Any] = {"flush": False, "anomaly": (False, True), "flash": True, "math": True}
    wanted |= {"deterministic": (False, False), "mkldnn_enabled": True}
    wanted |= {"math_sdp_allow_fp16_bf16_reduction": False, "dtype": torch.float32}
    host = [name for name in flags() if name.startswith("mkldnn ")]
    if not host:
        return {**wanted, "float32_matmul_precision": "highest"}
    return wanted | {name: "ieee" for name in host if read(name) != "none"}


def generators(devices: Collection[torch.device]) -> Iterator[Flag]:
    yield torch.get_rng_state, torch.set_rng_state
    yield random.getstate, random.setstate
    if numpy := sys.modules.get("numpy.random"):
        yield numpy.get_state, numpy.set_state
    if torch.cuda.is_initialized():
        yield torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all
    for device in devices:
        module: Any = getattr(torch, device.type, None)
        if device.type != "cuda" and hasattr(module, "get_rng_state"):
            yield (
                partial(module.get_rng_state, device),
                partial(module.set_rng_state, device=device),
            )


@contextmanager
def preserved(devices: Collection[torch.device] = ()) -> Iterator[None]:
    """Puts back the flags and the random state."""
    before, states = read_flags(), [(put, get()) for get, put in generators(devices)]
    try:
        yield
    finally:
        if read_flags() != before:
            set_flags(before)
        for put, state in states:
            put(state)


@dataclass
class Ambient:
    """The contexts that the check was called in, and that the kernel is called in."""

    has_grad: bool
    is_inference: bool
    dtype: torch.dtype
    autocast: dict[str, torch.dtype]
    # From the outermost inward. Such are `with torch.device(...)`, and a backend made of a mode.
    function_modes: list[Any] = field(default_factory=list)
    dispatch_modes: list[Any] = field(default_factory=list)

    @contextmanager
    def for_kernel(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(self.is_inference))
            stack.enter_context(torch.set_grad_enabled(self.has_grad))
            # Its cache of casts would outlive new values in the same buffers.
            torch.clear_autocast_cache()
            for device, dtype in self.autocast.items():
                stack.enter_context(torch.autocast(device, dtype))
            stack.enter_context(self.modes())
            yield

    @contextmanager
    def modes(self) -> Iterator[None]:
        with ExitStack() as stack:
            for mode in self.function_modes:
                _push_mode(mode)
                stack.callback(_pop_mode)
            for mode in self.dispatch_modes:
                dispatch._push_mode(mode)
                stack.callback(dispatch._pop_mode)
            yield

    @contextmanager
    def for_reference(self) -> Iterator[None]:
        """It runs on the host, so the host's autocast stands in for a device's."""
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self.has_grad))
            stack.enter_context(default_dtype(self.dtype))
            for dtype in self.autocast.values():
                stack.enter_context(torch.autocast("cpu", dtype, cache_enabled=False))
            yield


@contextmanager
def neutral() -> Iterator[Ambient]:
    """Leaves the caller's contexts, which must not bear on the check's own work."""
    casts = {
        own: torch.get_autocast_dtype(own) for own in AUTOCAST if torch.is_autocast_enabled(own)
    }
    is_inference = torch.is_inference_mode_enabled()
    ambient = Ambient(torch.is_grad_enabled(), is_inference, torch.get_default_dtype(), casts)
    with ExitStack() as stack:
        while torch._C._len_torch_function_stack():
            ambient.function_modes.insert(0, _pop_mode())
            stack.callback(_push_mode, ambient.function_modes[0])
        while dispatch._get_current_dispatch_mode():
            ambient.dispatch_modes.insert(0, dispatch._pop_mode())
            stack.callback(dispatch._push_mode, ambient.dispatch_modes[0])
        for device in casts:
            stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield ambient
