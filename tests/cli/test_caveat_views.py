"""A result states a warning once, and every view of it shows that sentence."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support.commands import records, save

import whycert

TREES = "homes.skops", "rows.csv", "--data", "homes.csv", "--budget", "0"
ADVICE = "--target", "yes", "--mutable", "income"
UNSEEN = "and treated as the model treats that: home = "
UNFINISHED = "The search was not finished."


@pytest.fixture(scope="module")
def homes():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 99, (200, 2)), columns=["income", "debt"])
    X["home"] = random.choice(["own", "rent"], 200)
    y = np.where(X.income - X.debt + 20 * (X.home == "own") > 10, "yes", "no")
    homes = OneHotEncoder(handle_unknown="ignore"), ["home"]
    encoder = make_column_transformer(homes, remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(10, max_depth=4, random_state=0))
    return model.fit(X, y), X, pd.DataFrame({"income": [30], "debt": [60], "home": ["boat"]})


@pytest.fixture
def views(cli, homes):
    """A command's text in the terminal, in both kinds of table, and on the page."""
    skops.io.dump(homes[0], "homes.skops")
    save("homes.csv", homes[1].to_csv(index=False))
    save("rows.csv", homes[2].to_csv(index=False))

    def each(*words):
        done = cli(*words)
        for ending in ("csv", "parquet", "html"):
            assert cli(*words, "--out", f"out.{ending}").code == done.code != 2
        return {
            "terminal": done.out + done.err,
            "csv": " ".join(pd.read_csv("out.csv").caveats),
            "parquet": " ".join(pd.read_parquet("out.parquet").caveats),
            "page": html.unescape(Path("out.html").read_text()),
        }

    return each


def lacking(views, sentences):
    return [(name, text) for name, view in views.items() for text in sentences if text not in view]


@pytest.mark.parametrize(
    ("words", "sentences"),
    [
        (["reasons"], ["Not proved needed: "]),
        (["reasons", "--widen", "--smallest"], ["might be wider", "to be a smallest reason"]),
        (["reasons", *ADVICE], [UNFINISHED]),
        (["reasons", "--short"], []),
        (["advice", *ADVICE], [UNFINISHED]),
        (["factors"], []),
        (["importance"], ["Not proved minimal: 1 reason."]),
    ],
)
def test_each_tree_command(views, words, sentences):
    assert lacking(views(words[0], *TREES, *words[1:]), [UNSEEN, *sentences]) == []


def test_a_letter(cli, views):
    assert cli("advice", *TREES, *ADVICE, "--letters", "post").code == 0
    assert lacking({"letter": Path("post/row-1.html").read_text()}, [UNSEEN, UNFINISHED]) == []


def test_verdicts(cli, views):
    cli("reasons", "homes.skops", "rows.csv", "--data", "homes.csv", "--out", "one.jsonl")
    save("two.jsonl", Path("one.jsonl").read_text() * 2)
    cli("verify", "homes.skops", "two.jsonl", "--out", "verdicts.jsonl")
    (sentence,) = records("verdicts.jsonl")[0]["caveats"]
    assert (
        lacking(views("verify", "homes.skops", "two.jsonl"), [sentence, "dropped or moved"]) == []
    )
    assert pd.read_csv("out.csv").row.tolist() == [1, 1]


@pytest.mark.parametrize("options", [[], ["--drop-rate", "0.9", "--samples", "3"]])
def test_attributions(cli, views, options):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["good", "bad"], ["up", "down"])
    skops.io.dump(model, "texts.skops")
    words = "attribute", "texts.skops", "a good film with a good cast", *options
    cli(*words, "--out", "out.jsonl")
    kind = whycert.Attribution if options else whycert.ModelAttribution
    sentences = kind.from_dict(records("out.jsonl")[0])._notes()
    assert sentences
    assert lacking(views(*words), sentences) == []


@pytest.mark.parametrize("method", ["reasons", "counterfactuals", "radii", "advice_table"])
def test_an_unfinished_search_in_python(homes, method):
    model, X, row = homes
    options = {"target": "yes", "mutable": ["income"]} if method == "advice_table" else {}
    explainer = whycert.TreeExplainer(model, data=X)
    (result,) = table = getattr(explainer, method)(row, budget=0, **options)
    (sentence,) = result._unfinished()
    views = {"text": str(result), "notebook": result._repr_html_()}
    assert lacking(views | {"frame": table.to_frame().caveats.iloc[0]}, [sentence, UNSEEN]) == []
    assert "not finished in 1 row" in str(table)


@pytest.mark.parametrize(
    ("option", "sought"), [("--widen", "the widest rule"), ("--smallest", "the smallest reason")]
)
def test_the_summary_counts_the_rows_that_a_search_left_open(cli, views, option, sought):
    sentence = f"The search for {sought} was not finished in 1 row."
    assert sentence in cli("reasons", *TREES, option, "--out", "out.html").err
    assert sentence in Path("out.html").read_text()
    assert "not finished" not in cli("reasons", *TREES[:-2], option).err


def test_a_feature_that_a_reason_holds_is_not_said_to_be_free_to_go_missing():
    X = pd.DataFrame({"dose": [1, 9, np.nan], "weight": [np.nan, 1, 1], "age": [1, 1, 1]})
    model = RandomForestClassifier(1, max_features=None, bootstrap=False)
    model.fit(X.fillna(0).assign(weight=1), ["low", "high", "low"])
    reason = whycert.TreeExplainer(model, data=X).reasons(X)[1]
    assert reason.features == ("dose",)
    assert "accepts; missing only in weight." in str(reason)
