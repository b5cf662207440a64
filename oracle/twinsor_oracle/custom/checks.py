"""Holds a reference to its schema, so that no backend is blamed for the reference's fault."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..program import as_tensor
from ..protocol import Json
from ..storage import address, storage_bytes
from .errors import Broken

# Runs of a reference that has drawn random numbers. One toss of a coin gets past once in 2^8.
REPEATS = 8

NUMBERS = (Tensor, bool, int, float, complex)


def tensors(value: Any) -> list[Tensor]:
    items = value if isinstance(value, (list, tuple)) else [value]
    return [item for item in items if isinstance(item, Tensor)]


def results(name: str, op: Json, arguments: dict[str, Any], returned: Any) -> tuple[Any, ...]:
    """One value for each result of the schema."""
    declared = op["returns"]
    is_several = isinstance(returned, (tuple, list))
    if len(declared) == 1 and (declared[0]["list"] or not is_several):
        parts = [returned]
    else:
        parts = list(returned) if is_several else [] if returned is None else [returned]
    if len(parts) != len(declared):
        count = f"{len(declared)} result{'s' * (len(declared) != 1)}"
        raise Broken(f"the schema of `{name}` has {count}, but its reference gives {len(parts)}")
    taken = {address(tensor) for value in arguments.values() for tensor in tensors(value)}

    def checked(number: int, value: Any, result: Json) -> Any:
        if value is None and result["optional"]:
            return None
        if not isinstance(value, Tensor if result["tensor"] else NUMBERS):
            found = "None" if value is None else f"a {type(value).__name__}"
            wanted = "a tensor" if result["tensor"] else "a number"
            raise Broken(f"result {number} of the reference of `{name}` is {found}, not {wanted}")
        if not isinstance(value, Tensor):
            return value
        if alias := result["alias"]:
            if address(value) not in map(address, tensors(arguments[alias])):
                raise Broken(
                    f"the schema of `{name}` says that result {number} shares the storage of "
                    f"`{alias}`, but its reference returns another tensor"
                )
            return value
        # The schema promises a new tensor, which a later write to another must not change.
        value = value.clone() if address(value) in taken or value.is_inference() else value
        taken.add(address(value))
        return value

    for at, (value, result) in enumerate(zip(parts, declared)):
        if not result["list"]:
            parts[at] = checked(at + 1, value, result)
        elif isinstance(value, (tuple, list)):
            parts[at] = [checked(at + 1, item, result) for item in value]
        else:
            raise Broken(f"result {at + 1} of the reference of `{name}` is not a list")
    return tuple(parts)


@contextmanager
def only_declared_writes(name: str, op: Json, arguments: dict[str, Any]) -> Iterator[None]:
    written = [arguments[param["name"]] for param in op["params"] if param["written"]]
    allowed = {None, *(address(tensor) for value in written for tensor in tensors(value))}
    before = [
        (key, tensor, tensor._version, storage_bytes(tensor).clone())
        for key, value in arguments.items()
        for tensor in tensors(value)
        if address(tensor) not in allowed
    ]
    message = f"the reference of `{name}` writes to %s, which its schema does not mark `Tensor(a!)`"
    try:
        yield
    except RuntimeError as error:
        # Autograd stops such a write, and that is no rejection of the arguments.
        is_leaf = any(tensor.requires_grad for value in written for tensor in tensors(value))
        if "leaf Variable that requires grad" in str(error) and not is_leaf:
            raise Broken(message % "an argument") from error
        raise
    for key, tensor, version, contents in before:
        if tensor._version != version or not torch.equal(contents, storage_bytes(tensor)):
            raise Broken(message % f"`{key}`")


def repeatable(
    name: str,
    arguments: dict[str, Any],
    run: Callable[[], tuple[Any, ...]],
    again: Callable[[dict[str, Any]], tuple[Any, ...]],
) -> tuple[Any, ...]:
    """The results of `run`, if `again` gets the same from copies of the arguments.

    Drawing random numbers is no fault in itself: a module does so before its weights are loaded.
    """

    def bits(*values: Any) -> list[Any]:
        found = [as_tensor(leaf) for leaf in tree_leaves(values) if isinstance(leaf, NUMBERS)]
        dense = [x.detach().to_dense().resolve_conj().resolve_neg() for x in found if x is not None]
        return [(x.shape, x.dtype, torch.empty(x.shape, dtype=x.dtype).copy_(x)) for x in dense]

    def is_same(a: Any, b: Any) -> bool:
        return bool(a[:2] == b[:2] and torch.equal(storage_bytes(a[2]), storage_bytes(b[2])))

    def copied(values: dict[str, Any]) -> dict[str, Any]:
        """With the same strides, and the same storages in common."""
        plain = copy.deepcopy(tree_map_only(Tensor, Tensor.detach, values))
        for twin, leaf in zip(tree_leaves(plain), tree_leaves(values)):
            if isinstance(leaf, Tensor) and leaf.requires_grad and leaf.is_leaf:
                twin.requires_grad_()
        result: dict[str, Any] = plain
        return result

    start, states = copied(arguments), (torch.get_rng_state(), random.getstate())
    found = run()
    wanted = bits(found, [arguments[key] for key in start])
    is_quiet = torch.equal(states[0], torch.get_rng_state()) and states[1] == random.getstate()
    for _ in range(1 if is_quiet else REPEATS):
        # Any fixed seed might be the one that the first run has had.
        torch.default_generator.seed()
        twins = copied(start)
        other = bits(again(twins), list(twins.values()))
        if len(other) != len(wanted) or not all(map(is_same, other, wanted)):
            raise Broken(
                f"the reference of `{name}` gives other results each time, which no runner can "
                "repeat: it draws random numbers, keeps state, or leaves memory unset"
            )
    torch.set_rng_state(states[0])
    return found
