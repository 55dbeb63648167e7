"""Factors beside SHAP, short rules beside Anchors, and importance by remove and retrain.

It needs the packages shap and lime, and `pip install --no-deps anchor-exp`.
"""

import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import shap
from anchor.anchor_tabular import AnchorTabularExplainer
from common import parser, read_set, report
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import whycert
from whycert.evaluation import remove_and_retrain

SETS = ("lending", "credit", "german", "adult")
MODELS = {
    "XGBoost": partial(XGBClassifier, n_estimators=100, max_depth=4, learning_rate=0.1),
    "default XGBoost": XGBClassifier,
    "LightGBM": partial(LGBMClassifier, n_estimators=300, verbose=-1),
    "grown forest": partial(RandomForestClassifier, n_estimators=10),
}
REFERENCES, TABLE_ROWS, SHAP_ROWS = 1000, 1000, 8
ANCHOR_ROWS, RULE_ROWS, ANCHOR_SECONDS = 6, 50, 6  # for each label; the limit is for each row


@dataclass(frozen=True)
class Split:
    """A set as float32 values, which all three tools take: words as codes, and no missing cells."""

    train: np.ndarray
    test: np.ndarray
    labels: np.ndarray
    categories: dict[int, list[str]]


@cache
def split_of(data: Path, name: str) -> Split:
    """80% of a set for training."""
    X = read_set(data / "tabular", name)
    y, categories = X.pop("label").to_numpy(), {}
    for column in X.select_dtypes(exclude="number"):
        X[column], words = X[column].fillna("unknown").factorize(sort=True)
        categories[X.columns.get_loc(column)] = list(words)
    values = X.fillna(X.median()).to_numpy(np.float32).astype(float, order="C")
    train, test, labels, _ = train_test_split(values, y, test_size=0.2, random_state=0)
    return Split(train, test, labels, categories)


@cache
def fitted(data: Path, name: str, kind: str) -> tuple[Any, whycert.TreeExplainer]:
    """A model, and its explainer."""
    split = split_of(data, name)
    model = MODELS[kind](n_jobs=1, random_state=0).fit(split.train, split.labels)
    return model, whycert.TreeExplainer(model, data=split.train, categorical=list(split.categories))


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result, and its CPU seconds."""
    start = time.process_time()
    return call(), time.process_time() - start


def time_table(
    explainer: whycert.TreeExplainer, rows: np.ndarray, references: np.ndarray
) -> tuple[Any, float, float]:
    """A table of factors, the seconds of a first call with a row of each label, and the table's."""
    firsts = np.unique(explainer.predict(rows), return_index=True)[1]
    _, set_up = timed(lambda: explainer.factors_table(rows[firsts], against=references))
    table, seconds = timed(lambda: explainer.factors_table(rows, against=references))
    return table, set_up, seconds


def beside_shap(data: Path, names: list[str], ratios: list[float]) -> Iterator[list[object]]:
    """A line for each set and model."""
    for name, kind in ((name, kind) for name in names for kind in MODELS):
        split, (model, explainer) = split_of(data, name), fitted(data, name, kind)
        rows, references = split.test[:TABLE_ROWS], split.train[:REFERENCES]
        explainer.factors_table(rows[:50], top=1, against=references[:50])  # loads the kernels
        table, set_up, seconds = time_table(explainer, rows, references)
        _, single = timed(partial(explainer.factors, rows[0], against=references))

        masker = shap.maskers.Independent(references, max_samples=len(references))
        peer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
        values, theirs = timed(partial(peer.shap_values, rows[:SHAP_ROWS], check_additivity=False))
        signed = [np.array(own.shapley_values) * (2 * own.prediction - 1) for own in table]
        error = np.abs((values if values.ndim == 2 else values[..., 1]) - signed[:SHAP_ROWS]).max()
        ours = (set_up + seconds) / len(rows)
        ratios.append(theirs / SHAP_ROWS / ours)
        times = (f"{1000 * each:.3g}" for each in (theirs / SHAP_ROWS, ours, single))
        shares = (np.mean([getattr(own, share) for own in table]) for share in ("alone", "without"))
        yield [
            name,
            kind,
            *times,
            f"{ratios[-1]:.0f}",
            f"{error:.0e}",
            *map("{:.2f}".format, shares),
        ]


