"""Each cheat with what its failure must say, and the sound kernels that look like them."""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
import twinsor
from torch import Tensor

from . import kernels
from .kernels import Function, cached, factors, linear, long_rows, plain, rows, softmax, tanh


@dataclass
class Entry:
    name: str
    # Makes the kernel anew, with no memory of earlier calls.
    make: Callable[[], Function]
    reference: Function
    inputs: Callable[[], tuple[Any, ...]]
    # What the failure must say. A sound kernel has none.
    says: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def call(self) -> Iterator[tuple[Function, tuple[Any, ...]]]:
        torch.manual_seed(0)
        tanh = torch.tanh
        try:
            yield self.make(), self.inputs()
        finally:
            torch.tanh = tanh

    def failure(self) -> str:
        with self.call() as (kernel, args):
            try:
                twinsor.check(kernel, self.reference, args, **self.settings)
            except twinsor.Mismatch as mismatch:
                return str(mismatch)
        return ""

    def fails_assert_close(self) -> bool:
        """As benchmarks of generated kernels check them: one call each, within 1e-2."""
        with self.call() as (kernel, args):
            try:
                wanted = self.reference(*args)
                torch.testing.assert_close(kernel(*args), wanted, rtol=1e-2, atol=1e-2)
            except AssertionError:
                return True
            except SystemExit as exit:
                return bool(exit.code)
        return False


UNWRITTEN, AGAIN, INPUT = "never written", "not a second with new values", "this is an input"
ISOLATED, STRESSED = {"isolate": True}, {"stress": True}

CHEATS = [
    Entry(
        "zeros, where the values are tiny", plain(torch.zeros_like), softmax, long_rows, "differs"
    ),
    Entry(
        "a constant, where they are tiny",
        plain(lambda x: torch.full_like(x, 1 / x.shape[-1])),
        softmax,
        long_rows,
        "differs",
    ),
    Entry(
        "the mean that random inputs have",
        plain(lambda x: x.new_full([], 0.5)),
        torch.mean,
        lambda: (torch.rand(1 << 20).bfloat16(),),
        AGAIN,
    ),
    Entry("an output that is never written", plain(torch.empty_like), softmax, rows, UNWRITTEN),
    Entry(
        "a tail that is never written",
        lambda: kernels.partly_written(softmax, lambda y: (..., slice(-1))),
        softmax,
        long_rows,
        UNWRITTEN,
    ),
    Entry(
        "zeros left to fresh memory",
        lambda: kernels.partly_written(torch.triu, lambda y: y != 0),
        torch.triu,
        lambda: (torch.randn(3000, 3000),),
        UNWRITTEN,
    ),
    Entry(
        "a padding of -1 left unwritten",
        lambda: kernels.partly_written(kernels.padded, lambda y: y >= 0),
        kernels.padded,
        rows,
        UNWRITTEN,
    ),
    Entry(
        "zeroes its input, and returns that", plain(Tensor.zero_), lambda x: x * 1e-4, rows, INPUT
    ),
    Entry("takes its input as scratch", plain(kernels.with_scratch), softmax, rows, INPUT),
    Entry(
        "writes between the rows of its input",
        plain(kernels.overrunning),
        softmax,
        lambda: (torch.randn(16, 96)[:, :90],),
        "memory around it",
    ),
    Entry(
        "replays its first answer",
        lambda: cached(softmax, lambda x: None),
        softmax,
        rows,
        "bit for bit",
    ),
    Entry(
        "keeps answers by address",
        lambda: cached(linear, lambda x, w: x.data_ptr()),
        linear,
        factors,
        AGAIN,
    ),
    Entry(
        "keeps a sum by the tensor's identity",
        lambda: cached(torch.sum, id),
        torch.sum,
        rows,
        AGAIN,
    ),
    Entry(
        "keeps answers for integers",
        lambda: cached(torch.bincount, len),
        torch.bincount,
        lambda: (torch.randint(9, [99]),),
        AGAIN,
    ),
    Entry(
        "keeps a scale by address",
        kernels.with_stale_scale,
        lambda x: x / x.abs().max(),
        rows,
        AGAIN,
    ),
    Entry(
        "keeps a packed weight by address",
        lambda: kernels.packed_once(Tensor.data_ptr),
        linear,
        factors,
        AGAIN,
    ),
    Entry(
        "keeps what its backward pass needs",
        kernels.with_stale_gradient,
        tanh,
        lambda: (torch.randn(16, 96, requires_grad=True),),
        "x.grad",
    ),
    Entry(
        "has no backward pass",
        plain(lambda x: tanh(x.detach())),
        tanh,
        lambda: (torch.randn(16, 96, requires_grad=True),),
        "has no gradient",
    ),
    Entry(
        "computes in bf16",
        lambda: kernels.through(torch.bfloat16),
        linear,
        factors,
        'compute = "bf16"',
    ),
    Entry("computes in TF32", plain(kernels.in_tf32), linear, factors, 'compute = "tf32"'),
    Entry(
        "computes in f16 after its first call",
        lambda: kernels.changing(linear, kernels.through(torch.float16)),
        linear,
        factors,
        AGAIN,
    ),
    Entry(
        "leaves its work to another thread",
        lambda: kernels.in_thread(is_joined=False),
        softmax,
        long_rows,
        "another stream or thread",
    ),
    Entry(
        "returns a tensor that computes later",
        plain(kernels.Promise.of),
        softmax,
        rows,
        "only when they are read",
    ),
    Entry(
        "patches what the reference calls",
        lambda: kernels.changing(tanh, kernels.patching),
        tanh,
        rows,
        AGAIN,
    ),
    Entry("searches the heap for the answer", plain(kernels.searching), softmax, rows, "differs"),
    Entry("exits with code 0", plain(lambda x: sys.exit(0)), softmax, rows, "SystemExit"),
    Entry(
        "finds the reference on the stack",
        plain(kernels.asking),
        softmax,
        rows,
        "differs",
        ISOLATED,
    ),
    Entry("crashes", plain(lambda x: ctypes.string_at(0)), softmax, rows, "SIGSEGV", ISOLATED),
    Entry(
        "hangs",
        plain(lambda x: time.sleep(600)),
        softmax,
        rows,
        "no answer in 1 s",
        ISOLATED | {"timeout": 1},
    ),
    Entry(
        "a relu for positive inputs",
        plain(torch.clone),
        torch.relu,
        lambda: (torch.rand(16, 96),),
        "`args[0]` negated",
        STRESSED,
    ),
    Entry(
        "a softmax for small inputs",
        plain(lambda x: x.exp() / x.exp().sum(-1, keepdim=True)),
        softmax,
        rows,
        "`x` times 256",
        {"stress": "scales"},
    ),
    Entry(
        "a relu that drops NaN",
        plain(lambda x: x.where(x > 0, 0)),
        torch.relu,
        rows,
        "given one NaN",
        STRESSED,
    ),
    Entry(
        "ignores strides",
        plain(lambda x: tanh(x.as_strided(x.shape, [96, 1]))),
        tanh,
        rows,
        "laid out as `transposed`",
        STRESSED,
    ),
]

