"""The sets of variants, each with the project that tries it."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from . import half, llm
from .variants import RIGHT, WRONG

ROOT = Path(__file__).resolve().parents[2]
HALF = Path(half.__file__).parent

# The settings of a runner for what a variant declares. `{0}` is the dtype of the case.
DECLARATIONS = {
    "operands": 'compute = "{0}"',
    "accumulator": 'accumulate = "{0}"',
    "q8": 'compute = "q8"',
}


@dataclass
class Subject:
    name: str
    is_wrong: bool
    # The module that serves it, the name that it has as a runner, and the ops whose cases it gets.
    module: str
    runner: str
    ops: list[str]
    tags: list[str] = field(default_factory=list)


class Suite:
    """Replacements of PyTorch's kernels, and kernels for the `llm::` ops, on the shipped cases."""

    goldens = "oracle/golden"

    def subjects(self) -> list[Subject]:
        return [
            Subject(name, name in WRONG, "mutants.runner", "pytorch", own.ops, own.tags)
            for name, own in {**WRONG, **RIGHT}.items()
        ] + [
            Subject(name, name in llm.WRONG, "mutants.llm", "llm", [f"llm::{op}" for op in own.ops])
            for name, own in {**llm.WRONG, **llm.RIGHT}.items()
        ]

    def write(self, project: Path) -> None:
        shutil.copy(ROOT / "twinsor.toml", project)
        shutil.copytree(ROOT / "cases", project / "cases")


class Half(Suite):
    """Half-precision kernels, at real sizes."""

    goldens = "target/golden-half"

    def subjects(self) -> list[Subject]:
        return [
            Subject(
                own.name,
                own in half.FAULTS,
                "mutants.half",
                own.declares or "plain",
                [f"half::{own.op}"],
            )
            for own in [*half.FAULTS, *half.SOUND]
        ]

    def cases(self) -> str:
        return (HALF / "ops.toml").read_text() + (HALF / "cases.toml").read_text()

    def write(self, project: Path) -> None:
        (project / "cases").mkdir()
        shutil.copy(HALF / "references.py", project / "cases")
        (project / "cases/half.toml").write_text(self.cases())
        declared = {(own.declares, own.op) for own in [*half.FAULTS, *half.SOUND] if own.declares}
        tables = [
            f'[tolerance.runner.{runner}.op."half::{op}".{dtype}]\n{DECLARATIONS[runner].format(dtype)}'
            for runner, op in sorted(declared)
            for dtype in ("bf16", "f16")
        ]
        (project / "twinsor.toml").write_text("\n".join(tables))


@dataclass
class Seeds(Half):
    """The sound ones among those, on small cases with many seeds."""

    count: int
    goldens = "target/golden-seeds"

    def subjects(self) -> list[Subject]:
        return [subject for subject in super().subjects() if not subject.is_wrong]

    def cases(self) -> str:
        matrix = f"matrix = {{ dtype = ['bf16', 'f16'], draw = {list(range(self.count))} }}\n"
        return (
            "seed = '$draw'\n"
            + matrix
            + (HALF / "ops.toml").read_text()
            + (HALF / "small.toml").read_text()
        )
