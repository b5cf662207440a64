"""Prints the tokens that a model was imported with: python tokens.py CASE.safetensors"""

from __future__ import annotations

import sys

from safetensors import safe_open

with safe_open(sys.argv[1], "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
    print(*file.get_tensor("input_ids").flatten().tolist())
