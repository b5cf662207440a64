"""Takes a function to another process: by name where it can be imported, and else whole."""

from __future__ import annotations

import importlib.util
import io
import os
import pkgutil
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket


def dumps(value: Any, purpose: str) -> bytes:
    # It takes lambdas, closures and what a script defines, which Python's own does not.
    import cloudpickle  # type: ignore[import-untyped]

    # What a decorator has made, such as a Triton kernel or a compiled function, has no other way.
    named = {
        id(own): f"{module}:{name}"
        for module in loaded_files()
        for name, own in list(vars(sys.modules[module]).items())
        if callable(own) and name.isidentifier() and all(map(str.isidentifier, module.split(".")))
        if not isinstance(own, (type, torch.nn.Module)) and not is_plain_function(own)
    }

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, own: Any) -> Any:
            # Some of PyTorch's modules are of subclasses, which cloudpickle does not know.
            if isinstance(own, ModuleType) and sys.modules.get(own.__name__) is own:
                return importlib.import_module, (own.__name__,)
            if isinstance(own, (OpOverload, OpOverloadPacket)):
                return pkgutil.resolve_name, (f"torch:ops.{own}",)
            if id(own) in named:
                return pkgutil.resolve_name, (named[id(own)],)
            return super().reducer_override(own)

    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    except Exception as error:
        raise TypeError(
            f"{purpose} needs functions and arguments that can be pickled, or imported from a "
            f"module: {type(error).__name__}: {error}"
        ) from error
    return file.getvalue()


def is_plain_function(own: Any) -> bool:
    """One that pickle finds where it was defined, and not where it was imported."""
    is_routine = isinstance(own, (FunctionType, BuiltinFunctionType))
    return is_routine and not hasattr(own, "__wrapped__")


def loaded_files() -> dict[str, str]:
    """The modules that are not installed, by name. pytest and compilers load some by their path."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
    }
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and name != "__main__" and os.path.isabs(file)
        if not is_installed(file)
    }


def is_installed(path: str) -> bool:
    standard = os.path.join(os.path.dirname(os.__file__), "")
    return "-packages/" in f"{path}/" or f"{path}/".startswith(standard)


class Finder:
    """Finds those modules again, where no other finder does."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in self.files:
            return importlib.util.spec_from_file_location(name, self.files[name])
        is_package = any(own.startswith(f"{name}.") for own in self.files)
        return ModuleSpec(name, None, is_package=True) if is_package else None
