"""Global importance: two Shapley values over the rows' reasons, both in closed form."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np

from whycert import stored
from whycert.display import counted, html_card, json_value, listing, native, show
from whycert.errors import InputError
from whycert.trees.results.reasons import Reason

if TYPE_CHECKING:
    import pandas as pd

Method = Literal["share", "m-shapley"]

_FEATURES_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Importance:
    """How much each feature figures in the reasons of many rows.

    Attributes
    ----------
    method
        "share" or "m-shapley".
    target
        The label of interest, or None for all rows.
    features, values
        The names in the model's order, and their scores.
    label_values
        Without a target: each label that was predicted, with the scores of its own rows.
    n_rows
        How many reasons count.
    n_unproved
        How many of them were not proved minimal. These may credit features that are not needed.
    model_fingerprint
        A digest of the model's trees, arithmetic and labels.
    """

    method: Method
    target: Any
    features: tuple[str, ...]
    values: tuple[float, ...]
    label_values: tuple[tuple[Any, tuple[float, ...]], ...]
    n_rows: int
    n_unproved: int
    model_fingerprint: str

    @property
    def scores(self) -> dict[str, float]:
        """Each feature's score, in the model's order."""
        return dict(zip(self.features, self.values, strict=True))

    @property
    def by_label(self) -> dict[Any, dict[str, float]]:
        """Without a target: the `scores` that each predicted label would get as the target."""
        return {
            label: dict(zip(self.features, own, strict=True)) for label, own in self.label_values
        }

    @property
    def ranking(self) -> tuple[str, ...]:
        """The features from the highest score down. Ties go by the model's order."""
        scores = self.scores
        return tuple(sorted(scores, key=lambda name: -scores[name]))

    @property
    def title(self) -> str:
        """What was measured, on one line."""
        if self.method == "m-shapley":
            return f"M-Shapley for {show(self.target)}, summed over {counted(self.n_rows, 'row')}"
        ending = "" if self.target is None else f" predicted {show(self.target)}"
        return f"Share of the reasons of {counted(self.n_rows, 'row')}{ending}"

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame by feature, highest first, with `score` and a column for each label."""
        import pandas as pd

        columns = {f"predicted {label}": own for label, own in self.label_values}
        index = pd.Index(self.features, name="feature")
        return pd.DataFrame({"score": self.values} | columns, index=index).loc[list(self.ranking)]

    def to_dict(self) -> dict[str, Any]:
        """The scores as strict JSON."""
        return stored.header("importance") | {
            "method": self.method,
            "target": json_value(self.target),
            "features": list(self.features),
            "scores": list(self.values),
            "by_label": [[json_value(label), list(own)] for label, own in self.label_values],
            "n_rows": self.n_rows,
            "n_unproved": self.n_unproved,
            "model_fingerprint": self.model_fingerprint,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The scores that `to_dict` stored."""
        with stored.opening(saved, "importance"):
            scores = dict(zip(saved["features"], map(float, saved["scores"]), strict=True))
            return cls(
                method=saved["method"],
                target=saved["target"],
                features=tuple(scores),
                values=tuple(scores.values()),
                label_values=tuple((label, tuple(own)) for label, own in saved["by_label"]),
                n_rows=saved["n_rows"],
                n_unproved=saved["n_unproved"],
                model_fingerprint=saved["model_fingerprint"],
            )

    def __repr__(self) -> str:
        return f"<Importance: {self.title}>"

    def __str__(self) -> str:
        lines = self._lines()
        names, numbers = (max(map(len, column)) for column in zip(*lines, strict=True))
        table = (f"  {name:<{names}}  {score:>{numbers}}" for name, score in lines)
        return "\n".join([f"{self.title}:", *table, *self._notes()])

    def _repr_html_(self) -> str:
        return html_card(self.title, ("Feature", "Score"), self._lines(), self._notes())

    def _lines(self) -> list[tuple[str, str]]:
        scores = self.scores
        return [(show(name), f"{scores[name]:.3f}") for name in self.ranking[:_FEATURES_SHOWN]]

    def _notes(self) -> list[str]:
        notes = []
        if (hidden := len(self.features) - _FEATURES_SHOWN) > 0:
            notes.append(f"Not shown: {counted(hidden, 'other feature')}.")
        if self.method == "m-shapley":
            notes.append("These score absence from reasons, so an unused feature can come first.")
        if self.n_unproved:
            return [*notes, f"Not proved minimal: {counted(self.n_unproved, 'reason')}."]
        return [*notes, "Every reason was proved minimal."]


