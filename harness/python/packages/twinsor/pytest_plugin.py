"""Gathers every check of a run of pytest into Twinsor's reports. pytest loads it by itself."""

from __future__ import annotations

import json
import re
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from . import _native
from . import _session as session
from ._report import Json

RUNNER = "kernel"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("twinsor")
    group.addoption(
        "--twinsor-reports",
        metavar="FOLDER",
        help="where the reports of all checks go (default: reports/ in the root folder)",
    )
    parser.addini("twinsor_reports", "the default for --twinsor-reports, from the root folder")
    group.addoption(
        "--twinsor-save", metavar="FOLDER", help="save each check that fails as a case file there"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Checks(config))


class Checks:
    """The process that runs a test puts its checks on the test's report, which xdist passes on."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.found: list[Json] = []
        self.lines: list[str] = []

    def folder(self, option: str) -> Path | None:
        given = self.config.getoption(option)
        return self.config.invocation_params.dir / given if given else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        cache = getattr(self.config, "cache", None)
        goldens = partial(cache.mkdir, "twinsor") if cache else None
        outer, session.current = session.current, session.Test(item.nodeid, goldens)
        yield
        session.current = outer

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report, test = (yield).get_result(), session.current
        if test and test.entries:
            entries, test.entries = test.entries, []
            report.twinsor = json.dumps([self.stored(own, item, report) for own in entries])

    def stored(self, entry: session.Entry, item: pytest.Item, report: pytest.TestReport) -> Json:
        outcome = {**entry.report.outcome, "case": item.nodeid, "runner": RUNNER}
        saved = ""
        if outcome["failed"] and not report.failed:
            # As with `xfail`, or `pytest.raises(twinsor.Mismatch)`.
            outcome["listed"] = getattr(report, "wasxfail", "") or "the test expects it"
            outcome["failed"] = False
            if outcome["verdict"] not in ("inconclusive", "unsupported"):
                outcome["verdict"] = "known"
        elif outcome["failed"] and outcome["verdict"] != "oracle_error":
            saved = self.save(entry, item, outcome)
        about = {"torch": entry.torch, "devices": entry.devices, "seed": entry.seed, "saved": saved}
        return {"outcome": outcome, "facts": entry.facts, "detail": entry.detail, **about}

    def save(self, entry: session.Entry, item: pytest.Item, outcome: Json) -> str:
        folder = self.folder("--twinsor-save")
        if folder is None:
            return ""
        name = re.sub(r"\W+", "_", item.nodeid.replace(".py::", "_"), flags=re.ASCII).strip("_")
        path = folder / f"{name[-100:]}.toml"
        try:
            entry.report.save(path)
        except (OSError, TypeError, ValueError) as error:
            return f"{item.nodeid} is not saved: {error}"
        from twinsor._saving import command

        outcome["rerun"] = command(path, self.config.rootpath)
        return f"saved: twinsor {command(path, self.config.invocation_params.dir)}"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(self.config, "workerinput") and str(report.outcome) != "rerun":
            self.found += json.loads(getattr(report, "twinsor", "[]"))

    def pytest_sessionfinish(self) -> None:
        if not self.found:
            return
        checks = sorted(self.found, key=lambda own: own["outcome"]["case"])
        counts: dict[str, int] = {}
        for outcome in (own["outcome"] for own in checks):
            count = counts[outcome["case"]] = counts.get(outcome["case"], 0) + 1
            outcome["case"] += f"#{count}" if count > 1 else ""
        devices = ", ".join(sorted({device for own in checks for device in own["devices"]}))
        run = {
            "checks": checks,
            "torch": checks[0]["torch"],
            "runner": {"name": RUNNER, "device": devices or None},
            "seeds": sorted({own["seed"] % (1 << 64) for own in checks}),
        }
        root, default = self.config.rootpath, self.config.getini("twinsor_reports") or "reports"
        folder = self.folder("--twinsor-reports") or root / default
        totals, page, obstacle = _native.publish(json.dumps(run), root, folder)
        advice = "choose another folder with --twinsor-reports"
        self.lines = [own["saved"] for own in checks if own["saved"]]
        self.lines += [f"report: {page}" if page else f"no reports: {obstacle}; {advice}", totals]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.lines:
            terminalreporter.section("twinsor")
        for line in self.lines:
            terminalreporter.line(line)
