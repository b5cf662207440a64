"""Runs a request's steps, its backward pass and its clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import Misuse, Rejected, Unsupported, is_rejection
from ._ops import Json, Table
from ._tensors import Input, as_input, decode

Scope = dict[str, Any]
Gradients = Callable[[Callable[..., list[Any]], list[Any], list[Any]], Sequence[Any]]


class Updated:
    """What an in-place op returns in a library whose tensors cannot change.

    `Updated(result, cache=new)` gives the op's result, and the new value of its argument `cache`.
    """

    def __init__(self, result: Any, /, **arguments: Any) -> None:
        self.result = result
        self.arguments = arguments


@dataclass(frozen=True)
class Backend:
    """What the author gave `serve`."""

    ops: Table
    dtypes: Mapping[str, Any]
    upload: Callable[[Input], Any]
    download: Callable[[Any], Any]
    rejects: tuple[type[Exception], ...]
    gradients: Gradients | None
    wait: Callable[[list[Any]], object] | None

    def dtype(self, name: str) -> Any:
        if name not in self.dtypes:
            raise Unsupported(f"no {name}")
        return self.dtypes[name]


class Call:
    """One step. All that needs no tensor is settled here, off the clock."""

    def __init__(self, step: Json, backend: Backend) -> None:
        op = backend.ops.find(step)
        self._step, self._backend, self._function = step, backend, op.function
        self._readers = {key: self._reader(value) for key, value in op.match(step).items()}

    def _reader(self, value: Any) -> Callable[[Scope], Any]:
        if isinstance(value, list):
            items = [self._reader(item) for item in value]
            return lambda scope: [item(scope) for item in items]
        if isinstance(value, dict):
            if "tensor" in value:
                return lambda scope: scope[value["tensor"]]
            if "dtype" in value:
                return _constant(self._backend.dtype(value["dtype"]))
            if "float" in value:
                return _constant(float(value["float"]))
            if "complex" in value:
                if "complex128" not in self._backend.dtypes:
                    self._backend.dtype("complex64")
                return _constant(complex(*self._reader(value["complex"])({})))
            if "memory_format" in value:
                return _constant(value["memory_format"])
            raise Unsupported(f"unknown argument form {value}")
        return _constant(value)

    def run(self, scope: Scope) -> None:
        op, names = self._step["op"], self._step["results"]
        arguments = {key: read(scope) for key, read in self._readers.items()}
        try:
            returned = self._function(**arguments)
        except Exception as error:
            if is_rejection(error, self._backend.rejects):
                raise Rejected(f"{op}: {error}") from error
            raise
        if isinstance(returned, Updated):
            self._rebind(returned, arguments, scope)
            returned = returned.result
        if not names:
            return
        values = list(_flatten(returned))
        if len(values) != len(names):
            raise Misuse(
                f"the function for `{op}` returned {len(values)} results, not {len(names)}"
            )
        for name, value in zip(names, values):
            # A number travels as a 0-d tensor, and a later step may take it as one.
            if isinstance(value, np.generic) or type(value) in (bool, int, float, complex):
                number = np.int64(value) if type(value) is int else value
                value = self._backend.upload(as_input(name, number))
            scope[name] = value

    def _rebind(self, updated: Updated, arguments: Json, scope: Scope) -> None:
        op, moved = self._step["op"], {}
        for key, new in updated.arguments.items():
            if arguments.get(key) is None:
                raise Misuse(f"the function for `{op}` updates `{key}`, which it was not given")
            moved.update({name: new for name, old in scope.items() if old is arguments[key]})
        for name in self._step.get("mutates", []):
            if name not in moved:
                raise Unsupported(f"{op} writes to `{name}`, which its function does not update")
        scope.update(moved)


class Program:
    def __init__(self, request: Json, payload: bytes, backend: Backend) -> None:
        """Declines what the table and the dtypes rule out, before anything runs."""
        self._request, self._payload, self._backend = request, payload, backend
        self._calls = [Call(step, backend) for step in request["steps"]]
        for header in request["inputs"]:
            backend.dtype(header["dtype"])

    def answer(self) -> tuple[list[Input], dict[str, str]]:
        """The outputs, and the reason for each that is left out."""
        inputs = decode(self._request["inputs"], self._payload)
        outputs = self._read(self._forward(self._upload(inputs)))
        # A library that shares an input's memory has written there. Any other has changed nothing.
        asked = [each for each in inputs if each.name in self._request.get("storages", [])]
        outputs += [as_input(f"{each.name}.storage", each.storage) for each in asked]
        backward = self._request.get("backward")
        if not backward:
            return outputs, {}
        try:
            return outputs + self._read(self._backward(self._upload())), {}
        except (Unsupported, NotImplementedError) as error:
            # With nothing to seed, it may be the backward pass that PyTorch rejects.
            if not backward["seeds"]:
                raise
            return outputs, {f"{name}.grad": str(error) for name in backward["wrt"]}

    def time(self) -> tuple[list[Input], list[float]]:
        """The outputs of the last run, and the seconds of each run after the warm-up."""
        timing, has_backward = self._request["timing"], bool(self._request.get("backward"))
        run = self._backward if has_backward else self._forward
        mutates = any(step.get("mutates") for step in self._request["steps"])
        wait = self._backend.wait or (lambda _: None)
        shared = None if mutates else self._upload()

        def repeat(duration: float, max_runs: float) -> tuple[Scope, list[float]]:
            began, seconds = time.perf_counter(), []
            while True:
                scope = self._upload() if shared is None else dict(shared)
                wait(list(scope.values()))
                start = time.perf_counter()
                scope = run(scope)
                wait([value for value in scope.values() if value is not None])
                seconds.append(time.perf_counter() - start)
                if len(seconds) >= max_runs or time.perf_counter() - began >= duration:
                    return scope, seconds
                del scope

        repeat(timing["warmup"], math.inf)
        scope, seconds = repeat(timing["duration"], timing["max_runs"])
        others = self._read(self._forward(self._upload())) if has_backward else []
        return others + self._read(scope), seconds

    def _upload(self, inputs: list[Input] | None = None) -> Scope:
        inputs = inputs or decode(self._request["inputs"], self._payload)
        try:
            return {each.name: self._backend.upload(each) for each in inputs}
        except Rejected as error:
            # Every input is a valid tensor, even in a program that is invalid.
            raise Misuse(f"an upload failed: {error}") from error

    def _forward(self, scope: Scope) -> Scope:
        for call in self._calls:
            call.run(scope)
        return scope

    def _backward(self, inputs: Scope) -> Scope:
        """The gradients alone: inside the hook, other results may be a tracer's stand-ins."""
        if self._backend.gradients is None:
            raise Unsupported("no gradients")
        seeds, wrt = self._request["backward"]["seeds"], self._request["backward"]["wrt"]

        def forward(*leaves: Any) -> list[Any]:
            scope = self._forward({**inputs, **dict(zip(wrt, leaves))})
            return [scope[name] for name in seeds]

        leaves, weights = [inputs[name] for name in wrt], [inputs[name] for name in seeds.values()]
        gradients = list(self._backend.gradients(forward, leaves, weights))
        if len(gradients) != len(wrt):
            raise Misuse(f"`gradients` returned {len(gradients)} tensors for {len(wrt)} inputs")
        return {
            f"{name}.grad": self._zeros(name) if gradient is None else gradient
            for name, gradient in zip(wrt, gradients)
        }

    def _zeros(self, name: str) -> Any:
        inputs = decode(self._request["inputs"], self._payload)
        like = next(each for each in inputs if each.name == name)
        return self._backend.upload(as_input(name, np.zeros(like.shape, like.storage.dtype)))

    def _read(self, scope: Scope) -> list[Input]:
        outputs = []
        for name in filter(scope.__contains__, self._request["outputs"]):
            if scope[name] is None:
                raise Misuse(f"the function that makes `{name}` returned None")
            outputs.append(as_input(name, self._backend.download(scope[name])))
        return outputs


def _constant(value: Any) -> Callable[[Scope], Any]:
    return lambda _: value


def _flatten(returned: Any) -> Iterator[Any]:
    if isinstance(returned, (tuple, list)):
        for item in returned:
            yield from _flatten(item)
    else:
        yield returned
