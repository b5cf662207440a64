"""What the numbers in a port's names say: if `l_out-1` is layer 1, then `l_out-7` is layer 7."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from .layouts import Layout

NUMBER = re.compile(r"\d{1,9}")


class Prediction(NamedTuple):
    result: str
    layout: Layout
    # How many pairs follow its pattern.
    votes: float


def masked(name: str) -> str:
    return NUMBER.sub("{}", name)


def natural(name: str) -> list[tuple[int, str]]:
    """A key that sorts `x2` before `x10`."""
    parts = re.split(r"(\d{1,9})", name)
    return [(int(part), "") if at % 2 else (0, part) for at, part in enumerate(parts)]


def templates(name: str) -> Iterator[tuple[str, int]]:
    """`name` without one of its numbers, and that number."""
    for found in NUMBER.finditer(name):
        yield name[: found.start()] + "{}" + name[found.end() :], int(found[0])


def families(names: Iterable[str]) -> Iterator[dict[str, int]]:
    """Names that differ in one number. Also those that have a running count, as `017_q` has."""
    by_one: dict[str, dict[str, int]] = defaultdict(dict)
    by_all: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for name in names:
        for at, (template, number) in enumerate(templates(name)):
            by_one[template][name] = by_all[masked(name), at][name] = number
    yield from (family for family in by_one.values() if len(family) > 1)
    for family in by_all.values():
        least = min(family.values())
        stride = math.gcd(*(number - least for number in family.values()))
        if stride and len(set(family.values())) == len(family):
            yield {name: (number - least) // stride for name, number in family.items()}


def predictions(
    names: Iterable[str], known: Mapping[str, tuple[str, Layout]], roles: Mapping[str, str]
) -> dict[str, Prediction]:
    """The result that each name stands for, if most `known` ones like it follow a pattern."""
    by_role = {own: result for result, role in roles.items() for own in templates(role)}
    found: dict[str, Prediction] = {}
    for family in families(names):
        votes: dict[tuple[str, int, Layout], float] = defaultdict(float)
        total = 0.0
        for name in [name for name in family if name in known]:
            result, layout = known[name]
            # In a tie, the likeness of the names decides, and then the plainer layout.
            weight = 1 + 0.01 * SequenceMatcher(None, name, roles[result]).ratio()
            weight += 0.005 * (not layout.permute)
            total += weight
            for template, number in templates(roles[result]):
                votes[template, number - family[name], layout] += weight
        for (template, offset, layout), weight in votes.items():
            for name, number in family.items() if 2 * weight > total else ():
                predicted = by_role.get((template, number + offset))
                if predicted and (name not in found or weight > found[name].votes):
                    found[name] = Prediction(predicted, layout, weight)
    return found
