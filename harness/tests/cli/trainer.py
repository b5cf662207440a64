"""A runner that trains XOR in NumPy, with the faults that it is told: `trainer.py [FAULT ...]`.

It rounds the optimizers' options to f32 and orders its arithmetic unlike PyTorch, as a sound
backend may.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Json = dict[str, Any]
FAULTS = set(sys.argv[1:])


def sgd(o: Json, count: int, p: Any, g: Any, state: Json) -> Any:
    g = g + o["weight_decay"] * p
    if o["momentum"]:
        if count == 1:
            velocity = (1 - o["dampening"]) * g if "dampened_start" in FAULTS else g
        else:
            velocity = o["momentum"] * state["momentum_buffer"] + (1 - o["dampening"]) * g
        state["momentum_buffer"] = velocity
        is_nesterov = o["nesterov"] and "no_nesterov" not in FAULTS
        g = g + o["momentum"] * velocity if is_nesterov else velocity
    return p - o["lr"] * g


def adam(o: Json, count: int, p: Any, g: Any, state: Json) -> Any:
    (first, second), eps, shrink = o["betas"], o["eps"], 0
    if "decoupled_decay" in FAULTS or (o["name"] == "adamw" and "coupled_decay" not in FAULTS):
        shrink = o["weight_decay"] * p
    else:
        g = g + o["weight_decay"] * p
    m = state["exp_avg"] = first * state.get("exp_avg", 0) + (1 - first) * g
    v = state["exp_avg_sq"] = second * state.get("exp_avg_sq", 0) + (1 - second) * g * g
    corrections = [1 - beta ** np.float32(count) for beta in (first, second)]
    if "no_bias_correction" in FAULTS:
        corrections = [1, 1]
    if "eps_in_root" in FAULTS:
        size = np.sqrt(v / corrections[1] + eps)
    elif "eps_before_correction" in FAULTS:
        size = (np.sqrt(v) + eps) / np.sqrt(corrections[1])
    else:
        size = np.sqrt(v / corrections[1]) + eps
    return p - o["lr"] * (m / corrections[0] / size + shrink)


def forward(op: str, x: Any, args: Json) -> tuple[Any, Callable[[Any], Json]]:
    """The result, and the function from its gradient to those of the arguments."""
    if op == "linear":
        weight = args["weight"]
        y = args["bias"] + (x[:, None, ::-1] * weight[:, ::-1]).sum(-1)
        return y, lambda g: {"input": g @ weight, "weight": g.T @ x, "bias": g[::-1].sum(0)}
    if op == "relu":
        return np.maximum(x, 0), lambda g: {"self": g * (x > 0)}
    if op == "sigmoid":
        y = np.exp(x) / (1 + np.exp(x))
        return y, lambda g: {"self": g * (1 - y) * y}
    assert op == "mse_loss"
    error = x - args["target"]
    return (error * error / x.size).sum(), lambda g: {"self": error / x.size * 2 * g}


def differentiate(request: Json, arrays: Json) -> tuple[Any, list[Any]]:
    """The loss and the parameters' gradients, of a program that reads each tensor once."""
    scope, tape, training = dict(arrays), [], request["training"]
    for step in request["steps"]:
        names = {key: arg["tensor"] for key, arg in step["args"].items() if isinstance(arg, dict)}
        args, [result] = {key: scope[name] for key, name in names.items()}, step["results"]
        scope[result], backward = forward(step["op"], args.get("self", args.get("input")), args)
        tape.append((result, names, backward))
    grads = {training["loss"]: np.float32(1)}
    for result, names, backward in reversed(tape):
        grads.update({names[key]: grad for key, grad in backward(grads[result]).items()})
    return scope[training["loss"]], [grads[name] for name in training["parameters"]]


def train(request: Json, arrays: Json) -> Json:
    training, losses = request["training"], []
    options = {
        key: value if isinstance(value, (str, bool)) else np.asarray(value, np.float32)
        for key, value in training["optimizer"].items()
    }
    if "ignores_old_gradients" in FAULTS:
        arrays = {name: array for name, array in arrays.items() if not name.endswith(".grad")}
    for count, batch in enumerate(training["batches"], training["done"] + 1):
        arrays.update({name: arrays[source] for name, source in batch.items()})
        loss, grads = differentiate(request, arrays)
        losses.append(loss)
        if "frozen_count" in FAULTS:
            count = training["done"] + 1
        for name, grad in zip(training["parameters"], grads):
            own = {k.split(".")[1]: v for k, v in arrays.items() if k.startswith(f"{name}.")}
            own["grad"] = grad + own.get("grad", 0) if "no_zero_grad" in FAULTS else grad
            rule = sgd if options["name"] == "sgd" else adam
            arrays[name] = rule(options, count, arrays[name], own["grad"], own)
            arrays.update({f"{name}.{key}": value for key, value in own.items()})
    arrays[training["loss"]] = np.stack(losses)
    return {name: arrays[name] for name in request["outputs"]}


def decode(request: Json) -> Json:
    arrays = {}
    for spec in request["inputs"]:
        storage = np.frombuffer(sys.stdin.buffer.read(spec["bytes"]), "<f4")
        strides = [stride * storage.itemsize for stride in spec["strides"]]
        view = np.lib.stride_tricks.as_strided(storage[spec["offset"] :], spec["shape"], strides)
        arrays[spec["name"]] = view
    return arrays


def send(header: Json, payload: bytes = b"") -> None:
    line = json.dumps({**header, "payload": len(payload)})
    sys.stdout.buffer.write(line.encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


send({"protocol": 1, "name": "trainer"})
for line in sys.stdin.buffer:
    request = json.loads(line)
    inputs = decode(request)
    if "no_resuming" in FAULTS and request["training"]["done"]:
        send({"id": request["id"], "status": "unsupported", "message": "cannot load a state"})
        continue
    results = train(request, inputs)
    outputs = [
        {"name": name, "dtype": "f32", "shape": array.shape, "bytes": array.nbytes}
        for name, array in results.items()
    ]
    payload = b"".join(array.tobytes() for array in results.values())
    send({"id": request["id"], "status": "ok", "outputs": outputs}, payload)
