"""The manual, held against the real harness.

- Every `console` block is run, and must print what it shows. So is every `sh` block of the README
  and the tutorial. The other pages continue in the project that the tutorial leaves.
- On the way, a block that starts with `# cases/NAME.toml`, `# mine.py` or `# test_mine.py` is saved
  there, and a `diff` block that starts with `--- PATH` is applied.
- Every `toml` block starts with `# PATH`, and must load as that kind of file.
- Links, anchors, recipes, commands and flags must exist.
"""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "target/release"
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
GUIDES = sorted(set(ROOT.glob("docs/*.md")) - {TUTORIAL})
PAGES = [README, ROOT / "CHANGELOG.md", TUTORIAL, *GUIDES]

# What takes minutes, and what is run in its place. Each recipe is also looked up in the justfile.
SUBSTITUTES = {
    # `./just test-install` runs it for real.
    r'cargo install --locked --git "file://\$PWD" twinsor': (
        f"grep -qx 'name = \"twinsor\"' '{ROOT}/harness/cli/Cargo.toml'"
    ),
    # So does `./just test-wheel`.
    r'pip install "git\+file://\$PWD"': f"grep -qx 'name = \"twinsor\"' '{ROOT}/pyproject.toml'",
    r"pytest (.+)": rf"'{sys.executable}' -m pytest \1",
    # .ci/run verifies the whole suite.
    r"\./just verify": "twinsor doctor --runner cpu",
    r"\./just verify (.+)": r"twinsor verify \1",
    # This test is part of it.
    r"\./just test": "true",
}

# The suite grows, and processors round differently, so a number need only be near the one shown.
NUMBER = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?(?:e-?\d+)?)")
NEAR = 0.4
# The text around the worked budget calculates with its numbers.
NEARER = {"concepts.md": 0.005}

# The blocks that a reader saves start with these paths.
SAVED = ("cases/", "mine.py", "test_mine.py", "swiglu.py")

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def path(self) -> str | None:
        named = re.match(r"(?:#|---) (\S+\.(?:toml|py))\n", self.text)
        return named[1] if named else None


def blocks(page: Path) -> list[Block]:
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def each(pages: list[Path]):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


