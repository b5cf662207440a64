"""Between the harness's request and a comparison."""

from __future__ import annotations

import math
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor
from twinsor_oracle.codec import bytes_of, decode_dtype, encode_output
from twinsor_oracle.protocol import Json

from .comparison import Comparison, Expected
from .graph import Graph, count
from .layouts import Layout, merges_into, resolved
from .pairs import Dump, Pair
from .places import layer_of, own_steps, suspects
from .weights import Stored, Weights


class Answer:
    def __init__(self, request: Json, source: Path, data: BinaryIO) -> None:
        self.request, self.data = request, data
        self.source = torch.from_file(str(source), size=source.stat().st_size, dtype=torch.uint8)
        inputs = {own["name"]: self.tensor(own["values"]) for own in request["inputs"]}
        self.graph = Graph(request["steps"], request["layers"], inputs)
        self.dumps = [
            Dump(own["name"], self.tensor(own["values"]), own["cut"] and self.tensor(own["cut"]))
            for own in request["dumps"]
        ]

    def tensor(self, place: Json) -> Tensor:
        dtype, start = decode_dtype(place["dtype"]), place["offset"]
        data = self.source[start : start + count(place["shape"]) * dtype.itemsize]
        return data.view(dtype).view(place["shape"])

    def stored(self, x: Tensor) -> Json:
        header, dense = encode_output("", x)
        offset = self.data.tell()
        self.data.write(bytes_of(dense) if dense.numel() else b"")
        return {"dtype": header["dtype"], "shape": header["shape"], "offset": offset}

    @torch.no_grad()
    def make(self) -> Json:
        request, graph = self.request, self.graph
        weights = {
            own["name"]: Stored(self.tensor(own["values"]), own["stored"])
            for own in request["weights"]
        }
        comparison = Comparison(graph, request["precision"], weights)
        misfits: list[Json] = []
        pairs = self.mapped(misfits) if request["is_mapped"] else comparison.pair(self.dumps)
        found = comparison.judge(pairs)
        covered = [one.pair.result for one in found] + [own["result"] for own in misfits]
        uncovered = graph.uncovered(covered, request["wanted"])
        described = [self.described(one, found, comparison) for one in found]
        for own, one in zip(described, found):
            own.update(self.tensors(one))
        hints = [
            {
                "precision": words,
                "failing": [own["dump"] for own, one in zip(described, others) if one.fails],
            }
            for words, others in comparison.hints(found)
        ]
        return {
            "pairs": described,
            "misfits": misfits,
            "strays": [
                (self.dumps.index(pair.dump), graph.maker[pair.result].layer)
                for pair in comparison.strays
            ],
            "inputs": [at for at, dump in enumerate(self.dumps) if dump.name in comparison.inputs],
            "uncovered": (suspects(graph, uncovered, "") or [uncovered[-1].layer])
            if uncovered
            else [],
            "notes": comparison.notes,
            "hints": hints,
            "weights": comparison.weights and self.weights(comparison.weights, found),
        }

    def mapped(self, misfits: list[Json]) -> list[Pair]:
        pairs = []
        for at, (dump, entry) in enumerate(zip(self.dumps, self.request["dumps"])):
            result = entry["result"]
            shape = self.graph.shapes.get(result, ())
            index = resolved(entry["slice"], shape)
            layout = Layout(extents=index or ())
            fits = merges_into(tuple(dump.values.shape), layout.part_shape(shape))
            fits |= not entry["has_shape"] and dump.values.shape == (
                count(layout.part_shape(shape)),
            )
            if index is not None and fits and result in self.graph.shapes:
                pairs.append(Pair(dump, result, layout, "map"))
            else:
                position = self.graph.position(result)
                misfits.append({"dump": at, "result": result, "position": position, "shape": shape})
        return pairs

    def described(self, one: Expected, found: list[Expected], comparison: Comparison) -> Json:
        graph, pair = self.graph, one.pair
        dumped = {own.pair.result for own in found}
        whole = {own.pair.result for own in found if not own.pair.layout.extents}
        steps = own_steps(graph, pair.result, dumped)
        layer = layer_of(graph, pair.result, steps)
        # What a slice leaves out of a wrong result is wrong too, and goes on unseen.
        unseen = {name for step in graph.behind([pair.result], whole) for name in step.reads}
        origins = [own for own in found if own.fails and own.pair.result in unseen - whole]
        shape, layout = graph.shapes[pair.result], pair.layout
        is_plain = layout.permute or merges_into(tuple(pair.dump.values.shape), one.value.shape)
        return {
            "dump": self.dumps.index(pair.dump),
            "result": pair.result,
            "position": graph.position(pair.result),
            "layer": layer,
            "is_output": layer in graph.handed_on_by(pair.result),
            "suspects": suspects(graph, steps, layer),
            "may_follow": bool(origins),
            "by": pair.by,
            "reshape": (layout.reshape or None) if is_plain else one.value.shape,
            "permute": layout.permute or None,
            "slice": [
                [None, None] if stop - start == size else -1 if stop == size else start
                for (start, stop), size in zip(layout.extents, shape)
            ],
            "local": finite(one.local),
            "accumulated": finite(comparison.accumulated[pair]),
            "usual": finite(one.usual),
            "share": finite(one.share),
        }

    def tensors(self, one: Expected) -> Json:
        is_double = self.graph.dtypes[one.pair.result] == torch.float64
        dtype = torch.float64 if is_double else torch.float32
        current = one.current
        if one.value.is_floating_point():
            current = current.to(dtype)
        elif (current.to(one.value.dtype).to(current.dtype) == current).all():
            current = current.to(one.value.dtype)
        table = one.limits.table
        return {
            "current": self.stored(current),
            "truth": self.stored(one.value),
            "budget": self.stored(one.limits.budget),
            "limits": None if table is None else self.stored(table),
        }

    def weights(self, weights: Weights, found: list[Expected]) -> Json:
        graph, by_result = self.graph, {one.pair.result: one for one in found}
        wrong: list[Json] = []
        doubtful: list[Json] = []
        for one in (one for one in weights.matches if one.fault):
            step = next(iter(graph.users(one.key)), graph.steps[0])
            shown = by_result.get(graph.first_after(one.key, by_result) or "")
            # One that no layer stores as the model does, and that does no harm, is a convention.
            is_harmless = shown is not None and not shown.fails
            own = {"name": one.name, "layer": step.layer, "position": step.at, "fault": one.fault}
            is_sure = one.is_certain and weights.has_right_siblings(one)
            (doubtful if is_harmless and not is_sure and not one.is_named else wrong).append(own)
        given = {one.key for one in weights.matches}
        return {
            "used": sum(not one.fault for one in weights.matches),
            "wrong": sorted(wrong, key=lambda own: own["position"]),
            "doubtful": doubtful,
            "unpaired": weights.unpaired,
            "lacking": [
                next(iter(graph.users(key)), graph.steps[0]).layer
                for key, x in weights.model.items()
                if key not in given and x.dim() == 2 and weights.is_weight(key)
            ],
        }


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
