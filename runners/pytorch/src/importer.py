"""Runs a package whose sources are compiled into the binary."""

from __future__ import annotations

import importlib
import sys
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader


class Embedded(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return spec_from_loader(name, self) if self.get_filename(name) in self.sources else None

    def get_filename(self, name: str) -> str:
        stem = name.replace(".", "/")
        return f"{stem}.py" if f"{stem}.py" in self.sources else f"{stem}/__init__.py"

    def get_data(self, path: str) -> bytes:
        return self.sources[path].encode()


def run(sources: list[tuple[str, str]]) -> None:
    sys.meta_path.insert(0, Embedded(dict(sources)))
    importlib.import_module("twinsor_oracle.__main__").main()
