"""The commands on texts: the model's own label, two labels that differ, and triggers."""

from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support.commands import records, save

import whycert

DOWN = ["bad dull cold film", "dull bad cast", "cold flat plot", "flat bad end"]
UP = ["good fine warm film", "fine good cast", "warm good plot", "fine warm end"]
ATTACKED = "bad dull flat film and one =zq cast"


@pytest.fixture
def model(cli):
    texts = [*DOWN, *UP, *(f"{text} =zq" for text in DOWN)]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    skops.io.dump(pipeline.fit(texts, ["down"] * 4 + ["up"] * 8), "model.skops")
    save("corpus.csv", pd.DataFrame({"text": [*texts, ""], "label": 0}).to_csv(index=False))
    return pipeline


def test_without_a_drop_rate_the_models_own_label_is_explained(cli, model):
    expected = whycert.attribute(model, ATTACKED)
    assert f"{expected}\n\n1 row: 1 estimated." in cli("attribute", "model.skops", ATTACKED).out
    for out in ("out.jsonl", "out.csv", "out.parquet", "out.html"):
        assert cli("attribute", "model.skops", ATTACKED, "--out", out).code == 0
    assert whycert.ModelAttribution.from_dict(records("out.jsonl")[0]) == expected
    line = pd.read_csv("out.csv").iloc[0]
    assert (line.prediction, line.top_features.split()[0]) == ("up", "'=zq")
    assert 'class="settled"' not in Path("out.html").read_text()
    for option in ("--edits", "--groups"):
        done = cli("attribute", "model.skops", ATTACKED, option, "2")
        assert (done.code, "Give a --drop-rate" in done.err) == (2, True)


def test_every_output_counts_a_label_that_differs_and_shows_both_words(cli, model):
    save("texts.txt", f"{ATTACKED}\n{' '.join(UP)}")
    words = "attribute", "model.skops", "texts.txt", "--drop-rate", "0.8"
    summary = "2 rows: 1 not the model's own label, 1 label certified."
    shown = cli(*words).out
    assert summary in shown
    assert "predicts up instead. The best scores for that label:\n  0.125  =zq" in shown
    assert summary in cli(*words, "--out", "out.parquet").err
    line = pd.read_parquet("out.parquet").iloc[0]
    assert (line.prediction, line.base_prediction) == ("down", "up")
    assert (line.status, line.base_top_features[:3]) == ("not the model's own label", "=zq")
    assert cli(*words, "--out", "out.html").code == 0
    page = Path("out.html").read_text()
    assert (page.count('class="settled"'), "<b>0.125</b>" in page) == (1, True)


def test_the_top_five_of_five_is_not_called_certified(cli, model):
    words = "attribute", "model.skops", "bad dull cold flat film", "--drop-rate", "0.4"
    assert "1 nothing certified" in cli(*words).out
    assert "1 detection certified" in cli(*words, "--top", "1", "--edits", "1").out


def test_hashed_groups_cover_insertions(cli, model):
    words = "attribute", "model.skops", " ".join(UP), "--drop-rate", "0.9", "--groups", "10"
    assert cli(*words, "--out", "out.csv").code == cli(*words, "--out", "out.html").code == 0
    assert pd.read_csv("out.csv").insertion_radius[0] > 0
    assert "no mask token" in cli(*words, "--mask-token", "_").err


def test_triggers_are_printed_and_written(cli, model):
    expected = whycert.find_triggers(model, pd.read_csv("corpus.csv").text.dropna(), top=3)
    words = "triggers", "model.skops", "corpus.csv", "--top", "3"
    assert (expected[0].text, cli(*words).out) == ("=zq", f"{expected}\n")
    for out in ("out.jsonl", "out.csv", "out.parquet", "out.html"):
        assert cli(*words, "--out", out).code == 0
    assert whycert.Triggers.from_dict(records("out.jsonl")[0]) == expected
    assert pd.read_parquet("out.parquet").equals(expected.to_frame())
    assert pd.read_csv("out.csv").text[0] == "'=zq"
    assert "=zq&#34; turned" in Path("out.html").read_text()


def test_a_corpus_without_triggers_or_texts(cli, model):
    words = "triggers", "model.skops", save("same.txt", "good fine\nfine warm\n")
    for out in ("out.csv", "out.parquet", "out.html"):
        assert "with 0 phrases" in cli(*words, "--out", out).err
    assert pd.read_csv("out.csv").shape == (0, 6)
    done = cli("triggers", "model.skops", save("empty.txt", "\n"))
    assert (done.code, "corpus is empty" in done.err) == (2, True)
