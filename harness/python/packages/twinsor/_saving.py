"""Writes a failing check as a case: one custom op, with its reference and kernel in Python."""

from __future__ import annotations

import os
import pickletools
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from torch import Tensor
from twinsor_oracle.dtypes import DTYPE_NAMES

from . import _native
from ._check import Check
from ._listing import layout
from ._pickling import dumps, is_installed, loaded_files
from ._settings import toml
from ._tensors import encoded, has_memory
from .saved import Call

PROJECT = "twinsor.toml"

# No import can mean this file, and pytest does not collect it.
SCRIPT_NAME = "saved-check.py"

SCRIPT = '''\
"""A check that failed. The oracle calls `reference`, and `--runner kernel` calls `kernel`.

Both take the inputs of the case in the order of its schema. What the check was given is pickled
beside this file. Functions that a module defines are imported anew, so a fix in one counts.
"""

from twinsor.saved import load

# Where those modules are, from this file's folder.
SEARCH = {search!r}
MODULES = {modules!r}

reference = load(__file__, "reference", SEARCH, MODULES)
'''

KERNEL = """

def kernel(*inputs):
    # Loaded only here, so that the oracle needs none of it.
    return load(__file__, "kernel", SEARCH, MODULES)(*inputs)
"""


def command(path: Path, start: Path) -> str:
    """The arguments of `twinsor` that run a saved case."""
    return f"verify {shlex.quote(os.path.relpath(path, start))} --runner kernel"


def identifiers(names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        own = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_") or "x"
        while own in found.values() or own[0].isdigit() or own.lower() in RESERVED:
            own = f"x_{own}"
        found[name] = own
    return found


# What a case's program reads as a value.
RESERVED = {"true", "false", "none", "null", "nan", "inf", "return", *DTYPE_NAMES.values()}


def permutation(x: Tensor) -> list[int] | None:
    """The order in which a dense tensor's axes are stored, if no layout of a case has it."""
    if not has_memory(x) or layout(x) not in ("padded", "stepped"):
        return None
    order = sorted(range(x.dim()), key=x.stride, reverse=True)
    return order if x.permute(order).is_contiguous() else None


def write_case(check: Check, name: str, path: Path) -> None:
    assert check.last
    expected, compared = check.last.expected, check.last.compared
    wrt = [own for own in check.reference.wrt if f"{own}.grad" in expected.outputs]
    wrt = [own for own in wrt if own in check.arguments.slots or f"{own}.grad" in compared]
    # Other weights stay in their modules.
    inputs = [*check.arguments.slots, *(k for k in check.twins if k in wrt or k in compared)]
    results = [own for own in expected.results if own in expected.outputs]
    results = [] if expected.is_in_place and not expected.seeds else results
    results += [own for own in expected.written if own not in inputs and own in compared]
    written = [own for own in expected.written if own in inputs]
    names = identifiers([*inputs, *results])
    for own in inputs:
        if expected.values[own].dtype not in DTYPE_NAMES:
            raise ValueError(f"`{own}` is {expected.values[own].dtype}, which no case can hold")

    folder = path.with_suffix(".files")
    op = f"check::{identifiers([name])[name]}"
    call = f"{op}({', '.join(names[own] for own in inputs)})"
    assigned = f"{', '.join(names[own] for own in results)} = " if results else ""
    parameters = ", ".join(f"Tensor{'!' * (own in written)} {names[own]}" for own in inputs)
    stored, tables, prepare = [], [], []
    for own in inputs:
        key, value = names[own], expected.values[own]
        if order := permutation(value):
            back = [order.index(axis) for axis in range(value.dim())]
            prepare.append(f"{key} = permute({key}_stored, {back})")
            key, value = f"{key}_stored", value.permute(order)
        stored.append(encoded(key, value))
        table = {"file": f"{folder.name}/inputs.safetensors", "key": key, "layout": layout(value)}
        tables.append(f"{key} = {toml({k: v for k, v in table.items() if v != 'contiguous'})}")
    top = {
        "description": f"Saved from the check at {os.path.basename(check.settings.source)}",
        "prepare": prepare,
        "run": assigned + call,
        "grad": [names[own] for own in wrt],
        "inconclusive": check.settings.inconclusive,
    }
    lines = [f"{key} = {toml(value)}" for key, value in top.items() if value]
    lines += [f"tolerance = {check.settings.tolerance}"] * (check.settings.tolerance != "{}")
    schema = f"({parameters}) -> ({', '.join(['Tensor'] * len(results))})"
    lines += ["", f"[ops.{toml(op)}]", f"schema = {toml(schema)}"]
    lines += [
        f"reference = {toml(f'{folder.name}/{SCRIPT_NAME}:reference')}",
        "",
        "[inputs]",
        *tables,
        "",
    ]

    ambient = replace(check.ambient, function_modes=[], dispatch_modes=[], is_inference=False)
    reference = check.reference
    shared = check.arguments, ambient, inputs, results, written
    sides = {"reference": Call(reference.function, *shared, reference.weights, False)}
    sides["reference"].takes_numpy = reference.takes_numpy
    if check.function is not None:
        sides["kernel"] = Call(check.function, *shared, check.twins, True)
    pickles = {side: dumps(own, "saving a check") for side, own in sides.items()}
    script = SCRIPT.format(**imports(pickles.values(), folder)) + KERNEL * ("kernel" in sides)
    files = {f"{side}.pickle": data for side, data in pickles.items()}
    files |= {SCRIPT_NAME: script.encode(), "inputs.safetensors": _native.safetensors(stored)}
    create(path, "\n".join(lines), folder, files)


def imports(pickles: Iterable[bytes], folder: Path) -> dict[str, object]:
    """The folders and the files of the user's own modules, as seen from `folder`."""
    words = {
        word for data in pickles for _, word, _ in pickletools.genops(data) if type(word) is str
    }
    words = {word.partition(":")[0] for word in words}
    files = {name: file for name, file in loaded_files().items() if not name.startswith("twinsor")}
    search = [os.path.abspath(own) for own in sys.path]
    search = [own for own in search if not is_installed(own)]
    search = [own for own in search if any(file.startswith(f"{own}/") for file in files.values())]
    start = folder.resolve()
    return {
        "search": [os.path.relpath(own, start) for own in dict.fromkeys(search)],
        "modules": {
            name: os.path.relpath(files[name], start) for name in sorted(words & set(files))
        },
    }


def create(path: Path, text: str, folder: Path, files: dict[str, bytes]) -> None:
    """Nothing is written over. Outside a project, the working folder becomes one."""
    for target in filter(os.path.lexists, (path, folder)):
        raise FileExistsError(f"{target} exists; remove it, or choose another name")
    folder.mkdir(parents=True)
    try:
        for name, data in files.items():
            (folder / name).write_bytes(data)
        (folder / path.name).write_text(text, encoding="utf-8")
        (folder / path.name).rename(path)
    except OSError:
        shutil.rmtree(folder)
        raise
    above = path.resolve().parents
    if not any((folder / PROJECT).exists() for folder in above):
        root = Path.cwd() if Path.cwd() in above else path.parent
        (root / PROJECT).write_text("# This file marks the root of a project of Twinsor's.\n")
