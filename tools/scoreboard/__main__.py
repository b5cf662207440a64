"""Runs the suite on real libraries, confirms their known bugs, and writes reports/scoreboard/.

The exit code is 1 if a listed bug is not confirmed, and 2 if a runner could not be run. Other
failures are what the scoreboard counts.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import bugs, markdown, page
from .libraries import BUILT, ENTRIES, ROOT, WORK, Entry, Failure
from .scores import Score, score
from .tables import Board

REPORTS = ROOT / "reports/scoreboard"
# The last score of every runner, so that a run of some keeps the others on the board.
SCORES = REPORTS / "scores.json"
PROJECT = WORK / "project"


def make_project(entry: Entry) -> None:
    """The suite and its goldens, under the library's own settings and with no expectations."""
    (PROJECT / "oracle").mkdir(parents=True, exist_ok=True)
    (ROOT / "oracle/golden").mkdir(exist_ok=True)
    for name in ("cases", "runners", "oracle/golden", ".venv"):
        (PROJECT / name).unlink(missing_ok=True)
        (PROJECT / name).symlink_to(ROOT / name)
    files = (ROOT / "twinsor.toml", *entry.folder.glob("settings.toml"))
    (PROJECT / "twinsor.toml").write_text("\n".join(path.read_text() for path in files))


def read_summary(folder: Path, name: str) -> dict[str, Any]:
    path = folder / "summary.json"
    try:
        summary: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        ran = [each["name"] for each in summary["runners"] if "unavailable" not in each]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"cannot read {path} as a summary: {error}") from None
    if name not in ran:
        raise Failure(f"{path} is of a run without {name}")
    return summary


def verify(name: str, arguments: list[str], folder: Path, env: dict[str, str]) -> dict[str, Any]:
    command = [
        str(BUILT / "twinsor"),
        "verify",
        *arguments,
        f"--runner={name}",
        f"--reports={folder}",
    ]
    ran = subprocess.run(command, cwd=PROJECT, env=env, stdout=subprocess.PIPE, text=True)
    if ran.returncode not in (0, 1):
        raise Failure(f"`twinsor verify` ended with {ran.returncode}\n{ran.stdout[-2000:]}")
    return read_summary(folder, name)


def measure(entry: Entry, reuse: bool, sample: int, jobs: list[str]) -> Score:
    installation = entry.install(entry)
    make_project(entry)
    env, folder = {**os.environ, **installation.env}, REPORTS / entry.name
    if reuse and (folder / "summary.json").exists():
        summary = read_summary(folder, entry.name)
    else:
        shard = [f"--shard=1/{parts}"] if (parts := max(sample, entry.sample)) > 1 else []
        summary = verify(entry.name, [*entry.arguments, *shard, *jobs], folder, env)
    found = score(summary, entry.name)
    listed = bugs.of_library(entry.folder)
    if not listed:
        return found

    cases = str(entry.folder.relative_to(ROOT) / "bugs")
    minimal = verify(entry.name, [cases, *jobs], WORK / "bugs" / entry.name, env)
    now = score(minimal, entry.name)
    if now["version"] != found["version"]:
        raise Failure(f"{folder} is of version {found['version']}, and not {now['version']}")
    for bug in (bug for bug in listed if bug.device in now["device"]):
        own = [r for r in minimal["results"] if f"/bugs/{bug.name}/" in f"/{r['case']}/"]
        trial = found["bugs"][bug.name] = bugs.confirm(installation.command(bug.script), env, own)
        if trial["state"] == bugs.CONFIRMED:
            found["unexplained"] = [case for case in found["unexplained"] if not bug.explains(case)]
    return found


def publish(scores: dict[str, Score]) -> Board:
    entries = [entry for entry in ENTRIES if entry.name in scores]
    listed = {entry.library: bugs.of_library(entry.folder) for entry in entries if entry.library}
    board = Board([(entry, scores[entry.name]) for entry in entries], listed)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in board.scores.items())
    REPORTS.mkdir(parents=True, exist_ok=True)
    SCORES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (REPORTS / "scoreboard.md").write_text(markdown.render(board), encoding="utf-8")
    (REPORTS / "scoreboard.html").write_text(page.render(board), encoding="utf-8")
    return board


def main() -> int:
    names = [entry.name for entry in ENTRIES]
    parser = argparse.ArgumentParser("just scoreboard", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: {', '.join(names)}")
    parser.add_argument(
        "--reuse",
        action="store_true",
        help="take the suite's results from reports/scoreboard/NAME/summary.json where that "
        "exists; the bugs are still confirmed",
    )
    parser.add_argument(
        "--sample", type=int, default=1, metavar="N", help="run only one in N of the suite's cases"
    )
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="cases to run at once")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(names):
        parser.error(f"`{name}` is not on the scoreboard, which has {', '.join(names)}")
    if arguments.sample < 1:
        parser.error("--sample must be at least 1")
    try:
        scores = json.loads(SCORES.read_text()) if SCORES.exists() else {}
    except ValueError as error:
        parser.error(f"cannot read {SCORES}: {error}. Restore it, or delete it to start anew")

    code, jobs = 0, [] if arguments.jobs is None else ["-j", str(arguments.jobs)]
    for entry in (entry for entry in ENTRIES if entry.name in (arguments.names or names)):
        try:
            scores[entry.name] = found = measure(entry, arguments.reuse, arguments.sample, jobs)
            publish(scores)
        except Failure as error:
            print(f"{entry.name}: error: {error}", file=sys.stderr)
            code = 2
            continue
        counts = (f"{count:,} {key}" for key, count in found["counts"].items() if count)
        print(f"{entry.name}: {', '.join(counts)}", flush=True)
        for case in found["unexplained"]:
            print(f"  fails by no listed bug: {case}")
        for name, trial in found["bugs"].items():
            if trial["state"] != bugs.CONFIRMED:
                print(f"  {name}: {trial['state']}: {trial['output']}")
                code = max(code, 1)
    if code < 2:
        print(publish(scores).headline())
        print(f"See {REPORTS.relative_to(ROOT)}/scoreboard.html, or scoreboard.md")
    return code


if __name__ == "__main__":
    sys.exit(main())
