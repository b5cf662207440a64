"""Runs the reference on copies, and has the oracle study it."""

from __future__ import annotations

import hashlib
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from twinsor_oracle.budget.criteria import Criteria
from twinsor_oracle.budget.failures import Unmeasurable
from twinsor_oracle.budget.study import study
from twinsor_oracle.custom.checks import repeatable
from twinsor_oracle.custom.errors import Broken
from twinsor_oracle.dtypes import DTYPE_NAMES
from twinsor_oracle.memory import TooLarge
from twinsor_oracle.products import products
from twinsor_oracle.protocol import Role
from twinsor_oracle.storage import address

from . import _goldens as goldens
from ._arguments import Arguments, Slot, leaves
from ._expected import Expected, as_golden
from ._modules import Modules
from ._native import Golden
from ._opaque import as_op
from ._report import OracleError
from ._state import Ambient, oracle_flags, preserved, set_flags
from ._tensors import (
    HOST,
    Encoded,
    Tensors,
    as_numpy,
    as_result,
    as_tensor,
    copies,
    dtype_name,
    encoded,
    is_array,
    is_same,
)
from ._watch import Exits, OnHost, Watch, put_back


class Returned(NamedTuple):
    """The leaves of the result, and the inputs as they are afterwards."""

    results: dict[str, Any]
    after: Tensors


