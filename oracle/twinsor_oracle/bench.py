"""Times a program, with as little of this package on the clock as can be."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .card import is_card, synchronize
from .program import Program
from .protocol import Json


def bench(
    request: Json, upload: Callable[[], dict[str, Tensor]], device: torch.device
) -> tuple[dict[str, Tensor], list[float]]:
    """The outputs of the last run, and the seconds of each run after the warm-up."""
    timing = request["timing"]
    kept = None if any(step.get("mutates") for step in request["steps"]) else upload()
    is_waited_for = is_card(device)

    def wait() -> None:
        if is_waited_for:
            synchronize(device)

    def once() -> tuple[Program, float]:
        program = Program(request, upload() if kept is None else kept, device)
        calls = [program.bind(step) for step in request["steps"]]
        wait()
        start = time.perf_counter()
        for call in calls:
            call()
        if "backward" in request:
            program.differentiate(**request["backward"])
        wait()
        return program, time.perf_counter() - start

    def repeat(duration: float, max_runs: float) -> tuple[Program, list[float]]:
        began, seconds = time.perf_counter(), []
        while True:
            program, elapsed = once()
            seconds.append(elapsed)
            if len(seconds) >= max_runs or time.perf_counter() - began >= duration:
                return program, seconds
            # The next run may then use the memory of these results, as in any other runner.
            del program

    with threads(timing["threads"]), no_collection():
        repeat(timing["warmup"], math.inf)
        program, seconds = repeat(timing["duration"], timing["max_runs"])
    return program.outputs(), seconds


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def no_collection() -> Iterator[None]:
    """A pass of Python's cycle collector would count as PyTorch's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
