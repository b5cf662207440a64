"""Tensors inside objects that `torch.export` cannot look into, such as a decoder's cache."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

Call = tuple[tuple[Any, ...], dict[str, Any]]


def tensors_in(value: Any) -> dict[str, Tensor]:
    """Each once, by the path of keys and attributes that leads to it."""
    seen: dict[int, Any] = {}

    def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
        if id(value) in seen or isinstance(value, (nn.Module, ModuleType, type)):
            return
        seen[id(value)] = value
        if isinstance(value, Tensor):
            yield "_".join(path), value
            return
        items: Any = getattr(value, "__dict__", {}).items()
        if isinstance(value, (Mapping, list, tuple)):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in items:
            yield from walk(item, (*path, str(key)))

    return dict(walk(value, ()))


def opened(model: nn.Module, call: Call) -> Call:
    """`call` with a dict of tensors for each such object.

    Hooks give the model a copy of the object with those tensors, and open what it returns.
    """
    leaves, nesting = tree_flatten(call)
    held = {at: tensors_in(x) for at, x in enumerate(leaves) if not isinstance(x, Tensor)}
    # An empty cache holds nothing, and is no input.
    held = {at: found for at, found in held.items() if hasattr(leaves[at], "__dict__")}

    def close(_: nn.Module, args: Any, kwargs: Any) -> Any:
        given = nesting.flatten_up_to((args, {name: kwargs[name] for name in call[1]}))
        for at, found in held.items():
            stand_ins = {id(tensor): given[at][path] for path, tensor in found.items()}
            given[at] = copy.deepcopy(leaves[at], stand_ins)
        return tree_unflatten(given, nesting)

    if held:
        model.register_forward_pre_hook(close, with_kwargs=True, prepend=True)
    model.register_forward_hook(lambda _, __, output: tuple(tensors_in(output).values()))
    plain: Call = tree_unflatten([held.get(at, x) for at, x in enumerate(leaves)], nesting)
    return plain
