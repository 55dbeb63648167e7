"""A twin of the limits between features and models: every row of a small world, judged by pandas.

Real models label all the rows once. Nothing here shares code with the searches.
"""

from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import whycert

AXES = {"a": range(8), "b": range(1, 8), "c": range(6), "kind": ["x", "y", "z"]}
FORMULAS = {"ratio": "a / b", "mix": "log1p(ratio) - 0.1 * c"}
LINEAR = ["a + b <= 8", "0.1 * a + 0.2 * c >= 0.3 * b", "a - c == 1", "2 <= b + c - a <= 6"]
IMPLICATIONS = [
    ({"kind": ["x", "z"]}, {"a": (2, 5)}),
    ({"a": (4, None), "c": (None, 3)}, {"kind": "y", "b": (3, None)}),
]


def fitted(seed, X, y):
    """A forest of whole votes, one of shares, or a booster in float64 or float32."""
    model = [
        RandomForestClassifier(4, random_state=seed),
        LGBMClassifier(n_estimators=6, num_leaves=6, min_child_samples=5, n_jobs=1, verbose=-1),
        RandomForestClassifier(5, max_depth=4, random_state=seed),
        XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1),
    ][seed % 4]
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    return make_pipeline(columns, model).fit(X, y)


class World:
    def __init__(self, seed, derived):
        rows = pd.MultiIndex.from_product(AXES.values()).to_frame(index=False, name=list(AXES))
        if derived:
            rows["ratio"] = rows.a / rows.b
            rows["mix"] = np.log1p(rows.ratio) - 0.1 * rows.c
        random, self.rows = np.random.default_rng(seed), rows
        score = 2 * np.log1p(rows.a / rows.b) + 0.3 * rows.c + (rows.kind == "y")
        y = pd.qcut(score + random.normal(0, 0.6, len(rows)), 2 + (seed % 3 == 2), labels=False)
        samples = [rows.sample(300, random_state=seed + at).index for at in range(3)]
        self.data = rows.loc[samples[0]]
        self.model, *self.others = (
            fitted(seed + at, rows.loc[own], y[own]) for at, own in enumerate(samples)
        )
        self.labels = self.model.predict(rows)
        self.agreed = np.all([each.predict(rows) == self.labels for each in self.others], axis=0)
        numbers = ["c", "a", "ratio" if derived else "b"]
        self.detector = IsolationForest(n_estimators=6, contamination=0.3, random_state=seed)
        self.is_inlier = self.detector.fit(self.data[numbers]).predict(rows[numbers]) == 1
        self.explainer = whycert.TreeExplainer(
            self.model, data=self.data, **{"derived": FORMULAS} if derived else {}
        )
        self.leads = self._leads()

    def _leads(self):
        """How far each row's raw score is past the cut-off, or the next label's."""
        model, table = self.model[-1], self.model[0].transform(self.rows)
        if isinstance(model, RandomForestClassifier):
            raw = np.sort(model.predict_proba(table), axis=1)
            return raw[:, -1] - (0.5 if raw.shape[1] == 2 else raw[:, -2])
        option = "raw_score" if isinstance(model, LGBMClassifier) else "output_margin"
        raw = model.predict(table, **{option: True})
        return abs(raw) if raw.ndim == 1 else np.diff(np.sort(raw, axis=1))[:, -1]

    def random_options(self, random):
        offered = {
            "also": self.others,
            "plausible": self.detector,
            "linear": [str(random.choice(LINEAR))],
            "implies": [IMPLICATIONS[random.integers(2)]],
            "up_to": {"a": int(random.integers(1, 4)), "b": "50%"},
            "margin": float(random.choice([0.0317, 0.2113])),
            "max_changes": int(random.integers(1, 4)),
            "increase_only": ["b"],
        }
        options = {key: own for key, own in offered.items() if random.random() < 0.3}
        options["immutable"] = [name for name in AXES if random.random() < 0.2]
        options["scale"] = random.choice(["range", "spread", "iqr", "mad", None])
        return options | {"norm": str(random.choice(["l1", "l1", "l2", "linf", "l0"]))}

    def solutions(self, at, target, options):
        """Which rows answer a question about the row at a position."""
        rows, row = self.rows, self.rows.iloc[at]
        moved = rows[list(AXES)] != row[list(AXES)]
        fits = self.labels != self.labels[at] if target is None else self.labels == target
        fits &= ~moved[options.get("immutable", [])].any(axis=1).to_numpy()
        fits &= moved.sum(axis=1).to_numpy() <= options.get("max_changes", 4)
        fits &= self.leads >= options.get("margin", 0)
        fits &= self.agreed if "also" in options else True
        fits &= self.is_inlier if "plausible" in options else True
        for name in options.get("increase_only", ()):
            fits &= (rows[name] >= row[name]).to_numpy()
        for name, most in options.get("up_to", {}).items():
            most = row[name] * float(most[:-1]) / 100 if isinstance(most, str) else most
            fits &= ((rows[name] - row[name]).abs() <= most).to_numpy()
        for text in options.get("linear", ()):
            fits &= rows.eval(text.replace("0.", "")).to_numpy()  # in whole numbers, so exactly
        for premise, conclusion in options.get("implies", ()):
            fits &= ~self._meets(premise) | self._meets(conclusion)
        return fits

    def _meets(self, conditions):
        met = np.ones(len(self.rows), bool)
        for name, own in conditions.items():
            column = self.rows[name]
            inside = (
                column.isin(list(own))
                if name == "kind"
                else column.between(own[0] or 0, own[1] or 9)
            )
            met &= inside.to_numpy()
        return met

    def distances(self, at, options):
        sizes = [(self.rows.kind != self.rows.kind[at]) * 1.0]
        for name in "abc":
            cells = np.sort(self.data[name].to_numpy())
            low, q1, q3, high = (cells[round(q * (len(cells) - 1))] for q in (0.1, 0.25, 0.75, 0.9))
            scales = {"range": np.ptp(cells), "spread": high - low, "iqr": q3 - q1, None: 1}
            scales["mad"] = np.median(abs(cells - np.median(cells)))
            sizes.append((self.rows[name] - self.rows[name][at]).abs() / scales[options["scale"]])
        order = {"l0": 0, "l1": 1, "l2": 2, "linf": np.inf}[options["norm"]]
        return np.linalg.norm(np.array(sizes), order, axis=0)

    def position(self, row):
        """Where a result's row stands among all rows, whose derived columns it must have."""
        (at,) = np.flatnonzero((self.rows[list(AXES)] == pd.Series(row)[list(AXES)]).all(axis=1))
        for name in FORMULAS.keys() & row.keys():
            assert abs(row[name] - self.rows[name][at]) < 1e-12
        return at


world = cache(World)
