"""What is on the scoreboard, how each is installed, and how a script runs on it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "target/release"
WORK = ROOT / "target/scoreboard"


class Failure(Exception):
    """It stops one entry of the scoreboard, and not the others."""


@dataclass(frozen=True)
class Installation:
    #: The variables under which the runner and the scripts find the library.
    env: dict[str, str] = field(default_factory=dict)
    #: The command that runs a bug's script.
    command: Callable[[Path], list[str | Path]] = lambda script: [sys.executable, script]


def run(*words: str | Path) -> None:
    if subprocess.run(words, cwd=ROOT, stdout=sys.stderr).returncode:
        raise Failure(f"`{' '.join(map(str, words))}` failed")


def _environment(pins: Path, create: Callable[[Path], None]) -> Path:
    """A folder with the packages of `pins`, which is made again when they change."""
    prefix = WORK / pins.parent.name
    stamp = prefix / "installed.txt"
    if not stamp.exists() or stamp.read_text() != pins.read_text():
        print(f"Installing {pins.relative_to(ROOT)} in {prefix.relative_to(ROOT)}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        create(prefix)
        shutil.copy(pins, stamp)
    return prefix


def from_pypi(entry: Entry) -> Installation:
    pins, uv = entry.folder / "requirements.txt", ROOT / ".tools/bin/uv"

    def create(prefix: Path) -> None:
        if not uv.exists():
            run(ROOT / "tools/setup/install-tools", "uv")
        run(uv, "venv", "--quiet", "--python", sys.executable, prefix)
        run(uv, "pip", "install", "--quiet", "--python", prefix, "--requirement", pins)

    python = _environment(pins, create) / "bin/python"
    # In isolated mode, a script cannot import its neighbours.
    return Installation({"TWINSOR_PYTHON": str(python)}, lambda script: [python, "-I", script])


def ggml(entry: Entry) -> Installation:
    pins = entry.folder / "conda-packages.txt"

    def create(prefix: Path) -> None:
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if conda is None:
            raise Failure("installing ggml needs micromamba, mamba or conda")
        channel = ("--override-channels", "--channel", "conda-forge")
        run(conda, "create", "--quiet", "--yes", "--prefix", prefix, *channel, "--file", pins)

    def command(script: Path) -> list[str | Path]:
        program, libraries = WORK / "ggml-bug", prefix / "lib"
        flags = (f"-I{prefix}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}")
        # ggml's own dependencies are newer than the system's, and are found when it runs.
        links = ("-Wl,--allow-shlib-undefined", "-lggml", "-lggml-base", "-lggml-cpu", "-lm")
        run(os.environ.get("CC", "cc"), script, "-o", program, *flags, *links)
        return [program, "Vulkan0" if entry.name == "ggml-vulkan" else "CPU"]

    prefix = _environment(pins, create)
    env = {
        "TWINSOR_PYTHON": sys.executable,
        "GGML_LIBRARY": str(prefix / "lib/libggml.so"),
        "GGML_VK_VISIBLE_DEVICES": "0",
        # A script that aborts would start a debugger.
        "GGML_NO_BACKTRACE": "1",
    }
    return Installation(env, command)


def candle(entry: Entry) -> Installation:
    built = ROOT / "target/candle"
    flags = ("--release", "--locked", "--quiet", f"--manifest-path={entry.folder}/Cargo.toml")
    run("cargo", "build", *flags, f"--target-dir={built}")
    run("cargo", "test", *flags, f"--target-dir={built}", "--bin", "twinsor-candle")
    # Beside the harness, `--runner candle` finds it. It does not join the default runners.
    (BUILT / "twinsor-candle").unlink(missing_ok=True)
    (BUILT / "twinsor-candle").symlink_to("../candle/release/twinsor-candle")
    return Installation({"RUST_BACKTRACE": "0"}, lambda bug: [built / "release/bugs", bug.stem])


@dataclass(frozen=True)
class Entry:
    """A column of the scoreboard."""

    #: That of its runner.
    name: str
    #: The folder in runners/ that has its settings and its bugs. Ours have none.
    library: str | None = None
    install: Callable[[Entry], Installation] = lambda _: Installation()
    #: It runs one case in so many, if the whole suite would take too long.
    sample: int = 1
    #: More of them for `twinsor verify` on the suite.
    arguments: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return ROOT / "runners" / (self.library or "native")


ENTRIES = (
    Entry("jax", "jax", from_pypi),
    Entry("onnxruntime", "onnxruntime", from_pypi),
    Entry("mlx", "mlx", from_pypi),
    Entry("ggml", "ggml", ggml),
    # lavapipe takes many minutes to compile each of the shaders for large attention.
    Entry("ggml-vulkan", "ggml", ggml, arguments=("--exclude=cases/sizes", "--timeout=300")),
    Entry("candle", "candle", candle),
    # It compiles C++ for each case, which takes seconds.
    Entry("inductor", "inductor", sample=150),
    Entry("cpu"),
    Entry("vulkan"),
    Entry("cuda-sim"),
)
