"""report.html as a reader uses it. Run these with tools/check/test-page."""

import json
import random
import time

from conftest import AWKWARD, twinsor, write_npy
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

SMALLEST = "a/scale/dtype=f16,layout=contiguous,shape=[2,3]"


def test_the_overview_has_the_line_the_findings_and_the_grid(page, verified):
    page.open(verified)
    assert page.text("#state") == "failed"
    assert page.text("#line").startswith("78/96 identical")
    assert page.texts(".finding b") == [
        "new relu on mine: error",
        "mul on mine: wrong values, only f16",
    ]
    assert page.texts(".grid th") == ["good", "mine", "relu", "mul", "abs", "neg"]
    assert page.texts(".grid a")[:4] == [
        "12/12exact",
        "0/1212 failed",
        "12/12exact",
        "6/126 failed",
    ]
    page.click(".grid a", "6 failed")
    assert (page.text("main h2"), page.text("#count")) == (SMALLEST, "12 results")


def test_search_and_filters_narrow_the_list_and_survive_a_reload(page, verified):
    page.open(verified)
    page.press("/", "F16 mine")
    assert page.text("#count") == "24 results"
    page.click("#chips button", "different")
    assert page.text("#count") == "6 results"
    page.click("#chips button", "error")
    page.driver.refresh()
    assert page.text("#count") == "12 results"
    page.open(verified, change="fixed")
    assert page.text("#count") == "6 results"
    assert all("op=abs" in row for row in page.texts("#list a"))
    page.press("/", "no such thing")
    assert page.text("#list") == "Nothing matches."


def test_the_keyboard_moves_through_results_and_findings(page, verified):
    page.open(verified)
    page.press("j")
    first = page.text("main h2")
    assert "op=relu,shape=[2,3]" in first
    page.press("j")
    assert page.text("main h2") != first
    assert page.each("#list [aria-current]", "node.title") == [page.text("main h2")]
    page.press("k")
    assert page.text("main h2") == first
    page.press("n")
    assert page.text("main h2") == SMALLEST
    page.press("p")
    assert page.text("main h2") == first
    page.press(Keys.ESCAPE)
    assert page.text("main h2").startswith("18 failures in 2 findings")
    page.press("/", "neg", Keys.ENTER)
    assert "op=neg" in page.text("main h2")


def test_a_link_opens_a_failure_with_its_program_and_values(page, verified):
    page.open(verified, case=SMALLEST)
    assert page.text("#verdict") == "different on mine"
    assert "y = mul(x, 2)" in page.text(".program .diverges")
    assert page.texts(".values .worst") == ["10.0", "11.0"]
    assert "the last 1 element" in page.text("section .callout")
    assert page.text("#rerun") == f"twinsor verify '{SMALLEST}' --runner mine"
    page.click("main a.badge", "good")
    assert page.text("#verdict") == "exact on good"
    page.driver.back()
    assert page.text("#verdict") == "different on mine"
    page.open(verified, case="gone")
    assert page.text(".callout.warn") == "Not in this rungone"


def test_the_map_and_the_histogram_show_where_and_how_large(page, compared):
    page.open(compared, case="column.npy")
    assert "".join(page.each(".heat [data-mark]", "node.dataset.mark")) == ".......9" * 6
    assert page.each(".histogram [data-count]", "+node.dataset.count") == [42, 0, 6]
    golden, current = page.each("table.values", "node.getBoundingClientRect().toJSON()")
    assert golden["top"] == current["top"] and golden["right"] < current["left"]


def test_a_passing_row_shows_the_share_of_its_allowance(page, compared):
    page.open(compared)
    assert page.text(".grid a.good") == "1/125%"


def test_text_has_a_line_diff(page, compared):
    page.open(compared, case="log.txt")
    assert page.texts(".diff mark") == ["0.25", "7.5"]
    assert page.texts(".diff td.bad") == ["2", "loss 7.5 at 3", "3", AWKWARD]


def test_a_long_line_is_shown_where_it_differs(page, compared):
    page.open(compared, case="long.txt")
    assert [mark[:3] for mark in page.texts(".diff mark")] == ["0.2", "7.5"]


