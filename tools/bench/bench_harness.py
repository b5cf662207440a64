"""Times the harness beside its peers, as whole processes. See docs/commands.md."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
TWINSOR = str(REPOSITORY / "target/release/twinsor")
VERIFY = [TWINSOR, "verify", "--runner", "cpu"]
MIB = 1 << 20


@dataclass
class Job:
    """A command, what it must print, and the folders that are removed before each run."""

    words: list[str]
    folder: Path
    prints: str = ""
    removes: tuple[str, ...] = ()
    code: int = 0
    # The largest resident set of it or any child, in MiB. That bounds the heap.
    peak: float = 0.0
    # The CPU seconds of each run, with those of its children.
    cpu: list[float] = field(default_factory=list)

    def run(self) -> float:
        for name in self.removes:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        # So that no run pays for writing out the files of the one before.
        os.sync()
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            child = subprocess.Popen(self.words, cwd=self.folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            log.seek(0)
            text = log.read()
        if child.returncode != self.code or self.prints not in text:
            sys.exit(f"{' '.join(self.words)} did not do its work:\n{text[-2000:]}")
        self.peak = max(self.peak, usage.ru_maxrss / 1024)
        self.cpu.append(usage.ru_utime + usage.ru_stime)
        return seconds


# What was measured, its figures, its target, and whether that holds.
Row = tuple[str, str, str, bool]


def medians(rounds: int, *jobs: Job) -> list[float]:
    """The jobs take turns, so that a change in the machine's speed meets them all."""
    times = [[job.run() for job in jobs] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times)]


def faster(work: str, ours: float, peer: float, target: float) -> Row:
    figures = f"{ours:.3g} s against {peer:.3g} s: {peer / ours:.1f}x"
    return work, figures, f"{target}x", peer / ours >= target


def within(work: str, job: Job, target: int) -> Row:
    return work, f"{job.peak:.0f} MiB", f"under {target} MiB", job.peak < target


def unary_project(folder: Path, files: int) -> Path:
    """Each file has 10,000 cases."""
    (folder / "cases").mkdir(parents=True)
    (folder / "twinsor.toml").touch()
    (folder / ".venv").symlink_to(sys.prefix)
    text = f"{(HERE / 'unary.toml').read_text()}n = {list(range(1, 2001))}\n"
    for number in range(files):
        (folder / f"cases/unary{number}.toml").write_text(text)
    return folder


def unary(scratch: Path, rounds: int) -> Iterator[Row]:
    folder, passes = unary_project(scratch / "unary", 1), "10000/10000 identical"
    shutil.copy(HERE / "peer_test.py", folder)
    # Else the checkout's settings would apply.
    (folder / "pytest.ini").touch()
    peer = Job([sys.executable, "-m", "pytest", "-q", "peer_test.py"], folder, "10000 passed")
    cold = Job(VERIFY, folder, passes, ("oracle", "reports"))
    first = Job(VERIFY, folder, passes, ("oracle/current", "reports"))
    pytest, *ours = medians(rounds, peer, cold, first, Job(VERIFY, folder, passes))
    yield faster("10,000 cases, no goldens; pytest", ours[0], pytest, 1)
    yield faster("goldens fresh, every result new; pytest", ours[1], pytest, 10)
    yield faster("goldens fresh, results as before; pytest", ours[2], pytest, 10)


def one_case(scratch: Path, rounds: int) -> Iterator[Row]:
    """In the checkout, whose cache of verdicts has as many cases as were ever verified there."""
    listed = subprocess.check_output(
        [TWINSOR, "list", "--op", "softmax"], cwd=REPOSITORY, text=True
    )
    words = [*VERIFY, listed.splitlines()[0], "--reports", str(scratch / "reports")]
    job = Job(words, REPOSITORY, "1/1 identical")
    job.run()
    times = medians(3 * rounds, job, Job([sys.executable, "-c", "import torch"], scratch))
    yield faster("one case of the suite; import torch", times[0], times[1], 10)


def compare(scratch: Path, rounds: int) -> Iterator[Row]:
    script = [sys.executable, str(HERE / "arrays.py")]
    Job([*script, "make"], scratch).run()
    for name, is_close in [("same", True), ("near", True), ("one_wrong", False)]:
        files = ["golden.npy", f"{name}.npy"]
        job = Job([TWINSOR, "compare", *files], scratch, f"{is_close:d}/1", code=int(not is_close))
        ours, peer = medians(3 * rounds, job, Job([*script, *files], scratch, str(is_close)))
        yield faster(f"compare 256 MiB, {name}; NumPy", ours, peer, 6)
    yield within("compare's memory", job, 64)


