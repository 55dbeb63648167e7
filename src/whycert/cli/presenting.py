"""What the commands on a table add for a person: wording, letters, and each row's extras."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whycert.cli.inputs import read_column
from whycert.cli.options import RunOptions, TableOptions
from whycert.cli.presentation import Presentation
from whycert.cli.runs import Record, say
from whycert.cli.table_files import Chunk
from whycert.cli.wording_files import WordingFile, read_wording
from whycert.report.letters import LetterTemplate
from whycert.trees.explainer import TreeExplainer
from whycert.trees.factors.raw_scores import deciding_number, own_scores
from whycert.trees.kernels.evaluation import decide, locate
from whycert.trees.results.factors import scale_of_factors
from whycert.wording import VERBATIM, Wording

_METHODS = {"factors": "factors_table", "short_rule": "short_rules"}


@dataclass(frozen=True)
class Extras:
    """What an output shows of a row beside the result that was asked for. None of it is stored."""

    score: bool = False
    kinds: tuple[str, ...] = ()
    codes: dict[str, Any] | None = None

    @classmethod
    def wanted(
        cls,
        explainer: TreeExplainer,
        running: RunOptions,
        kinds: tuple[str, ...],
        codes: dict[str, Any] | None,
    ) -> "Extras":
        """The score for any table; and for a page or a letter, the `kinds` if the data allows."""
        if running.letters is None and running.ending in ("", ".jsonl"):
            return cls()
        if not running.has_letters or not _has_contrast(explainer):
            return cls(score=True)
        return cls(True, kinds, codes)

    def of(self, explainer: TreeExplainer, chunk: Chunk, budget: int | None) -> Iterator[Record]:
        """The keys to add to each row's record."""
        if not self.score:
            yield from [{}] * len(chunk.lines)
            return
        scores = own_scores(explainer._models.read(chunk.table))
        options = {"factors": {"codes": self.codes}, "short_rule": {}}
        found = {
            kind: getattr(explainer, _METHODS[kind])(chunk.table, budget=budget, **options[kind])
            for kind in self.kinds
        }
        for at, own in enumerate(scores):
            yield {"extras": own | {kind: found[kind][at].to_dict() for kind in found}}


def presentation_of(
    explainer: TreeExplainer,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    score_label: Any = None,
) -> tuple[Presentation, dict[str, Any] | None]:
    """Read the wording and the template. Return them, and the wording's factor codes."""
    path, own = running.wording, WordingFile(VERBATIM)
    if path is not None:
        own = read_wording(path, explainer.domain, explainer.labels)
    unnamed = not own.wording.labels and not any(isinstance(k, str) for k in explainer.labels)
    if running.letters is not None and unnamed:
        say("The letters show decisions as numbers. Name them under [labels] in a --wording file.")
    columns = [("to", own.to)] if own.to else []
    columns += [("address", name) for name in own.address]
    cells = [
        read_column(table, explainer, reading, name, f"letter.{key} in {path}")
        for key, name in columns
        if running.has_letters
    ]
    presentation = Presentation(
        own.wording,
        LetterTemplate(running.template) if running.has_letters else None,
        names=cells.pop(0) if cells and own.to else (),
        addresses=cells,
        sender=own.sender,
        score=_about_deciding(explainer, own.wording)
        + _about_score(explainer, own.wording, score_label),
        files={"the wording": path, "the template": running.template},
    )
    return presentation, own.codes


def _has_contrast(explainer: TreeExplainer) -> bool:
    """Whether the training rows get several labels, so that every row has some to compare with."""
    model = explainer._models.reference
    if model.data is None:
        return False
    forest = model.imported.forest
    return len(np.unique(decide(forest, locate(forest.grid, model.data)))) > 1


def _about_deciding(explainer: TreeExplainer, words: Wording) -> str:
    imported = explainer._models.reference.imported
    if deciding_number(imported) is None:
        return ""
    if imported.regresses:
        return "The bands are cut from the prediction. "
    is_shared = imported.forest.has_one_score
    whose = f"the label {words.label(imported.score_name(1))}" if is_shared else "the decision"
    return f"The probability is the model's own, of {whose}. "


def _about_score(explainer: TreeExplainer, words: Wording, label: Any) -> str:
    imported = explainer._models.reference.imported
    if imported.regresses and not imported.forest.arithmetic.blend:
        return "The score is what the regressor's trees add up to, before any link."
    if imported.regresses:
        return (
            "The score is what the model makes of its members' predictions. Any factors are of "
            f"{scale_of_factors(len(imported.forest.members))}."
        )
    if imported.forest.has_bands:
        whose = "that the bands share"
    elif label is None and not imported.forest.has_one_score:
        whose = "for the row's own decision"
    else:
        whose = f"for {words.label(explainer.labels[1] if label is None else label)}"
    if blend := imported.forest.arithmetic.blend:
        return (
            f"The score is the model's {'probability' if blend.is_probability else 'log-odds'} "
            f"{whose}. It is no single sum of trees, so any factors are not of that score, but of "
            f"{scale_of_factors(len(blend.members))}."
        )
    return (
        f"The score is the raw score {whose}: log-odds from a boosted model, or a probability "
        "from a forest, before any calibration."
    )
