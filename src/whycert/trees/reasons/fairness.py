"""Asks whether some features alone can change a label, with values from the data if possible."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from whycert.errors import InputError
from whycert.features.domain import Categorical
from whycert.trees.kernels.evaluation import decide
from whycert.trees.model.arrays import MISSING_CELL, Floats, Ints
from whycert.trees.queries.subject import Case, Rows
from whycert.trees.reasons.cores import shrink_core
from whycert.trees.reasons.finding import Finding, changes_of, finish, report, values_of
from whycert.trees.reasons.inquiry import QUESTION_WORK, Effort, Inquiry, inquire
from whycert.trees.reasons.regions import all_cells, moved, with_cells
from whycert.trees.reasons.wishes import Wishes
from whycert.trees.results.dependence import Dependence
from whycert.trees.search.outcome import Outcome

_TURNS_AHEAD = 2  # one question may use up one part in this many of the budget that is left


@dataclass(frozen=True)
class _Verdict:
    case: Case
    label: int
    finding: Finding | None = None
    witness: tuple[Floats, int] | None = None  # with its label
    outside: tuple[int, ...] = ()  # the features where it has a value that the data lacks
    within_data: bool | None = None


def find_dependences(
    features: Collection[int], effort: Effort, rows: Rows, n_jobs: int | None
) -> Iterator[Dependence]:
    """For each row, a reason without these features, or a witness that changes only them."""
    subject, imported = rows.subject, rows.subject.imported
    if subject.data is None:
        raise InputError(
            "dependence() needs the training rows, to tell real values from made-up ones. "
            "Use TreeExplainer(model, data=X_train)."
        )
    seen = {at: np.unique(subject.data[:, at]) for at in sorted(features)}
    for at, values in seen.items():
        if isinstance(feature := rows.schema.free.features[at], Categorical):
            seen[at] = values[values != len(feature.categories)]  # Unseen labels have no name.
    for verdict in inquire(subject, rows.cases(), partial(_judge, seen), effort, n_jobs):
        domain, row, witness = verdict.case.schema.free, verdict.case.row, verdict.witness
        yield Dependence(
            prediction=imported.label(verdict.label),
            features=tuple(domain.names[at] for at in seen),
            reason=report(subject, verdict.finding, Wishes()) if verdict.finding else None,
            flip=changes_of(domain, row, witness[0]) if witness else (),
            witness_prediction=imported.label(witness[1]) if witness else None,
            outside_data=tuple(domain.names[at] for at in verdict.outside),
            within_data=verdict.within_data,
            values=values_of(domain, row),
            domain=domain,
            model_fingerprint=imported.fingerprint,
        )


def _judge(seen: dict[int, Floats], inquiry: Inquiry) -> _Verdict:
    case, label, budget = Case(inquiry.row, inquiry.schema), inquiry.label, inquiry.effort.budget
    others = [at for at in inquiry.by_sensitivity() if at not in seen]
    width, renewed = len(inquiry.row), inquiry.budget.renewed
    answer = inquiry.solver.ask(~np.isin(np.arange(width), list(seen)), renewed(budget))
    if answer.core is not None:
        core = shrink_core(inquiry.solver, others, width, renewed(budget))
        return _Verdict(case, label, finding=finish(inquiry, core), within_data=False)
    if answer.witness is None:
        return _Verdict(case, label)
    search = _Search(inquiry, seen, answer.witness)
    within_data = search.keep_to_data()
    witness, outside = search.nearest_row()
    (other,) = inquiry.cite([witness])
    return _Verdict(case, label, None, (witness, other), outside, within_data if outside else True)


class _Search:
    """Improves a witness: values from the data first, then few changes, then small ones."""

    def __init__(self, inquiry: Inquiry, seen: dict[int, Floats], witness: Ints) -> None:
        self._inquiry, self._witness = inquiry, witness
        self._budget = inquiry.budget.renewed(inquiry.effort.budget)
        self._grid, self._seen = inquiry.forest.grid, seen
        self._seen_cells = {at: self._cells_of(at, values) for at, values in seen.items()}
        self._all = {at: all_cells(self._grid, inquiry.domain, at) for at in seen}
        self._allowed = dict(self._all)

    def keep_to_data(self) -> bool | None:
        """Hold features to seen values, then to the row's own. Say whether all could be seen."""
        point = self._inquiry.point
        real = {at: np.union1d(cells, point[at]) for at, cells in self._seen_cells.items()}
        possible = self._narrow(real)
        if not possible:
            for at, cells in real.items():
                self._narrow({at: cells})
        for at in real:
            self._narrow({at: point[at : at + 1]})
        return possible

    def nearest_row(self) -> tuple[Floats, tuple[int, ...]]:
        """The witness with the nearest seen values that work, and the features that have none."""
        inquiry, point = self._inquiry, self._witness.copy()
        values = {}
        for at in np.flatnonzero(point != inquiry.point).tolist():
            cells = np.unique(self._seen_cells[at])
            works = cells[decide(inquiry.forest, moved(point, at, cells)) != inquiry.label]
            choices = np.flatnonzero(np.isin(self._seen_cells[at], works))
            if len(choices):
                # Halves cannot overflow. A gap sorts last, so it is chosen only if nothing else is.
                distances = np.abs(self._seen[at][choices] / 2 - inquiry.row[at] / 2)
                best = choices[np.argsort(distances, kind="stable")[0]]
                point[at], values[at] = self._seen_cells[at][best], self._seen[at][best]
        row, changed = inquiry.row_at(point), np.flatnonzero(point != inquiry.point).tolist()
        for at in set(changed) & set(values):
            row[at] = values[at]
        return row, tuple(at for at in changed if at not in values)

    def _narrow(self, limits: dict[int, Ints]) -> bool | None:
        """Adopt further limits if a witness meets them. None means that the budget ran out."""
        allowed = self._allowed | limits
        if not all(self._witness[at] in cells for at, cells in limits.items()):
            found = self._find(allowed)
            if found.witness is None:
                return False if found.settled else None
            self._witness = found.witness
        self._allowed = allowed
        return True

    def _find(self, allowed: dict[int, Ints]) -> Outcome:
        """Look for a witness in these cells.

        A box cannot skip a number's cells, so it is split whenever a witness falls between them.
        """
        inquiry, waiting, settled = self._inquiry, [allowed], True
        while waiting:
            if self._budget.spent:
                return Outcome()
            part, box = waiting.pop(), self._grid.point_box(inquiry.point)
            for at, cells in part.items():
                box = with_cells(self._grid, box, at, cells)
            found = inquiry.solver.probe(box, self._budget.part(self._budget.left // _TURNS_AHEAD))
            self._budget.charge(QUESTION_WORK)
            settled &= found.settled
            if found.witness is None:
                continue
            strays = [at for at, cells in allowed.items() if found.witness[at] not in cells]
            if not strays:
                return found
            cells = part[strays[0]]
            below = cells < found.witness[strays[0]]
            waiting += [part | {strays[0]: half} for half in (cells[below], cells[~below])]
        return Outcome(refuted=settled)

    def _cells_of(self, at: int, values: Floats) -> Ints:
        numeric = not isinstance(self._inquiry.domain.features[at], Categorical)
        cells = self._grid.cuts[at].searchsorted(values) if numeric else values
        return np.where(np.isnan(values), MISSING_CELL, cells).astype(np.int32)
