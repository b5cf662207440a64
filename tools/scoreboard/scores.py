"""From a run's summary.json to the few numbers that the scoreboard keeps of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from .bugs import Trial

#: The most serious first.
SEVERITIES = ("broken", "wrong", "imprecise", "convention")
PASSES = ("exact", "close")
#: Each case counts under one of these.
COLUMNS = ("identical", "as declared", *SEVERITIES, "partial", "declined", "not judged")


class Score(TypedDict):
    version: str
    device: str
    torch: str
    #: Whether it ran only a part of the suite.
    is_sample: bool
    counts: dict[str, int]
    #: For each op: the cases that pass, those that were compared, and the worst severity.
    ops: dict[str, tuple[int, int, str | None]]
    bugs: dict[str, Trial]
    #: The failing cases that no confirmed bug accounts for.
    unexplained: list[str]


def column(result: dict[str, Any]) -> str:
    verdict = result["verdict"]
    if result.get("conventions") and verdict in (*PASSES, "known"):
        return "as declared"
    if verdict in PASSES:
        return "identical"
    if verdict in ("oracle_error", "inconclusive"):
        return "not judged"
    if verdict in ("partial", "unsupported"):
        return "partial" if verdict == "partial" else "declined"
    return str(result.get("severity") or ("wrong" if verdict == "different" else "broken"))


def worst(results: Iterable[dict[str, Any]]) -> str | None:
    found = set(map(column, results))
    return next((severity for severity in SEVERITIES if severity in found), None)


def score(summary: dict[str, Any], name: str) -> Score:
    """That of the runner `name`, as yet with no bugs."""
    runner = next(each for each in summary["runners"] if each["name"] == name)
    results = [each for each in summary["results"] if each["runner"] == name]
    by_op = defaultdict(list)
    for result in results:
        ops = set(result.get("ops", []))
        # In a longer program, one op's fault would be laid on all the others.
        if len(ops) == 1 and column(result) in ("identical", "as declared", *SEVERITIES):
            by_op[ops.pop()].append(result)
    counts = Counter(map(column, results))
    return Score(
        version=runner.get("version", ""),
        device=", ".join(filter(None, (runner.get("device"), runner.get("driver")))),
        torch=summary.get("torch", ""),
        is_sample="shard" in summary or summary.get("selection", "cases") != "cases",
        counts={key: counts[key] for key in COLUMNS},
        ops={
            op: (sum(column(each) not in SEVERITIES for each in own), len(own), worst(own))
            for op, own in sorted(by_op.items())
        },
        bugs={},
        unexplained=[each["case"] for each in results if each["failed"]],
    )
