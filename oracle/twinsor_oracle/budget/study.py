"""From a program and PyTorch's outputs to their truths and budgets."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import chain, starmap
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..dtypes import F32, FORMATS, default_dtype, finite, same, widen
from ..dtypes import parts as parts_of
from ..memory import reserved
from ..protocol import Json, Role
from ..storage import address
from .arithmetic import DEFAULT, Arithmetic
from .blocks import is_large
from .criteria import Criteria
from .failures import measuring
from .indices import tables
from .indices.selection import Ranks
from .indices.tracking import Held, Tags
from .measure import audit, budgets, fields, items
from .measure.budgets import MARGIN, Budget
from .measure.limits import Survey, limits
from .measure.spread import Probe, Spread, moving, read, spreads
from .noise import Mode
from .plan import Plan
from .reasons import Reason
from .recorder import Recorder, Rewriter, onednn
from .relay import Relay
from .replay import Replay, Series
from .rules.profiles import PROFILES
from .tape import Call, Jitter, Ref

Outputs = dict[str, Tensor]

# Sets a program up anew, with its inputs as they were. What it returns runs the program.
Start = Callable[[Jitter], Callable[[], Outputs]]


class Sorted(NamedTuple):
    output: str


def study(
    start: Start,
    golden: Outputs,
    arithmetics: list[str],
    has_limits: bool = True,
    relay: Relay | None = None,
) -> Criteria:
    """`golden` has PyTorch's outputs. The name of the default arithmetic is empty.

    With a `relay`, the program is a piece of a model.
    """

    def in_parts(outputs: Outputs) -> Outputs:
        return {name: parts_of(x).resolve_neg() for name, x in outputs.items()}

    def start_in_parts(jitter: Jitter) -> Callable[[], Outputs]:
        run = start(jitter)
        return lambda: in_parts(run())

    paired = [name for name, x in golden.items() if x.is_complex()]
    with measuring():
        has_limits = has_limits and len(paired) < len(golden)
        recorded = Study(start_in_parts, in_parts(golden), has_limits, relay)
        memory = reserved(recorded.plan.memory(golden, len(arithmetics)))
        with memory, torch.no_grad(), default_dtype(torch.float64):
            criteria = recorded.conclude(arithmetics)
    criteria.join_parts(paired)
    return criteria


class Study:
    """A program on tape, and the tensors there that bear on how its outputs are judged.

    Each has a key: an output its name, a selection's operand the call, a number that leaves the
    tensors its place among those, and an output whose order may be unspecified `Sorted(name)` too.
    """

    def __init__(
        self, start: Start, golden: Outputs, has_limits: bool, relay: Relay | None = None
    ) -> None:
        self.start, self.criteria = start, Criteria()
        recorder = Recorder(relay.received if relay else None)
        # The integer outputs that are the codes of floats, and are judged as those.
        self.encodings: dict[str, torch.dtype] = {}
        outputs = self.run_under(recorder)
        for name, x in outputs.items():
            if own := recorder.aliases.encoding(address(x), x.dtype):
                self.encodings[name] = own
                self.criteria.tensors[Role.DECODED.of(name)] = golden[name].view(own)
        self.golden = golden = self.decoded(golden)
        self.refs = {name: recorder.ref(x) for name, x in self.decoded(outputs).items()}
        self.tape = recorder.tape
        self.opaque_ops = audit.opaque_sources(self.tape)
        if relay:
            self.tape.handed_on = relay.hand_on(self.refs, self.opaque_ops, self.tape.quantised)
        self.index_storages = tables.storages_of_indices(self.tape)
        self.probes: dict[Hashable, Probe] = {
            name: self.probe(ref) for name, ref in self.refs.items()
        }
        # What PyTorch has for each probe, and what the replay in f64 has.
        self.values: dict[Hashable, Tensor] = {name: golden[name] for name in self.refs}
        self.truths: dict[Hashable, Tensor] = {}
        self.held: dict[str, list[Held]] = {}
        self.plan = Plan(self.tape, self.refs, self.opaque_ops, has_limits)
        # For each arithmetic, what its replays share, and what the clean one gave.
        self.series: dict[str, Series] = {}
        self.clean: dict[str, dict[Hashable, Tensor]] = {}
        self.surveys: dict[str, dict[str, Survey]] = {}

    def run_under(self, mode: AbstractContextManager[Any]) -> Outputs:
        jitter = mode.jitter if isinstance(mode, Recorder) else lambda value, *_: value
        with torch.enable_grad(), default_dtype(torch.float32), plain_kernels():
            run = self.start(jitter)
            with Rewriter(), mode:
                outputs = run()
        return self.decoded(outputs)

    def decoded(self, outputs: Outputs) -> Outputs:
        own = {name: outputs[name].view(dtype) for name, dtype in self.encodings.items()}
        return {**outputs, **own}

    def probe(self, ref: Ref) -> Probe:
        if not ref.state:
            return Probe(ref)
        is_integer = ref.dtype not in FORMATS
        layout = self.layouts.get(ref.storage) if is_integer and ref.dtype != torch.bool else None
        # Indices are judged by the intervals of what they select from.
        is_count = is_integer and (layout is not None or ref.storage not in self.index_storages)
        has_levels = is_count or ref.storage in self.tape.quantised
        return Probe(ref, has_levels=has_levels, layout=layout)

    @cached_property
    def layouts(self) -> dict[int, fields.Layout]:
        return fields.layouts(self.tape)

    @cached_property
    def has_hidden_write(self) -> bool:
        auditor = audit.Auditor()
        for tensor in self.run_under(auditor).values():
            auditor.ref(tensor)
        return auditor.has_hidden_write

    def conclude(self, arithmetics: list[str]) -> Criteria:
        self.watch()
        found = {name: self.measure(name) for name in arithmetics}
        self.take_orders(found)
        ranks = {arithmetic: self.ranks(own) for arithmetic, own in found.items()}
        for name in self.refs:
            parts = tables.checkable(self.held.get(name, []))
            pairs = ((held, own[held.source.call]) for held in parts for own in ranks.values())
            if all(starmap(tables.is_forced, pairs)):
                parts = []
            else:
                self.take_indices(name, parts, ranks)
            for arithmetic in sorted(arithmetics):
                self.take_budget(
                    name, arithmetic, found[arithmetic].get(name), parts, ranks[arithmetic]
                )
        for arithmetic, surveys in self.surveys.items():
            self.take_limits(
                arithmetic, surveys, {name: found[arithmetic][name] for name in surveys}
            )
        return self.criteria

    def take_limits(
        self, arithmetic: str, surveys: dict[str, Survey], spreads: dict[str, Spread]
    ) -> None:
        series = self.series[arithmetic]
        # A jump is too rare and too large an error for any statistics.
        jumped, series.jumped = self.tape.downstream_within(series.jumped or set()), None
        surveys = {
            name: own for name, own in surveys.items() if self.refs[name].storage not in jumped
        }
        probes = {name: self.probes[name] for name in surveys}
        for name, own in limits(series, probes, spreads, surveys).items():
            self.criteria.tensors[Role.LIMITS.of(name, arithmetic)] = own

    def watch(self) -> None:
        """Adds the probes that are no outputs, and finds the truths of all."""
        for at, number in enumerate(self.tape.items):
            if number:
                self.probes[at], self.values[at] = Probe(number[0]), number[1].detach()
        has_selections = any(call.selected for call in self.tape.calls)
        series = self.plan.series(DEFAULT, self.probes)
        # With no formula on tape, the clean replay is the truth.
        is_clean = not has_selections and len(self.tape.flat) == len(self.tape.calls)
        if has_selections:
            series.kept = {*series.kept, *self.tape.known_storages()}
        replay = Replay(series, Mode.CLEAN if is_clean else Mode.TRUTH)
        if has_selections or any(probe.ref.state for probe in self.probes.values()):
            replay.run()
        if has_selections:
            self.watch_selections(Tags(replay))
        for key, probe in self.probes.items():
            own = probe.kept(probe.read(replay)) if probe.ref.state else self.values[key]
            # What is exact needs no truth, unless something else is made of it.
            is_spared = is_large(own) and not has_selections and not any(self.tape.items)
            self.truths[key] = own if probe.ref.state or is_spared else widen(own)
        if is_clean:
            self.series[""], self.clean[""] = series, self.truths

    def watch_selections(self, tags: Tags) -> None:
        self.held = {name: list(tags.held(ref)) for name, ref in self.refs.items()}
        for held in chain.from_iterable(self.held.values()):
            if selection := held.source.selection:
                call = selection.call
                self.probes[call] = Probe(call.args["self"], call)
                self.values[call] = selection.operand
        for source in tags.sources:
            if source.selection and source.arrangement == "any":
                dim = source.selection.dim % source.selection.indices.dim()
                for name, ref in self.refs.items():
                    if ref.shape == source.selection.indices.shape and not self.held[name]:
                        order = (dim, self.golden[name].argsort(dim=dim, stable=True))
                        self.probes[Sorted(name)] = Probe(ref, order=order)
                        self.values[Sorted(name)] = self.golden[name]

    def measure(self, arithmetic: str) -> dict[Hashable, Spread]:
        if arithmetic not in self.series:
            self.series[arithmetic] = self.plan.series(
                Arithmetic.parse(arithmetic, PROFILES), self.probes
            )
        series = self.series[arithmetic]
        probes, clean = moving(series, self.probes), self.clean.get(arithmetic)
        if probes and clean is None:
            clean = read(Replay(series, Mode.CLEAN), probes)
            clean = {key: probe.kept(clean.pop(key)) for key, probe in probes.items()}
        found = spreads(series, probes, clean) if probes and clean else {}
        reaches = [self.reach(at, found.get(at)) for at in range(len(self.tape.items))]
        for name, change in items.changes(self.run_under, reaches).items():
            spread = found.setdefault(name, Spread(self.truths[name]))
            # The numbers' budgets have the margin already.
            spread.deviation = spread.deviation + finite(change) / MARGIN
            Reason.ILL_CONDITIONED.mark(spread.reasons, change.isinf())
        return found

    def reach(self, key: Hashable, spread: Spread | None) -> float:
        """How far from PyTorch's value a sound backend may have a number."""
        if spread is None:
            return 0.0
        error = finite(self.values[key].double() - self.truths[key]).abs()
        return float(self.budget(key, spread).radius + error)

    def budget(self, key: Hashable, spread: Spread) -> Budget:
        value, truth, storage = self.values[key], self.truths[key], self.probes[key].ref.storage
        truth = widen(truth) if truth is value else truth
        if value.is_floating_point():
            return budgets.for_floats(value, truth, spread, storage in self.opaque_ops)
        return budgets.for_integers(value, truth, spread, storage in self.index_storages)

    def take_orders(self, found: dict[str, dict[Hashable, Spread]]) -> None:
        """An output that an unsorted `topk` puts in any order is judged once it is sorted."""
        default, count = found[min(found)], torch.count_nonzero
        for name in self.refs:
            key = Sorted(name)
            if key in default and count(default[key].reasons) < count(default[name].reasons):
                order = self.probes[key].order
                assert order
                self.criteria.orders[name] = {"dim": order[0], "unordered": True}
                self.truths[name] = self.truths[key]
                for own in found.values():
                    own[name] = own[key]

    def ranks(self, found: dict[Hashable, Spread]) -> dict[Call, Ranks]:
        ranks = {}
        for held in chain.from_iterable(self.held.values()):
            selection, call = held.source.selection, held.source.call
            if selection and call not in ranks:
                own = self.budget(call, found[call]) if call in found else None
                low, high = budgets.interval(selection.operand, self.truths[call], own)
                is_unchecked = (
                    own.radius.isinf() if own else torch.zeros_like(low, dtype=torch.bool)
                )
                truth, format = self.truths[call], FORMATS.get(selection.operand.dtype)
                if format and own and found[call].has_flushed:
                    truth = truth.masked_fill(truth.abs() < format.least_normal, 0)
                ranks[call] = selection.ranks(truth, low, high, is_unchecked)
        return ranks

    def take_indices(
        self, name: str, parts: list[Held], ranks: dict[str, dict[Call, Ranks]]
    ) -> None:
        tensors = self.criteria.tensors
        places = tables.places(parts, self.golden[name].dtype)
        tensors.update({role.of(name): x for role, x in places.items()})
        for arithmetic, own in ranks.items():
            ends = tables.ends(parts, own)
            tensors.update({role.of(name, arithmetic): x for role, x in ends.items()})
        picks: Json = {"arrangement": parts[0].source.arrangement}
        if picks["arrangement"] == "any":
            candidates = {other: self.golden[other] for other in self.criteria.orders}
            picks["beside"] = tables.beside(parts[0], self.golden[name], candidates)
        self.criteria.picks[name] = picks

    def take_fields(self, name: str, arithmetic: str, own: fields.Fields, spread: Spread) -> None:
        golden, reasons = self.golden[name], spread.reasons.clone()
        if not arithmetic:
            self.check(name, self.truths[name], spread, self.budget(name, spread))
        own.add(golden)
        table, is_unchecked = own.table(reasons > 0, MARGIN)
        Reason.JUMP.mark(reasons, is_unchecked)
        self.criteria.tensors[Role.FIELDS.of(name, arithmetic)] = table
        if reasons.any():
            self.criteria.tensors[Role.REASONS.of(name, arithmetic)] = reasons

    def check(self, name: str, truth: Tensor, spread: Spread, budget: Budget) -> None:
        """Flags an output where PyTorch strays from the truth, or raises if the replay may."""
        opaque_op = self.opaque_ops.get(self.refs[name].storage)
        found = audit.Disagreement(name, self.golden[name].double(), truth.double(), spread, budget)
        if flag := found.warning(opaque_op, lambda: self.has_hidden_write):
            self.criteria.flags[name] = f"PyTorch's own `{name}` {flag}"

    def take_budget(
        self,
        name: str,
        arithmetic: str,
        spread: Spread | None,
        parts: list[Held],
        ranks: dict[Call, Ranks],
    ) -> None:
        golden, truth = self.golden[name], self.truths[name]
        windows = [held for held in self.held.get(name, []) if not held.source.selection]
        if spread is None and not parts and not windows and truth is golden:
            return
        if spread and spread.fields and not parts and not windows:
            return self.take_fields(name, arithmetic, spread.fields, spread)
        if parts or windows or not truth.is_floating_point():
            truth = truth.to(torch.float64, copy=True)
        truth = widen(truth) if truth is golden else truth
        if spread is None and parts:
            spread = Spread(self.truths[name])
        has_budget, is_own, format = False, bool(windows), FORMATS.get(golden.dtype)
        if spread is not None:
            own = self.budget(name, spread)
            for held in parts:
                truth[held.mask] = golden[held.mask].double()
                tables.leave_to_order(held, ranks[held.source.call], own)
            if not arithmetic and not own.is_ordinary:
                self.check(name, truth, spread, own)
            for held in windows:
                tables.keep_in_windows(held, truth, own)
            if spread.ends and not parts and not windows:
                truth, is_own = budgets.between_codes(golden, truth, spread, own), True
            series = self.series[arithmetic]
            if format and not spread.ends and series.arithmetic.profile:
                own.radius = own.radius.maximum(spread.directed * (1 + F32.eps))
            if format and spread.has_flushed:
                own.radius = budgets.with_subnormals(own.radius, truth, format)
            is_relayed = self.tape.received or self.tape.handed_on
            if format and is_relayed and not spread.ends and self.plan.is_narrow(series.arithmetic):
                own.radius = budgets.at_least_row_mean(own.radius)
            self.criteria.add_budget(name, arithmetic, own.radius, own.reasons, golden.dtype)
            stored = self.criteria.tensors.get(Role.BUDGET.of(name, arithmetic))
            has_budget, is_plain = stored is not None, not self.held.get(name)
            is_plain &= name not in self.criteria.orders
            if stored is not None and is_plain and self.plan.has_limits(name, series.arithmetic):
                self.surveys.setdefault(arithmetic, {})[name] = Survey(truth, stored, own.reasons)
        is_needed = is_own or (format and has_budget and golden.dtype != torch.float64)
        if is_needed or not same(format.round(truth) if format else truth, golden.double()).all():
            self.criteria.tensors[Role.TRUTH.of(name, arithmetic if is_own else "")] = truth


@contextmanager
def plain_kernels() -> Iterator[None]:
    """Attention and recurrent layers as their formulas, in place of kernels that hide their steps.

    Attention has halves between the steps, as fused kernels have too.
    """
    allow = getattr(torch.backends.cuda, "allow_fp16_bf16_reduction_math_sdp", lambda _: None)
    allow(True)
    # The CPU has no other fused kernel.
    torch.backends.cuda.enable_flash_sdp(False)
    try:
        with onednn(False):
            yield
    finally:
        allow(False)
        torch.backends.cuda.enable_flash_sdp(True)
