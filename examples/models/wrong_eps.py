"""A runner with a planted fault: another runner, given the wrong eps in one layer.

twinsor verify CASE --exec "python3 examples/models/wrong_eps.py NAME EPS COMMAND..."

A runner never sees module paths. So NAME is the input that holds the layer's weight, or for a norm
that is written out, the result of the step that adds its eps.
"""

from __future__ import annotations

import json
import subprocess
import sys


def main() -> None:
    name, eps, *command = sys.argv[1:]
    # Its replies go straight to the harness.
    with subprocess.Popen(command, stdin=subprocess.PIPE) as runner:
        assert runner.stdin
        for line in sys.stdin.buffer:
            request = json.loads(line)
            for step in request["steps"]:
                if "eps" in step["args"] and step["args"].get("weight") == {"tensor": name}:
                    step["args"]["eps"] = float(eps)
                elif step["results"] in ([name], [f"{name}.alone"]):
                    step["args"]["other"] = float(eps)
            runner.stdin.write(json.dumps(request).encode() + b"\n")
            runner.stdin.write(sys.stdin.buffer.read(request.get("payload", 0)))
            runner.stdin.flush()


main()
