"""Checks that each finding still holds, and is listed everywhere that it should be.

Usage: check.py CONFIRM SUMMARY, where CONFIRM is the binary of main.rs, and SUMMARY is that of
`twinsor verify` on the folder of findings.
"""

from __future__ import annotations

import json
import math
import re
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from findings import FINDINGS, Finding, Outcome

ROOT = Path(__file__).resolve().parents[3]
# The listed values have six digits.
PRECISION = 5e-6
# The verdicts that show a fault. A gradient that candle fails to compute is `partial`.
FAULTS = {"different", "error", "partial"}


def is_same(a: Outcome, b: Outcome) -> bool:
    if isinstance(a, str) or isinstance(b, str) or len(a) != len(b):
        return a == b
    return all(
        math.isclose(x, y, rel_tol=PRECISION) or (math.isnan(x) and math.isnan(y))
        for x, y in zip(a, b)
    )


def on_pytorch(finding: Finding) -> Outcome:
    try:
        result = finding.program()
    except RuntimeError:
        return "error"
    return torch.as_tensor(result).double().flatten().tolist()


def on_candle(binary: str) -> dict[str, Outcome]:
    lines = subprocess.run([binary], check=True, capture_output=True, text=True).stdout
    return {
        name: [float(x) for x in text[1:-1].split(",") if x] if text[0] == "[" else text
        for name, text in (line.split(" ", 1) for line in lines.splitlines())
    }


def unmatched(place: str, listed: Iterable[str], wanted: Iterable[str]) -> Iterator[str]:
    for name in sorted(set(listed) ^ set(wanted)):
        yield f"{name}: is in only one of findings.py and {place}"


def problems(binary: str, summary: Path) -> Iterator[str]:
    candle = on_candle(binary)
    run = json.loads(summary.read_text())
    results, device = run["results"], run["runners"][0]["device"]
    verdicts = {r["case"].split("findings/", 1)[1]: r["verdict"] for r in results}
    yield from unmatched("main.rs", candle, FINDINGS)
    yield from unmatched("the case files", verdicts, FINDINGS)

    causes = {name.split("/")[0] for name in FINDINGS}
    page = (ROOT / "docs/candle.md").read_text()
    yield from unmatched("docs/candle.md", re.findall(r"findings/(\w+)\.toml", page), causes)
    expected = (ROOT / "oracle/expected/candle.toml").read_text()
    for cause in set(re.findall(r'\[\[known\]\]\nreason = "(\w*)', expected)) - causes:
        yield f"{cause}: the expectations file names no finding"

    for name, finding in FINDINGS.items():
        if is_same(finding.pytorch, finding.candle):
            yield f"{name}: the listed outcomes do not differ"
        shows = finding.device in device
        wanted = finding.candle if shows else finding.pytorch
        for side, listed, found in [
            ("PyTorch", finding.pytorch, on_pytorch(finding)),
            ("candle", wanted, candle.get(name, wanted)),
        ]:
            if not is_same(found, listed):
                yield f"{name}: {side} gives {found}, and not {listed}"
        if name in verdicts and (verdicts[name] in FAULTS) != shows:
            yield f"{name}: its case is {verdicts[name]}"


def main() -> None:
    binary, summary = sys.argv[1:]
    # One finding is the variance of nothing, of which PyTorch warns.
    warnings.filterwarnings("ignore", "var")
    if found := list(problems(binary, Path(summary))):
        sys.exit("\n".join(found))
    print(
        f"{len(FINDINGS)} programs give what is listed without the harness, and their cases agree"
    )


if __name__ == "__main__":
    main()
