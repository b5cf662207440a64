"""Checks a kernel against a reference in PyTorch, with no tolerance to guess.

    twinsor.check(my_attention, reference_attention, (q, k, v))

See docs/check.md.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._native import VERSION as __version__
from ._report import Inconclusive, Mismatch, OracleError, Report

if TYPE_CHECKING:
    from ._api import assert_matches, check
else:

    def __getattr__(name: str) -> Any:
        """The command and the plugin import this package too, and must not wait for PyTorch."""
        if name not in ("assert_matches", "check"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _api

        return getattr(_api, name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "Inconclusive",
    "Mismatch",
    "OracleError",
    "Report",
    "__version__",
    "assert_matches",
    "check",
]
