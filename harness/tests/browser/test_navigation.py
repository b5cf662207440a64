"""Finding one's way in a large report, on a desk and on a phone."""

import json

import pytest
from conftest import twinsor
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

RUNNERS = ["cpu", "tch", "vulkan", "cuda-sim", "candle"]
OPS = ["cumsum", "logsumexp", "scaled_dot_product_attention", "sum"]
OPS += [f"op_{first}{second}" for first in "abcdefgh" for second in "abcdefgh"]
DESK, PHONE = (1280, 700), (390, 800)
SCROLLED = "return scrollY + document.querySelector('main').scrollTop"


def result(op, runner, is_old):
    own = {"case": f"family/{op}", "runner": runner, "ops": [op], "verdict": "exact"}
    if runner == "cpu":
        own |= {
            "verdict": "error",
            "failed": True,
            "message": f"no {op[::-1]}",
            "stderr": "a line\n" * 200,
        }
    if (op, runner, is_old) == ("op_cd", "tch", False):
        own |= {"verdict": "unsupported", "message": "it has been taken out"}
    return own


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name in ["old", "reports"]:
        results = [result(op, runner, name == "old") for op in OPS for runner in RUNNERS]
        summary = {"format": 1, "runners": [{"name": own} for own in RUNNERS], "results": results}
        (folder / name).mkdir()
        (folder / name / "summary.json").write_text(json.dumps(summary))
    return twinsor(folder, "report", "--baseline", "old")


def eventually(page, holds):
    WebDriverWait(page.driver, 60).until(lambda _: holds())


@pytest.mark.parametrize("size", [DESK, PHONE])
@pytest.mark.parametrize("way_back", ["browser", "escape"])
def test_back_from_a_finding_returns_to_the_place_that_was_left(page, report, size, way_back):
    page.resize(*size)
    page.open(report)
    page.click("main button", "findings")
    page.each("a.finding:nth-of-type(40)", "node.scrollIntoView({ block: 'center' })")
    before = page.run(SCROLLED)
    page.click("a.finding:nth-of-type(40)")
    assert before > 1000 and page.run(SCROLLED) == 0
    page.driver.back() if way_back == "browser" else page.press(Keys.ESCAPE)
    eventually(page, lambda: page.run(SCROLLED) == before)


def test_back_from_a_search_stays_in_the_report(page, report):
    page.open(report, case="family/sum", runner="cpu")
    page.press("/", "logsum")
    assert page.text("#count") == "5 results"
    page.driver.back()
    eventually(page, lambda: page.texts("main h2") == ["family/sum"])
    assert page.each("#search", "node.value") == [""]


def test_a_search_puts_the_cases_of_that_very_op_first(page, report):
    page.open(report, q="sum")
    assert page.each("#list a", "node.title")[:5] == ["family/sum"] * 5
    assert page.texts(".grid tbody th") == ["sum", "cumsum", "logsumexp"]


def test_a_search_finds_hints(page, verified):
    page.open(verified, q="the last 1 element")
    assert page.text("#count") == "6 results"


def test_the_grid_follows_the_verdict_filter(page, report):
    page.open(report, verdict="unsupported")
    assert page.texts(".grid tbody th") == ["op_cd"]


def test_what_is_newly_unsupported_has_a_card(page, report):
    page.open(report)
    page.click("a.finding", "it has been taken out")
    assert page.text("#verdict") == "unsupported on tch"


@pytest.mark.parametrize("key", [Keys.PAGE_DOWN, Keys.ARROW_DOWN, Keys.SPACE, Keys.END])
@pytest.mark.parametrize("opening", ["link", "click", "key"])
def test_keys_scroll_an_open_failure(page, report, key, opening):
    page.open(report, **{"case": "family/sum"} if opening == "link" else {})
    if opening != "link":
        page.click("#list a") if opening == "click" else page.press("j")
    page.press(key)
    eventually(page, lambda: page.run(SCROLLED) > 0)


@pytest.mark.parametrize("size", [DESK, PHONE])
def test_names_stay_on_one_line_and_the_search_in_sight(page, report, size):
    page.resize(*size)
    page.open(report)
    assert max(page.each(".grid tbody th", "node.offsetHeight")) < 30
    assert page.each("#search", "node.getBoundingClientRect().bottom")[0] < 200
    assert page.run("return document.documentElement.scrollWidth") <= size[0]
    page.press("/", "sum")
    assert page.each("#list a", "node.getBoundingClientRect().bottom")[0] < 400