class Reference:
    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, ambient: Ambient, seed: int
    ) -> None:
        self.function, self.arguments, self.ambient, self.seed = function, arguments, ambient, seed
        self.modules = Modules(function, leaves(arguments.skeleton))
        self.weights = self.modules.tensors()
        own = {name: Slot(name, tensor, tensor) for name, tensor in self.weights.items()}
        self.slots = {**arguments.slots, **own}
        # The inputs whose gradients are taken, and the weights that are compared if written to.
        self.wrt: list[str] = []
        self.shared: Collection[str] = ()
        # Whether it takes NumPy's arrays, and not tensors, where the caller has passed no tensor.
        self.takes_numpy = self.has_run = False

    def evaluate(self, values: Tensors, draw: int = 0) -> Expected:
        """`draw` chooses the seeds of the gradients."""
        __tracebackhide__ = True
        is_first, self.has_run = not self.has_run, True
        with oracle(values):
            try:
                return self.observe(values, draw)
            except OracleError as error:
                if not is_first or all(own.is_tensor for own in self.slots.values()):
                    raise
                self.takes_numpy = True
                with suppress(OracleError):
                    return self.observe(values, draw)
                raise error from error.__cause__

    def prepare(self, values: Tensors) -> tuple[Tensors, dict[str, Any], Tensors]:
        """Copies of the inputs, what the reference is given for them, and their leaves."""
        pairs = {name: self.slots[name].tracked(own) for name, own in copies(values).items()}
        tensors = {name: pair[0] for name, pair in pairs.items()}
        arrays: dict[str, Any] = dict(tensors)
        for name, slot in self.slots.items() if self.takes_numpy else []:
            if slot.numpy_dtype is not None and slot.numpy_dtype.itemsize == tensors[name].itemsize:
                arrays[name] = as_numpy(tensors[name], slot.numpy_dtype)
            elif not slot.is_tensor:
                arrays[name] = tensors[name].numpy()
        return tensors, arrays, {name: pairs[name][1] for name in self.wrt}

    def forward(self, tensors: Tensors, arrays: dict[str, Any], exits: Exits) -> Returned:
        __tracebackhide__ = True
        with self.ambient.for_reference(), self.modules.holding(tensors), exits:
            results, after = self.arguments.call(self.function, arrays)
            after.update((k, x) for k, x in self.modules.tensors().items() if k in self.shared)
        kept = {name: tensors[name] for name in after if after[name] is arrays.get(name)}
        results = {name: exits.origin(leaf) for name, leaf in results.items()}
        return Returned(results, {name: kept.get(name, leaf) for name, leaf in after.items()})

    def backward(self, outputs: Tensors, wrt: Tensors, seeds: Tensors) -> Tensors:
        """A weight that nothing depends on has no gradient, and an argument has zeros."""
        if not seeds:
            return {}
        roots = [outputs[name] for name in seeds]
        found = torch.autograd.grad(roots, [*wrt.values()], [*seeds.values()], allow_unused=True)
        return {
            Role.GRAD.of(name): torch.zeros_like(leaf) if own is None else own.to_dense()
            for (name, leaf), own in zip(wrt.items(), found)
            if own is not None or name in self.arguments.slots
        }

    def observe(self, values: Tensors, draw: int) -> Expected:
        __tracebackhide__ = True
        tensors, arrays, wrt = self.prepare(values)
        versions = {name: tensor._version for name, tensor in tensors.items()}
        exits = Exits()
        watch = Watch(tensors, exits)
        with watch.restoring():
            with blamed("raises"), watch:
                results, after = self.forward(tensors, arrays, exits)
                outputs = as_outputs(results)
            after = {name: as_tensor(leaf) for name, leaf in after.items()}
            changed = {
                address(own)
                for name, own in after.items()
                if own is not tensors.get(name)
                or own._version != versions[name]
                or not is_same(own, values[name])
            }
            written = [name for name, own in after.items() if address(own) in changed]
            outputs.update((name, after[name]) for name in written)
            roots = {name: own for name, own in outputs.items() if wrt and own.requires_grad}
            seeds = {name: seed(own, f"{self.seed} {draw} {name}") for name, own in roots.items()}
            with blamed("cannot be differentiated:"), watch:
                outputs.update(self.backward(outputs, wrt, seeds))
            items = {name: encode(name, tensor) for name, tensor in outputs.items()}
            watch.note(exits.functions, [(name, watch.place(own)) for name, own in outputs.items()])
        others = {name: as_text(name, leaf) for name, leaf in results.items() if name not in items}
        if not items:
            raise OracleError(
                "there is nothing to compare: the reference returns no tensor or number, and "
                "writes to no argument"
            )
        for *_, data in items.values():
            watch.digest.update(data)
        is_outside = watch.is_hidden or any(
            not isinstance(results.get(name, own), Tensor)
            and (own.is_floating_point() or own.is_complex())
            and (is_array(results[name]) or self.takes_numpy)
            for name, own in outputs.items()
        )
        is_blind = self.takes_numpy or bool(exits.left)
        is_outside |= is_blind and bool(written)
        inputs = {name: address(tensors[name]) for name in self.arguments.slots}
        return Expected(
            values=values,
            outputs=items,
            results=list(results),
            others=others,
            numbers={name for name in results.keys() & outputs if not is_array(results[name])},
            written=written,
            is_in_place=bool(written)
            and all(
                own is None or any(own is after[k] for k in written) for own in results.values()
            ),
            seeds=seeds,
            draw=draw,
            unread=[name for name, own in inputs.items() if own not in watch.read and not is_blind],
            digest=watch.digest.hexdigest()
            if watch.is_proof and not (is_blind or is_outside)
            else None,
            is_opaque=is_outside and not seeds and bool(values),
            needs_host=watch.is_needed,
            captured=watch.captured,
        )

    def start(self, expected: Expected, values: Tensors) -> Callable[[], Tensors]:
        """Sets up another run, with nothing in it that is not the reference's own."""
        put_back(expected.captured)
        tensors, arrays, wrt = self.prepare(values)

        def run() -> Tensors:
            with OnHost() if expected.needs_host else nullcontext():
                results, after = self.forward(tensors, arrays, Exits())
                outputs = as_outputs(results)
                outputs.update((name, as_tensor(after[name])) for name in expected.written)
                return {**outputs, **self.backward(outputs, wrt, expected.seeds)}

        return run

    def measure(self, expected: Expected, arithmetics: Collection[str]) -> Criteria:
        def body(operands: list[Tensor]) -> list[Tensor]:
            outputs = self.start(expected, dict(zip(expected.values, operands)))()
            return [outputs[name].detach().clone() for name in expected.outputs]

        golden, models = expected.tensors(), sorted(arithmetics)
        try:
            if not expected.is_opaque:
                return study(lambda _: self.start(expected, expected.values), golden, models)
            with as_op(body) as op:
                operands = list(expected.values.values())
                return study(lambda _: lambda: dict(zip(golden, op(operands))), golden, models)
        except (Unmeasurable, TooLarge) as error:
            raise OracleError(
                f"the oracle cannot judge by this reference: {error}\n"
                "hint: `rtol`, `atol` or `ulps` need no budget"
            ) from error
        finally:
            put_back(expected.captured)

    def golden(
        self,
        expected: Expected,
        arithmetics: Collection[str],
        inconclusive: str | None = None,
        file: Path | None = None,
    ) -> Golden:
        """With no `arithmetics` it has no budgets, so that only PyTorch's own bits pass."""
        __tracebackhide__ = True
        if not arithmetics:
            return as_golden(expected, Criteria(), [""], "", inconclusive)
        content = ""
        if expected.digest:
            facts = expected.digest, sorted(arithmetics), inconclusive, goldens.provenance()
            content = hashlib.sha256(repr(facts).encode()).hexdigest()
            if found := goldens.find(content, file):
                return found
        self.require_repeatable(expected)
        with oracle(expected.values):
            criteria = self.measure(expected, arithmetics)
        made = as_golden(expected, criteria, arithmetics, content, inconclusive)
        if content:
            goldens.keep(content, made, file)
        return made

    def require_repeatable(self, expected: Expected) -> None:
        """This also finds a reference that a kernel has tampered with since."""
        __tracebackhide__ = True

        def again(_: object = None) -> tuple[Tensor, ...]:
            own = self.observe(expected.values, expected.draw)
            if own.outputs != expected.outputs:
                raise Broken
            return ()

        try:
            with oracle(expected.values):
                repeatable("", {}, again, again)
        except Broken:
            raise OracleError(
                "the reference gives other results each time, which no kernel can repeat: it draws "
                "random numbers, keeps state, or leaves memory unset\n"
                "hint: call `eval()` on a module, and pass a random mask as an argument"
            ) from None


