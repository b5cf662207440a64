"""Calls the kernel on buffers of its own, and reads back all that it has done.

Nothing here knows what is expected, so it can run in another process.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from twinsor_oracle.card import synchronize
from twinsor_oracle.dtypes import DTYPE_NAMES
from twinsor_oracle.protocol import Role

from ._arguments import Arguments, leaves
from ._modules import Modules, restore
from ._poison import POISONS, poisoned
from ._state import Ambient, preserved
from ._tensors import (
    HOST,
    Tensors,
    as_result,
    as_tensor,
    copies,
    dense,
    described,
    has_memory,
    is_array,
    is_same,
    is_wrapper,
    memory,
    write,
)

# The seconds for which threads that a call has started are waited for. A pool's never end.
PATIENCE = 0.5

LATE = "is still being written after the kernel has returned, by another stream or thread"
LAZY = "is of the subclass {}, which computes its elements only when they are read"
STRAY = "has had the memory around it written to, so check strides and bounds"
SEED = "has had the gradient that it was given written to, which other steps may still need"


@dataclass
class Request:
    values: Tensors
    seeds: Tensors
    # The bytes of each output.
    sizes: list[int]
    # Whether the values go into the buffers of the call before.
    reuses_buffers: bool = False


@dataclass
class Answer:
    # The results, the inputs that have changed, and the gradients that autograd gives.
    tensors: Tensors = field(default_factory=dict)
    # The names of all results. Those that are no arrays are here as text, or named as numbers.
    results: list[str] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)
    numbers: list[str] = field(default_factory=list)
    # The results that autograd knows nothing of, though they have a seed.
    detached: list[str] = field(default_factory=list)
    # What is wrong with a tensor whatever its values, by its name.
    faults: dict[str, str] = field(default_factory=dict)
    # Where there is no answer: the verdict, the message, and what the process has printed.
    breakdown: tuple[str, str, str] | None = None
    error: BaseException | None = None

    def take(self, results: dict[str, Any], may_wrap: bool = True) -> Tensors:
        """Notes the leaves of a result, and returns those that are arrays or numbers."""
        self.results, found = list(results), {}
        for name, leaf in results.items():
            tensor = as_result(leaf)
            if tensor is None:
                self.others[name] = repr(leaf)
            elif tensor.dtype not in DTYPE_NAMES or tensor.is_nested or tensor.is_meta:
                self.others[name] = f"a tensor of {tensor.dtype} that cannot be compared"
            else:
                found[name] = tensor
                self.numbers += [name] * (not is_array(leaf))
                if is_wrapper(tensor) and not may_wrap:
                    self.faults[name] = LAZY.format(type(tensor).__name__)
        return found

    def read(self, tensors: Tensors, threads: Collection[threading.Thread]) -> Tensors:
        """What the caller's next step would see. `threads` are those from before the call."""
        early = {name: dense(tensor) for name, tensor in tensors.items()}
        started = [own for own in threading.enumerate() if own not in threads]
        devices = {tensor.device for tensor in early.values()} - {HOST}
        end = time.monotonic() + PATIENCE
        for thread in started:
            # Python has only a stand-in for a thread of native code.
            if not isinstance(thread, threading._DummyThread):
                thread.join(max(0, end - time.monotonic()))
        for device in devices:
            synchronize(device)
        for name, tensor in tensors.items() if started or devices else []:
            if not is_same(early[name], dense(tensor)):
                self.faults[name] = LATE
        return {name: tensor.to(HOST) for name, tensor in early.items()}

    def differentiate(
        self, outputs: Tensors, wrt: Tensors, seeds: Tensors, keeps: bool = False
    ) -> Tensors:
        """The gradients that there are. It `keeps` the graph if that is the caller's."""
        fitting = [name for name in seeds if name in outputs]
        fitting = [name for name in fitting if described(outputs[name]) == described(seeds[name])]
        self.detached = [name for name in fitting if not outputs[name].requires_grad]
        roots = {name: outputs[name] for name in fitting if name not in self.detached}
        wrt = {name: leaf for name, leaf in wrt.items() if leaf.requires_grad}
        if not roots or not wrt:
            return {}
        given = copies({name: seeds[name] for name in roots}, lambda name: roots[name].device)
        found = torch.autograd.grad(
            [*roots.values()], [*wrt.values()], [*given.values()], keeps or None, allow_unused=True
        )
        self.faults.update((name, SEED) for name in given if not is_same(given[name], seeds[name]))
        return {Role.GRAD.of(name): own for name, own in zip(wrt, found) if own is not None}

    @contextmanager
    def catching(self, who: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            verdict = "unsupported" if isinstance(error, NotImplementedError) else "error"
            self.breakdown = verdict, f"{who} raises {type(error).__name__}: {error}", ""
            self.error = error


class Kernel:
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        ambient: Ambient,
        twins: Tensors,
        wrt: list[str],
    ) -> None:
        """`twins` are its own tensors for the reference's weights, by the reference's names."""
        self.function, self.arguments, self.ambient = function, arguments, ambient
        self.twins, self.wrt = twins, wrt
        self.calls = 0
        self.buffers: Tensors = {}
        # What it was given for each of those, and the leaf behind that.
        self.given: dict[str, tuple[Tensor, Tensor]] = {}

    def call(self, request: Request) -> Answer:
        __tracebackhide__ = True
        slots, answer = self.arguments.slots, Answer()
        devices = {HOST, *(own.device for own in slots.values())}
        devices.update(own.device for own in self.twins.values())
        modules = Modules(self.function, leaves(self.arguments.skeleton))
        borrowed = {
            k: as_tensor(own.borrowed) for k, own in slots.items() if own.borrowed is not None
        }
        callers = {**self.twins, **borrowed}
        before, state = copies(callers), modules.state()
        byte, self.calls = POISONS[self.calls % len(POISONS)], self.calls + 1
        try:
            self.load(request, borrowed)
            with preserved(devices), poisoned(byte, request.sizes, devices):
                self.run(request, answer, modules)
        finally:
            for name, own in callers.items():
                if not is_same(own, before[name]):
                    with torch.inference_mode(own.is_inference()):
                        write(own.data, before[name])
            if answer.tensors.keys() & self.twins.keys():
                restore(state)
        return answer

    def load(self, request: Request, borrowed: Tensors) -> None:
        slots = self.arguments.slots
        values = {name: request.values[name] for name in slots}
        if not request.reuses_buffers:
            self.buffers = copies(values, lambda name: slots[name].device) | borrowed
            self.given = {}
        for name, buffer in self.buffers.items():
            if request.reuses_buffers or name in borrowed:
                if has_memory(buffer) and name not in borrowed:
                    memory(buffer)[: len(memory(values[name]))].copy_(memory(values[name]))
                else:
                    write(buffer, values[name].to(buffer.device))
            own, _ = self.given.get(name, (None, None))
            if own is not None and own.is_leaf and is_in_place(own, buffer):
                # A cache that goes by the version is a sound one.
                torch.autograd.graph.increment_version(own)
            else:
                self.given[name] = slots[name].tracked(buffer)

    def run(self, request: Request, answer: Answer, modules: Modules) -> None:
        __tracebackhide__ = True
        slots, before, threads = self.arguments.slots, request.values, set(threading.enumerate())
        arrays = {name: slots[name].native(own) for name, (own, _) in self.given.items()}
        places = {id(table[key]): (table, key) for _, table, key in modules.entries()}
        with answer.catching("the kernel"):
            with self.ambient.for_kernel():
                results, after = self.arguments.call(self.function, arrays)
            outputs = answer.take(results, any(map(is_wrapper, self.buffers.values())))
            inputs = {
                name: self.given[name][0] if leaf is arrays.get(name) else as_tensor(leaf)
                for name, leaf in after.items()
            }
            for name, own in self.twins.items():
                table, key = places.get(id(own), ({name: own}, name))
                inputs[name] = own if table[key] is None else table[key]
            found = answer.read({**outputs, **inputs}, threads)
        if answer.breakdown:
            return
        answer.tensors = {
            name: own
            for name, own in found.items()
            if name in outputs or name not in before or not is_same(own, before[name])
        }
        if request.seeds:
            with answer.catching("the kernel's backward pass"):
                with self.ambient.modes():
                    gradients = answer.differentiate(outputs | inputs, self.leaves(), request.seeds)
                late = answer.read(gradients | inputs, threads)
                # What the backward pass does to an input counts as well.
                changed = [name for name in inputs if not is_same(late[name], found[name])]
                answer.tensors.update((name, late[name]) for name in (*gradients, *changed))
            if answer.breakdown and not any(name in slots for name in self.wrt):
                # Only the weights require gradients, as they do in a module made for inference.
                answer.breakdown = answer.error = None
        answer.faults.update(dict.fromkeys(self.strays(request.values), STRAY))

    def leaves(self) -> Tensors:
        own = {name: leaf for name, (_, leaf) in self.given.items()} | self.twins
        return {name: own[name] for name in self.wrt}

    def strays(self, values: Tensors) -> Iterator[str]:
        """The arguments whose storage has changed outside of every argument."""
        gapped = {
            name: own
            for name, own in self.buffers.items()
            if has_memory(own) and self.arguments.slots[name].borrowed is None
        }
        if all(own.is_contiguous() and own.nbytes == len(memory(own)) for own in gapped.values()):
            return
        after = copies(gapped)
        for name, own in after.items():
            write(own, values[name])
        for name, own in after.items():
            if not torch.equal(memory(own)[: len(memory(values[name]))], memory(values[name])):
                yield name


def is_in_place(tensor: Tensor, buffer: Tensor) -> bool:
    """Whether a call has left it the view of `buffer` that it was."""
    return has_memory(tensor) and has_memory(buffer) and tensor.is_set_to(buffer)


def in_hand(results: dict[str, Any], wrt: Tensors, seeds: Tensors) -> Answer:
    """For the leaves of a result that the caller has."""
    answer = Answer()
    outputs = answer.take(results)
    answer.tensors = answer.read(outputs, threading.enumerate())
    with answer.catching("the backward pass"):
        gradients = answer.differentiate(outputs, wrt, seeds, keeps=True)
        answer.tensors.update(answer.read(gradients, threading.enumerate()))
    return answer
