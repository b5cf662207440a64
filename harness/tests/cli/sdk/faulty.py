"""A sound runner for `add` and `neg` in f32, but for one fault: `faulty.py [FAULT]`."""

import itertools
import json
import os
import struct
import sys
import time

fault = sys.argv[1] if len(sys.argv) > 1 else ""
source, sink = sys.stdin.buffer, sys.stdout.buffer


class Declined(Exception):
    def __init__(self, status, message):
        self.reply = {"status": status, "message": message}


def decline(what):
    if fault == f"dies_of_{what}":
        raise KeyError(what)
    if fault != f"takes_any_{what}":
        status = "rejected" if fault == f"rejects_{what}" else "unsupported"
        raise Declined(status, "" if fault == f"silent_on_{what}" else f"no such {what}")


def upload(request, payload):
    scope, start = {}, 0
    for spec in request["inputs"]:
        if spec["dtype"] != "f32":
            decline("dtype" if spec["dtype"] == "later32" else "known_dtype")
        shape, strides, offset = spec["shape"], spec["strides"], spec["offset"]
        indices = list(itertools.product(*map(range, shape)))
        places = [sum(i * s for i, s in zip(index, strides)) for index in indices]
        if fault == "ignores_strides" and spec["name"] == "x":
            places = [at % (spec["bytes"] // 4) for at in range(len(indices))]
        first = start + (0 if fault == "ignores_offset" else 4 * offset)
        order = ">" if fault == "big_endian" else "<"
        scope[spec["name"]] = (
            shape,
            [struct.unpack_from(f"{order}f", payload, first + 4 * at)[0] for at in places],
        )
        start += 4 * len(indices) if fault == "packs_inputs" else spec["bytes"]
    return scope


def call(step, scope):
    args = step["args"]
    if step["op"] not in ("add", "neg"):
        decline("op")
    if "tensor" not in args["self"]:
        decline("argument")
    shape, x = scope[args["self"]["tensor"]]
    if step["op"] != "add":
        if fault == "writes_input":
            scope["x"] = shape, [-a for a in x]
        return shape, [-a for a in x]
    other_shape, other = scope[args["other"]["tensor"]]
    if other_shape != shape and fault != "accepts_invalid":
        raise Declined("error" if fault == "errs_on_invalid" else "rejected", "shapes differ")
    alpha = 1 if fault == "ignores_alpha" else args["alpha"]
    return shape, [a + alpha * b for a, b in zip(x, other)]


def answer(request, payload):
    if fault == "needs_inputs":
        request["inputs"]
    if request["kind"] not in ("ops", "bench"):
        decline("kind")
    if fault == "strict_fields" and "later" in request["inputs"][0]:
        raise Declined("unsupported", "unknown field")
    if fault == "needs_steps":
        request["steps"][0]
    scope = upload(request, payload)
    for step in request["steps"]:
        scope[step["results"][0]] = call(step, scope)
    if fault == "ignores_seed" and "backward" in request:
        scope["x.grad"] = scope["x"][0], [-1] * len(scope["x"][1])
    reply, data = {"status": "ok", "outputs": [], "omitted": []}, b""
    for name in request["outputs"]:
        if name not in scope:
            reply["omitted"] += [] if fault == "forgets_gradients" else [{"name": name}]
            continue
        shape, values = scope[name]
        if (fault, name) == ("keeps_inputs", "x") or (fault == "drops_empty" and not values):
            continue
        part = struct.pack(f"<{len(values)}f", *values)
        if fault == "text_mode":
            part = part.replace(b"\r", b"\n")
        shape = shape or ([1] if fault == "no_0d" else [])
        size = len(values) if fault == "counts_elements" else len(part)
        reply["outputs"].append({"name": name, "dtype": "f32", "shape": shape, "bytes": size})
        data += part
    if request["kind"] == "bench":
        times = {"untimed": [], "many_runs": [0] * 4, "negative": [-1e-6], "nanoseconds": [9000]}
        reply["seconds"] = times.get(fault, [1e-6])
    return reply, data


def send(header, payload=b"", is_flushed=True):
    sink.write(json.dumps(header).encode() + b"\n" + payload)
    if is_flushed:
        sink.flush()


def serve(number, line):
    if fault == "scans_text" and b'\\"payload\\":0' in line:
        sys.exit("the payload is short")
    if fault == "fixed_order" and not line.startswith(b'{"id"'):
        sys.exit("no id")
    request = json.loads(line[:65536] if fault == "short_lines" else line)
    size, own = request["payload"], {"id": number if fault == "counts_ids" else request["id"]}
    is_lacking = b"no_such_op" in line and size > 1000
    if (fault == "skips_payload" and request["kind"] == "later") or (
        fault == "answers_early" and is_lacking
    ):
        send({**own, "status": "unsupported", "message": "no"})
        source.read(size if is_lacking else 0)
        return
    payload = source.read(min(size, 65536) if fault == "reads_once" else size)
    try:
        reply, data = answer(request, payload)
    except Declined as declined:
        reply, data = declined.reply, b""
    if fault == "prints":
        sink.write(b"launching kernel\n")
    reply["payload"] = 0 if fault == "no_payload" else len(data)
    data = {"newline": data + b"\n", "sends_less": data[:-4]}.get(fault, data)
    send({**own, **reply}, data, fault != "no_flush")
    if fault in ("one_request", "sends_less"):
        sys.exit()


hello = {"protocol": 1, "name": "faulty", "ops": ["add", "neg"]}
if os.environ.get("TWINSOR_DEVICE", "0") != "0" and fault != "ignores_device":
    hello["unavailable"] = "no such device"
hello.update(
    {
        "version_2": {"protocol": 2},
        "no_name": {"name": None},
        "torch_names": {"ops": ["add", "neg", "cross_entropy", "my::attn"]},
        "numpy_names": {"dtypes": ["f32", "float64"]},
    }.get(fault, {})
)
if fault in ("banner", "not_json"):
    sink.write(b"{'protocol': 1}\n")
if fault == "not_json":
    sys.exit()
send(hello, is_flushed=fault != "unflushed_hello")
for number, line in enumerate(source, 1):
    serve(number, line)
if fault == "stays":
    time.sleep(600)
sys.exit(fault == "exit_code")