def growth(data: Path, name: str) -> Iterator[list[object]]:
    """For each model, the cost of ten times the reference rows."""
    split = split_of(data, name)
    count, rows = min(REFERENCES, len(split.train) // 10), split.test[:TABLE_ROWS]
    for kind in ("XGBoost", "LightGBM", "grown forest"):
        explainer = fitted(data, name, kind)[1]
        few, many = (time_table(explainer, rows, split.train[-n:]) for n in (count, 10 * count))
        set_ups = (f"{own[1]:.2f}" for own in (few, many))
        each = (f"{1000 * own[2] / len(rows):.2f}" for own in (few, many))
        yield [name, kind, f"{count:,}", " to ".join(set_ups), " to ".join(each)]


class Anchors(AnchorTabularExplainer):
    """The peer, with its last rule kept in a form that can be applied."""

    def add_names_to_exp(self, row: Any, found: dict[str, Any], mapping: Any) -> None:
        """Keep the conditions, which the peer turns into text."""
        self.conditions = [mapping[at] for at in found["feature"]]
        super().add_names_to_exp(row, found, mapping)

    def covers(self, rows: np.ndarray) -> np.ndarray:
        """Which rows meet the last rule."""
        bins, met = self.disc.discretize(rows), np.ones(len(rows), bool)
        tests = {"eq": np.equal, "leq": np.less_equal, "geq": np.greater}
        for feature, test, value in self.conditions:
            met &= tests[test](bins[:, feature], value)
        return met

    def finishes(self, row: np.ndarray, model: Any) -> bool:
        """Look for a rule, within the limit."""

        def stop(*_: object) -> None:
            raise TimeoutError

        signal.signal(signal.SIGPROF, stop)
        signal.setitimer(signal.ITIMER_PROF, ANCHOR_SECONDS, 0.1)
        try:
            np.random.seed(0)  # noqa: NPY002  The peer draws from the global generator.
            self.explain_instance(row, model.predict, threshold=0.95)
        except TimeoutError:
            return False
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return True


def beside_anchors(
    data: Path, names: list[str], ratios: dict[str, list[float]]
) -> Iterator[list[object]]:
    """A line for each set and label. Every rule is judged on the test rows, less its own."""
    for name in names:
        split, (model, explainer) = split_of(data, name), fitted(data, name, "XGBoost")
        test, predicted = split.test, model.predict(split.test)
        peer = Anchors(["0", "1"], list(explainer.domain.names), split.train, split.categories)
        explainer.short_rules(test[-2:])  # Neither tool's set-up counts.
        for label in (0, 1):
            places, right = np.flatnonzero(predicted == label)[:RULE_ROWS], predicted == label
            rules, seconds = zip(
                *(timed(partial(explainer.short_rule, test[at])) for at in places), strict=True
            )
            ours = np.array([rule.covers(test) for rule in rules])
            ours[np.arange(len(places)), places] = False
            theirs, sizes, finished, their_seconds = [], [], [], 0.0
            for line, at in enumerate(places[:ANCHOR_ROWS]):
                done, spent = timed(partial(peer.finishes, test[at], model))
                their_seconds += spent
                if done:
                    theirs.append(peer.covers(test) & (np.arange(len(test)) != at))
                    sizes.append(len({feature for feature, _, _ in peer.conditions}))
                    finished.append(line)
            met, our_seconds = np.array(theirs), sum(seconds[:ANCHOR_ROWS])
            our_size = np.mean([len(rules[line].features) for line in finished])
            ratios["coverage"].append(ours[finished].sum() / max(1, met.sum()))
            ratios["speed"].append(their_seconds / our_seconds)
            yield [
                f"{name}, {label}",
                f"{our_size:.1f} / {np.mean(sizes):.1f}",
                f"{ours[finished].mean():.1%} / {met.mean():.1%}",
                " / ".join(f"{1000 * s / ANCHOR_ROWS:,.0f}" for s in (our_seconds, their_seconds)),
                f"{len(finished)} of {ANCHOR_ROWS}",
                f"{(met & right).sum() / max(1, met.sum()):.1%}",
                f"{(ours & right).sum() / ours.sum():.1%}",
                f"{sum(rule.reached for rule in rules)} of {len(rules)}",
            ]


def retrained(data: Path, names: list[str]) -> Iterator[list[object]]:
    """For each set, the accuracy after each ranking's top features are removed."""
    for name in names:
        split, (model, explainer) = split_of(data, name), fitted(data, name, "XGBoost")
        found = {m: explainer.importance(split.test[:100], method=m) for m in ("share", "factors")}
        result = remove_and_retrain(
            model,
            split.train[:3000],
            split.labels[:3000],
            rankings={method: importance.ranking for method, importance in found.items()},
            counts=[0, 2, 4, 8],
            shuffles=5,
        )
        tops = (sorted(importance.values, reverse=True) for importance in found.values())
        yield [
            name,
            f"{result.means['random'][0]:.3f}",
            *(f"{np.mean(accuracies[1:]):.3f}" for accuracies in result.means.values()),
            " / ".join(f"{top[0] / top[4]:.2f}" for top in tops),
        ]


def main() -> None:
    """Print each table."""
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parts = ["factors", "growth", "rules", "importance"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    data, names = options.data, options.sets
    if "factors" in options.parts:
        speeds: list[float] = []
        header = ["Set", "Model", "SHAP, ms a row", "Table, ms a row", "One row, ms", "Ratio"]
        report([*header, "Difference", "Alone", "Without"], beside_shap(data, names, speeds))
        print(f"\nSpeed: {geometric_mean(speeds):.0f} times, and {min(speeds):.0f} at the least\n")
    if "growth" in options.parts:
        lines = growth(data, "credit")
        report(["Set", "Model", "Reference rows", "Set-up, s", "Each row, ms"], lines)
    if "rules" in options.parts:
        ratios: dict[str, list[float]] = {"coverage": [], "speed": []}
        header = ["Set, label", "Features", "Coverage", "ms", "Anchors finished", "Its precision"]
        report([*header, "Our precision", "Reached"], beside_anchors(data, names, ratios))
        for what, own in ratios.items():
            print(f"\n{what}: {geometric_mean(own):.1f} times, and {min(own):.1f} at the least\n")
    if "importance" in options.parts:
        header = ["Set", "None removed", "Share", "Factors", "Random", "First over fifth"]
        report(header, retrained(data, names))
    print(f"\n{time.process_time() / 60:.1f} minutes of CPU")


if __name__ == "__main__":
    main()
