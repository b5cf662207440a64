"""The Python files of references, each with the modules of one's own that it imports."""

from __future__ import annotations

import importlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ..program import Json
from .errors import Broken, described

NAME = "twinsor_reference"

INSTALLED = [
    Path(sysconfig.get_path("stdlib")).resolve(),
    Path(torch.__file__).resolve().parent,
    Path(__file__).resolve().parents[1],
]

# The modules that all references share: those that were here first, and installed ones.
SHARED: set[str] = set()

LOADED: dict[str, Source] = {}


class Source:
    """Its own modules are in `sys.modules` only while it runs, so that they can be loaded anew,
    and so that two folders may each have a `helpers.py`."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.module = ModuleType(NAME)
        self.module.__file__ = path
        self.modules = {NAME: self.module}
        self.search = [os.path.dirname(path), *sys.path]
        # The bytes of each file that it has imported.
        self.imports: dict[str, bytes] = {}
        SHARED.update(sys.modules)
        # Cached bytecode goes by the second, and would litter the folder of cases.
        sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        generator = torch.get_rng_state()
        try:
            with self.active(), torch.enable_grad():
                exec(compile(text, path, "exec", dont_inherit=True), vars(self.module))
        except (Exception, SystemExit) as error:
            cause = described(error, self.files)
            raise Broken(f"{os.path.basename(path)} cannot be loaded: {cause}") from error
        self.has_drawn = not torch.equal(generator, torch.get_rng_state())
        torch.set_rng_state(generator)

    @property
    def files(self) -> list[str]:
        return [self.path, *self.imports]

    def function(self, name: str) -> Callable[..., Any]:
        try:
            found: Any = reduce(getattr, name.split("."), self.module)
        except AttributeError:
            found = None
        if not callable(found):
            names = [
                key
                for key, value in vars(self.module).items()
                if callable(value) and getattr(value, "__module__", "") == NAME
            ]
            file, known = os.path.basename(self.path), ", ".join(names) or "none"
            raise Broken(f"{file} has no function `{name}`; it has: {known}")
        function: Callable[..., Any] = found
        return function

    @contextmanager
    def active(self) -> Iterator[None]:
        """Settings that it changes are put back, as other cases follow in this process."""
        search, sys.path = sys.path, self.search
        sys.modules.update(self.modules)
        count = len(sys.modules)
        dtype, threads = torch.get_default_dtype(), torch.get_num_threads()
        has_grad = torch.is_grad_enabled()
        try:
            yield
        finally:
            self.search, sys.path = sys.path, search
            if len(sys.modules) != count:
                self.adopt()
            for name in self.modules:
                sys.modules.pop(name, None)
            torch.set_grad_enabled(has_grad)
            if (dtype, threads) != (torch.get_default_dtype(), torch.get_num_threads()):
                torch.set_default_dtype(dtype)
                torch.set_num_threads(threads)

    def adopt(self) -> None:
        for name in sys.modules.keys() - SHARED - self.modules.keys():
            fields = getattr(sys.modules[name], "__dict__", {})
            file = fields.get("__file__")
            # A folder with no `__init__.py` is a package without a file.
            places = [file] if file else list(fields.get("__path__", []))
            if places and all(map(is_own, places)):
                self.modules[name] = sys.modules[name]
                if file:
                    self.imports[file] = Path(file).read_bytes()
            else:
                SHARED.add(name)

    def is_fresh(self, text: str) -> bool:
        with suppress(OSError):
            files = self.imports.items()
            return text == self.text and all(Path(at).read_bytes() == old for at, old in files)
        return False


def is_own(place: str) -> bool:
    """Whether it is Python that its user may edit."""
    path = Path(place).resolve()
    return (
        (path.is_dir() or (path.suffix == ".py" and path.is_file()))
        and not {"site-packages", "dist-packages"} & set(path.parts)
        and not any(path.is_relative_to(folder) for folder in INSTALLED)
    )


def load(references: Json) -> None:
    """Brings `LOADED` up to date for a request. The harness sends the text that it has digested."""
    for path, text in {
        op["path"]: op["source"] for op in references.values() if "path" in op
    }.items():
        if path not in LOADED or not LOADED[path].is_fresh(text):
            LOADED[path] = Source(path, text)


def imports(references: Json) -> dict[str, Tensor]:
    """What each op's file has imported, as `OP PATH`, by paths from that file's folder."""
    found = {}
    for name, op in references.items():
        for file, text in LOADED[op["path"]].imports.items() if "path" in op else []:
            path = os.path.relpath(os.path.realpath(file), os.path.dirname(op["path"]))
            # `frombuffer` refuses an empty file.
            found[f"{name} {path}"] = torch.frombuffer(bytearray(text + b" "), dtype=torch.uint8)[
                :-1
            ]
    return found
