"""Table files: one as people really save it gives the same result as a clean one, or an error."""

import gzip
import io
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.commands import CLEAN, records, save
from xgboost import XGBClassifier

from whycert import InputError
from whycert.cli import regular_lines, sources, table_files
from whycert.cli.cells import plain_numbers, reader_of
from whycert.cli.options import TableOptions
from whycert.cli.text_files import encoding_of, open_text
from whycert.features.domain import Categorical, Domain, Numeric

VALUES = [[50, 0.25, 40, 1], [150, None, 61, 0]]


def read(cli, name, *options, model="model.skops"):
    done = cli("reasons", model, name, "--out", "out.jsonl", *options)
    assert (done.code, done.out) == (0, ""), done.err
    return records("out.jsonl")


def values(found):
    return [list(record["row"].values()) for record in found]


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


SHEET = [
    ["Applicants"],
    [],
    ["Income", "debt", "age", "owner", "note"],
    [50, 0.25, "40", True],
    [],
    [150, None, 61.0, False, "x"],
]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), []),
        ("a.csv", CLEAN.replace("\n", "\r"), []),
        ("a.txt", CLEAN.replace(",", "\t").encode("utf-16"), []),
        ("a.tsv.gz", gzip.compress(CLEAN.replace(",", "\t").encode()), []),
        ("a.csv", CLEAN.replace(",", ";").replace(".", ","), []),
        ("a.csv", "sep=;\n" + CLEAN.replace(",", ";"), []),
        ("a.csv", CLEAN.replace(",", ", ").replace("0.25", '"0,25"'), []),
        ("a.csv", CLEAN.replace(",,", ",NA,").replace("0.25", '" 2.5E-1"'), []),
        ("a.csv", "Applicants by income,,,\n\n,X1,X2,X3\n" + CLEAN + ",,,\n", []),
        ("a.csv", CLEAN.replace("True", "True,,"), []),
        (
            "a.csv",
            'id, Owner ,AGE,debt,income\n"Müller, A",1,40,.25,50\nB,0,61,?,150'.encode("cp1252"),
            [],
        ),
        ("a.csv", CLEAN.encode("cp037"), ["--encoding", "cp037"]),
        (
            "a.data",
            "| a comment\n50, .25, 40, 1, no.\n150, ?, 61, 0, yes.\n",
            ["--no-header", "--first-column", "1"],
        ),
        ("a.data", "7,50,.25,40,1\n8,150,,61,0\n", ["--no-header", "--first-column", "2"]),
        ("a.data", "50 .25  40 1\n150 ? 61 0\n", ["--no-header", "--delimiter", "space"]),
        ("a.xlsx", workbook(notes=[["read me"]], rows=SHEET), []),
        ("a.xlsx", workbook(old=SHEET[:4], new=SHEET), ["--sheet", "new"]),
        ("a.parquet", pd.read_csv(io.StringIO(CLEAN)).iloc[:, ::-1].to_parquet(), []),
    ],
    ids=lambda given: given if isinstance(given, str) and len(given) < 12 else "",
)
def test_a_file_as_people_save_it_gives_the_same_result(cli, name, content, options):
    found = read(cli, save(name, content), *options)
    assert values(found) == VALUES
    assert found == read(cli, save("clean.csv", CLEAN))


