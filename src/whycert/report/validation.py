"""The validation report: claims about a whole model, each with its evidence."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whycert.display import figures, show
from whycert.report.page import from_template
from whycert.trees.results.checks import STAND_INS, Check, ScoreRange

_MOST_PICTURES = 60  # A survey of a wide model has hundreds of failures.


@dataclass(frozen=True)
class Finding:
    """A result under its name."""

    name: str
    result: Check | ScoreRange

    @property
    def status(self) -> str:
        """The result's, except that a range claims nothing."""
        return self.result.status if isinstance(self.result, Check) else "range"

    @property
    def columns(self) -> tuple[list[str], list[tuple[str, list[str], bool]]]:
        """A heading for each row shown; and each feature, its values, and whether they vary."""
        headings, rows = list[str](), list[list[str]]()
        marked = set(self.result.claim.features)
        for key, example in self.result.examples.items():
            title = key.removesuffix("_example").replace("data_", "in data, ").replace("_", " ")
            endings = [": from", ": to"] if len(example.values) > 1 else [""]
            headings += [title.capitalize() + ending for ending in endings]
            rows += example.texts
        marked |= {condition.feature for condition in self.result.claim.conditions}
        return headings, [
            (show(name), [row[at] for row in rows], name in marked)
            for at, name in enumerate(self.result.domain.names)
        ]


@dataclass(frozen=True)
class SurveyLine:
    """What a survey found of one feature. `monotone` has the rising claim and the falling one."""

    feature: str
    influence: Check
    monotone: tuple[Check, ...]

    @property
    def findings(self) -> list[Finding]:
        """Its checks, each with a name."""
        named = zip(
            ("influence", "rising", "falling"), (self.influence, *self.monotone), strict=False
        )
        return [Finding(f"{self.feature}: {name}", check) for name, check in named]

    @property
    def cells(self) -> dict[str, str]:
        """Its line of the table, by heading."""
        check, count = self.influence, self.influence.count
        answers = {"holds": "never (proved)", "fails": "yes", "unknown": "unknown"}
        effect = "a decision" if check.claim.at_most is None else "a prediction"
        cells = {f"Changes {effect}": answers[check.status]}
        if count is not None:
            own = f"{count.broken:,} of {count.counted:,}" if count.counted else "not counted"
            cells["Rows of data affected"] = own
            cells["Greatest change in data"] = (
                figures(check.data_worst or 0, 4) if count.counted else "?"
            )
        bound = check._rounded(check.bound or 0.0, up=True)
        worst = figures(check.worst or 0, 4)
        anywhere = f"{worst} found, at most {bound}" if check.bound else "0 (proved)"
        return cells | {"Greatest change anywhere": anywhere, "Monotone": self._direction}

    @staticmethod
    def notes(lines: Sequence["SurveyLine"]) -> list[str]:
        """What a reader of a whole survey must know."""
        whose = [text for line in lines for own in line.monotone for text in own._whose_score()]
        opening = " ".join(["Changes are in the raw score.", *whose[:1], STAND_INS])
        return [opening, *map(str, lines[0].influence.caveats)]

    @property
    def _direction(self) -> str:
        statuses = [check.status for check in self.monotone]
        if not statuses:
            return "not asked" if self.influence.bound else "flat (proved)"
        if "holds" in statuses:
            way = "flat" if "fails" not in statuses and "unknown" not in statuses else None
            return f"{way or ('rising' if statuses[0] == 'holds' else 'falling')} (proved)"
        return "unknown" if "unknown" in statuses else "no"

    def __str__(self) -> str:
        cells = (
            f"{name.lower()}: {text}" for name, text in self.cells.items() if text != "not asked"
        )
        return f"{show(self.feature)}: {'; '.join(cells)}."


def render_validation(
    findings: Sequence[Finding], survey: Sequence[SurveyLine], sources: Sequence[tuple[str, str]]
) -> Iterator[str]:
    """The page, piece by piece."""
    failed = [finding.name for finding in findings if finding.status == "fails"]
    first = findings[0].result
    return from_template(
        "validation.html",
        findings=findings,
        survey=survey,
        survey_notes=SurveyLine.notes(survey) if survey else [],
        counts=Counter(finding.status for finding in findings).most_common(),
        pictured=set(failed[:_MOST_PICTURES]),
        domain=first.domain,
        fingerprint=first.model_fingerprint,
        sources=sources,
        show=show,
        picture=_picture,
    )


def _picture(check: Check) -> str:
    """A failure as a PNG file in base 64."""
    from matplotlib.figure import Figure

    from whycert.report.check_plots import figure_size, plot_check

    figure, file = Figure(figure_size(check), layout="constrained"), io.BytesIO()
    plot_check(check, ax=figure.subplots())
    figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    return base64.b64encode(file.getvalue()).decode()
