"""What all results share: how they are shown, and what they say of their row and model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from whycert.display import html_card, json_value
from whycert.features.domain import Domain, is_boolean
from whycert.trees.model.intervals import Interval
from whycert.trees.model.precision import decimal
from whycert.trees.results.caveats import Caveat, restored_caveats
from whycert.wording import VERBATIM, Wording

Changes = tuple[tuple[str, Any], ...]  # new values by name, in the model's order; None is missing
HtmlTable = tuple[Sequence[str], Iterable[Sequence[str]]]  # a header, and lines


class Result:
    """A frozen value that reads as a headline, items, notes and caveats, in text or in HTML."""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What a reader must know before trusting the result, such as an unseen category."""
        return ()

    def __str__(self) -> str:
        items = (f"  {line}" for line in self._lines())
        return "\n".join([self._headline(), *items, *self._notes(), *self._warnings()])

    def _repr_html_(self) -> str:
        return html_card(self._headline(), *self._table(), [*self._notes(), *self._warnings()])

    def _set(self, **fields: Any) -> None:
        """For `__post_init__` alone."""
        vars(self).update(fields)

    def _warnings(self) -> list[str]:
        """The sentences that every view of the result must show."""
        return [*self._unfinished(), *self._stated_caveats()]

    def _unfinished(self) -> list[str]:
        """What the search left open. It follows from the other fields, so it is not stored."""
        return []

    def _stated_caveats(self) -> list[str]:
        return [str(caveat) for caveat in self.caveats]

    def _stored_caveats(self) -> dict[str, Any]:
        caveats = [caveat.to_dict() for caveat in self.caveats]
        return {"caveats": caveats} if caveats else {}

    def _headline(self) -> str:
        raise NotImplementedError

    def _lines(self) -> Iterable[str]:
        """The items, for text."""
        return ()

    def _table(self) -> HtmlTable:
        """The items, for HTML."""
        return (), ()

    def _notes(self) -> list[str]:
        return []


@dataclass(frozen=True, kw_only=True)
class RowResult(Result):
    """A result about one row.

    Attributes
    ----------
    prediction
        The model's own label for the row, or a regressor's number.
    interval
        For a regressor without bands: the range that its prediction stays in, or is to reach.
    values
        The row's values in the model's order, with None for missing.
    domain
        The values that each feature may take.
    model_fingerprint
        A digest of the model's trees, arithmetic and labels.
    model_caveats
        Those of the `caveats` that hold for every row.
    wording
        How its text names columns, values and labels. It is not stored or compared.
    """

    prediction: Any
    values: tuple[Any, ...] = field(repr=False)
    domain: Domain = field(repr=False)
    model_fingerprint: str = field(repr=False)
    model_caveats: tuple[Caveat, ...] = field(default=(), repr=False)
    wording: Wording = field(default=VERBATIM, repr=False, compare=False)
    interval: Interval | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.domain.narrow:
            self._set(wording=wording_over(self.domain, self.wording))
            self._reword(wording_over(self.domain))

    def _reword(self, words: Wording) -> None:
        """Give the parts that print by themselves the words to do so."""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What a reader must know before trusting the result, such as an unseen category."""
        own = [Caveat("unseen", tuple(unseen.items()))] if (unseen := self.unseen) else []
        return (*own, *self.model_caveats)

    @property
    def unseen(self) -> dict[str, Any]:
        """The row's categories that the model does not know, by feature."""
        return self.domain.unseen_in(self.values)

    @property
    def _label(self) -> str:
        return self.wording.label(self.prediction)

    def _scope(self, held: tuple[str, ...]) -> str:
        """In words, the domain of the features other than those `held`."""
        domain, names = self.domain, self.domain.names
        if self.wording.columns:
            domain = domain.renamed([self.wording.name(name) for name in names])
        return domain._in_words({at for at, name in enumerate(names) if name in held})

    def _stated_caveats(self) -> list[str]:
        return [caveat.said(self.wording) for caveat in self.caveats]

    def _cells(self, changes: Changes = ()) -> dict[str, Any]:
        return dict(zip(self.domain.names, self.values, strict=True)) | dict(changes)

    def _as_booleans(self, pairs: Mapping[str, tuple[Any, Any]]) -> dict[str, tuple[Any, Any]]:
        """Two values of each feature, with False and True in a boolean one. No other is changed."""
        flags = {name for name in pairs if isinstance(self.wording.plain(name, 1.0), bool)}
        return dict(pairs) | {
            name: (self.wording.plain(name, one), self.wording.plain(name, other))
            for name, (one, other) in pairs.items()
            if name in flags
        }

    def _stored_row(self, changes: Changes = ()) -> dict[str, Any]:
        return {name: json_value(value) for name, value in self._cells(changes).items()}

    def _stored_model(self) -> dict[str, Any]:
        model = {"domain": self.domain.to_list(), "model_fingerprint": self.model_fingerprint}
        interval = {"interval": self.interval.to_list()} if self.interval else {}
        return model | interval | self._stored_caveats()

    @staticmethod
    def _restored(saved: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
        """The fields above, from a stored result and its row."""
        domain = Domain.from_list(saved["domain"])
        return {
            "prediction": saved["prediction"],
            "values": tuple(row[name] for name in domain.names),
            "domain": domain,
            "model_fingerprint": saved["model_fingerprint"],
            "interval": Interval.from_list(saved["interval"]) if "interval" in saved else None,
            "model_caveats": tuple(c for c in restored_caveats(saved) if c.kind != "unseen"),
        }


def wording_over(domain: Domain, words: Wording = VERBATIM) -> Wording:
    """The wording that prints a domain's booleans as such, and a float32 without its noise."""
    return replace(words, retyped=partial(_retyped, domain))


def _retyped(domain: Domain, name: str, number: float) -> float:
    if (feature := domain.narrow.get(name)) is None or not math.isfinite(number):
        return number
    if is_boolean(feature) and number in (0, 1):
        return bool(number)
    return float(decimal(number, feature.bits))


def stored_changes(domain: Domain, row: Mapping[str, Any], other: Mapping[str, Any]) -> Changes:
    """Where one stored row differs from another."""
    return tuple((name, other[name]) for name in domain.names if other[name] != row[name])
