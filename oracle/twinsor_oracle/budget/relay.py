"""What the replays of one piece of a large model hand to those of the later pieces.

Each replay goes on from where its namesake ended, so the budgets are those of the whole run, and
the oracle never holds more than a piece.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from ..dtypes import same
from ..storage import address
from .arithmetic import Arithmetic
from .failures import Unmeasurable
from .noise import NOISY_REPLAYS, Mode
from .reasons import Reason
from .tape import Ref, State


class ReplayName(NamedTuple):
    # The `repr` of its arithmetic, since a profile has no hash.
    arithmetic: str
    mode: Mode
    number: int = 0
    reasons: frozenset[Reason] = frozenset()

    def and_stand_ins(self) -> Iterator[ReplayName]:
        """A piece makes only the replays that it needs, so the next may need more."""
        yield self
        if self.mode in NOISY_REPLAYS:
            yield self._replace(number=self.number % NOISY_REPLAYS[self.mode])
        if self.mode is Mode.FUSED:
            yield self._replace(mode=Mode.ROUNDED)
        for arithmetic in self.arithmetic, repr(Arithmetic()):
            yield from (ReplayName(arithmetic, mode) for mode in (Mode.CLEAN, Mode.TRUTH))


@dataclass
class Relayed:
    """A result of one piece that another reads."""

    state: State
    # As `Study.opaque_ops` and `Tape.quantised` have it.
    opaque_op: str | None
    is_quantised: bool
    # Its elements in each replay, in row-major order.
    values: dict[ReplayName, Tensor] = field(default_factory=dict)

    def value(self, replay: ReplayName) -> Tensor | None:
        return next(
            (self.values[own] for own in replay.and_stand_ins() if own in self.values), None
        )

    def note(self, replay: ReplayName, value: Tensor) -> None:
        own, clean = value.flatten().clone(), self.value(replay)
        # If nothing unspecified has reached it, later pieces are spared those replays.
        if not replay.reasons or clean is None or not same(own, clean).all():
            self.values[replay] = own

    def variations(self) -> dict[Reason, int]:
        """As `Series.variations`."""
        found: dict[Reason, int] = {}
        for replay in self.values:
            for reason in replay.reasons:
                found[reason] = max(found.get(reason, 0), replay.number + 1)
        return found


class Relay:
    """It lasts from the request for a model's first piece to that for its last."""

    def __init__(self) -> None:
        self.relayed: dict[str, Relayed] = {}
        self.next = 0
        # The results of this piece and of earlier ones that later pieces read.
        self.needed: Collection[str] = ()
        # Those that this piece reads, by the address that they have in its present run.
        self.received: dict[int | None, Relayed] = {}

    def begin(self, number: int, needed: Collection[str]) -> None:
        if number not in (0, self.next):
            raise Unmeasurable("the oracle has lost the earlier pieces of this model")
        self.relayed = self.relayed if number else {}
        self.next, self.needed = number + 1, needed

    def receive(self, inputs: dict[str, Tensor]) -> None:
        shared = inputs.keys() & self.relayed.keys()
        self.received.clear()
        self.received.update((address(inputs[name]), self.relayed[name]) for name in shared)

    def hand_on(
        self, refs: dict[str, Ref], opaque_ops: dict[int, str], quantised: set[int]
    ) -> list[tuple[Ref, Relayed]]:
        """Those of a piece's outputs whose values its replays must note."""
        own = {
            name: Relayed(ref.state, opaque_ops.get(ref.storage), ref.storage in quantised)
            for name, ref in refs.items()
            if name in self.needed
        }
        kept = {name: one for name, one in self.relayed.items() if name in self.needed}
        self.relayed = {**kept, **own}
        return [(refs[name], one) for name, one in own.items()]


RELAY = Relay()
