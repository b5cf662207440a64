"""Declines every request, and logs its first line."""

import json
import sys

print(json.dumps({"protocol": 1, "name": "listener"}), flush=True)
for line in sys.stdin.buffer:
    request = json.loads(line)
    sys.stdin.buffer.read(request["payload"])
    with open("requests.log", "ab") as log:
        log.write(line)
    print(json.dumps({"id": request["id"], "status": "unsupported"}), flush=True)
