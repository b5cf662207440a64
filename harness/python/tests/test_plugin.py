"""The plugin in a project of its own, and the command on what it saves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = """
import torch

def softmax(x, w, dim):
    y = (x * w).softmax(dim)
    y[..., 32:] = 0
    return {"y": y}

def reference(x, w, dim):
    return {"y": (x * w).softmax(dim)}
"""

TESTS = """
import pytest, torch, twinsor
from kernels import reference, softmax

def inputs(length):
    torch.manual_seed(0)
    return torch.randn(2, 3, 2, length).transpose(1, 2), torch.randn(length), -1

@pytest.mark.parametrize("length", [8, 40])
def test_softmax(length):
    twinsor.check(softmax, reference, inputs(length))

def test_two():
    twinsor.check(torch.exp, torch.exp, inputs(5)[:1])
    twinsor.assert_matches(inputs(5)[0].sin(), torch.sin, inputs(5)[:1])

def test_expected():
    with pytest.raises(twinsor.Mismatch):
        twinsor.check(torch.sin, torch.cos, inputs(5)[:1])

def test_reference():
    twinsor.check(torch.sin, lambda x: 1 / 0, inputs(5)[:1])

def test_other():
    pass
"""

VERDICTS = {
    "test_expected": "known",
    "test_reference": "oracle_error",
    "test_softmax[40]": "different",
    "test_softmax[8]": "exact",
    "test_two": "exact",
    "test_two#2": "exact",
}


def run(folder, module, *words):
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "GITHUB_"))}
    command = [sys.executable, "-m", module, *words]
    ended = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    return ended.returncode, ended.stdout + ended.stderr


def verdicts(folder):
    results = json.loads((folder / "summary.json").read_text())["results"]
    return {own["case"].removeprefix("tests/test_mine.py::"): own["verdict"] for own in results}


@pytest.fixture(scope="module")
def project(tmp_path_factory) -> tuple[Path, str]:
    folder = tmp_path_factory.mktemp("project")
    (folder / "tests").mkdir()
    (folder / "pytest.ini").touch()
    (folder / "tests/kernels.py").write_text(KERNELS)
    (folder / "tests/test_mine.py").write_text(TESTS)
    code, output = run(folder, "pytest", "--twinsor-save=cases")
    assert code == 1 and "2 failed, 4 passed" in output, output
    return folder, output


def test_every_check_is_in_the_usual_reports(project):
    folder, output = project
    assert verdicts(folder / "reports") == VERDICTS and "3/5 identical" in output
    assert "softmax on kernel: wrong values" in (folder / "reports/report.md").read_text().replace(
        "`", ""
    )
    assert '"portrait"' in (folder / "reports/details.json").read_text()
    assert str(folder) not in (folder / "reports/report.html").read_text()
    assert "_check.py" not in output.partition("test_softmax[40]")[2].partition("test_reference")[0]
    code, again = run(folder, "twinsor", "report", "--reports", "reports")
    assert code == 1 and "DIFFERENT tests/test_mine.py::test_softmax[40] on kernel" in again


def test_xdist_gives_the_same_reports_from_the_kept_goldens(project):
    folder, _ = project

    def kept():
        return {own: own.stat().st_ino for own in folder.glob(".pytest_cache/d/twinsor/*")}

    before = kept()
    damaged = min(before)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    code, output = run(folder, "pytest", "-n2", "--twinsor-reports=shared")
    assert code == 1 and verdicts(folder / "shared") == VERDICTS, output
    assert len(before) == 5 and [own for own, at in kept().items() if at != before[own]] == [
        damaged
    ]


def test_a_saved_check_is_a_case_like_any_other(project):
    folder, output = project
    words = output.partition("saved: twinsor ")[2].splitlines()[0].split()
    assert words == ["verify", "cases/tests_test_mine_test_softmax_40.toml", "--runner", "kernel"]
    words += ["--reports", "saved"]
    code, output = run(folder, "twinsor", *words)
    assert code == 1 and "differs in 96 of the 480 elements" in output, output
    code, output = run(folder, "twinsor", "shrink", *words[1:4], "--out=small/small.toml")
    assert code == 0 and "33" in output, output
    (folder / "tests/kernels.py").write_text(KERNELS.replace("y[..., 32:] = 0", ""))
    code, output = run(folder, "twinsor", *words)
    (folder / "tests/kernels.py").write_text(KERNELS)
    assert code == 0 and "1/1 identical" in output, output


def test_a_run_with_no_check_leaves_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text("def test_other(): pass")
    code, output = run(tmp_path, "pytest", "-p", "no:cacheprovider")
    assert code == 0 and "= twinsor =" not in output and not (tmp_path / "reports").exists()
