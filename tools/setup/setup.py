"""Provides PyTorch and a Vulkan driver, tells cargo where PyTorch is, and makes the SDK and the
modules that cargo builds importable in .venv/. With `--tests`, it installs what the tests need too.

It prints only what it does, on stderr, and does nothing when all is in place.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "oracle"))
from twinsor_setup import Refusal, ask, say
from twinsor_setup.builds import NVRTC
from twinsor_setup.environment import UNFINISHED, Environment, link_sdk, write_if_changed

ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS = ROOT / "oracle/requirements.txt"
TEST_REQUIREMENTS = ROOT / "tools/requirements/tests.txt"
CHECK_REQUIREMENTS = ROOT / "tools/requirements/check.txt"
# Each package, and the library that cargo builds as its `_native`.
MODULES = {
    ROOT / "tensor/python/python/twinsor_tensor": "libtwinsor_native.so",
    ROOT / "harness/python/packages/twinsor": "libtwinsor_module.so",
}
# Resolved, so that worktrees can link to one installation without building tch again.
VENV = (ROOT / ".venv").resolve()

# Where Vulkan's loader looks for drivers.
DRIVER_FOLDERS = ["/etc", "/usr/share", "/usr/local/share", "~/.local/share", "~/.config"]


@dataclass
class Torch:
    folder: Path
    python: str

    def version(self) -> str | None:
        """Read from the files, since importing PyTorch takes seconds."""
        try:
            found = re.search(r"__version__ = '([^'+]+)", (self.folder / "version.py").read_text())
        except OSError:
            return None
        return found[1] if found else None

    def extension_suffix(self) -> str:
        """How its Python's compiled modules end, such as `.cpython-311-x86_64-linux-gnu.so`."""
        for own in self.folder.glob("_C.cpython-*.so"):
            return own.name.removeprefix("_C")
        return ask(self.python, "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'))")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def in_venv(venv: Path) -> Iterator[Torch]:
    for folder in sorted(venv.glob("lib/python3*/site-packages/torch")):
        yield Torch(folder, str(venv / "bin/python"))


def candidates() -> Iterator[Torch]:
    """In the order in which the harness looks."""
    if os.environ.get("LIBTORCH"):
        folder = Path(os.environ["LIBTORCH"]).absolute()
        own = folder / "../../../../bin/python"
        yield Torch(folder, os.path.normpath(own) if own.exists() else sys.executable)
    if os.environ.get("TORCH_VENV"):
        yield from in_venv(Path(os.environ["TORCH_VENV"]).absolute())
    if not (VENV / UNFINISHED).exists():
        yield from in_venv(VENV)
    origin = ask(sys.executable, "import importlib.util as u; print(u.find_spec('torch').origin)")
    if origin:
        yield Torch(Path(origin).parent, sys.executable)


def environment(folder: Path) -> Environment:
    uv = ROOT / ".tools/bin/uv"
    if not uv.exists():
        run(ROOT / "tools/setup/install-tools", "uv")
    return Environment(folder, REQUIREMENTS.read_text(), str(uv))


def provide_torch() -> Torch:
    pinned = re.findall(r"^torch==(\S+)", REQUIREMENTS.read_text(), re.MULTILINE)[0]
    for torch in candidates():
        if torch.version() == pinned:
            return torch
    environment(VENV).install_torch()
    return next(torch for torch in in_venv(VENV) if torch.version() == pinned)


def install_debian(purpose: str, packages: list[str]) -> None:
    """Installs the packages as root; otherwise, or if that fails, prints the command."""
    if os.geteuid() == 0 and shutil.which("apt-get"):
        say(f"installing {purpose}")
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        subprocess.run(["apt-get", "update", "-qq"], stdout=sys.stderr)
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages]
        if subprocess.run(install, stdout=sys.stderr).returncode == 0:
            return
    say(f"going on without {purpose}; to get it: sudo apt-get install {' '.join(packages)}")


def has_vulkan() -> bool:
    import ctypes

    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return False
    chosen = os.environ.get("VK_ICD_FILENAMES") or os.environ.get("VK_DRIVER_FILES")
    folders = (Path(os.path.expanduser(folder), "vulkan/icd.d") for folder in DRIVER_FOLDERS)
    return bool(chosen) or any(any(folder.glob("*.json")) for folder in folders)


def can_embed(python: str) -> bool:
    code = 'import sysconfig as s; v = s.get_config_var; print(f\'{v("LIBDIR")}/{v("LDLIBRARY")}\')'
    library = ask(python, code)
    return library.endswith(".so") and Path(library).exists()


