"""What checking a claim about a whole model shows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, Literal, Self

from whycert import stored
from whycert.display import counted, figures, json_value, show
from whycert.features.domain import Domain
from whycert.trees.results.base import HtmlTable, Result, wording_over
from whycert.trees.results.caveats import Caveat, restored_caveats
from whycert.trees.results.claims import Claim, Example
from whycert.trees.results.rules import open_ends, reworded

TOLERANCE = 0.01  # The search stops once a bound is within this share of the value found.
STAND_INS = "This is about direct influence: another feature may stand in for these."

CheckStatus = Literal["holds", "fails", "unknown"]
Rows = tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Count:
    """What was counted on the explainer's `data`. It proves nothing about other rows.

    Attributes
    ----------
    data_rows, in_region
        How many rows it has, and how many of those meet the conditions.
    counted, broken
        How many of the latter the count reached within the budget, and how many break the claim.
    """

    data_rows: int
    in_region: int
    counted: int
    broken: int

    def __str__(self) -> str:
        if not self.in_region:
            return "no row of data is in the region"
        if not self.counted:
            return "too much work to count"
        rows = counted(self.counted, "row")
        if self.counted < self.in_region:
            rows = f"the first {self.counted:,} of {self.in_region:,} rows"
        rows += " in the region" * (self.in_region < self.data_rows)
        share = f" ({100 * self.broken / self.counted:.3g}%)" * (0 < self.broken < self.counted)
        return f"{self.broken:,} of {rows} {'breaks' if self.broken == 1 else 'break'} it{share}"


@dataclass(frozen=True, kw_only=True)
class ModelResult(Result):
    """A result about every row of a region.

    Attributes
    ----------
    claim
        What was asked.
    count
        What was counted on `data`, if there is any.
    scale
        The raw score is a "probability", a "prediction", or a "margin" such as log-odds. It is
        "mixed" for two models that differ in that.
    domain, model_fingerprint, model_caveats
        As in a reason.
    """

    claim: Claim
    count: Count | None
    scale: str = field(repr=False)
    domain: Domain = field(repr=False)
    model_fingerprint: str = field(repr=False)
    model_caveats: tuple[Caveat, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        words = wording_over(self.domain)
        self._set(claim=replace(self.claim, conditions=reworded(self.claim.conditions, words)))
        self._set(**{name: replace(own, wording=words) for name, own in self.examples.items()})

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What a reader must know before trusting the result."""
        return self.model_caveats

    @property
    def examples(self) -> dict[str, Example]:
        """Each example that it has, by its field's name."""
        return {name: own for name, own in vars(self).items() if isinstance(own, Example)}

    @property
    def scope(self) -> str:
        """The domain as a sentence: nothing is proved of a row outside it."""
        opening = "Within the conditions, the" if self.claim.conditions else "The"
        sentence = f"{opening} features may take {self.domain}."
        return " ".join([sentence, *open_ends(self.claim.conditions)])

    def _facts(self) -> list[tuple[str, str]]:
        raise NotImplementedError

    def _lines(self) -> Iterable[str]:
        return (f"{name}: {text}." for name, text in self._facts())

    def _table(self) -> HtmlTable:
        return (), self._facts()

    def _score(self, example: Example) -> str:
        """An example's raw scores, and its probabilities where those are something else."""
        text = self._probability(example)
        if example.scores == example.probabilities:
            return text
        return f"raw score {self._both(_apart(example.scores))}, {text}"

    def _probability(self, example: Example) -> str:
        # A probability that is not 1 is never rounded to it.
        texts = _apart((1.0, *example.probabilities))[1:]
        is_pair = len(example.values) > 1
        measure = "prediction" if example.label is None else f"P({show(example.label)})"
        return f"{measure} {'from' if is_pair else '='} {self._both(texts)}"

    def _possible(self, bound: float) -> float:
        """A bound without any allowance for rounding that takes a probability past 0 or 1."""
        return min(max(0.0, bound), 1.0) if self.scale == "probability" else bound

    def _rounded(self, bound: float, *, up: bool) -> str:
        """A bound to four figures, rounded so that it is still one."""
        context = Context(prec=4, rounding=ROUND_CEILING if up else ROUND_FLOOR)
        return figures(float(context.create_decimal(repr(self._possible(bound)))), 4)

    def _both(self, texts: Iterable[str]) -> str:
        return (" against " if self.claim.kind == "agreement" else " to ").join(texts)

    def _stored(self, kind: str) -> dict[str, Any]:
        return {
            **stored.header(kind),
            "claim": self.claim.to_dict(),
            "count": self.count and dict(vars(self.count)),
            "scale": self.scale,
            "examples": {name: own.to_dict() for name, own in self.examples.items()},
            "domain": self.domain.to_list(),
            "model_fingerprint": self.model_fingerprint,
            **self._stored_caveats(),
        }

    @staticmethod
    def _restored(saved: Mapping[str, Any]) -> dict[str, Any]:
        domain = Domain.from_list(saved["domain"])
        return {
            **{k: Example.from_dict(own, domain.names) for k, own in saved["examples"].items()},
            "claim": Claim.from_dict(saved["claim"]),
            "count": saved["count"] and Count(**saved["count"]),
            "scale": saved["scale"],
            "domain": domain,
            "model_fingerprint": saved["model_fingerprint"],
            "model_caveats": restored_caveats(saved),
        }


