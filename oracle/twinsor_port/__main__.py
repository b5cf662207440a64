"""Answers the request in the folder that it is given.

That has `request.json`, and gets `answer.json`. The tensors that each names lie in `request.bin`
and `answer.bin`, since they may be larger than memory.
"""

from __future__ import annotations

import json
import os
import sys
import warnings
from pathlib import Path


def main() -> None:
    # The harness's stdout may be JSON.
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    site = os.path.dirname(os.environ["TWINSOR_TORCH"])
    if site not in sys.path:
        sys.path.insert(0, site)
    from .answer import Answer
    from .graph import Rejected

    folder = Path(sys.argv[1])
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    with open(folder / "answer.bin", "wb") as data:
        try:
            answer = {"answer": Answer(request, folder / "request.bin", data).make()}
        except Rejected as cause:
            answer = {"rejected": str(cause)}  # type: ignore[dict-item]
    (folder / "answer.json").write_text(json.dumps(answer, allow_nan=False))
