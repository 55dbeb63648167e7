"""Each status that a report can show, with its colour and its meaning."""

from dataclasses import dataclass, replace
from typing import Literal

# Green is for good news that is proved or counted, amber for what is left open, and red for a
# falsehood. A proof of bad news is neutral, as is an estimate.
Tone = Literal["settled", "open", "refuted", "neutral"]


@dataclass(frozen=True)
class Status:
    """A badge, and its line in the page's key."""

    name: str
    tone: Tone
    meaning: str


_MEANINGS: dict[Tone, dict[str, str]] = {
    "settled": {
        "minimal": "Proved: these values fix the decision, and none of them can be left out.",
        "mostly explained": "The principal factors' values alone turn at least half of the rows "
        "that have another decision. That is counted on data.",
        "proved": "Every row that meets the short rule gets this decision.",
        "reached": "On held-out rows, the short rule is right as often as was asked. That is "
        "counted, and not proved.",
        "plan optimal": "Each plan is proved to work, and the first to be the cheapest.",
        "confirmed": "The real model agrees with the stored result, and its claims were checked.",
        "label certified": "A stated number of edits cannot change the ensemble's label.",
        "detection certified": "Edits that change the label would rank near the top, beyond what "
        "holds for any ranking.",
    },
    "open": {
        "not proved minimal": "These values are proved to fix the decision, but the budget ran out "
        "before each was proved to be needed.",
        "partly explained": "The principal factors' values alone turn under half of the rows that "
        "have another decision.",
        "not reached": "On held-out rows, the short rule is right less often than was asked.",
        "too few rows": "Too few held-out rows meet the short rule to tell how often it is right.",
        "plan feasible": "Each plan is proved to work, but the search was not finished, so a "
        "cheaper one may exist.",
        "plan unknown": "The search was not finished, so no plan was found or ruled out.",
        "not settled": "The stored result was neither confirmed nor refuted.",
        "within sampling error": "No score stands out from the noise of sampling.",
        "not the model's own label": "The base model gives another label than the ensemble does.",
        "caveat": "The row has a warning, which stands at the top of its details.",
    },
    "refuted": {"refuted": "Something in the stored result is false for this model."},
    "neutral": {
        "plan impossible": "Proved: no change within the limits gets the decision.",
        "no change needed": "The row already has the decision that the advice is for.",
        "estimated": "The label is the model's own. The scores are estimates.",
        "nothing certified": "Neither the label nor the detection of edits is certified.",
        "counted": "Counted on the texts given, which proves nothing about others.",
    },
}
STATUSES = {
    name: Status(name, tone, meaning)
    for tone, meanings in _MEANINGS.items()
    for name, meaning in meanings.items()
}


def reason_status(*, minimal: bool, has_label: bool) -> Status:
    """That of a proved reason. A regressor without bands has no label, and makes no decision."""
    own = STATUSES["minimal" if minimal else "not proved minimal"]
    ranged = own.meaning.replace("fix the decision", "keep the prediction in its range")
    return own if has_label else replace(own, meaning=ranged)