@dataclass(frozen=True, kw_only=True)
class Check(ModelResult):
    """Whether a claim holds for every row of a region.

    Attributes
    ----------
    status
        "holds": proved, with the library's rounding unless a caveat says otherwise. "fails": the
        real model breaks it on `rows`. "unknown": the budget ran out before either.
    worst, bound
        The greatest change, fall or difference of a raw score that was found; and a number that
        none is proved to exceed. Both are None for a rule.
    example, worst_example, data_worst_example
        What breaks the claim, what shows `worst`, and the worst case that holds a row of `data`.
    curve
        If one feature varies: the raw score of the example's first row at each of its values. A
        number stands for those above the one before it, and None for all the rest.
    other_fingerprint, left_out
        For agreement: the other model's digest, and the values that one of the two refuses.
    """

    status: CheckStatus
    worst: float | None = None
    bound: float | None = None
    example: Example | None = field(default=None, repr=False)
    worst_example: Example | None = field(default=None, repr=False)
    data_worst_example: Example | None = field(default=None, repr=False)
    curve: tuple[tuple[Any, float], ...] = field(default=(), repr=False)
    other_fingerprint: str | None = field(default=None, repr=False)
    left_out: tuple[tuple[str, Any], ...] = field(default=(), repr=False)

    @property
    def rows(self) -> Rows:
        """The row or pair that breaks the claim, with NaN for missing. Empty unless it fails."""
        return self.example.rows if self.example else ()

    @property
    def worst_rows(self) -> Rows:
        """The row or pair that shows `worst`."""
        return self.worst_example.rows if self.worst_example else ()

    @property
    def data_worst(self) -> float | None:
        """The greatest change, fall or difference that was counted on `data`."""
        return self.data_worst_example.change if self.data_worst_example else None

    @property
    def closed(self) -> bool:
        """Whether `bound` is within 1% of `worst`."""
        return self.worst is None or self.bound is None or _close(self.worst, self.bound)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON."""
        own = {key: getattr(self, key) for key in ("status", "worst", "bound", "other_fingerprint")}
        own["curve"] = [[json_value(value), score] for value, score in self.curve]
        own["left_out"] = [[name, json_value(value)] for name, value in self.left_out]
        return self._stored("check") | own

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The result that `to_dict` stored."""
        with stored.opening(saved, "check"):
            if saved["status"] not in ("holds", "fails", "unknown"):
                raise KeyError(saved["status"])
            return cls(
                **cls._restored(saved),
                **{key: saved[key] for key in ("status", "worst", "bound", "other_fingerprint")},
                curve=tuple((value, score) for value, score in saved["curve"]),
                left_out=tuple((name, value) for name, value in saved["left_out"]),
            )

    def _headline(self) -> str:
        opening = {"holds": "Holds: proved that", "fails": "Fails: it is not true that"}
        return f"{opening.get(self.status, 'Unknown: not settled whether')} {self.claim}."

    def _facts(self) -> list[tuple[str, str]]:
        facts = []
        if (example := self.example) is not None:
            labels = list(dict.fromkeys(map(show, example.predictions)))
            stays = "stays " * (len(labels) < len(example.values))
            decision = f"decision {stays}{self._both(labels)} ({self._score(example)})"
            if not example.has_decisions:
                decision = self._score(example)
            facts.append(
                ("Example", "; ".join(filter(None, [example.source, example.move, decision])))
            )
        if self.count is not None:
            facts.append(("In data", str(self.count)))
        if self.worst is None or self.bound is None or self.worst_example is None:
            return facts
        noun = {"influence": "change", "agreement": "difference"}.get(self.claim.kind)
        noun = noun or ("fall" if self.claim.increasing else "rise")
        if not self.bound:
            return [*facts, (f"Greatest {noun} anywhere", "proved to be 0")]
        if (own := self.data_worst_example) is not None:
            facts.append((f"Greatest {noun} in data", self._change(own)))
        bound = f"; proved at most {self._rounded(self.bound, up=True)}"
        return [*facts, (f"Greatest {noun} anywhere", self._change(self.worst_example) + bound)]

    def _change(self, example: Example) -> str:
        if not example.change:
            return "0"
        return f"{figures(example.change, 4)} ({self._probability(example)})"

    def _whose_score(self) -> list[str]:
        """A direction means the opposite for the other of two labels."""
        own = self.worst_example
        if self.claim.kind != "monotone" or own is None or own.label is None:
            return []
        return [f"The raw score is that of the label {show(own.label)}."]

    def _notes(self) -> list[str]:
        notes = []
        if self.status != "fails":
            notes += (
                self._whose_score() * (self.claim.label is None)
                + [self.scope]
                + [STAND_INS] * (self.claim.kind == "influence")
            )
        if self.scale == "mixed":
            notes.append("The two raw scores differ in scale, as a probability and log-odds do.")
        if self.left_out:
            cells = [f"{show(name)} = {show(value)}" for name, value in self.left_out]
            more = f" and {len(cells) - 8:,} more" * (len(cells) > 8)
            notes.append(f"Left out, because one model refuses it: {', '.join(cells[:8])}{more}.")
        return notes + ["Raise the budget, or narrow the region."] * (self.status == "unknown")


