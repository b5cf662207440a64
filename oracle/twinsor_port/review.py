"""A second look at the pairs around a failure, by what the port's next dump follows from.

A port may dump a step that the model does not have, such as a product before its bias, which is
like some result but is not it. And one that skips a step dumps exactly the result before it.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from .pairing import PLAIN
from .pairs import Pair, in_order
from .patterns import masked
from .walk import Walk

# How many times smaller the next dump's error must become.
WITHOUT_STRAY, AFTER_MOVING = 1.5, 3.0
MOST_TRIALS = 12


class Review:
    def __init__(self, walk: Walk, pairs: list[Pair], failing: set[Pair]) -> None:
        self.walk, self.graph, self.failing = walk, walk.graph, failing
        self.pairs, self.trials = in_order(walk.graph, pairs), 0
        self.strays: list[Pair] = []

    def kinds(self) -> dict[tuple[str, bool], list[Pair]]:
        """The pairs of each step of the repeated layers. A result's second dump goes apart."""
        found, seen = defaultdict(list), set()
        for pair in sorted(self.pairs, key=lambda pair: pair.distance):
            place = (pair.result, pair.layout.extents)
            found[masked(self.graph.role[pair.result]), place in seen].append(pair)
            seen.add(place)
        return {kind: in_order(self.graph, pairs) for kind, pairs in found.items()}

    def following(self, pair: Pair) -> Pair | None:
        by_result = {own.result: own for own in self.pairs}
        return by_result.get(self.graph.first_after(pair.result, by_result) or "")

    def gain(self, pairs: list[Pair], shown: Pair) -> float:
        self.trials += 1
        before, after = (self.walk.errors(own, [shown])[0] for own in (self.pairs, pairs))
        return 0.0 if after == float("inf") else before / max(after, 1e-30)

    def run(self) -> bool:
        """Whether it changes anything."""
        before = list(self.pairs)
        self.drop_strays()
        self.move_early_ones()
        return self.pairs != before

    def drop_strays(self) -> None:
        kinds = sorted(self.kinds().items(), key=lambda both: self.pairs.index(both[1][0]))
        for (_, is_second), pairs in kinds:
            first = pairs[0]
            # A fault is in some layers or has an effect. A stray is in all, and has none.
            if not self.failing.issuperset(pairs) or self.trials >= MOST_TRIALS:
                continue
            rest = [own for own in self.pairs if own not in pairs]
            if is_second:
                is_stray = any(o.result == first.result and o not in self.failing for o in rest)
            elif len(pairs) == 1 and first.distance < PLAIN:
                is_stray = False
            else:
                shown = self.following(first)
                is_stray = shown is not None and shown not in pairs and shown in self.failing
                is_stray = is_stray and shown is not None and self.gain(rest, shown) > WITHOUT_STRAY
            if is_stray:
                self.pairs, self.strays = rest, self.strays + pairs

    def move_early_ones(self) -> None:
        graph, kinds = self.graph, self.kinds()
        for (_, is_second), pairs in kinds.items():
            for pair in pairs if is_second or len(pairs) <= 2 else ():
                shown = self.following(pair)
                if shown is None or shown not in self.failing:
                    continue
                taken = {own.result for own in self.pairs}
                later = [
                    name
                    for step in graph.behind([shown.result], taken)
                    for name in step.results
                    if step.at > graph.position(pair.result) and name not in taken
                    if graph.shapes.get(name) == graph.shapes[pair.result]
                    if graph.root[name] == name and (masked(graph.role[name]), False) in kinds
                ]
                for name in later[: max(min(MOST_TRIALS - self.trials, 2), 0)]:
                    moved = replace(pair, result=name, by="order")
                    trial = in_order(graph, [moved if own is pair else own for own in self.pairs])
                    if self.gain(trial, shown) > AFTER_MOVING:
                        self.pairs = trial
                        break
