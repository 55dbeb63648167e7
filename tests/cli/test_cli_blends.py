"""A lender's whole job on calibrated folds, and on a binning step, from their files."""

from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.pipeline import make_pipeline
from support.blends import X, Y, model_of
from support.commands import records, save
from support.libraries import fitted, forest

DATA = ("--data", "data.csv")
POLICY = """
[[claim]]
name = "Income never hurts"
kind = "monotone"
feature = "income"
"""


@pytest.fixture
def rows(cli):
    model = model_of("monotone")
    skops.io.dump(model, "model.skops")
    save("data.csv", X.to_csv(index=False))
    save("rows.csv", (declined := X[model.predict(X) == 0][:2]).to_csv(index=False))
    return declined


def test_the_whole_job(cli, rows):
    advice = ("--target", 1, "--mutable", "income,loan")
    for command in (
        ("factors", "model.skops", "rows.csv"),
        ("advice", "model.skops", "rows.csv", *advice),
        ("check", "model.skops", save("policy.toml", POLICY)),
    ):
        done = cli(*command, *DATA, "--out", out := f"{command[0]}.jsonl")
        assert done.code == 0, done.err
        checked = cli("verify", "model.skops", out, *DATA)
        assert checked.code == 0, checked.out + checked.err
    for advised in records("advice.jsonl"):
        plans = pd.DataFrame([plan["row"] for plan in advised["plans"]])
        assert model_of("monotone").predict(plans[X.columns]).all()

    assert cli("reasons", "model.skops", "rows.csv", *DATA, *advice, "--out", "page.html").code == 0
    assert "weighted mean of the raw scores" in Path("page.html").read_text("utf-8")


def test_binning_in_a_skops_file(cli, rows):
    step = pytest.importorskip("optbinning").BinningProcess(list(X))
    skops.io.dump(model := fitted(make_pipeline(step, forest()), X, Y), "model.skops")
    assert cli("reasons", "model.skops", "rows.csv", *DATA, "--out", "out.jsonl").code == 0
    assert [one["prediction"] for one in records("out.jsonl")] == model.predict(rows).tolist()


def test_text_that_skops_does_not_save_is_refused(cli, rows):
    model = fitted(forest(), X, Y)
    model.labels_ = pd.array(["rent", "own"], dtype="string[pyarrow]")
    skops.io.dump(model, "model.skops")
    assert "skops does not save text" in cli("reasons", "model.skops", "rows.csv").err
