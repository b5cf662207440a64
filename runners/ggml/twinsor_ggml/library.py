"""ggml's functions and devices, and what becomes of its assertions."""

from __future__ import annotations

import ctypes
import re
import sys
import threading
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from queue import SimpleQueue
from typing import Any

from twinsor_runner import Unsupported

from .loader import load


class Aborted(Unsupported):
    """ggml would have ended the process."""


class Node(ctypes.Structure):
    """The first fields of `ggml_tensor`."""

    _fields_ = (("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4), ("nb", c_size_t * 4))


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Handle(c_void_p):
    """As a result, ctypes leaves a subclass a pointer, where it would make `c_void_p` an int."""


# What the functions return, unless that is a pointer or nothing.
_RESULTS = {
    c_char_p: "version commit op_desc type_name backend_dev_name backend_dev_description",
    c_size_t: "nbytes backend_dev_count",
    c_bool: "is_contiguous is_contiguous_1 is_contiguous_rows backend_supports_op",
    c_int: "graph_n_nodes backend_graph_compute",
}


@cache
def ggml(name: str) -> Callable[..., Any]:
    try:
        function = getattr(load(), f"ggml_{name}")
    except AttributeError:
        raise Unsupported(f"this ggml has no ggml_{name}") from None
    listed = (kind for kind, names in _RESULTS.items() if name in names.split())
    function.restype = next(listed, Handle)
    return function  # type: ignore[no-any-return]


def devices() -> list[tuple[str, str, Handle]]:
    """The backend, description and handle of the CPU, and then of each Vulkan device."""
    found = []
    for index in range(ggml("backend_dev_count")()):
        handle = ggml("backend_dev_get")(c_size_t(index))
        backend = ggml("backend_dev_name")(handle).decode().rstrip("0123456789")
        if backend in ("CPU", "Vulkan"):
            found.append((backend, ggml("backend_dev_description")(handle).decode(), handle))
    return sorted(found, key=lambda device: device[0])


class _Caller(threading.Thread):
    """Makes calls that may fail an assertion.

    ggml states its preconditions as assertions, and aborts the process when its abort callback
    returns. So on this thread the callback never returns, and a new thread takes over.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.calls: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self.results: SimpleQueue[Any] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while True:
            try:
                self.results.put(self.calls.get()())
            except Exception as error:
                self.results.put(error)


@cache
def _caller() -> _Caller:
    ggml("set_abort_callback")(_on_abort)
    return _Caller()


def _report_abort(message: bytes) -> None:
    # It starts with the path on the machine that built ggml.
    text = re.sub(r"^\S*/", "", message.decode(errors="replace")).strip()
    thread = threading.current_thread()
    if isinstance(thread, _Caller):
        _caller.cache_clear()
        thread.results.put(Aborted(f"ggml aborts: {text}"))
        threading.Event().wait()
    print(text, file=sys.stderr, flush=True)


_on_abort = ctypes.CFUNCTYPE(None, c_char_p)(_report_abort)


def checked(name: str, *arguments: Any) -> Any:
    """Calls a function, and declines the case if it fails an assertion."""
    function, caller = ggml(name), _caller()
    caller.calls.put(lambda: function(*arguments))
    result = caller.results.get()
    if isinstance(result, Exception):
        raise result
    return result
