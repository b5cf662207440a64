"""Runs each op under `jax.jit`. Eagerly, a `gelu` alone would compile eight programs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

#: Each compiled program keeps about 1 MB, and memory maps, of which Linux gives a process 65,530.
MAX_PROGRAMS = 1000
#: What JAX raises where a result's shape depends on values.
NEEDS_VALUES = (jax.errors.ConcretizationTypeError, jax.errors.NonConcreteBooleanIndexError)


class Compiler:
    def __init__(self) -> None:
        self._functions: dict[object, Any] = {}
        self._programs = 0
        jax.monitoring.register_event_duration_secs_listener(self._count)

    def jit(self, op: Callable[..., Any]) -> Callable[..., Any]:
        """`op` with its tensors traced, and all its other arguments as constants."""

        @functools.wraps(op)
        def call(**arguments: Any) -> Any:
            leaves, tree = jax.tree.flatten(arguments)
            tensors = {at: x for at, x in enumerate(leaves) if isinstance(x, jax.Array)}
            constants = [None if at in tensors else x for at, x in enumerate(leaves)]

            def traced(own: dict[int, Any]) -> Any:
                return op(**tree.unflatten([own.get(at, x) for at, x in enumerate(constants)]))

            # As text, since 1 == 1.0 == True and 0.0 == -0.0.
            key = op, tree, repr(constants)
            if key not in self._functions:
                self._functions[key] = jax.jit(traced)
            try:
                return self._functions[key](tensors)
            except NEEDS_VALUES:
                return op(**arguments)

        return call

    def trim(self) -> None:
        """Drops all programs before there are too many."""
        if self._programs > MAX_PROGRAMS:
            self._programs = 0
            self._functions.clear()
            jax.clear_caches()

    def _count(self, event: str, *_: Any, **__: Any) -> None:
        self._programs += event.endswith("backend_compile_duration")