@pytest.mark.parametrize(
    ("cell", "options", "number"),
    [
        ("1,234", ["--decimal", "comma"], 1.234),
        ("1,234", ["--decimal", "point"], 1234),
        ("1.234", ["--decimal", "comma"], 1234),
        ("1,234.5", [], 1234.5),
        ("1.234.567", [], 1234567),
        ("1\xa0234,5", [], 1234.5),
        ("\N{MINUS SIGN}0,125", [], -0.125),
    ],
)
def test_decimal_and_thousands_marks(cli, cell, options, number):
    assert (
        values(read(cli, save("a.csv", f"income;debt;age;owner\n{cell};1;40;1\n"), *options))[0][0]
        == number
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "income,debt,age,owner\n", "no rows"),
        ("a.csv", CLEAN.replace("age", "years"), "lacks the columns 'age'"),
        ("a.csv", CLEAN.partition("\n")[2], "pass --no-header"),
        ("a.csv", "50 .25 40 1\n", "--delimiter space"),
        ("a.csv", "income,debt,age,owner,age\n1,1,1,1,2\n", "repeats the columns 'age'"),
        ("a.csv", CLEAN.replace("61", "old"), "line 3, column 'age': 'old' is not a plain number"),
        ("a.csv", CLEAN.replace("61", "6_1"), "line 3, column 'age'"),
        ("a.csv", CLEAN.replace("61", "8.9%"), "with no unit"),
        ("a.csv", CLEAN.replace("61", "inf"), "line 3, column 'age': inf is infinite"),
        ("a.csv", CLEAN.replace("61", "\x1b[2J"), r"\x1b[2J"),
        ("a.csv", CLEAN.replace("150", '"1,500"'), "line 3, column 'income': '1,500' could hold"),
        ("a.csv", CLEAN.replace("150", '"1,5"'), "line 3, column 'income': '1,5' is not"),
        ("a.csv", "income;debt;age;owner\n1.500;1;40;1\n", "--decimal point, or --decimal comma"),
        ("a.csv", CLEAN + "1,2,3\n", "line 4: 3 cells, but the table has 4"),
        ("a.csv", CLEAN + "1,0,5,3,1\n", "line 4: 5 cells"),
        ("a.csv", CLEAN + '1,2,3,"4\n', "Check its quotes"),
        ("a.csv", CLEAN + "\0", "NUL bytes"),
        ("a.csv", bytes(range(256)) * 8, "not a text file"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "will not unpack"),
        ("a.parquet", CLEAN, "will not open as Parquet"),
        ("a.xlsx", CLEAN, "will not open"),
        ("a.xls", CLEAN, "Save it as .xlsx"),
        ("a.xlsx", workbook(old=SHEET, new=SHEET), "any of 'old', 'new' in a.xlsx. Pass --sheet"),
        (
            "a.xlsx",
            workbook(s=[*SHEET, ["=1+1", 0, 0, 0]]),
            "row 7, column 'income': '=1+1' is a formula",
        ),
    ],
    ids=lambda given: (
        given if isinstance(given, str) and len(given) < 24 and "\0" not in given else ""
    ),
)
def test_a_bad_table_is_named_and_nothing_is_lost(cli, name, content, message):
    save("out.csv", "earlier results")
    before = {*Path().iterdir(), Path(name)}
    done = cli("reasons", "model.skops", save(name, content), "--out", "out.csv")
    assert (done.code, done.out, set(Path().iterdir())) == (2, "", before)
    assert pd.read_csv("out.csv").columns.tolist() == ["earlier results"]
    assert message in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--no-header"], "has a header"),
        (["--id", "name"], "no column 'name' for --id"),
        (["--delimiter", "ab"], "one character"),
        (["--encoding", "klingon"], "Unknown encoding"),
        (["--jobs", "0"], "--jobs takes"),
        (["--resume"], "--out"),
        (["--threshold", "20"], "from 0 to 1"),
        (["--categorical", "age"], "Pass --data"),
        (["--mutable", "debt"], "Pass --data"),
        (["--budget", "-1"], "at least 0"),
        (["--data", "."], "not a plain file"),
    ],
)
def test_a_bad_option_is_named(cli, options, message):
    done = cli("reasons", "model.skops", save("a.csv", CLEAN), *options)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_spare_columns_without_a_header_are_never_guessed_at(cli):
    done = cli("reasons", "model.skops", save("a.csv", "7,50,.25,40,1\n"), "--no-header")
    assert "has 5 columns, and the model takes 4. Say where they start" in done.err


def test_a_table_past_the_limit_is_refused_even_when_packed(cli, monkeypatch):
    monkeypatch.setattr(sources, "MOST_TABLE_BYTES", 2000)
    long = CLEAN + "1,1,1,1\n" * 500
    for name, content in (
        ("a.csv", long),
        ("a.csv.gz", gzip.compress(long.encode())),
        ("a.xlsx", workbook(s=SHEET)),
    ):
        assert "over 2,000 bytes" in cli("reasons", "model.skops", save(name, content)).err


