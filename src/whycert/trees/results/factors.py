"""Principal factors, as frozen values."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from whycert import stored
from whycert.display import counted, json_value, percent, show
from whycert.features.domain import with_nan
from whycert.trees.results.base import Changes, HtmlTable, RowResult, stored_changes
from whycert.trees.results.reasons import in_words
from whycert.trees.results.tables import ResultTable

ReferenceKind = Literal["other", "all", "borderline", "table"]

_COLUMNS_SHOWN = 3  # of a code
_LITTLE = 0.5  # of the reference rows with another label: the least that a good list turns alone
_KINDS = {
    "other": "{} with another label",
    "all": "all {} of data",
    "borderline": "{} that narrowly get another label",
    "table": "the {} given",
}


@dataclass(frozen=True)
class Reference:
    """The rows that a row was compared with.

    Attributes
    ----------
    kind
        "other", "all", "borderline" or "table".
    rows
        How many there are. The scores are against all of them.
    score
        Their mean raw score.
    counted, seed
        How many of them the shares were counted on, and what drew those.
    alike
        How many of the counted rows have the row's own label.
    """

    kind: ReferenceKind
    rows: int
    score: float
    counted: int
    seed: int
    alike: int

    @property
    def sample(self) -> NDArray[np.intp]:
        """The positions, among the reference rows, of those that the shares were counted on."""
        return draw_sample(self.rows, self.counted, self.seed)

    def __str__(self) -> str:
        return _KINDS[self.kind].format(counted(self.rows, "row"))


def draw_sample(rows: int, count: int, seed: int) -> NDArray[np.intp]:
    """Up to `count` positions, in order, from a generator whose stream NumPy never changes."""
    return np.sort(np.random.RandomState(seed).permutation(rows)[:count])


@dataclass(frozen=True, kw_only=True)
class Factors(RowResult):
    """What pushed a row towards its label, compared with some reference rows.

    The scores are exact. `alone` and `without` are counted on data. `reversible` is proved.
    For a blend of several models, the scores are those of a weighted mean of their raw scores. All
    else is about the blend itself.

    Attributes
    ----------
    principal
        Up to `top` names with a positive score, greatest first.
    alone
        The share of the reference rows that get the row's label when given its principal values.
    without
        The share of the reference rows whose values there would take that label from the row.
    reversible
        Whether changing only these factors can change the label. None if the budget ran out.
    score, score_label
        The row's raw score, and the label that this is the raw score of.
    reference
        The rows that it was compared with.
    names, shapley_values
        The `scores`, in the model's order.
    codes
        Each code, with its features.
    top
        The most principal factors that were asked for.
    flip, witness_prediction
        The `witness` in short, with None for missing, and the label that it gets.
    outside_data
        The features to which the witness gives a value that the data never has.
    member_weights
        For a blend: each member's weight in that mean.
    before_link
        Whether the model is a regressor with a link, so that the scores are not in its units.
    """

    principal: tuple[str, ...]
    alone: float
    without: float
    reversible: bool | None
    score: float = field(repr=False)
    score_label: Any = field(repr=False)
    reference: Reference = field(repr=False)
    names: tuple[str, ...] = field(repr=False)
    shapley_values: tuple[float, ...] = field(repr=False)
    codes: tuple[tuple[str, tuple[str, ...]], ...] = field(repr=False)
    top: int = field(repr=False)
    flip: Changes = field(default=(), repr=False)
    witness_prediction: Any = field(default=None, repr=False)
    outside_data: tuple[str, ...] = field(default=(), repr=False)
    member_weights: tuple[float, ...] = field(default=(), repr=False)
    before_link: bool = field(default=False, repr=False)

    @property
    def scores(self) -> dict[str, float]:
        """Each feature's or code's Shapley value. A positive one pushes towards `prediction`."""
        return dict(zip(self.names, self.shapley_values, strict=True))

    @property
    def features(self) -> tuple[str, ...]:
        """The features of the principal factors, with each code's in its place."""
        return tuple(feature for name in self.principal for feature in self._features_of(name))

    @property
    def row(self) -> dict[str, Any]:
        """The row that was explained, with NaN for missing."""
        return with_nan(self._cells())

    @property
    def witness(self) -> dict[str, Any] | None:
        """A whole row that differs only in `features`, and that the model decides differently."""
        return with_nan(self._cells(self.flip)) if self.flip else None

    @property
    def carries_little(self) -> bool:
        """Whether the principal values alone turn under half of the rows with another label."""
        alike = self.reference.alike / self.reference.counted
        return self.alone < alike + _LITTLE * (1 - alike)

    @property
    def status(self) -> str:
        """How much of the decision the principal factors carry, in a few words."""
        return "partly explained" if self.carries_little else "mostly explained"

    def to_dict(self) -> dict[str, Any]:
        """The factors as strict JSON, with null for missing."""
        return stored.header("factors") | {
            "prediction": json_value(self.prediction),
            "principal": list(self.principal),
            "scores": self.scores,
            "alone": self.alone,
            "without": self.without,
            "status": self.status,
            "reversible": self.reversible,
            "score": self.score,
            "score_label": json_value(self.score_label),
            "reference": asdict(self.reference),
            "codes": {code: list(features) for code, features in self.codes},
            "top": self.top,
            "row": self._stored_row(),
            "witness": self._stored_row(self.flip) if self.flip else None,
            "witness_prediction": json_value(self.witness_prediction),
            "outside_data": list(self.outside_data),
            **({"member_weights": list(self.member_weights)} if self.member_weights else {}),
            **({"before_link": True} if self.before_link else {}),
            **self._stored_model(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The factors that `to_dict` stored. Nothing is worked out again."""
        with stored.opening(saved, "factors"):
            shared, scores = cls._restored(saved, row := saved["row"]), saved["scores"]
            found = cls(
                **shared,
                principal=tuple(saved["principal"]),
                alone=float(saved["alone"]),
                without=float(saved["without"]),
                reversible=saved["reversible"],
                score=float(saved["score"]),
                score_label=saved["score_label"],
                reference=Reference(**saved["reference"]),
                names=tuple(scores),
                shapley_values=tuple(map(float, scores.values())),
                codes=tuple((code, tuple(own)) for code, own in saved["codes"].items()),
                top=saved["top"],
                flip=stored_changes(shared["domain"], row, saved["witness"] or row),
                witness_prediction=saved["witness_prediction"],
                outside_data=tuple(saved["outside_data"]),
                member_weights=tuple(map(float, saved.get("member_weights", ()))),
                before_link=bool(saved.get("before_link")),
            )
            if unknown := {*found.principal} - {*scores} or {*found.features} - {*row}:
                raise KeyError(*unknown)
            return found

    def described(self, name: str) -> str:
        """A feature with the row's value, or a code with its features' values."""
        cells, features = self._cells(), self._features_of(name)
        words = self.wording
        values = [
            in_words([(own, words.rounded(own, cells[own]))], words)
            for own in features[:_COLUMNS_SHOWN]
        ]
        if name not in dict(self.codes):
            return values[0]
        hidden = len(features) - len(values)
        return f"{show(name)} ({', '.join(values)}{f', and {hidden} more' * bool(hidden)})"

    def _features_of(self, name: str) -> tuple[str, ...]:
        return dict(self.codes).get(name, (name,))

    def _records(self) -> list[dict[str, Any]]:
        scores, record = self.scores, {"prediction": self.prediction, "score": self.score}
        for at in range(min(self.top, len(scores))):
            name = self.principal[at] if at < len(self.principal) else None
            record[f"factor_{at + 1}"] = name
            record[f"score_{at + 1}"] = None if name is None else scores[name]
        shares = {name: getattr(self, name) for name in FactorsTable.columns[2:]}
        scale = {"factors_of": self._scale} if self._scale else {}
        return [record | scale | shares]

    @property
    def _scale(self) -> str | None:
        """What the scores are of, where a reader would take them for something else."""
        if members := len(self.member_weights):
            return scale_of_factors(members)
        return "the trees' sum before the link or target transform" if self.before_link else None

    def _brief(self) -> tuple[str, str]:
        names = "; ".join(map(self.wording.name, self.principal)) or "no factor"
        shares = f"alone {percent(self.alone)}, without {percent(self.without)}"
        ending = "; these carry little" * self.carries_little
        return f"{self._label}: {names}", shares + ending

    def _headline(self) -> str:
        opening = f"The model predicts {self._label}."
        if not self.principal:
            return f"{opening} No factor pushed towards that, against {self.reference}."
        return f"{opening} Principal factors, against {self.reference}:"

    def _lines(self) -> list[str]:
        return [f"{score}  {text}" for text, score in self._table()[1]]

    def _table(self) -> HtmlTable:
        scores = [self.scores[name] for name in self.principal]
        decimals = decimals_for(scores)
        texts = (f"{score:+.{decimals}f}" for score in scores)
        return ("Factor", "Score"), list(
            zip(map(self.described, self.principal), texts, strict=True)
        )

    def _notes(self) -> list[str]:
        if not self.principal:
            return []
        label, reference = self._label, self.reference
        sample = f" (counted on {reference.counted:,})" * (reference.counted < reference.rows)
        notes = [
            f"Alone, these values give {label} to {percent(self.alone)} of those rows{sample}.",
            f"Without them, taking those rows' values, the decision changes in "
            f"{percent(self.without)} of cases.",
        ]
        if self.carries_little:
            more = sum(score > 0 for score in self.shapley_values) > len(self.principal)
            remedy = " Raise top to list more." if more else ""
            notes.append(f"These carry little of the decision by themselves.{remedy}")
        notes += [] if self.reversible is None else [self._note_on_reversal()]
        if self._scale:
            output = "prediction" if self.score_label is None else "probability"
            notes.append(f"The scores are exact for {self._scale}, not for the {output}.")
        return notes

    def _unfinished(self) -> list[str]:
        text = (
            "The budget ran out before it was settled whether these factors alone can reverse it."
        )
        return [text] if self.principal and self.reversible is None else []

    def _note_on_reversal(self) -> str:
        words = self.wording
        if not self.reversible:
            return "Proved: changing only these never reverses the decision."
        names = ", ".join(map(words.name, self.outside_data))
        return (
            f"Changing only these can reverse it: {words.label(self.witness_prediction)} if "
            f"{in_words(self.flip, words)}{f' (the data has no such {names})' * bool(names)}."
        )


class FactorsTable(ResultTable[Factors]):
    """The `Factors` of each row of a table, in row order."""

    kind, item_type = "factors_table", Factors
    columns = ("prediction", "score", "alone", "without", "carries_little", "reversible")
    _header, _line = ("Row", "Principal factors", "Shares"), "{}. {} ({})"

    def _columns(self) -> list[str]:
        return list(self[0]._records()[0] if self else self.columns)

    def _headline(self) -> str:
        little = sum(item.carries_little for item in self)
        ending = f"; in {little:,} they carry little of the decision" * bool(little)
        return f"The principal factors of {counted(len(self), 'row')}{ending}."


def scale_of_factors(members: int) -> str:
    """What Shapley values are of, given how many members a model has if it is a blend."""
    if not members:
        return "the raw score"
    return f"a weighted mean of the raw scores of the model's {counted(members, 'member')}"


def decimals_for(scores: list[float]) -> int:
    """Enough decimals for two digits of the largest score, and a digit of the smallest."""
    sizes = [abs(score) for score in scores if score] or [1.0]
    largest, smallest = (-int(np.floor(np.log10(size))) for size in (max(sizes), min(sizes)))
    return max(2, largest + 1, min(smallest, largest + 4))
