"""The command line, and the files that it reads and writes."""

import csv
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.base
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.cli import app, outputs

COMMAND = Path(sys.executable).with_name("whycert")
CLEAN = "income,debt,age,owner\n50,0.25,40,True\n150,,61,False\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, loans):
    """Runs `whycert reasons` on a table's text, in a folder that holds model.skops."""
    monkeypatch.chdir(tmp_path)
    skops.io.dump(loans[0], "model.skops")

    def run(table, *options, model="model.skops"):
        Path("rows.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        monkeypatch.setattr(sys, "argv", ["whycert", "reasons", model, "rows.csv", *options])
        with pytest.raises(SystemExit) as stop:
            app.main()
        return (stop.value.code, *capsys.readouterr())

    return run


def stored(path):
    lines = Path(path).read_text().splitlines()
    return [whycert.Reason.from_dict(json.loads(line)) for line in lines]


def test_the_installed_demo_announces_compiling_once_and_saves_what_reasons_reads(tmp_path):
    def command(*words):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([COMMAND, *words], check=True, **options)

    first = command("demo", "--out", "out")
    assert first.stderr.count("compiling") == 1
    assert first.stdout.count("Proved enough, and minimal") == 3
    attribution = json.loads((tmp_path / "out/demo-attribution.json").read_text())
    attribution = whycert.Attribution.from_dict(attribution)
    assert (attribution.prediction, attribution.features[attribution.top(1)[0]]) == (
        "positive",
        "zq",
    )

    second = command("reasons", "out/demo-forest.skops", "out/demo-rows.csv")
    assert second.stderr == ""
    for reason in stored(tmp_path / "out/demo-reasons.jsonl"):
        assert f"predicts {reason.prediction} whenever" in second.stdout


def test_heavy_packages_load_only_when_needed():
    program = (
        "import sys, whycert.cli.app; whycert.SubspaceEnsemble;"
        "print(sorted({'numba', 'sklearn', 'pandas', 'z3'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_the_command_gives_the_librarys_reasons(run, loans):
    model, X = loans
    expected = whycert.TreeExplainer(model).reasons(X[:40])
    assert run(X[:40].to_csv(), "--out", "out.jsonl")[:2] == (0, "")
    assert stored("out.jsonl") == list(expected)
    assert run(X[:40].to_csv(), "--out", "out.csv")[0] == 0
    assert pd.read_csv("out.csv").conditions.tolist() == [r.conditions for r in expected]
    assert f"Row 40. {expected[39]}" in run(X[:40].to_csv())[1]
    assert "Not proved needed" in run(CLEAN, "--budget", "0")[1]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",,", ",NA,").replace("0.25", '" 2.5E-1"'),
        "Applicants by income,,,\n\n" + CLEAN + ",,,\n",
        'id, Owner ,AGE,debt,income\n"Müller, A",1,40,.25,50\nB,0,61,?,150',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(run, table):
    assert run(CLEAN, "--out", "clean.jsonl")[0] == run(table, "--out", "saved.jsonl")[0] == 0
    assert stored("saved.jsonl") == stored("clean.jsonl")
    assert [reason.values for reason in stored("saved.jsonl")] == [
        (50, 0.25, 40, 1),
        (150, None, 61, 0),
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("income,debt,age,owner\n", "no rows"),
        (CLEAN.replace("age", "years"), "lacks the columns 'age'"),
        ("income,debt,age,owner,age\n1,1,1,1,2\n", "repeats the columns 'age'"),
        (CLEAN.replace("61", "old"), "line 3, column 'age': 'old' is not a plain number"),
        (CLEAN.replace("61", "6_1"), "line 3, column 'age'"),
        (CLEAN.replace("61", "inf"), "line 3, column 'age': inf is infinite"),
        (CLEAN.replace("61", "\x1b[2J"), r"\x1b[2J"),
        (CLEAN.replace("150", '"1,500"'), "line 3, column 'income'"),
        ("income;debt;age;owner\n1.500;1;40;1\n", "thousands or decimals"),
        (CLEAN + "1,2,3\n", "line 4: 3 cells, but the header has 4"),
        (CLEAN + '1,2,3,"4\n', "Check its quotes"),
        (CLEAN + "\0", "NUL bytes"),
        pytest.param(bytes(range(256)) * 8, "not a text file", id="binary"),
    ],
)
def test_a_bad_table_is_named_and_nothing_is_lost(run, table, message):
    Path("out.csv").write_text("earlier results")
    code, printed, complaint = run(table, "--out", "out.csv")
    assert (code, printed, Path("out.csv").read_text()) == (2, "", "earlier results")
    assert message in complaint


