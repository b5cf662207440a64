"""A runner with planted bugs, for tests of the reports. Its arguments say which.

It knows neg, abs, relu and mul by a number, of f32 and f16 in any layout.
"""

import itertools
import json
import os
import struct
import sys

BUGS = sys.argv[1:]
CODES = {"f32": "f", "f16": "e"}
OPS = {
    "neg": lambda x, _: -x,
    "abs": lambda x, _: abs(x),
    "relu": lambda x, _: max(x, 0.0),
    "mul": lambda x, args: x * args["other"],
}


def send(header, payload=b""):
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


def answer(request, payload):
    spec, step = request["inputs"][0], request["steps"][0]
    code, shape, op = CODES[spec["dtype"]], spec["shape"], step["op"]
    storage = [value for (value,) in struct.iter_unpack(f"<{code}", payload[: spec["bytes"]])]
    places = [
        spec["offset"] + sum(at * stride for at, stride in zip(index, spec["strides"]))
        for index in itertools.product(*map(range, shape))
    ]
    if "strides" in BUGS:
        places.sort()
    y = [OPS[op](storage[place], step["args"]) for place in places]
    if "half" in BUGS and op == "mul" and code == "e":
        y[-1] += 1
    if "crash" in BUGS and op == "abs" and code == "e":
        sys.exit(os.environ.get("MESSAGE", f'File "{os.path.abspath(__file__)}": no half abs'))
    for status in ("error", "unsupported"):
        if status in BUGS and op == "relu":
            return {"status": status, "message": os.environ.get("MESSAGE", "no relu")}, b""
    data = struct.pack(f"<{len(y)}{code}", *y)
    output = {"name": "y", "dtype": spec["dtype"], "shape": shape, "bytes": len(data)}
    return {"status": "ok", "outputs": [output], "payload": len(data)}, data


send(
    {"protocol": 1, "name": "planted", "version": "0.3", "device": os.environ.get("DEVICE", "toy")}
)
for line in sys.stdin.buffer:
    request = json.loads(line)
    header, data = answer(request, sys.stdin.buffer.read(request["payload"]))
    send({"id": request["id"], **header}, data)