class Shell:
    """Runs commands as a reader would, and remembers where `cd` has gone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        torch = Path(importlib.util.find_spec("torch").origin).parent
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")},
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            # So that `twinsor setup` downloads nothing.
            "LIBTORCH": str(torch),
            "NO_COLOR": "1",
        }

    def run(self, command: str) -> tuple[int, str]:
        for pattern, substitute in SUBSTITUTES.items():
            if found := re.fullmatch(pattern, command):
                command = found.expand(substitute)
        script = f"{{ {command}\n}} 2>&1; code=$?; pwd >&2; exit $code"
        ended = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.folder = Path(ended.stderr.strip())
        return ended.returncode, ended.stdout

    def write(self, path: str, text: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).unlink(missing_ok=True)
        (self.folder / path).write_text(text)

    def apply(self, diff: Block) -> None:
        lines = diff.text.splitlines(keepends=True)[1:]
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = (self.folder / diff.path).read_text()
        assert text.count(old) == 1, f"{diff.path} must have this once:\n{old}"
        self.write(diff.path, text.replace(old, new))


def is_shown_as(line: str, shown: str, near: float) -> bool:
    """`...` stands for any text, and columns may have other widths."""
    parts = NUMBER.split(" ".join(shown.split()))
    texts = [".*".join(map(re.escape, text.split("..."))) for text in parts[::2]]
    found = re.fullmatch(NUMBER.pattern.join(texts), " ".join(line.split()))
    return found is not None and all(
        math.isclose(float(real), float(own), rel_tol=near)
        for real, own in zip(found.groups(), parts[1::2])
    )


def first_missing(output: str, shown: str, near: float = NEAR) -> str | None:
    """The first line of `shown` that `output` does not have, in that order."""
    lines = iter(output.splitlines())
    for wanted in shown.splitlines():
        is_gap = wanted.strip() in ("", "...")
        if not is_gap and not any(is_shown_as(line, wanted, near) for line in lines):
            return wanted
    return None


def follow(page: Path, shell: Shell) -> None:
    for block in blocks(page):
        commands = []
        if block.language == "diff":
            shell.apply(block)
        elif block.language == "console":
            commands = [one.split("\n", 1) for one in re.split(r"(?m)^\$ ", block.text)[1:]]
        elif block.language == "sh" and page in (README, TUTORIAL):
            commands = [(line.split("  #")[0].strip(), "") for line in block.text.splitlines()]
        elif block.path and block.path.startswith(SAVED):
            shell.write(block.path, block.text)
        for command, shown in commands:
            code, output = shell.run(command)
            missing = first_missing(output, shown, NEARER.get(page.name, NEAR))
            assert missing is None, f"`{command}` does not print\n{missing}\nbut\n{output}"
            assert code == ("DIFFERENT" in shown), f"`{command}` exits with {code}:\n{output}"


def new_shell(folder: Path) -> Shell:
    (folder / "clone").mkdir()
    return Shell(folder / "clone")


@pytest.fixture(scope="module")
def project(tmp_path_factory) -> Path:
    """As the tutorial leaves it."""
    shell = new_shell(tmp_path_factory.mktemp("tutorial"))
    follow(TUTORIAL, shell)
    return shell.folder


def test_the_readme_works(tmp_path):
    follow(README, new_shell(tmp_path))


def test_the_tutorial_works(project):
    assert (project / "cases/small.toml").exists()


@each([page for page in GUIDES if any(block.language == "console" for block in blocks(page))])
def test_a_page_prints_what_it_shows(page, project, tmp_path):
    # Twinsor replaces a file and never edits one, so the goldens need not be copied.
    copy = shutil.copytree(project, tmp_path / "mine", symlinks=True, copy_function=os.link)
    follow(page, Shell(copy))


def test_other_output_is_not_taken_for_what_is_shown():
    shown = "a ... 17 failures\n...\n0 f32"
    assert first_missing("a  b: 18 failures\n0 f32", shown) is None
    for output in ["a b 0 failures\n0 f32", "a b 17 failures\n1 f32", "0 f32\na b 17 failures"]:
        assert first_missing(output, shown)


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=f"{page.name}:{block.path}")
        for page in PAGES
        for block in blocks(page)
        if block.language == "toml"
    ],
)
def test_a_toml_block_loads(block, tmp_path):
    assert block.path, f"name its file in a first line such as `# twinsor.toml`:\n{block.text}"
    shell = Shell(tmp_path)
    shell.write("twinsor.toml", "[runners.mine]\ncommand = ['true']\n")
    shell.write("cases/other.toml", "run = 'y = exp(x)'\ninputs.x.shape = [2]\n")
    shell.write(block.path, block.text)
    for module in ROOT.glob("cases/script/*.pt"):
        shutil.copy(module, (tmp_path / block.path).parent)
    if block.path == "map.toml":
        # The map is read first, and then the golden is missed.
        _, output = shell.run("twinsor compare --map map.toml absent.safetensors cases")
        assert output.startswith("error: cannot read absent.safetensors"), output
    elif block.path.startswith("oracle/expected/"):
        # So are the expectations, and then the runner is missed.
        _, output = shell.run("twinsor verify --frozen --runner mine")
        assert output.startswith("error: the runner") and block.path not in output, output
    else:
        assert block.path == "twinsor.toml" or block.path.startswith("cases/")
        code, output = shell.run("twinsor list")
        assert code == 0 and "warning" not in output, output


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def assert_exists(file: Path, anchor: str, source: Path) -> None:
    assert file.exists(), f"{source} names {file}"
    assert not anchor or anchor in anchors(file), f"{source} names {file}#{anchor}"


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        assert_exists(page.parent / path if path else page, anchor, page)


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in prose(README)] == []


def test_the_sources_name_pages_that_exist():
    # The changelog says where pages have gone, and old projects are never changed.
    others = [".", ":!CHANGELOG.md", ":!harness/tests/stored"]
    command = ["git", "grep", "-IoE", r"\bdocs/[a-z]+\.md(#[a-z-]+)?", "--", *others]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if found.returncode > 1:
        pytest.skip("this is no git checkout")
    for source, path, anchor in re.findall(r"(.*):(docs/\w+\.md)#?(.*)", found.stdout):
        assert_exists(ROOT / path, anchor, ROOT / source)


@functools.cache
def help_of(command: str) -> str:
    words = [PROGRAMS / "twinsor", *command.split(), "--help"]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def recipes() -> set[str]:
    return set(re.findall(r"(?m)^([a-z-]+)(?: \*args)?:(?!=)", (ROOT / "justfile").read_text()))


@each(PAGES)
def test_recipes_commands_and_flags_exist(page):
    lines = re.findall(r"`([^`]+)`", prose(page).replace("\n", " "))
    lines += [line for one in blocks(page) if one.language == "sh" for line in one.text.split("\n")]
    for line in lines:
        assert set(re.findall(r"\./just ([a-z][a-z-]*)", line)) <= recipes(), line
        call = re.search(r"(?:^|\./|&& )(?:twinsor|just(?= verify | bench )) ([a-z].*)", line)
        if call:
            command = re.match(r"import (model|opinfo)|\S+", call[1])[0]
            flags = set(re.findall(r"--[a-z-]+", re.sub(r'"[^"]*"|  #.*', "", call[1])))
            assert flags <= set(re.findall(r"--[a-z-]+", help_of(command))), line


def test_every_recipe_is_explained():
    named = re.findall(r"`(?:\./just )?([a-z-]+)[ `]", (ROOT / "docs/architecture.md").read_text())
    assert recipes() - set(named) == {"default"}


def test_the_sample_report_has_a_finding_and_no_path_of_a_machine():
    for name in ["report.md", "report.html"]:
        text = (ROOT / "reports/sample" / name).read_text()
        assert "softmax" in text and "wrong values" in text
        assert not re.search(r"[\s\"'`](/(home|root|tmp|Users|work)|~)/", text)
