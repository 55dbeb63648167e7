"""The commands that explain a table's rows: `reasons`, `importance` and `advice`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whycert.cli.delivery import deliver, deliver_importance
from whycert.cli.inputs import column_names, label_named, open_explainer, open_table
from whycert.cli.options import AdviceOptions, ModelOptions, RunOptions, TableOptions
from whycert.cli.outputs import check_destination
from whycert.cli.runs import Record, Run
from whycert.cli.table_files import Chunk
from whycert.errors import InputError
from whycert.trees.api.constraints import check_links, merged, read_links
from whycert.trees.explainer import TreeExplainer
from whycert.trees.reasons.importance import target_position

_REHEARSAL_BUDGET = 3_000_000


@dataclass(frozen=True)
class _Job:
    """Finds rows' reasons, advice, or both, under the options that each method takes."""

    explainer: TreeExplainer
    reasons: dict[str, Any] | None
    advice: dict[str, Any] | None
    budget: int | None

    def check(self, chunk: Chunk) -> None:
        rows = self.explainer._models.read(chunk.table)
        if self.advice is not None:
            check_links(rows, read_links(self.advice.get("order"), rows.schema.free))

    def __call__(self, chunk: Chunk) -> Iterator[Record]:
        advice: list[Record] = []
        if self.advice is not None:
            found = self.explainer.advice_table(chunk.table, budget=self.budget, **self.advice)
            advice = [one.to_dict() for one in found]
        if self.reasons is None:
            yield from advice
            return
        for at, reason in enumerate(
            self.explainer.reasons(chunk.table, budget=self.budget, **self.reasons)
        ):
            yield reason.to_dict() | ({"advice": advice[at]} if advice else {})


def run_reasons(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions | None,
    *,
    widen: bool | None,
    smallest: bool,
    budget: int | None,
) -> None:
    """Explain each row."""
    wanted = {"widen": _is_page(running) if widen is None else widen, "smallest": smallest}
    explainer = _open(model, table, reading, running, advice)
    job = _Job(explainer, wanted, _advice_options(advice, explainer) if advice else None, budget)
    deliver(_prepare(job, model, table, reading, running, advice), running)


def run_advice(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions,
    *,
    budget: int | None,
) -> None:
    """Advise each row."""
    explainer = _open(model, table, reading, running, advice)
    job = _Job(explainer, None, _advice_options(advice, explainer), budget)
    deliver(_prepare(job, model, table, reading, running, advice), running)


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
    explainer = _open(model, table, reading, running, None)
    position = target_position(explainer.labels, method, label_named(target, explainer))
    job = _Job(explainer, {"widen": _is_page(running), "smallest": False}, None, budget)
    run = _prepare(job, model, table, reading, running, None)
    deliver_importance(run, running, explainer.labels, method, position)


def _is_page(running: RunOptions) -> bool:
    return running.out is not None and running.out.suffix.lower() == ".html"


def _files(
    model: ModelOptions, table: Path, advice: AdviceOptions | None
) -> dict[str, Path | None]:
    constraints = advice.constraints if advice else None
    return {
        "the model": model.path,
        "the table": table,
        "the data": model.data,
        "the constraints": constraints,
    }


def _open(
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions | None,
) -> TreeExplainer:
    """The explainer, once the mistakes that take no work to find are ruled out."""
    check_destination(running.out, _files(model, table, advice).values())
    if advice is not None:
        given = merged(
            advice.constraints, {"mutable": advice.mutable, "immutable": advice.immutable}
        )
        if not {"mutable", "immutable"} & given.keys():
            raise InputError(
                "Say which columns may change: give --mutable or --immutable, or one of those "
                "keys in the --constraints file."
            )
        if model.data is None:
            raise InputError(
                "Advice takes its steps and ranges from the training table. Pass --data."
            )
    return open_explainer(model, reading)


def _advice_options(advice: AdviceOptions, explainer: TreeExplainer) -> dict[str, Any]:
    columns = {
        "mutable": column_names(advice.mutable, explainer.domain.names),
        "immutable": column_names(advice.immutable, explainer.domain.names),
    }
    aim = {
        "target": label_named(advice.target, explainer),
        "plans": advice.plans,
        "method": advice.method,
    }
    return merged(advice.constraints, columns) | aim


def _prepare(
    job: _Job,
    model: ModelOptions,
    table: Path,
    reading: TableOptions,
    running: RunOptions,
    advice: AdviceOptions | None,
) -> Run:
    file = open_table(table, job.explainer, reading, job.check, model.decision)
    if running.jobs != 1:  # Workers then start with the kernels compiled.
        list(replace(job, budget=_REHEARSAL_BUDGET)(next(file.chunks(1))))
    settings = (job.reasons, job.advice, job.budget, reading, model.settings)
    return Run(job, file.chunks, file.count, _files(model, table, advice), settings, model.facts)
