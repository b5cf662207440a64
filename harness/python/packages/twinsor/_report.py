"""What a check returns or raises."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _native

Json = dict[str, Any]


@dataclass(repr=False)
class Report:
    """The result of one check. As text, it reads like the terminal's."""

    #: As one of the `results` in `summary.json`.
    outcome: Json
    #: The names of what was compared, such as `result` and `q.grad`.
    compared: list[str] = field(default_factory=list)
    _write_case: Callable[[Path], None] | None = None

    @property
    def verdict(self) -> str:
        """`exact` or `close` if it passed, unless the check expects `inconclusive`."""
        return str(self.outcome["verdict"])

    @property
    def failed(self) -> bool:
        return bool(self.outcome["failed"])

    @property
    def used(self) -> float | None:
        """The largest share of its budget that an element of a `close` result uses."""
        return self.outcome.get("used")

    @property
    def differences(self) -> list[Json]:
        """One for each wrong tensor, with its `output`, `message`, `worst` and `hints`."""
        return list(self.outcome.get("differences", []))

    @property
    def warnings(self) -> list[str]:
        return list(self.outcome.get("warnings", []))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the inputs that failed as a case file, with a folder beside it for the rest."""
        if self._write_case is None:
            raise ValueError("only a check that has failed in this process can be saved")
        file = Path(path) if Path(path).suffix == ".toml" else Path(f"{os.fspath(path)}.toml")
        self._write_case(file)
        return file

    def __bool__(self) -> bool:
        return not self.failed

    def __str__(self) -> str:
        lines = [_native.explain(json.dumps(self.outcome))]
        return "\n  ".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def __repr__(self) -> str:
        return f"<twinsor.Report {self.verdict}: {', '.join(self.compared)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self.outcome, self.compared)


class Mismatch(AssertionError):
    """The kernel is not shown to compute what the reference does."""

    __module__ = "twinsor"

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)


class Inconclusive(Mismatch):
    """Nothing differs, but on these inputs zeros or garbage would have passed too."""

    __module__ = "twinsor"


class OracleError(RuntimeError):
    """The reference gives nothing to judge by, which says nothing about the kernel."""

    __module__ = "twinsor"
