"""How well advice lasts: the first plans for declined rows, put to refits that it never saw.

Each refit has another seed and a random 90% of the training rows. Times are CPU seconds.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, read_set, report
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whycert

APPROVED, REFITS = 0, 5
SETTINGS = "no margin or trend", "defaults", "also", "any rise", "ceiling"
MUTABLE = {
    "lending": "loan_amount term_months annual_income debt_to_income revolving_balance "
    "revolving_utilization inquiries_6m open_accounts",
    "credit": "repay_status_sep repay_status_aug bill_amount_sep bill_amount_aug "
    "paid_amount_sep paid_amount_aug credit_limit",
    "german": "duration_months credit_amount installment_rate checking_account savings "
    "other_debtors other_installment_plans existing_credits",
    "adult": "education_num hours_per_week capital_gain occupation workclass",
}


class Case:
    """A model fitted on 80% of a set, its refits, and the first other rows that it declines."""

    def __init__(self, data: Path, name: str, kind: str, trees: int, rows: int) -> None:
        X = read_set(data / "tabular", name)
        y = X.pop("label")
        y = 1 - y if name == "adult" else y  # Its label 1, a high income, is the wanted one.
        self.train, test, self.labels, _ = train_test_split(X, y, test_size=0.2, random_state=0)
        self.kind, self.trees, self.mutable = kind, trees, MUTABLE[name].split()
        self.model = self.fit(0)
        self.rows = test[self.model.predict(test) != APPROVED][:rows]
        self.explainer = whycert.TreeExplainer(self.model, data=self.train)

    def fit(self, seed: int) -> Any:
        """The model itself for the seed 0, and else a refit."""
        if self.kind == "LightGBM":
            model = LGBMClassifier(
                n_estimators=self.trees,
                learning_rate=10 / self.trees,
                random_state=seed,
                n_jobs=1,
                verbose=-1,
            )
        else:
            model = RandomForestClassifier(
                self.trees, min_samples_leaf=5, max_depth=10, random_state=seed
            )
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        words = make_column_selector(dtype_exclude="number")
        columns = make_column_transformer((encoder, words), remainder="passthrough")
        rows = self.train.sample(frac=0.9, random_state=seed) if seed else self.train
        return make_pipeline(columns, model).fit(rows, self.labels[rows.index])

    def letters(self, **options: Any) -> tuple[list[whycert.Advice], list[float]]:
        """Each row's advice, and the time of each call after a first one that sets up."""
        options["mutable"] = self.mutable
        self.explainer.advice(self.rows[:1], APPROVED, **options)
        letters, seconds = [], []
        for at in range(len(self.rows)):
            start = time.process_time()
            letters.append(self.explainer.advice(self.rows.iloc[[at]], APPROVED, **options))
            seconds.append(time.process_time() - start)
        return letters, seconds

    def effect(self, name: str, old: float, new: float) -> float:
        """By the real model: the mean change in probability when a number goes from old to new."""
        before, after = (
            self.model.predict_proba(self.train[:1000].assign(**{name: value}))[:, APPROVED].mean()
            for value in (old, new)
        )
        return after - before

    def trends(self) -> dict[str, float]:
        """Each number's effect from its 10th percentile to its 90th."""
        numbers = self.train[self.mutable].select_dtypes("number")
        return {name: self.effect(name, *numbers[name].quantile([0.1, 0.9])) for name in numbers}


def lines(name: str, case: Case, settings: list[str], show: int) -> Iterator[list[str]]:
    """A line of the table for each setting."""
    fresh, trends = [case.fit(1 + seed) for seed in range(REFITS)], case.trends()
    unlimited = dict.fromkeys(trends, 1e12)
    for setting in settings:
        options: dict[str, Any] = {}
        if setting == "no margin or trend":
            options = {"margin": 0, "either_way": True, "plans": 1, "up_to": unlimited}
        elif setting == "any rise":
            options = {"plans": 1, "up_to": unlimited}
        elif setting == "ceiling":  # It sees the refits that judge it.
            options = {"also": fresh, "margin": 0, "plans": 1, "up_to": unlimited}
        elif setting == "also":
            options = {"also": [case.fit(101 + seed) for seed in range(REFITS)], "plans": 1}
        letters, seconds = case.letters(**options)
        print(*letters[: show * (setting == "defaults")], sep="\n\n", end="\n" * bool(show))
        plans = [letter.plans[0] for letter in letters if letter.plans]
        rows = pd.DataFrame([plan.row for plan in plans]).astype(case.train.dtypes, errors="ignore")
        if (case.model.predict(rows) != APPROVED).any():
            raise SystemExit("The model refutes a plan.")
        survived = np.array([model.predict(rows) == APPROVED for model in fresh])
        is_wide = np.array([not letter.narrow for letter in letters if letter.plans])
        lasting = survived.all(axis=0)
        opposed = [
            [
                (n, *own)
                for n, own in plan.changes.items()
                if n in trends and np.diff(own) * trends[n] < 0
            ]
            for plan in plans
        ]
        harmful = sum(any(case.effect(*step) < 0 for step in steps) for steps in opposed)
        perverse = f"{sum(map(bool, opposed))} ({harmful})" if any(opposed) else "0"
        yield [
            *(name, case.kind, setting, f"{len(plans)} of {len(letters)}"),
            *(f"{sum(letter.status == 'impossible' for letter in letters)}", f"{(~is_wide).sum()}"),
            *(f"{survived.mean():.0%}", f"{lasting.mean():.0%}"),
            *(f"{lasting[is_wide].sum()} of {is_wide.sum()}", perverse),
            f"{np.median([plan.distance for plan in plans]):.2f}",
            f"{np.median([len(plan.steps) for plan in plans]):g}",
            f"{np.median(seconds):.3f}",
        ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=40, help="declined rows for each case")
    arguments.add_argument("--trees", type=int, default=100)
    arguments.add_argument("--sets", nargs="+", default=list(MUTABLE))
    arguments.add_argument("--models", nargs="+", default=["LightGBM", "forest"])
    arguments.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS[:3])
    arguments.add_argument("--show", type=int, default=0, help="letters to print for each case")
    given = arguments.parse_args()
    header = [
        "Set",
        "Model",
        "Options",
        "With a plan",
        "Impossible",
        "Narrow",
        "Survive a refit",
        "Survive all five",
        "Not narrow: all five",
    ]
    header += ["Against the trend", "Median distance", "Median steps", "Median s"]
    cases = (
        (n, Case(given.data, n, kind, given.trees, given.rows))
        for n in given.sets
        for kind in given.models
    )
    report(
        header,
        (line for name, case in cases for line in lines(name, case, given.settings, given.show)),
    )
