"""The commands that explain a table's rows: `factors`, `reasons`, `importance` and `advice`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whycert.cli.advising import AdviceRequest, GroupSummary
from whycert.cli.delivery import deliver, deliver_importance
from whycert.cli.inputs import (
    label_named,
    open_explainer,
    open_table,
    read_references,
)
from whycert.cli.letter_files import check_folder
from whycert.cli.options import AdviceOptions, FactorChoices, ModelOptions, RunOptions, TableOptions
from whycert.cli.outputs import check_destination
from whycert.cli.pages import facts_of
from whycert.cli.presentation import Presentation
from whycert.cli.presenting import Extras, presentation_of
from whycert.cli.runs import Record, Run
from whycert.cli.table_files import Chunk
from whycert.errors import InputError
from whycert.trees.api.relations import check_derived, check_links, read_links
from whycert.trees.explainer import TreeExplainer
from whycert.trees.queries.options import read_toml
from whycert.trees.reasons.importance import target_position

_REHEARSAL_BUDGET = 3_000_000
_FACTORS_A_CHUNK = 2048  # rows, which share the work on each leaf


@dataclass(frozen=True)
class _Job:
    """Asks a question about rows, advises them, or both, under each method's options."""

    explainer: TreeExplainer
    question: tuple[str, dict[str, Any]] | None  # an explainer's method, and its options
    advice: dict[str, Any] | None
    budget: int | None
    extras: Extras

    def check(self, chunk: Chunk) -> None:
        rows = self.explainer._models.read(chunk.table)
        if self.advice is not None:
            check_links(rows, read_links(self.advice.get("order"), rows.schema.free))
            check_derived(rows, rows.model.derived)

    def __call__(self, chunk: Chunk) -> Iterator[Record]:
        extras = self.extras.of(self.explainer, chunk, self.budget)
        return (record | own for record, own in zip(self._answers(chunk), extras, strict=True))

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The options, for a report."""
        options = dict(self.question[1]) if self.question else {}
        if "against" in options and not isinstance(options["against"], str):
            is_default = options["against"] is None
            options["against"] = "rows with another label" if is_default else "the reference rows"
        if self.advice is not None:  # Further models are among the report's files.
            target = "any other label" if self.advice["target"] is None else self.advice["target"]
            options |= self.advice | {"target": target, "also": None}
        return facts_of(options | {"budget": "default" if self.budget is None else self.budget})

    def _answers(self, chunk: Chunk) -> Iterator[Record]:
        advice: list[Record] = []
        if self.advice is not None:
            found = self.explainer.advice_table(chunk.table, budget=self.budget, **self.advice)
            advice = [one.to_dict() for one in found]
        if self.question is None:
            yield from advice
            return
        method, options = self.question
        ask = getattr(self.explainer, method)
        for at, answer in enumerate(ask(chunk.table, budget=self.budget, **options)):
            yield answer.to_dict() | ({"advice": advice[at]} if advice else {})


def run_reasons(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions | None,
    *,
    widen: bool | None,
    smallest: bool,
    tolerance: float | None = None,
    budget: int | None,
) -> None:
    """Explain each row."""
    wanted: dict[str, Any] = {"widen": running.ending == ".html" if widen is None else widen}
    wanted |= {"smallest": smallest} | ({} if tolerance is None else {"tolerance": tolerance})
    request = AdviceRequest.of(advice, model) if advice else None
    explainer = _open(model, table, reading, running, request)
    advising = request.options(explainer, model, reading) if request else None
    presentation, codes = presentation_of(explainer, table, reading, running)
    extras = Extras.wanted(explainer, running, ("factors", "short_rule"), codes)
    job = _Job(explainer, ("reasons", wanted), advising, budget, extras)
    deliver(_prepare(job, model, table, reading, running, request), running, presentation)


def run_short_rules(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    options: dict[str, Any],
    *,
    budget: int | None,
) -> None:
    """Give each row a short rule, under the options of `short_rules`."""
    if model.data is None:
        raise InputError("A short rule is chosen and counted on the training table. Pass --data.")
    explainer = _open(model, table, reading, running, None)
    presentation, codes = presentation_of(explainer, table, reading, running)
    extras = Extras.wanted(explainer, running, ("factors",), codes)
    job = _Job(explainer, ("short_rules", options), None, budget, extras)
    deliver(_prepare(job, model, table, reading, running, None), running, presentation)


def run_factors(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    factors: FactorChoices,
    *,
    budget: int | None,
) -> None:
    """Give each row its principal factors."""
    _, run, presentation = _factors_run(model, table, reading, running, factors, budget)
    deliver(run, running, presentation)


def _factors_run(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    factors: FactorChoices,
    budget: int | None,
) -> tuple[TreeExplainer, Run, Presentation]:
    references = factors.against_file
    if model.data is None and references is None:
        raise InputError("Factors compare each row with the training table. Pass --data.")
    if references is not None and not references.exists():
        raise InputError(f"--against takes all, borderline or a file; got {factors.against!r}.")
    files = {"the codes": factors.codes, "the reference rows": references}
    check_destination(running.out, files.values())
    explainer = _open(model, table, reading, running, None)
    label = label_named(factors.label, explainer, "--label")
    presentation, codes = presentation_of(explainer, table, reading, running, label)
    if codes and factors.codes:
        raise InputError(f"Codes are given both in {running.wording} and by --codes. Keep one.")
    options = {
        "top": factors.top,
        "against": read_references(references, explainer, reading)
        if references
        else factors.against,
        "codes": read_toml("codes", factors.codes) if factors.codes else codes,
        "label": label,
    }
    job = _Job(
        explainer,
        ("factors_table", options),
        None,
        budget,
        Extras.wanted(explainer, running, (), None),
    )
    run = _prepare(job, model, table, reading, running, None)
    run = replace(run, files={**run.files, **files}, rows_a_chunk=_FACTORS_A_CHUNK)
    return explainer, run, presentation


def run_advice(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions,
    *,
    by: str | None,
    budget: int | None,
) -> None:
    """Advise each row, and count the plans `by` a column."""
    explainer = _open(model, table, reading, running, request := AdviceRequest.of(advice, model))
    presentation, codes = presentation_of(explainer, table, reading, running)
    extras = Extras.wanted(explainer, running, ("factors",), codes)
    job = _Job(explainer, None, request.options(explainer, model, reading), budget, extras)
    run = _prepare(job, model, table, reading, running, request)
    if by is None:
        deliver(run, running, presentation)
        return
    summary = GroupSummary.of(by, table, explainer, reading)
    deliver(run, running, presentation, observe=summary.add)
    print(summary)


def run_importance(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    *,
    target: str | None,
    method: Any,
    budget: int | None,
) -> None:
    """Score the features over all rows."""
    if method == "factors":
        explainer, run, presentation = _factors_run(
            model, table, reading, running, FactorChoices(), budget
        )
    else:
        explainer = _open(model, table, reading, running, None)
        presentation, _ = presentation_of(explainer, table, reading, running)
        is_page = running.ending == ".html"
        job = _Job(explainer, ("reasons", {"widen": is_page}), None, budget, Extras(is_page))
        run = _prepare(job, model, table, reading, running, None)
    position = target_position(explainer.labels, method, label_named(target, explainer))
    deliver_importance(run, running, presentation, explainer.labels, method, position)


def _files(
    model: ModelOptions, table: Path, advice: AdviceRequest | None
) -> dict[str, Path | None]:
    own = {"the model": model.path, "the table": table, "the data": model.data}
    return own | (advice.files if advice else {})


def _open(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceRequest | None,
) -> TreeExplainer:
    """The explainer, once the destination is known to be fit."""
    if running.letters is not None and advice and advice.given.target is None:
        raise InputError(
            "Give --target, the decision that people want. Without it, a letter would tell those "
            "who have that decision how to lose it."
        )
    inputs = [*_files(model, table, advice).values(), running.wording, running.template]
    check_destination(running.out, inputs)
    if running.letters is not None:
        check_folder(running.letters, running.out)
    return open_explainer(model, reading, derived=advice and advice.derived)


def _prepare(
    job: _Job,
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceRequest | None,
) -> Run:
    file = open_table(table, job.explainer, reading, job.check, model.decision)
    if running.jobs != 1:  # Workers then start with the kernels compiled.
        list(replace(job, budget=_REHEARSAL_BUDGET)(next(file.chunks(1))))
    settings = (
        job.question,
        advice and advice.given,
        job.budget,
        job.extras,
        reading,
        model.settings,
    )
    facts = [*model.facts, *facts_of({"derived": advice and advice.derived}), *job.facts]
    files = _files(model, table, advice)
    return Run(job, file.chunks, file.count, files, settings, facts, shares_calls=True)