def test_a_model_without_names_takes_columns_by_position(cli):
    skops.io.dump(DecisionTreeClassifier().fit([[0, 1], [0, 9]], ["low", "high"]), "bare.skops")

    def run(table, *options):
        return cli("reasons", "bare.skops", save("a.csv", table), *options)

    for table, held in [
        ("a,b\n0,9", "b"),
        ("0,1\n0,9", "x1"),
        ("x1,y,x0\n9,1,0", "x1"),
        ("Title\na,b\n0,9", "b"),
    ]:
        assert f"predicts high whenever:\n  {held} = 9" in run(table).out
    assert "dose = 9" in run("dose,age\n9,0", "--data", save("b.csv", "age,dose\n0,1\n0,9")).out
    assert "not a header" in run("0,9\n0,1").err
    assert "index=False" in run(",a\n0,9").err
    assert "3 columns" in run("a,b,c\n0,9,1").err


def test_a_pipelines_labels_are_read_as_people_write_them(cli):
    X = pd.DataFrame(
        {"id": "x", "region": ["EU", "NA", "Asia", np.nan] * 9, "tier": [1, 2, 3] * 12}
    )
    y = (X.region == "NA") | (X.tier == 2) | X.region.isna()
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["region", "tier"]))
    skops.io.dump(
        make_pipeline(columns, DecisionTreeClassifier(random_state=0)).fit(X, y), "model.skops"
    )
    found = read(
        cli,
        save(
            "a.csv",
            "Tier;Region\n1; \N{FULLWIDTH LATIN SMALL LETTER E}u\xa0\n3,0;NA\n1;?\n3;Mars\n",
        ),
    )
    assert values(found) == [[None, "EU", 1], [None, "NA", 3], [None, None, 1], [None, "Mars", 3]]
    assert [record["prediction"] for record in found] == [False, True, True, False]
    assert (
        "Unseen in training"
        in cli("reasons", "model.skops", save("a.csv", "id,region,tier\n7,Mars,1\n")).out
    )


def one_hot(labels):
    """Saves a model whose prediction is the position of a row's `home` among the labels."""
    X = pd.DataFrame({"n": 1, "home": labels})
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough"
    )
    model = make_pipeline(steps, DecisionTreeClassifier()).fit(X, range(len(X)))
    skops.io.dump(model, "model.skops")
    return X


def predictions(cli, name, content, *options):
    return [record["prediction"] for record in read(cli, save(name, content), *options)]


def refusal(cli, name, content, *options):
    done = cli("reasons", "model.skops", save(name, content), *options)
    assert (done.code, done.out) == (2, "")
    return done.err


