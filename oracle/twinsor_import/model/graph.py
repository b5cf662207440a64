"""An exported graph as steps that write to nothing, so that every result can be compared."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from .. import Refusal
from .refusing import refusing

# Without gradients or writes, these do nothing.
IDENTITIES = {"alias", "detach", "detach_", "lift_fresh", "lift_fresh_copy"}

MUST_RUN = (
    "the model must run on its example inputs, and an archive runs on the CPU: "
    "if it has ops that only a GPU has, export it from the CPU"
)


class Impure(Exception):
    """What keeps a graph from being taken call by call."""


@dataclass(eq=False)
class Stored:
    """A weight, a constant or an example input."""

    key: str
    value: Tensor


@dataclass(eq=False)
class Step:
    op: Any
    args: dict[str, Any]
    # The path of the innermost module that makes the call. The model's own is empty.
    layer: str
    # How many results it has, unless it returns one tensor.
    count: int | None
    # The positions of those that the model uses.
    used: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Result:
    step: Step
    index: int


def pure_steps(program: ExportedProgram) -> tuple[list[Stored], list[Step]]:
    """PyTorch's own functionalization is the second choice, since it takes many ops apart."""
    try:
        return Walk(program).needed()
    except Impure as cause:
        with refusing(f"rewrite the model, which {cause}", "export it without that"):
            program = program.run_decompositions({})
    try:
        return Walk(program).needed()
    except Impure as cause:
        raise Refusal(f"the model {cause}", "a case is a straight line of ATen calls") from None


class Walk:
    """Runs the graph on its example inputs, which shows its sizes and what shares storage."""

    def __init__(self, program: ExportedProgram) -> None:
        self.values: dict[Node, Any] = {}
        # Where each value comes from; a number stands for itself.
        self.sources: dict[Node, Any] = {}
        self.steps: list[Step] = []
        self.stored: dict[object, Stored] = {}
        nodes = list(program.graph.nodes)
        inputs = [node for node in nodes if node.op == "placeholder"]
        for node, (key, value) in zip(inputs, given(program)):
            self.place(node, key, value)
        with torch.no_grad():
            for node in nodes[len(inputs) : -1]:
                self.call(node)
        for node in inputs:
            source = self.sources[node]
            if isinstance(source, Stored) and not is_same(source.value, self.values[node]):
                raise Impure(f"changes `{source.key}`")
        self.outputs = map_arg(nodes[-1].args, self.sources.__getitem__)

    def place(self, node: Node, key: str, value: Any) -> None:
        self.values[node] = self.sources[node] = value
        if isinstance(value, Tensor):
            if value.layout != torch.strided or value.is_meta:
                raise Refusal(f"`{key}` is sparse or has no data", "cases hold dense tensors")
            # Tied weights are one input.
            place = (value.data_ptr(), value.dtype, value.shape, value.stride())
            self.sources[node] = self.stored.setdefault(place, Stored(key, value))
            self.values[node] = value.detach().clone()

    def call(self, node: Node) -> None:
        op: Any = node.target
        layer = layer_of(node)
        where = f" in `{layer}`" if layer else ""
        is_op = isinstance(op, torch._ops.OperatorBase)
        if node.op != "call_function":
            raise Impure("has a branch, a loop or another inner graph")
        if is_op and getattr(op, "namespace", "") != "aten":
            raise Impure(f"calls {op}{where}, which is no ATen op")
        args, kwargs = map_arg((node.args, node.kwargs), self.values.__getitem__)
        operands: Any = map_arg(node.args, self.sources.__getitem__)
        keywords = map_arg(node.kwargs, self.sources.__getitem__)
        name = op.overloadpacket.__name__ if is_op else ""
        if name in IDENTITIES:
            self.values[node], self.sources[node] = args[0], operands[0]
            return
        generator, pure = torch.get_rng_state(), op
        if is_op and op._schema.is_mutable:
            pure = twin(op)
            if pure is None or not self.may_copy(node, pure(*args, **kwargs)):
                raise Impure(f"writes with {name}{where} to a tensor that it reads again")
        with refusing(f"run {op}{where}", MUST_RUN):
            value = self.values[node] = op(*args, **kwargs)
        if not torch.equal(generator, torch.get_rng_state()):
            advice = "export the model after `eval()`, and pass any noise as an input"
            raise Refusal(f"{name}{where} draws random numbers, which no runner can repeat", advice)
        if op is operator.getitem:
            self.sources[node] = operands[0][operands[1]]
        elif not any(isinstance(leaf, Tensor) for leaf in tree_leaves(value)):
            self.sources[node] = value
        elif not is_op:
            raise Impure(f"calls {op}{where}, which is no ATen op")
        elif not isinstance(value, Tensor) and any(isinstance(item, list) for item in value):
            raise Impure(f"calls {op}{where}, whose results are nested")
        else:
            named = {arg.name: operand for arg, operand in zip(pure._schema.arguments, operands)}
            count = None if isinstance(value, Tensor) else len(value)
            step = Step(pure, {**named, **keywords}, layer, count)
            self.steps.append(step)
            results = [Result(step, index) for index in range(count or 1)]
            self.sources[node] = results[0] if count is None else results

    def may_copy(self, node: Node, copy: Tensor) -> bool:
        """Whether `copy` can stand for a write: nothing from before it is read after it."""
        assert isinstance(node.args[0], Node)
        target = self.values[node.args[0]]
        sharing = (
            earlier
            for earlier, value in self.values.items()
            if any(address(leaf) == address(target) for leaf in tree_leaves(value))
        )
        is_read = any(user > node for earlier in sharing for user in earlier.users)
        return not is_read and (copy.dtype, copy.shape) == (target.dtype, target.shape)

    def needed(self) -> tuple[list[Stored], list[Step]]:
        """What the model's outputs depend on."""
        read: set[Stored] = set()

        def use(values: Any) -> None:
            for source in tree_leaves(values):
                if isinstance(source, Result):
                    source.step.used.add(source.index)
                elif isinstance(source, Stored):
                    read.add(source)

        use([leaf for leaf in tree_leaves(self.outputs) if isinstance(leaf, Result)])
        for step in reversed(self.steps):
            use(step.args if step.used else [])
        steps = [step for step in self.steps if step.used]
        if not steps:
            raise Refusal("the model computes no tensor", "its `forward` must return one")
        return [one for one in self.stored.values() if one in read], steps


