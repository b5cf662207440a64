"""`check` and `assert_matches`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from . import _session as session
from ._calls import Calls
from ._check import Callee, Check
from ._compare import Judged, failure
from ._listing import facts, listing
from ._report import Inconclusive, Mismatch, OracleError, Report
from ._settings import KernelKeywords, Keywords, parse
from ._state import neutral

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The name that reports give to whatever is checked, and that of the runner for a saved check.
RUNNER = "kernel"

# A check changes PyTorch's global flags for a while.
LOCK = threading.RLock()


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    **settings: Unpack[KernelKeywords],
) -> Report:
    """Checks that `kernel(*args, **kwargs)` computes what `reference(*args, **kwargs)` does.

    Both get copies of the arrays, and both are called more than once. The results are compared, and
    so are the arguments afterwards and the gradients of those that require them. Each element may
    be off by as much as rounding can move it, which is measured from the reference.

    Raises `Mismatch` if the kernel is wrong, its subclass `Inconclusive` if a wrong one would have
    passed too, and `OracleError` if the reference is at fault.

    compute, accumulate, flush_denormals, profile: the arithmetic that the kernel has on purpose.
    scale, extra_rtol, extra_atol, rtol, atol, ulps, signed_zeros, dtype: as in `[tolerance]`.
    stress: also try other "signs", "scales", "special" values and "layouts"; True for all.
    isolate, timeout: call the kernel in a process of its own, for at most so many seconds a call.
    replay: False leaves out the second call, which has new values in the same buffers.
    fixed: the names of arguments whose values and layout must stay as they are.
    grad: False compares no gradients.
    inconclusive: why that verdict is expected, and no failure.
    name, seed: for the reports, and for the gradients that the backward pass starts from.
    """
    __tracebackhide__ = True
    require_callable("kernel", kernel, "; for a result in hand, use twinsor.assert_matches")
    return perform(kernel, None, reference, args, kwargs, settings)


def assert_matches(
    actual: Any,
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    **settings: Unpack[Keywords],
) -> Report:
    """As `check`, for the result `actual` that a kernel has given for these arguments.

    The arguments must be as they were before that call. Gradients are compared if `actual` has a
    graph that leads back to them. With no kernel to call again, a replayed answer goes unnoticed.
    """
    __tracebackhide__ = True
    if callable(actual):
        raise TypeError("`actual` must be a result; for a kernel, use twinsor.check")
    return perform(None, actual, reference, args, kwargs, settings)


def require_callable(name: str, function: Any, advice: str = "") -> None:
    __tracebackhide__ = True
    if not callable(function):
        raise TypeError(f"`{name}` must be callable, not {type(function).__name__}{advice}")


def perform(
    kernel: Callable[..., Any] | None,
    actual: Any,
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    keywords: Mapping[str, Any],
) -> Report:
    __tracebackhide__ = True
    require_callable("reference", reference, "; its budget is measured by running it")
    caller = sys._getframe(2)
    file = caller.f_code.co_filename.removeprefix(os.path.join(os.getcwd(), ""))
    settings = parse(keywords, kernel is not None, file, caller.f_lineno)
    name = settings.name or name_of(kernel) or name_of(reference) or RUNNER
    with LOCK, neutral() as ambient, ExitStack() as stack:
        own = Check((reference, kernel), args, kwargs, settings, ambient)
        try:
            if kernel is None:
                judged = own.match(actual)
            else:
                callee: Callee = own.kernel()
                if settings.isolate:
                    from ._isolation import Isolated

                    callee = stack.enter_context(Isolated(own.kernel(), settings.timeout))
                judged = Calls(own, callee).run()
        except OracleError as error:
            record(own, name, failure("oracle_error", str(error)))
            raise
        report = record(own, name, judged)
    if report.failed:
        kind = Inconclusive if report.verdict == "inconclusive" else Mismatch
        raise kind(report) from (own.last.answer.error if own.last else None)
    return report


def name_of(function: Any) -> str | None:
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    if name in ("forward", "apply", "__call__") and hasattr(function, "__self__"):
        owner = function.__self__
        name = (owner if isinstance(owner, type) else type(owner)).__name__
    return None if function is None or name == "<lambda>" else str(name)


def record(own: Check, name: str, judged: Judged) -> Report:
    outcome = {**judged.outcome, "case": name, "runner": "", "ops": [name]}
    outcome["warnings"] = [*outcome.get("warnings", []), *own.warnings]
    report = Report(outcome, own.last.compared if own.last else [])
    values = own.last.expected.values if own.last else own.values
    if report.failed:
        outcome["source"] = own.settings.source
        report._write_case = partial(save, own, name) if own.last else None
    if own.test:
        detail = None
        if report.failed:
            detail = {"listing": listing(own, name, values), "portrait": judged.preview}
        devices = sorted({str(slot.device) for slot in own.arguments.slots.values()})
        about = facts(own), detail, str(torch.__version__), devices
        own.test.entries.append(session.Entry(report, *about, own.settings.seed))
    return report


def save(own: Check, name: str, path: Path) -> None:
    from ._saving import write_case

    with LOCK, neutral():
        write_case(own, name, path)
