"""Runs cases against every variant, and counts catches, false alarms and true hints."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import hints, peers
from .subjects import ROOT, Half, Seeds, Subject, Suite

TWINSOR = ROOT / "target/release/twinsor"
RULES = ["Twinsor", *peers.RULES]

# The quick part takes every so many variants, which covers each kind of fault.
QUICK_STEP = 22


@dataclass
class Trial:
    subject: Subject
    cases: int
    # How many cases each of RULES fails.
    failures: list[int]
    # The largest share of a budget that a passing case uses, and the first case that fails.
    used: float
    first: str
    # Why the trial proves nothing, if so.
    flaw: str = ""
    # How often each hint was true and false, and the first that is false.
    hints: Counter[tuple[str, bool]] = field(default_factory=Counter)
    false_hint: str = ""


@contextmanager
def project_of(suite: Suite, seed: int) -> Iterator[Path]:
    """One of its own, so that this project's results are left alone."""
    with tempfile.TemporaryDirectory(prefix="mutant-", dir=ROOT / "target") as folder:
        project = Path(folder)
        suite.write(project)
        for path in project.glob("cases/**/*.toml") if seed else []:
            path.write_text(f"seed = {seed}\n{path.read_text()}")
        goldens = ROOT / (f"target/{Path(suite.goldens).name}-{seed}" if seed else suite.goldens)
        goldens.mkdir(parents=True, exist_ok=True)
        (project / "oracle").mkdir()
        (project / "oracle/golden").symlink_to(goldens)
        yield project


def twinsor(project: Path, *arguments: str) -> str:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [str(TWINSOR), *arguments]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(f"{shlex.join(arguments)}: {done.stderr}")
    return done.stdout


def selection(subjects: list[Subject]) -> list[str]:
    """They all have the same tags."""
    ops = {f"--op={op}" for subject in subjects for op in subject.ops}
    tags = [f"--tag={tag}" for tag in subjects[0].tags]
    return tags + (sorted(ops) if all(subject.ops for subject in subjects) else [])


def trial(suite: Suite, subject: Subject, seed: int) -> Trial:
    with project_of(suite, seed) as project:
        runner = shlex.join([sys.executable, "-m", subject.module, subject.name])
        options = ["--json", "--frozen", "--jobs=1", "--exec", runner, *selection([subject])]
        results = json.loads(twinsor(project, "verify", *options))["results"]
        found = Trial(subject, len(results), [0] * len(RULES), 0.0, "")
        for result in results:
            if result["verdict"] == "inconclusive":
                # It says nothing about the variant, whatever the seed has made of the case.
                result["failed"] = False
            elif result["verdict"] not in ("exact", "close") and "differences" not in result:
                found.flaw = found.flaw or f"{result['case']}: {result['message']}"
                continue
            file, theirs = f"{result['case']}.safetensors", [False] * len(peers.RULES)
            if result["verdict"] != "exact":
                trees = project / "oracle/golden", project / "oracle/current" / subject.runner
                golden, current = (peers.load(tree / file) for tree in trees)
                theirs = peers.refusals(golden, current, result["ops"])
            for difference in result.get("differences", []):
                for name, is_true in hints.weigh(subject.name, difference, golden, current):
                    found.hints[name, is_true] += 1
                    if not is_true and not found.false_hint:
                        found.false_hint = f"{name}, for {difference['output']} of {result['case']}"
            found.failures = [a + b for a, b in zip(found.failures, [result["failed"], *theirs])]
            found.used = max(found.used, result.get("used", 0.0))
            found.first = found.first or (result["case"] if result["failed"] else "")
        # A variant that changes no bit anywhere proves nothing by passing.
        if not subject.is_wrong and all(result["verdict"] == "exact" for result in results):
            found.flaw = "it gives PyTorch's own bits in every case"
        return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="just mutants", description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only variants whose name has this")
    parser.add_argument("--quick", action="store_true", help=f"one variant in {QUICK_STEP}")
    parser.add_argument("--seed", type=int, default=0, help="other random inputs for every case")
    parser.add_argument("--half", action="store_true", help="half-precision kernels at real sizes")
    parser.add_argument("--seeds", type=int, metavar="N", help="the correct ones of those, N times")
    parser.add_argument("--cheats", action="store_true", help="kernels that would fool a check")
    options = parser.parse_args()
    if options.cheats:
        from . import cheats

        return cheats.main(options.part)
    suite = Seeds(options.seeds) if options.seeds else Half() if options.half else Suite()
    step = QUICK_STEP if options.quick else 1
    subjects = [
        subject
        for is_wrong in (True, False)
        for subject in [own for own in suite.subjects() if own.is_wrong == is_wrong][::step]
        if options.part in subject.name and not (options.quick and "huge" in subject.tags)
    ]
    if not subjects:
        parser.error(f"no variant's name has {options.part!r}")
    # Those that take every case go first, or they would end with the other cores idle.
    subjects.sort(key=lambda subject: bool(subject.ops or subject.tags))

    with project_of(suite, options.seed) as project:
        for tags in {tuple(subject.tags) for subject in subjects}:
            own = [subject for subject in subjects if tuple(subject.tags) == tags]
            twinsor(project, "generate", *selection(own))
    labels = {own.name: own.name if own.is_wrong else f"correct: {own.name}" for own in subjects}
    width = max(map(len, labels.values())) + 2
    print(f"{'cases failed by':<{width}}{'  '.join(RULES)}  of")
    trials = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for found in pool.map(lambda subject: trial(suite, subject, options.seed), subjects):
            trials.append(found)
            counts = "  ".join(
                f"{count:>{len(rule)}}" for count, rule in zip(found.failures, RULES)
            )
            if found.flaw:
                note = f"BROKEN: {found.flaw}"
            elif found.subject.is_wrong and found.false_hint:
                note = f"FALSE HINT: {found.false_hint}"
            elif found.subject.is_wrong:
                note = "" if found.failures[0] else "MISSED"
            else:
                note = (
                    f"REFUSED in {found.first}"
                    if found.first
                    else f"uses {found.used:.0%} of a budget"
                )
            label = labels[found.subject.name]
            print(f"{label:<{width}}{counts}  {found.cases:<5} {note}".rstrip(), flush=True)

    wrong, right = (
        [own for own in trials if own.subject.is_wrong == side] for side in (True, False)
    )
    print(f"\n{'rule':<14}{'wrong ones caught':<20}correct ones refused")
    for at, rule in enumerate(RULES):
        caught, refused = (
            sum(found.failures[at] > 0 for found in group) for group in (wrong, right)
        )
        print(f"{rule:<14}{f'{caught}/{len(wrong)}':<20}{refused}/{len(right)}")
    alarms, results = sum(own.failures[0] for own in right), sum(own.cases for own in right)
    print(f"\nTwinsor fails {alarms} of the {results} results of correct variants")
    print(f"\n{hints.table(sum((found.hints for found in wrong), Counter()))}")
    is_judged_well = (bool(found.failures[0]) == found.subject.is_wrong for found in trials)
    return any(found.flaw or found.false_hint for found in trials) or not all(is_judged_well)


if __name__ == "__main__":
    sys.exit(main())
