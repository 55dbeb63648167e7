"""The report, as an analyst uses it, in Chromium and Firefox."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support import browsers
from support.commands import records, save
from typer.testing import CliRunner

from whycert.cli.app import app
from whycert.cli.outputs import write_page
from whycert.report.page import Entry, Passage, Section

SLY = "</noscript></script><script>alert(1)</script><img/src=x/onerror=alert(2)>{{7*7}}"
ROWS = 60
TREES = "model.skops", "rows.csv", "--id", "ref", "--data", "train.csv"
ADVICE = "--target", "0", "--mutable", "income"


def run(*words):
    done = CliRunner().invoke(app, list(words), catch_exceptions=False)
    assert done.exit_code in (0, 3), done.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory, loans):
    """Every page of this module. The loans' model has the labels 0 and 1 here."""
    (model, X), folder = loans, tmp_path_factory.mktemp("pages")
    with chdir(folder):
        skops.io.dump(clone(model).fit(X, 1 * (model.predict(X) == "declined")), "model.skops")
        X.to_csv("train.csv", index=False)
        X[:ROWS].assign(ref=[f"A-{at + 1}" for at in range(ROWS)]).to_csv("rows.csv", index=False)
        for out in ("report.html", "report.csv"):
            run("reasons", *TREES, *ADVICE, "--widen", "--out", out)
        for out in ("short.html", "short.csv"):
            run("reasons", *TREES, *ADVICE, "--budget", "300", "--out", out)
        run("factors", *TREES, "--out", "factors.csv")
        few = "model.skops", save("few.csv", pd.read_csv("rows.csv")[:6].to_csv()), *TREES[2:]
        run("advice", *few, "--target", "0", "--mutable", "age", "--out", "stuck.html")
        run("reasons", *few, "--out", "report.jsonl")
        lines = Path("report.jsonl").read_text().splitlines(keepends=True)
        save("cut.jsonl", "".join([lines[0], *lines[2:4]]))
        run("verify", "model.skops", "cut.jsonl", "--data", "train.csv", "--out", "verdicts.html")
        run("importance", *TREES, "--target", "1", "--method", "m-shapley", "--out", "signs.html")
        _make_many_labels()
        _make_texts()
        _make_sly()
    return folder


def _make_many_labels():
    X = pd.DataFrame({"size": range(9)})
    skops.io.dump(DecisionTreeClassifier().fit(X, [f"class {at}" for at in range(9)]), "9.skops")
    run("reasons", "9.skops", save("9.csv", X.to_csv(index=False)), "--out", "labels.html")


def _make_texts():
    down = ["bad dull cold film", "dull bad cast", "cold flat plot", "flat bad end"]
    up = ["good fine warm film", "fine good cast", "warm good plot", "fine warm end"]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    model.fit([*down, *up, *(f"{text} zq" for text in down)], ["down"] * 4 + ["up"] * 8)
    skops.io.dump(model, "texts.skops")
    save("texts.txt", "bad dull cold flat film\ngood fine warm good fine end\nbad dull zq cast\n")
    run("attribute", "texts.skops", "texts.txt", "--drop-rate", "0.4", "--out", "texts.html")
    run("attribute", "texts.skops", "good fine warm bad", "--out", "mixed.html")


def _make_sly():
    X = pd.DataFrame({SLY: [SLY, "b"]})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [SLY, "no"])
    skops.io.dump(model, "<b>.skops")
    words = "<b>.skops", save("sly.csv", X.assign(ref=[SLY, "b"]).to_csv()), "--id", "ref"
    save("sly.toml", f"[letter]\nto = 'ref'\naddress = 'ref'\nsender = '{SLY}'")
    advice = "--data", "sly.csv", "--immutable", "", "--wording", "sly.toml", "--target", SLY
    run("reasons", *words, *advice, "--out", "sly-reasons.html")
    save("own.html", "<style>td { display: none }</style><script>alert(3)</script>{{ id }}")
    run("advice", *words, *advice, "--template", "own.html", "--out", "sly-template.html")
    texts = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["alert", "calm"], [SLY, "no"])
    skops.io.dump(texts, "sly.skops")
    run("attribute", "sly.skops", f"a {SLY} b", "--out", "sly-text.html")
    run("reasons", *words, "--out", "sly.jsonl")
    save("bad.jsonl", json.dumps(records("sly.jsonl")[0] | {"prediction": SLY + "x"}))
    run("verify", "<b>.skops", "bad.jsonl", "--out", "sly-verdict.html")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as own:
        yield own


