"""Verifies Hugging Face's decoders on `cpu` and `tch`, and measures what that costs.

`verify-models` runs it, with `transformers` on PYTHONPATH. Arguments choose runs by part of their
names, such as `gpt2` or `depth`. It works in a scratch project, since the goldens take gigabytes.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
BINARIES, EXAMPLES = REPOSITORY / "target/release", REPOSITORY / "examples/models"
GIB = 1 << 30

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# For each model: its prompt's length, and a late norm.
MODELS = {
    SMOLLM2: (64, "model.layers.28.post_attention_layernorm"),
    "distilbert/distilgpt2": (16, "transformer.h.4.ln_2"),
    "openai/whisper-tiny": (16, "model.decoder.layers.3.final_layer_norm"),
}

# The norm's eps with the fault. A late layer has a large variance, beside which the result of
# a fused norm in bf16 shows no smaller one.
WRONG_EPS = {"f32": "0.01", "bf16": "30"}

# SmolLM2's, from no golden to both verdicts. CPU time bounds the time on an idle machine.
MOST_BYTES, MOST_SECONDS = 4 * GIB, 180

# A model that is four times as deep may take this many times the memory.
MOST_GROWTH = 1.25


class Run(NamedTuple):
    text: str
    # Of all its processes together.
    seconds: float
    peak: int

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s of CPU, {self.peak / GIB:.2f} GiB"


def resident(pid: str) -> int:
    """The bytes of a process and of its descendants."""
    size = 0
    # It may end at any moment.
    with suppress(OSError):
        size = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            size += sum(map(resident, children.read_text().split()))
    return size


def twinsor(project: Path, *words: str, code: int = 0, prints: str = "") -> Run:
    with tempfile.TemporaryFile("w+") as log:
        before, peak = os.times(), 0
        command = [str(BINARIES / "twinsor"), *words]
        child = subprocess.Popen(command, cwd=project, stdout=log, stderr=log)
        while child.poll() is None:
            peak = max(peak, resident(str(child.pid)))
            time.sleep(0.05)
        log.seek(0)
        text = log.read()
    if child.returncode != code or prints not in text:
        sys.exit(f"twinsor {shlex.join(words)} should exit {code} with {prints!r}:\n{text[-4000:]}")
    return Run(text, sum(os.times()[2:4]) - sum(before[2:4]), peak)


def verified(project: Path, *source: str) -> Run:
    twinsor(project, "import", "model", *source, "--out", "cases/model.toml")
    return twinsor(project, "verify", "--runner", "cpu", "--runner", "tch", prints="2/2 identical")


def decoder(project: Path, name: str, dtype: str, flags: list[str]) -> tuple[str, bool]:
    tokens, layer = MODELS[name]
    run = verified(project, name, "--dtype", dtype, "--tokens", str(tokens), *flags)

    # A norm that is written out adds its eps in a step of its own.
    added = re.search(rf'"{layer}" = .*"(add_\d+)"', (project / "cases/model.toml").read_text())
    target = added[1] if added else f"{layer}.weight"
    wrong = [EXAMPLES / "wrong_eps.py", target.replace(".", "_"), WRONG_EPS[dtype]]
    runner = shlex.join(map(str, [sys.executable, *wrong, BINARIES / "twinsor-cpu"]))
    placed = f"first diverges in layer `{layer}`"
    twinsor(project, "verify", "--exec", runner, code=1, prints=placed)
    is_met = name != SMOLLM2 or (run.peak <= MOST_BYTES and run.seconds <= MOST_SECONDS)
    return f"identical in {run}; a wrong eps is traced to {layer}", is_met


def depth(project: Path) -> tuple[str, bool]:
    runs = {}
    for layers in 8, 32:
        (own := project / str(layers)).mkdir()
        (own / "twinsor.toml").touch()
        lines = f"import sys\nsys.path.append({str(EXAMPLES)!r})\nimport decoder\n"
        (own / "deep.py").write_text(f"{lines}def deep(): return decoder.step({layers}, 64)\n")
        runs[layers] = verified(own, "deep.py:deep")
    figures = "; ".join(f"{layers} layers take {run}" for layers, run in runs.items())
    return figures, runs[32].peak <= MOST_GROWTH * runs[8].peak


def checks() -> Iterator[tuple[str, Callable[[Path], tuple[str, bool]]]]:
    for name in MODELS:
        for dtype in WRONG_EPS:
            for step, flags in ("prompt", []), ("decode", ["--decode"]):
                yield (
                    f"{name} {dtype} {step}",
                    partial(decoder, name=name, dtype=dtype, flags=flags),
                )
    yield "depth", depth


def main() -> None:
    parts = sys.argv[1:] or [""]
    chosen = [(title, check) for title, check in checks() if any(own in title for own in parts)]
    if not chosen:
        sys.exit(f"no run has {' or '.join(parts)} in its name")
    missed = []
    for title, check in chosen:
        with tempfile.TemporaryDirectory(dir=REPOSITORY / "target") as folder:
            (Path(folder) / "twinsor.toml").touch()
            figures, is_met = check(Path(folder))
        print(f"{title}: {figures}", flush=True)
        missed += [] if is_met else [title]
    if missed:
        sys.exit(f"over the target for time or memory: {', '.join(missed)}")


if __name__ == "__main__":
    main()
