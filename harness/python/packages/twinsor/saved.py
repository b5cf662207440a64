"""What the Python file of a saved check calls. See docs/check.md."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from twinsor_oracle.custom.errors import Broken

from ._arguments import Arguments, leaves
from ._modules import Modules
from ._pickling import Finder
from ._poison import POISONS, poisoned
from ._state import Ambient
from ._tensors import HOST, Tensors, as_result, as_tensor
from ._watch import Exits, OnHost

__all__ = ["load"]


@dataclass
class Call:
    """A reference or a kernel, as a custom op of a case: from its inputs to a tuple of tensors."""

    function: Callable[..., Any]
    arguments: Arguments
    ambient: Ambient
    inputs: list[str]
    results: list[str]
    written: list[str]
    # Its own tensors for the weights, of which some may be among the inputs.
    weights: Tensors
    is_kernel: bool
    takes_numpy: bool = False

    def __call__(self, *inputs: Tensor) -> Any:
        given, slots = dict(zip(self.inputs, inputs)), self.arguments.slots
        tensors = dict(given)
        for name in given if self.is_kernel else []:
            device = (slots[name] if name in slots else self.weights[name]).device
            tensors[name] = given[name].to(device)
        arrays: dict[str, Any] = dict(tensors)
        for name, slot in slots.items() if self.is_kernel or self.takes_numpy else []:
            arrays[name] = slot.native(tensors[name]) if slot.borrowed is None else tensors[name]
        modules = Modules(self.function, leaves(self.arguments.skeleton))
        known = {id(own): name for name, own in self.weights.items() if name in given}
        own = {k: tensors[known[id(x)]] for k, x in modules.tensors().items() if id(x) in known}
        exits = Exits()
        with ExitStack() as stack:
            if self.is_kernel:
                stack.enter_context(poisoned(POISONS[0], [], []))
                stack.enter_context(self.ambient.for_kernel())
            else:
                for context in (self.ambient.for_reference(), OnHost(), exits):
                    stack.enter_context(context)
                # It runs many times, and may write to its other weights, as a batch norm does.
                own = {k: x.detach().clone() for k, x in modules.tensors().items()} | own
            stack.enter_context(modules.holding(own))
            try:
                results, after = self.arguments.call(self.function, arrays)
            except Exception as error:
                if self.is_kernel:
                    raise Broken(f"the kernel raises {type(error).__name__}: {error}") from error
                raise
        for name, tensor in given.items():
            is_moved = (
                tensors[name] is not tensor or after.get(name, arrays[name]) is not arrays[name]
            )
            if is_moved and not tensor.requires_grad and 0 not in tensor.stride():
                tensor.copy_(as_tensor(after.get(name, tensors[name])))
        found = [as_result(exits.origin({**after, **results}.get(name))) for name in self.results]
        return tuple(None if tensor is None else tensor.to(HOST) for tensor in found)


def load(
    file: str, side: str, search: Sequence[str], modules: Mapping[str, str]
) -> Callable[..., Any]:
    """The `reference` or the `kernel` that was saved beside `file`."""
    folder = Path(file).parent
    paths = (os.path.normpath(folder / own) for own in search)
    sys.path += [own for own in paths if own not in sys.path]
    finder = Finder({name: os.path.normpath(folder / own) for name, own in modules.items()})
    sys.meta_path.append(finder)
    try:
        call: Call = pickle.loads((folder / f"{side}.pickle").read_bytes())
    finally:
        sys.meta_path.remove(finder)
    return call
