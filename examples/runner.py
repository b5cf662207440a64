"""A whole runner on NumPy, to copy from: twinsor verify --exec "python3 examples/runner.py"."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

DTYPES = {"f32": "<f4", "f64": "<f8"}

# Each takes the arguments of the ATen schema by name.
OPS: dict[str, Callable[..., Any]] = {
    "exp": lambda self: np.exp(self),
    "mul": lambda self, other: self * other,
    "matmul": lambda self, other: self @ other,
}


def run(request: dict[str, Any], payload: bytes) -> dict[str, Any]:
    """The program's tensors by name. A KeyError means that something is not supported."""
    scope, start = {}, 0
    for spec in request["inputs"]:
        dtype = np.dtype(DTYPES[spec["dtype"]])
        storage = np.frombuffer(payload[start : start + spec["bytes"]], dtype)
        strides = [stride * dtype.itemsize for stride in spec["strides"]]
        scope[spec["name"]] = np.lib.stride_tricks.as_strided(
            storage[spec["offset"] :], spec["shape"], strides
        )
        start += spec["bytes"]
    for step in request["steps"]:
        args = {
            key: scope[arg["tensor"]] if isinstance(arg, dict) else arg
            for key, arg in step["args"].items()
        }
        scope[step["results"][0]] = np.asarray(OPS[step["op"]](**args))
    return scope


def answer(request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
    if request["kind"] != "ops":
        return {"status": "unsupported", "message": "unknown kind"}, b""
    try:
        scope = run(request, payload)
    except KeyError as error:
        return {"status": "unsupported", "message": f"no {error}"}, b""
    except ValueError as error:
        return {"status": "rejected", "message": str(error)}, b""
    known = {name: scope[name] for name in request["outputs"] if name in scope}
    outputs = [
        {
            "name": name,
            "dtype": f"f{8 * array.itemsize}",
            "shape": array.shape,
            "bytes": array.nbytes,
        }
        for name, array in known.items()
    ]
    omitted = [
        {"name": name, "reason": "no autograd"} for name in request["outputs"] if name not in known
    ]
    return {"status": "ok", "outputs": outputs, "omitted": omitted}, b"".join(
        array.tobytes() for array in known.values()
    )


def send(header: dict[str, Any], payload: bytes = b"") -> None:
    sys.stdout.buffer.write(
        json.dumps({**header, "payload": len(payload)}).encode() + b"\n" + payload
    )
    sys.stdout.buffer.flush()


send({"protocol": 1, "name": "numpy", "version": np.__version__, "device": "cpu"})
for line in sys.stdin.buffer:
    request = json.loads(line)
    header, data = answer(request, sys.stdin.buffer.read(request.get("payload", 0)))
    send({"id": request["id"], **header}, data)