def scale(scratch: Path, rounds: int) -> Iterator[Row]:
    jobs = []
    for files in (1, 10):
        folder = unary_project(scratch / f"scale{files}", files)
        Job([TWINSOR, "generate"], folder).run()
        passes = f"{files}0000/{files}0000 identical"
        jobs.append(Job(VERIFY, folder, passes, ("oracle/current", "reports")))
    small, large = medians(rounds, *jobs)
    figures = f"{large:.3g} s against {small:.3g} s: {large / small:.1f}x"
    yield "100,000 cases; 10,000", figures, "at most 11x", large <= 11 * small
    yield within("memory for 100,000 cases", jobs[1], 500)


def golden(scratch: Path, name: str, *prefix: str) -> Job:
    (scratch / "cases").mkdir(exist_ok=True)
    (scratch / "twinsor.toml").touch()
    shutil.copy(HERE / "goldens.toml", scratch / "cases")
    words = ["env", f"TORCH_VENV={sys.prefix}", *prefix, TWINSOR, "generate", f"goldens/{name}"]
    return Job(words, scratch, "1 golden made", ("oracle",))


def goldens(scratch: Path, rounds: int) -> Iterator[Row]:
    """In CPU time, less that of a tiny case. It includes making the inputs and writing the file."""
    for name in ("attention", "matmul", "softmax"):
        job, tiny = golden(scratch, name), golden(scratch, "start-up")
        medians(rounds, job, tiny)
        runs = [subprocess.check_output([sys.executable, HERE / "plain.py", name]) for _ in job.cpu]
        ours = statistics.median(job.cpu) - statistics.median(tiny.cpu)
        plain = statistics.median(map(float, runs))
        figures = f"{ours:.3g} s against {plain:.3g} s: {ours / plain:.1f}x"
        yield f"golden of {name}; a run in f64", figures, "at most 10x", ours <= 10 * plain
        yield within("its memory", job, 2048)


def large(scratch: Path, rounds: int) -> Iterator[Row]:
    """Once each, with PyTorch and its libraries held to AVX2, which has no bf16."""
    avx2 = ["ONEDNN_MAX_CPU_ISA=AVX2", "ATEN_CPU_CAPABILITY=avx2", "MKL_ENABLE_INSTRUCTIONS=AVX2"]
    for name in ("attention", "cross-entropy", "matmul"):
        seconds = (job := golden(scratch, f"large-{name}", *avx2)).run()
        yield f"golden of a large {name}", f"{seconds:.0f} s", "under 180 s", seconds < 180
        yield within("its memory", job, 4096)


def check(scratch: Path, rounds: int) -> Iterator[Row]:
    """`twinsor.check` on inputs that it has seen and on new ones."""
    found = json.loads(subprocess.check_output([sys.executable, HERE / "checks.py"]))
    (torch,) = medians(rounds, Job([sys.executable, "-c", "import torch"], scratch))
    figures = f"{found['import']:.3g} s against {torch:.3g} s"
    yield "import twinsor; import torch", figures, "at most 0.1 s", found["import"] <= 0.1
    for name, times in found["checks"].items():
        for inputs in ("warm", "new"):
            ours, peer = 1e3 * times[inputs], 1e3 * times["peer"]
            most = 2000 if name.startswith("attention") else 10
            figures = f"{ours:.4g} ms against {peer:.3g} ms: {ours / peer:.0f}x"
            target = f"{most} ms" if inputs == "warm" else ""
            yield f"{name}, {inputs}; assert_close", figures, target, not target or ours <= most


def main() -> int:
    parts: dict[str, Callable[[Path, int], Iterator[Row]]]
    parts = {"unary": unary, "one-case": one_case, "compare": compare, "scale": scale}
    parts["check"] = check
    usual = list(parts)
    parts |= {"goldens": goldens, "large": large}
    parser = argparse.ArgumentParser(prog="just bench-harness", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(parts)}; by default all but the last two",
    )
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    args = parser.parse_args()
    if args.rounds < 1 or not parts.keys() >= set(args.parts):
        parser.error(f"the parts are {', '.join(parts)}, and it takes at least one round")
    missed = 0
    for name in args.parts or usual:
        # On the checkout's disk, since /tmp may be memory.
        with tempfile.TemporaryDirectory(dir=REPOSITORY / "target") as scratch:
            for work, figures, target, holds in parts[name](Path(scratch), args.rounds):
                print(f"{work:42}{figures:36}{target:15}{'' if holds else 'MISSED'}", flush=True)
                missed += not holds
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
