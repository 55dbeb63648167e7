"""What both kinds of attribution offer: a ranking, its sampling error, and shaded text."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import counted, html_card, printable, show
from whycert.errors import InputError, require_count
from whycert.subspace import highlights
from whycert.subspace.origin import Origin, PatchGrid

SHOWN = 5
SIGNIFICANCE = 0.05  # the chance that sampling error alone makes any feature stand out

_LONGEST_NAME = 72

Row = tuple[str, str, str]  # a feature, its position and its score


class FeatureScores(ABC):
    """Scores of one input's features for a label, which is by default the predicted one."""

    features: tuple[str, ...]
    origin: Origin

    @property
    def text(self) -> str | None:
        """The text that was split into words, if the input is a text."""
        return self.origin.text

    @property
    def spans(self) -> tuple[tuple[int, int], ...] | None:
        """Where each word starts and ends in `text`."""
        return self.origin.spans

    @property
    def word_features(self) -> tuple[int, ...]:
        """For each of `spans`, the position of its feature: its own, or its hashed group's."""
        return self.origin.groups or tuple(range(len(self.spans or ())))

    @property
    def grid(self) -> PatchGrid | None:
        """The sizes of the image and its patches, if the features are patches."""
        return self.origin.grid

    @property
    def within_sampling_error(self) -> bool:
        """Whether scores differ, but by no more than sampling error could explain."""
        return bool(np.ptp(self._scores(None))) and not self.significant()

    def top(self, count: int = SHOWN, *, label: Any = None) -> list[int]:
        """The positions of the best features, best first. Tied scores go by position."""
        count = require_count("count", count, least=0)
        return [int(at) for at in np.argsort(-self._scores(label), kind="stable")[:count]]

    def tied_at_cut(self, count: int = SHOWN, *, label: Any = None) -> list[int]:
        """The positions that `top(count)` leaves out although they tie with its last."""
        top, scores = self.top(count, label=label), self._scores(label)
        if not top:
            return []
        return [at for at in np.flatnonzero(scores == scores[top[-1]]).tolist() if at > top[-1]]

    def significant(self, *, label: Any = None) -> list[int]:
        """The positions whose support for the label is beyond sampling error, best first.

        Each is tested at the level 0.05 divided by the number of features.
        """
        stands_out = self._p_values(label) <= SIGNIFICANCE / len(self.features)
        return [at for at in self.top(len(self.features), label=label) if stands_out[at]]

    def highlighted(self, *, label: Any = None) -> str:
        """The text as HTML, with words for the label in orange and those against it in blue."""
        if self.text is None or self.spans is None:
            raise InputError("Only an attribution of a text can be highlighted. Plot this one.")
        (lifts, scale), words = self.lifts(label=label), list(self.word_features)
        titles = [f"score {score:#.3g}" for score in self._scores(label)[words]]
        shades = (lifts[words] / scale).tolist()
        return highlights.shaded_html(self.text, self.spans, shades, titles)

    @abstractmethod
    def standard_errors(self, *, label: Any = None) -> NDArray[np.float64]:
        """Each score's sampling error."""

    @abstractmethod
    def lifts(self, *, label: Any = None) -> tuple[NDArray[np.float64], float]:
        """For pictures: what keeping each feature adds, and the lift that gets a full shade."""

    def __str__(self) -> str:
        lines = []
        for heading, rows in self._sections():
            lines += [heading, *(f"  {self._line(row)}" for row in rows)]
        return "\n".join([*lines, *self._notes()])

    def _repr_html_(self) -> str:
        header, sections = ("Feature", self.origin.place.capitalize(), "Score"), self._sections()
        cards = [
            html_card(heading, header, rows, self._notes() if at == len(sections) else ())
            for at, (heading, rows) in enumerate(sections, start=1)
        ]
        return "".join(cards if self.text is None else [self.highlighted(), *cards])

    @abstractmethod
    def _scores(self, label: Any) -> NDArray[np.float64]: ...

    @abstractmethod
    def _p_values(self, label: Any) -> NDArray[np.float64]:
        """For each feature, the chance of so high a score if it had no effect."""

    @abstractmethod
    def _sections(self) -> list[tuple[str, list[Row]]]: ...

    @abstractmethod
    def _notes(self) -> list[str]: ...

    def _best(self, label: Any = None, count: int = SHOWN) -> list[Row]:
        return self._rows(self.top(count, label=label), label)

    def _rows(self, positions: list[int], label: Any = None) -> list[Row]:
        scores = self._scores(label)
        return [(short_name(self.features[at]), str(at), f"{scores[at]:#.3g}") for at in positions]

    def _line(self, row: Row) -> str:
        name, at, score = row
        return f"{score}  {name} ({self.origin.place} {at})"

    def _sampling_note(self, label: Any = None, count: int = SHOWN) -> list[str]:
        """How much of the printed ranking is more than sampling error."""
        shown, significant = self.top(count, label=label), self.significant(label=label)
        which = "" if label is None else f" for {show(label)}"
        if not np.ptp(self._scores(label)):
            return []
        if not significant:
            return [f"The ranking{which} is within its sampling error: no feature stands out."]
        lifts = self.lifts(label=label)[0]
        doubtful = [at for at in shown if at not in significant and lifts[at] > 0]
        if not doubtful:
            first, *others = [at for at in shown if at in significant] or significant
            scores, errors = self._scores(label), self.standard_errors(label=label)
            margins = 2 * np.hypot(errors[first], errors[others])
            is_close = (scores[first] - scores[others] < margins).any()
            return [f"The order of the best{which} is within its sampling error."] * int(is_close)
        places = f"{self.origin.place}{'s' * (len(doubtful) > 1)} {', '.join(map(str, doubtful))}"
        return [f"Within sampling error{which}: {counted(len(doubtful), 'score')} ({places})."]


def short_name(name: str) -> str:
    """A feature's name for one line of a list. A passage is cut."""
    return printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")
