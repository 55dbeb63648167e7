"""Global importance, as a frozen value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from whycert import stored
from whycert.display import counted, json_value, show
from whycert.trees.results.base import HtmlTable, Result
from whycert.trees.results.caveats import Caveat, restored_caveats
from whycert.trees.results.factors import scale_of_factors

if TYPE_CHECKING:
    import pandas as pd

ImportanceMethod = Literal["share", "m-shapley", "factors"]

_FEATURES_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Importance(Result):
    """How much each feature figures in the reasons or the factors of many rows.

    Attributes
    ----------
    method
        "share", "m-shapley" or "factors".
    target
        The label of interest, or None for all rows.
    features, values
        The names in the model's order, and their scores.
    label_values
        Without a target: each label that was predicted, with the scores of its own rows.
    n_rows
        How many rows count.
    n_unproved
        How many reasons were not proved minimal. These may credit features that are not needed.
    model_fingerprint
        A digest of the model's trees, arithmetic and labels.
    caveats
        Those of the rows that count, merged into one of each kind.
    members
        For the factors of a blend: how many models it combines.
    """

    method: ImportanceMethod
    target: Any
    features: tuple[str, ...]
    values: tuple[float, ...]
    label_values: tuple[tuple[Any, tuple[float, ...]], ...]
    n_rows: int
    n_unproved: int
    model_fingerprint: str
    caveats: tuple[Caveat, ...] = ()
    members: int = 0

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
        what = "Mean size of the factors" if self.method == "factors" else "Share of the reasons"
        return f"{what} of {counted(self.n_rows, 'row')}{ending}"

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame by feature, highest first, with `score` and a column for each label."""
        import pandas as pd

        columns: dict[str, Any] = {f"predicted {label}": own for label, own in self.label_values}
        if self._warnings():
            columns["caveats"] = " ".join(self._warnings())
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
            **({"members": self.members} if self.members else {}),
            **self._stored_caveats(),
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
                caveats=restored_caveats(saved),
                members=int(saved.get("members", 0)),
            )

    def __repr__(self) -> str:
        return f"<Importance: {self.title}>"

    def _headline(self) -> str:
        return f"{self.title}:"

    def _lines(self) -> list[str]:
        lines = list(self._table()[1])
        names, numbers = (max(map(len, column)) for column in zip(*lines, strict=True))
        return [f"{name:<{names}}  {score:>{numbers}}" for name, score in lines]

    def _table(self) -> HtmlTable:
        scores, shown = self.scores, self.ranking[:_FEATURES_SHOWN]
        return ("Feature", "Score"), [(show(name), f"{scores[name]:.3f}") for name in shown]

    def _notes(self) -> list[str]:
        notes = []
        if (hidden := len(self.features) - _FEATURES_SHOWN) > 0:
            notes.append(f"Not shown: {counted(hidden, 'other feature')}.")
        if self.method == "factors":
            scale = scale_of_factors(self.members)
            return [*notes, f"These are exact Shapley values of {scale}, without their signs."]
        if self.method == "m-shapley":
            notes.append("These score absence from reasons, so an unused feature can come first.")
        return notes + ["Every reason was proved minimal."] * (not self.n_unproved)

    def _unfinished(self) -> list[str]:
        return [f"Not proved minimal: {counted(self.n_unproved, 'reason')}."] * bool(
            self.n_unproved
        )
