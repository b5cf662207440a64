"""The steps of a replay: each as PyTorch takes it, plus the errors that a sound port may make.

Every error has the rms of the rounding that it stands for, and a random sign.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor
from twinsor_oracle.dtypes import F16, F32, F64, FORMATS, Format

from .graph import Graph, Step, count
from .ops import ATTENTION, NORMS, PRODUCTS, ROUNDED_ONCE, SELECTIONS, SUMS
from .pairs import Pair
from .precision import E4M3, Precision, Scheme, coarsest, half_of

Values = dict[str, Any]

REPLAYS = 8
# A mask is so large that its rounding would change which scores it hides.
LARGEST_ERROR = 1e6
# A function of an f32 library may be a few ULP off. One of a half is computed in f32.
FUNCTION_ROUNDINGS = 4.0
# Replays in f32 would round a smaller relative error than this many epsilons away.
LEAST_EPSILONS = 0.6
# Frequencies are powers, which ports take by repeated products, or as the exp of a product.
ANGLE_ROUNDINGS = 64.0
# How many signs are drawn beyond those that one tensor needs, which starts anywhere among them.
SPARE_SIGNS = 1 << 18


def is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in (torch.float32, torch.float64) and x.numel() > 0


def angles(graph: Graph) -> list[Step]:
    """The steps behind the arguments of sines and cosines, where those are only of positions."""
    waves = [name for step in graph.steps if step.op in ("sin", "cos") for name in step.reads]
    return graph.behind(name for name in waves if name not in graph.activations)


class Noise:
    replays = REPLAYS

    def __init__(
        self, graph: Graph, precision: Precision, given: Mapping[str, list[Tensor]]
    ) -> None:
        """`given` has the weights that the port gives, each with what else it may have used."""
        self.graph, self.precision, self.given = graph, precision, given
        self.pool, self.random = torch.empty(0), random.Random(0)
        self.generator = torch.Generator().manual_seed(0)
        self.angles = set() if precision.rounds_angles else {step.at for step in angles(graph)}
        self.half_of = cache(lambda dump: half_of(dump.values))

    @property
    def is_fine(self) -> bool:
        """Whether a run in f32 is too coarse to tell what a result should be."""
        return not self.precision.steps.is_narrow

    def signs(self, *shape: int) -> Tensor:
        size = count(shape)
        if len(self.pool) < size + SPARE_SIGNS:
            drawn = torch.randint(
                2, (size + SPARE_SIGNS,), generator=self.generator, dtype=torch.int8
            )
            self.pool = drawn.mul_(2).sub_(1).float()
        start = self.random.randrange(len(self.pool) - size)
        return self.pool[start : start + size].view(shape)

    def off_by(self, x: Tensor, sigma: Tensor) -> Tensor:
        error = (sigma * self.signs(*x.shape)).clamp_(-LARGEST_ERROR, LARGEST_ERROR)
        return error.add_(x)

    def rounded(self, x: Tensor, format: Format, times: float = 1.0) -> Tensor:
        """As after that many roundings."""
        least = LEAST_EPSILONS * FORMATS[x.dtype].eps
        sigma = x.abs().mul_(max(format.sigma, least) * times**0.5)
        if format is F16:
            # Its subnormals are not far from ordinary values.
            sigma = torch.where(x == 0, 0.0, sigma.clamp_(min=F16.least / 12**0.5))
        return self.off_by(x, sigma)

    def by_rows(self, x: Tensor, sigma: float) -> Tensor:
        """As if each row were scaled by one rounded number."""
        return x * (1 + sigma * self.signs(*x.shape[:-1], 1).to(x.dtype)) if x.dim() else x

    def saved(self, pair: Pair, x: Tensor) -> Tensor:
        """With the error of saving it as that dump, where the port's steps are finer."""
        if not is_float(x):
            return x
        if pair.dump.cut is not None:
            cut = pair.layout.arranged(pair.dump.cut, self.graph.shapes[pair.result])
            return self.off_by(x, cut.to(x.dtype) / 3**0.5)
        half = self.half_of(pair.dump)
        if not half or half.digits >= self.format_of(pair.result).digits:
            return x
        # The rows of a table of halves are halves already, and saving them as f32 loses nothing.
        is_row = self.graph.maker[pair.result].op == "embedding"
        return x if is_row and pair.dump.values.dtype.itemsize > 2 else self.rounded(x, half)

    def format_of(self, name: str) -> Format:
        own = FORMATS.get(self.graph.dtypes[name], F64)
        step = self.graph.maker.get(name)
        if step and step.at in self.angles:
            return coarsest(own, F64 if self.precision.steps is F64 else F32)
        return coarsest(own, self.precision.steps)

    def results(self, step: Step, operands: list[Values], dtype: torch.dtype) -> list[Values]:
        """Those of `step` in each replay, from the operands in each."""
        format = self.format_of(step.results[0]) if step.results[0] in self.graph.dtypes else F64
        changes = {
            name: self.weight_error(step, name, operands[0][name], format) for name in step.reads
        }

        def run(values: Values) -> Values:
            return self.graph.run(step, values, dtype)

        take = self.kind(step, operands[0], format, run)
        found = []
        for at, own in enumerate(operands):
            changed = {name: change(own[name], at) for name, change in changes.items() if change}
            found.append(take({**own, **changed}, at))
        return found

    def weight_error(
        self, step: Step, name: str, x: Any, format: Format
    ) -> Callable[[Tensor, int], Tensor] | None:
        """What the port may have made of `name`, if that is a stored tensor that `step` uses."""
        graph = self.graph
        if (
            not is_float(x)
            or not graph.is_stored(name)
            or graph.root[step.results[0]] in graph.inputs
        ):
            return None
        root, scheme = graph.root[name], self.precision.weights
        if root in self.given:
            # A tied table may be quantised for its product and not for looking rows up.
            if step.op == "embedding" and name == root and len(graph.users(name)) > 1:
                others = self.given[root]
                return lambda own, at: others[at % len(others)].to(own.dtype)
        elif scheme and (step.op == "embedding" or name == self.weight_of(step)):
            sigma = self.quantisation(step, x, scheme)
            return lambda own, _: torch.addcmul(own, sigma, self.signs(*own.shape))
        if name == self.weight_of(step):
            format = coarsest(format, self.precision.factors)
        half = half_of(x) if format.is_narrow else None
        if not format.is_narrow or (half and half.digits <= format.digits):
            return None
        return lambda own, _: torch.addcmul(own, own, self.signs(*own.shape), value=format.sigma)

    def weight_of(self, step: Step) -> str | None:
        """The stored factor of a product."""
        factors = [step.operand(argument) for argument in reversed(PRODUCTS.get(step.op, ()))]
        return next((name for name in factors if name and self.graph.is_stored(name)), None)

    def quantisation(self, step: Step, x: Tensor, scheme: Scheme) -> Tensor:
        if step.op in ("linear", "embedding") or "conv" in step.op or x.dim() < 2:
            return scheme.sigma(x.reshape(len(x), -1)).expand(len(x), x[0].numel()).view(x.shape)
        # Stored with its outputs last, it may have been quantised along either axis.
        return scheme.sigma(x).maximum(scheme.sigma(x.mT).expand_as(x.mT).mT)

    def kind(
        self, step: Step, first: Values, format: Format, run: Callable[[Values], Values]
    ) -> Callable[[Values, int], Values]:
        def after(change: Callable[[Tensor], Tensor]) -> Callable[[Values, int], Values]:
            return lambda values, _: changed(run(values), change)

        floats = [name for name in step.reads if is_float(first[name])]
        if step.is_move or step.op in SELECTIONS:
            is_narrowed = floats and format.digits < self.format_of(floats[0]).digits
            return after(lambda x: self.rounded(x, format) if is_narrowed else x)
        if step.op in PRODUCTS and len(floats) > 1:
            return self.product(step, first, format, run)
        if step.op == ATTENTION:
            return lambda values, _: {step.results[0]: self.attention(step, values, format)}
        if step.op in SUMS and floats:
            sizes = run({**first, floats[0]: first[floats[0]].abs()})[step.results[0]]
            terms = max(first[floats[0]].shape, default=1)
            if step.op != "cumsum":
                terms = first[floats[0]].numel() // max(sizes.numel(), 1)
            sigma = wide(format).sigma
            return after(
                lambda x: self.rounded(
                    self.off_by(x, sigma * (x.abs() * (terms / 3) ** 0.5 + sizes)), format
                )
            )
        if step.op in ("sin", "cos") and floats and floats[0] not in self.graph.activations:
            return lambda values, _: changed(
                run(changed(values, lambda x: self.rounded(x, wide(format), ANGLE_ROUNDINGS))),
                lambda x: self.rounded(x, format, 1 if format.is_narrow else FUNCTION_ROUNDINGS),
            )
        if step.op in ROUNDED_ONCE:
            is_exact = format.is_narrow or step.op in ("add", "sub", "mul")
            times, factor = 1.0 if is_exact else FUNCTION_ROUNDINGS, self.scalar_error(step, format)
            return after(lambda x: self.rounded(self.scaled(x, factor), format, times))
        if step.op == "gelu" and self.precision.is_ggml:
            format = coarsest(format, F16)
        row = 0.0
        if step.op in NORMS and floats and first[floats[0]].dim():
            row = wide(format).sigma * (first[floats[0]].shape[-1] / 3) ** 0.5 + format.sigma
        times = 2.0 if format.is_narrow else FUNCTION_ROUNDINGS

        def formula(values: Values, _: int) -> Values:
            if floats:
                values = {**values, floats[0]: self.rounded(values[floats[0]], format)}
            made = run(values)
            return changed(made, lambda x: self.rounded(self.by_rows(x, row), format, times))

        return formula

    def scalar_error(self, step: Step, format: Format) -> float:
        """The relative error of rounding the number that `step` scales by."""
        number = step.call["args"].get("other")
        if step.op not in ("mul", "div") or not isinstance(number, (int, float)):
            return 0.0
        # One beyond f16, such as that of a mask, is not rounded but replaced.
        if not F16.least_normal < abs(number) < 1 / F16.least_normal:
            return 0.0
        both = torch.tensor([number, 1 / number], dtype=torch.float64)
        return float((format.round(both) / both - 1).abs().nan_to_num(0, 0, 0).max())

    def scaled(self, x: Tensor, error: float) -> Tensor:
        return x * (1 + self.random.choice((-error, error))) if error else x

    def product(
        self, step: Step, first: Values, format: Format, run: Callable[[Values], Values]
    ) -> Callable[[Values, int], Values]:
        factors = [str(step.operand(argument)) for argument in PRODUCTS[step.op]]
        weight, precision = self.weight_of(step), self.precision
        left, right = (first[name] for name in factors)
        terms = right[0].numel() if "conv" in step.op else left.shape[-1]
        is_rounded = precision.factors.digits < format.digits
        sums, sizes = wide(format), None
        if precision.is_ggml and not weight:
            sums = F16
        if sums is F16 or not (format.is_narrow or is_rounded):
            # The partial sums are a random walk to the result, with steps of the terms' size.
            squares = {name: x.square() if is_float(x) else x for name, x in first.items()}
            sizes = run(squares)[step.results[0]].abs() / 2

        def take(values: Values, at: int) -> Values:
            for name in dict.fromkeys(name for name in factors if name != weight):
                if weight and precision.activations:
                    values[name] = quantised(values[name], precision.activations, at)
                if is_rounded:
                    values[name] = self.rounded(values[name], precision.factors)
            y = run(values)[step.results[0]]
            if sizes is not None:
                y = self.off_by(y, ((sizes + y.square() / 3) * terms).sqrt() * sums.sigma)
            # A bias may be added after rounding.
            return {step.results[0]: self.rounded(y, format, len(step.reads) - 1)}

        return take

    def attention(self, step: Step, values: Values, format: Format) -> Tensor:
        """By its formula, since a port may round the scores and the weights."""
        args, factors = step.call["args"], coarsest(format, self.precision.factors)
        q, k, v = (values[str(step.operand(name))] for name in ("query", "key", "value"))
        if factors is not format:
            q, k, v = (self.rounded(x, factors) for x in (q, k, v))
        if q.dim() > 2 and 1 < k.shape[-3] < q.shape[-3]:
            k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
        scale = args.get("scale") or q.shape[-1] ** -0.5
        scores = self.rounded(q, format, 1 if format.is_narrow else q.shape[-1] / 6) @ k.mT
        scores = self.rounded(
            scores.mul_(scale), format, 2 if format.is_narrow else q.shape[-1] / 3
        )
        if name := step.operand("attn_mask"):
            mask = values[name]
            scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
        if args.get("is_causal"):
            is_seen = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
            scores = scores.where(is_seen, -torch.inf)
        # PyTorch gives zeros for a row that is all masked.
        is_empty = scores.amax(-1, keepdim=True).isneginf()
        weights = scores.softmax(-1).masked_fill_(is_empty, 0)
        y = self.rounded(weights, factors, 1 if factors.is_narrow else FUNCTION_ROUNDINGS) @ v
        sums, keys = F16 if self.precision.is_ggml else wide(format), k.shape[-2]
        y = self.by_rows(self.rounded(y, sums, keys / 2), wide(format).sigma * (keys / 3) ** 0.5)
        return self.rounded(y, format)


def wide(format: Format) -> Format:
    """The format of sums."""
    return F64 if format is F64 else F32


def changed(values: Values, change: Callable[[Tensor], Tensor]) -> Values:
    return {name: change(x) if is_float(x) else x for name, x in values.items()}


def quantised(x: Tensor, scheme: Scheme, replay: int) -> Tensor:
    """Really, since what is small beside an outlier is lost. Each replay has other levels."""
    largest = 2 ** (scheme.bits - 1) - 1 if scheme.bits else E4M3.largest
    step = scheme.scales(x).clamp(min=1e-30) / (largest * (1 - replay / 127))
    levels: Tensor = (x / step).round_() if scheme.bits else E4M3.round(x / step)
    # The scales themselves are often f16.
    return (levels * step).mul_(1 + F16.sigma * (-1) ** replay)