@contextmanager
def oracle(values: Tensors) -> Iterator[None]:
    inputs = [
        {"dtype": dtype_name(own.dtype), "bytes": own.numel() * own.element_size()}
        for own in values.values()
    ]
    with ExitStack() as stack:
        stack.enter_context(preserved())
        set_flags(oracle_flags())
        # The caller's filters may turn a warning of some replay into an error.
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            # The oracle must see the calls of a compiled reference one by one.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(products({"inputs": inputs}, HOST))
        yield


@contextmanager
def blamed(how: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OracleError(f"the reference {how} {type(error).__name__}: {error}") from error


def as_outputs(results: dict[str, Any]) -> Tensors:
    found = {name: as_result(leaf) for name, leaf in results.items()}
    return {name: tensor for name, tensor in found.items() if tensor is not None}


def as_text(name: str, leaf: Any) -> str:
    if leaf is None or isinstance(leaf, (str, bytes, int, Enum, torch.dtype, torch.device)):
        return repr(leaf)
    raise OracleError(
        f"the reference's `{name}` is a {type(leaf).__name__}, which cannot be compared; return "
        "tensors or numbers, in tuples, lists, dicts or dataclasses"
    )


def encode(name: str, tensor: Tensor) -> Encoded:
    if tensor.dtype not in DTYPE_NAMES or tensor.is_nested or tensor.is_meta:
        kind = "nested" if tensor.is_nested else "meta" if tensor.is_meta else tensor.dtype
        raise OracleError(f"the reference's `{name}` is {kind}, which cannot be compared")
    return encoded(name, tensor)


def seed(result: Tensor, key: str) -> Tensor:
    """As for a case: unequal values of both signs, and none near zero, which would hide a fault."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "little")
    shape = [*result.shape, 2] if result.is_complex() else result.shape
    drawn = torch.rand(shape, generator=torch.Generator().manual_seed(number)).mul_(3).sub_(1.5)
    drawn += torch.full_like(drawn, 0.5).copysign(drawn)
    return (torch.view_as_complex(drawn) if result.is_complex() else drawn).to(result.dtype)
