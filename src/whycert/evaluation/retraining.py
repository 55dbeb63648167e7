"""Remove and retrain: the test of a ranking in the MUC paper's figure 6."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

from whycert import stored
from whycert.display import counted, html_card, listing, show
from whycert.errors import InputError, require_count
from whycert.evaluation.rankings import rank_features
from whycert.evaluation.tables import Sample

RANDOM = "random"
_TEST_SHARE = 0.2
_DEFAULT_STEPS = 6


@dataclass(frozen=True, repr=False)
class Retraining:
    """Test accuracy after each ranking's top features were removed. Lower is better.

    Attributes
    ----------
    methods
        The rankings' names, with "random" last.
    counts
        How many features were removed at each step.
    accuracies
        By method, step and shuffle.
    """

    methods: tuple[str, ...]
    counts: tuple[int, ...]
    accuracies: tuple[tuple[tuple[float, ...], ...], ...]

    @property
    def shuffles(self) -> int:
        """How many splits of the rows were tried."""
        return len(self.accuracies[0][0])

    @property
    def means(self) -> dict[str, tuple[float, ...]]:
        """For each method, the mean accuracy at each step."""
        means = np.mean(self.accuracies, axis=2).tolist()
        return {method: tuple(own) for method, own in zip(self.methods, means, strict=True)}

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame with a line for each method, count and shuffle."""
        levels: list[Any] = [self.methods, self.counts, range(self.shuffles)]
        index = pd.MultiIndex.from_product(levels, names=["method", "removed", "shuffle"])
        return pd.DataFrame({"accuracy": np.ravel(self.accuracies)}, index).reset_index()

    def to_dict(self) -> dict[str, Any]:
        """The accuracies as strict JSON."""
        return stored.header("retraining") | {
            "methods": list(self.methods),
            "counts": list(self.counts),
            "accuracies": np.array(self.accuracies).tolist(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The accuracies that `to_dict` stored."""
        with stored.opening(saved, "retraining"):
            return cls._of(saved["methods"], saved["counts"], saved["accuracies"])

    @classmethod
    def _of(cls, methods: Sequence[str], counts: Sequence[int], accuracies: Any) -> Self:
        nested = np.array(accuracies, float).reshape(len(methods), len(counts), -1).tolist()
        return cls(tuple(methods), tuple(counts), tuple(tuple(map(tuple, own)) for own in nested))

    def __repr__(self) -> str:
        return f"<Retraining: {counted(len(self.methods), 'method')}, removing {self.counts}>"

    def __str__(self) -> str:
        header, *lines = self._table()
        width = max(len(line[0]) for line in (header, *lines))
        texts = (
            f"  {name:<{width}}" + "".join(f"{cell:>7}" for cell in cells)
            for name, *cells in (header, *lines)
        )
        return "\n".join([self._headline(), *texts])

    def _repr_html_(self) -> str:
        header, *lines = self._table()
        return html_card(self._headline(), header, lines)

    def _headline(self) -> str:
        shuffles = counted(self.shuffles, "shuffle")
        return (
            f"Mean accuracy over {shuffles}, without the top features. Lower is a better ranking."
        )

    def _table(self) -> Iterator[list[str]]:
        yield ["Removed", *map(str, self.counts)]
        for method, means in self.means.items():
            yield [show(method), *(f"{mean:.3f}" for mean in means)]


def remove_and_retrain(
    model: Any,
    X: Any,
    y: Any,
    *,
    rankings: Mapping[str, Sequence[str]] | None = None,
    counts: Sequence[int] | None = None,
    shuffles: int = 30,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Retraining:
    """Set each ranking's top features to their mean, fit the model again, and measure accuracy.

    Every shuffle splits the rows anew into 80% for training and 20% for testing, the same for all
    rankings. A random order, drawn anew for each shuffle, is always added as "random".

    Parameters
    ----------
    model
        A classifier or Pipeline, fitted or not. Only copies are fitted, and those that have no
        `random_state` get `seed`.
    X, y
        The rows and their labels. A column that is not numeric is set to its commonest value.
    rankings
        For each name, features from the most important down. By default, those of `rank_features`
        for a copy of the model on the first shuffle.
    counts
        How many features to remove at each step. By default 0, then up to six steps that leave at
        least one feature.
    shuffles
        How many splits to average over. The paper takes 30.
    seed
        Decides the splits and the random orders.
    n_jobs
        Threads, or -1 for all cores. The result does not depend on it.
    """
    sample, seed = Sample.of(X, y), require_count("seed", seed, least=0)
    shuffles, steps = require_count("shuffles", shuffles, least=1), _steps(counts, sample.names)
    if n_jobs == 0 or not isinstance(n_jobs, int | np.integer | None):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
    if len(sample.labels) < 1 / _TEST_SHARE:
        raise InputError(f"X has only {counted(len(sample.labels), 'row')}. Pass at least 5.")
    model = _seeded(model, seed)
    if rankings is None:
        train, test = _split(sample, seed, 0)
        fitted = clone(model).fit(train.rows, train.labels)
        rankings = rank_features(fitted, test.rows, test.labels, seed=seed, n_jobs=n_jobs)
    if not isinstance(rankings, Mapping):
        raise InputError("rankings must map names to lists of features, such as {'mine': [...]}.")
    orders = [_positions(name, own, sample.names, steps[-1]) for name, own in rankings.items()]

    # Rankings often agree on their top features, and then share a fit.
    trials = []
    for shuffle in range(shuffles):
        drawn = np.random.default_rng([seed, shuffle]).permutation(len(sample.names)).tolist()
        trials += [(shuffle, frozenset(o[:count])) for o in (*orders, drawn) for count in steps]
    distinct = list(dict.fromkeys(trials))
    tasks = (delayed(_accuracy)(model, sample, seed, *trial) for trial in distinct)
    known = dict(zip(distinct, Parallel(n_jobs, prefer="threads")(tasks), strict=True))
    by_shuffle = np.reshape([known[trial] for trial in trials], (shuffles, -1))
    return Retraining._of([*map(str, rankings), RANDOM], steps, by_shuffle.T)


def _accuracy(model: Any, sample: Sample, seed: int, shuffle: int, gone: frozenset[int]) -> float:
    train, test = _split(sample, seed, shuffle)
    typical = {at: train.typical(at) for at in gone}
    fitted = clone(model).fit(train.replacing(typical).rows, train.labels)
    return float(accuracy_score(test.labels, fitted.predict(test.replacing(typical).rows)))


def _split(sample: Sample, seed: int, shuffle: int) -> tuple[Sample, Sample]:
    """Both parts keep the labels' proportions, unless a label is too rare for that."""
    counts = np.unique(sample.labels, return_counts=True)[1]
    train, test = train_test_split(
        np.arange(len(sample.labels)),
        test_size=_TEST_SHARE,
        random_state=int(np.random.SeedSequence([seed, shuffle]).generate_state(1)[0]),
        stratify=sample.labels if counts.min() >= 1 / _TEST_SHARE else None,
    )
    return sample.take(train), sample.take(test)


def _seeded(model: Any, seed: int) -> Any:
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise InputError(
            f"A {type(model).__name__} cannot be copied and fitted again. "
            "Pass a classifier with scikit-learn's interface."
        )
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return clone(model).set_params(**dict.fromkeys(unset, seed))


def _steps(counts: Sequence[int] | None, names: tuple[str, ...]) -> list[int]:
    if counts is None:
        return sorted(
            {
                0,
                *np.geomspace(1, max(1, len(names) - 1), _DEFAULT_STEPS)
                .round()
                .astype(int)
                .tolist(),
            }
        )
    steps = sorted({require_count("Each of counts", count, least=0) for count in np.ravel(counts)})
    if not steps or steps[-1] > len(names):
        raise InputError(f"counts must hold numbers from 0 to {len(names):,}; got {counts!r}.")
    return steps


def _positions(method: str, ranking: Sequence[str], names: tuple[str, ...], most: int) -> list[int]:
    if method == RANDOM:
        raise InputError(f"The name {RANDOM!r} is taken by the random order. Rename that ranking.")
    if isinstance(ranking, Mapping | set | frozenset | str):
        raise InputError(f"The ranking {method!r} must be a list of names, most important first.")
    places, wanted = {name: at for at, name in enumerate(names)}, [str(name) for name in ranking]
    if unknown := [name for name in wanted if name not in places]:
        raise InputError(
            f"The ranking {method!r} names {listing(unknown)}. X has {listing(names)}."
        )
    if len(set(wanted[:most])) < most:
        raise InputError(
            f"The ranking {method!r} must start with {most:,} different features. "
            "Lengthen it, or lower counts."
        )
    return [places[name] for name in wanted]
