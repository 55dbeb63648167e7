"""What a comparison of attribution methods found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from whycert import stored
from whycert.display import counted, html_card, listing, printable
from whycert.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Trial(NamedTuple):
    """One method's ranking of one input."""

    input: int  # its position among the inputs
    method: str
    cap: int | None  # the queries allowed, as a multiple of the ensemble's votes
    queries: int  # the distinct inputs that the base model was sent
    flipped: tuple[bool, ...]  # for each deletion, whether the label changed
    precision: float | None
    recall: float | None


class Means(NamedTuple):
    """One method's means over the inputs, under one cap."""

    method: str
    cap: int | None
    inputs: int
    queries: float
    faithfulness: tuple[float, ...]  # for each deletion
    precision: float | None
    recall: float | None


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each method's faithfulness, keyword scores and cost. `compare_attributions` makes one.

    Attributes
    ----------
    trials
        One for each input, method and cap, unless the cap was too low for that input.
    runs
        Each method and cap that was asked for.
    """

    trials: tuple[Trial, ...]
    runs: tuple[tuple[str, int | None], ...]
    deletions: tuple[float, ...]
    top: int
    n_inputs: int

    @property
    def means(self) -> list[Means]:
        """The means of each method under each cap."""
        groups: dict[tuple[str, int | None], list[Trial]] = {run: [] for run in self.runs}
        for trial in self.trials:
            groups[trial.method, trial.cap].append(trial)
        return [
            Means(
                method,
                cap,
                inputs=len(group),
                queries=fmean(trial.queries for trial in group),
                faithfulness=tuple(map(fmean, zip(*(each.flipped for each in group), strict=True))),
                precision=_mean([trial.precision for trial in group]),
                recall=_mean([trial.recall for trial in group]),
            )
            for (method, cap), group in groups.items()
            if group
        ]

    def of(self, method: str, *, cap: int | None = None) -> Means:
        """One method's means; by default under its lowest cap."""
        found = [each for each in self.means if each.method == method and cap in (None, each.cap)]
        if not found:
            known = listing((each.method, each.cap) for each in self.means)
            raise InputError(f"No trial has method={method!r} and cap={cap}. There are {known}.")
        return min(found, key=lambda each: each.cap or 0)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of the trials, with a column for each deletion."""
        import pandas as pd

        frame = pd.DataFrame(list(self.trials), columns=list(Trial._fields))
        for at, deletion in enumerate(self.deletions):
            frame[f"flipped_{deletion:g}"] = [trial.flipped[at] for trial in self.trials]
        kinds = {"cap": "Int64", "precision": "float64", "recall": "float64"}
        return frame.drop(columns="flipped").astype(kinds)

    def to_dict(self) -> dict[str, Any]:
        """The comparison as strict JSON. It holds none of the inputs."""
        trials = [each._asdict() | {"flipped": list(each.flipped)} for each in self.trials]
        fields = vars(self) | {"trials": trials, "deletions": list(self.deletions)}
        fields["runs"] = [list(run) for run in self.runs]
        return stored.header("comparison") | fields

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The comparison that `to_dict` stored."""
        with stored.opening(saved, "comparison"):
            trials = [
                Trial(**each | {"flipped": tuple(each["flipped"])}) for each in saved["trials"]
            ]
            runs, deletions = tuple(map(tuple, saved["runs"])), tuple(saved["deletions"])
            for trial in trials:
                if len(trial.flipped) != len(deletions) or (trial.method, trial.cap) not in runs:
                    raise ValueError("its trials do not fit its runs and deletions")
            return cls(tuple(trials), runs, deletions, saved["top"], saved["n_inputs"])

    def __repr__(self) -> str:
        return f"<Comparison: {counted(self.n_inputs, 'input')}>"

    def __str__(self) -> str:
        header, *rows = table = self._table()
        widths = [max(len(row[at]) for row in table) for at in range(len(header))]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in (header, *rows)
        ]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        header, *rows = self._table()
        return html_card(self._headline(), header, rows, self._notes())

    def _headline(self) -> str:
        return f"Means over {counted(self.n_inputs, 'input')}:"

    def _table(self) -> list[list[str]]:
        header = ["Method", "Cap", "Queries", *(f"Flips at {100 * d:g}%" for d in self.deletions)]
        if any(trial.recall is not None for trial in self.trials):
            header += [f"Precision at {self.top}", f"Recall at {self.top}"]
        rows = []
        for each in self.means:
            shares = *each.faithfulness, each.precision, each.recall
            cap = "-" if each.cap is None else f"{each.cap}x"
            figures = [f"{share:.3f}" for share in shares if share is not None]
            rows.append([printable(each.method), cap, f"{each.queries:,.0f}", *figures])
        return [header, *rows]

    def _notes(self) -> list[str]:
        ranked = Counter((trial.method, trial.cap) for trial in self.trials)
        return [
            f"A cap of {cap}x was too low for {printable(method)} on {counted(left, 'input')}."
            for method, cap in self.runs
            if (left := self.n_inputs - ranked[method, cap])
        ]


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
