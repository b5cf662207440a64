"""A pair's place in the model's words: the layer to name, and the layers that it vouches for."""

from __future__ import annotations

from collections.abc import Container

from .graph import Graph, Step, enclosing, is_numbered, is_within


def own_steps(graph: Graph, result: str, dumped: Container[str]) -> list[Step]:
    """The steps between the dumps before `result` and it, less those that all layers share."""
    steps = [step for step in graph.behind([result], dumped) if not step.is_move]
    own = [step for step in steps if step.results[0] in graph.activations]
    return own or steps or [graph.maker[result]]


def layer_of(graph: Graph, result: str, steps: list[Step]) -> str:
    """The innermost module that hands `result` on and has all of `steps`, within one block."""
    modules = graph.handed_on_by(result) or [graph.maker[result].layer]
    blocks = [at for at, module in enumerate(modules) if is_numbered(module)]
    modules = modules[: blocks[-1] + 1] if blocks else modules[:1] + [m for m in modules[1:] if m]
    for module in modules:
        is_list = not blocks and any(has_block(module, step.layer) for step in steps)
        if all(is_within(step.layer, module) for step in steps) and not is_list:
            return module
    return modules[-1] if blocks else modules[0]


def has_block(module: str, path: str) -> bool:
    """Whether `path` lies in a numbered block inside `module`."""
    return any(is_numbered(own) and not is_within(module, own) for own in enclosing(path))


def suspects(graph: Graph, steps: list[Step], layer: str) -> list[str]:
    """The largest modules, up to blocks, that `steps` lie in, if some are outside `layer`."""
    if all(is_within(step.layer, layer) for step in steps) and layer:
        return []
    shown = {step.at for step in steps}
    others = {step.layer for step in graph.steps if step.at not in shown and not step.is_move}
    split = {module for path in others for module in enclosing(path)}
    found: dict[str, None] = {}
    for step in steps:
        whole = [own for own in enclosing(step.layer) if own and own not in split]
        blocks = [own for own in whole if is_numbered(own)]
        whole = [own for own in whole if not any(has_block(own, one.layer) for one in steps)]
        found[(blocks or whole or [step.layer])[-1]] = None
    return list(found) if len(found) > 1 else []
