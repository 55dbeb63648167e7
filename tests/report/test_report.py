"""The HTML report, in headless Chromium where that is installed."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from playwright.sync_api import sync_playwright
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.commands import records, save

from whycert.cli.delivery import section_of
from whycert.cli.outputs import write_page

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
SLY = "</td><script>alert(1)</script><img/src=x/onerror=alert(2)>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def opened(browser):
    """Opens out.html, and fails the test if the page loads, raises or announces anything."""
    page, events = browser.new_page(), []
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda asked: asked.url.endswith("out.html") or events.append(asked.url))
    yield lambda: page.goto(Path("out.html").resolve().as_uri()) and page
    page.close()
    assert events == []


def visible(page):
    return page.locator(".rows tbody tr:not([hidden])")


def test_a_report_holds_importance_rules_and_advice(cli, opened, loans):
    table = save("a.csv", loans[1][:12].assign(ref=[f"A-{at}" for at in range(12)]).to_csv())
    words = [
        "reasons",
        "model.skops",
        table,
        "--id",
        "ref",
        "--data",
        "train.csv",
        "--mutable",
        "income",
    ]
    assert (
        cli(*words, "--out", "out.html").code
        == cli(*words, "--widen", "--out", "out.csv").code
        == 0
    )
    page, expected = opened(), pd.read_csv("out.csv")
    assert page.locator(".bars th").first.inner_text() == "income"
    page.get_by_role("searchbox").fill("a-7 ")
    (text,) = visible(page).all_inner_texts()
    assert all(part.strip("()") in text for part in expected.rule[7].split(" and "))
    assert expected.advice[7] in text.replace("\n", " ")
    page.get_by_role("searchbox").fill("no such thing")
    assert page.get_by_role("status").inner_text() == "No row matches."


def test_ten_thousand_rows_are_paged_searched_and_printed(cli, opened):
    cli("reasons", "model.skops", "train.csv", "--out", "out.jsonl")
    found = [
        own | {"row_number": at + 1, "id": f"ref{at:05}"}
        for at, own in enumerate((records("out.jsonl") * 34)[:10_000])
    ]
    write_page(Path("out.html"), [section_of(found.copy)], [])
    page = opened()
    assert visible(page).count() == 100
    page.get_by_role("button", name="Next").click()
    assert page.get_by_role("status").inner_text() == "Showing 101 to 200 of 10,000."
    page.get_by_role("searchbox").fill("ref099")
    assert (visible(page).count(), "ref09900" in visible(page).first.inner_text()) == (100, True)
    page.get_by_role("searchbox").fill("ref09")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert visible(page).last.get_by_text("other features may take").is_visible()
    page.emulate_media(media="print")
    assert (visible(page).count(), page.get_by_role("searchbox").is_visible()) == (1000, False)


def test_users_text_stays_text_on_the_page(cli, opened):
    X = pd.DataFrame({SLY: [SLY, "b"]})
    skops.io.dump(
        make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [SLY, "no"]), "<b>.skops"
    )
    table = save("a.csv", X.assign(ref=SLY).to_csv())
    words = ["--data", table, "--immutable", "", "--id", "ref", "--out", "out.html"]
    assert cli("reasons", "<b>.skops", table, *words).code == 0
    texts = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["alert", "calm"], [SLY, "no"])
    skops.io.dump(texts, "texts.skops")
    cli("reasons", "<b>.skops", table, "--id", "ref", "--out", "out.jsonl")
    save("bad.jsonl", json.dumps(records("out.jsonl")[0] | {"prediction": SLY + "x"}))
    for command in (
        [],
        ["attribute", "texts.skops", f"a {SLY} b"],
        ["verify", "<b>.skops", "bad.jsonl"],
    ):
        assert not command or cli(*command, "--out", "out.html").code in (0, 3)
        page = opened()
        assert SLY in visible(page).first.inner_text()
        assert (page.locator("script").count(), page.locator("img, dd b").count()) == (1, 0)
