"""A run's records as a section of the report, and what the report was made from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whycert.cli.presentation import DECIDING_NUMBERS, Presentation
from whycert.cli.runs import Record, digest
from whycert.cli.views import RunCounts, view_of
from whycert.display import counted, show
from whycert.report.page import Bar, Entry, Passage, Section
from whycert.wording import Wording

if TYPE_CHECKING:
    from whycert.report.letters import LetterTemplate
    from whycert.trees.results.importance import Importance

Records = Callable[[], Iterable[Record]]  # which can be read more than once

_MOST_BARS = 20
_METHODS = {"reason": "share", "factors": "factors"}  # of the importance that a report shows
_TITLES = {
    "reason": "Reasons",
    "factors": "Principal factors",
    "short_rule": "Short rules",
    "advice": "Advice",
    "changes": "What would change the decision",
    "attribution": "Attribution",
    "model attribution": "Attribution",
    "verdict": "Verification",
}
_PROOF = (
    "A proof shows that the model {} every row that meets the conditions, whatever the other "
    "features are within the stated scope. A witness is a row that shows one of them to be needed."
)
_ABOUT = {
    "factors": "A factor's score is its exact Shapley value: its part of the difference in the "
    "raw score between the row and the reference rows. The shares are counted on those rows.",
    "short_rule": "A short rule is not a proof, unless its status says so. How often the model "
    "agrees with it is counted on rows that had no part in choosing it.",
    "advice": "Advice says what the model would decide if all else stayed the same, with all of "
    "a plan's steps taken together. It is not a promise.",
    "changes": "Each case says what would change a row's decision, for better or worse, if all of "
    "it held and all else stayed the same. It is not advice, and no letter shows it. To advise "
    "only the rows that lack a decision, such as the declined, name the wanted one with --target.",
    "reason": _PROOF.format("gives its decision to"),
    "interval": _PROOF.format("predicts a number in the stated range for"),
    "attribution": "The ensemble votes on random subsets of each input. In a text or image, orange "
    "marks what draws votes to the label, and blue what draws them away. Each certificate says "
    "which edits it covers.",
    "model attribution": "Each label is the model's own. In a text or image, orange marks what "
    "speaks for it, and blue what speaks against it.",
    "verdict": "Each stored result was put to the real model, and its claims were checked apart "
    "from the search that made them. A row has the number that it was stored with.",
}


def section_of(
    records: Records,
    presentation: Presentation | None = None,
    *,
    importance: "Importance | None" = None,
    tally: RunCounts | None = None,
    warnings: Sequence[str] = (),
) -> Section:
    """The part of a report that shows some records, all of one kind, whose `tally` may be known."""
    presentation, tally = presentation or Presentation(), tally or RunCounts(records())
    first, words = next(iter(records())), presentation.for_readers
    kinds = {first["kind"], *first.get("extras", ()), *({"advice"} & first.keys())}
    if importance is None and (method := _METHODS.get(first["kind"])) and "interval" not in first:
        importance = importance_of(records(), list(tally.labels), method, None)
    score = "" if "interval" in first else presentation.score  # The prediction takes its place.
    if "advice" in kinds and first.get("advice", first)["target"] is None:
        kinds = kinds - {"advice"} | {"changes"}
    title = _TITLES[first["kind"] if first["kind"] in kinds else "changes"]
    topics = kinds - {"reason"} | {"interval"} if "interval" in first else kinds
    return Section(
        title=f"{title} for {counted(tally.statuses.total(), 'row')}",
        about=[*filter(None, [score]), *(_ABOUT[k] for k in _ABOUT if k in topics)],
        headings=_headings(first, kinds),
        entries=_entries(records(), presentation, bool(kinds & {"factors", "advice"}), warnings),
        has_ids="id" in first,
        caveats=[*warnings, *tally.warnings(words)],
        importance=_importance_passage(worded(importance, words)) if importance else None,
        fingerprint=first.get("model_fingerprint"),
    )


def letters_of(
    records: Iterable[Record], presentation: Presentation
) -> Iterator[tuple[int, str, str]]:
    """Each row's number, identifier and letter."""
    from whycert.cli.tree_views import TreeView

    template = _template(presentation)
    for record in records:
        letter = TreeView(record, presentation.for_readers).letter(presentation.heading(record))
        yield record["row_number"], record.get("id", ""), template.document(letter)


