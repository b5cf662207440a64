"""Runs each program as Python and as Twinsor's steps, and prints where they differ."""

import json
import math
import sys
import warnings

import torch
import torch.nn.functional as F
from twinsor_oracle.program import Program

warnings.simplefilter("ignore")


def inputs(wrt):
    torch.manual_seed(0)
    made = {}
    for name, (shape, dtype) in job["inputs"].items():
        values = torch.randn(shape, dtype=torch.float64)
        whole = (values * 40).abs().long() % (3 if name == "idx" else 7)
        chosen = {"pos": values.exp(), "mask": values > 0}.get(name, values)
        made[name] = (whole if "int" in dtype else chosen).to(getattr(torch, dtype))
        made[name].requires_grad_(name in wrt)
    return made


def in_python(case):
    scope = inputs(case["wrt"])
    exec(case["python"], {"torch": torch, "F": F, "math": math}, scope)
    return scope


def in_steps(case):
    request = {**case["request"], "kind": "ops", "outputs": []}
    program = Program(request, inputs(case["wrt"]), torch.device("cpu"))
    program.run()
    return program.scope


def observed(run, case):
    try:
        scope = run(case)
        found = {name: scope[name] for name in case["compared"]}
        if case["wrt"] and (y := found["y"]).requires_grad:
            seed = torch.arange(1, 1 + y.numel()).view(y.shape).to(y.dtype)
            leaves = [scope[name] for name in case["wrt"]]
            grads = torch.autograd.grad(y, leaves, seed, materialize_grads=True)
            found.update({f"{name}.grad": grad for name, grad in zip(case["wrt"], grads)})
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return error
    return found


def check(case):
    wanted, found = observed(in_python, case), observed(in_steps, case)
    rejected = [isinstance(one, Exception) for one in (wanted, found)]
    if case["wrt"] and rejected[0]:
        # It writes to a leaf, has an `out`, or has no derivative.
        return check({**case, "wrt": []})
    errors = [one for one in (wanted, found) if isinstance(one, Exception)]
    assert rejected == [case["mark"] == "!"] * 2, (rejected, errors)
    if not errors:
        assert wanted.keys() == found.keys(), "only one has gradients"
        for name in wanted:
            exact = {} if case["mark"] == "~" or "grad" in name else {"rtol": 0, "atol": 0}
            torch.testing.assert_close(found[name], wanted[name], equal_nan=True, **exact)


job = json.load(sys.stdin)
for case in job["cases"]:
    try:
        check(case)
    except Exception as error:
        print(case["label"], "=>", " ".join(str(error).split())[:200])
