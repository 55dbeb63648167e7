"""Every way of passing a row gives one answer, and bad rows get a clear error."""

import datetime
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whycert
from whycert.features.domain import Categorical, Domain, Numeric
from whycert.features.rows import read_rows
from whycert.features.tables import as_table

ROW = {"income": 50, "debt": 0.25, "age": 40, "owner": True}
# Older releases take a newer Polars frame by position, so another order is rightly refused.
READS_POLARS_NAMES = hasattr(StandardScaler().fit(pl.DataFrame({"a": [1]})), "feature_names_in_")


@pytest.fixture(scope="module")
def explainer(loans):
    model, X = loans
    return whycert.TreeExplainer(model, data=X)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X[X.columns[::-1]].assign(note="unused"),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
        lambda X: X.astype({"age": "category"}),
        lambda X: X.to_numpy(),
        lambda X: np.asfortranarray(X.to_numpy(float)),
        lambda X: X.to_numpy(float).astype(">f8"),
        lambda X: pd.DataFrame(X.to_numpy()),
        lambda X: X.to_numpy().tolist(),
        lambda X: X.to_dict("records"),
        lambda X: scipy.sparse.csr_matrix(X.to_numpy(float)),
        lambda X: pl.from_pandas(X[X.columns[::-1]] if READS_POLARS_NAMES else X),
        lambda X: pa.Table.from_pandas(X),
        lambda X: [row[::-1] for _, row in X.iterrows()],
        lambda X: list(X[X.columns[::-1]].itertuples()),
        lambda X: X[X.columns[::-1]].to_records(),
    ],
)
def test_every_kind_of_table_gives_the_models_answer(loans, explainer, convert):
    model, X = loans
    np.testing.assert_array_equal(explainer.predict_proba(convert(X)), model.predict_proba(X))


@pytest.mark.parametrize(
    "row",
    [
        dict(reversed(ROW.items())),
        ROW | {"debt": Decimal("0.25"), "id": "A-17"},
        pd.Series(ROW)[::-1],
        pd.DataFrame([ROW]),
        pl.DataFrame([ROW]),
        [ROW],
        next(pd.DataFrame([ROW]).iloc[:, ::-1].itertuples(index=False)),
        pd.DataFrame([ROW]).iloc[:, ::-1].to_records()[0],
        list(ROW.values()),
        np.array(list(ROW.values()), np.float32),
        np.array([list(ROW.values())]),
    ],
)
def test_every_kind_of_row_gives_one_reason(explainer, row):
    assert explainer.reason(row) == explainer.reason(ROW)