def importance_of(
    records: Iterable[Record], labels: Sequence[Any], method: Any, target: int | None
) -> "Importance":
    """The importance of some stored reasons or factors."""
    from whycert.trees.factors.importance import importance_of_factors
    from whycert.trees.reasons.importance import importance_of as importance_of_reasons
    from whycert.trees.results.factors import Factors
    from whycert.trees.results.reasons import Reason

    if method == "factors":
        return importance_of_factors(map(Factors.from_dict, records), labels, target)
    return importance_of_reasons(map(Reason.from_dict, records), labels, method, target)


def worded(importance: "Importance", words: Wording) -> "Importance":
    """An importance under the user's names."""
    if not (words.columns or words.labels):
        return importance
    return replace(
        importance,
        target=None if importance.target is None else words.label(importance.target),
        features=tuple(map(words.name, importance.features)),
        label_values=tuple((words.label(label), own) for label, own in importance.label_values),
    )


def sources_of(
    files: Mapping[str, Path | None], facts: Iterable[tuple[str, str]]
) -> list[tuple[str, str]]:
    """What a report was made from. It names no folder, which could be private."""
    digests = [
        (name.removeprefix("the ").capitalize(), f"{show(path.name)}, SHA-256 {digest(path)}")
        for name, path in files.items()
        if path
    ]
    return [*digests, *facts, ("Made by", f"whycert {version('whycert')}")]


def facts_of(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Options as a report lists them, without those that are None."""
    return [
        (name.replace("_", " ").capitalize(), _spelled(value))
        for name, value in options.items()
        if value is not None
    ]


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return "; ".join(f"{show(key)}: {_spelled(own)}" for key, own in value.items()) or "none"
    if isinstance(value, list | tuple):
        parts = (f"({_spelled(v)})" if isinstance(v, list | dict) else _spelled(v) for v in value)
        return ", ".join(parts) or "none"
    return show(value)


def _headings(first: Record, kinds: set[str]) -> dict[str, str]:
    if "verdict" in kinds:
        return {"detail": "Finding"}
    if "attribution" in kinds:
        return {"label": "Label", "score": "Share of votes", "factors": "Best scores"}
    if "model attribution" in kinds:
        score = "" if first.get("probability") is None else "Probability"
        return {"label": "Label", "score": score, "factors": "Best scores"}
    factors = "Features in the rule" if kinds & {"reason", "short_rule"} else ""
    factors = "Principal factors" if "factors" in kinds else factors
    if "interval" in first:  # A regressor's predictions are too many to filter by.
        return {"score": "Prediction", "factors": factors}
    score = "Score" if "score" in kinds or "score" in first else ""
    score = next((own for name, own in DECIDING_NUMBERS.items() if name in kinds), score)
    return {"label": "Decision", "score": score, "factors": factors}


def _entries(
    records: Iterable[Record],
    presentation: Presentation,
    has_letters: bool,
    warnings: Sequence[str],
) -> Iterator[Entry]:
    template = _template(presentation) if has_letters else None
    for record in records:
        view: Any = view_of(record, presentation.for_readers, presentation.image)
        entry = view.entry(record["row_number"], show(record.get("id", "")))
        if template is not None:
            letter = view.letter(presentation.heading(record))
            entry = replace(entry, letter=template.fragment(letter))
        yield replace(entry, caveats=[*entry.caveats, *warnings]) if warnings else entry


def _template(presentation: Presentation) -> "LetterTemplate":
    from whycert.report.letters import LetterTemplate

    return presentation.template or LetterTemplate()


def _importance_passage(importance: "Importance") -> Passage:
    """The features with the greatest scores of either sign."""
    scores = importance.scores
    chosen = sorted(scores, key=lambda name: -abs(scores[name]))[:_MOST_BARS]
    ranked = sorted(chosen, key=lambda name: -scores[name])
    return Passage(
        lead=f"{importance.title}.",
        bars=[Bar(show(name), scores[name], f"{scores[name]:.3f}") for name in ranked],
        notes=importance._notes() + importance._unfinished(),
    )
