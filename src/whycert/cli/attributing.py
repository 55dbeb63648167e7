"""The `attribute` command."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from whycert.cli import text_inputs
from whycert.cli.delivery import deliver
from whycert.cli.options import ModelOptions, RunOptions, TableOptions
from whycert.cli.outputs import check_destination
from whycert.cli.presentation import Presentation
from whycert.cli.runs import Record, Run
from whycert.cli.text_inputs import Inputs
from whycert.display import show
from whycert.errors import InputError
from whycert.subspace.attributing import attribute
from whycert.subspace.attribution import Attribution
from whycert.subspace.certificates.certify import EDITS
from whycert.subspace.ensemble import SAMPLES, SubspaceEnsemble
from whycert.subspace.inputs.hashed_words import HashedWords
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.inputs.pieces import Features


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How subsets are drawn. With a drop rate an ensemble votes, and its label is certified."""

    drop_rate: float | None
    samples: int | None
    seed: int
    mask_token: str | None
    groups: int | None
    edits: int | None
    top: int
    truncate: bool

    def __post_init__(self) -> None:
        if self.drop_rate is None and (self.edits or self.groups):
            raise InputError(
                f"{'--edits' if self.edits else '--groups'} is for a certificate, which covers an "
                "ensemble's votes and not the model's own scores. Give a --drop-rate, such as 0.8."
            )

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What a reader of the report must know of these options."""
        if self.drop_rate is None:
            most = f"at most {self.samples:,} queries each, " if self.samples else ""
            facts = [("Sampling", f"The model's own label, {most}seed {self.seed}")]
        else:
            subsets = f"{self.samples or SAMPLES:,} subsets, drop rate {self.drop_rate}"
            groups = f", {self.groups} hashed groups of words" if self.groups else ""
            facts = [("Votes", f"{subsets}{groups}, seed {self.seed}")]
            facts += [("Edits", f"at most {self.edits or EDITS}")]
        facts += [("Top", str(self.top)), *[("Long texts", "cut to fit")] * self.truncate]
        return facts + ([("Mask token", show(self.mask_token))] if self.mask_token else [])


@dataclass(frozen=True)
class ModelJob:
    """Explains the label that the model gives each input."""

    model: Any
    options: dict[str, Any]

    def __call__(self, part: Inputs) -> Iterator[Record]:
        """Each input's record."""
        return (attribute(self.model, each, **self.options).to_dict() for each in part.items)


@dataclass(frozen=True)
class EnsembleJob:
    """Explains and certifies the label that an ensemble gives each input."""

    ensemble: SubspaceEnsemble
    edits: int
    top: int

    def __call__(self, part: Inputs) -> Iterator[Record]:
        """Each input's record."""
        return map(self.record, self.ensemble.explain_each(part.items, compare=True))

    def record(self, attribution: Attribution) -> Record:
        """An attribution, with its certificate unless every subset keeps the whole input."""
        certificate = None
        if not attribution.masks.all():
            count = len(attribution.features)
            certificate = attribution.certify(
                min(self.edits, count - 1), min(self.top, count)
            ).to_dict()
        return attribution.to_dict() | {"certificate": certificate}


def run_attribute(
    model: ModelOptions,
    text: str,
    column: str | None,
    reading: TableOptions,
    running: RunOptions,
    sampling: Sampling,
) -> None:
    """Explain a text, a file's texts, or an image. With no `column`, it is always a text."""
    path = None if column is None else text_inputs.as_file(text)
    is_image = path is not None and path.suffix.lower() in text_inputs.IMAGES
    files = {"the model": model.path if model.path.exists() else None, "the input": path}
    check_destination(running.out, files.values())
    parts: Callable[[int], Iterator[Inputs]]
    if path is None or is_image:
        item = path or text_inputs.checked(text, "The text")
        count, parts = 1, lambda _: iter([Inputs(1, [item])])
    else:
        parts = text_inputs.texts_of(path, column or "", reading)
        count = sum(len(part.items) for part in parts(1024))
    if not count:
        raise InputError(f"{path} holds no text. Put one on each line.")
    if is_image and sampling.groups:
        raise InputError("--groups hashes words. Leave it out for an image.")
    features: Features | None = Patches() if is_image else None
    features = HashedWords(groups=sampling.groups) if sampling.groups else features
    job = _job(text_inputs.open_model(model, truncate=sampling.truncate), features, sampling)
    facts = [] if files["the model"] else [("Model", show(model.path.as_posix()))]
    settings = (sampling, reading, column, None if path else text, files["the model"] or model.path)
    run = Run(job, parts, count, files, settings, facts + sampling.facts, may_fork=False)
    deliver(run, running, Presentation(image=path if is_image else None))


def _job(model: Any, features: Features | None, sampling: Sampling) -> ModelJob | EnsembleJob:
    options: dict[str, Any] = {"features": features, "seed": sampling.seed}
    options["mask_token"] = sampling.mask_token
    if sampling.drop_rate is None:
        return ModelJob(model, options | {"top": sampling.top, "max_queries": sampling.samples})
    options |= {"drop_rate": sampling.drop_rate, "n_samples": sampling.samples or SAMPLES}
    return EnsembleJob(SubspaceEnsemble(model, **options), sampling.edits or EDITS, sampling.top)
