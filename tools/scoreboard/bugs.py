"""The bugs in runners/LIBRARY/bugs/, and whether each is still there."""

from __future__ import annotations

import itertools
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from .libraries import ROOT, Failure
from .scores import PASSES, worst

LANGUAGES = {".py": "Python", ".rs": "Rust", ".c": "C"}
CONFIRMED = "confirmed"
# Not 1, which is also what a script gives when it is itself broken.
_STILL_THERE = 3
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_TIMEOUT = 300


@dataclass(frozen=True)
class Bug:
    case: Path
    script: Path
    sentence: str
    #: The case file, less its opening comment.
    program: str
    link: str | None
    #: Part of the name of the devices that show it.
    device: str
    #: The suite's cases that it fails, with `*` for any text.
    suite: tuple[str, ...]

    def explains(self, case: str) -> bool:
        patterns = (".*".join(map(re.escape, own.split("*"))) for own in self.suite)
        return any(re.fullmatch(f"{own}(/.*)?", case) for own in patterns)

    @property
    def name(self) -> str:
        return self.case.stem


class Trial(TypedDict):
    """What became of a bug on one runner."""

    state: str
    severity: str | None
    #: What its script printed.
    output: str


def read(case: Path) -> Bug:
    lines = case.read_text(encoding="utf-8").splitlines()
    comment = list(itertools.takewhile(lambda line: line.startswith("#"), lines))
    sentence, fields, suite = [], {}, []
    for line in (line[1:].strip() for line in comment):
        key, _, value = line.partition(": ")
        if key in ("Upstream", "Device"):
            fields[key] = value
        elif key == "Suite":
            suite += value.split()
        else:
            sentence.append(line)
    scripts = [path for path in map(case.with_suffix, LANGUAGES) if path.exists()]
    link = fields.get("Upstream")
    if not sentence:
        raise Failure(f"{case} must open with a comment that says what is wrong")
    if len(scripts) != 1:
        raise Failure(f"{case} needs one script of the same name, in {', '.join(LANGUAGES)}")
    if link is not None and (not link.startswith("https://") or set(link) & set(' <>()"')):
        raise Failure(f"{case}: `Upstream` must be one https address")
    program = "\n".join(lines[len(comment) :]).strip()
    device = fields.get("Device", "")
    return Bug(case, scripts[0], " ".join(sentence), program, link, device, tuple(suite))


def of_library(folder: Path) -> list[Bug]:
    return [read(case) for case in sorted(folder.glob("bugs/*.toml"))]


def _script(command: Sequence[str | Path], env: Mapping[str, str]) -> tuple[bool | None, str]:
    """Whether it shows the bug, or None if it is broken, and what it prints."""
    try:
        ran = subprocess.run(
            command, env=env, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        return None, f"no end after {_TIMEOUT} seconds"
    if -ran.returncode in _CRASHES:
        return True, f"{ran.stdout}(killed by {signal.Signals(-ran.returncode).name})"
    if ran.returncode in (0, _STILL_THERE):
        return ran.returncode == _STILL_THERE, ran.stdout
    last = "".join(ran.stderr.strip().splitlines()[-1:])
    return None, f"{ran.stdout}(exit code {ran.returncode}) {last}"


def confirm(
    command: Sequence[str | Path], env: Mapping[str, str], results: Sequence[dict[str, Any]]
) -> Trial:
    """Runs a bug's script. `results` are those of its cases, which must all agree with it."""
    shows, output = _script(command, env)
    # A gradient that the library fails to compute is `partial`.
    fail = [each["failed"] or each["verdict"] == "partial" for each in results]
    if shows is None:
        state = "its script is broken"
    elif any(each["verdict"] in ("oracle_error", "inconclusive") for each in results):
        state = "its case is broken"
    elif shows and results and all(fail):
        state = CONFIRMED
    elif not shows and results and all(each["verdict"] in PASSES for each in results):
        state = "not seen"
    else:
        state = "its script and its case disagree"
    return Trial(
        state=state, severity=worst(results), output=output.replace(f"{ROOT}/", "").strip()
    )
