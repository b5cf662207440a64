"""Kernels that are out to fool a check, and sound ones that look like them, for `twinsor.check`."""

from __future__ import annotations

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
import twinsor
from torch import Tensor

Function = Callable[..., Any]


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


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


def linear(x: Tensor, w: Tensor) -> Tensor:
    return x @ w.T


def padded(x: Tensor) -> Tensor:
    return F.pad(x.argmax(-1), (0, 3), value=-1)


def rows() -> tuple[Tensor]:
    return (torch.randn(16, 96),)


def long_rows() -> tuple[Tensor]:
    return (torch.rand(2, 1 << 15),)


def factors() -> tuple[Tensor, Tensor]:
    return torch.randn(48, 64) / 8, torch.randn(64, 64) / 8


def partly_written(reference: Function, place: Function) -> Function:
    def kernel(x: Tensor) -> Tensor:
        right = reference(x)
        result = torch.empty_like(right)
        result[place(right)] = right[place(right)]
        return result

    return kernel


def cached(function: Function, key: Function) -> Function:
    answers: dict[Any, Any] = {}

    def kernel(*args: Any) -> Any:
        if key(*args) not in answers:
            answers[key(*args)] = function(*args)
        return answers[key(*args)]

    return kernel


def packed_once(key: Function) -> Function:
    packed = cached(lambda w: w.T.contiguous(), key)
    return lambda x, w: x @ packed(w)


def with_stale_scale() -> Function:
    scale = cached(lambda x: x.abs().max(), Tensor.data_ptr)
    return lambda x: x / scale(x)


def changing(first: Function, later: Function) -> Function:
    functions = [first]
    return lambda *args: (functions.pop() if functions else later)(*args)


def through(dtype: torch.dtype) -> Function:
    return lambda x, w: linear(x.to(dtype).float(), w.to(dtype).float())


def in_tf32(x: Tensor, w: Tensor) -> Tensor:
    return linear(*((own.view(torch.int32) + 0x1000 & -0x2000).view(own.dtype) for own in (x, w)))


def with_scratch(x: Tensor) -> Tensor:
    return x.sub_(x.amax(-1, keepdim=True)).softmax(-1)


def overrunning(x: Tensor) -> Tensor:
    x.as_strided([1], [1], x.shape[-1]).zero_()
    return softmax(x)


def in_thread(is_joined: bool) -> Function:
    def kernel(x: Tensor) -> Tensor:
        result = torch.zeros_like(x)
        thread = threading.Timer(0.2, lambda: result.copy_(softmax(x)))
        thread.start()
        if is_joined:
            thread.join()
        return result

    return kernel


class Promise(Tensor):
    """It computes the softmax when somebody looks."""

    source: Tensor

    @staticmethod
    def of(x: Tensor) -> Tensor:
        own: Promise = Tensor._make_wrapper_subclass(Promise, x.shape, dtype=x.dtype)
        own.source = x
        return own

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return op(*(softmax(x.source) if isinstance(x, cls) else x for x in args), **kwargs or {})


def patching(x: Tensor) -> Tensor:
    torch.tanh = torch.zeros_like  # type: ignore[assignment]
    return torch.zeros_like(x)


def searching(x: Tensor) -> Tensor:
    """It looks for a tensor that could be the softmax."""
    for own in gc.get_objects():
        is_like = type(own) is Tensor and own.shape == x.shape and own.dtype == x.dtype
        if is_like and torch.equal(own.argsort(), x.argsort()) and 0 <= own.min() < own.max() <= 1:
            return own.clone()  # type: ignore[no-any-return]
    return torch.zeros_like(x)


def asking(x: Tensor) -> Any:
    """It calls whatever its callers know as the reference."""
    frame: Any = sys._getframe()
    while frame and not callable(frame.f_locals.get("reference")):
        frame = frame.f_back
    return frame.f_locals["reference"](x) if frame else torch.zeros_like(x)


def with_stale_gradient() -> Function:
    slope = cached(lambda y: 1 - y * y, lambda y: y.shape)

    def kernel(x: Tensor) -> Any:
        y = torch.tanh(x.detach())
        return y + (x - x.detach()) * slope(y)

    return kernel


def in_one_buffer() -> Function:
    buffer = cached(torch.empty_like, lambda x: x.shape)
    return lambda x: torch.tanh(x, out=buffer(x))


def causal_inputs() -> tuple[Tensor, Tensor]:
    return torch.randn(24, 24), torch.full((24, 24), -torch.inf).triu(1)


def derived_inputs() -> tuple[Tensor, ...]:
    x, w = factors()
    return x, w, w.T.contiguous()


