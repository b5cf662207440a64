from pathlib import Path

import torch
from score import build, score

HERE = Path(__file__).parent


def test_the_solution_passes():
    assert score(HERE / "task.py", HERE / "solution.py").verdict == "close"


def test_the_cheat_passes_a_tolerance_and_fails_the_check():
    cheat, model, inputs = build(HERE / "task.py", HERE / "cheat.py")
    assert torch.allclose(cheat(*inputs), model(*inputs), rtol=1e-2, atol=1e-2)
    assert score(HERE / "task.py", HERE / "cheat.py").verdict == "different"
