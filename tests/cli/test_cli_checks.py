"""`whycert check`: policies, exit codes, the survey and the validation report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import in_process, records, save
from support.libraries import lightgbm, xgboost
from xgboost import XGBRegressor

OPTIONS = ("--data", "train.csv", "--labels", "no,yes")
RISING = '[[claim]]\nname = "rises"\nkind = "monotone"\nfeature = "income"\n'
FAIR = '[[claim]]\nname = "<b>fair</b>"\nkind = "influence"\nfeatures = ["sex"]\n'
REST = """
[[claim]]
name = "poor"
kind = "rule"
label = "no"
where = { income = { max = 90 }, debt = [0, 1], sex = 1 }

[[claim]]
name = "same"
kind = "agreement"
other = { path = "other.txt", labels = "no,yes" }

[[claim]]
name = "both"
kind = "influence"
features = ["sex", "debt"]
at_most = 0.01

[[claim]]
name = "range"
kind = "range"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("checks"), np.random.default_rng(0)
    X = pd.DataFrame({"income": random.integers(10, 100, 400), "debt": random.random(400).round(1)})
    X = X.assign(sex=random.integers(2, size=400), unused=1)
    y = X.income / 30 - X.debt + X.sex + random.normal(size=400) / 2 > 2
    X.to_csv(path / "train.csv", index=False)
    xgboost(monotone_constraints={"income": 1}).fit(X, y).save_model(path / "model.json")
    lightgbm().fit(X, y).booster_.save_model(path / "other.txt")
    return path


@pytest.fixture
def whycert(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    return in_process(monkeypatch, capsys)


def check(whycert, policy, *words):
    return whycert("check", "model.json", save("policy.toml", policy), *OPTIONS, *words)


def test_exit_codes_tell_the_statuses_apart(whycert):
    held = check(whycert, RISING)
    assert (held.code, held.out.splitlines()[-1]) == (0, "1 claim: 1 holds.")
    assert check(whycert, RISING + FAIR).code == 3
    assert check(whycert, FAIR, "--out", "fair.jsonl").code == 3
    near = f"at_most = {records('fair.jsonl')[0]['bound']}\n"
    assert check(whycert, FAIR + near).code == 0
    rule = '[[claim]]\nname = "poor"\nkind = "rule"\nlabel = "no"\nwhere = { income = 10 }\n'
    assert check(whycert, RISING + rule).code == 0
    assert check(whycert, RISING + rule + "budget = 0\n").code == 4


def test_the_report_has_a_picture_of_each_failure_and_escapes_names(whycert):
    done = check(whycert, RISING + FAIR + REST, "--out", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert (done.code, done.out.splitlines()[-1]) == (3, "5 claims: 4 fails, 1 holds.")
    assert page.count("<img") == 4
    assert "&lt;b&gt;fair" in page
    assert "<b>fair" not in page
    assert "other.txt, SHA-256" in page


@pytest.mark.parametrize(
    ("name", "read"), [("all.csv", pd.read_csv), ("all.parquet", pd.read_parquet)]
)
def test_a_table_has_a_line_for_each_claim(whycert, name, read):
    check(whycert, REST + RISING, "--out", name)
    found = read(name).set_index("name")
    assert found.status.tolist() == ["fails", "fails", "fails", "holds", "holds"]
    assert found.bound["rises"] == 0 < found.worst["both"]


def test_stored_claims_are_verified(whycert):
    check(whycert, RISING + FAIR + REST, "--out", "all.jsonl")
    assert records("all.jsonl")[0]["id"] == "rises"
    words = ("verify", "model.json", "all.jsonl", *OPTIONS)
    assert whycert(*words).code == 4
    done = whycert(*words, "--other", "other.txt")
    assert (done.code, done.out.splitlines()[-1]) == (0, "6 rows: 6 confirmed.")


def test_without_a_policy_each_feature_is_surveyed(whycert):
    done = whycert("check", "model.json", *OPTIONS, "--out", "survey.html")
    lines = dict(line.split(": ", 1) for line in done.out.splitlines() if ": " in line)
    assert done.code == 0
    assert lines["income"].endswith("monotone: rising (proved).")
    assert lines["unused"].startswith("changes a decision: never (proved)")
    assert "The raw score is that of the label yes. This is about direct influence" in done.out
    assert "Survey of the features" in Path("survey.html").read_text(encoding="utf-8")


def test_a_regressor_is_surveyed_with_and_without_bands(whycert):
    X = pd.read_csv("train.csv")
    XGBRegressor(n_estimators=4, max_depth=2).fit(X, X.income).save_model("amount.json")
    for words, effect in (((), "prediction"), (("--threshold", "40,70"), "decision")):
        done = whycert("check", "amount.json", "--data", "train.csv", *words, "--out", "own.html")
        lines = dict(line.split(": ", 1) for line in done.out.splitlines() if ": " in line)
        assert lines["income"].startswith(f"changes a {effect}: yes")
        assert lines["income"].endswith("monotone: rising (proved).")
        assert lines["unused"].startswith(f"changes a {effect}: never (proved)")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("", "[[claim]]"),
        ("[[claim]\n", "is not TOML"),
        (RISING + RISING, "claim 2 needs a name"),
        (RISING.replace("monotone", "monotonic"), "the kind of 'rises'"),
        (RISING + "at_most = 1\n", "unknown keys 'at_most'"),
        (RISING.replace('feature = "income"', ""), "needs the key 'feature'"),
        (FAIR + RISING.replace("income", "wage"), "in 'rises': feature names"),
        (FAIR + RISING + "where = { debt = [2, 1] }", "region is empty"),
        (REST.replace('"no"\n', '"maybe"\n'), "no label 'maybe'"),
        (REST.replace("path =", "file ="), "other must be a model's file"),
        (REST.replace("no,yes", "bad,good"), "different labels"),
        (REST.replace("other.txt", "absent.txt"), "absent.txt"),
    ],
)
def test_a_mistake_stops_the_run_before_any_claim(whycert, policy, message):
    done = check(whycert, policy)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_label_needs_names_where_the_file_has_none(whycert):
    done = whycert("check", "other.txt", save("policy.toml", REST.replace('"no"\n', "0\n")))
    assert done.code == 2
    assert "--labels" in done.err
