"""A headless Chromium, and the reports that the real `twinsor` writes for it to open."""

import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

TESTS = Path(__file__).resolve().parent.parent
TWINSOR = TESTS.parent.parent / "target/release/twinsor"
AWKWARD = '</script><img src=x onerror="document.title=1"><!-- &amp;'
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1440,1000",
]


def twinsor(folder, *arguments, code=1):
    environment = {**os.environ, "MESSAGE": AWKWARD}
    done = subprocess.run(
        [TWINSOR, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return folder / "reports/report.html"


def write_npy(path, shape, values):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    data = struct.pack(f"<{len(values)}f", *values)
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data)


def write_png(path, width, rgb):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = [b"\0" + rgb[at : at + 3 * width] for at in range(0, len(rgb), 3 * width)]
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(rows), 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"".join(rows), 1))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + head + body + chunk(b"IEND", b""))


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, **address):
        self.driver.get("about:blank")
        self.driver.get(f"{path.as_uri()}#{urlencode(address)}")

    def run(self, script, *arguments):
        """After the events that the last click or key has queued."""
        later = (
            f"const done = [...arguments].at(-1); setTimeout(() => done((() => {{ {script} }})()))"
        )
        return self.driver.execute_async_script(later, *arguments)

    def each(self, selector, value):
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {value})"
        return self.run(script, selector)

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def click(self, selector, text=""):
        at = next(at for at, own in enumerate(self.texts(selector)) if text in own)
        self.driver.find_elements(By.CSS_SELECTOR, selector)[at].click()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="session")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    # Chromium refuses to start its sandbox as root.
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = Service(shutil.which(os.environ.get("CHROMEDRIVER", "chromedriver")))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(driver):
    yield Page(driver)
    driver.execute_script("localStorage.clear()")
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    # An exception shows here, and so does a request, which the page's policy blocks.
    assert driver.get_log("browser") == []


@pytest.fixture(scope="session")
def verified(tmp_path_factory):
    """48 cases on `good` and on `mine`, against a baseline in which `mine` had another bug."""
    folder = tmp_path_factory.mktemp("verified")
    (folder / "cases").mkdir()
    shutil.copy(TESTS / "cli/reporting/cases.toml", folder / "cases/a.toml")

    def plant(*bugs):
        command = [sys.executable, str(TESTS / "cli/reporting/runner.py")]
        runners = f"runners.good.command = {command}\nrunners.mine.command = {[*command, *bugs]}"
        (folder / "twinsor.toml").write_text(f"default_runners = ['good', 'mine']\n{runners}")

    plant("half", "crash")
    twinsor(folder, "verify", "-j1", "--reports", "old")
    plant("half", "error")
    return twinsor(folder, "verify", "--baseline", "old")


@pytest.fixture(scope="session")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    noise = os.urandom(3 * 600 * 400)
    for side, is_off in [("g", False), ("c", True)]:
        tree = folder / side
        (tree / "near").mkdir(parents=True)
        write_npy(tree / "near/a.npy", (1,), [0.25 * is_off])
        column = [at + 2.0 * (is_off and at % 8 == 7) for at in range(48)]
        write_npy(tree / "column.npy", (6, 8), column)
        lines = ["start", f"loss {7.5 if is_off else 0.25} at 3", *[AWKWARD] * is_off, "end"]
        (tree / "log.txt").write_text("\n".join(lines))
        (tree / "<img src=x onerror=alert(1)>&+#%.txt").write_text(side)
        write_png(tree / "flat.png", 4, bytes([200 * is_off, 0, 0] * 16))
        write_png(tree / "tall.png", 20, bytes([200 * is_off, 0, 0] * 20 * 2000))
        (tree / "long.txt").write_text("1.0 " * 200 + ("7.5" if is_off else "0.25") + " 2" * 200)
        write_png(tree / "large.png", 600, noise[:-1] + bytes([noise[-1] ^ 128 * is_off]))
    return twinsor(folder, "compare", "g", "c", "--atol", "1", "--rtol", "0")


@pytest.fixture(scope="session")
def ported(tmp_path_factory):
    """A port of three layers, of which the second is wrong."""
    folder = tmp_path_factory.mktemp("ported")
    (folder / "twinsor.toml").touch()
    (folder / "model.toml").write_text(
        'run = ["a = neg(x)", "b = square(a)", "c = mul(b, 3.0)"]\n'
        f"inputs.x.values = {[at + 1.0 for at in range(40)]}\n"
        'layers = { first = ["a"], second = ["b"], third = ["c"] }\n'
    )
    (folder / "dumps").mkdir()
    a = [-1.0 - at for at in range(40)]
    b = [1.01 * own * own for own in a]
    for name, values in {"a": a, "b": b, "c": [3 * own for own in b]}.items():
        write_npy(folder / f"dumps/{name}.npy", (40,), values)
    return twinsor(folder, "compare", "model.toml", "dumps")
