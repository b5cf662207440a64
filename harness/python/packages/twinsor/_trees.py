"""Nested arguments and results. A leaf is named by its path, such as `result[0]` or `cache.keys`.

So a tuple matches a list, and a dict matches a dataclass with the same fields in any order.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import SUPPORTED_NODES


def is_record(node: Any) -> bool:
    is_data = dataclasses.is_dataclass(node) and not isinstance(node, (type, torch.nn.Module))
    return is_data or isinstance(node, SimpleNamespace)


def children(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, (tuple, list)):
        return dict(enumerate(node))
    if isinstance(node, Mapping):
        return dict(node.items())
    if isinstance(node, SimpleNamespace):
        return dict(vars(node))
    if is_record(node):
        names = [own.name for own in dataclasses.fields(node)]
        return {name: getattr(node, name) for name in names if hasattr(node, name)}
    if type(node) in SUPPORTED_NODES:
        return dict(enumerate(SUPPORTED_NODES[type(node)].flatten_fn(node)[0]))
    return None


def rebuilt(node: Any, items: dict[Any, Any]) -> Any:
    """A container like `node`, with other children."""
    if isinstance(node, tuple):
        return getattr(type(node), "_make", type(node))(items.values())
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return items
    if not isinstance(node, (list, Mapping)) and not is_record(node):
        kind = SUPPORTED_NODES[type(node)]
        return kind.unflatten_fn(list(items.values()), kind.flatten_fn(node)[1])
    twin = copy.copy(node)
    for key, item in items.items():
        if isinstance(twin, (list, MutableMapping)):
            twin[key] = item
        else:
            # It may be frozen.
            object.__setattr__(twin, key, item)
    return twin


def path(name: str, key: Any) -> str:
    if isinstance(key, str) and key.isidentifier():
        return f"{name}.{key}"
    # In a golden, `@` starts the name of a part.
    return f"{name}[{key!r}]".replace("@", "%40")


def leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    items = children(tree)
    if items is None:
        yield name, tree
    for key, item in (items or {}).items():
        yield from leaves(item, path(name, key))


def mapped(change: Callable[[str, Any], Any], tree: Any, name: str) -> Any:
    items = children(tree)
    if items is None:
        return change(name, tree)
    changed = {key: mapped(change, item, path(name, key)) for key, item in items.items()}
    is_same = all(a is b for a, b in zip(changed.values(), items.values()))
    # What can be written to is copied even so, or one call would see what another has left.
    return tree if is_same and not isinstance(tree, (list, dict)) else rebuilt(tree, changed)