def test_a_tall_image_is_not_blown_up(page, compared):
    page.open(compared, case="tall.png")
    for view in ["Side by side", "Slider", "Diff"]:
        page.click("main button", view)
        WebDriverWait(page.driver, 60).until(lambda _: all(page.each("main img", "node.complete")))
        assert page.each("main", "node.scrollHeight")[0] < 3000


def test_images_have_three_views(page, compared):
    page.open(compared, case="flat.png")
    assert page.each("main img", "[node.alt, node.naturalWidth]") == [["golden", 4], ["current", 4]]
    page.click("main button", "Slider")
    page.press(Keys.TAB, Keys.TAB, Keys.ARROW_LEFT * 10)
    assert "40%" in page.each(".slider img + img", "getComputedStyle(node).clipPath")[0]
    page.click("main button", "Diff")
    assert page.each("main img", "node.alt") == ["diff"]

    page.open(compared, case="large.png")
    assert "scaled down" in page.text("main")
    assert all(0 < width < 600 for width in page.each("main img", "node.naturalWidth"))
    page.click("main button", "Diff")
    picture, box = page.each(".boxed > *", "node.getBoundingClientRect().toJSON()")
    assert box["width"] < 3 and abs(box["right"] - picture["right"]) < 1


def test_names_and_messages_stay_text(page, verified, compared):
    page.open(verified, verdict="error")
    assert page.text(".finding .gist") == AWKWARD
    page.press("j")
    assert page.text("pre.callout") == AWKWARD
    assert page.texts("img") == []
    page.open(compared)
    page.click("#list a", "<img")
    page.driver.refresh()
    assert page.text("main h2") == "<img src=x onerror=alert(1)>&+#%.txt"
    assert page.texts("img") == []


def test_the_theme_follows_the_system_until_it_is_switched(page, verified):
    def is_dark():
        return (
            page.each("body", "parseInt(getComputedStyle(node).backgroundColor.slice(4))")[0] < 99
        )

    for scheme in ["dark", "light"]:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        page.open(verified)
        assert is_dark() == (scheme == "dark")
        page.press("t")
        assert is_dark() != (scheme == "dark")
        page.driver.refresh()
        assert is_dark() != (scheme == "dark")
        page.press("t")


def test_50000_results_with_1000_pictured_failures_fit_in_10_mb(page, tmp_path):
    """With `-s`, this prints how long the page takes to open."""
    numbers = random.Random(0)
    values = [numbers.gauss(0, 1) for _ in range(32 * 48)]
    for side, factor in [("g", 1), ("c", 1.01)]:
        (tmp_path / side).mkdir()
        (family := tmp_path / f"{side}-family").mkdir()
        for at in range(1225):
            (family / f"dtype=f32,layout=transposed,shape=[{at},7].txt").write_text("1")
        for at in range(40):
            (tmp_path / side / f"family{at}").symlink_to(family)
        write_npy(tmp_path / f"{side}.npy", (32, 48), [factor * value for value in values])
        for at in range(1000):
            (tmp_path / side / f"{at:03}.npy").symlink_to(f"../{side}.npy")
    report = twinsor(tmp_path, "compare", "g", "c")
    assert report.stat().st_size < 10_000_000

    start = time.monotonic()
    page.open(report)
    assert page.text("#count") == "50,000 results"
    print(f"\n{report.stat().st_size / 1e6:.1f} MB, open in {time.monotonic() - start:.2f} s")
    assert len(page.texts("#list a")) < 1000
    page.open(report, case="999.npy")
    assert len(page.texts(".heat [data-mark]")) == 32 * 48
    assert page.each("#list [aria-current]", "node.title") == ["999.npy"]


def test_a_green_overview_says_what_was_loosened(page, tmp_path):
    result = {"case": "a", "runner": "r", "verdict": "close", "overrides": [AWKWARD]}
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/summary.json").write_text(json.dumps({"format": 1, "results": [result]}))
    page.open(twinsor(tmp_path, "report", code=0))
    assert page.texts("#caveats li") == [f"1 result judged by an override: {AWKWARD}"]


def test_a_port_opens_on_its_first_wrong_layer_and_the_plot(page, ported):
    page.open(ported)
    assert "first differs in layer `second`" in page.text("pre.callout")
    assert "second" in page.text("#layers")
