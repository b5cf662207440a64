"""Which result each dump stands for, where no map says.

Dumps that are plainly some result are paired at once. The first of the rest is the one that a fault
has changed, and goes by its name, its likeness or its order. The model then runs on from it, so
that those after it are plain again.
"""

from __future__ import annotations

import re
from functools import cache, partial
from typing import NamedTuple

from .graph import count, is_numbered
from .layouts import Layout, layouts, splits
from .likeness import SAMPLE, UNRELATED, Samples
from .pairs import Dump, Pair
from .patterns import masked, natural, predictions
from .walk import Walk

# Distances, as `likeness` has them. The first is an error of about a tenth.
PLAIN, ALIKE = 0.06, 1.0
# A fault adds what is unrelated to both, so its result may be nearer to the step before it.
FAVOUR_OF_OUTPUTS = 1.5
# After this many runs of the model, the rest are paired by likeness all at once.
ROUNDS = 12
# Fewer elements than this are like some result by chance.
LEAST_FOR_LIKENESS, LEAST_FOR_NEARNESS = 32, 8


class Candidate(NamedTuple):
    distance: float
    result: str
    layout: Layout


class Pairing:
    def __init__(self, walk: Walk, dumps: list[Dump]) -> None:
        self.walk, self.graph = walk, walk.graph
        self.dumps = {dump.name: dump for dump in sorted(dumps, key=lambda own: natural(own.name))}
        self.samples = Samples({name: dump.values for name, dump in self.dumps.items()})
        self.is_output = cache(lambda name: bool(self.graph.handed_on_by(name)))
        self.pairs: dict[str, Pair] = {}
        # The dumps that are inputs or weights, of which there is nothing to judge.
        self.inputs: dict[str, str] = {}
        self.candidates: dict[str, dict[str, Candidate]] = {}

    def run(self) -> list[Pair]:
        self.find_inputs()
        for round in range(ROUNDS + 1):
            before = len(self.pairs)
            self.measure()
            self.pair_plain()
            self.pair_by_name()
            if round == ROUNDS:
                self.pair_alike(len(self.graph.steps))
            # One that comes before the last plain one cannot have had much of an effect.
            self.pair_alike(self.frontier())
            if len(self.pairs) == before:
                self.pair_next()
            self.pair_copies()
            if len(self.pairs) == before or not self.left():
                break
        self.pair_by_name()
        self.pair_wholes()
        return list(self.pairs.values())

    def left(self) -> list[str]:
        return [name for name in self.dumps if name not in self.pairs and name not in self.inputs]

    def frontier(self) -> int:
        return max((self.graph.position(pair.result) for pair in self.pairs.values()), default=-1)

    def is_free(self, result: str, layout: Layout) -> bool:
        taken = (pair.layout.extents for pair in self.pairs.values() if pair.result == result)
        return all(index and layout.extents and index != layout.extents for index in taken)

    def is_of_kind(self, name: str, result: str) -> bool:
        """Whether both are floats, or neither."""
        dtypes = self.dumps[name].values.dtype, self.graph.dtypes[result]
        return dtypes[0].is_floating_point == dtypes[1].is_floating_point

    def add(self, name: str, candidate: Candidate, by: str) -> None:
        distance, result, layout = candidate
        self.pairs[name] = Pair(self.dumps[name], result, layout, by, distance)

    def find_inputs(self) -> None:
        for key, x in self.graph.inputs.items():
            shape = tuple(x.shape)

            def whole(dumped: tuple[int, ...], shape: tuple[int, ...] = shape) -> list[Layout]:
                return layouts(shape, (), dumped) if count(dumped) == count(shape) else []

            for name, distance, _ in self.samples.distances(x, "input", whole):
                # A result may be much like an input, but only a copy is no more than rounded.
                if distance < 2e-3:
                    self.inputs[name] = key

    def measure(self) -> None:
        graph = self.graph
        self.candidates = {name: {} for name in self.left()}
        self.samples.drop({*self.pairs, *self.inputs})
        for result, value, _ in self.walk.results(self.pairs.values()):
            if graph.root[result] == result:
                fine = splits(graph, result)
                choices = partial(layouts, graph.shapes[result], fine)
                for name, distance, layout in self.samples.distances(value, fine, choices):
                    if name in self.candidates:
                        self.candidates[name][result] = Candidate(distance, result, layout)

    def best(self, name: str, favour: float, candidates: list[Candidate]) -> Candidate | None:
        """Of equal results, such as a norm before and after a weight of ones, a module's output."""

        def rank(own: Candidate) -> float:
            is_output = self.is_output(own.result)
            is_copy = self.graph.maker[own.result].is_move and not is_output
            handicap = (1.0 if is_output else favour) * (1.01 if is_copy else 1.0)
            return (own.distance + 1e-6) * handicap

        values = self.dumps[name].values
        # A constant is as like one constant result as another.
        if values.numel() > 1 and (values == values.reshape(-1)[0]).all():
            return None
        return min((own for own in candidates if own.distance < ALIKE), key=rank, default=None)

    def pair_plain(self) -> None:
        found = {
            name: self.best(name, 1.02, list(self.candidates[name].values()))
            for name in self.left()
        }
        plain = [(own, name) for name, own in found.items() if own and own.distance < PLAIN]
        for own, name in sorted(plain, key=lambda both: both[0].distance):
            # A few numbers are near some result by chance.
            is_few = self.dumps[name].values.numel() < LEAST_FOR_NEARNESS
            is_last = "" in self.graph.handed_on_by(own.result) and not own.layout.extents
            is_doubtful = (is_few and not is_last) or not self.is_of_kind(name, own.result)
            if is_doubtful and own.distance > 1e-5:
                continue
            rivals = [pair for pair in self.pairs.values() if pair.result == own.result]
            rivals = [pair for pair in rivals if pair.layout.extents == own.layout.extents]
            if all(own.distance < 2 * pair.distance + 1e-3 for pair in rivals):
                self.add(name, own, "values")

    def pair_by_name(self) -> None:
        graph = self.graph
        known = {name: (pair.result, pair.layout) for name, pair in self.pairs.items()}
        roles = {name: role for name, role in graph.role.items() if role != name}
        predicted = predictions(self.dumps, known, roles)
        for name, (result, layout, votes) in predicted.items():
            pair = self.pairs.get(name)
            if pair:
                # A copy of its neighbour, as when a layer is skipped, is no match by values.
                twins = (own for own in self.pairs.values() if own.result == pair.result)
                others = [own.dump.name for own in twins if own is not pair]
                if votes < 2 or not any(masked(own) == masked(name) for own in others):
                    continue
            size = self.dumps[name].values.numel()
            fits = count(layout.part_shape(graph.shapes[result])) == size
            fits &= all(stop <= own for (_, stop), own in zip(layout.extents, graph.shapes[result]))
            fits &= not layout.permute or count(layout.reshape) == size
            if not fits or name in self.inputs or not self.is_free(result, layout):
                continue
            measured = self.candidates.get(name, {})
            distance = measured[result].distance if result in measured else UNRELATED
            nearest = min((own.distance for own in measured.values()), default=UNRELATED)
            # A running count that happens to fit one pair is no pattern.
            is_alike = distance < min(1.5 * nearest, ALIKE)
            if pair or is_alike or (votes >= 2 and nearest > ALIKE / 2):
                self.add(name, Candidate(distance, result, layout), "name")

    def pair_copies(self) -> None:
        """A wrong result may be dumped twice, as the output of two modules."""
        for pair in [pair for pair in self.pairs.values() if pair.distance >= PLAIN]:
            shape = self.graph.shapes[pair.result]
            for name in self.left():
                own = self.candidates[name].get(pair.result)
                if own and own.layout.extents == pair.layout.extents and own.distance < ALIKE:
                    values = own.layout.arranged(self.dumps[name].values, shape).double()
                    if values.equal(pair.layout.arranged(pair.dump.values, shape).double()):
                        self.add(name, own, "values")

    def pair_wholes(self) -> None:
        """A right slice must not stand in for a wrong dump of the whole result."""
        graph = self.graph
        for pair in list(self.pairs.values()):
            shape = graph.shapes[pair.result]
            sliced = pair.layout.arranged(pair.dump.values, shape).double()
            for name in self.left():
                own, values = self.candidates[name].get(pair.result), self.dumps[name].values
                pairs = (one for one in self.pairs.values() if one.result == pair.result)
                if not own or own.layout.extents or not all(one.layout.extents for one in pairs):
                    continue
                rivals = [
                    one for one in self.candidates[name] if graph.dtypes[one].is_floating_point
                ]
                part = pair.layout.part(own.layout.arranged(values, shape)).double()
                is_same = (part - sliced).norm() < PLAIN * sliced.norm()
                if is_same or rivals == [pair.result]:
                    self.add(name, own, "values" if is_same else "order")

    def guesses(self) -> list[tuple[Candidate, str]]:
        taken = {pair.result for pair in self.pairs.values() if not pair.layout.extents}
        found = []
        for name in self.left():
            size = min(self.dumps[name].values.numel(), SAMPLE)
            # The correlation must be five times what chance gives.
            most = max(2 - 10 / size**0.5, 0) ** 0.5 if size >= LEAST_FOR_LIKENESS else 0
            near = [own for own in self.candidates[name].values() if own.distance < most]
            nearest = min((own.distance for own in near), default=0.0)
            # One whose best match is taken is a step that the model does not have.
            near = [own for own in near if own.result not in taken and own.distance < 2 * nearest]
            near = [own for own in near if self.is_of_kind(name, own.result)]
            if own := self.best(name, FAVOUR_OF_OUTPUTS, near):
                found.append((own, name))
        return sorted(found, key=lambda both: both[0].distance)

    def pair_alike(self, before: int) -> None:
        for own, name in self.guesses():
            if self.graph.position(own.result) < before and self.is_free(own.result, own.layout):
                self.add(name, own, "values")

    def pair_next(self) -> None:
        """The first dump that a fault has changed."""
        graph = self.graph
        guesses = [both for both in self.guesses() if self.is_free(both[0].result, both[0].layout)]
        if guesses:
            nearest = [both for both in guesses if both[0].distance < 2 * guesses[0][0].distance]
            own, name = min(nearest, key=lambda both: graph.position(both[0].result))
            self.add(name, own, "values")
        else:
            self.pair_by_order()

    def pair_by_order(self) -> None:
        """Nothing is like anything, as after NaN: take the next output of a kind that is dumped."""
        graph = self.graph
        usual = {masked(graph.role[pair.result]): pair.layout for pair in self.pairs.values()}
        steps = graph.uncovered(pair.result for pair in self.pairs.values())
        tables = [step for step in graph.steps if step.op == "embedding" and not self.pairs]
        for step in [*tables, *steps]:
            result = step.results[0]
            names = [name for name in self.left() if result in self.candidates[name]]
            names = [name for name in names if self.dumps[name].values.is_floating_point()]
            if step in tables:
                # Other tokens than the case's make everything differ from here on.
                names = [name for name in names if re.search("(?i)emb|wte", name)]
            elif not names or not (masked(graph.role[result]) in usual or self.ends_block(result)):
                continue
            if names:
                name = min(names, key=lambda own: min(self.candidates[own][result].distance, 1.25))
                own, shape = self.candidates[name][result], tuple(self.dumps[name].values.shape)
                if own.distance > ALIKE:
                    fitting = layouts(graph.shapes[result], splits(graph, result), shape)
                    layout = usual.get(masked(graph.role[result]), fitting[0])
                    own = own._replace(layout=layout if layout in fitting else fitting[0])
                self.add(name, own, "order")
                return

    def ends_block(self, result: str) -> bool:
        return any(is_numbered(own) or not own for own in self.graph.handed_on_by(result))
