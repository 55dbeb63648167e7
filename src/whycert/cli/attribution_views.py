"""An attribution's record as a person reads it: the model's own, or an ensemble's."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whycert.cli.runs import Record
from whycert.display import show
from whycert.report.page import Bar, Entry, Passage
from whycert.report.statuses import STATUSES

if TYPE_CHECKING:
    from whycert.report.attribution_plots import Scored

KINDS = "attribution", "model attribution"
CERTIFIED = "label certified", "detection certified"


def attribution_view(record: Record, image: Path | None) -> "_EnsembleView | _ModelView":
    """Open a record, which may be of an `image`."""
    return (_EnsembleView if record["kind"] == "attribution" else _ModelView)(record, image)


def attribution_status(record: Record) -> str:
    """What is certified; or, before that, that the label is not the model's own."""
    from whycert.subspace.certificates.results import Certificate

    if record["kind"] == "model attribution":
        return "within sampling error" if record["within_sampling_error"] else "estimated"
    if "other_prediction" in record:
        return "not the model's own label"
    own = record["certificate"] and Certificate.from_dict(record["certificate"])
    if own and (own.radius or own.detects):
        return CERTIFIED[not own.radius]
    return "nothing certified"


class _ModelView:
    def __init__(self, record: Record, image: Path | None) -> None:
        from whycert.subspace.model_attribution import ModelAttribution

        self._found, self._image = ModelAttribution.from_dict(record), image
        self._status = attribution_status(record)

    def text(self) -> str:
        return str(self._found)

    def lines(self) -> list[dict[str, Any]]:
        found = self._found
        best = [at for at in found.top(found.n_top) if found.scores[at] > 0]
        line = {
            "prediction": found.prediction,
            **({} if found.probability is None else {"probability": found.probability}),
            "top_features": _names(found, best),
            "top_positions": " ".join(map(str, best)),
            "top_scores": " ".join(f"{found.scores[at]:.3g}" for at in best),
            "scale": found.scale,
            "within_sampling_error": found.within_sampling_error,
            "caveats": " ".join(found._notes()),
        }
        return [line]

    def entry(self, number: int, name: str) -> Entry:
        entry = _entry(number, name, self._found, self._status, self._image)
        shaded, *charts = entry.passages
        # On one axis, what speaks against the label runs the other way, and to the same scale.
        chart = replace(charts[0], bars=[bar for own in charts for bar in own.bars])
        return replace(entry, score=self._found.probability, passages=[shaded, chart])


class _EnsembleView:
    def __init__(self, record: Record, image: Path | None) -> None:
        from whycert.subspace.attribution import Attribution
        from whycert.subspace.certificates.results import Certificate

        self._found, self._image = Attribution.from_dict(record), image
        self._certificate = record["certificate"] and Certificate.from_dict(record["certificate"])
        self._status = attribution_status(record)

    def text(self) -> str:
        return f"{self._found}\n{self._claims()}"

    def lines(self) -> list[dict[str, Any]]:
        found, certificate = self._found, self._certificate
        count = certificate.top if certificate else len(found.features)
        best, own = found.top(count), found.base_prediction
        # Without a vote for the model's label, every feature scores 0 for it.
        has_own = found.differs and found.vote_counts[own]
        sizes = certificate.detected.items() if certificate and certificate.detects else ()
        line = {
            "prediction": found.prediction,
            "votes": found.vote_counts[found.prediction],
            "top_features": _names(found, best),
            "top_positions": " ".join(map(str, best)),
            "radius": certificate.radius if certificate else 0,
            "detected": "; ".join(
                f"{size} of {edits}" for edits, size in sizes if size is not None
            ),
            "insertion_radius": certificate.insertion_radius if certificate else 0,
            "status": self._status,
            "base_prediction": "" if own is None else own,
            "base_top_features": _names(found, found.top(count, label=own) if has_own else []),
            "within_sampling_error": found.within_sampling_error,
            "caveats": " ".join(found._notes()),
        }
        return [line]

    def entry(self, number: int, name: str) -> Entry:
        heading, *rest = self._claims().split("\n")
        items = [line.strip() for line in rest if line.startswith("  ")]
        notes = [line for line in rest if not line.startswith("  ")]
        claims = Passage("Certificate", lead=heading, items=items, notes=notes)
        found = self._found
        entry = _entry(number, name, found, self._status, self._image)
        share = found.vote_counts[found.prediction] / len(found.votes)
        return replace(entry, score=share, passages=[*entry.passages, claims])

    def _claims(self) -> str:
        return str(
            self._certificate or "Every subset keeps the whole input, so nothing is certified."
        )


def _names(found: "Scored", positions: list[int]) -> str:
    return " | ".join(found.features[at] for at in positions)


def _entry(number: int, name: str, found: "Scored", status: str, image: Path | None) -> Entry:
    sections, place = found._sections(), found.origin.place
    passages = [
        Passage(
            lead=heading,
            bars=[Bar(f"{own} ({place} {at})", float(score), score) for own, at, score in rows],
        )
        for heading, rows in sections
    ]
    return Entry(
        number,
        name,
        show(found.prediction),
        factors=[(own, f"({score})") for own, _, score in sections[0][1]],
        statuses=[STATUSES[status]],
        caveats=[" ".join(notes)] if (notes := found._notes()) else [],
        passages=[_shaded(found, image), *passages],
    )


def _shaded(found: "Scored", image: Path | None) -> Passage:
    if image is None:
        return Passage(trusted_html=found.highlighted())
    from matplotlib.figure import Figure

    from whycert.report.attribution_plots import plot_patches

    figure, saved = Figure(figsize=(6.4, 5), layout="constrained"), io.BytesIO()
    plot_patches(found, image, ax=figure.add_subplot())
    figure.savefig(saved, format="png")
    source = f"data:image/png;base64,{base64.b64encode(saved.getvalue()).decode()}"
    return Passage(trusted_html=f'<img alt="The scores of the patches" src="{source}">')
