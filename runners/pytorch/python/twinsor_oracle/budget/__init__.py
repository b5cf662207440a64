"""Error budgets: how far from the truth a right backend may land. See docs/budgets.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..program import Json, Program
from .corrections import correct_step
from .formats import FORMATS, Model, same
from .measure import allowance, outputs_of, slack, spreads
from .orders import Selection, selections
from .record import Recorder
from .replay import Kind, Run, Study
from .tape import Jitter, Ref, State


@dataclass
class Judgement:
    """What a golden holds besides PyTorch's outputs."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    orders: dict[str, Json] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)


def or_strict(outputs: dict[str, Tensor], study: Callable[[], Judgement]) -> Judgement:
    """A program that cannot be studied still has a golden, and is judged strictly."""
    try:
        return study()
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        advice = f"has no error budget, so it must be exact unless a tolerance is set: {cause}"
        return Judgement(flags={name: f"`{name}` {advice}" for name in outputs})


def budget_name(output: str, model: str) -> str:
    return f"{output}@budget:{model}".rstrip(":")


def run_corrected(program: Program, _: Jitter) -> dict[str, Tensor]:
    @contextmanager
    def around(step: Json) -> Iterator[None]:
        correct_step(step, program.scope)
        yield

    steps = list(map(dict, program.request["steps"]))
    program.request = {**program.request, "steps": steps}
    return program.run(around)


def judge(
    fresh: Callable[[], Program],
    golden: dict[str, Tensor],
    models: list[str],
    run: Callable[[Program, Jitter], dict[str, Tensor]] = run_corrected,
) -> Judgement:
    """`fresh` makes the program anew, with its inputs as they were. `run` gives its outputs."""
    program, recorder, judgement = fresh(), Recorder(), Judgement()
    with plain_attention(), recorder:
        outputs = run(program, recorder.jitter)
    tape = recorder.tape
    refs = {name: recorder.ref(tensor) for name, tensor in outputs.items()}
    with torch.no_grad(), default_dtype(torch.float64):
        for selection in selections(program):
            if selection.indices in refs:
                room = slack(tape, models, recorder.ref(selection.operand))
                settle(selection, room, refs, judgement)
        inexact = {name: ref for name, ref in refs.items() if ref.state is not State.EXACT}
        truths = outputs_of(Run(Study(tape, Model()), Kind.TRUTH), inexact) if inexact else {}
        truths = {name: truths.get(name, golden[name].double()) for name in refs}
        budgeted = set()
        for model in models:
            for name, spread in spreads(tape, Model.parse(model), refs).items():
                found = allowance(golden[name], truths[name], spread, tape.has_opaque)
                if found.budget is not None:
                    judgement.tensors[budget_name(name, model)] = found.budget
                    budgeted.add(name)
                if found.flag and not model:
                    judgement.flags[name] = f"PyTorch's own `{name}` {found.flag}"
        for name, truth in truths.items():
            format = FORMATS.get(golden[name].dtype)
            is_agreed = same(format.round(truth) if format else truth, golden[name].double()).all()
            if not is_agreed or (
                format and name in budgeted and golden[name].dtype != torch.float64
            ):
                judgement.tensors[f"{name}@truth"] = truth
    return judgement


def settle(selection: Selection, room: Tensor | None, refs: dict[str, Ref], to: Judgement) -> None:
    """Has the results of `selection` judged by their keys, so that they leave `refs`."""
    if room is None and selection.is_stable:
        return
    del refs[selection.indices]
    to.orders[selection.indices] = selection.order
    to.tensors[f"{selection.indices}@keys"] = selection.keys(room)
    if room is None and selection.is_unordered and selection.values in refs:
        del refs[selection.values]
        to.orders[selection.values] = selection.order


@contextmanager
def plain_attention() -> Iterator[None]:
    """Attention as its formula, with halves between the steps, as fused kernels have them too."""
    allow = getattr(torch.backends.cuda, "allow_fp16_bf16_reduction_math_sdp", lambda _: None)
    allow(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        allow(False)


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