@pytest.fixture
def page(browser, folder):
    """Opens a page, and fails the test if that loads, raises or announces anything."""
    browser.resize(1200)
    browser.events.clear()
    yield lambda name, fragment="": browser.open(folder / f"{name}.html", fragment)
    assert browser.events == []


@pytest.fixture(scope="module")
def table(folder):
    factors = pd.read_csv(folder / "factors.csv").filter(like="factor_")
    return pd.read_csv(folder / "report.csv").join(factors)


def matching(own):
    (text,) = own.texts("[role=status]")
    return 0 if text.startswith("No row") else int(re.search(r"of (\d+)", text)[1])


def chips(own, facet):
    pairs = (text.rpartition(" ") for text in own.texts(f"[data-facet={facet}] .chip"))
    return {name: int(count) for name, _, count in pairs}


def test_a_search_matches_whole_values(page, table):
    own = page("report")
    expected = {"A-1": 1, "a-17 ": 1, "A": 0, "not proved minimal": 0, "minimal": ROWS, "row 6": 1}
    for text, count in (expected | {"1": table.prediction.sum(), "6": 0}).items():
        own.type("input", text)
        assert (text, matching(own)) == (text, count)
        own.click(".clear")
    assert page("labels", "#find=6").texts(".chosen .row") == ["6"]


def test_chips_count_the_rows_that_they_leave_and_back_restores_them(page, table):
    own, declined = page("report"), table[table.prediction == 1]
    assert chips(own, "label") == {"1": len(declined), "0": ROWS - len(declined)}
    own.click(".chip[value='1']")
    factors = declined.filter(like="factor_").stack().dropna().value_counts().to_dict()
    assert chips(own, "factors") == factors
    own.click(".chip[value=debt]")
    assert matching(own) == factors["debt"] < len(declined)
    own.type("input", "nothing")
    own.click(".clear")
    own.back()
    assert (own.run("return document.querySelector('input').value"), matching(own)) == (
        "nothing",
        0,
    )
    own.back()
    assert own.run("return document.querySelector('input').value") == ""
    assert (matching(own), len(own.texts(".chip[aria-pressed=true]"))) == (factors["debt"], 2)
    assert len(chips(page("labels"), "label")) == 9


def test_the_table_sorts_and_pages(page, table):
    own = page("report")
    own.click("th.score button")
    own.click("th.score button")
    scores = list(map(float, own.texts("td.score")))
    assert scores == pytest.approx(sorted(table.score, reverse=True)[:50], abs=0.005)
    own.click("th.id button")
    assert own.texts("td.id")[8:11] == ["A-9", "A-10", "A-11"]
    assert own.boxes("table")[0]["height"] < 50 * 40
    own.click("table + .pager [data-step='1']")
    assert own.texts("[role=status]") == ["Showing 51 to 60 of 60."]


def test_a_row_opens_and_has_its_own_link(page, table):
    own, row = page("report"), table[table.advice.str.contains("Increase")].iloc[0]
    own.click(f".line:nth-child({row.row}) .id")
    headings = [text.split()[0] for text in own.texts(".opened h4")]
    assert headings == ["Principal", "Short", "Advice", "Proof"]
    (text,) = own.texts(".opened")
    assert row.advice in text
    assert all(part.strip("()") in text for part in row.rule.split(" and "))
    assert own.run("return location.hash") == f"#row={row.row}"
    assert page("report", "#row=57").texts(".chosen .id") == ["A-57"]


def test_a_compressed_row_of_a_long_report_opens_and_prints(page, folder):
    entries = (
        Entry(at, f"B-{at}", passages=[Passage(lead=f"Zoë {at}")], letter=f"<p>Dear {at}</p>")
        for at in range(1, 1151)
    )
    section = Section(title="Long", about=[], headings={}, entries=entries, has_ids=True)
    write_page(folder / "long.html", [section], [])
    assert "Zoë 1001" not in (folder / "long.html").read_text(encoding="utf-8")
    for number in (1000, 1001, 1150):
        own = page("long", f"#find=B-{number}")
        own.run(
            """return new Promise(function check(done) {
                if (document.querySelector("[aria-busy=true]")) setTimeout(check, 20, done);
                else done();
            })"""
        )
        assert own.texts(".opened .passage") == [f"Zoë {number}"]
    assert own.printed() == ["Dear 1150"]


