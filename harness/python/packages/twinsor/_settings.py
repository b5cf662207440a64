"""The keywords of a check."""

from __future__ import annotations

import difflib
import json
import numbers
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import torch

from . import _native

STRESSES = ("signs", "scales", "special", "layouts")


class Keywords(TypedDict, total=False):
    """Those of both functions. docs/judging.md has the first twelve, docs/check.md the rest."""

    compute: str | torch.dtype | None
    accumulate: str | torch.dtype | None
    flush_denormals: bool | None
    profile: str | None
    scale: float | None
    extra_rtol: float | None
    extra_atol: float | None
    rtol: float | None
    atol: float | None
    ulps: float | None
    signed_zeros: bool | None
    dtype: Mapping[Any, Mapping[str, Any]] | None
    grad: bool
    inconclusive: bool | str | None
    name: str | None
    seed: int


class KernelKeywords(Keywords, total=False):
    """Those of `check`, which has a kernel to call again."""

    stress: bool | str | Collection[str]
    isolate: bool
    timeout: float
    replay: bool
    fixed: str | Collection[str]


TOLERANCE = [*Keywords.__annotations__][:12]


@dataclass
class Settings:
    judge: _native.Judge
    # As an inline table of TOML.
    tolerance: str
    # Whether a tolerance replaces the budget of every float.
    is_fixed: bool
    # Whether any setting may refuse what the budget would let pass.
    is_strict: bool
    grad: bool
    inconclusive: str | None
    name: str | None
    seed: int
    stress: list[str]
    isolate: bool
    timeout: float
    replay: bool
    fixed: list[str]
    # The `file:line` of the call.
    source: str


def parse(given: Mapping[str, Any], has_kernel: bool, file: str, line: int) -> Settings:
    known = [*(KernelKeywords if has_kernel else Keywords).__annotations__]
    for key in given.keys() - known:
        if key in KernelKeywords.__annotations__:
            raise TypeError(f"`{key}` needs a kernel to call: use twinsor.check")
        near = "".join(
            f"did you mean `{own}`? " for own in difflib.get_close_matches(key, known, 1)
        )
        raise TypeError(
            f"unknown setting `{key}`: {near}The settings are {', '.join(known)}. "
            "The kernel's own keywords go in `kwargs`"
        )

    def option(key: str, default: Any, kinds: Any, wanted: str) -> Any:
        value = default if given.get(key) is None else given[key]
        is_number = isinstance(value, bool) and kinds in (numbers.Integral, numbers.Real)
        if value is not None and (not isinstance(value, kinds) or is_number):
            raise TypeError(f"`{key}` must be {wanted}, not {value!r}")
        return value

    def flag(key: str, default: bool) -> bool:
        return bool(option(key, default, bool, "True or False"))

    def names(value: str | Collection[str]) -> list[str]:
        return [value] if isinstance(value, str) else list(value)

    stress = option("stress", False, (bool, Collection), "True, or some of " + ", ".join(STRESSES))
    stress = list(STRESSES) * stress if isinstance(stress, bool) else names(stress)
    for kind in stress:
        if kind not in STRESSES:
            raise ValueError(f"`stress` has {kind!r}; choose from: {', '.join(STRESSES)}")
    timeout = float(option("timeout", 60, numbers.Real, "a number of seconds"))
    if not timeout > 0:
        raise ValueError(f"`timeout` must be above zero, not {timeout}")
    if given.get("timeout") is not None and not flag("isolate", False):
        raise ValueError("`timeout` needs `isolate=True`, since only a process can be stopped")
    reason = option("inconclusive", False, (bool, str), "True or a reason")
    own = {key: given[key] for key in TOLERANCE if given.get(key) is not None}
    tolerance = toml(own)
    return Settings(
        judge=_native.Judge(tolerance, file, line),
        tolerance=tolerance,
        is_fixed=bool(own.keys() & {"rtol", "atol", "ulps"}) and "dtype" not in own,
        is_strict=bool(own.keys() & {"rtol", "atol", "ulps", "signed_zeros", "dtype"}),
        grad=flag("grad", True),
        inconclusive="the check expects it" if reason is True else reason or None,
        name=option("name", None, str, "text"),
        seed=int(option("seed", 0, numbers.Integral, "a whole number")),
        stress=stress,
        isolate=flag("isolate", False),
        timeout=min(timeout, 365 * 86_400),
        replay=flag("replay", True),
        fixed=names(option("fixed", (), Collection, "the names of arguments")),
        source=f"{file}:{line}",
    )


def toml(value: Any) -> str:
    """On one line."""
    if isinstance(value, Mapping):
        keys = [str(key).removeprefix("torch.") for key in value]
        keys = [key if re.fullmatch(r"[\w-]+", key, re.ASCII) else toml(key) for key in keys]
        items = ", ".join(f"{key} = {toml(item)}" for key, item in zip(keys, value.values()))
        return f"{{ {items} }}" if items else "{}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
    text = str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else str(value)
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007F")
