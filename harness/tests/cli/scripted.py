"""A runner for tests. It doubles `x`, unless the case's name or answers.json says otherwise."""

import json
import os
import signal
import struct
import subprocess
import sys
import time

CODES = {"f64": "d", "f32": "f", "f16": "e", "i64": "q", "i32": "i", "bool": "?"}
out = sys.stdout.buffer
history = []


def pack(dtype, values):
    values = [float(value) if isinstance(value, str) else value for value in values]
    if dtype == "bf16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{CODES[dtype]}", *values)


def send(header, payload=b""):
    out.write(json.dumps(header).encode() + b"\n" + payload)
    out.flush()


def reply(request, tensors, **fields):
    data = [pack(dtype, values) for dtype, _, values in tensors.values()]
    outputs = [
        {"name": name, "dtype": dtype, "shape": shape, "bytes": len(part)}
        for (name, (dtype, shape, _)), part in zip(tensors.items(), data)
    ]
    payload = b"".join(data)
    header = {"id": request["id"], "status": "ok", "outputs": outputs, "payload": len(payload)}
    return {**header, **fields}, payload


def misbehave(request, payload):
    if os.environ.get("BEHAVE") == "dies":
        with open("deaths.log", "a") as log:
            print(request["kind"], file=log)
        os._exit(4)
    if not request["inputs"]:
        return {"id": request["id"], "status": "unsupported"}, b""
    spec, name = request["inputs"][0], request["case"].split("/")[-1]
    name = os.environ.get("BEHAVE", name)
    x = list(struct.unpack(f"<{spec['bytes'] // 4}f", payload[: spec["bytes"]]))
    y = [2 * value for value in x]
    tensors = {"y": ("f32", spec["shape"], y), "x": ("f32", spec["shape"], x)}
    if name == "wrong" or (name == "goes_wrong" and request["id"] > 2):
        y[-1] += float(os.environ.get("ERROR", 1))
    history.append(name)
    if (name == "racy" and history.count(name) == 3) or name == "noisy":
        y[-1] += history.count(name)
    if name == "writes_input":
        x[-1] = 0.5
    if name == "wrong_shape":
        tensors["y"] = ("f32", [1, len(y)], y)
    if name == "wrong_dtype":
        tensors["y"] = ("f64", spec["shape"], y)
    if name in ("forgets", "omits"):
        del tensors["y"]
    omitted = [output for output in request["outputs"] if output not in tensors]
    omitted = [{"name": output, "reason": "lazy"} for output in omitted if name != "forgets"]
    header, data = reply(request, tensors, omitted=omitted)
    if request["kind"] == "bench":
        header["seconds"] = json.loads(os.environ.get("TIMES", "[4e-9]"))
        with open("turns.log", "a") as log:
            threads = request["timing"]["threads"], os.environ["OMP_NUM_THREADS"]
            print(os.environ.get("TWINSOR_DEVICE"), *threads, file=log)
    if name in ("unsupported", "rejected", "error"):
        return {"id": request["id"], "status": name, "message": "because \x1b[2J"}, b""
    if name == "crash" or (name == "victim" and "poisons" in history):
        print("last words", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if name == "exits_leaving_a_child":
        subprocess.Popen(["sleep", "60"])
        os._exit(3)
    if name == "hangs_with_a_child":
        with open("pids", "w") as file:
            print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
        time.sleep(600)
    if name == "waits":
        with open("waiting", "a") as file:
            print("waiting", file=file)
        while not os.path.exists("go"):
            time.sleep(0.01)
    while name == "floods_forever":
        sys.stderr.write("noise" * 10_000)
    if name == "claims_a_terabyte":
        header["outputs"] = [{"name": "y", "dtype": "u8", "shape": [1 << 40], "bytes": 1 << 40}]
        header["payload"] = 1 << 40
    if name == "hang":
        time.sleep(600)
    if name == "prints":
        out.write(b"debug: here\n")
    if name == "floods_stderr":
        sys.stderr.write("noise\n" * 1_000_000)
    if name == "claims_more":
        header["payload"] += 1 << 60
    if name == "claims_fewer_bytes":
        header["outputs"][0]["bytes"] -= 4
    if name == "wrong_id":
        header["id"] += 1
    return header, {"sends_less": data[:-4], "sends_more": data + b"junk"}.get(name, data)


answers = {}
if os.path.exists("answers.json"):
    with open("answers.json") as file:
        answers = json.load(file)
print("a banner before the first message", flush=True)
device = f"device {os.environ.get('TWINSOR_DEVICE')}"
send({"protocol": 1, "name": "scripted", "device": device, "driver": "Driver 7.1"})
for line in sys.stdin.buffer:
    request = json.loads(line)
    payload = sys.stdin.buffer.read(request["payload"])
    if request["case"] in answers:
        given = answers[request["case"]]
        omitted = [{"name": name} for name in request["outputs"] if name not in given]
        send(*reply(request, given, omitted=omitted))
    else:
        send(*misbehave(request, payload))
    if request["case"].endswith("/dies_after_answering"):
        os.abort()

at_exit = os.environ.get("AT_EXIT")
if at_exit and os.environ.get("AFTER") in [None, *history]:
    print("a leak was found", file=sys.stderr, flush=True)
    if at_exit == "abort":
        os.abort()
    time.sleep({"hang": 600, "linger": 2.5}.get(at_exit, 0))
    sys.exit(23 if at_exit == "code" else 0)
