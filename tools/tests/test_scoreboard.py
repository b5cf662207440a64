"""The scoreboard's counts, its confirmation of bugs, and what it writes. No library is needed."""

import os
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from scoreboard import bugs, markdown, page
from scoreboard.libraries import ENTRIES, ROOT, Entry, Failure
from scoreboard.scores import score
from scoreboard.tables import Board


def result(verdict, *ops, **fields):
    failed = verdict not in ("exact", "close", "partial", "unsupported")
    named = {"case": f"{verdict} {ops}", "runner": "lib"}
    return {**named, "ops": ops, "verdict": verdict, "failed": failed, **fields}


def summary(*results, **runner):
    return {"torch": "2.15.0", "runners": [{"name": "lib", **runner}], "results": results}


def test_each_case_counts_once_and_an_op_only_for_its_own_cases():
    found = score(
        summary(
            result("exact", "exp"),
            result("close", "exp", conventions=["poles"]),
            result("different", "exp", severity="imprecise"),
            result("different", "exp", "sum", severity="wrong"),
            result("crash", "max", severity="broken"),
            result("different", "max", severity="convention"),
            result("partial", "exp"),
            result("unsupported", "sin"),
            result("oracle_error", "exp"),
            result("exact", "exp", runner="another"),
        ),
        "lib",
    )
    assert set(found["counts"].values()) == {1}
    assert found["ops"] == {"exp": (2, 3, "imprecise"), "max": (0, 2, "broken")}


@pytest.mark.parametrize(
    ("script", "verdicts", "state"),
    [
        ("exit(3)", ["different"], "confirmed"),
        ("import os; os.kill(os.getpid(), 8)", ["crash"], "confirmed"),
        ("exit(0)", ["exact"], "not seen"),
        ("exit(3)", ["different", "close"], "its script and its case disagree"),
        ("exit(3)", ["unsupported"], "its script and its case disagree"),
        ("exit(3)", [], "its script and its case disagree"),
        ("exit(0)", ["different"], "its script and its case disagree"),
        ("exit(3)", ["oracle_error"], "its case is broken"),
        ("import no_such_library", ["different"], "its script is broken"),
        ("import os; os.kill(os.getpid(), 9)", ["different"], "its script is broken"),
    ],
)
def test_a_bug_is_confirmed_only_by_both_its_script_and_its_cases(script, verdicts, state):
    results = [result(verdict) for verdict in verdicts]
    assert bugs.confirm([sys.executable, "-c", script], os.environ, results)["state"] == state


@pytest.mark.parametrize(
    ("comment", "script", "message"),
    [
        ("", "a.py", "must open with a comment"),
        ("# Wrong.\n", "b.py", "needs one script"),
        ("# Wrong.\n# Upstream: javascript:alert(1)\n", "a.py", "one https address"),
    ],
)
def test_a_malformed_bug_is_refused(tmp_path, comment, script, message):
    (tmp_path / "a.toml").write_text(f'{comment}run = "y = exp(x)"\n')
    (tmp_path / script).touch()
    with pytest.raises(Failure, match=message):
        bugs.read(tmp_path / "a.toml")


def test_a_bug_explains_only_the_cases_that_it_names(tmp_path):
    header = "# Wrong.\n# Suite: nn/pool a/*,shape=[2]\n# Suite: b/c\n"
    (tmp_path / "a.toml").write_text(f'{header}run = "y = exp(x)"\n')
    (tmp_path / "a.py").touch()
    bug = bugs.read(tmp_path / "a.toml")
    assert bug.sentence == "Wrong."
    assert all(map(bug.explains, ["nn/pool/n=1", "a/x/n=1,shape=[2]", "b/c"]))
    assert not any(map(bug.explains, ["nn/pool3d/n=1", "a/x/n=1,shape=2", "a/b/c"]))


def test_every_script_belongs_to_a_bug_of_a_library_on_the_board():
    listed = [bug for entry in ENTRIES for bug in bugs.of_library(entry.folder)]
    files = {path for path in ROOT.glob("runners/*/bugs/*") if path.is_file()}
    assert files == {path for bug in listed for path in (bug.case, bug.script)}
    programs = (ROOT / "runners/candle/src/bugs.rs").read_text().split("programs! {\n")[-1]
    in_candle = [bug.name for bug in bugs.of_library(ROOT / "runners/candle")]
    assert programs.split("}")[0].split() == in_candle


def test_settings_are_at_most_15_lines_for_each_runner():
    for path in ROOT.glob("runners/*/settings.toml"):
        lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
        runners = sum(entry.folder == path.parent for entry in ENTRIES)
        assert 0 < len(lines) <= 15 * runners, path


def test_text_from_a_library_stays_text():
    odd = '<img src=x onerror="1"> | [a](b) $c\n# d'
    bug = replace(bugs.of_library(ROOT / "runners/candle")[0], sentence=odd, program=odd)
    found = score(summary(result("different", odd), version=odd, device=odd), "lib")
    found["bugs"][bug.name] = {"state": "confirmed", "severity": "wrong", "output": odd}
    board = Board([(Entry("lib", "lib"), found)], {"lib": [bug]})

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = lambda text: texts.append(text.strip())
    parser.feed(page.render(board))
    assert "img" not in tags
    # The version, device, sentence, case, output and op.
    assert texts.count(odd) == 6

    text = markdown.render(board)
    assert text.startswith("# Scoreboard\n\nConfirmed bugs: 1 (1 in lib).")
    assert text.count(r'\<img src=x onerror="1"\> \| \[a\](b) \$c \# d') == 4
    assert not re.search(r"(?<!\\)<", text)