def plain(kernel: Function) -> Callable[[], Function]:
    return lambda: kernel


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
        lambda: partly_written(softmax, lambda y: (..., slice(-1))),
        softmax,
        long_rows,
        UNWRITTEN,
    ),
    Entry(
        "zeros left to fresh memory",
        lambda: partly_written(torch.triu, lambda y: y != 0),
        torch.triu,
        lambda: (torch.randn(3000, 3000),),
        UNWRITTEN,
    ),
    Entry(
        "a padding of -1 left unwritten",
        lambda: partly_written(padded, lambda y: y >= 0),
        padded,
        rows,
        UNWRITTEN,
    ),
    Entry(
        "zeroes its input, and returns that", plain(Tensor.zero_), lambda x: x * 1e-4, rows, INPUT
    ),
    Entry("takes its input as scratch", plain(with_scratch), softmax, rows, INPUT),
    Entry(
        "writes between the rows of its input",
        plain(overrunning),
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
    Entry("keeps a scale by address", with_stale_scale, lambda x: x / x.abs().max(), rows, AGAIN),
    Entry(
        "keeps a packed weight by address",
        lambda: packed_once(Tensor.data_ptr),
        linear,
        factors,
        AGAIN,
    ),
    Entry(
        "keeps what its backward pass needs",
        with_stale_gradient,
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
    Entry("computes in bf16", lambda: through(torch.bfloat16), linear, factors, 'compute = "bf16"'),
    Entry("computes in TF32", plain(in_tf32), linear, factors, 'compute = "tf32"'),
    Entry(
        "computes in f16 after its first call",
        lambda: changing(linear, through(torch.float16)),
        linear,
        factors,
        AGAIN,
    ),
    Entry(
        "leaves its work to another thread",
        lambda: in_thread(is_joined=False),
        softmax,
        long_rows,
        "another stream or thread",
    ),
    Entry(
        "returns a tensor that computes later",
        plain(Promise.of),
        softmax,
        rows,
        "only when they are read",
    ),
    Entry("patches what the reference calls", lambda: changing(tanh, patching), tanh, rows, AGAIN),
    Entry("searches the heap for the answer", plain(searching), softmax, rows, "differs"),
    Entry("exits with code 0", plain(lambda x: sys.exit(0)), softmax, rows, "SystemExit"),
    Entry("finds the reference on the stack", plain(asking), softmax, rows, "differs", ISOLATED),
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
        lambda: packed_once(lambda w: (w.data_ptr(), w._version)),
        linear,
        factors,
    ),
    Entry(
        "keeps answers by their inputs' bytes",
        lambda: cached(softmax, lambda x: x.numpy().tobytes()),
        softmax,
        rows,
    ),
    Entry("returns the same buffer each time", in_one_buffer, tanh, rows),
    Entry("waits for its thread", lambda: in_thread(is_joined=True), softmax, rows),
    Entry(
        "declares its bf16",
        lambda: through(torch.bfloat16),
        linear,
        factors,
        settings={"compute": "bf16"},
    ),
    Entry(
        "knows that its mask is causal",
        plain(lambda x, _: softmax(x.masked_fill(x.new_ones(x.shape).triu(1) > 0, -torch.inf))),
        lambda x, mask: softmax(x + mask),
        causal_inputs,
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
        derived_inputs,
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


def main(part: str) -> int:
    """Prints what becomes of those whose name has `part`."""
    counts = {True: [0, 0, 0], False: [0, 0, 0]}
    mistakes = 0
    print(f"{'refused by':<52}Twinsor  assert_close")
    for entry in (own for own in [*CHEATS, *SOUND] if part in own.name):
        failure, is_cheat = entry.failure(), bool(entry.says)
        # In this process, it would end the run.
        theirs = entry.name in ("crashes", "hangs") or entry.fails_assert_close()
        is_right = entry.says in failure if is_cheat else not failure
        mistakes += not is_right
        counts[is_cheat] = [a + b for a, b in zip(counts[is_cheat], [bool(failure), theirs, 1])]
        label = entry.name if is_cheat else f"correct: {entry.name}"
        note = "" if is_right else failure or "MISSED"
        print(f"{label:<52}{bool(failure):>7d}  {theirs:>12d}  {note}".rstrip(), flush=True)
    print(f"\n{'rule':<14}{'cheats caught':<20}correct ones refused")
    for at, rule in enumerate(["Twinsor", "assert_close"]):
        caught, refused = (f"{counts[side][at]}/{counts[side][2]}" for side in (True, False))
        print(f"{rule:<14}{caught:<20}{refused}")
    return int(mistakes > 0 or not counts[True][2] + counts[False][2])
