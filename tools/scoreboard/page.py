"""scoreboard.html: one file with no script, in the style of report.html."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path
from string import Template

from .bugs import LANGUAGES
from .libraries import ROOT
from .scores import SEVERITIES
from .tables import BUGS_NOTE, COUNTS_NOTE, OPS_NOTE, Board, Listed

HERE = Path(__file__).parent
_TONES = dict(zip(SEVERITIES, ("bad", "bad", "warn", "note")))


def prose(words: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(words))


def _counts(board: Board) -> str:
    head, *rows = board.counts()
    lines = ["<tr>" + "".join(f"<th>{escape(each)}</th>" for each in head) + "</tr>"]
    for row in rows:
        cells = []
        for key, each in zip(head, row):
            tone = "faint" if each == "0" else _TONES.get(key, "")
            cells.append(f'<td class="{tone}">{escape(each)}</td>')
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return "\n".join(lines)


def _block(title: str, text: str) -> str:
    return f'<figure><figcaption>{title}</figcaption><pre class="box">{escape(text)}</pre></figure>'


def _bug(listed: Listed) -> str:
    bug = listed.bug
    case, script = (escape(str(path.relative_to(ROOT))) for path in (bug.case, bug.script))
    link = f'<a href="{escape(bug.link)}">upstream</a>' if bug.link else ""
    tone = _TONES.get(listed.severity, "warn")
    blocks = [_block(f"Minimal case <small>{case}</small>", bug.program)]
    for name, trial in listed.trials.items():
        blocks.append(_block(f"What the script prints on {escape(name)}", trial["output"]))
    title = f"{LANGUAGES[bug.script.suffix]}, without Twinsor <small>{script}</small>"
    return (
        f'<details><summary><span class="badge {tone}">{listed.severity or "unconfirmed"}</span>'
        f"<span>{prose(bug.sentence)} {link}</span>"
        f'<span class="faint">{escape(listed.state)}</span></summary>\n'
        f'<div class="pair"><div>{"".join(blocks)}</div>\n'
        f"{_block(title, bug.script.read_text(encoding='utf-8').strip())}</div></details>"
    )


def _cell(count: tuple[int, int, str | None] | None) -> str:
    if count is None:
        return "<td></td>"
    passed, compared, severity = count
    note = f" <b>{escape(severity)}</b>" if severity else ""
    return f'<td class="{_TONES.get(severity or "", "good")}">{passed}/{compared}{note}</td>'


def render(board: Board) -> str:
    sections, links = [], []
    for library, bugs in board.bugs.items():
        name = escape(library)
        links.append(f'<a href="#{name}">{name}</a>')
        count = f"{board.confirmed(library)} of {len(bugs)} confirmed"
        sections += [f'<h3 id="{name}">{name} <small>{count}</small></h3>', *map(_bug, bugs)]
    rows = [
        f"<tr><th>{escape(op)}</th>"
        + "".join(_cell(score["ops"].get(op)) for score in board.scores.values())
        + "</tr>"
        for op in board.ops
    ]
    styles = (ROOT / "harness/report/src/format/page/page.css", HERE / "page.css")
    return Template((HERE / "page.html").read_text(encoding="utf-8")).substitute(
        style="".join(path.read_text(encoding="utf-8") for path in styles),
        links=" ".join(links),
        headline=escape(board.headline()),
        counts=_counts(board),
        counts_note=prose(COUNTS_NOTE),
        bugs_note=prose(BUGS_NOTE),
        bugs="\n".join(sections),
        ops_note=prose(OPS_NOTE),
        runners="".join(f"<th>{escape(name)}</th>" for name in board.scores),
        ops="\n".join(rows),
    )
