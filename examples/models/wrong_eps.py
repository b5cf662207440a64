"""A runner with a planted fault: another runner, given the wrong eps in one layer.

twinsor verify CASE --exec "python3 examples/models/wrong_eps.py WEIGHT EPS COMMAND..."

WEIGHT is the input that holds the layer's weight, since a runner never sees module paths.
"""

from __future__ import annotations

import json
import subprocess
import sys


def main() -> None:
    weight, eps, *command = sys.argv[1:]
    # Its replies go straight to the harness.
    with subprocess.Popen(command, stdin=subprocess.PIPE) as runner:
        assert runner.stdin
        for line in sys.stdin.buffer:
            request = json.loads(line)
            for step in request["steps"]:
                if "eps" in step["args"] and step["args"].get("weight") == {"tensor": weight}:
                    step["args"]["eps"] = float(eps)
            runner.stdin.write(json.dumps(request).encode() + b"\n")
            runner.stdin.write(sys.stdin.buffer.read(request.get("payload", 0)))
            runner.stdin.flush()


main()
