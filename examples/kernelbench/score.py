"""Scores a solution to a task in KernelBench's form: `python score.py task.py solution.py`."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
import twinsor


def load(path: Path, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build(task_file: Path, solution_file: Path) -> tuple[Any, Any, tuple[Any, ...]]:
    """The solution's model, the task's, and the inputs."""
    task, solution = load(task_file, "scored_task"), load(solution_file, "scored_solution")
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def model(kind: Any) -> Any:
        # One seed gives both the same weights.
        torch.manual_seed(0)
        return kind(*task.get_init_inputs()).to(device)

    models = model(solution.ModelNew), model(task.Model)
    torch.manual_seed(1)
    return *models, tuple(x.to(device) if torch.is_tensor(x) else x for x in task.get_inputs())


def score(task_file: Path, solution_file: Path) -> twinsor.Report:
    try:
        with torch.no_grad():
            return twinsor.check(*build(task_file, solution_file), isolate=True, stress="signs")
    except twinsor.Mismatch as mismatch:
        return mismatch.report


if __name__ == "__main__":
    report = score(Path(sys.argv[1]), Path(sys.argv[2]))
    print(report)
    sys.exit(report.failed)
