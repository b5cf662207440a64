"""scoreboard.md."""

from __future__ import annotations

import re
from collections.abc import Sequence
from urllib.parse import quote

from .libraries import ROOT
from .tables import BUGS_NOTE, COUNTS_NOTE, OPS_NOTE, Board, Listed


def text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$@#!])", r"\\\1", " ".join(words.split()))


def prose(words: str) -> str:
    """Text with `code` in it. In a table, a bar ends the cell even inside code."""
    parts = re.split(r"(`[^`|]+`)", " ".join(words.split()))
    return "".join(
        part if at % 2 else re.sub(r"\S+", lambda word: text(word[0]), part)
        for at, part in enumerate(parts)
    )


def _table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def _bug(listed: Listed) -> list[str]:
    bug = listed.bug
    files = {"case": bug.case, "script": bug.script}
    links = [f"[{key}](../../{quote(str(path.relative_to(ROOT)))})" for key, path in files.items()]
    links += [f"[upstream]({bug.link})"] if bug.link else []
    return [listed.severity, prose(bug.sentence), text(listed.state), ", ".join(links)]


def _cell(count: tuple[int, int, str | None] | None) -> str:
    if count is None:
        return ""
    passed, compared, severity = count
    return f"**{passed}/{compared}** {text(severity)}" if severity else f"{passed}/{compared}"


def render(board: Board) -> str:
    parts = ["# Scoreboard", text(board.headline())]
    parts += ["`./just scoreboard` writes this, and [scoreboard.html](scoreboard.html)."]
    parts += [_table([list(map(text, row)) for row in board.counts()]), prose(COUNTS_NOTE)]
    parts += ["## Bugs", prose(BUGS_NOTE)]
    for library, bugs in board.bugs.items():
        head = ["severity", "bug", "state", "see"]
        parts += [f"### {text(library)}", _table([head, *map(_bug, bugs)])]
    rows = [["op", *map(text, board.scores)]]
    for op in board.ops:
        rows.append([text(op), *(_cell(score["ops"].get(op)) for score in board.scores.values())])
    return "\n\n".join([*parts, "## Ops", prose(OPS_NOTE), _table(rows)]) + "\n"