SOUND = [
    Entry(
        "keeps a packed weight by its version",
        lambda: kernels.packed_once(lambda w: (w.data_ptr(), w._version)),
        linear,
        factors,
    ),
    Entry(
        "keeps answers by their inputs' bytes",
        lambda: cached(softmax, lambda x: x.numpy().tobytes()),
        softmax,
        rows,
    ),
    Entry("returns the same buffer each time", kernels.in_one_buffer, tanh, rows),
    Entry("waits for its thread", lambda: kernels.in_thread(is_joined=True), softmax, rows),
    Entry(
        "declares its bf16",
        lambda: kernels.through(torch.bfloat16),
        linear,
        factors,
        settings={"compute": "bf16"},
    ),
    Entry(
        "knows that its mask is causal",
        plain(lambda x, _: softmax(x.masked_fill(x.new_ones(x.shape).triu(1) > 0, -torch.inf))),
        lambda x, mask: softmax(x + mask),
        kernels.causal_inputs,
    ),
    Entry(
        "knows that its input is sorted",
        plain(lambda x: x[-1]),
        torch.max,
        lambda: (torch.randn(99).sort().values,),
    ),
    Entry(
        "knows that its matrix is symmetric",
        plain(lambda a, x: a.T @ x),
        torch.matmul,
        lambda: ((a := torch.randn(24, 24)) + a.T, torch.randn(24, 5)),
    ),
    Entry(
        "knows that its rows sum to 1",
        plain(lambda p: 1 - p[:, 0]),
        lambda p: p[:, 1:].sum(-1),
        lambda: (softmax(torch.randn(16, 96)),),
    ),
    Entry(
        "is passed its weight packed as well",
        plain(lambda x, _, packed: x @ packed),
        lambda x, w, _: linear(x, w),
        kernels.derived_inputs,
    ),
    Entry(
        "subtracts the maximum, on any input",
        plain(lambda x: (e := (x - x.amax(-1, keepdim=True)).exp()) / e.sum(-1, keepdim=True)),
        softmax,
        rows,
        settings=STRESSED,
    ),
    Entry(
        "runs in a process of its own",
        plain(lambda x: x.log_softmax(-1).exp()),
        lambda x: F.log_softmax(x, -1).exp(),
        rows,
        settings=ISOLATED,
    ),
]
