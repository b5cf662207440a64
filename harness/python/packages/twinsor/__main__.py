"""The wheel's `twinsor` command."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
import sysconfig

from . import _native


def main() -> int:
    # Python's own handler would wait for the command to end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    script, torch = sys.argv[0], importlib.util.find_spec("torch")
    if os.path.basename(script) == "__main__.py":
        script = os.path.join(sysconfig.get_path("scripts"), "twinsor")
    folder = os.path.dirname(torch.origin) if torch and torch.origin else None
    return _native.run_command([script, *sys.argv[1:]], _native.__file__, sys.executable, folder)


if __name__ == "__main__":
    sys.exit(main())