def test_a_model_without_names_takes_columns_by_position(run):
    skops.io.dump(DecisionTreeClassifier().fit([[0, 1], [0, 9]], ["low", "high"]), "bare.skops")
    for table, held in [("a,b\n0,9", "b"), ("0,1\n0,9", "x1"), ("x1,y,x0\n9,1,0", "x1")]:
        assert f"predicts high whenever:\n  {held} = 9" in run(table, model="bare.skops")[1]
    assert "not a header" in run("0,9\n0,1", model="bare.skops")[2]
    assert "index=False" in run(",a\n0,9", model="bare.skops")[2]
    assert "3 columns" in run("a,b,c\n0,9,1", model="bare.skops")[2]


def test_a_pipelines_labels_are_read_as_people_write_them(run):
    X = pd.DataFrame(
        {"id": "x", "region": ["EU", "NA", "Asia", np.nan] * 9, "tier": [1, 2, 3] * 12}
    )
    y = (X.region == "NA") | (X.tier == 2) | X.region.isna()
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["region", "tier"]))
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0)).fit(X, y)
    skops.io.dump(model, "model.skops")
    assert run("Tier;Region\n1; eu \n3,0;NA\n1;?\n3;Mars\n", "--out", "out.jsonl")[0] == 0
    rows = [[None, "EU", 1], [None, "NA", 3], [None, None, 1], [None, "Mars", 3]]
    assert stored("out.jsonl") == list(whycert.TreeExplainer(model).reasons(rows))
    assert [reason.prediction for reason in stored("out.jsonl")] == [False, True, True, False]
    assert "Unseen in training" in run("id,region,tier\n7,Mars,1\n")[1]


def test_a_gap_in_a_table_of_one_column_is_a_row(run):
    X = pd.DataFrame({"blood dose": [1.5, np.nan, 9]})
    skops.io.dump(DecisionTreeClassifier().fit(X, [0, 1, 2]), "one.skops")
    run(X.to_csv(index=False), "--out", "out.jsonl", model="one.skops")
    assert [reason.values for reason in stored("out.jsonl")] == [(1.5,), (None,), (9,)]


class Payload:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_bad_model_files_are_named_and_never_run(run, loans, monkeypatch):
    Path("model.pkl").write_bytes(pickle.dumps(Payload()))
    skops.io.dump({"hook": os.system}, "hooked.skops")
    looping = pickle.loads(pickle.dumps(loans[0]))
    looping.estimators_[0].tree_.children_left[0] = 0
    skops.io.dump(looping, "looping.skops")
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.0.2")
        skops.io.dump(loans[0], "old.skops")
    np.savez("arrays.npz", [1])
    for model, message in [
        ("model.pkl", "can run any code"),
        ("hooked.skops", "not trusted: 'posix.system'"),
        ("looping.skops", "damaged"),
        ("old.skops", "saved by scikit-learn 1.0.2"),
        ("arrays.npz", "will not load"),
        ("absent.skops", "absent.skops: No such file"),
    ]:
        code, _, complaint = run(CLEAN, model=model)
        assert code == 2
        assert message in complaint
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("./rows.csv", "is an input"),
        ("out.txt", ".jsonl or .csv"),
        ("no/out.csv", "does not exist"),
    ],
)
def test_a_bad_destination_is_refused(run, out, message):
    code, _, complaint = run(CLEAN, "--out", out)
    assert (code, Path("rows.csv").read_text()) == (2, CLEAN)
    assert message in complaint


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, loans):
    path, reason = tmp_path / "out.jsonl", whycert.TreeExplainer(loans[0]).reason(loans[1][:1])
    path.write_text("earlier results")
    path.chmod(0o600)

    def interrupted():
        yield reason
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        outputs.write_reasons(path, interrupted())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier results", [path])
    outputs.write_reasons(path, [reason])
    assert (stored(path), path.stat().st_mode & 0o777) == ([reason], 0o600)


def test_a_spreadsheet_runs_no_cell_as_a_formula(run):
    X = pd.DataFrame({"=cmd()": [0, 1]})
    skops.io.dump(DecisionTreeClassifier().fit(X, ["@x", " +1"]), "sly.skops")
    run(X.to_csv(index=False), "--out", "out.csv", model="sly.skops")
    _, first, second = csv.reader(Path("out.csv").read_text().splitlines())
    assert (first[1:4], second[1]) == (["'@x", "'=cmd()", "'=cmd() = 0"], "' +1")
