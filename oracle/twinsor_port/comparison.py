"""From a model and a port's dumps to what each dump should be, and how far off it may be."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from twinsor_oracle.dtypes import F32, F64, FORMATS, Format

from .graph import Graph
from .limits import Limits, limits
from .noise import Noise, angles
from .ops import ATTENTION, PRODUCTS
from .pairing import Pairing
from .pairs import Dump, Pair, in_order
from .precision import ROW, Precision, Scheme, coarsest, half_of, name_of
from .review import Review
from .walk import Walk, relative_error
from .weights import Stored, Weights

# What a port that fails nearly everywhere is tried as, for a hint.
USUAL = ("f16", "bf16", "int8", "int8,act-int8", "int4:32")
# A precision explains errors only if they use this much of what it allows.
LEAST_SHARE = 0.1
# Any few numbers may be halves by chance.
LEAST_FOR_DTYPE = 4


class Expected(NamedTuple):
    pair: Pair
    current: Tensor
    value: Tensor
    limits: Limits
    # Of the limit that it uses most.
    share: float
    # The relative error of a replay.
    usual: float

    @property
    def fails(self) -> bool:
        return self.share > 1

    @property
    def local(self) -> float:
        return relative_error(self.current, self.value)


class Comparison:
    def __init__(self, graph: Graph, declared: list[str], weights: Mapping[str, Stored]) -> None:
        self.graph, self.declared = graph, declared
        for name, x in graph.inputs.items():
            graph.note(name, x)
        for name, value, _ in Walk(graph).results():
            graph.note(name, value)
        self.notes: list[str] = []
        self.strays: list[Pair] = []
        self.inputs: dict[str, str] = {}
        self.accumulated: dict[Pair, float] = {}

        # A model of halves has steps in f32 too, which a port need not have.
        stored = [x for x in graph.inputs.values() if x.dtype in FORMATS and x.dtype.itemsize > 1]
        largest = max(stored, key=Tensor.numel, default=torch.zeros(()))
        self.precision = Precision(FORMATS[largest.dtype])
        for word in declared:
            self.precision = self.precision.declaring(word)
        self.weights = Weights(graph, weights) if weights else None
        used = self.weights.used() if self.weights else {}
        self.given = {
            key: [*(one.values for one in own), graph.inputs[key]] for key, own in used.items()
        }
        self.walk = Walk(graph, {key: own[0] for key, own in self.given.items()})
        if self.weights and self.weights.bits < 10 and not self.precision.weights:
            # For any that it lacks, or has in a form that is not understood.
            self.precision = replace(self.precision, weights=Scheme(int(self.weights.bits), ROW))
        if self.weights and self.weights.bits < 10 and not self.precision.is_ggml:
            self.notes.append(f"its weights have the errors of about {self.weights.bits} bits")

    def pair(self, dumps: list[Dump]) -> list[Pair]:
        pairing = Pairing(self.walk, dumps)
        pairs = pairing.run()
        self.inputs = pairing.inputs
        return pairs

    def judge(self, pairs: list[Pair]) -> list[Expected]:
        pairs = in_order(self.graph, pairs)
        formats = self.survey(pairs)
        finest = max(formats, key=lambda own: own.digits, default=F64)
        self.take_format(finest)
        found = self.expected(pairs, self.precision)
        if (half := coarsest(finest, *formats)) is not finest and self.is_general(found):
            # Some dumps are halves and some are not, as under autocast.
            self.take_format(half)
            found = self.expected(pairs, self.precision)
        failing = {one.pair for one in found if one.fails}
        if not failing:
            return found
        is_changed = False
        if any(pair.by != "map" for pair in pairs):
            review = Review(self.walk, pairs, failing)
            is_changed, pairs, self.strays = review.run(), review.pairs, review.strays
            self.survey([pair for pair in pairs if pair not in self.accumulated])
        rounds_angles = self.fit_angles(pairs)
        found = self.expected(pairs, self.precision) if is_changed or rounds_angles else found
        if rounds_angles and self.is_general(found):
            # It rounds them in some other way than those that were tried.
            self.precision = replace(self.precision, rounds_angles=True)
            found = self.expected(pairs, self.precision)
        return found

    def take_format(self, format: Format) -> None:
        if format.digits < self.precision.steps.digits:
            self.precision = self.precision.at_most(format)
            self.notes = [own for own in self.notes if not own.startswith("judged")]
            self.notes.append(f"judged as {name_of(format)}, since that is what its dumps hold")

    def survey(self, pairs: list[Pair]) -> list[Format]:
        """Notes the errors beside the model's own run, and gives the formats that dumps show."""
        wanted, formats = by_result(pairs), []
        until = max(map(self.graph.position, wanted), default=-1)
        for name, value, _ in Walk(self.graph).results(until=until):
            for pair in wanted.get(name, ()):
                expected, dump = pair.layout.part(value), pair.dump.values
                self.accumulated[pair] = relative_error(
                    pair.current(self.graph, expected), expected
                )
                if not dump.is_floating_point() or not expected.is_floating_point():
                    continue
                own = F64 if dump.dtype == torch.float64 and not F32.holds(dump).all() else F32
                # Whole numbers, and the rows of a table of halves, are halves in any port.
                is_telling = not half_of(expected) and pair.dump.cut is None
                is_telling &= dump.dtype.itemsize > 1
                if half := half_of(dump):
                    varied = len(dump.reshape(-1)[:4096].float().nan_to_num(0).unique())
                    is_telling &= varied >= LEAST_FOR_DTYPE or dump.dtype.itemsize == 2
                if is_telling:
                    formats.append(FORMATS[dump.dtype] if dump.dtype.itemsize == 2 else half or own)
        return formats

    def expected(self, pairs: list[Pair], precision: Precision) -> list[Expected]:
        noise, wanted, found = Noise(self.graph, precision, self.given), by_result(pairs), []
        until = max(map(self.graph.position, wanted), default=-1)
        for name, whole, replays in self.walk.results(pairs, noise, until):
            for pair in wanted.get(name, ()):
                value = pair.layout.part(whole)
                current = pair.current(self.graph, value)
                others = [noise.saved(pair, pair.layout.part(own)) for own in replays]
                if value.is_complex():
                    current, value, *others = map(as_parts, (current, value, *others))
                own = limits(value, others, noise.format_of(name))
                share = own.share(current.double(), value.double())
                usual = relative_error(others[0], value)
                found.append(Expected(pair, current, value, own, share, usual))
        return found

    def is_general(self, found: list[Expected]) -> bool:
        """Whether most of the dumps with a product behind them fail."""
        dumped = {one.pair.result for one in found}
        fails = [
            one.fails
            for one in found
            if any(
                step.op in PRODUCTS or step.op == ATTENTION
                for step in self.graph.behind([one.pair.result], dumped)
            )
        ]
        return 2 * sum(fails) > len(fails)

    def fit_angles(self, pairs: list[Pair]) -> bool:
        """Most ports in a half keep the angles of RoPE in f32. One that rounds them, as PyTorch's
        `model.to(dtype)` does to their frequencies, errs far more, and has that error allowed."""
        graph, dtype, steps = self.graph, self.precision.steps.dtype, angles(self.graph)
        if not steps or not dtype or not self.precision.steps.is_narrow:
            return False
        stored = [name for step in steps for name in step.reads if name in graph.inputs]
        stored = [name for name in stored if graph.dtypes[name].is_floating_point]
        made = [name for step in steps for name in step.results]
        last = [name for step in graph.steps if step.op in ("sin", "cos") for name in step.reads]
        frequencies = [name for name in made if len(graph.shapes[name]) == 1]

        def misfit(names: list[str]) -> tuple[float, Walk]:
            walk = Walk(graph, self.walk.inputs, dict.fromkeys(names, dtype))
            errors = [own for own in walk.errors(pairs, pairs) if 0 < own < math.inf]
            return sum(map(math.log, errors)) / max(len(errors), 1), walk

        plain = misfit([])[0]
        choices = [stored + frequencies[-1:], last, stored + made]
        best, walk = min(map(misfit, choices), key=lambda both: both[0])
        if best > plain - 0.005:
            return False
        self.walk = walk
        self.notes.append(
            f"it rounds the angles of its sines and cosines to {name_of(self.precision.steps)}"
        )
        return True

    def hints(self, found: list[Expected]) -> Iterator[tuple[str, list[Expected]]]:
        """A precision that was not declared and that explains most failures, with its results."""
        if not self.is_general(found):
            return
        pairs = [one.pair for one in found]
        failing = [one.pair for one in found if one.fails][:5]
        first = pairs[: pairs.index(failing[-1]) + 1]
        for words in USUAL:
            precision = self.precision
            for word in words.split(","):
                precision = precision.declaring(word)
            if precision == self.precision or (self.weights and "int4" in words):
                continue
            shares = [one.share for one in self.expected(first, precision) if one.pair in failing]
            if LEAST_SHARE < sorted(shares)[(len(shares) - 1) // 2] <= 1:
                others = self.expected(pairs, precision)
                if not self.is_general(others):
                    yield words, others
                    # Their errors are of one size, so the dumps cannot tell which it is.
                    if words != "bf16":
                        return


def by_result(pairs: list[Pair]) -> dict[str, list[Pair]]:
    found = defaultdict(list)
    for pair in pairs:
        found[pair.result].append(pair)
    return dict(found)


def as_parts(x: Tensor) -> Tensor:
    return torch.view_as_real(x.to(torch.complex128))
