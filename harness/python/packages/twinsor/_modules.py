"""The parameters and buffers of modules, which are inputs too: `self.weight`, or `layer.bias`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn import Module


def owner(function: Any) -> Any:
    """The module that `function` is, or is a method of."""
    module = getattr(function, "__self__", function)
    return module if isinstance(module, Module) else None


class Modules:
    """That of a function, and those among the leaves of its arguments."""

    def __init__(self, function: Any, leaves: Mapping[str, Any]) -> None:
        # `torch.compile` wraps a module in another, which gives way to it here.
        self.parts: dict[str, Module] = {
            name.replace("._orig_mod", ""): part
            for prefix, root in {"self": owner(function), **leaves}.items()
            if isinstance(root, Module)
            for name, part in root.named_modules(prefix=prefix)
        }

    def entries(self) -> Iterator[tuple[str, Any, str]]:
        """The name of each tensor, the table that holds it, and its key there."""
        for prefix, part in self.parts.items():
            for table in (part._parameters, part._buffers):
                for key, tensor in list(table.items()):
                    if tensor is not None:
                        yield f"{prefix}.{key}".replace("@", "%40"), table, key

    def tensors(self) -> dict[str, Tensor]:
        """Each once, though it be tied to another."""
        found: dict[int, tuple[str, Tensor]] = {}
        for name, table, key in self.entries():
            found.setdefault(id(table[key]), (name, table[key]))
        return dict(found.values())

    def state(self) -> list[tuple[Any, dict[str, Any]]]:
        """A cache that a module fills lazily is in step with its other attributes."""
        parts = self.parts.values()
        tables = [own for part in parts for own in (vars(part), part._parameters, part._buffers)]
        return [(table, dict(table.items())) for table in tables]

    @contextmanager
    def holding(self, tensors: Mapping[str, Tensor]) -> Iterator[None]:
        """With those in the place of its own. Afterwards it is as it was."""
        state = self.state()
        twins = {id(own): tensors[name] for name, own in self.tensors().items() if name in tensors}
        try:
            for _, table, key in self.entries():
                table[key] = twins.get(id(table[key]), table[key])
            yield
        finally:
            restore(state)


def restore(state: list[tuple[Any, dict[str, Any]]]) -> None:
    for table, items in state:
        for key in [key for key, _ in table.items() if key not in items]:
            del table[key]
        for key, item in items.items():
            table[key] = item
