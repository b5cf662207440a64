"""The runner's loop: one line of JSON and a payload in, the same out."""

from __future__ import annotations

import json
import os
import sys
import warnings
from typing import Any, BinaryIO

from .driver import VISIBLE, Unavailable, find_driver

# The keys of `[runners.NAME]` that choose a device of PyTorch's or a compiler, as JSON.
BACKEND = "TWINSOR_TORCH_BACKEND"


def main() -> None:
    # Whatever Python or a library prints must stay off the pipe.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    hello: dict[str, Any] = {"protocol": 1, "name": "pytorch"}
    try:
        index, driver = int(os.environ.get("TWINSOR_DEVICE") or 0), find_driver()
        settings = json.loads(os.environ.get(BACKEND) or "{}")
        prepare_import(uses_cards=bool(index or settings))
        from .answer import answer
        from .backend import Backend
        from .card import is_lost
        from .codec import bytes_of
        from .devices import open_device

        backend = Backend(**settings)
        device, description = (backend.open if settings else open_device)(index, driver)
    except Exception as error:
        kind = "" if isinstance(error, Unavailable) else f"{type(error).__name__}: "
        send(pipe, {**hello, "unavailable": f"{kind}{error}"}, [])
        return
    send(pipe, {**hello, **description}, [])

    for line in iter(sys.stdin.buffer.readline, b""):
        request = json.loads(line)
        payload = sys.stdin.buffer.read(request.get("payload", 0))
        if len(payload) < request.get("payload", 0):
            return
        reply, data = answer(request, payload, device, backend.adapted)
        send(pipe, reply, list(map(bytes_of, data)))
        del payload, data
        if reply["status"] == "error" and is_lost(device):
            # PyTorch's destructors may abort on such a card, which would count as a second failure.
            os._exit(0)


def prepare_import(uses_cards: bool) -> None:
    """Sets what must be set before PyTorch is imported."""
    if not uses_cards:
        # Even with every tensor on the CPU, an optimizer's step takes a context on a visible card.
        os.environ[VISIBLE] = ""
    # Else some calls on a card go to Triton, which needs a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    # The PyTorch that the harness found, and names in goldens, must be the one that is imported.
    site = os.path.dirname(os.environ.get("TWINSOR_TORCH", ""))
    if site and site not in sys.path:
        sys.path.insert(0, site)


def send(pipe: BinaryIO, header: dict[str, Any], payload: list[memoryview]) -> None:
    header["payload"] = sum(map(len, payload))
    pipe.write(json.dumps(header).encode() + b"\n")
    pipe.writelines(payload)
    pipe.flush()


if __name__ == "__main__":
    main()
