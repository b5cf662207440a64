"""Writes to wheels/ a stand-in for each pinned package of the requirements file that is named."""

import re
import sys
import zipfile
from pathlib import Path

Path("wheels").mkdir()
for name, version in re.findall(r"^(\w+)==([\d.]+)", Path(sys.argv[1]).read_text(), re.MULTILINE):
    record = f"{name}-{version}.dist-info"
    files = {
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if name == "torch":
        files["torch/__init__.py"] = "from . import version\n"
        files["torch/version.py"] = f"__version__ = '{version}'\n"
    files[f"{record}/RECORD"] = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