@pytest.mark.parametrize("marker", [None, pd.NA, np.float32("nan")])
def test_every_kind_of_marker_is_missing(explainer, marker):
    assert explainer.reason(ROW | {"age": marker}) == explainer.reason(ROW | {"age": np.nan})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"incme": 1, "debt": 1, "age": 1, "owner": 1}, "missing: 'income'.*among 'incme'"),
        (pd.DataFrame([[1] * 5], columns=[*ROW, "age"]), "repeated: 'age'"),
        (pd.Series([1] * 5, index=[*ROW, "age"]), "repeated: 'age'"),
        (pa.table([[1]] * 5, names=[*ROW, "age"]), "repeated: 'age'"),
        ([1, 2, 3], "takes 4 features, but got 3 columns"),
        ([], "takes 4 features, but got 0 columns"),
        (ROW | {"age": "forty"}, "'age', row 0.*'forty' is text.*Convert"),
        ([1, 2, "3", 4], "'age'.*'3' is text"),
        (pl.DataFrame([ROW | {"age": "forty"}]), "'age'.*is text"),
        (ROW | {"age": [40]}, "'age'.*is a list"),
        (ROW | {"age": 4j}, "'age'.*is a complex"),
        (pd.DataFrame([ROW | {"age": pd.Timestamp(0)}]), "'age'.*is a datetime64"),
        (pd.DataFrame([ROW | {"age": pd.Timedelta(1)}]), "'age'.*is a timedelta64"),
        (ROW | {"debt": -np.inf}, "'debt'.*infinite.*Use a finite number"),
        (ROW | {"debt": 1e39}, "'debt'.*too large"),
        (ROW | {"debt": 10**400}, "'debt'.*Use a finite number"),
        (np.array([2**60 + 2**36 + 1, 0, 0, 0]), "'income'.*rounds.*float64"),
        (pd.DataFrame([ROW]).assign(age=pd.array([2**60 + 2**36 + 1])), "'age'.*rounds"),
        (scipy.sparse.csr_matrix(([1, 1], [0, 0], [0, 2]), shape=(1, 4)), "sum_duplicates"),
        (np.zeros((2, 4)), r"one row, but got 2.*reasons\(\)"),
        (np.zeros((1, 1, 4)), "one row"),
        ("50,0.25,40,1", "one row, but got a str"),
        (None, "one row, but got a NoneType"),
    ],
)
def test_bad_rows_are_named(explainer, row, message):
    with pytest.raises(whycert.InputError, match=message):
        explainer.reason(row)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2, 3, 4], "single row in a list"),
        ([[1, 2, 3, 4], [1, 2]], "equally long rows"),
        ([ROW, {"income": 1}], "Rows 0 and 1 differ"),
        ([ROW, ROW, ROW | {"age": "?"}], "'age', row 2"),
        ([ROW, [1, 2, 3, 4]], "Rows 0 and 1 differ"),
        (pd.DataFrame([ROW] * 2).assign(age=pd.array([None, 2**60 + 2**36 + 1])), "row 1.*rounds"),
        ([np.ones((1, 4)), np.ones((1, 3))], "differ in shape"),
        (pl.DataFrame([ROW]).lazy(), "columns of a LazyFrame"),
        (pa.RecordBatch.from_pylist([ROW]), "columns of a RecordBatch"),
        (pd.DataFrame([[1] * 4], columns=pd.MultiIndex.from_arrays([list(ROW)])), "are missing"),
        (np.ma.masked_equal([[1, 2, 3, 4]], 2), "filled"),
    ],
)
def test_bad_tables_are_named(explainer, table, message):
    with pytest.raises(whycert.InputError, match=message):
        explainer.predict(table)


def test_data_is_checked_too(loans):
    model, X = loans
    with pytest.raises(whycert.InputError, match="missing: 'age'"):
        whycert.TreeExplainer(model, data=X.drop(columns="age"))
    with pytest.raises(whycert.InputError, match="data has no rows"):
        whycert.TreeExplainer(model, data=X[:0])


def test_a_model_fitted_on_an_array_takes_its_names_from_the_user():
    X = pd.DataFrame({"noise": [0, 0], "dose": [1, 9]})
    model = DecisionTreeClassifier().fit(X.to_numpy(), [0, 1])
    bare, named = whycert.TreeExplainer(model), whycert.TreeExplainer(model, data=X)
    assert bare.reason([0, 9]).features == bare.reason({"x1": 9, "x0": 0}).features == ("x1",)
    assert bare.reason(X.iloc[1]).features == ("dose",)
    assert named.reason({"dose": 9, "noise": 0}) == named.reason([0, 9])
    assert (named.reason([0, 9]).prediction, named.reason([0, 9]).features) == (1, ("dose",))
    with pytest.raises(whycert.InputError, match="data=frame"):
        bare.reason({"dose": 9, "noise": 0})
    with pytest.raises(whycert.InputError, match="takes 2 features, but got 3"):
        bare.predict(X.assign(label=0))


def test_names_that_could_mislead_an_unnamed_model_are_matched_or_refused():
    X = pd.DataFrame({2023: [0, 0], 2024: [1, 9]})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    by_year = whycert.TreeExplainer(model, data=X)
    with pytest.raises(whycert.InputError, match="by position"):
        by_year.predict(X[[2024, 2023]])
    assert by_year.reason({2024: 9, 2023: 0}).features == ("2024",)
    X.columns = ["x1", "x0"]
    assert whycert.TreeExplainer(model, data=X).predict(X).tolist() == [0, 1]
    with pytest.raises(whycert.InputError, match="could mean the wrong features"):
        whycert.TreeExplainer(model).predict(X)


