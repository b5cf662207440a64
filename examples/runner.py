"""A whole runner on NumPy, to copy from: twinsor verify --exec "python3 examples/runner.py"."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

DTYPES = {"f32": "<f4", "f64": "<f8"}

# Each takes the arguments of the ATen schema by name.
OPS: dict[str, Callable[..., Any]] = {
    "exp": lambda self: np.exp(self),
    "mul": lambda self, other: self * other,
    "matmul": lambda self, other: self @ other,
}


def decode(request: dict[str, Any], payload: bytes) -> dict[str, Any]:
    """The inputs by name. Here and below, a KeyError means that something is not supported."""
    scope, start = {}, 0
    for spec in request["inputs"]:
        dtype = np.dtype(DTYPES[spec["dtype"]])
        storage = np.frombuffer(payload[start : start + spec["bytes"]], dtype)
        strides = [stride * dtype.itemsize for stride in spec["strides"]]
        scope[spec["name"]] = np.lib.stride_tricks.as_strided(
            storage[spec["offset"] :], spec["shape"], strides
        )
        start += spec["bytes"]
    return scope


def run(request: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """The program's tensors by name."""
    scope = dict(inputs)
    for step in request["steps"]:
        args = {
            key: scope[arg["tensor"]] if isinstance(arg, dict) else arg
            for key, arg in step["args"].items()
        }
        scope[step["results"][0]] = np.asarray(OPS[step["op"]](**args))
    return scope


def repeat(
    work: Callable[[], dict[str, Any]], duration: float, max_runs: float
) -> tuple[dict[str, Any], list[float]]:
    """For `twinsor bench`: the last run's result, and the seconds of each."""
    began, seconds = time.perf_counter(), []
    while True:
        start = time.perf_counter()
        scope = work()
        seconds.append(time.perf_counter() - start)
        if len(seconds) >= max_runs or time.perf_counter() - began >= duration:
            return scope, seconds
        del scope


def answer(request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
    if request["kind"] not in ("ops", "bench"):
        return {"status": "unsupported", "message": "unknown kind"}, b""
    reply: dict[str, Any] = {"status": "ok"}
    try:
        work = partial(run, request, decode(request, payload))
        if request["kind"] == "bench":
            timing = request["timing"]
            repeat(work, timing["warmup"], math.inf)
            scope, reply["seconds"] = repeat(work, timing["duration"], timing["max_runs"])
        else:
            scope = work()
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
    return {**reply, "outputs": outputs, "omitted": omitted}, b"".join(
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
