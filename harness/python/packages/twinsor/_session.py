"""What the pytest plugin and the checks share. It needs no PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ._report import Json, Report


@dataclass
class Entry:
    """One check, with what the reports show of it."""

    report: Report
    facts: Json
    detail: Json | None
    # The version of PyTorch, the devices of the arguments, and the setting `seed`.
    torch: str
    devices: list[str]
    seed: int


@dataclass
class Test:
    """The test that is running."""

    id: str
    # Makes the folder where goldens are kept between runs, if they are.
    goldens: Callable[[], Path] | None
    entries: list[Entry] = field(default_factory=list)
    # How many checks it has begun.
    count: int = 0


current: Test | None = None
