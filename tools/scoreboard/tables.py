"""What the page and the Markdown both say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .bugs import CONFIRMED, Bug, Trial
from .libraries import Entry
from .scores import COLUMNS, SEVERITIES, Score

COUNTS_NOTE = (
    "Each runs with the few settings of `runners/LIBRARY/settings.toml`, and with no expectations "
    "file. `as declared` cases pass by a convention named there, and `declined` ones are beyond "
    "the library or its runner. So the counts do not rank the libraries. `unexplained` are the "
    "failures that no bug below accounts for. "
    "`inductor` is `torch.compile`, and `cpu`, `vulkan` and `cuda-sim` are our own. "
    "Neither `cuda-sim` nor lavapipe (llvmpipe), a software driver, is a GPU."
)
BUGS_NOTE = (
    "A bug is confirmed if its minimal case fails, and its script shows it with the library alone. "
    "What counts as a bug, and not as a convention, is model-labelled. One with no link may still "
    "have a report upstream."
)
OPS_NOTE = (
    "The cases that pass, of those that call only this op and were compared. Ops that only our own "
    "runners ran are left out."
)


@dataclass(frozen=True)
class Listed:
    """A bug, and its trial on each runner whose device should show it."""

    bug: Bug
    trials: dict[str, Trial]

    @property
    def confirmed_on(self) -> list[str]:
        return [name for name, trial in self.trials.items() if trial["state"] == CONFIRMED]

    @property
    def severity(self) -> str:
        found = {self.trials[name]["severity"] for name in self.confirmed_on}
        return next((each for each in SEVERITIES if each in found), "partial" if found else "")

    @property
    def state(self) -> str:
        if not self.trials:
            return f"not tried: needs {self.bug.device}" if self.bug.device else "not tried"
        if len(self.confirmed_on) == len(self.trials):
            return f"confirmed on {' and '.join(self.trials)}"
        return "; ".join(f"{name}: {trial['state']}" for name, trial in self.trials.items())


class Board:
    def __init__(
        self, scores: Sequence[tuple[Entry, Score]], bugs: Mapping[str, Sequence[Bug]]
    ) -> None:
        """`bugs` are by library."""
        self.scores = {entry.name: score for entry, score in scores}
        self.bugs: dict[str, list[Listed]] = {}
        for library in dict.fromkeys(entry.library for entry, _ in scores if entry.library):
            own = {entry.name: score["bugs"] for entry, score in scores if entry.library == library}
            listed = [
                Listed(
                    bug, {name: seen[bug.name] for name, seen in own.items() if bug.name in seen}
                )
                for bug in bugs[library]
            ]
            order = (*SEVERITIES, "partial", "")
            if listed:
                self.bugs[library] = sorted(listed, key=lambda each: order.index(each.severity))
        outside = [score for entry, score in scores if entry.library]
        self.ops = sorted({op for score in outside or self.scores.values() for op in score["ops"]})

    def confirmed(self, library: str) -> int:
        return sum(bool(each.confirmed_on) for each in self.bugs[library])

    def headline(self) -> str:
        counts = {name: count for name in self.bugs if (count := self.confirmed(name))}
        each = ", ".join(f"{count} in {name}" for name, count in counts.items())
        versions = " and ".join(sorted({score["torch"] for score in self.scores.values()} - {""}))
        found = f"Confirmed bugs: {sum(counts.values())}" + (f" ({each})" if each else "")
        return f"{found}. The oracle is PyTorch {versions}."

    def counts(self) -> list[list[str]]:
        """A table whose first row is its head."""
        rows = [["runner", "version", "device", "bugs", "cases run", *COLUMNS, "unexplained"]]
        for name, score in self.scores.items():
            bugs = sum(name in each.confirmed_on for own in self.bugs.values() for each in own)
            counts = [score["counts"][key] for key in COLUMNS]
            cases = f"{sum(counts):,}" + " (sample)" * score["is_sample"]
            about = [name, score["version"], score["device"], str(bugs), cases]
            rows.append([*about, *(f"{count:,}" for count in (*counts, len(score["unexplained"])))])
        return rows