def test_one_person_prints_alone(page, table):
    own, row = page("report"), table[table.advice.str.contains("Increase")].iloc[0]
    own.type("input", row.id)
    (letter,) = own.printed()
    assert (re.findall(r"(?<!SH)A-\d+", letter), row.advice in letter) == ([row.id], True)
    assert not re.search("rows|Importance|Made from|whycert", letter)

    own.run("const script = window.wrappedJSObject ?? window; script.print = script.Boolean")
    own.click(".actions button:nth-child(2)")
    details = " ".join(own.printed())
    assert re.findall(r"(?<!SH)A-\d+", details) == [row.id]
    parts = "Advice", "not a promise", "Proof", "whenever", "may take"
    assert sorted(parts, key=details.index) == list(parts)
    assert own.printed() == [letter]


def test_a_list_prints_every_row_that_matches(page):
    own = page("report", "#status=minimal")
    assert len(set(re.findall(r"(?<!SH)A-\d+", " ".join(own.printed())))) == ROWS
    assert len(own.texts(".line")) == 50


def test_unfinished_advice_is_marked_on_the_page_and_on_paper(page, folder):
    table = pd.read_csv(folder / "short.csv")
    unfinished = table[table.advice_status.isin(["feasible", "unknown"])]
    own, sentence = page("short"), "The search was not finished."
    assert f"not finished in {len(unfinished)} rows" in own.texts("section > .caveat")[0]
    assert " ".join(own.printed()).count(sentence) == table.caveats.str.contains(sentence).sum()
    row = unfinished.iloc[0]
    own = page("short", f"#row={row.row}")
    assert f"plan {row.advice_status}" in own.texts(".chosen .open")
    assert any(sentence in text for text in own.texts(".opened .caveat"))
    assert sentence in own.printed()[0]


def test_statuses_are_explained_and_impossible_is_not_green(page):
    own = page("stuck")
    own.click(".all")
    badges = set(own.texts(".opened h4 span"))
    assert set(own.texts(".key dt")) == badges | set(chips(own, "status"))
    assert badges - set(chips(own, "status"))
    own.click(".chip[value='plan impossible']")
    assert set(own.texts(".line .neutral")) == {"plan impossible"}


def test_made_from_has_the_options(page):
    def sources(name):
        own = page(name)
        return dict(zip(own.texts(".sources dt"), own.texts(".sources dd"), strict=True))

    whole, short = sources("report"), sources("short")
    assert {key for key in whole if whole[key] != short[key]} == {"Budget"}
    assert (short["Budget"], short["Target"], short["Mutable"]) == ("300", "0", "income")


def test_a_narrow_screen(page):
    own = page("report", "#row=3")
    own.resize(390)
    width = own.run("return document.documentElement.clientWidth")  # Firefox stops at 500.
    assert own.run("return document.documentElement.scrollWidth") == width
    assert min(box["width"] for box in own.boxes("td.factors, .opened .passage")) > 0.8 * width
    for cell, button in zip(own.boxes(".rows th"), own.boxes(".rows th button"), strict=True):
        assert button["right"] <= cell["right"] + 1


def test_verdicts_keep_their_rows_numbers_and_the_warning(page):
    own = page("verdicts")
    assert (own.texts("td.row"), own.texts("td.id")) == (["1", "3", "4"], ["A-1", "A-3", "A-4"])
    assert "dropped or moved" in own.texts("section > .caveat")[0]
    assert "dropped or moved" in page("verdicts", "#row=3").printed()[0]


@pytest.mark.parametrize("name", ["signs", "mixed"])
def test_a_negative_bar_runs_the_other_way(page, name):
    own = page(name)
    (positive, *_), negative = own.boxes(".bars i:not(.against)"), own.boxes(".bars .against")[-1]
    assert min(positive["width"], negative["width"]) > 1
    assert negative["right"] == pytest.approx(positive["left"], abs=1.5)


def test_an_attribution_says_what_is_certified_and_prints_its_scores(page):
    own = page("texts", "#details=all")
    assert own.texts(".line .status")[0] == "nothing certified"

    def darkest(number):
        styles = own.run(
            "return [...document.querySelectorAll('.opened')[arguments[0]]"
            ".querySelectorAll('[title]')].map((word) => word.getAttribute('style'))",
            number,
        )
        return max(float(re.search(r"([\d.]+)\)", style)[1]) for style in styles)

    assert darkest(1) < 0.3 < 0.7 < darkest(2)
    score = own.texts(".opened .bars b")[-1]
    assert score in " ".join(page("texts").printed())
    assert score in page("texts", "#row=3").printed()[0]


@pytest.mark.parametrize("name", ["reasons", "template", "text", "verdict"])
def test_users_text_stays_text(page, name):
    own = page(f"sly-{name}", "#row=1")
    assert SLY in own.texts(".chosen")[0]
    assert SLY in own.texts(".opened")[0]
    assert own.boxes("img, dd b, .opened script") == []
    assert SLY in own.printed()[0].replace(" ", "")
