"""The runner for one variant: `python -m mutants.half NAME`. Its name is its declaration."""

from __future__ import annotations

import sys
from pathlib import Path

from ..custom import serve
from . import FAULTS, SOUND

if __name__ == "__main__":
    variant = next(own for own in [*FAULTS, *SOUND] if own.name == sys.argv[1])
    op, tables = f"half::{variant.op}", Path(__file__).with_name("ops.toml").read_text()
    schema = tables.partition(f'"{op}"]')[2].partition(")")[0]
    order = [parameter.split()[-1] for parameter in schema.split(",")]
    ops = {op: lambda **args: variant.kernel(*(args[key] for key in order))}
    serve(variant.declares or "plain", ops)
