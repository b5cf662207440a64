"""Records a run of PyTorch as a tape. What each call means for a budget is up to its op's rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from ..dispatch import DispatchMode
from ..dtypes import widen
from ..outs import returning, through_twin
from ..storage import address
from .aliases import Aliases
from .blocks import is_large
from .failures import tolerated
from .kinds.base import EXACT, MOVE, ByFormula
from .kinds.bits import REINTERPRETED
from .kinds.casts import CAST
from .kinds.composite import Composite, Formula, Jittered
from .relay import Relayed
from .rules.registry import RULES, UNDECLARED, rule_of
from .tape import (
    Args,
    Call,
    Observed,
    Ref,
    Results,
    State,
    Tape,
    flatten,
    in_backward,
    leaves,
    map_leaves,
)

IMPLICIT = torch._C.DispatchKey.CompositeImplicitAutograd

# Where its own functions are. Another library may have an op of the same name.
PYTORCH = ("torch", "torch._C._nn", "torch.nn.functional", "torch._ops.aten")


class Recorder(DispatchMode):
    def __init__(self, received: Mapping[int | None, Relayed] | None = None) -> None:
        """`received` has the inputs that an earlier piece of a model made, by their addresses."""
        super().__init__()
        self.tape, self.received = Tape(), {} if received is None else received
        self.calls = self.tape.calls
        self.indices: dict[tuple[int, torch.dtype], int] = {}
        self.states: list[State] = []
        self.aliases = Aliases(self.states)
        # No address may be used twice. A weak reference sees to that, and lets the bytes go.
        self.kept: list[StorageWeakRef] = []
        # The ops whose formulas are being recorded.
        self.enclosing: list[Any] = []
        self.notes: dict[Any, Any] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, rule = kwargs or {}, rule_of(op)
        # Inside a formula, nothing above this has taken these apart.
        if op.namespace == "prims":
            with self:
                return op.impl_aten(*args, **kwargs)
        if self.enclosing and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), IMPLICIT):
            with self:
                return op._op_dk(IMPLICIT, *args, **kwargs)
        if rule.off_tape or op.is_view or torch.Tag.inplace_view in op.tags:
            return (rule.off_tape or op)(*args, **kwargs)
        named = {**{arg.name: value for arg, value in zip(op._schema.arguments, args)}, **kwargs}
        if rule.is_item and not self.enclosing:
            self.note_item(args[0])
        if rule.kind is CAST:
            return self.cast(op, named)
        if returning(op) is not None:
            with self:
                if (written := through_twin(op, named)) is not None:
                    return written
        twin = rule.functional or functional(op)
        if twin is not None and isinstance(args[0], Tensor):
            with self:
                return args[0].copy_(twin(*args, **kwargs))
        return self.call(op, rule.with_defaults(named))

    def ref(self, tensor: Any, is_result: bool = False) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
        is_complex, is_conj, is_neg = tensor.is_complex(), tensor.is_conj(), tensor.is_neg()
        tensor = tensor._neg_view() if is_neg else tensor
        if is_complex:
            tensor = torch.view_as_real(tensor.conj() if is_conj else tensor)
        storage = tensor.untyped_storage()
        size = storage.nbytes() // tensor.element_size()
        index = self.indices.setdefault((storage._cdata, tensor.dtype), len(self.states))
        is_new = index == len(self.states)
        if is_new:
            self.kept.append(StorageWeakRef(storage))
            self.aliases.add(storage._cdata)
            self.states.append(State.EXACT)
            self.tape.sizes.append(size)
            if not is_result:
                whole = tensor.detach().as_strided([size], [1], 0)
                self.tape.initial[index] = whole if is_large(whole) else snapshot(whole)
                if relayed := self.received.get(storage._cdata):
                    self.tape.received[index], self.states[index] = relayed, relayed.state
        elif is_result:
            self.tape.overwritten.add(index)
            self.tape.sizes[index] = max(size, self.tape.sizes[index])
        missed = self.aliases.take_missed(index)
        if missed and (not is_new or any(ref.state for ref in missed)):
            self.reinterpret(index, tensor.dtype, missed)
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return Ref(index, *layout, tensor.dtype, self.states[index], is_complex, is_conj, is_neg)

    def reinterpret(self, index: int, dtype: torch.dtype, writes: list[Ref]) -> None:
        whole = Ref(index, (self.tape.sizes[index],), (1,), 0, dtype, self.states[index])
        state = State.INEXACT if any(ref.state for ref in [whole, *writes]) else State.EXACT
        args = {"self": whole, "writes": writes}
        self.calls.append(
            Call(torch.ops.aten.view.dtype, args, UNDECLARED, REINTERPRETED, state, [whole])
        )
        self.tape.overwritten.add(index)
        self.states[index] = state

    def preserve(self, written: Tensor) -> None:
        """A large input is on tape with no copy, until it is about to change."""
        index = self.ref(written).storage
        if address(self.tape.initial.get(index)) == address(written):
            self.tape.initial[index] = self.tape.initial[index].clone()

    def note_item(self, source: Tensor) -> None:
        copy = None
        if self.ref(source).state and not source.is_complex():
            with self:
                copy = source.clone()
        self.tape.items.append(None if copy is None else (self.ref(copy), copy))

    def observe(self, op: Any, args: Args, refs: Args, results: Results) -> Observed:
        states = [leaf.state for leaf in leaves(refs) if isinstance(leaf, Ref)]
        inherited = max(states, default=State.EXACT)
        return Observed(op, args, results, inherited, bool(self.enclosing), self.notes)

    def add(self, call: Call, results: Results) -> None:
        is_known = not call.state or (call.kind.has_ties and not any(r.state for r in call.refs))
        # Large results that a replay can make again are not worth their memory.
        is_cheap = call.kind in (CAST, EXACT, MOVE) and not call.unspecified and not call.selected
        if is_known and not (is_cheap and results[0] is not None and is_large(results[0])):
            call.recorded = [None if result is None else snapshot(result) for result in results]
        call.results = [self.ref(result, is_result=True) for result in results]
        for ref in filter(None, call.results):
            self.states[ref.storage] = max(call.state, self.states[ref.storage])
            self.aliases.note_write(ref)
        call.is_backward = in_backward()
        self.calls.append(call)

    def cast(self, op: Any, args: Args) -> Tensor:
        """On the tape, a copy's one operand is its source."""
        source = args.get("src", args["self"])
        if not isinstance(source, Tensor):
            wide = torch.complex128 if isinstance(source, complex) else torch.float64
            source = torch.tensor(source, dtype=wide)
        refs = {"self": self.ref(source)}
        if "src" in args:
            self.preserve(args["self"])
        result: Tensor = op(**args)
        seen = self.observe(op, {"self": source}, refs, [result])
        self.add(rule_of(op).apply(seen, refs), [result])
        return result

    def call(self, op: Any, args: Args) -> Any:
        rule, refs = rule_of(op), map_leaves(self.ref, args)
        before = {key: args[key].clone() for key in rule.written(op, args)}
        for key in before:
            self.preserve(args[key])
        with onednn(True):
            returned = op(**args)
        results = flatten(returned) + [args[key] for key in before]
        operands = {address(leaf) for leaf in leaves(args) if isinstance(leaf, Tensor)}
        if not before and all(result is None or address(result) in operands for result in results):
            return returned
        seen = self.observe(op, {**args, **before}, refs, results)
        call = rule.apply(seen, refs)
        call.written = list(before)
        if isinstance(call.kind, ByFormula):
            after = {key: args[key].clone() for key in before}
            assign(args, before)
            formula = call.kind.formula or rule.formula_for(seen)
            call.kind = self.formula(call, formula, seen._replace(args=args)) or rule.opaque
            assign(args, after)
        self.add(call, results)
        return returned

    def formula(self, call: Call, formula: Formula | None, seen: Observed) -> Composite | None:
        """Records the op's formula, if it has one that gives results of the same shapes."""
        if formula is None or call.op in self.enclosing:
            return None
        inner: list[Call] = []
        outer, self.calls = self.calls, inner
        self.enclosing.append(call.op)
        own: Results = []
        # Decompositions are written for the compiler, and some refuse what the kernel takes.
        with tolerated(Exception), self:
            own = flatten(formula(seen, self.jitter)) + [seen.args[key] for key in call.written]
        self.enclosing.pop()
        self.calls = outer
        refs = []
        for mine, theirs in zip(own, seen.results):
            is_wanted = theirs is not None and theirs.numel() > 0
            if theirs is not None and is_wanted and (mine is None or mine.shape != theirs.shape):
                return None
            refs.append(self.ref(mine) if is_wanted else None)
        return Composite(inner, refs) if len(own) == len(seen.results) else None

    def jitter(self, value: Tensor, size: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        with _disable_current_modes():
            refs = map_leaves(self.ref, {"value": value, "operands": operands})
            result = value.clone()
            self.add(Call(torch.ops.aten.clone.default, refs, UNDECLARED, Jittered(size)), [result])
        return result


class Rewriter(TorchFunctionMode):
    """Some ops are taken apart before the recorder sees them. Their rules may say into what."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        rewrite = RULES.get(getattr(func, "__name__", "").partition(".")[0], UNDECLARED).rewrite
        if rewrite and getattr(func, "__module__", "") in PYTORCH:
            found = rewrite(*args, **kwargs or {})
            if found is not None:
                return found
        return func(*args, **kwargs or {})


@contextmanager
def onednn(is_enabled: bool) -> Iterator[None]:
    """PyTorch chooses oneDNN's kernels inside a call, but its recurrent layers before any call."""
    before = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(is_enabled)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(before)


@cache
def functional(op: Any) -> Any:
    """The twin of an in-place op, which takes the same arguments and returns a new tensor."""

    def signature(op: Any) -> list[str]:
        return [f"{arg.type} {arg.name}" for arg in op._schema.arguments]

    name = op.overloadpacket.__name__
    is_in_place = op.namespace == "aten" and name.endswith("_")
    packet = getattr(torch.ops.aten, name[:-1], None) if is_in_place else None
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return next((twin for twin in overloads if signature(twin) == signature(op)), None)


def assign(args: Args, values: Args) -> None:
    for name, value in values.items():
        if args[name].shape == value.shape:
            args[name].copy_(value)


def snapshot(tensor: Tensor) -> Tensor:
    """A small one is widened once and for all."""
    wide: Tensor = tensor.detach() if is_large(tensor) else widen(tensor.detach())
    return wide.clone() if wide.dtype == tensor.dtype else wide
