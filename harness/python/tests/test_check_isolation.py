"""A kernel in a process of its own. The cheats among the mutants have crashes and hangs."""

import os
import subprocess
import sys
import threading

import pytest
import torch
from twinsor import Mismatch, check


@torch.library.custom_op("test_isolation::add", mutates_args=())
def add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b


add.register_autograd(lambda _, grad: (grad, None))


def test_a_closure_gets_its_strides_aliases_and_gradients_there(monkeypatch):
    base, scale, ours = torch.randn(6, 6), torch.randn(6), os.getpid()
    x = base.T.requires_grad_()

    def kernel(x, row):
        assert os.getpid() != ours and x.stride() == (1, 6) and not torch.backends.mkldnn.enabled
        assert row.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
        return {"y": torch.ops.aten.tanh(add(x * scale, row).double()).float(), "count": 3}

    def reference(x, row):
        return {"y": (x * scale + row).tanh(), "count": 3}

    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    report = check(kernel, reference, (x, base[1]), isolate=True)
    assert report.compared == ["result.y", "result.count", "x.grad"]


def leaving(x):
    print("last words")
    os._exit(0)


def test_an_exit_is_a_crash_with_what_was_printed():
    with pytest.raises(Mismatch, match="exits with code 0\n  stderr: last words") as caught:
        check(leaving, torch.exp, (torch.randn(4),), isolate=True)
    assert caught.value.report.verdict == "crash"


def test_a_kernel_that_cannot_be_sent_is_no_mismatch():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="can be pickled"):
        check(lambda x: lock and x, torch.clone, (torch.randn(4),), isolate=True)


SCRIPT = """
import torch, twinsor
print("once")
def kernel(x):
    raise KeyError("mine")
twinsor.check(kernel, torch.exp, (torch.randn(4),), isolate=True)
"""


def test_a_script_is_not_run_again(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert ended.stdout == "once\n" and "stderr: once" not in ended.stderr
    assert "twinsor.Mismatch: ERROR kernel\n  the kernel raises KeyError: 'mine'" in ended.stderr
