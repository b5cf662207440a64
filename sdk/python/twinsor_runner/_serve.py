"""The runner's side of the conversation."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

import numpy as np

from ._errors import Misuse, Rejected, Unsupported, rejections
from ._ops import Json, Table
from ._pipe import take_pipe
from ._program import Backend, Gradients, Program
from ._tensors import BASIC, DTYPES, Input

PROTOCOL = 1
NUMPY_DTYPES = tuple(key for key in BASIC if key != "bf16")


@dataclass(frozen=True)
class Device:
    name: str
    driver: str | None = None
    #: In bytes.
    memory: int | None = None


def unavailable(name: str, reason: str) -> NoReturn:
    """Says that the runner cannot work on this machine, and exits."""
    take_pipe().send({"protocol": PROTOCOL, "name": name, "unavailable": reason})
    sys.exit(0)


def serve(
    name: str,
    ops: Mapping[str, Callable[..., Any]],
    *,
    version: str | None = None,
    dtypes: Iterable[str] | Mapping[str, Any] = NUMPY_DTYPES,
    upload: Callable[[Input], Any] = Input.view,
    download: Callable[[Any], Any] = np.asarray,
    rejects: type[Exception] | Iterable[type[Exception]] = (),
    gradients: Gradients | None = None,
    wait: Callable[[list[Any]], object] | None = None,
    devices: Sequence[str | Device] = ("cpu",),
    select: Callable[[int], object] | None = None,
) -> None:
    """Answers the harness until stdin closes. Whatever is printed from here on goes to stderr.

    ops: a function for each op, under "add", "max.dim" or "my::attn". It takes the schema's
        arguments by name, and returns a tensor, a number, or a tuple or list of them. A step is
        declined if it sets an argument that the function lacks, or one that does not fit its
        annotation.
    dtypes: the names of those that the library has, or a mapping from each to the library's own
        object, which is what a `dtype` argument then is. Otherwise that is NumPy's. By default
        they are NumPy's floats and signed integers, u8 and bool.
    upload: the library's tensor for an `Input`.
    download: a tensor as anything that `numpy.asarray` takes.
    rejects: the exceptions by which the library refuses an invalid call. They count only inside
        an op's function. `Unsupported` and `NotImplementedError` decline a case, `Rejected`
        rejects it, and any other exception is an error.
    gradients: given `forward`, `leaves` and `seeds`, the gradient of each leaf, or None for zeros.
        `forward(*leaves)` returns a list with one result for each seed.
    wait: returns when the given tensors are computed, for timing an asynchronous or lazy library.
    devices: those that the runner could use.
    select: makes the device of this index the one in use.
    """
    pipe = take_pipe()
    if isinstance(dtypes, str):
        dtypes = [dtypes]
    if not isinstance(dtypes, Mapping):
        dtypes = {key: DTYPES.get(key) for key in dtypes}
    for key in dtypes:
        if key not in DTYPES:
            raise ValueError(f"`dtypes` has {key!r}, but their names are {', '.join(DTYPES)}")
    backend = Backend(Table(ops), dtypes, upload, download, rejections(rejects), gradients, wait)
    hello = {"protocol": PROTOCOL, "name": name, "version": version and str(version)}
    offer = {"ops": backend.ops.names(), "dtypes": list(dtypes)}
    pipe.send(_present({**hello, **_open(name, devices, select), **offer}))

    for request, payload in pipe.requests():
        outputs: list[Input] = []
        try:
            reply, outputs = _answer(request, payload, backend)
        except (Unsupported, NotImplementedError) as error:
            reply = {"status": "unsupported", "message": str(error) or type(error).__name__}
        except Rejected as error:
            reply = {"status": "rejected", "message": str(error)}
        except Misuse as error:
            reply = {"status": "error", "message": str(error)}
        except Exception as error:
            if pipe.is_replay:
                raise
            traceback.print_exc()
            reply = {"status": "error", "message": f"{type(error).__name__}: {error}"}
        pipe.send({"id": request.get("id"), **reply}, outputs)


def _open(
    name: str, devices: Sequence[str | Device], select: Callable[[int], object] | None
) -> Json:
    """Selects the device that the user asked for, and describes it."""
    devices = [devices] if isinstance(devices, str) else devices
    found = [each if isinstance(each, Device) else Device(str(each)) for each in devices]
    if len(found) > 1 and select is None:
        raise ValueError("with several `devices`, `select` must choose among them")
    asked = os.environ.get("TWINSOR_DEVICE") or "0"
    if not asked.isdecimal():
        unavailable(name, f"TWINSOR_DEVICE must be a device index, not `{asked}`")
    if int(asked) >= len(found):
        unavailable(name, f"there is no device {asked}: found {len(found)}")
    if select is not None:
        select(int(asked))
    chosen = found[int(asked)]
    listed = [_present(asdict(each)) for each in found]
    return {"device": chosen.name, "driver": chosen.driver, "devices": listed}


def _answer(request: Json, payload: bytes, backend: Backend) -> tuple[Json, list[Input]]:
    reply: Json = {"status": "ok"}
    if request["kind"] == "ops":
        outputs, omitted = Program(request, payload, backend).answer()
        if omitted:
            reply["omitted"] = [{"name": name, "reason": why} for name, why in omitted.items()]
    elif request["kind"] == "bench":
        outputs, reply["seconds"] = Program(request, payload, backend).time()
    elif request["kind"] == "train":
        raise Unsupported("this runner does not train")
    else:
        raise Unsupported(f"unknown kind of request `{request['kind']}`")
    reply["payload"] = sum(each.storage.nbytes for each in outputs)
    reply["outputs"] = [
        {"name": each.name, "dtype": each.dtype, "shape": each.shape, "bytes": each.storage.nbytes}
        for each in outputs
    ]
    return reply, outputs


def _present(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
