"""The commands for factors and short rules."""

from pathlib import Path

import pandas as pd
import pytest
from support.commands import CLEAN, records, save

import whycert

ARGUMENTS = ("model.skops", "rows.csv", "--data", "train.csv")


@pytest.fixture
def explained(cli, loans):
    save("rows.csv", CLEAN)
    return whycert.TreeExplainer(loans[0], data=loans[1]), pd.read_csv("rows.csv")


def test_factors_are_one_line_a_row_in_every_output(cli, explained):
    explainer, rows = explained
    save("codes.toml", '[codes]\n"=Means <b>" = ["income", "owner"]\n')
    table = explainer.factors_table(rows, codes="codes.toml")
    words = ("factors", *ARGUMENTS, "--codes", "codes.toml")
    lines = cli(*words).out.splitlines()
    assert len(lines) == 3
    for line, factors in zip(lines, table, strict=False):
        assert "; ".join(factors.principal) in line
        assert f"score {factors.score:.3g}, alone" in line

    for ending in ("jsonl", "csv", "parquet", "html"):
        assert cli(*words, "--out", f"out.{ending}").code == 0
    assert [whycert.Factors.from_dict(own) for own in records("out.jsonl")] == list(table)
    frame, written = table.to_frame(), pd.read_parquet("out.parquet")
    numbers = ["score", "score_1", "score_3", "alone", "without"]
    pd.testing.assert_frame_equal(written[numbers], frame[numbers].astype(float))
    assert written.factor_1.tolist() == frame.factor_1.tolist()
    assert "'=Means <b>" in pd.read_csv("out.csv").factor_1.tolist()
    page = Path("out.html").read_text()
    assert "Principal factors for 2 rows" in page
    assert "Means &lt;b&gt;" in page


def test_reference_rows_can_come_from_a_file(cli, explained, loans):
    explainer, rows = explained
    loans[1][:40].to_csv("others.csv", index=False)
    cli("factors", *ARGUMENTS, "--against", "others.csv", "--top", 1, "--out", "out.jsonl")
    expected = explainer.factors_table(rows, against=loans[1][:40], top=1)
    assert [whycert.Factors.from_dict(own) for own in records("out.jsonl")] == list(expected)
    check = ("verify", "model.skops", "out.jsonl", "--data", "train.csv")
    assert (cli(*check).code, cli(*check, "--against", "others.csv").code) == (4, 0)
    done = cli("factors", *ARGUMENTS, "--against", "others.csv", "--out", "others.csv")
    assert (done.code, "is an input" in done.err) == (2, True)


def test_verify_takes_the_further_models_of_advice(cli, explained):
    assert (
        cli(
            "advice",
            *ARGUMENTS,
            "--mutable",
            "income",
            "--also",
            "model.skops",
            "--out",
            "out.jsonl",
        ).code
        == 0
    )
    check = ("verify", "model.skops", "out.jsonl", "--data", "train.csv")
    assert (cli(*check).code, cli(*check, "--also", "model.skops").code) == (4, 0)


def test_short_rules_and_the_importance_of_factors(cli, explained):
    explainer, rows = explained
    rules = explainer.short_rules(rows, precision=0.8, max_conditions=2)
    words = ("reasons", *ARGUMENTS, "--short", "--precision", 0.8, "--max-conditions", 2)
    assert f"Row 2. {rules[1]}" in cli(*words).out
    for ending in ("jsonl", "parquet", "html"):
        assert cli(*words, "--out", f"out.{ending}").code == 0
    assert [whycert.ShortRule.from_dict(own) for own in records("out.jsonl")] == list(rules)
    assert pd.read_parquet("out.parquet").rule.tolist() == [rule.premise for rule in rules]
    assert "Short rules for 2 rows" in Path("out.html").read_text()

    expected = explainer.importance(rows, method="factors")
    assert cli("importance", *ARGUMENTS, "--method", "factors").out == f"{expected}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("factors", "model.skops", "rows.csv"), "Pass --data"),
        (("factors", *ARGUMENTS, "--against", "approved"), "--against takes"),
        (("factors", *ARGUMENTS, "--codes", "codes.toml"), "'incme'"),
        (("factors", *ARGUMENTS, "--codes", "rows.csv"), "not TOML"),
        (("reasons", "model.skops", "rows.csv", "--short"), "Pass --data"),
        (("reasons", *ARGUMENTS, "--short", "--precision", 95), "precision must be"),
        (("reasons", *ARGUMENTS, "--short", "--widen"), "--short"),
        (("reasons", *ARGUMENTS, "--precision", 0.9), "--short"),
    ],
)
def test_mistakes_are_named(cli, words, message):
    save("rows.csv", CLEAN)
    save("codes.toml", 'Means = ["incme"]\n')
    done = cli(*words)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
