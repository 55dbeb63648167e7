"""The commands, and the files that they write."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support.commands import CLEAN, as_process, records, save

import whycert
from whycert.checker.__main__ import main as check_proofs
from whycert.cli import outputs, text_inputs

ROOT = Path(__file__).parents[2]


def test_the_demo_saves_what_the_commands_read(tmp_path):
    options = {"cwd": tmp_path}
    first, folder = as_process("demo", **options), tmp_path / "whycert-demo"
    assert first.code == 0
    assert first.out.count("Principal factors") == 2
    assert first.out.index("Principal factors") < first.out.index("Proved enough, and minimal")
    attribution = whycert.Attribution.from_dict(records(folder / "demo-attributions.jsonl")[1])
    assert (attribution.prediction, attribution.features[attribution.top(1)[0]]) == (
        "positive",
        "zq",
    )
    page = (folder / "demo-report.html").read_text()
    assert "Reasons for 36 rows" in page
    assert "Attribution for 2 rows" in page

    second = as_process(
        "reasons", folder / "demo-forest.skops", folder / "demo-rows.csv", **options
    )
    assert (second.code, second.err) == (0, "")
    assert second.out.endswith("36 rows: 36 minimal.\n")
    saved = folder / "demo-forest.skops", folder / "demo-reasons.jsonl"
    third = as_process("verify", *saved, "--data", folder / "demo-train.csv", **options)
    assert (third.code, third.out.splitlines()[-1]) == (0, "36 rows: 36 confirmed.")


def test_heavy_packages_load_only_when_needed():
    program = (
        "import sys, whycert.cli.app; assert 'numpy' not in sys.modules; whycert.SubspaceEnsemble;"
        "print(sorted({'numba', 'sklearn', 'pandas', 'torch', 'z3'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_every_public_name_loads():
    assert all(getattr(whycert, name).__name__ == name for name in whycert.__all__)


def test_reasons_in_every_format(cli, loans):
    model, X = loans
    expected = whycert.TreeExplainer(model, data=X).reasons(X[:140], widen=True)
    words = [
        "reasons",
        "model.skops",
        save("a.csv", X[:140].to_csv()),
        "--data",
        "train.csv",
        "--widen",
    ]
    assert f"Row 140. {expected[139]}\n\n140 rows: 140 minimal." in cli(*words).out
    for ending in ("jsonl", "csv", "parquet"):
        done = cli(*words, "--out", f"out.{ending}")
        assert (done.code, done.out, done.err) == (
            0,
            "",
            f"Wrote out.{ending}. 140 rows: 140 minimal.\n",
        )
    assert [whycert.Reason.from_dict(record) for record in records("out.jsonl")] == list(expected)
    for table in (pd.read_csv("out.csv"), pd.read_parquet("out.parquet")):
        assert table.row.tolist() == list(range(1, 141))
        assert table.rule.tolist() == [reason.rule.premise for reason in expected]
        assert table.minimal.dtype == bool
    assert "Not proved needed" in cli(*words, "--budget", "0").out


def test_a_rows_answer_does_not_depend_on_the_other_rows(cli, loans):
    words = ["--data", "train.csv", "--mutable", "income,debt", "--smallest", "--out", "out.jsonl"]
    cli("reasons", "model.skops", save("a.csv", loans[1][:200].to_csv()), *words)
    together = records("out.jsonl")
    cli("reasons", "model.skops", save("a.csv", loans[1][7:8].to_csv()), *words)
    assert records("out.jsonl") == [together[7] | {"row_number": 1}]


def test_a_threshold_and_declared_codes(cli, loans):
    model, X = loans
    words = [
        "model.skops",
        "train.csv",
        "--threshold",
        "0.2",
        "--data",
        "train.csv",
        "--categorical",
        "Age",
    ]
    cli("reasons", *words, "--out", "out.jsonl")
    found = records("out.jsonl")
    assert [r["prediction"] == "declined" for r in found] == (
        model.predict_proba(X)[:, 1] >= 0.2
    ).tolist()
    assert found[0]["domain"][2]["categories"] == sorted(set(X.age))
    save("few.jsonl", json.dumps(found[0]))
    assert cli("verify", "model.skops", "few.jsonl", *words[2:]).code == 0
    assert cli("verify", "model.skops", "few.jsonl").code == 3


def test_importance(cli, loans):
    model, X = loans
    explainer, words = (
        whycert.TreeExplainer(model),
        ["importance", "model.skops", save("a.csv", X[:30].to_csv())],
    )
    assert cli(*words).out == f"{explainer.importance(X[:30])}\n"
    expected = explainer.importance(X[:30], target="declined", method="m-shapley")
    for ending in ("jsonl", "csv", "parquet", "html"):
        assert (
            cli(
                *words, "--target", "Declined", "--method", "m-shapley", "--out", f"out.{ending}"
            ).code
            == 0
        )
    assert whycert.Importance.from_dict(*records("out.jsonl")) == expected
    for table in (pd.read_csv("out.csv"), pd.read_parquet("out.parquet")):
        assert table.set_index("feature").score.to_dict() == pytest.approx(expected.scores)
    assert "M-Shapley for declined" in Path("out.html").read_text()
    assert "is for one label" in cli(*words, "--method", "m-shapley").err


def test_advice_as_a_table_keeps_rows_without_a_plan(cli):
    words = ["model.skops", save("a.csv", CLEAN), "--data", "train.csv", "--target", "approved"]
    assert cli("advice", *words, "--mutable", "income", "--out", "out.parquet").code == 0
    table = pd.read_parquet("out.parquet")
    assert (table.plan.tolist(), table.new_prediction.isna().tolist()) == ([1, 0], [False, True])


def test_verify_never_confuses_its_three_outcomes(cli, loans, monkeypatch):
    words = ["--data", "train.csv", "--mutable", "income,debt", "--widen", "--out", "good.jsonl"]
    cli("reasons", "model.skops", save("a.csv", loans[1][:6].to_csv()), *words)
    data = "--data", "train.csv"
    done = cli("verify", "model.skops", "good.jsonl", *data, "--proofs", "kept")
    confirmed = "Confirmed: the rule is enough, minimal, and widest. Advice:"
    assert (done.code, done.out.count(confirmed)) == (0, 6)
    assert check_proofs(["kept"]) == 0
    done = cli("verify", "model.skops", "good.jsonl", *data, "--budget", "0")
    assert (done.code, done.out.splitlines()[-1]) == (4, "6 rows: 6 not settled.")

    found = records("good.jsonl")
    found[1]["prediction"] = {"approved": "declined", "declined": "approved"}[
        found[1]["prediction"]
    ]
    found[2]["advice"] = found[3]["advice"]
    lines = [json.dumps(record) for record in found]
    save("bad.jsonl", "\n".join([*lines[:4], lines[4][:99], "", lines[5]]))
    assert cli("verify", "model.skops", "bad.jsonl", *data, "--out", "verdicts.csv").code == 3
    assert pd.read_csv("verdicts.csv").status.str[0].sum() == "crrcrc"
    assert "dropped or moved" in cli("verify", "model.skops", save("few.jsonl", lines[3])).err

    skops.io.dump(DecisionTreeClassifier().fit(loans[1], loans[0].predict(loans[1])), "other.skops")
    done = cli("verify", "other.skops", "good.jsonl")
    assert (done.code, done.out.count("Refuted: it was made for another model")) == (3, 6)
    for content in ("", CLEAN):
        assert cli("verify", "model.skops", save("none.jsonl", content)).code == 2


@pytest.fixture
def moods(cli):
    texts = ["good fine warm film", "fine good cast", "bad dull cold film", "dull bad cast"]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(
        texts, ["up", "up", "down", "down"]
    )
    skops.io.dump(model, "moods.skops")
    return whycert.SubspaceEnsemble(model, drop_rate=0.5)


def test_attribute_takes_a_text_a_file_of_them_or_a_table(cli, moods, monkeypatch):
    texts, words = ["a dull and bad film", "good", "NA"], ["--drop-rate", "0.5"]
    expected = moods.explain(texts[0])
    assert (
        f"{expected}\n{expected.certify()}" in cli("attribute", "moods.skops", texts[0], *words).out
    )
    save("a.txt", "\r\n\r\n".join(texts).encode("utf-16"))
    save("a.csv", pd.DataFrame({"ref": list("xyz"), "Review": texts}).to_csv(sep=";"))
    for given in (["a.txt"], ["a.csv", "--column", "review", "--id", "ref"]):
        assert cli("attribute", "moods.skops", *given, *words, "--out", "out.jsonl").code == 0
        found = records("out.jsonl")
        assert [whycert.Attribution.from_dict(own) for own in found] == list(
            map(moods.explain, texts)
        )
        assert (
            whycert.Certificate.from_dict(found[0]["certificate"]),
            found[1]["certificate"],
        ) == (expected.certify(), None)
    assert cli("attribute", "moods.skops", "a.txt", *words, "--out", "out.parquet").code == 0
    assert pd.read_parquet("out.parquet").top_features[1] == "good"

    assert "a.txt (position 0)" in cli("attribute", "moods.skops", "a.txt", "--literal", *words).out
    monkeypatch.setattr(text_inputs, "MOST_CHARACTERS", 9)
    for given, message in [
        (["b.txt"], "no file b.txt"),
        (["a.csv"], "--column"),
        ([" "], "is empty"),
        (["a.txt"], "a.txt, line 1, has over 9 characters"),
        ([save("c.txt", "\n")], "holds no text"),
    ]:
        done = cli("attribute", "moods.skops", *given)
        assert (done.code, message in done.err) == (2, True), done.err


def test_the_commands_in_the_docs_run(cli, moods, loans):
    Path("moods.skops").rename("texts.skops")
    loans[1][:5].assign(ref="A").to_csv("rows.csv")
    Path("policy.toml").write_text(
        '[[claim]]\nname = "Age"\nkind = "influence"\nfeatures = ["age"]\nat_most = 1\n'
    )
    pages = (ROOT / name for name in ("README.md", "docs/reference/command-line.md"))
    lines = [
        line
        for page in pages
        for line in re.findall(r"^whycert [a-z]+ \S+\.skops .*", page.read_text(), re.M)
    ]
    assert len(lines) > 6
    for line in lines:
        assert cli(*shlex.split(line)[1:]).code == 0, line


def test_every_link_in_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in slugs, (page.name, name, anchor)


class Brightness:
    classes_ = ("dark", "lit")

    def predict(self, images):
        return [self.classes_[int(np.max(image) > 200)] for image in images]


def test_attribute_takes_an_image(cli):
    pixels = np.zeros((28, 28), np.uint8)
    pixels[:2, 4:6] = 255
    Image.fromarray(pixels).save("a.png")
    pd.to_pickle(Brightness(), "model.pkl")
    words = [
        "attribute",
        "model.pkl",
        "a.png",
        "--trust-pickle",
        "--drop-rate",
        "0.3",
        "--samples",
        "50",
    ]
    assert cli(*words, "--out", "out.csv").code == cli(*words, "--out", "out.html").code == 0
    assert pd.read_csv("out.csv").top_positions[0].split()[0] == "2"
    assert 'src="data:image/png;base64,' in Path("out.html").read_text()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("./a.csv", "is an input"),
        ("train.csv", "is an input"),
        ("link.csv", "is an input"),
        ("out.txt", ".parquet or .html"),
        ("no/out.csv", "does not exist"),
    ],
)
def test_a_bad_destination_is_refused(cli, out, message):
    Path("link.csv").symlink_to(save("a.csv", CLEAN))
    done = cli("reasons", "model.skops", "a.csv", "--data", "train.csv", "--out", out)
    assert (done.code, Path("a.csv").read_text()) == (2, CLEAN)
    assert message in done.err


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("earlier results")
    path.chmod(0o600)

    def interrupted():
        yield "{}"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        outputs.write_lines(path, interrupted())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier results", [path])
    outputs.write_lines(path, ["{}"])
    assert (records(path), path.stat().st_mode & 0o777) == ([{}], 0o600)


def test_users_text_stays_text_in_a_spreadsheet_and_a_terminal(cli):
    X = pd.DataFrame({"=cmd()": [0, 1]})
    skops.io.dump(DecisionTreeClassifier().fit(X, ["@x", " +1"]), "sly.skops")
    words = [
        "reasons",
        "sly.skops",
        save("a.csv", X.assign(ref=["-2+3", "[bold]\x1b[2J"]).to_csv(index=False)),
        "--id",
        "ref",
    ]
    cli(*words, "--out", "out.csv")
    lines = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [line["prediction"] for line in lines] == ["'@x", "' +1"]
    assert (lines[0]["id"], lines[0]["features"]) == ("'-2+3", "'=cmd()")
    assert r"Row 2 ([bold]\x1b[2J)" in cli(*words).out