@dataclass
class _Tally:
    """Whole counts by size of reason, so that zeros are exact and row order cannot matter."""

    rows: Counter[int] = field(default_factory=Counter)
    uses: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unproved: int = 0


def target_position(labels: Sequence[Any], method: Method, target: Any) -> int | None:
    """Check a user's method and target, and return where the target stands among the labels."""
    if method not in get_args(Method):
        raise InputError(f"Unknown method {method!r}. Use 'share' or 'm-shapley'.")
    if target is None and method == "m-shapley":
        raise InputError(f"M-Shapley is for one label. Set target to one of {listing(labels)}.")
    several = isinstance(target, Iterable) and not isinstance(target, str | bytes)
    if target is not None and (several or target not in labels):
        raise InputError(
            f"target must be one of the model's labels, {listing(labels)}; got {native(target)!r}."
        )
    return None if target is None else labels.index(target)


def weigh(
    reasons: Iterable[Reason], labels: Sequence[Any], method: Method, target: int | None
) -> Importance:
    """The importance of one model's reasons. `target` is a position in its `labels`."""
    places = {json_value(label): at for at, label in enumerate(labels)}  # as stored reasons have it
    tallies: defaultdict[int, _Tally] = defaultdict(_Tally)
    first = None
    for reason in reasons:
        first = first or reason
        tally, size = tallies[places[json_value(reason.prediction)]], len(reason.features)
        tally.rows[size] += 1
        tally.uses[size].update(reason.features)
        tally.unproved += not reason.minimal
    if method == "share" and target is not None and target not in tallies:
        raise InputError(
            f"No row is predicted {labels[target]!r}, so that label has no shares. "
            "Pass rows that get it, or leave target out."
        )
    if first is None:
        raise InputError("There are no rows to take importance over. Pass at least one.")

    names = first.domain.names
    used = {name for tally in tallies.values() for uses in tally.uses.values() for name in uses}
    if unknown := sorted(used - set(names)):
        raise InputError(
            f"The reasons name their features differently, such as {listing(unknown)}. "
            "Find them all from tables with the same column names."
        )
    counting = (
        [tallies[target]] if method == "share" and target is not None else [*tallies.values()]
    )
    by_label = [] if target is not None else sorted(tallies.items())
    return Importance(
        method=method,
        target=None if target is None else labels[target],
        features=names,
        values=_share(counting, names) if method == "share" else _m_shapley(tallies, target, names),
        label_values=tuple((labels[at], _share([tally], names)) for at, tally in by_label),
        n_rows=sum(tally.rows.total() for tally in counting),
        n_unproved=sum(tally.unproved for tally in counting),
        model_fingerprint=first.model_fingerprint,
    )


def _share(tallies: list[_Tally], names: tuple[str, ...]) -> tuple[float, ...]:
    """In the game "S holds the reason", its members split 1 evenly, and the others get nothing."""
    rows, uses = _counts([(tally, 1) for tally in tallies], names)
    shares = sum((uses[size] / size for size in sorted(uses) if size), np.zeros(len(names)))
    return tuple((shares / rows.total()).tolist())


def _m_shapley(
    tallies: Mapping[int, _Tally], target: int | None, names: tuple[str, ...]
) -> tuple[float, ...]:
    """Formulas 9 and 10. In the game "S is within the reason", the first outsider ends a gain."""
    rows, uses = _counts(
        [(tally, 1 if at == target else -1) for at, tally in tallies.items()], names
    )
    width = len(names)
    terms = ((uses[size] - rows[size]) / (width - size) for size in sorted(uses) if size < width)
    return tuple(sum(terms, np.zeros(width)).tolist())


def _counts(
    signed: list[tuple[_Tally, int]], names: tuple[str, ...]
) -> tuple[Counter[int], dict[int, Any]]:
    """By size of reason, the signed count of rows, and of each feature's uses."""
    places = {name: at for at, name in enumerate(names)}
    rows: Counter[int] = Counter()
    uses: defaultdict[int, Any] = defaultdict(lambda: np.zeros(len(names), np.int64))
    for tally, sign in signed:
        for size, own in tally.uses.items():
            rows[size] += sign * tally.rows[size]
            uses[size][[places[name] for name in own]] += sign * np.fromiter(own.values(), np.int64)
    return rows, uses
