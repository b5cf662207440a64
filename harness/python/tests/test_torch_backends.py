"""PyTorch's own devices and compilers, put under test by a few keys."""

import json
import subprocess
import sys

import pytest

SETTINGS = """
[runners.registered]
device = "lazy"
import = "registering"

[runners.sound]
compile = "aot_eager"

[runners.wrong]
compile = "wrong_softmax"
import = ["compilers"]

[runners.failing]
compile = "compilers:failing"

[runners.absent]
device = "mps"

[runners.misspelt]
compile = "inducter"
"""

COMPILERS = """
import torch

@torch._dynamo.register_backend
def wrong_softmax(graph, inputs):
    for node in graph.graph.nodes:
        if node.target is torch.ops.aten.softmax.int:
            node.target = torch.ops.aten.log_softmax.int
    graph.recompile()
    return graph

def failing(graph, inputs):
    raise RuntimeError("no lowering")
"""

CASES = """
inputs.x = { shape = [4, 6] }

[[case]]
name = "softmax"
run = "y = softmax(mul(x, 2), dim=-1)"
grad = ["x"]

[[case]]
name = "written"
run = ["add_(x, 1)", "parts = split(x, 2)", "values, indices = max(parts[1], dim=0)"]

[[case]]
name = "custom"
run = "y = my::twice(x)"
ops."my::twice" = { schema = "(Tensor x) -> Tensor", reference = "y = add(x, x)" }

[[case]]
name = "invalid"
run = "y = mm(x, x)"
raises = true
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    (folder / "cases").mkdir()
    (folder / "cases/mine.toml").write_text(CASES)
    (folder / "twinsor.toml").write_text(SETTINGS)
    (folder / "compilers.py").write_text(COMPILERS)
    (folder / "registering.py").write_text("import torch._lazy.ts_backend as own\nown.init()\n")
    return folder


def verify(folder, *runners):
    words = ["verify", "--json", "-j1", *(f"--runner={name}" for name in runners)]
    command = [sys.executable, "-m", "twinsor", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_each_is_judged_like_any_runner(project):
    ended = verify(project / "cases", "registered", "sound", "wrong", "failing")
    assert ended.returncode == 1, ended.stderr
    summary = json.loads(ended.stdout)
    assert [own["device"] for own in summary["runners"]][:2] == ["lazy", "cpu through aot_eager"]
    others = {
        (own["runner"], own["case"].removeprefix("mine/")): own["verdict"]
        for own in summary["results"]
        if own["verdict"] not in ("exact", "close")
    }
    broken = {("failing", name): "error" for name in ("softmax", "written", "custom")}
    assert others == {("wrong", "softmax"): "different", **broken}, summary["results"]


def test_one_that_cannot_be_had_says_why(project):
    ended = verify(project, "absent", "misspelt")
    assert ended.returncode == 2
    assert "PyTorch runs no kernel on mps" in ended.stderr and "inducter" in ended.stderr


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ('command = "true"\ndevice = "xpu"', "`command` does not go with"),
        ('device = "1"', "leave out the quotes"),
        ("compile = true", "expected text in quotes"),
        ('import = [""]', "expected a name"),
    ],
)
def test_a_mistake_in_the_keys_is_named(tmp_path, keys, says):
    (tmp_path / "twinsor.toml").write_text(f"[runners.mine]\n{keys}\n")
    ended = verify(tmp_path, "mine")
    assert ended.returncode == 2 and says in ended.stderr
