"""Import times and reasons for models as people deploy them, on the lending data.

Every time is CPU time on one core. The parts are `steps`, `catboost`, `calibrated` and `regressor`.
`blend` adds a table of the other questions for calibrated folds.
PyXAI is timed beside the regressor if `--pyxai` names a Python that has it.
"""

import json
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from advice import MUTABLE
from catboost import CatBoostClassifier
from common import parser, read_set, report
from lightgbm import LGBMClassifier
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import whycert

Line = tuple[object, ...]
_TARGET, _TOLERANCE = "interest_rate", 0.5  # the regressor's, in standard deviations

# It runs in PyXAI's own environment, on the pickled model, rows and tolerance.
_PYXAI = """
import json, pickle, sys, time
with open(sys.argv.pop(), "rb") as file:
    model, rows, tolerance = pickle.load(file)
from pyxai import Explaining, Learning
_, copy = Learning.ModelIO.import_models(model, instances_type="tabular")
names = [f"x{at}" for at in range(rows.shape[1])]
copy.learner_information.feature_names = [*names, "target"]
peer, found = Explaining.initialize(copy, features_type={"numerical": Learning.DEFAULT}), []
for row in rows.astype("float32").astype(str).astype(float):
    start = time.process_time()
    peer.set_instance(row)
    value = peer.predict(row)
    peer.set_interval(value - tolerance, value + tolerance)
    reason = peer.tree_specific_reason(seed=1, n_iterations=ITERATIONS)
    found.append([time.process_time() - start, len(peer.to_features(reason, details=True))])
with open("found.json", "w") as file:  # It prints much else.
    json.dump(found, file)
"""


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result, and its CPU time."""
    start = time.process_time()
    return call(), time.process_time() - start


def explained(name: str, model: Any, train: Any, rows: Any, **options: Any) -> Line:
    """The line of one model: its import, and a reason for each row."""
    explainer, imported = timed(partial(whycert.TreeExplainer, model, data=train))
    explainer.reason(rows[:1], budget=1_000_000, **options)  # loads the compiled search
    calls = (partial(explainer.reason, rows[at : at + 1], **options) for at in range(len(rows)))
    reasons, seconds = zip(*map(timed, calls), strict=True)
    size = np.median([len(reason.features) for reason in reasons])
    minimal = f"{sum(reason.minimal for reason in reasons)} of {len(rows)}"
    return name, f"{imported:.2f}", f"{np.median(seconds):.4f}", size, minimal


def steps(train: pd.DataFrame, y: Any, rows: pd.DataFrame, _: Any) -> Iterator[Line]:
    """LightGBM behind each step, which gets every number that is never negative."""
    numbers = train.select_dtypes("number")
    curved, labels = list(numbers.columns[numbers.min() >= 0]), _labelled(train)
    choices = {
        "no step": "passthrough",
        "log1p": preprocessing.FunctionTransformer(np.log1p),
        "QuantileTransformer": preprocessing.QuantileTransformer(output_distribution="normal"),
        "PowerTransformer": preprocessing.PowerTransformer(),
    }
    for name, step in choices.items():
        parts = (step, curved), (preprocessing.OrdinalEncoder(), labels)
        columns = make_column_transformer(*parts, remainder="passthrough")
        model = make_pipeline(columns, LGBMClassifier(n_jobs=1, verbose=-1)).fit(train, y)
        if name == "no step":
            whycert.TreeExplainer(model, data=train)  # loads what every import shares
        yield explained(f"LightGBM, {name}", model, train, rows)


def catboost(train: pd.DataFrame, y: Any, rows: pd.DataFrame, _: Any) -> Iterator[Line]:
    """CatBoost's defaults: 1,000 trees, with statistics of combinations."""
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = CatBoostClassifier(cat_features=_labelled(train), **quiet).fit(train, y)
    yield explained("CatBoost", model, train, rows)


def calibrated(train: pd.DataFrame, y: Any, rows: pd.DataFrame, _: Any) -> Iterator[Line]:
    """Five calibrated folds of LightGBM's defaults."""
    train, rows = _with_categories(train, rows)
    model = CalibratedClassifierCV(LGBMClassifier(n_jobs=1, verbose=-1)).fit(train, y)
    yield explained("Calibrated LightGBM", model, train, rows)


