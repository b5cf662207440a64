"""The golden of a program that draws.

Draws are numbered through all the laws in turn. Runs with chosen values spell out, bit by bit, the
number of the draw that each element shows, and further runs confirm that it shows no more.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor

from ..budget.criteria import Criteria
from ..budget.study import Outputs, study
from ..codec import Unsupported
from ..dtypes import DTYPE_NAMES
from ..program import Program
from ..protocol import Role
from .laws import BERNOULLI, Law
from .mode import Choice, Drawing, Hold, Trail

# An element that hangs on two Bernoulli draws passes a trial three times in four. Small programs
# have few such elements, and get more trials.
TRIALS, MOST_TRIALS, ELEMENTS = 2, 48, 1 << 12

Fresh = Callable[[bool], Program]


def random_golden(fresh: Fresh, arithmetics: list[str]) -> tuple[Outputs, Criteria]:
    """`fresh` sets the program up, for the tape or not."""
    drawing = Drawing()
    outputs, laws = run(fresh(False), drawing), drawing.laws
    trails = {name: trail for name, x in outputs.items() if (trail := drawing.trail_of(x))}
    for name, trail in trails.items():
        if trail.hold is Hold.MIXED:
            raise refusal(name, trail)
    numbers = find_draws(fresh, laws, trails)

    def on_tape(choose: Choice, names: dict[str, str]) -> tuple[Outputs, Criteria]:
        def renamed(program: Program) -> Outputs:
            found = run(program, Drawing(choose))
            return {new: found[old] for old, new in names.items()}

        def start(_: object) -> Callable[[], Outputs]:
            program = fresh(True)
            return lambda: renamed(program)

        golden = renamed(fresh(False))
        return golden, study(start, golden, arithmetics, has_limits=False)

    outputs, criteria = on_tape(lambda *_: None, {name: name for name in outputs})
    sides = is_bernoulli(laws)
    two_sided = [name for name, own in numbers.items() if sides[own[own >= 0]].any()]
    if two_sided:
        others, more = on_tape(flip, {name: Role.FLIPPED.of(name) for name in two_sided})
        criteria.tensors.update({**others, **more.tensors})
    criteria.tensors.update({Role.DRAWS.of(name): own.int() for name, own in numbers.items()})
    for at, law in enumerate(laws):
        criteria.tensors.update({f"{at}.{key}": x for key, x in zip("ab", law.parameters)})
        if law.family == BERNOULLI:
            criteria.tensors[f"{at}.sample"] = law.sample != 0
        form = {"shape": list(law.sample.shape), "dtype": DTYPE_NAMES[law.sample.dtype]}
        criteria.laws.append({"op": law.op, "family": law.family, "slack": law.slack, **form})
    return outputs, criteria


def run(program: Program, drawing: Drawing) -> Outputs:
    with drawing:
        outputs = program.run()
    return {name: x.detach() for name, x in outputs.items()}


def flip(_: int, law: Law) -> Tensor | None:
    return law.sample == 0 if law.family == BERNOULLI else None


def is_bernoulli(laws: list[Law]) -> Tensor:
    """For each draw."""
    each = [torch.full([law.sample.numel()], law.family == BERNOULLI) for law in laws]
    return torch.cat([*each, torch.tensor([False])])


def refusal(name: str, trail: Trail) -> Unsupported:
    how = f"through `{trail.mixer}`" if trail.mixer else "in a way that hides them"
    return Unsupported(
        f"`{name}` depends on the random numbers of `{trail.source}` {how}, so no runner can "
        "repeat it; leave it out of `outputs` or `grad`, or make the numbers an input"
    )


def is_same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def find_draws(fresh: Fresh, laws: list[Law], trails: dict[str, Trail]) -> dict[str, Tensor]:
    """For each element of the outputs that show draws, the number of its draw, or -1."""
    starts = [0, *accumulate(law.sample.numel() for law in laws)]
    count, sides = starts[-1], is_bernoulli(laws)

    def given(values: Tensor) -> Outputs:
        drawing = Drawing(lambda at, law: values[starts[at] : starts[at + 1]].view_as(law.sample))
        outputs = run(fresh(False), drawing)
        return {name: outputs[name] for name in trails}

    lows, highs = given(torch.zeros(count)), given(torch.ones(count))
    numbers = {name: torch.zeros(x.shape, dtype=torch.int64) for name, x in lows.items()}
    for bit in range((count - 1).bit_length()):
        for name, x in given(torch.arange(count) >> bit & 1).items():
            numbers[name] |= is_same(x, highs[name]).long() << bit
    for name, own in numbers.items():
        own.clamp_(max=count).masked_fill_(is_same(lows[name], highs[name]), -1)

    generator = torch.Generator().manual_seed(0)
    for trial in range(min(TRIALS + ELEMENTS // max(count, 1), MOST_TRIALS)):

        def tossed(_: int, law: Law) -> Tensor | None:
            coins = torch.randint(2, law.sample.shape, generator=generator)
            law.sample = coins if law.family == BERNOULLI else law.sample
            return coins if law.family == BERNOULLI else None

        drawing = Drawing(tossed, seed=1 + trial)
        outputs = run(fresh(False), drawing)
        samples = [law.sample.flatten().double() for law in drawing.laws]
        values = torch.cat([*samples, torch.full([1], torch.nan, dtype=torch.float64)])
        for name, own in numbers.items():
            x, is_high = outputs[name], (own >= 0) & (values[own] == 1)
            is_side = is_same(x, torch.where(is_high, highs[name], lows[name]))
            is_draw = is_same(x.real.double(), values[own]) & (not x.is_complex())
            if not torch.where((own < 0) | sides[own], is_side, is_draw).all():
                raise refusal(name, trails[name])
    return {name: own for name, own in numbers.items() if (own >= 0).any()}
