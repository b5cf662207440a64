"""One comparison of dumps with a model, in this process."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from twinsor_import.model.graph import layer_of as module_of
from twinsor_oracle.dtypes import DTYPE_NAMES
from twinsor_port.comparison import Comparison, Expected
from twinsor_port.graph import Graph
from twinsor_port.pairs import Dump
from twinsor_port.places import layer_of, own_steps
from twinsor_port.weights import Stored


class Model:
    """As the harness would send its case."""

    def __init__(self, module: torch.nn.Module, example: Tensor) -> None:
        with torch.no_grad():
            program = torch.export.export(module, (example,))
        state, self.inputs = {**program.state_dict, **program.constants}, {}
        self.names: dict[str, str] = {}
        places: dict[int, str] = {}
        for spec in program.graph_signature.input_specs:
            value = state[spec.target].detach() if spec.target else example
            name = places.setdefault(value.data_ptr(), re.sub(r"\W", "_", spec.target or "tokens"))
            self.names[spec.arg.name], self.inputs[name] = name, value
        nodes = [node for node in program.graph.nodes if node.users and node.op == "call_function"]
        nodes = [node for node in nodes if hasattr(node.target, "_schema")]
        self.calls = [self.call(node) for node in nodes]
        self.layers = [module_of(node) for node in nodes]

    def call(self, node: Node) -> dict[str, Any]:
        op: Any = node.target
        args = {**dict(zip((own.name for own in op._schema.arguments), node.args)), **node.kwargs}
        kept = args.keys() - {"device", "layout", "pin_memory"}
        is_list = isinstance(node.meta["val"], (list, tuple))
        return {
            "op": op.overloadpacket.__name__,
            "overload": op._overloadname,
            "args": {name: self.argument(args[name]) for name in args if name in kept},
            "results": [own.name for own in (node.users if is_list else [node])],
        }

    def argument(self, value: Any) -> Any:
        if isinstance(value, Node):
            return {"tensor": self.names.get(value.name, value.name)}
        if isinstance(value, (list, tuple)):
            return [self.argument(item) for item in value]
        return {"dtype": DTYPE_NAMES[value]} if isinstance(value, torch.dtype) else value

    def compare(
        self,
        dumps: Mapping[str, Tensor],
        declared: Iterable[str] = (),
        weights: Mapping[str, Tensor] | None = None,
    ) -> Trial:
        graph = Graph(self.calls, self.layers, self.inputs)
        stored = {name: Stored(x, DTYPE_NAMES[x.dtype]) for name, x in (weights or {}).items()}
        with torch.no_grad():
            comparison = Comparison(graph, list(declared), stored)
            found = comparison.judge(comparison.pair([Dump(*own) for own in dumps.items()]))
        dumped = {one.pair.result for one in found}
        layers = {
            one.pair.dump.name: layer_of(graph, own, own_steps(graph, own, dumped))
            for one in found
            for own in [one.pair.result]
        }
        return Trial(comparison, {one.pair.dump.name: one for one in found}, layers)


class Trial(NamedTuple):
    comparison: Comparison
    # Both by the name of the dump.
    found: dict[str, Expected]
    layers: dict[str, str]

    @property
    def failing(self) -> list[str]:
        return [self.layers[name] for name, one in self.found.items() if one.fails]
