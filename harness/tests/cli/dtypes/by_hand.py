"""A runner that announces nothing, and has `to`, `neg` and `fft_rfft`. Its argument says how it
meets a dtype other than f32: it `crashes`, `rejects`, `declines`, gives `pairs`, or `knows` it."""

import json
import sys

import numpy as np

MODE = sys.argv[1]
NAMES = {"f32": "<f4", **({"complex64": "<c8"} if MODE == "knows" else {})}


def send(header, payload=b""):
    sys.stdout.buffer.write(json.dumps({"payload": len(payload), **header}).encode() + b"\n")
    sys.stdout.buffer.write(payload)
    sys.stdout.buffer.flush()


def run(request, payload):
    [x], steps = request["inputs"], request["steps"]
    value = np.frombuffer(payload, NAMES[x["dtype"]])
    for step in steps:
        if step["op"] == "to":
            value = value.astype(NAMES[step["args"]["dtype"]["dtype"]])
        else:
            value = -value if step["op"] == "neg" else np.fft.rfft(value).astype("<c8")
    value = value.view("<f4") if MODE == "pairs" else value
    dtype = {own: name for name, own in NAMES.items()}[value.dtype.str]
    header = {"name": "y" if steps else "x", "dtype": dtype, "shape": value.shape}
    return {"status": "ok", "outputs": [{**header, "bytes": value.nbytes}]}, value.tobytes()


send({"protocol": 1, "name": "by_hand"})
for line in sys.stdin.buffer:
    request = json.loads(line)
    try:
        reply, data = run(request, sys.stdin.buffer.read(request["payload"]))
    except KeyError as error:
        if MODE == "crashes":
            raise
        status = "rejected" if MODE == "rejects" else "unsupported"
        reply, data = {"status": status, "message": f"no {error}"}, b""
    if MODE == "knows" and "wrong" in request["case"]:
        data = bytes(len(data))
    send({"id": request["id"], **reply}, data)