def blend(train: pd.DataFrame, y: Any, rows: pd.DataFrame) -> Iterator[Line]:
    """Each question's times for five calibrated folds, and for one calibrated model."""
    train, rows = _with_categories(train, rows)
    for name, ensemble in (("Five folds", True), ("One model", False)):
        inner = LGBMClassifier(n_jobs=1, verbose=-1)
        model = CalibratedClassifierCV(inner, ensemble=ensemble).fit(train, y)
        explainer, declined = (
            whycert.TreeExplainer(model, data=train),
            rows[model.predict(rows) == 1],
        )
        advice = partial(explainer.advice, target=0, mutable=MUTABLE["lending"].split())
        by_row = {
            "Counterfactual": (explainer.counterfactual, rows, lambda own: own.status == "optimal"),
            "Advice": (advice, declined, lambda own: own.status in ("optimal", "impossible")),
            "Factors": (explainer.factors, rows, lambda own: own.reversible is not None),
        }
        for question, (ask, asked, is_proved) in by_row.items():
            ask(asked[:1], budget=1_000_000)  # loads the search, and what the rows share
            calls = (partial(ask, asked[at : at + 1]) for at in range(len(asked)))
            found, seconds = zip(*map(timed, calls), strict=True)
            proved = f"{sum(map(is_proved, found))} of {len(found)} proved"
            yield question, name, f"{np.median(seconds):.3f}", f"{max(seconds):.2f}", proved
        for question, ask in (
            ("Influence of the term", partial(explainer.check_influence, "term_months")),
            (
                "Monotone in income",
                partial(explainer.check_monotone, "annual_income", increasing=False),
            ),
        ):
            check, taken = timed(ask)
            outcome = f"{check.status}; worst {check.worst:.3f}, bound {check.bound:.3f}"
            yield question, name, f"{taken:.2f}", "", outcome


def regressor(
    train: pd.DataFrame, _: Any, rows: pd.DataFrame, pyxai: Path | None
) -> Iterator[Line]:
    """XGBoost's defaults, on the complete numeric columns, since PyXAI takes no others."""
    numbers = train.select_dtypes("number").dropna(axis=1)
    target, tolerance = numbers.pop(_TARGET), _TOLERANCE * float(train[_TARGET].std())
    known, asked = numbers.to_numpy(float), rows[numbers.columns].dropna().to_numpy(float)
    model = XGBRegressor(n_jobs=1).fit(known, target)
    yield explained("XGBoost regressor", model, known, asked, tolerance=tolerance)
    for iterations in (50, 1) if pyxai else ():  # its default, and its least
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "case.pkl")).write_bytes(pickle.dumps((model, asked, tolerance)))
            command = [str(pyxai), "-c", _PYXAI.replace("ITERATIONS", str(iterations)), str(path)]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            found = json.loads(Path(folder, "found.json").read_text())
        seconds, size = np.median(found, axis=0)
        yield f"The same, by PyXAI, n_iterations={iterations}", "", f"{seconds:.4f}", size, ""


def _with_categories(train: pd.DataFrame, rows: pd.DataFrame) -> tuple[Any, Any]:
    dtypes = {
        name: pd.CategoricalDtype(sorted({*train[name], *rows[name]})) for name in _labelled(train)
    }
    return train.astype(dtypes), rows.astype(dtypes)


def _labelled(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes(exclude="number"))


PARTS = {part.__name__: part for part in (steps, catboost, calibrated, regressor)}


def main() -> None:
    """Print the table."""
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=20)
    arguments.add_argument(
        "--parts", nargs="+", choices=[*PARTS, "blend"], default=[*PARTS, "blend"]
    )
    arguments.add_argument("--pyxai", type=Path, help="a Python that has PyXAI 2.0.1")
    given = arguments.parse_args()
    table = read_set(given.data / "tabular", "lending")
    y, labels = table.pop("label"), _labelled(table)
    table[labels] = table[labels].fillna("missing").astype(object)
    train, test, y, _ = train_test_split(table, y, test_size=0.2, random_state=0)
    lines = (
        line
        for part in given.parts
        if part in PARTS
        for line in PARTS[part](train, y, test[: given.rows], given.pyxai)
    )
    report(("Model", "Import, s", "Median reason, s", "Median size", "Proved minimal"), lines)
    if "blend" in given.parts:
        header = ("Question", "Model", "Median, s", "Slowest, s", "Result")
        report(header, blend(train, y, test[: given.rows]))


if __name__ == "__main__":
    main()