def test_categories_are_matched_by_label():
    domain = Domain((Categorical("tenure", ("own", "rent"), missing=True),))
    column = pd.Categorical(["rent", None, "own"], categories=["rent", "own"])
    codes = read_rows(as_table(pd.DataFrame({"tenure": column})), domain).values[:, 0]
    assert [domain.features[0].decode(code) for code in codes] == ["rent", None, "own"]
    assert Domain.from_list(domain.to_list()) == domain
    with pytest.raises(whycert.InputError, match="no category 'boat'"):
        read_rows(as_table([["boat"]]), domain)


ODD_CELLS = [
    *(0, 1, 7, -3, True, 0.25, 1.0, 1e39, np.inf, np.nan, None, pd.NA, "a", "7", Decimal(1)),
    *(np.float32(0.1), np.int64(1), np.longdouble(1) + 2**-24 + 2**-60, 2**60 + 2**36 + 1, 10**400),
    *(np.datetime64(1, "ns"), np.timedelta64(1, "ns"), datetime.date(2020, 1, 1), 1j, b"a"),
]
FEATURES = [
    Numeric("x", -3e38, 3e38, missing=True),
    Numeric("x", 0.0, 5.0, missing=False, whole=True),
    Categorical("x", ("a", 1), missing=False, unseen="?"),
    Categorical("x", (0, 1), missing=True, unseen=2),
    Categorical("x", (), missing=True, unseen=0.0),
]


@pytest.mark.parametrize(
    "convert",
    [
        lambda cells: [[cell] for cell in cells],
        lambda cells: np.array(cells)[:, None],
        lambda cells: [{"other": "?", "x": cell} for cell in cells],
        lambda cells: [pd.Series({"x": cell}) for cell in cells],
        lambda cells: pd.DataFrame({"x": np.array(cells)}),
        lambda cells: pd.DataFrame({"other": 0.5, "x": cells}),
        lambda cells: pd.DataFrame({"x": cells}).convert_dtypes(),
        lambda cells: pd.DataFrame({"x": cells}).convert_dtypes(dtype_backend="pyarrow"),
        lambda cells: pd.DataFrame({"x": cells}, dtype="category"),
        lambda cells: pl.DataFrame({"other": "?", "x": cells}),
        lambda cells: pa.table({"x": cells}),
    ],
)
def test_a_few_rows_are_read_cell_by_cell_as_they_would_be_by_column(convert):
    def outcome(table, feature):
        try:
            checked = read_rows(table, Domain((feature,)))
        except whycert.InputError as error:
            return str(error)
        return repr([checked.values.tolist(), *map(checked.unseen, range(table.height))])

    random, tables = np.random.default_rng(0), []
    for cell in ODD_CELLS:
        for others in ([], [None], [1], [ODD_CELLS[random.integers(len(ODD_CELLS))]]):
            with suppress(Exception):  # The library cannot hold these cells together.
                tables.append(as_table(convert([*others, cell])))
    assert len(tables) > 40
    for table, feature in product(tables, FEATURES):
        assert outcome(table, feature) == outcome(replace(table, lines=None), feature)


UNREADABLE = pa.array([b"\xff"]).view(pa.string())


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"y": 3, "other": pl.Series([2**31 - 1], dtype=pl.Date), "x": 2}),
        pa.table({"y": [3], "other": UNREADABLE, "x": [2]}),
        pd.DataFrame({"y": 3, "other": pd.arrays.ArrowExtensionArray(UNREADABLE), "x": 2}),
    ],
    ids=["polars", "arrow", "pandas"],
)
def test_a_column_that_the_model_lacks_is_never_read(table):
    domain = Domain(tuple(Numeric(name, 0.0, 9.0, missing=False) for name in "xy"))
    assert read_rows(as_table(table), domain).values.tolist() == [[2, 3]]
