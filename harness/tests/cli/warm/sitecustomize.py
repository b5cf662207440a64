"""Forks the tests' oracles from one that has imported PyTorch, which takes each two seconds.

Python runs this at its start, since the tests put it on PYTHONPATH. The first oracle leaves a
server behind, which lasts as long as the tests. Each oracle hands its pipes to a fork of that,
waits, and ends as the fork ends. A test that sets PYTHONPATH anew gets a real start.
"""

import os
import sys

# What may bear on the import. Oracles that differ in it get different servers.
SETTINGS = (
    "ATEN",
    "CUDA",
    "LD_",
    "MALLOC",
    "MKL",
    "OMP",
    "PYTHON",
    "THP",
    "TORCH",
    "TWINSOR_TORCH",
)


def hand_over(folder):
    import hashlib
    import json
    import socket
    import tempfile

    tests = int(os.environ["TESTS_PID"])
    settings = sorted(own for own in os.environ.items() if own[0].startswith(SETTINGS))
    with open("/proc/self/limits") as limits:
        key = hashlib.sha256(repr([settings, limits.read()]).encode()).hexdigest()[:16]
    address = os.path.join(tempfile.gettempdir(), f"twinsor-oracle-{tests}-{key}")
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        if not os.path.exists(address):
            server.bind(address)
            os.chmod(address, 0o600)
            server.listen()
            if not os.fork():
                try:
                    client.close()
                    serve(server, folder, tests)
                finally:
                    os.unlink(address)
                    os._exit(0)
        server.close()
        client.connect(address)
        request = [folder, os.getcwd(), os.getpgid(0), dict(os.environ)]
        socket.send_fds(client, [b"\n"], [0, 1, 2])
        client.sendall(json.dumps(request).encode() + b"\n")
        # It has none if PyTorch cannot be imported. The real start then tells why.
        if code := client.recv(16):
            if int(code) < 0:
                os.kill(os.getpid(), -int(code))
            os._exit(int(code) % 256)


def serve(server, folder, tests):
    import gc
    import select
    import signal

    os.setpgid(0, 0)
    os.chdir("/")
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.path.insert(0, folder)
    from twinsor_oracle.__main__ import prepare_import

    sys.path.remove(folder)
    before = dict(os.environ)
    prepare_import(uses_cards=False)
    import torch  # noqa: F401

    # Each project has its own copy of the oracle.
    for name in [name for name in sys.modules if name.startswith("twinsor_oracle")]:
        del sys.modules[name]
    added = {name: value for name, value in os.environ.items() if name not in before}
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while os.path.exists(f"/proc/{tests}"):
        if select.select([server], [], [], 1)[0]:
            with server.accept()[0] as client:
                if not os.fork():
                    try:
                        server.close()
                        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                        stand_in(client, added)
                    finally:
                        os._exit(0)


def stand_in(client, added):
    import json
    import socket
    import traceback

    streams = socket.recv_fds(client, 1, 3)[1]
    folder, directory, group, environment = json.loads(client.makefile().readline())
    # The harness ends an oracle by its group.
    os.setpgid(0, group)
    if child := os.fork():
        for stream in streams:
            os.close(stream)
        client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        return
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update({**added, **environment})
    sys.path.insert(0, folder)
    try:
        from twinsor_oracle.__main__ import main

        main()
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def oracles_folder():
    """Only the oracle on the CPU, and not the runner `pytorch`, whose start and exit are tested."""
    with open("/proc/self/cmdline") as file:
        program, *arguments = file.read().split("\0")
    is_oracle = (
        "MALLOC_MMAP_THRESHOLD_" in os.environ and os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    )
    return arguments[0] if is_oracle and program.endswith("/twinsor-pytorch") else None


sys.path.remove(os.path.dirname(__file__))
if found := oracles_folder():
    try:
        hand_over(found)
    except OSError as error:
        print(f"this oracle starts by itself: {error}", file=sys.stderr)
