"""Each form of check fails again as a saved case, and only because its kernel is wrong."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from twinsor import Mismatch, assert_matches, check


def fault():
    return 1.0 if os.environ.get("IS_MENDED") else 1.01


def tilted(x):
    """Only its gradient is wrong."""
    return x.detach() + (x - x.detach()) * fault()


class Linear(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, tilted(self.weight), self.bias)


def scaled_into(x, *, out):
    out.copy_(x.exp() * fault())


def checks():
    x, shift = torch.randn(6, 8), torch.randn(8)
    kernel, reference = Linear(8, 3), nn.Linear(8, 3)
    kernel.load_state_dict(reference.state_dict())
    tracked = x.clone().requires_grad_()
    return {
        "gradient": (lambda x: tilted(x).sin() + shift, lambda x: x.sin() + shift, (tracked,)),
        "module": (kernel, reference, (x,)),
        "in place": (scaled_into, lambda x, out: torch.exp(x, out=out), (x.T,), {"out": x.T * 0}),
        "numpy": (lambda x: np.exp(x) * np.float32(fault()), torch.exp, (x.numpy()[:, ::2],)),
        "nested": (
            lambda d: (None, {"sum": (d["a b"][0] * fault()).sum().item()}),
            lambda d: (None, {"sum": d["a b"][0].sum().item()}),
            ({"a b": [x[0].expand(3, 8)], "text": "\n"},),
        ),
        "input": (lambda inf: (inf * 2, inf.mul_(fault()))[0], lambda inf: inf + inf, (x,)),
    }


def verify(folder, **variables):
    command = [sys.executable, "-m", "twinsor", "verify", "--json", "-j1", "--runner=kernel"]
    env = {**os.environ, **variables}
    ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert ended.stdout, ended.stderr
    return json.loads(ended.stdout)["results"]


def test_a_saved_case_fails_until_its_kernel_is_mended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, call in checks().items():
        with pytest.raises(Mismatch) as caught:
            check(*call, scale=2)
        caught.value.report.save(f"cases/{name}")
    with pytest.raises(Mismatch) as caught:
        assert_matches(torch.zeros(3), torch.exp, (torch.ones(3),))
    caught.value.report.save("cases/result.toml")
    before = (tmp_path / "cases/module.toml").read_bytes()
    with pytest.raises(FileExistsError):
        caught.value.report.save("cases/module.toml")
    assert (tmp_path / "cases/module.toml").read_bytes() == before

    results = verify(tmp_path)
    found = {own["case"]: [one["output"] for one in own.get("differences", [])] for own in results}
    assert found == {
        "gradient": ["x.grad"],
        "in%20place": ["out"],
        "input": ["x_inf"],
        "module": ["self_weight.grad"],
        "nested": ["result_1_sum"],
        "numpy": ["result"],
        "result": [],
    }, results
    verdicts = {own["case"]: own["verdict"] for own in verify(tmp_path, IS_MENDED="1")}
    assert verdicts.pop("result") == "unsupported" and set(verdicts.values()) <= {"exact", "close"}