@pytest.mark.parametrize(
    "label", ["Ærø", "São", "10 à 20", "naïve", "Tromsø", "5 °C", "£5 \u2013 €"]
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_short_file_with_a_few_accents_is_decoded(tmp_path, label, encoding):
    path, text = tmp_path / "a.csv", f"BMI,city\n21,Paris\n30,{label}\n"
    path.write_bytes(text.encode(encoding))
    with open_text(path, encoding_of(path, None)) as file:
        assert file.read() == text


@pytest.mark.parametrize(
    ("label", "page"),
    [("Łódź", "cp1250"), ("Тула", "cp1251"), ("Αθήνα", "cp1253"), ("東京", "cp932")],
)
def test_a_table_in_the_code_page_of_the_models_labels_is_read(cli, label, page):
    table = one_hot(["Paris", label]).to_csv().encode(page)
    assert predictions(cli, "a.csv", table) == [0, 1]


def test_a_rare_code_page_is_asked_for_and_never_misread(cli):
    table = one_hot(["Paris", "Ærø"]).to_csv().encode("cp850")
    assert "--encoding" in refusal(cli, "a.csv", table)
    assert predictions(cli, "a.csv", table, "--encoding", "cp850") == [0, 1]


def edited(saved, *replacements):
    """A workbook with changes to its XML, to make what other programs write."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(result, "w") as new:
        parts = {name: old.read(name).decode() for name in old.namelist()}
        for pattern, replacement in replacements:
            assert any(re.search(pattern, part) for part in parts.values())
            parts = {name: re.sub(pattern, replacement, part) for name, part in parts.items()}
        for name, part in parts.items():
            new.writestr(name, part)
    return result.getvalue()


@pytest.mark.parametrize(
    ("saved", "settings", "number"),
    [
        ("", 'fullCalcOnLoad="1"', None),
        ("", "", None),
        ("0", 'fullCalcOnLoad="1"', None),  # as XlsxWriter leaves it
        ("0", 'calcMode="manual" calcOnSave="0"', None),
        ("7", 'calcMode="manual" calcCompleted="0"', None),
        ("7", 'fullCalcOnLoad="1"', 7),
        ("0", "", 0),  # as Excel saves it
    ],
)
def test_a_formula_counts_only_if_it_was_calculated(cli, saved, settings, number):
    book = edited(
        workbook(s=[["income", "debt", "age", "owner"], ["=B2*2", 0, 40, 1]]),
        (r"</f><v ?/>|</f><v></v>", f"</f><v>{saved}</v>"),
        ('fullCalcOnLoad="1"', settings),
    )
    if number is None:
        assert "row 2, column 'income': '=B2*2' is a formula" in refusal(cli, "a.xlsx", book)
    else:
        assert values(read(cli, save("a.xlsx", book))) == [[number, 0, 40, 1]]


def test_an_array_formula_spoils_its_whole_range(cli):
    rows = [["note", "income", "debt", "age", "owner"], ["=X1:Y1", 0, 0, 40, 1]]
    assert values(read(cli, save("a.xlsx", workbook(s=rows)))) == [[0, 0, 40, 1]]
    book = edited(workbook(s=rows), ("<f>", '<f t="array" ref="A2:B2">'))
    assert "column 'income': '=X1:Y1' is a formula" in refusal(cli, "a.xlsx", book)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('=IF(A2,"own")', "is a formula"),
        ("#REF!", "spreadsheet's error"),
        (datetime(2024, 1, 2), "stored as a date"),
    ],
)
def test_a_cell_that_holds_no_label_is_never_an_unseen_one(cli, cell, message):
    one_hot(["own", "1-2"])
    book = workbook(s=[["n", "home", "ref"], [1, cell, 1]])
    assert message in refusal(cli, "a.xlsx", book)
    book = workbook(s=[["n", "home", "ref"], [1, "1-2", cell]])
    assert predictions(cli, "a.xlsx", book) == [1]
    if isinstance(cell, str):
        assert "column 'ref'" in refusal(cli, "a.xlsx", book, "--id", "ref")
    assert "spreadsheet's error" in refusal(cli, "a.csv", "n,home\n1,#DIV/0!\n")


def test_merged_cells_share_their_value_but_make_no_row(cli):
    rows = [["Applicants"], ["income", "debt", "age", "owner"], []]
    rows += [[50, 0.25, 40, True], [60, None, "#N/A"], [70, 1, None, False], []]
    merged = ["A1:D1", "A2:A3", "B2:B3", "B4:B5", "D4:D5", "B6:C6", "A6:A7"]
    ranges = "".join(f'<mergeCell ref="{own}"/>' for own in merged)
    book = edited(workbook(s=rows), ("</sheetData>", rf"\g<0><mergeCells>{ranges}</mergeCells>"))
    found = values(read(cli, save("a.xlsx", book)))
    assert found == [[50, 0.25, 40, 1], [60, 0.25, None, 1], [70, 1, 1, 0]]


def test_a_damaged_sheet_is_named(cli):
    assert "will not open" in refusal(
        cli, "a.xlsx", edited(workbook(s=SHEET), ("</sheetData>", ""))
    )


def parquet(home):
    saved = io.BytesIO()
    pq.write_table(
        pa.table({"n": [1] * len(home), "home": home, "other": [[1]] * len(home)}), saved
    )
    return saved.getvalue()


def test_parquet_text_may_be_stored_as_bytes(cli):
    one_hot(["own", "loué"])
    homes = ["loué".encode(), b"own"]
    for column in (
        pa.array(homes),
        pa.array(homes, pa.large_binary()),
        pa.array(homes).dictionary_encode(),
        pa.array([own.ljust(5, b"\0") for own in homes], pa.binary(5)),
    ):
        assert predictions(cli, "a.parquet", parquet(column)) == [1, 0]
    assert "row 2, column 'home': its bytes" in refusal(
        cli, "a.parquet", parquet([b"own", b"\xff"])
    )
    assert "its bytes" in refusal(cli, "a.parquet", parquet(["own".encode("utf-16-le")]))
    assert "a list or a record" in refusal(cli, "a.parquet", parquet([["own"]]))


def test_a_spreadsheets_numbers_and_dates_match_the_labels_that_they_were(cli):
    one_hot(["x", "007", "2024-02-01", "1.50"])
    rows = [["n", "home"], [1, 7], [1, datetime(2024, 2, 1)], [1, 1.5]]
    assert predictions(cli, "a.xlsx", workbook(s=rows)) == [1, 2, 3]
    assert predictions(cli, "a.csv", "n,home\n1,2024/2/1\n") == [2]
    assert "Write it like 2024-02-01" in refusal(cli, "a.csv", "n,home\n1,01/02/2024\n")
    one_hot(["1.10", "2.0"])
    assert values(read(cli, save("a.csv", "n,home\n1,1.1\n"))) == [[1, "1.1"]]


@pytest.mark.parametrize("kind", [pd.Timestamp, date.fromisoformat])
def test_dates_as_categories(kind):
    first, second, unseen = map(kind, ["2024-01-01", "2024-02-01", "2024-03-01"])
    feature = Categorical("month", (first, second), True)
    convert = reader_of(feature, ".", stated=False, guessed_encoding=None)
    texts = ["2024-02-01", "2024/2/1", "2024-02-01T00:00", " 2024-02-01 00:00:00.000"]
    for cell in [*texts, date(2024, 2, 1), datetime(2024, 2, 1), pd.Timestamp(2024, 2, 1)]:
        assert convert(cell) is second
    assert (convert("2024-03-01"), type(convert("2024-03-01"))) == (unseen, type(unseen))
    assert convert("NA") is pd.NA
    for cell in ("01/02/2024", "2024-13-01", 45323, "2024-02-01 00:00Z"):
        with pytest.raises(InputError, match="Write it like 2024-01-01"):
            convert(cell)


def test_a_cell_or_line_past_the_limit_is_refused(cli):
    long = "x" * (sources.MOST_CELL_CHARACTERS + 1)
    message = "a cell has over 1,000,000 characters"
    assert f"line 3: {message}" in refusal(cli, "a.csv", CLEAN.replace("61", long))
    assert f"line 1: {message}" in refusal(cli, "a.csv", long)
    assert "over 1,000,000 cells" in refusal(cli, "a.csv", CLEAN + "," * 1_000_000)
    one_hot(["own", "rent"])
    assert message in refusal(cli, "a.parquet", parquet([long]))


def test_a_truncated_results_file_is_called_so(cli):
    read(cli, save("a.csv", CLEAN))
    whole = Path("out.jsonl").read_bytes()
    for cut in (
        whole[:40],
        whole[:-2],
        whole[: whole.rindex(b"}", 0, -3) + 1],
        whole[:-40] + b"\n",
    ):
        done = cli("verify", "model.skops", save("cut.jsonl", cut))
        assert (done.code, "cut.jsonl is truncated" in done.err) == (2, True)
    assert cli("verify", "model.skops", save("cut.jsonl", whole[:-1])).code == 0


def test_a_missing_value_in_a_table_of_one_column_is_a_row(cli):
    X = pd.DataFrame({"blood dose": [1.5, np.nan, 9]})
    skops.io.dump(DecisionTreeClassifier().fit(X, [0, 1, 2]), "model.skops")
    for name, content in (("a.csv", X.to_csv(index=False)), ("a.parquet", X.to_parquet())):
        assert values(read(cli, save(name, content))) == [[1.5], [None], [9]]


def test_an_identifier_is_carried_through_as_it_was_written(cli):
    table = save("a.csv", "Ref," + CLEAN.replace("\n5", "\n007,5").replace("\n1", "\n1e3,1"))
    assert [record["id"] for record in read(cli, table, "--id", "ref")] == ["007", "1e3"]
    assert "Row 2 (1e3). The model" in cli("reasons", "model.skops", table, "--id", "Ref").out


def test_options_for_the_table_leave_clean_training_data_alone(cli):
    table = save("a.csv", "1,500;0,25;40;1\n")
    (found,) = read(cli, table, "--no-header", "--decimal", "comma", "--data", "train.csv")
    assert found["row"]["income"] == 1.5
    assert [(f["missing"], f["whole"]) for f in found["domain"][1::2]] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("dtype", "gap"),
    [("int16", False), ("bool", False), ("float16", False), ("Float32", False), ("int16", True)],
)
def test_parquet_columns_are_scaled_in_the_dtypes_that_pandas_reads(cli, dtype, gap):
    """XGBoost splits at the training values, so one bit of a scaler's output changes labels."""
    steps, other = np.random.default_rng(0).integers(0, 40, (2, 80))
    X = pd.DataFrame({"a": (steps / 7).astype("float32"), "b": pd.Series(other % 2).astype(dtype)})
    X.to_parquet("rows.parquet")
    if gap:  # as a writer other than pandas leaves it
        column = pa.array([None, *X.b[1:]], pa.int16())
        pq.write_table(pa.table({"a": X.a, "b": column}), "rows.parquet")
    X = pd.read_parquet("rows.parquet")
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=8, n_jobs=1))
    skops.io.dump(model.fit(X, steps % 4 // 2), "scaled.skops")
    X.to_csv("rows.csv", index=False)
    labels = model.predict(X).tolist()
    found = read(cli, "rows.parquet", model="scaled.skops")
    assert [record["prediction"] for record in found] == labels
    found = read(cli, "rows.csv", "--data", "rows.parquet", model="scaled.skops")
    assert [record["prediction"] for record in found] == labels


@pytest.mark.parametrize("column", [list, pa.array])
@pytest.mark.parametrize("mark", [".", ",", None])
def test_a_column_read_at_once_has_the_numbers_of_its_cells(mark, column):
    read_cell = reader_of(Numeric("n", -1, 1, True), mark, stated=False, guessed_encoding=None)
    random, taken = np.random.default_rng(0), 0
    for length in random.integers(0, 7, 3000):
        cell = "".join(random.choice(list("001123-+eE.,._ n"), length))
        if (found := plain_numbers(column([cell, "1"]), mark)) is not None:
            taken += 1
            assert np.array_equal(found, [read_cell(cell), 1], equal_nan=True), cell
    assert taken > 600


def test_arrow_rounds_numbers_as_python_does():
    random = np.random.default_rng(0)
    doubles = random.integers(0, 2**62, 2000).view(float).tolist()
    halfway = (f"{(Decimal(each) + Decimal(np.nextafter(each, 9))) / 2:e}" for each in doubles)
    cells = [*map(repr, doubles), *halfway, "9007199254740993", "-0", "1" * 300]
    found = plain_numbers(pa.array(cells), ".")
    assert found.tobytes() == np.array(list(map(float, cells))).tobytes()


def quickly_and_by_lines(monkeypatch, path, domain, options):
    """Whether a file is read in its source's own blocks, which must give what its lines do."""
    outcomes = []
    for least in (10**9, 1):
        monkeypatch.setattr(table_files, "_LEAST_QUICK_ROWS", least)
        try:
            file = table_files.TableFile(path, domain, options)
            chunks = [(c.first, c.lines, c.ids, repr(c.rows.to_dict())) for c in file.chunks(3)]
            outcomes.append((file.count, file.notes, chunks))
        except InputError:  # Of two faults, either may be the first.
            file = None
            outcomes.append(None)
    assert outcomes[0] == outcomes[1], path.read_bytes()
    return file is not None and file._is_quick


def test_a_long_parquet_file_means_what_a_short_one_does(tmp_path, monkeypatch):
    texts = pa.array(["a", None, "B", "7", "a"])
    labels = [texts, texts.dictionary_encode(), texts.cast(pa.large_string()), texts.cast("binary")]
    numbers = [pa.array([1, 7, 0, 2, 7], kind) for kind in ("int8", "float32")]
    numbers += [pa.array([None, *own]) for own in ([1, 2, 3, 7], [0.5] * 4, [True, False] * 2)]
    numbers += [pa.array(["1", None, cell, "NA", "2"]) for cell in ("0,5", "1.5", "true")]
    columns = {f"n{at}": own for at, own in enumerate(numbers[:-3])}
    columns |= {f"k{at}": own for at, own in enumerate([*labels, *numbers])}
    for number, path in zip(
        numbers[-3:], map(tmp_path.joinpath, ("a.pq", "b.pq", "c.pq")), strict=True
    ):
        pq.write_table(table := pa.table(columns | {"n": number}), path, row_group_size=2)
        features = (
            Numeric(name, -9, 9, True) if "n" in name else Categorical(name, ("a", "b", 7), True)
            for name in table.column_names
        )
        options = TableOptions(id_column="n1")
        assert quickly_and_by_lines(monkeypatch, path, Domain((*features,)), options)


def test_a_long_text_file_means_what_a_short_one_does(tmp_path, monkeypatch):
    domain = Domain((Numeric("n", -1e9, 1e9, True), Categorical("k", ("a", "b c"), True)))
    numbers = ["1", "-2.5", "1e3", "", "NA", '"7"', "+3", "1.250", '"0,5"', "inf", "true", "1_0"]
    labels = ["a", "A", "b c", '"b c"', "", "NA", '"a,;""b"', "é", "a ", "null"]
    odd = [" 1", ' "a"', 'a"b', '"a"b', '"a\nb"', '"', "\ufeff1", "\r", "\n", " ", ",", "\n,,\n"]
    random, path, taken = np.random.default_rng(0), tmp_path / "rows.csv", 0
    monkeypatch.setattr(regular_lines, "_CHARACTERS_A_BLOCK", 12)
    for _ in range(80):
        delimiter, end = str(random.choice(list(",;\t|"))), str(random.choice(["\n", "\r\n"]))
        rows = [[random.choice(own) for own in (numbers[:-1], labels, labels)] for _ in range(4)]
        if random.random() < 0.5:
            rows[random.integers(4)][random.integers(3)] = random.choice([*odd, numbers[-1]])
        lines = ["A title", "", *map(delimiter.join, [["n", "k", "id"], *rows])]
        path.write_bytes((end.join(lines) + end * random.integers(4)).encode())
        options = TableOptions(delimiter=delimiter, encoding="utf-8", id_column="id")
        taken += quickly_and_by_lines(monkeypatch, path, domain, options)
    assert taken > 12


def test_a_bad_cell_of_a_long_file_keeps_its_line(tmp_path):
    (path := tmp_path / "a.csv").write_text("Title\n\nn,m\n" + "5,1\n" * 1200 + "5%,1\n" * 2)
    file = table_files.TableFile(path, Domain((Numeric("n", 0, 9, True),)), TableOptions())
    with pytest.raises(InputError, match="line 1204, column 'n': '5%'"):
        list(file.chunks(500))


def test_a_table_is_the_same_in_blocks_and_a_bad_cell_keeps_its_line(cli, monkeypatch):
    text = "income,debt,age,owner\n" + "50,0.25,40,1\n150,NA,61,false\n\n" * 3
    whole = read(cli, save("a.csv", text), "--data", "a.csv")
    monkeypatch.setattr(table_files, "_CELLS_A_BLOCK", 4)
    assert read(cli, "a.csv", "--data", "a.csv") == whole
    monkeypatch.setattr(table_files, "_CELLS_A_BLOCK", 16)
    bad = cli("reasons", "model.skops", save("b.csv", text + "1,NA,3,1\n1,5%,3,1\n1,5%,3,1\n"))
    assert "line 12, column 'debt'" in bad.err