def given(program: ExportedProgram) -> list[tuple[str, Any]]:
    """The graph's inputs: weights by their names in the state dict, the rest by their own."""
    args, kwargs = program.example_inputs
    order = program.call_spec.in_spec.child(1).context
    examples = iter(tree_leaves((args, {name: kwargs[name] for name in order})))
    state = {**program.state_dict, **program.constants}
    found = []
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            found.append((spec.arg.name, next(examples)))
        elif spec.target in state and isinstance(state[spec.target], Tensor):
            found.append((spec.target, state[spec.target]))
        else:
            raise Refusal(f"the model's `{spec.arg.name}` is no tensor", "cases hold only tensors")
    return found


def layer_of(node: Node) -> str:
    stack = list(node.meta.get("nn_module_stack", {}).values())
    # A later call of the same module is marked `@1`, `@2` and so on.
    return str(stack[-1][0]).split("@")[0] if stack else ""


def twin(op: Any) -> Any:
    """The overload that takes the same arguments as an in-place one, and returns a new tensor."""

    def signature(op: Any) -> list[str]:
        return [f"{arg.type} {arg.name}" for arg in op._schema.arguments]

    name = op.overloadpacket.__name__
    pure = "__" + name[3:] if name.startswith("__i") else name[:-1]
    packet = getattr(torch.ops.aten, pure, None) if name.endswith("_") else None
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    fitting = (one for one in overloads if signature(one) == signature(op))
    return next(fitting, None) if signature(op)[0].startswith("Tensor ") else None


def address(value: Any) -> int | None:
    return int(value.untyped_storage()._cdata) if isinstance(value, Tensor) else None


def is_same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())
