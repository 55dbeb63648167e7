"""Finds the reasons of checked rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from whycert.features.domain import Domain
from whycert.features.schema import Schema
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.oracle import SearchSolver
from whycert.trees.queries.subject import Rows, Subject
from whycert.trees.queries.witnesses import witness_row
from whycert.trees.reasons.cores import Core, shrink_core
from whycert.trees.reasons.hitting import list_cores
from whycert.trees.reasons.inflation import widen
from whycert.trees.reasons.inquiry import Effort, Inquiry, inquire
from whycert.trees.reasons.wishes import Wishes
from whycert.trees.reasons.wording import Span, spans_of, word_rule
from whycert.trees.results.reasons import Alternatives, Flip, Reason

Changes = tuple[tuple[str, object], ...]

_BUDGET_PER_TIDYING = 10  # a further tenth of the budget may go to finding usual witnesses


@dataclass(frozen=True)
class Finding:
    """A reason in checked numbers, as a worker hands it back."""

    schema: Schema
    row: Floats
    label: int
    kept: list[int]
    needed: list[int]  # the features that have a witness
    witnesses: Floats
    labels: list[int]  # of the witnesses
    spans: dict[int, Span] | None
    narrow: list[int]  # the features whose spans might be wider
    smallest: bool | None


def find_reasons(
    wishes: Wishes, effort: Effort, rows: Rows, n_jobs: int | None
) -> Iterator[Reason]:
    """Each row's reason, in order, once the real model has confirmed its row and witnesses."""
    for finding in inquire(rows.subject, rows.cases(), partial(_find_one, wishes), effort, n_jobs):
        yield report(rows.subject, finding, wishes)


def find_alternatives(rows: Rows, wishes: Wishes, effort: Effort, limit: int) -> Alternatives:
    """Up to `limit` reasons of one row."""
    task = partial(_find_several, wishes, limit)
    ((findings, complete, settled),) = inquire(rows.subject, rows.cases(), task, effort, 1)
    reasons = tuple(report(rows.subject, finding, wishes) for finding in findings)
    return Alternatives(reasons, complete, settled)


def _find_one(wishes: Wishes, inquiry: Inquiry) -> Finding:
    order, budget = (
        wishes.order(inquiry.by_sensitivity()),
        inquiry.budget.renewed(inquiry.effort.budget),
    )
    if wishes.smallest:
        listing = list_cores(inquiry, order, wishes.costs(order), count=1, cheapest=True)
        return finish(inquiry, listing.cores[0], smallest=listing.settled)
    return finish(inquiry, shrink_core(inquiry.solver, order, len(inquiry.row), budget))


def _find_several(wishes: Wishes, limit: int, inquiry: Inquiry) -> tuple[list[Finding], bool, bool]:
    order = wishes.order(inquiry.by_sensitivity())
    # Only by looking for one more can a list of exactly `limit` be called complete.
    listing = list_cores(
        inquiry, order, wishes.costs(order), count=limit + 1, cheapest=wishes.smallest
    )
    cores = listing.cores[:limit]
    findings = [finish(inquiry, core, one_of=len(cores)) for core in cores]
    return findings, listing.settled and len(listing.cores) <= limit, listing.settled


def finish(
    inquiry: Inquiry, core: Core, *, smallest: bool | None = None, one_of: int = 1
) -> Finding:
    """Give a core its witness rows and its rule."""
    effort, needed = inquiry.effort, sorted(core.witnesses)
    rows = _witness_rows(inquiry, core, needed, effort.budget // (_BUDGET_PER_TIDYING * one_of))
    labels = inquiry.cite(rows)

    spans, narrow = None, []
    if effort.widen:
        widened = widen(inquiry, core, effort.budget // one_of)
        spans = spans_of(widened, inquiry.forest.grid, inquiry.domain, inquiry.row)
        narrow = widened.unproved
    schema, kept = inquiry.schema, core.kept.nonzero()[0].tolist()
    return Finding(
        schema, inquiry.row, inquiry.label, kept, needed, rows, labels, spans, narrow, smallest
    )


def _witness_rows(inquiry: Inquiry, core: Core, needed: list[int], budget: int) -> Floats:
    """A witness with a fraction or a gap where the data has none gives way to one without."""
    row, like_data = inquiry.row, inquiry.schema.usual
    points = np.array([core.witnesses[at] for at in needed], np.int32).reshape(-1, len(row))
    rows = inquiry.row_at(points)
    if odd := (~like_data.holds_each(rows)).nonzero()[0].tolist():
        usual, start, _ = inquiry.forests.place(row, like_data)
        search = SearchSolver(usual, like_data, start, inquiry.label)
        for at in odd:
            others = core.kept & (np.arange(len(row)) != needed[at])
            answer = search.ask(others, inquiry.budget.renewed(budget // len(odd)))
            if answer.witness is not None:
                rows[at] = witness_row(usual.grid, row, start, answer.witness)
    return rows


def report(subject: Subject, finding: Finding, wishes: Wishes) -> Reason:
    """A finding in the user's names and values."""
    imported, domain, row = subject.imported, finding.schema.free, finding.row
    prediction, rule = imported.label(finding.label), None
    if finding.spans is not None:
        rule = word_rule(
            finding.spans,
            finding.narrow,
            prediction=prediction,
            row=row,
            domains=(domain, finding.schema.usual),
            data=subject.data,
        )
    flips = zip(
        finding.needed, _changes(domain, row, finding.witnesses), finding.labels, strict=True
    )
    return Reason(
        prediction=prediction,
        features=tuple(domain.names[at] for at in finding.kept),
        flips=tuple(Flip(domain.names[at], own, imported.label(label)) for at, own, label in flips),
        values=values_of(domain, row),
        domain=domain,
        model_fingerprint=imported.fingerprint,
        widened=rule,
        smallest=finding.smallest,
        avoid=tuple(domain.names[at] for at in sorted(wishes.avoid)),
    )


def values_of(domain: Domain, row: Floats) -> tuple[object, ...]:
    """A checked row in the user's values."""
    return tuple(domain.decode(np.arange(len(row)), row))


def changes_of(domain: Domain, row: Floats, witness: Floats) -> Changes:
    """Where a witness differs from the row, in the user's names and values."""
    return _changes(domain, row, witness[None, :])[0]


def _changes(domain: Domain, row: Floats, witnesses: Floats) -> list[Changes]:
    lines, features = ((witnesses != row) > (np.isnan(witnesses) & np.isnan(row))).nonzero()
    names = map(domain.names.__getitem__, features.tolist())
    pairs = zip(names, domain.decode(features, witnesses[lines, features]), strict=True)
    counts = np.bincount(lines, minlength=len(witnesses)).tolist()
    return [tuple(islice(pairs, count)) for count in counts]
