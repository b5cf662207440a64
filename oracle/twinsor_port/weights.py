"""A port's own weights: which of the model's each is, and whether it was converted faithfully."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from torch import Tensor
from twinsor_oracle.dtypes import BF16

from .graph import Graph, count
from .layouts import Layout, weight_layouts
from .likeness import Samples, features, sample
from .ops import PRODUCTS
from .patterns import masked, predictions
from .precision import E4M3

# Distances, as `likeness` has them: of a weight of 2 bits, and of one that is only like another.
FAITHFUL, ALIKE = 0.5, 0.9
# How many times its type's rms error a weight's may be, and one of its rows'.
WHOLE, ROW = 1.6, 3.5


class Stored(NamedTuple):
    values: Tensor
    # As its file names it, such as `f16`, `i8` or `Q4_K`.
    type: str


@dataclass
class Match:
    name: str
    key: str
    # In the model's shape.
    values: Tensor
    type: str
    # Whether its name leaves no doubt of which weight it is.
    is_certain: bool
    # Whether it has the model's own name for that.
    is_named: bool
    # How it is wrong, if it is.
    fault: str = ""


class Weights:
    def __init__(self, graph: Graph, tensors: Mapping[str, Stored]) -> None:
        self.graph = graph
        floats = {name: x for name, x in graph.inputs.items() if x.is_floating_point()}
        self.model = {name: x for name, x in floats.items() if x.numel() and graph.users(name)}
        self.tensors, self.readings = dict(tensors), dict(readings(tensors))
        self.matches = list(self.match())
        # What weights in a type of floats have been through shows only in their errors.
        errors = [bits(one.values, self.model[one.key]) for one in self.matches if is_matrix(one)]
        self.bits = statistics.median_low(errors) if errors else math.inf
        for one in self.matches:
            one.fault = self.fault(one)
        paired = {one.name for one in self.matches}
        self.unpaired = [name for name in self.readings if name not in paired]

    def match(self) -> Iterator[Match]:
        samples = Samples({name: own[0] for name, own in self.readings.items()})
        nearest: dict[str, list[tuple[float, str, Layout]]] = {name: [] for name in self.readings}
        for key, x in self.model.items():
            choices = partial(weight_layouts, tuple(x.shape))
            for name, distance, layout in samples.distances(x, None, choices):
                nearest[name].append((distance, key, layout))
        for own in nearest.values():
            own.sort(key=lambda one: one[0])
        # Where several weights are equal, as norms of ones are, values say nothing.
        known = {
            name: own[0][1:]
            for name, own in nearest.items()
            if own and own[0][0] < ALIKE and (len(own) == 1 or own[1][0] > 1.2 * own[0][0] + 1e-5)
        }
        predicted = predictions(self.readings, known, {key: key for key in self.model})
        for name, own in nearest.items():
            layouts = {key: layout for _, key, layout in own}
            key, is_certain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_"), True
            own_key = key = key if key[:1].isalpha() else f"m{key}"
            guess = predicted.get(name)
            if guess and (guess.result == key or key not in layouts) and guess.result in layouts:
                is_certain = guess.votes >= 2 or guess.result == key
                key, layout = guess.result, guess.layout
            elif key in layouts:
                layout = layouts[key]
            elif name in known or (own and own[0][0] < 1e-2):
                (_, key, layout), is_certain = own[0], False
            else:
                continue
            x = self.model[key]
            layout = layout if count(layout.reshape) == x.numel() else Layout()
            forms = [layout.arranged(values, tuple(x.shape)) for values in self.readings[name]]
            values = min(forms, key=lambda form: apart(form, x))
            yield Match(name, key, values, self.tensors[name].type, is_certain, key == own_key)

    def fault(self, one: Match) -> str:
        right, values = (as_rows(x) for x in (self.model[one.key], one.values))
        error = (values - right).masked_fill_(values == right, 0).square_().mean(1).sqrt()
        size = right.nan_to_num(0, 0, 0).square().mean(1).sqrt()
        # A converter may pass any weight through a half.
        allowed = size * BF16.sigma + 1e-7
        if "float8" in one.type:
            allowed = size * E4M3.sigma * (2 if "e5m2" in one.type else 1) + 1e-3 * size.max()
        elif (own := self.bits_of(one)) < 10:
            # Whatever shares a scale, it is at most the whole tensor, and in GGUF at most a row.
            is_by_rows = one.type[0].isupper()
            largest = right.abs().amax(1) if is_by_rows else right.abs().max()
            allowed = allowed + largest / ((2 ** (own - 1) - 1) * 12**0.5)
        is_right = (error <= ROW * allowed).all() and error.norm() <= WHOLE * allowed.norm()
        share = float(error.norm() / size.norm())
        factor = float((values * right).sum() / right.square().sum())
        is_scaled = abs(factor - 1) > BF16.eps + share**2 + 6 * share / right.numel() ** 0.5
        if is_right and not is_scaled:
            return ""
        for key, other in self.model.items():
            is_other = key != one.key and other.shape == one.values.shape
            if is_other and apart(one.values, other) < min(FAITHFUL, share / 3):
                return f"holds the values of a weight of `{self.graph.users(key)[0].layer}`"
        if not math.isfinite(share):
            return "has values that are not finite"
        rows = int((~(error <= ROW * allowed)).sum())
        where = f", in {rows} of its {len(error)} rows" if 0 < rows < len(error) / 2 else ""
        if is_scaled and abs(factor - 1) > 0.9 * share:
            return f"is {factor:.4g} times the model's"
        usual = float(allowed.norm() / size.norm())
        return f"is off by {share:.2%}{where}, where its conversion explains {usual:.2%}"

    def bits_of(self, one: Match) -> float:
        if named := re.match(r"(?:I?Q|TQ|MXFP|NVFP)(\d)", one.type):
            return max(int(named[1]), 2)
        if one.type in ("i8", "u8"):
            codes = self.tensors[one.name].values
            return max(round(math.log2(int(codes.max()) - int(codes.min()) + 1)), 2)
        # Only a type that says so has fewer bits. A converter that garbles every weight has not.
        return max(self.bits, 4) if is_matrix(one) else math.inf

    def used(self) -> dict[str, list[Match]]:
        """For each weight, the faithful ones. Of a tied one, the one for products is first."""
        found: dict[str, list[Match]] = {}
        for one in sorted(self.matches, key=lambda one: "emb" in one.name or "wte" in one.name):
            if not one.fault:
                found.setdefault(one.key, []).append(one)
        return found

    def is_weight(self, key: str) -> bool:
        """Whether it is the second factor of a product, as an example input is not."""
        products = [step for step in self.graph.users(key) if step.op in PRODUCTS]
        factors = [step.operand(PRODUCTS[step.op][1]) for step in products]
        return any(name in self.graph.aliases[key] for name in factors)

    def has_right_siblings(self, wrong: Match) -> bool:
        return any(not one.fault and masked(one.key) == masked(wrong.key) for one in self.matches)


def is_matrix(one: Match) -> bool:
    return sum(size > 1 for size in one.values.shape) > 1


def as_rows(x: Tensor) -> Tensor:
    return x.reshape(len(x) if x.dim() > 1 else 1, -1).float()


def apart(a: Tensor, b: Tensor) -> float:
    return float((features(sample(a)) - features(sample(b))).norm())


def bits(values: Tensor, right: Tensor) -> float:
    """How many bits, with a scale for each row, have errors of this size."""
    right, values = as_rows(right)[:256], as_rows(values)[:256]
    step = (values - right).square().mean().sqrt() * 12**0.5
    levels = float(right.abs().amax(1).square().mean().sqrt() / step)
    if not levels < 200:
        return math.inf
    return max(round(math.log2(levels + 1) + 1), 2)


def readings(tensors: Mapping[str, Stored]) -> Iterator[tuple[str, list[Tensor]]]:
    """Each weight as floats. Integers and fp8 need the scales that are stored beside them, and
    conventions for those differ, so they have several readings."""
    sides = [name for name in tensors if re.search(r"(?i)scale|zero|scb|absmax|[._]s$", name)]
    codes = [name for name, own in tensors.items() if own.values.dtype.itemsize == 1]
    codes = [name for name in codes if name not in sides and tensors[name].values.dim() > 1]
    beside: dict[str, list[str]] = {name: [] for name in codes}
    for side in sides if codes else ():
        owner = max(codes, key=lambda name: sum(takewhile(bool, map(eq, name, side))))
        if side.startswith(owner.rpartition(".")[0] or owner):
            beside[owner].append(side)
    for name, (values, _) in tensors.items():
        if name in beside:
            values = values.float()
            near = {side: list(spread(tensors[side].values, values)) for side in beside[name]}
            zeros = [x for side, own in near.items() if "zero" in side.lower() for x in own]
            scales = [x for side, own in near.items() if "zero" not in side.lower() for x in own]
            forms = [values - zero for zero in zeros] or [values]
            scales += [own for scale in scales for own in (1 / scale, scale / 127)]
            if scales or tensors[name].values.is_floating_point():
                yield name, [form * scale for scale in scales for form in forms] or forms
        elif values.is_floating_point() and not any(name in own for own in beside.values()):
            yield name, [values]


def spread(scale: Tensor, codes: Tensor) -> Iterator[Tensor]:
    """`scale` for each of `codes`: by the tensor, by rows, by groups in a row, or by columns."""
    scale, rows, columns = scale.float(), len(codes), codes[0].numel()
    groups = scale.numel() // rows
    if scale.numel() == 1:
        yield scale.reshape(())
    elif groups and scale.numel() == groups * rows and columns % groups == 0:
        each = scale.reshape(rows, groups)
        yield each.repeat_interleave(columns // groups, 1).reshape(codes.shape)
    if scale.numel() == codes.shape[-1] > 1:
        yield scale.reshape(-1)