def link_modules(torch: Torch) -> Path:
    """Links the modules into an environment of the project's, and returns its site-packages.

    Each link leads to cargo's own build, since maturin would compile every crate a second time.
    pyo3 is compiled for PyTorch's Python, so the environment must have that version. If PyTorch is
    in someone else's environment, ours reads that one, which is never written to.
    """
    suffix = torch.extension_suffix()
    version = "3." + suffix.split("-")[1][1:]
    packages = f"lib/python{version}/site-packages"
    is_taken = (VENV / "pyvenv.cfg").exists() and not (VENV / packages).exists()
    venv = ROOT / f".venv-{version}" if is_taken else VENV
    if not (venv / "bin/python").exists():
        say(f"making {venv.name}/ for our modules, with the packages of {torch.python}")
        run(torch.python, "-m", "venv", "--without-pip", "--system-site-packages", venv)
    site = venv / packages
    paths = [module.parent for module in MODULES]
    paths += [] if torch.folder.parent == site else [torch.folder.parent]
    write_if_changed(site / "twinsor_tensor.pth", "".join(f"{path}\n" for path in paths))

    for module, library in MODULES.items():
        link = module / f"_native{suffix}"
        for other in set(module.glob("_native.cpython-*.so")) - {link}:
            other.unlink()
        if not link.is_symlink():
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(ROOT / "target/release" / library, module))
    write_if_changed(ROOT / ".cargo/module-python", f"{venv / 'bin/python'}\n")
    return site


def register_plugin(site: Path) -> None:
    """pytest finds it by the metadata that the wheel would have."""
    version = re.findall(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[0]
    folder = site / f"twinsor-{version}.dist-info"
    for other in set(site.glob("twinsor-[0-9]*.dist-info")) - {folder}:
        shutil.rmtree(other)
    folder.mkdir(exist_ok=True)
    write_if_changed(
        folder / "METADATA", f"Metadata-Version: 2.1\nName: twinsor\nVersion: {version}\n"
    )
    write_if_changed(folder / "entry_points.txt", "[pytest11]\ntwinsor = twinsor.pytest_plugin\n")


def provide_packages(site: Path, requirements: Path) -> None:
    wanted = re.findall(r"^(\w+)(?:==(\S+))?$", requirements.read_text(), re.MULTILINE)
    if not all(any(site.glob(f"{name}-{version or '*'}.dist-info")) for name, version in wanted):
        say(f"installing {', '.join(name for name, _ in wanted)} in {site.parents[2].name}/")
        environment(site.parents[2]).install([f"--requirement={requirements}"])


def provide_nvrtc(torch: Torch, site: Path) -> None:
    """The tests of the .cu kernels look for it beside PyTorch, whose CPU build brings none."""
    if torch.folder.parent == site and not any(site.glob("nvidia/*/lib/libnvrtc.so*")):
        say(f"installing NVRTC in {site.parents[2].name}/")
        environment(site.parents[2]).install([NVRTC[13]])


def main() -> None:
    torch = provide_torch()
    if not has_vulkan():
        install_debian("a software Vulkan driver", ["mesa-vulkan-drivers", "libvulkan1"])
    site = link_modules(torch)
    register_plugin(site)
    provide_packages(site, CHECK_REQUIREMENTS)
    link_sdk(site, ROOT / "sdk/python")
    if "--tests" in sys.argv[1:]:
        provide_packages(site, TEST_REQUIREMENTS)
        provide_nvrtc(torch, site)

    packages = "--workspace"
    variables = {"LIBTORCH": str(torch.folder), "PYO3_PYTHON": torch.python}
    # With no shared libpython, the harness runs the oracle's Python half in a plain Python, and
    # pyo3 must not look for a library to link.
    if not can_embed(torch.python):
        packages += " --exclude twinsor-pytorch"
        variables["PYO3_BUILD_EXTENSION_MODULE"] = "1"
    write_if_changed(ROOT / ".cargo/packages", packages + "\n")
    write_if_changed(ROOT / ".cargo/python", torch.python + "\n")
    lines = [
        f"{name} = {{ value = {json.dumps(value, ensure_ascii=False)}, force = true }}\n"
        for name, value in variables.items()
    ]
    # The harness then reads the cases and the Python here, and an edit does not compile it again.
    # Not forced, so that tools/package/release can turn it off.
    lines.append('TWINSOR_FROM_CHECKOUT = "1"\n')
    header = "# Written by tools/setup/setup.py.\n[env]\n"
    write_if_changed(ROOT / ".cargo/config.toml", header + "".join(lines))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        say(f"`{' '.join(map(str, error.cmd))}` failed; the cause is printed above")
        sys.exit(2)
    except Refusal as refusal:
        sys.exit(refusal.report())
