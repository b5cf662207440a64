"""Watches a run of the reference: keeps it on the host, and notes all that it depends on."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from twinsor_oracle.codec import bytes_of
from twinsor_oracle.custom.modes import EXITS
from twinsor_oracle.dispatch import DispatchMode
from twinsor_oracle.storage import address

from ._tensors import HOST, SYMBOLIC, has_memory, is_numpy, is_wrapper, memory, view_of

# How the names of ops begin that only draw numbers. Attention and others have the same tag.
DRAWS = ("rand", "bernoulli", "normal", "uniform", "exponential")

# The ops by which a number leaves the tensors, so that Python may branch on it.
ITEMS = ("_local_scalar_dense", "equal", "allclose", "is_nonzero")

# Its kernel for a `_foreach_` op is a loop of plain calls, whose writes the oracle can follow.
LOOP = torch._C.DispatchKey.CompositeExplicitAutograd


class Exits(TorchFunctionMode):
    """Notes the floats that leave PyTorch, and which functions are called."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        # What each has become, and what it was.
        self.left: list[tuple[Any, Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.functions.append(getattr(func, "__name__", ""))
        result = func(*map(as_value, args), **{k: as_value(x) for k, x in (kwargs or {}).items()})
        if func in EXITS or func is Tensor.__dlpack__:
            self.left += [(result, args[0])] * (args[0].is_floating_point() or args[0].is_complex())
        return result

    def origin(self, leaf: Any) -> Any:
        """The tensor behind a result that has only been turned into an array."""
        found = [tensor for array, tensor in self.left if array is leaf and is_numpy(leaf)]
        is_kept = found and leaf.ctypes.data == found[0].data_ptr()
        return found[0] if is_kept else leaf


def as_value(argument: Any) -> Any:
    """A symbolic tensor would make results of its own kind before `OnHost` sees the call."""
    if not isinstance(argument, Tensor) or argument.device.type not in SYMBOLIC:
        return argument
    with _disable_current_modes():
        return argument.detach().to(HOST)


class OnHost(DispatchMode):
    """Takes calls for another device on the host, with copies of the tensors that lie there.

    What a reference draws from a seed of its own is a constant to the modes below this one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocks: dict[int | None, tuple[Tensor, Tensor]] = {}
        # Whether a run without this mode would be another.
        self.is_needed = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            # The subclass takes the call apart, and those calls come here.
            self.is_needed = True
            return NotImplemented
        args = [self.local(value) for value in args]
        kwargs = {key: self.local(value) for key, value in (kwargs or {}).items()}
        if op.overloadpacket.__name__.startswith("_foreach_") and op.has_kernel_for_dispatch_key(
            LOOP
        ):
            self.is_needed = True
            with self:
                return op._op_dk(LOOP, *args, **kwargs)
        if not is_draw(op):
            return self.call(op, args, kwargs)
        self.is_needed = True
        is_in_place = op.overloadpacket.__name__.endswith("_")
        with _disable_current_modes():
            drawn = self.call(op, [args[0].clone(), *args[1:]] if is_in_place else args, kwargs)
        return args[0].copy_(drawn) if is_in_place else drawn

    def call(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return op(*args, **kwargs)

    def local(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return list(map(self.local, value))
        device = value.device if isinstance(value, Tensor) else value
        if not isinstance(device, torch.device) or device.type in ("cpu", "meta"):
            return value
        self.is_needed = True
        if not isinstance(value, Tensor):
            return HOST
        with _disable_current_modes():
            if not has_memory(value):
                return value.detach().to(HOST)
            if address(value) not in self.blocks:
                self.blocks[address(value)] = value, memory(value).to(HOST)
            return view_of(self.blocks[address(value)][1], value)


def is_draw(op: Any) -> bool:
    name = op.overloadpacket.__name__
    return name.startswith(DRAWS) and torch.Tag.nondeterministic_seeded in op.tags


@cache
def writes_lists(op: Any) -> bool:
    written = (own for own in op._schema.arguments if own.alias_info and own.alias_info.is_write)
    return any(isinstance(own.type, torch.ListType) for own in written)


class Watch(OnHost):
    """Digests each ATen call, and the bytes of every tensor that the run does not make itself."""

    def __init__(self, inputs: Mapping[str, Tensor], exits: Exits) -> None:
        super().__init__()
        self.exits, self.digest = exits, hashlib.sha256()
        # The storages so far by their number, which no other may take over while this lives.
        self.numbers: dict[int | None, int] = {}
        self.kept: list[StorageWeakRef] = []
        self.computed: set[int | None] = set()
        self.read: set[int | None] = set()
        # The memory that it has not got as an argument, and what that held at first.
        self.captured: list[tuple[Tensor, Tensor]] = []
        # Whether equal digests prove that two goldens would be the same.
        self.is_proof = True
        # Whether floats are computed where the oracle cannot follow, as outside PyTorch.
        self.is_hidden = False
        self.spans = [span(x) for x in inputs.values() if has_memory(x)]
        for name, tensor in inputs.items():
            self.note(name, self.place(tensor, is_own=True), tensor.requires_grad)

    def note(self, *facts: Any) -> None:
        self.digest.update(repr(facts).encode())

    def call(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        is_own = op is torch.ops.aten.lift_fresh.default
        self.note(op, self.place(args, is_own), list(kwargs), self.place(list(kwargs.values())))
        operands = {address(leaf) for leaf in flat([args, list(kwargs.values())])}
        self.read |= operands
        is_item = op.overloadpacket.__name__ in ITEMS and operands & self.computed
        self.is_proof &= op.namespace == "aten" and not is_item and not is_draw(op)
        self.is_hidden |= writes_lists(op)
        result = op(*args, **kwargs)
        for tensor in flat(result):
            self.number(tensor)
            if not op.is_view and not is_own:
                self.computed.add(address(tensor))
        return result

    def number(self, tensor: Tensor) -> int:
        if not has_memory(tensor):
            self.is_proof = False
            return -1
        if address(tensor) not in self.numbers:
            self.numbers[address(tensor)] = len(self.numbers)
            self.kept.append(StorageWeakRef(tensor.untyped_storage()))
        return self.numbers[address(tensor)]

    def place(self, value: Any, is_own: bool = False) -> Any:
        """What stands for an operand in the digest. Memory that `is_own` is nobody else's."""
        if isinstance(value, list):
            return [self.place(item, is_own) for item in value]
        if not isinstance(value, Tensor):
            return value
        if is_wrapper(value) or not has_memory(value) or not value.is_cpu:
            self.is_proof = False
            return None
        if address(value) not in self.numbers:
            block = memory(value)
            self.digest.update(bytes_of(block))
            self.captured += [] if is_own else [(block, block.clone())]
            is_input = any(value.data_ptr() in own for own in self.spans)
            is_float = value.is_floating_point() or value.is_complex()
            self.is_hidden |= bool(self.exits.left) and is_float and not is_input
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return self.number(value), value.dtype, layout, value.is_conj(), value.is_neg()

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Afterwards `captured` has only what was written to, and that is as it was."""
        try:
            yield
        finally:
            self.captured = [pair for pair in self.captured if not torch.equal(*pair)]
            put_back(self.captured)


def put_back(captured: list[tuple[Tensor, Tensor]]) -> None:
    for block, before in captured:
        block.copy_(before)


def span(tensor: Tensor) -> range:
    storage = tensor.untyped_storage()
    return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def flat(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    for item in value if isinstance(value, (list, tuple)) else []:
        yield from flat(item)
