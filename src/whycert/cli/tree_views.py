"""The results about one row of a tree model: as text, in a table, in the report and in a letter."""

from dataclasses import replace
from typing import Any, TypeVar

from whycert.cli.presentation import DECIDING_NUMBERS
from whycert.cli.runs import Record
from whycert.display import figures
from whycert.report.letters import letter_of
from whycert.report.page import Bar, Entry, Passage
from whycert.report.statuses import STATUSES, Status, reason_status
from whycert.trees.results.advice import Advice
from whycert.trees.results.base import RowResult
from whycert.trees.results.factors import Factors
from whycert.trees.results.reasons import Reason
from whycert.trees.results.short_rules import ShortRule
from whycert.wording import VERBATIM, Wording

_ADVICE_COLUMNS = (
    *("prediction", "status", "plan", "new_prediction", "distance"),
    *("advice", "obstacles", "narrow"),
)

_Part = TypeVar("_Part", Factors, ShortRule, Advice, Reason)


class TreeView:
    """A record's own result, its advice, and the extras that a report or a letter asked for."""

    def __init__(self, record: Record, wording: Wording) -> None:
        parts = record.get("extras", {}) | {"advice": record.get("advice"), record["kind"]: record}

        def opened(kind: str, form: type[_Part]) -> _Part | None:
            saved = parts.get(kind)
            if not saved:
                return None
            result = form.from_dict(saved)  # Advice is for a reader, even with no wording file.
            return result if wording is VERBATIM else replace(result, wording=wording)

        self._factors, self._rule = opened("factors", Factors), opened("short_rule", ShortRule)
        self._advice, self._reason = opened("advice", Advice), opened("reason", Reason)
        self._kind, self._words, self._label = record["kind"], wording, record["prediction"]
        self._score: float | None = record.get("score", parts.get("score"))
        self._deciding = {name: parts[name] for name in DECIDING_NUMBERS if name in parts}
        self._has_label = "interval" not in record  # A regressor predicts a number instead.

    def text(self) -> str:
        """For the terminal. Factors take one line, and the others read as in Python."""
        if factors := self._factors:
            names, shares = factors._brief()
            return " ".join(
                [f"{names} (raw score {figures(factors.score, 3)}, {shares}).", *self._caveats()]
            )
        text = "\n".join(str(own) for own in (self._reason, self._rule, self._advice) if own)
        return text.replace("factors() or short_rule()", "whycert factors or --short")

    def lines(self) -> list[dict[str, Any]]:
        """For a table: a line for each plan of advice, and otherwise one."""
        if self._reason:
            lines = [self._reason_line(self._reason)]
        elif self._advice:
            records = self._advice._records()
            lines = [{name: own.get(name) for name in _ADVICE_COLUMNS} for own in records]
        elif rule := self._rule:
            (line,) = rule._records()
            lines = [line if rule.covered or rule.proved else line | {"precision": None}]
        elif self._factors:
            (line,) = self._factors._records()
            named = {key: name for key, name in line.items() if key.startswith("factor_")}
            lines = [line | {key: self._words.name(name or "") for key, name in named.items()}]
        caveats = " ".join(self._caveats(extras=False))
        ending = {"score": self._score, **self._deciding, "caveats": caveats}
        return [self._with_named_labels(line) | ending for line in lines]

    def entry(self, number: int, name: str) -> Entry:
        """For the report."""
        passages = {
            "factors": _factors_passage(self._factors) if self._factors else None,
            "short_rule": _rule_passage(self._rule) if self._rule else None,
            "advice": _advice_passage(self._advice) if self._advice else None,
            "reason": _reason_passage(self._reason) if self._reason else None,
        }
        shown = (passages[kind] for kind in dict.fromkeys([self._kind, "advice"]))
        statuses = [own.status for own in shown if own and own.status]
        caveats = self._caveats()
        return Entry(
            number,
            name,
            label=self._words.label(self._label) if self._has_label else "",
            score=next(
                iter(self._deciding.values()), self._score if self._has_label else self._label
            ),
            factors=[(self._words.name(own), "") for own in self._leading()],
            statuses=statuses + [STATUSES["caveat"]] * bool(caveats),
            caveats=caveats,
            passages=[own for own in passages.values() if own],
        )

    def letter(self, heading: dict[str, Any]) -> dict[str, Any]:
        """The variables of a letter. It needs factors, or advice with a target."""
        advice = self._advice if self._advice and self._advice.target is not None else None
        return letter_of(self._factors, advice, score=self._score, **heading)

    def _caveats(self, *, extras: bool = True) -> list[str]:
        """Those of the results, each once."""
        parts: dict[str, RowResult | None] = {
            "reason": self._reason,
            "advice": self._advice,
            "factors": self._factors,
            "short_rule": self._rule,
        }
        shown = [parts[kind] for kind in parts if extras or kind in (self._kind, "advice")]
        return list(dict.fromkeys(text for own in shown if own for text in own._warnings()))

    def _leading(self) -> tuple[str, ...]:
        if self._factors:
            return self._factors.principal
        if self._reason:
            return self._reason.strongest_first or self._reason.features
        return self._rule.features if self._rule else ()

    def _reason_line(self, reason: Reason) -> dict[str, Any]:
        def listed(names: Any) -> str:
            return ", ".join(map(self._words.name, names))

        line = {
            "prediction": reason.prediction,
            "features": listed(reason.features),
            "conditions": reason.conditions,
            "minimal": reason.minimal,
            "unproved": listed(reason.unproved),
            "unseen": listed(reason.unseen),
        }
        line |= reason.interval._asdict() if reason.interval else {}
        line |= {"rule": reason._premise()} if reason.widened else {}
        line |= {} if reason.smallest is None else {"smallest": reason.smallest}
        if advice := self._advice:
            line |= {"advice": advice._records()[0]["advice"], "advice_status": advice.status}
        return line

    def _with_named_labels(self, line: dict[str, Any]) -> dict[str, Any]:
        """Without names, labels keep their own type."""
        keys = ("prediction", "new_prediction") if self._words.labels else ()
        return line | {k: self._words.label(line[k]) for k in keys if line.get(k) is not None}


def _factors_passage(factors: Factors) -> Passage:
    lines = zip(factors.principal, factors._table()[1], strict=True)
    return Passage(
        "Principal factors",
        STATUSES[factors.status],
        f"Against {factors.reference}:" if factors.principal else factors._headline(),
        bars=[Bar(text, factors.scores[name], score) for name, (text, score) in lines],
        notes=[note.removesuffix(" Raise top to list more.") for note in factors._notes()],
    )


def _rule_passage(rule: ShortRule) -> Passage:
    status = STATUSES[rule.status]
    return Passage("Short rule", status, rule._headline(), items=rule._lines(), notes=rule._notes())


def _advice_passage(advice: Advice) -> Passage:
    status: Status = STATUSES[
        f"plan {advice.status}" if advice.needs_change else "no change needed"
    ]
    title = "What would change the decision" if advice.target is None else "Advice"
    lists, notes = advice._sections(), advice._closing()
    return Passage(title, status, advice._headline(), lists=lists, notes=notes)


def _reason_passage(reason: Reason) -> Passage:
    reason = replace(reason, has_data=False)  # Its reader has no calls to make.
    words = reason.wording
    witnesses = [f"Without {words.name(own.feature)}: {own.said(words)}" for own in reason.flips]
    return Passage(
        "Proof",
        reason_status(minimal=reason.minimal, has_label=reason.interval is None),
        reason._headline(),
        items=reason._lines(),
        notes=reason._notes(),
        folded=("Witnesses", witnesses) if witnesses else None,
    )
