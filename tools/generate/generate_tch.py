"""Prints the table that takes each ATen overload to the function that tch has for it.

A function stands for an overload if its C++ shim calls that op, each of its parameters has the name
and the type of one in the schema, and the schema has a default for all the others. The one argument
is the schema table's path.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

# For each of tch's parameter types: the method of `Call` that reads it, and ATen's types for it.
READERS = {
    "&Tensor": ("tensor", ["Tensor"]),
    "&mut Tensor": ("target", ["Tensor"]),
    "Option<T>": ("maybe_tensor", ["Tensor?"]),
    "&[T]": ("tensors", ["Tensor[]"]),
    "&[Option<T>]": ("maybe_tensors", ["Tensor?[]"]),
    "S": ("scalar", ["Scalar", "Scalar?"]),
    "bool": ("bool", ["bool", "bool?"]),
    "i64": ("int", ["int"]),
    "impl Into<Option<i64>>": ("maybe_int", ["int?"]),
    "impl IntList": ("ints", ["int[]"]),
    "impl IntListOption": ("maybe_ints", ["int[]?"]),
    "f64": ("float", ["float"]),
    "impl Into<Option<f64>>": ("maybe_float", ["float?"]),
    "impl DoubleList": ("floats", ["float[]", "float[]?"]),
    "&str": ("text", ["str", "str?"]),
    "crate::Reduction": ("reduction", ["int"]),
    "Kind": ("kind", ["ScalarType"]),
    "impl Into<Option<Kind>>": ("maybe_kind", ["ScalarType?"]),
    "Device": ("device", ["Device", "Device?"]),
    "Option<Layout>": ("maybe_layout", ["Layout?"]),
    "(Kind, Device)": ("options", ["ScalarType?"]),
}

# How the value of each reader is passed, where that is not as it is.
PASSING = {
    "tensors": "&{}",
    "maybe_tensors": "&{}",
    "maybe_ints": "{}.as_deref()",
}

# Parameters that tch renames. It also adds `_` to the words that Rust reserves.
RENAMED = {"options": "dtype", "self_scalar": "self"}


@dataclass
class Function:
    name: str
    op: str
    # The type of each parameter, by name.
    parameters: dict[str, str]


@dataclass
class Parameter:
    name: str
    type: str
    # In the form of the protocol, or None if there is none.
    default: str | None


def packages() -> dict[str, Any]:
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    command.append("--filter-platform=host-tuple")
    listed = json.loads(subprocess.check_output(command))["packages"]
    return {package["name"]: package for package in listed}


def source(package: Any, file: str) -> str:
    return (Path(package["manifest_path"]).parent / file).read_text()


def functions(rust: str, shims: str) -> Iterator[Function]:
    called = re.findall(
        r"(atg_\w+)\(.*?(?:= |^ *|return )(?:torch::|self->)(\w+)\(", shims, re.S | re.M
    )
    ops = dict(called)
    receivers = {"&self": "self: &Tensor", "&mut self": "self: &mut Tensor"}
    pattern = r"pub fn (f_\w+)(?:<[^(]*>)?\((.*?)\)\s*->.*?(atg_\w+)"
    for name, inside, shim in re.findall(pattern, rust, re.S):
        parts = [part.strip() for part in re.split(r",(?![^()]*\))", inside) if part.strip()]
        pairs = [receivers.get(part, part).split(": ", 1) for part in parts]
        yield Function(name, ops[shim], {RENAMED.get(key, key): type for key, type in pairs})


def parameters(schema: Any) -> Iterator[Parameter]:
    for argument in schema.arguments:
        type = str(argument.real_type).replace("number", "Scalar").replace("SymInt", "int")
        while wrapper := re.search(r"(Optional|List)\[([^][]*(?:\[\])?)\]", type):
            ending = "?" if wrapper[1] == "Optional" else "[]"
            type = type.replace(wrapper[0], wrapper[2] + ending)
        default = None
        if argument.has_default_value():
            default = wire_form(argument.default_value, type)
        elif type.endswith("?"):
            default = "Arg::None"
        yield Parameter(argument.name, type, default)


def wire_form(value: object, type: str) -> str | None:
    if value is None or type.startswith(("Layout", "Device")):
        return "Arg::None"
    if type.startswith("MemoryFormat"):
        return 'Arg::MemoryFormat("contiguous_format".into())' if value == 0 else None
    if isinstance(value, bool):
        return f"Arg::Bool({str(value).lower()})"
    if isinstance(value, int) and not type.startswith("ScalarType"):
        return f"Arg::Int({value})"
    return f"Arg::Float({value!r})" if isinstance(value, float) else None


def call(function: Function, schema: list[Parameter]) -> str | None:
    """The body of the table's entry, or None if the function is not that overload."""
    left = {parameter.name.lower(): parameter for parameter in schema}
    if "self" in function.parameters and "self" not in left and "input" in left:
        left["self"] = left.pop("input")
    values = []
    for key, type in function.parameters.items():
        reader, fitting = READERS.get(type, ("", []))
        parameter = left.pop(key, None) or left.pop(key.removesuffix("_"), None)
        if parameter is None or parameter.type not in fitting:
            return None
        passing = "&mut {}" if reader == "target" else PASSING.get(reader, "{}")
        values.append(passing.format(f'c.{reader}("{parameter.name}")?'))
    if any(parameter.default is None for parameter in left.values()):
        return None
    checks = "".join(f'.without("{one.name}", {one.default})?' for one in left.values())
    return f"c{checks}.finish(Tensor::{function.name}({', '.join(values)}))"


def schemas(table: Path) -> Iterator[Any]:
    for line in table.read_text().splitlines():
        if not line.startswith("#"):
            yield torch._C.parse_schema("aten::" + line.partition("  # ")[0])


def main() -> None:
    found = packages()
    rust = source(found["tch"], "src/wrappers/tensor_fallible_generated.rs")
    shims = source(found["torch-sys"], "libtch/torch_api_generated.cpp")
    overloads = defaultdict(list)
    for schema in sorted(schemas(Path(sys.argv[1])), key=lambda schema: len(schema.arguments)):
        # C++ has the overloads with `out` arguments under a name of their own.
        ending = "_out" if any(argument.is_out for argument in schema.arguments) else ""
        overloads[schema.name.removeprefix("aten::") + ending].append(schema)
    entries: dict[tuple[str, str], str] = {}
    for function in functions(rust, shims):
        # Of the overloads that fit, the function is the one that it leaves the least out of.
        for schema in overloads[function.op]:
            key = (schema.name.removeprefix("aten::"), schema.overload_name or "default")
            if key not in entries and (body := call(function, list(parameters(schema)))):
                entries[key] = body
                break
    origin = f"from tch {found['tch']['version']}: {len(entries)} overloads"
    print(f"// Generated by `just schemas` {origin}. Do not edit.")
    print("&[")
    for (op, overload), body in sorted(entries.items()):
        print(f'    (("{op}", "{overload}"), |c| {body}),')
    print("]")


if __name__ == "__main__":
    main()
