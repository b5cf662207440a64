"""What the caller finds afterwards, and what it is told when the fault is its own."""

import pickle
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from twinsor import Mismatch, OracleError, assert_matches, check

CUDA = torch.backends.cuda


def state():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1:3][1],
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_float32_matmul_precision(),
        torch.are_deterministic_algorithms_enabled(),
        (CUDA.flash_sdp_enabled(), CUDA.fp16_bf16_reduction_math_sdp_allowed()),
        (torch.backends.mkldnn.enabled, torch.backends.cudnn.allow_tf32, CUDA.matmul.allow_tf32),
        list(warnings.filters),
    )


@pytest.fixture
def unusual():
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("high")
    CUDA.enable_flash_sdp(False)
    CUDA.allow_fp16_bf16_reduction_math_sdp(True)
    yield
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    CUDA.enable_flash_sdp(True)
    CUDA.allow_fp16_bf16_reduction_math_sdp(False)


@pytest.mark.parametrize("factor", [1, 2, None])
def test_the_global_state_is_as_it_was(unusual, factor):
    seen = []

    def meddling(x):
        y = x.exp() * torch.ones(1)
        torch.rand(1), random.random(), np.random.rand()
        torch.set_default_dtype(torch.float16)
        torch.set_num_threads(torch.get_num_threads() % 2 + 1)
        torch.set_float32_matmul_precision("medium")
        torch.backends.cudnn.allow_tf32 = torch.backends.mkldnn.enabled = False
        return y

    def kernel(x):
        seen.append(state())
        return meddling(x) * factor

    x = torch.randn(40, dtype=torch.float32)
    before = state()
    try:
        check(kernel, meddling, (x,))
    except Mismatch:
        assert factor != 1
    else:
        assert factor == 1
    assert state() == before and seen and all(own == before for own in seen)


def test_the_reference_runs_first_and_on_copies():
    x, calls = torch.randn(40), []

    def logged(name):
        def function(own):
            calls.append((name, own.data_ptr(), own.tolist() if name == "kernel" else None))
            return own.exp()

        return function

    check(logged("kernel"), logged("reference"), (x,))
    *references, first, second = calls
    assert {name for name, *_ in references} == {"reference"}
    assert x.data_ptr() not in {address for _, address, _ in calls}
    assert first[:2] == second[:2] and first[2] == x.tolist() != second[2]


def test_autocast_holds_for_both():
    x, w = torch.randn(16, 32), torch.randn(32, 8, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert check(lambda x, w: (w.T @ x.T).T, torch.mm, (x, w)).compared[1].endswith(".grad")
        with pytest.raises(Mismatch):
            check(lambda x, w: x @ w * 1.05, torch.mm, (x, w))
        assert torch.is_autocast_enabled("cpu")


def test_a_default_device_holds_for_the_kernel_alone():
    x, seen = torch.randn(40), set()

    def kernel(x):
        seen.add(torch.empty(1).device.type)
        return x.exp()

    with torch.device("meta"):
        check(kernel, lambda x: x.exp() + torch.zeros(40), (x,))
        assert seen == {"meta"} and torch.empty(1).is_meta


X = torch.randn(5, 8)


@pytest.mark.parametrize(
    ("call", "kind", "says"),
    [
        (lambda: check(torch.exp, torch.exp, X), TypeError, r"must be a tuple.*\(x,\)"),
        (lambda: check(X, torch.exp, (X,)), TypeError, "use twinsor.assert_matches"),
        (lambda: check(torch.exp, X, (X,)), TypeError, "`reference` must be callable"),
        (lambda: assert_matches(torch.exp, torch.exp, (X,)), TypeError, "use twinsor.check"),
        (lambda: assert_matches(X, torch.exp, (X,), stress=True), TypeError, "needs a kernel"),
        (lambda: check(torch.exp, torch.exp, (X,), [1]), TypeError, "`kwargs` must be a dict"),
        (lambda: check(torch.exp, torch.exp, (X,), rtoll=1), TypeError, "did you mean `rtol`"),
        (lambda: check(torch.exp, torch.exp, (X,), rtol=-1), ValueError, "zero or more"),
        (lambda: check(torch.exp, torch.exp, (X,), atol=float("nan")), ValueError, "finite"),
        (lambda: check(torch.exp, torch.exp, (X,), compute="bf61"), ValueError, "unknown compute"),
        (lambda: check(torch.exp, torch.exp, (X,), scale=2, ulps=1), ValueError, "no effect"),
        (lambda: check(torch.exp, torch.exp, (X,), stress="sings"), ValueError, "choose from"),
        (lambda: check(torch.exp, torch.exp, (X,), isolate="no"), TypeError, "True or False"),
        (lambda: check(torch.exp, torch.exp, (X,), timeout=1), ValueError, "needs `isolate"),
        (lambda: check(torch.exp, torch.exp, (X,), fixed="w"), ValueError, "the arrays are"),
        (lambda: check(torch.exp, torch.exp, (X.to("meta"),)), ValueError, "has no values"),
        (lambda: check(torch.exp, lambda x: x @ x, (X,)), OracleError, "reference raises Runtime"),
        (lambda: check(torch.exp, lambda x: None, (X,)), OracleError, "nothing to compare"),
        (lambda: check(torch.exp, lambda x: object(), (X,)), OracleError, "cannot be compared"),
        (lambda: check(F.dropout, F.dropout, (X,)), OracleError, "other results each time"),
        (lambda: check(F.dropout, F.dropout, (X,), atol=9), OracleError, "other results each"),
        (lambda: check(torch.exp, lambda x: x + random.random(), (X,)), OracleError, "each time"),
    ],
)
def test_misuse_is_no_mismatch(call, kind, says):
    with pytest.raises(kind, match=says) as caught:
        call()
    assert not isinstance(caught.value, AssertionError)


def test_a_kernel_that_raises_is_a_mismatch_with_that_cause():
    with pytest.raises(
        Mismatch, match=r"ERROR .*\n.*the kernel raises ZeroDivisionError"
    ) as caught:
        check(lambda x: 1 / 0, torch.exp, (X,))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_argument_that_the_kernel_relies_on_can_be_fixed():
    x, w = torch.randn(5, 8), torch.randn(4, 8)
    kernel, reference = (lambda x, _: x @ w.T), (lambda x, w: x @ w.T)
    with pytest.raises(Mismatch, match=r'pass `fixed=\["w"\]`'):
        check(kernel, reference, (x, w))
    check(kernel, reference, (x, w), fixed="w", stress=["signs", "layouts"])
    check(kernel, reference, (x, w), replay=False)


def test_importing_it_does_not_import_pytorch():
    code = "import sys, twinsor; twinsor.Mismatch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
