"""The wording file, letters and their templates."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.commands import records, save

import whycert
from whycert.cli.letter_files import file_stem

TREES = "model.skops", "rows.csv", "--id", "ref", "--data", "train.csv"
ADVICE = *TREES, "--target", "approved", "--mutable", "income,debt"
GUIDE = (Path(__file__).parents[2] / "docs/guides/reports.md").read_text(encoding="utf-8")
WORDING, TEMPLATE = (re.search(f"```{kind}\n(.*?)```", GUIDE, re.S)[1] for kind in ("toml", "html"))


@pytest.fixture(autouse=True)
def rows(cli):
    header = "ref,name,street,income,debt,age,owner\n"
    save("rows.csv", header + "A-1,Ann <b>,1 Way,50,0.25,40,False\nA-2,Bo,2 Way,190,0.1,61,True\n")


def read(path):
    text = Path(path).read_text(encoding="utf-8").partition("<article>")[2]
    return " ".join(html.unescape(re.sub("<.*?>", "", text)).split())


def test_each_letter_is_about_one_person_in_the_users_words(cli, loans):
    save("w.toml", WORDING + 'to = "name"\naddress = ["name", "street"]')
    done = cli("advice", *ADVICE, "--wording", "w.toml", "--letters", "post", "--out", "out.jsonl")
    assert (done.code, done.out) == (0, "")
    assert "Wrote out.jsonl and 2 letters in post." in done.err
    assert sorted(path.name for path in Path("post").iterdir()) == ["A-1.html", "A-2.html"]
    first, second = read("post/A-1.html"), read("post/A-2.html")
    parts = "Ann <b> 1 Way", "Dear Ann <b>,", "Not accepted", "R01 Too", "from €50 thousand to"
    assert all(part in first for part in (*parts, "It would be Accepted", "Lending team"))
    assert not re.search(r"A-2|Bo\b|declined|approved|\bdebt\b", first)
    assert ("Nothing needs to change." in second, "Ann" in second) == (True, False)

    cli("advice", *ADVICE, "--out", "plain.jsonl")
    assert records("out.jsonl") == records("plain.jsonl")
    assert "not an empty folder" in cli("advice", *ADVICE, "--letters", "post").err


def test_every_table_has_the_score_and_the_users_words(cli, loans):
    save("w.toml", WORDING)
    scores = loans[0].predict_proba(pd.read_csv("rows.csv")[loans[1].columns])[:, 1]
    commands = [("reasons", *ADVICE, "--widen"), ("reasons", *TREES, "--short")]
    for command in [*commands, ("factors", *TREES), ("advice", *ADVICE)]:
        assert cli(*command, "--wording", "w.toml", "--out", "out.parquet").code == 0
        table = pd.read_parquet("out.parquet").drop_duplicates("row")
        assert table.score.tolist() == pytest.approx(scores)
        assert table.prediction.tolist() == ["Not accepted", "Accepted"]
        for text in (table.to_csv(), cli(*command, "--wording", "w.toml").out):
            assert re.search("Yearly income|R01", text)
            assert not re.search(r"declined|approved|\b(debt|owner)\b", text)
    assert "Yearly income" in cli("importance", *TREES, "--wording", "w.toml").out


def test_with_many_labels_the_score_is_that_of_the_rows_own(cli):
    X = pd.DataFrame({"size": [0, 0, 0, 1, 2, 2, 2, 2]})
    model = DecisionTreeClassifier().fit(X, list("ccabaaab"))
    skops.io.dump(model, "3.skops")
    cli("reasons", "3.skops", save("3.csv", X.to_csv()), "--out", "out.csv")
    assert pd.read_csv("out.csv").score.tolist() == pytest.approx(model.predict_proba(X).max(1))


def test_a_blend_has_its_probability_as_the_score(cli, loans):
    model, X = loans
    members = [(f"tree {depth}", DecisionTreeClassifier(max_depth=depth)) for depth in (2, 3)]
    blend = VotingClassifier(members, voting="soft").fit(X, model.predict(X))
    skops.io.dump(blend, "model.skops")
    for out in ("out.csv", "out.html"):
        assert cli("reasons", *TREES, "--out", out).code == 0
    expected = blend.predict_proba(pd.read_csv("rows.csv")[X.columns])[:, 1]
    assert pd.read_csv("out.csv").score.tolist() == pytest.approx(expected)


def test_a_letter_quotes_categories_and_shortens_a_computed_number():
    X = pd.DataFrame({"ratio": np.arange(1, 41) * 100 / 7, "home": ["for free", "own"] * 20})
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier())
    model.fit(X, (X.ratio > 200) & (X.home == "own"))
    explainer = whycert.TreeExplainer(model, data=X)
    letter = explainer.advice(X[:1], True, immutable=[], up_to={"ratio": 500}).letter()
    assert 'Change home from "for free" to "own".' in letter
    assert re.search(r"Increase ratio by about [\d.]+ \(.*\), from 14.29 to", letter)
    assert not re.search(r"\d{6}", letter)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[colums]", "key colums: there is no such key. Did you mean 'columns'?"),
        ("columns = 3", "key columns: this must be a table"),
        ("columns.incom = 'x'", "key columns.incom: there is no such key. Did you mean 'income'?"),
        ("columns.income.format = '{0}'", "key columns.income.format: write one such as"),
        ("columns.income.unit = 3", "key columns.income.unit: this must be a text"),
        ("columns.income.values.a = 'b'", "key columns.income.values: there is no such key"),
        ("columns.owner.values.maybe = 'b'", "key columns.owner.values.maybe: there is no such"),
        ("columns.income = 'age'", "key columns.income: 'age' is also the name of 'age'"),
        ("labels.1 = 'no'", "key labels.1: there is no such key. Use one of 'approved'"),
        ("labels.approved = 'declined'", "key labels.approved: 'declined' is also the name"),
        ("codes.'R 1' = ['nope']", 'key codes."R 1": '),
        ("letter.to = 'nope'", "letter.to"),
        ("\n[columns", "line 2"),
    ],
)
def test_a_bad_wording_file_is_reported_by_key_or_line(cli, text, message):
    done = cli("advice", *ADVICE, "--wording", save("w.toml", text + "\n"), "--letters", "post")
    assert (done.code, "w.toml" in done.err, Path("post").exists()) == (2, True, False)
    assert message in done.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{% if %}", "Expected an expression"),
        ("{{ decison }}", "there is no variable 'decison'"),
        ("{{ id | nope }}", "No filter named 'nope'"),
        ("{{ row['wage'] }}", "has no attribute 'wage' (in the letter for row 1)"),
        ("{{ plans[0].heading }}", "(in the letter for row 2)"),
        ("{{ id.__class__.__mro__ }}", "unsafe"),
        ("{{ caveats.append(1) }}", "unsafe"),
        ("{% include 'train.csv' %}", "cannot read other files"),
        ("caf\xe9", "not UTF-8"),
    ],
)
def test_a_bad_template_is_reported_by_line_and_leaves_no_letter(cli, text, message):
    save("t.html", f"<p>\n{text}\n</p>".encode("latin-1"))
    done = cli("advice", *ADVICE, "--template", "t.html", "--letters", "post")
    assert (done.code, "t.html, line 2: " in done.err, Path("post").exists()) == (2, True, False)
    assert message in done.err


def test_a_mended_template_resumes_and_cannot_drop_a_caveat(cli):
    words = "advice", *ADVICE, "--budget", "0", "--letters", "post", "--template"
    assert "--resume" in cli(*words, save("t.txt", "{{ 1 / 0 }}")).err
    Path("post").mkdir()
    assert cli(*words, save("t.txt", "{{ id }} <&> {{ decision }}"), "--resume").code == 0
    assert Path("post/A-1.txt").read_text().startswith("A-1 <&> declined\n\nThe search was not")
    assert (
        cli("advice", *ADVICE, "--letters", "b", "--template", save("t.html", TEMPLATE)).code == 0
    )
    assert "Application A-1: declined" in read("b/A-1.html")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--template", "t.html"], "--template is for"),
        (["--letters", "no/post"], "does not exist"),
        (["--letters", "train.csv"], "not an empty folder"),
        (["--letters", "post", "--template", "t.docx"], ".html or .txt"),
        (["--template", "t.html", "--out", "t.html"], "is an input"),
    ],
)
def test_options_of_letters_that_cannot_work(cli, words, message):
    save("t.html", "")
    done = cli("advice", *ADVICE, *words)
    assert (done.code, message in done.err) == (2, True)


def test_letters_need_a_target(cli):
    done = cli("advice", *TREES, "--mutable", "income", "--letters", "post")
    assert (done.code, "Give --target" in done.err, Path("post").exists()) == (2, True, False)


def test_a_regressors_page_explains_no_score_or_decision_that_it_lacks(cli, loans):
    skops.io.dump(DecisionTreeRegressor(max_depth=2).fit(loans[1], loans[1].income), "model.skops")
    for asked, has_score in (("--tolerance", False), ("--threshold", True)):
        assert cli("reasons", *TREES, asked, "90", "--out", "out.html").code == 0
        page = Path("out.html").read_text(encoding="utf-8")
        assert ("The score is" in page) == has_score
        assert bool(re.search("(the|its) decision", page)) == has_score


def test_a_file_name_is_plain_and_never_shared():
    names = ["A-17", "a-17", "A-17", "../a b", "/etc/x", "..", "", "row-7", "NUL", "con.txt"]
    names += ["-rf", "x" * 999, "a\0\n\u202e", "C:\\x", "Zoë", "a-17+row2", "end."]
    taken = set()
    stems = [file_stem(at, name, taken) for at, name in enumerate(names, start=1)]
    assert stems[:4] == ["A-17", "a-17+row2", "A-17+row3", "_a_b+row4"]
    assert (stems[6], stems[8], stems[14]) == ("row-7", "NUL+row9", "Zoë")
    assert len({stem.lower() for stem in stems}) == len(names)
    assert all(re.fullmatch(r"[\w+][\w+-]{0,60}", stem) for stem in stems)
