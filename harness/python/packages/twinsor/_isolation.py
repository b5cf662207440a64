"""A kernel in a process of its own.

The process is a new Python, so it has none of this one's memory. It is sent the kernel and the
inputs, and never the reference. It answers in JSON and bytes, since a pickle could run code here.
"""

from __future__ import annotations

import ctypes
import json
import math
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import torch
from twinsor_oracle.dtypes import DTYPES

from ._kernel import Answer, Kernel, Request
from ._pickling import Finder, dumps, loaded_files
from ._state import read_flags, set_flags
from ._tensors import Tensors, decoded, encoded, has_memory, memory

START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from twinsor._isolation import serve; serve(int(sys.argv.pop(1)))"
)

# The least seconds for starting Python and loading the kernel, and the bytes of output kept.
START_UP, LOG = 120, 4096

# What an answer has besides its tensors, each with the type of its items.
FIELDS = {"results": list, "numbers": list, "detached": list, "others": dict, "faults": dict}

PR_SET_PDEATHSIG = 1


class Isolated:
    def __init__(self, kernel: Kernel, timeout: float) -> None:
        is_default = [hasattr(own, "device") for own in kernel.ambient.function_modes]
        if kernel.ambient.dispatch_modes or not all(is_default):
            raise ValueError("`isolate` cannot take along the mode that the check is called in")
        self.setup = (loaded_files(), read_flags(), dumps(kernel, "`isolate`"))
        self.timeout, self.is_ready, self.is_late = timeout, False, False

    def __enter__(self) -> Isolated:
        """It imports PyTorch while the oracle works."""
        self.log = tempfile.TemporaryFile()
        ours, theirs = socket.socketpair()
        with theirs:
            path = json.dumps([str(own) for own in sys.path])
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-u",
                    "-X",
                    "faulthandler",
                    "-c",
                    START,
                    path,
                    str(theirs.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.socket, self.pipe = ours, Connection(os.dup(ours.fileno()))
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for own in (self.pipe, self.socket, self.log):
            own.close()

    def stop(self) -> int:
        """With whatever it has started. It has not been waited for, so its id is still its own."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        def expire() -> None:
            self.is_late = True
            self.socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def call(self, request: Request) -> Answer:
        self.load()
        try:
            with self.limited(self.timeout):
                own = replace(request, values={}, seeds={})
                self.pipe.send((own, packed(request.values), packed(request.seeds)))
                answer = self.receive()
        except (EOFError, OSError):
            return Answer(breakdown=self.lost(self.timeout))
        except (ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
            answer = Answer(breakdown=("error", f"the kernel's answer is malformed: {error}", ""))
        if answer.breakdown:
            answer.breakdown = (*answer.breakdown[:2], self.printed())
        return answer

    def load(self) -> None:
        """A kernel that does not get there has not been tried, so that is no verdict."""
        if self.is_ready:
            return
        seconds = max(START_UP, self.timeout)
        try:
            with self.limited(seconds):
                self.pipe.send(self.setup)
                self.pipe.recv_bytes()
        except (EOFError, OSError):
            _, how, log = self.lost(seconds)
            raise RuntimeError(
                f"the kernel cannot be loaded in a new process: {how}\n{log}"
            ) from None
        self.is_ready = True

    def receive(self) -> Answer:
        header = json.loads(self.pipe.recv_bytes())
        answer = Answer()
        for key, kind in FIELDS.items():
            own = header[key]
            if not isinstance(own, kind) or not all(isinstance(item, str) for item in own):
                raise ValueError(f"`{key}` is no {kind.__name__} of names")
            setattr(answer, key, {k: str(own[k]) for k in own} if kind is dict else own)
        for name, dtype, shape in header["tensors"]:
            data = self.pipe.recv_bytes()
            if math.prod(shape) * DTYPES[dtype].itemsize != len(data):
                raise ValueError(f"the bytes of `{name}` do not fit its shape")
            answer.tensors[str(name)] = decoded((name, dtype, shape, data))
        if header["breakdown"]:
            verdict, message, _ = header["breakdown"]
            answer.breakdown = verdict if verdict == "unsupported" else "error", str(message), ""
        elif set(answer.results) - answer.tensors.keys() - answer.others.keys():
            raise ValueError("it lacks a result that it lists")
        return answer

    def lost(self, seconds: float) -> tuple[str, str, str]:
        if self.is_late:
            # Its handler of faults then prints where each thread is.
            os.kill(self.process.pid, signal.SIGABRT)
        end, flags = time.monotonic() + 5, os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not os.waitid(os.P_PID, self.process.pid, flags) and time.monotonic() < end:
            time.sleep(0.01)
        code = self.stop()
        if self.is_late:
            return "timeout", f"the kernel gives no answer in {seconds:g} s", self.printed()
        how = f"dies of {signal.Signals(-code).name}" if code < 0 else f"exits with code {code}"
        return "crash", f"the kernel's process {how}", self.printed()

    def printed(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        end = os.pread(self.log.fileno(), LOG, max(0, size - LOG))
        return end.decode(errors="replace").strip()


def packed(tensors: Tensors) -> Any:
    """Pickle would copy a storage once for each of its views."""
    blocks: dict[int, Any] = {}
    views: dict[str, Any] = {}
    for name, own in tensors.items():
        if has_memory(own):
            key = own.untyped_storage()._cdata
            blocks.setdefault(key, encoded("", memory(own)))
            views[name] = key, own.dtype, own.storage_offset(), tuple(own.shape), own.stride()
        else:
            views[name] = own
    return pickle.dumps((blocks, views))


def unpacked(data: bytes) -> Tensors:
    blocks, views = pickle.loads(data)
    storages = {key: decoded(own).untyped_storage() for key, own in blocks.items()}
    return {
        name: torch.empty(0, dtype=own[1]).set_(storages[own[0]], *own[2:])
        if isinstance(own, tuple)
        else own
        for name, own in views.items()
    }


def serve(descriptor: int) -> None:
    """The kernel's side."""
    # A kernel that hangs must not outlive a check that is killed, nor leave a core when it is.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    files, flags, pickled = pipe.recv()
    sys.meta_path.append(Finder(files))
    kernel: Kernel = pickle.loads(pickled)
    set_flags(flags)
    pipe.send_bytes(b"")
    while True:
        request, values, seeds = pipe.recv()
        answer = kernel.call(replace(request, values=unpacked(values), seeds=unpacked(seeds)))
        if answer.error:
            traceback.print_exception(None, answer.error, answer.error.__traceback__)
        tensors = [encoded(name, own) for name, own in answer.tensors.items()]
        header = {key: getattr(answer, key) for key in (*FIELDS, "breakdown")}
        pipe.send_bytes(json.dumps({**header, "tensors": [own[:3] for own in tensors]}).encode())
        for own in tensors:
            pipe.send_bytes(own[3])