@dataclass(frozen=True, kw_only=True)
class ScoreRange(ModelResult):
    """The least and the greatest raw score in a region.

    Attributes
    ----------
    lower_bound, upper_bound
        Proved: no score lies outside them.
    least_example, greatest_example
        The rows with the least and the greatest score that were found.
    data_least_example, data_greatest_example
        The same among the rows of `data`.
    """

    lower_bound: float
    upper_bound: float
    least_example: Example = field(repr=False)
    greatest_example: Example = field(repr=False)
    data_least_example: Example | None = field(default=None, repr=False)
    data_greatest_example: Example | None = field(default=None, repr=False)

    @property
    def least(self) -> float:
        """The least score that was found."""
        return self.least_example.scores[0]

    @property
    def greatest(self) -> float:
        """The greatest score that was found."""
        return self.greatest_example.scores[0]

    @property
    def rows(self) -> Rows:
        """The rows that have those two scores, with NaN for missing."""
        return (*self.least_example.rows, *self.greatest_example.rows)

    @property
    def closed(self) -> bool:
        """Whether each bound is within 1% of the score found."""
        low, high = self._possible(self.lower_bound), self._possible(self.upper_bound)
        return _close(self.least, low) and _close(self.greatest, high)

    @property
    def status(self) -> CheckStatus:
        """Is "holds" if it is `closed`, and otherwise "unknown". The bounds hold either way."""
        return "holds" if self.closed else "unknown"

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON."""
        keys = ("status", "least", "greatest", "lower_bound", "upper_bound")
        return self._stored("score_range") | {key: getattr(self, key) for key in keys}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The result that `to_dict` stored."""
        with stored.opening(saved, "score_range"):
            bounds = {key: saved[key] for key in ("lower_bound", "upper_bound")}
            return cls(**cls._restored(saved), **bounds)

    def _headline(self) -> str:
        low = self._rounded(self.lower_bound, up=False)
        high = self._rounded(self.upper_bound, up=True)
        return f"Proved: {self.claim} lies from {low} to {high}."

    def _facts(self) -> list[tuple[str, str]]:
        return [
            (f"{end.capitalize()} {place}", self._score(example))
            for end in ("least", "greatest")
            for prefix, place in (("", "found"), ("data_", "in data"))
            if (example := getattr(self, f"{prefix}{end}_example")) is not None
        ]

    def _notes(self) -> list[str]:
        notes = [self.scope]
        notes += ["The bounds are not within 1% of the scores found."] * (not self.closed)
        if self.count and self.count.counted < self.count.in_region:
            notes.append(
                f"Only the first {counted(self.count.counted, 'row')} of data were scored."
            )
        return notes


def _close(found: float, bound: float) -> bool:
    return abs(bound - found) <= TOLERANCE * abs(found)


def _apart(numbers: tuple[float, ...]) -> list[str]:
    """Numbers with three figures, or as many more as tell them apart."""
    count = 3
    while len({figures(number, count) for number in numbers}) < len(set(numbers)):
        count += 1
    return [figures(number, count) for number in numbers]
