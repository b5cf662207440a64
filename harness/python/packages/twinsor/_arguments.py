"""The arguments of a check, with a slot in the place of each array."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import _trees as trees
from ._modules import owner
from ._tensors import Tensors, as_numpy, as_tensor, copies, importer, is_array, is_numpy

RESULT = "result"


class Slot:
    """What an array was besides its values, so that a copy can be made like it."""

    def __init__(self, name: str, array: Any, tensor: Tensor) -> None:
        if tensor.is_meta or torch.nn.parameter.is_lazy(tensor):
            raise ValueError(f"`{name}` has no values to check with")
        self.name, self.device = name, tensor.device
        self.requires_grad, self.is_leaf = tensor.requires_grad, tensor.is_leaf
        self.is_parameter = isinstance(array, torch.nn.Parameter)
        self.is_tensor = isinstance(array, Tensor)
        self.numpy_dtype = array.dtype if is_numpy(array) else None
        is_other = not self.is_tensor and self.numpy_dtype is None
        self.importer = importer(array) if is_other else None
        # Where no other of its kind can be made, the kernel gets the caller's own.
        self.borrowed = array if is_other and self.importer is None else None

    def tracked(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The argument in the memory of `value`, and the leaf that its gradient is taken for."""
        if self.is_parameter:
            own: Tensor = torch.nn.Parameter(value.detach(), self.requires_grad)
        elif self.is_leaf or (value.layout == torch.strided and 0 in value.stride()):
            own = value.detach().requires_grad_(self.requires_grad)
        else:
            # Unlike a leaf, the caller's may be written to.
            leaf = value.detach().clone().requires_grad_()
            return value.detach().copy_(leaf), leaf
        return own, own

    def native(self, tensor: Tensor) -> Any:
        """As an array of the caller's library."""
        if self.numpy_dtype is not None:
            return as_numpy(tensor, self.numpy_dtype)
        if self.importer:
            return self.importer(tensor)
        return tensor if self.borrowed is None else self.borrowed


@dataclass
class Arguments:
    # Each argument by its name, the names in the order of the call, and those of the keywords.
    skeleton: dict[str, Any]
    positional: list[str]
    keywords: dict[str, str]
    slots: dict[str, Slot]

    def bind(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        def filled(_: str, leaf: Any) -> Any:
            return arrays[leaf.name] if isinstance(leaf, Slot) else leaf

        return {name: trees.mapped(filled, tree, name) for name, tree in self.skeleton.items()}

    def call(
        self, function: Callable[..., Any], arrays: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The leaves of the result, and the arrays that the arguments hold afterwards."""
        __tracebackhide__ = True
        bound = self.bind(arrays)
        before = leaves(bound)
        keywords = {key: bound[name] for key, name in self.keywords.items()}
        result = function(*(bound[name] for name in self.positional), **keywords)
        after = {
            name: leaf
            for name, leaf in leaves(bound).items()
            if name in self.slots or leaf is not before.get(name)
            if is_array(leaf)
        }
        return dict(trees.leaves(result, RESULT)), after


def leaves(bound: Mapping[str, Any]) -> dict[str, Any]:
    return {path: leaf for name, tree in bound.items() for path, leaf in trees.leaves(tree, name)}


def capture(
    functions: Sequence[Callable[..., Any]], args: Any, kwargs: Any
) -> tuple[Arguments, Tensors, dict[str, Any]]:
    """Also copies of the arrays on the host, and the arrays themselves."""
    if not isinstance(args, (tuple, list)):
        raise TypeError(
            f"`args` must be a tuple, not {type(args).__name__}; one argument is written `(x,)`"
        )
    kwargs = {} if kwargs is None else kwargs
    if not isinstance(kwargs, Mapping) or not all(isinstance(key, str) for key in kwargs):
        raise TypeError(f"`kwargs` must be a dict of keywords, not {type(kwargs).__name__}")
    taken = {RESULT, "self"}

    def free(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    keywords = {key: free(key) for key in kwargs}
    positional = list(map(free, parameter_names(functions, len(args))))
    slots: dict[int, Slot] = {}
    arrays, tensors = {}, {}
    roots: dict[int, Tensor] = {}

    def slot(name: str, leaf: Any) -> Any:
        # One of NumPy's scalars is a number.
        if not is_array(leaf) or (is_numpy(leaf) and not hasattr(leaf, "ctypes")):
            return leaf
        if id(leaf) not in slots:
            arrays[name], tensors[name] = leaf, as_tensor(leaf, roots)
            slots[id(leaf)] = Slot(name, leaf, tensors[name])
        return slots[id(leaf)]

    given = zip([*positional, *keywords.values()], [*args, *kwargs.values()])
    skeleton = {name: trees.mapped(slot, tree, name) for name, tree in given}
    arguments = Arguments(skeleton, positional, keywords, {own.name: own for own in slots.values()})
    return arguments, copies(tensors), arrays


def parameter_names(functions: Sequence[Callable[..., Any]], count: int) -> list[str]:
    """From the first function that has a name for each."""
    for function in functions:
        try:
            is_module = isinstance(function, torch.nn.Module)
            signature = inspect.signature(owner(function).forward if is_module else function)
        except (TypeError, ValueError):
            continue
        every = signature.parameters.values()
        names = [own.name for own in every if own.kind < own.VAR_POSITIONAL]
        if len(names) >= count:
            return names[:count]
    return [f"args[{at}]" for at in range(count)]
