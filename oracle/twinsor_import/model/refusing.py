"""From the failures of code that is not ours to refusals."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from .. import Refusal


def is_users(frame: traceback.FrameSummary) -> bool:
    folders = list(Path(frame.filename).parents)
    is_standard = Path(traceback.__file__).parent in folders[:2]
    is_ours = any(Path(file).parent in folders for file in (torch.__file__, __file__))
    return not (is_standard or is_ours or frame.filename.startswith("<"))


@contextmanager
def refusing(action: str, advice: str, shows_traceback: bool = True) -> Iterator[None]:
    """The traceback is for code that the user may have to fix."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame)]
        sys.stderr.writelines(traceback.format_list(frames if shows_traceback else []))
        cause = str(error).strip().split("\n")[0]
        raise Refusal(f"cannot {action}: {type(error).__name__}: {cause}", advice) from None
