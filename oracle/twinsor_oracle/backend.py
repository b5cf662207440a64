"""PyTorch under test as `[runners.NAME]` describes it: on a named device, or through a compiler."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys
from dataclasses import dataclass, field
from typing import Any

import torch

from .codec import Unsupported
from .compiled import compiled_step
from .custom import source
from .devices import open_device
from .driver import Driver, Unavailable
from .protocol import Json
from .status import first_line

# The function that `--runner kernel` calls in the place of a reference.
KERNEL = "kernel"


@dataclass
class Backend:
    device: str | None = None
    compile: Any = None
    imports: list[str] = field(default_factory=list)
    calls_kernels: bool = False

    def open(self, index: int, driver: Driver) -> tuple[torch.device, Json]:
        """The device, with the fields of the first message."""
        # The project's root, after all else, so that no file there hides a package.
        sys.path.append(os.getcwd())
        for module in self.imports:
            importlib.import_module(module)
        compiler = f" through {self.compile}" if self.compile else ""
        if self.compile:
            from torch._dynamo.backends.registry import lookup_backend

            is_path = ":" in self.compile
            self.compile = (pkgutil.resolve_name if is_path else lookup_backend)(self.compile)
        if self.device and index:
            raise Unavailable(f"there is no device {index}: this runner has {self.device} alone")
        named = torch.device(self.device or "cpu")
        # By its index, a card is checked against the driver, and held to full precision.
        index += 1 + (named.index or 0) if named.type == "cuda" else 0
        device, hello = open_device(index, driver)
        if named.type not in ("cpu", "cuda"):
            device, hello = tried(named), {**hello, "device": str(named)}
        hello["device"] += compiler
        if self.device:
            hello["devices"] = [{"name": hello["device"], "driver": hello["driver"]}]
        return device, hello

    def adapted(self, request: Json) -> Json:
        if self.calls_kernels:
            request = with_kernels(request)
        if self.compile and request.get("steps"):
            request = {**request, "steps": [compiled_step(request, self.compile)]}
        return request


def tried(device: torch.device) -> torch.device:
    try:
        total = torch.ones(3).to(device).sum().item()
    except Exception as error:
        raise Unavailable(f"PyTorch runs no kernel on {device}: {first_line(error)}") from None
    if total != 3:
        raise Unavailable(f"on {device}, three ones add up to {total}")
    return device


def with_kernels(request: Json) -> Json:
    references = dict(request.get("references", {}))
    source.load(references)
    for name in (step["op"] for step in request.get("steps", [])):
        loaded = source.LOADED.get(references.get(name, {}).get("path"))
        if not loaded or not hasattr(loaded.module, KERNEL):
            raise Unsupported(
                f"no {name}: it has no reference with a function `{KERNEL}` beside it"
            )
        references[name] = {**references[name], "function": KERNEL}
    return {**request, "references": references}
