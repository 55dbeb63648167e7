"""From a user's table and options to problems, and from their answers to the real model."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Event
from typing import Any, Protocol, TypeVar

import numpy as np

from whycert.display import listing, native, show
from whycert.errors import InputError, ModelError, require_count
from whycert.features.domain import is_ignored
from whycert.features.rows import CellError, is_missing
from whycert.trees.kernels.evaluation import decide, locate, totals_of
from whycert.trees.model.arrays import Floats, Ints
from whycert.trees.model.forest import Forest
from whycert.trees.queries.runner import on_threads
from whycert.trees.queries.subject import Case, Rows
from whycert.trees.queries.witnesses import replay
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.attacks.methods import muc_attack, opt_attack
from whycert.trees.recourse.columns import columns_of
from whycert.trees.recourse.constraints import Constraint
from whycert.trees.recourse.exact import nearest
from whycert.trees.recourse.metric import read_metric
from whycert.trees.recourse.plans import Method
from whycert.trees.recourse.problem import Problem
from whycert.trees.recourse.question import Question
from whycert.trees.recourse.reading import number
from whycert.trees.search.budget import Budget

DEFAULT_BUDGET = 500_000_000
# Nodes take longer to visit in a forest that outgrows the processor's caches.
_LARGE_FOREST, _LARGE_FOREST_BUDGET = 1_000_000, 300_000_000
_METHODS: dict[str, Method] = {"exact": nearest, "muc": muc_attack, "opt": opt_attack}
_EXACT_ONLY = ("allowed", "max_changes", "order", "probability", "fill")
_ROWS_A_REPLAY = 256


class Answer(Protocol):
    """What a search gives for one problem."""

    @property
    def rows(self) -> list[Floats]:
        """The rows for the real model to confirm."""


AnyAnswer = TypeVar("AnyAnswer", bound=Answer)


@dataclass(frozen=True)
class Effort:
    """How hard to try for each row."""

    budget: int | None
    timeout: float

    @classmethod
    def of(cls, budget: Any, timeout: Any) -> "Effort":
        """Check a user's options."""
        seconds = math.inf if timeout is None else number("timeout", timeout)
        if seconds <= 0:
            raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}.")
        work = None if budget is None else min(require_count("budget", budget, least=0), 2**62)
        return cls(work, seconds)

    def work_on(self, forest: Forest) -> int:
        """The budget for each row."""
        default = _LARGE_FOREST_BUDGET if len(forest.nodes) > _LARGE_FOREST else DEFAULT_BUDGET
        return default if self.budget is None else self.budget


@dataclass(frozen=True)
class Aim:
    """The label to reach, the method, and the measure of distance, as the user gave them."""

    target: Any
    method: Any
    norm: Any
    scale: Any
    weights: Any
    seed: Any = 0


def read_method(aim: Aim, options: Mapping[str, Any], rows: Rows) -> Method:
    """The method that is asked for, unless it would have to ignore the norm or a constraint."""
    name, norm = aim.method, aim.norm
    if not isinstance(name, str) or name not in _METHODS:
        raise InputError(f"Unknown method {name!r}. Use one of {listing(_METHODS)}.")
    if name != "exact" and norm not in (None, "l2"):
        raise InputError(
            f"method={name!r} minimises 'l2', not {norm!r}. Leave out norm, or use method='exact'."
        )
    used = (key for key in _EXACT_ONLY if key in options and not _is_empty(options[key]))
    if name != "exact" and (refused := list(used)):
        raise InputError(f"method={name!r} cannot obey {listing(refused)}. Use method='exact'.")
    if name == "opt" and rows.subject.data is None:
        raise InputError(
            "method='opt' starts from training rows. Pass them: TreeExplainer(model, data=X)."
        )
    return _METHODS[name]


def check_links(rows: Rows, constraints: Iterable[Constraint]) -> None:
    """Refuse a table in which a row already breaks a link."""
    for link in (each for each in constraints if each.kind == "order"):
        names = rows.schema.free.names
        lesser, greater = (rows.checked.values[:, names.index(name)] for name in link.features)
        if (broken := lesser > greater).any():
            row = int(broken.argmax())
            raise CellError(
                row,
                link.features[0],
                f"{show(lesser[row].item())} exceeds {link.features[1]!r}, which is "
                f"{show(greater[row].item())}, so the row already breaks a link of order. "
                "Correct the row, or drop the link.",
            )


def _is_empty(option: Any) -> bool:
    return isinstance(option, Sized) and not len(option)


class Asker:
    """Asks one checked question of each row of any table that has the same domain as `rows`."""

    def __init__(
        self, rows: Rows, aim: Aim, constraints: tuple[Constraint, ...], *, gaps: bool = False
    ) -> None:
        self._data, self._method = rows.subject.data, aim.method
        self._imported = rows.subject.imported
        self._forest, domain = rows.subject.forests.accepted, rows.schema.free
        columns = columns_of(rows.subject)
        fixed = {each.features[0] for each in constraints if each.kind == "immutable"}
        norm = ("l1" if aim.method == "exact" else "l2") if aim.norm is None else aim.norm
        self._metric = read_metric(norm, aim.scale, aim.weights, domain, columns, fixed)
        self._actions = ActionSet(self._forest.grid, domain, columns, constraints, gaps)
        self._target = self._position(aim.target)
        self._seed = require_count("seed", aim.seed, least=0)
        self._probability = next(
            (c.values[0] for c in constraints if c.kind == "probability"), None
        )
        self._stricter: dict[int, Forest] = {}
        if self._probability is not None and len(self._imported.labels) != 2:
            raise InputError(
                f"probability needs a model with two labels, and this has "
                f"{len(self._imported.labels)}. Leave it out."
            )
        self._links = [each for each in constraints if each.kind == "order"]
        self._always_binding = tuple(c for c in constraints if c.kind != "stays_missing")

    def answers(
        self,
        rows: Rows,
        solve: Callable[[Problem, Budget], AnyAnswer],
        effort: Effort,
        threads: int | None,
    ) -> Iterator[tuple[Question, AnyAnswer, list[Any]]]:
        """Each row's answer in order, with the labels that the real model gave its rows."""
        check_links(rows, self._links)
        cancelled, cases = Event(), list(rows.cases())
        points = locate(self._forest.grid, rows.checked.values)
        totals = totals_of(self._forest, points)
        labels = totals.argmax(axis=1).tolist()
        asked = iter(zip(cases, labels, strict=True))
        problems = map(self._problem, cases, points, totals, labels)
        task = partial(_solve, solve, effort=effort, cancelled=cancelled)
        try:
            found = on_threads(task, problems, 1 if len(cases) == 1 else threads)
            # One call of the real model costs more than a typical search, so rows share calls.
            while answers := list(islice(found, _ROWS_A_REPLAY)):
                own = list(islice(asked, len(answers)))
                given = iter(self._confirmed(own, answers))
                for (case, label), answer in zip(own, answers, strict=True):
                    yield self._question(case, label), answer, [next(given) for _ in answer.rows]
        finally:
            cancelled.set()

    def _position(self, target: Any) -> int | None:
        if target is None:
            return None
        labels = [native(label) for label in self._imported.labels]
        if not isinstance(target, Hashable) or is_missing(target) or target not in labels:
            raise InputError(
                f"The model has no label {native(target)!r:.80}. "
                f"Use one of {listing(labels, most=30)}."
            )
        return labels.index(target)

    def _problem(self, case: Case, point: Ints, totals: Floats, label: int) -> Problem:
        actions, stricter, free = self._actions, None, case.schema.free
        if free is not actions.domain and not free.has_numbers_of(actions.domain):
            actions = ActionSet(
                actions.grid, free, actions.columns, actions.constraints, actions.may_go_missing
            )
        if self._probability is not None:
            wanted = 1 - label if self._target is None else self._target
            if wanted not in self._stricter:
                least = np.float64(self._probability)  # which a float32 is not rounded to meet
                self._stricter[wanted] = self._imported.at_probability(wanted, least)
            stricter = self._stricter[wanted]
        return Problem(
            *(self._forest, stricter, case.row, point, totals, label, self._target),
            *(actions, self._metric, self._data, self._seed),
        )

    def _confirmed(self, asked: list[tuple[Case, int]], answers: list[AnyAnswer]) -> list[Any]:
        """Replay the rows and their answers, and return the label of each row of the answers."""
        owners = [label for (_, label), one in zip(asked, answers, strict=True) for _ in one.rows]
        rows = np.array([row for one in answers for row in one.rows] + [c.row for c, _ in asked])
        labels = decide(self._forest, locate(self._forest.grid, rows)).tolist()
        found = labels[: len(owners)]
        for new, old in zip(found, owners, strict=True):
            if new == old if self._target is None else new != self._target:
                raise AssertionError(
                    "A search gave a row the wrong label. Please report this fault."
                )
        replay(self._imported, rows, labels)
        if self._probability is not None and owners:
            probabilities = self._imported.original.predict_proba(rows[: len(owners)])
            reached = probabilities[np.arange(len(owners)), found].astype(np.float64)
            if (reached < self._probability).any():
                raise ModelError(
                    "The model's own predict_proba() contradicts whycert's copy. If the model was "
                    "edited in place, make a new TreeExplainer; if not, please report this."
                )
        return [self._imported.label(label) for label in found]

    def _question(self, case: Case, label: int) -> Question:
        domain, binding = case.schema.free, self._always_binding
        gaps = np.isnan(case.row).nonzero()[0].tolist()
        if held := {(domain.names[at],) for at in gaps if not is_ignored(domain.features[at])}:
            every = self._actions.constraints
            binding = tuple(c for c in every if c.kind != "stays_missing" or c.features in held)
        return Question(
            prediction=self._imported.label(label),
            target=None if self._target is None else self._imported.label(self._target),
            method=self._method,
            values=tuple(domain.decode(np.arange(len(case.row)), case.row)),
            metric=self._metric,
            constraints=binding,
            domain=domain,
            model_fingerprint=self._imported.fingerprint,
        )


def _solve(
    solve: Callable[[Problem, Budget], AnyAnswer],
    problem: Problem,
    effort: Effort,
    cancelled: Event,
) -> AnyAnswer:
    return solve(problem, Budget(effort.work_on(problem.forest), effort.timeout, cancelled))
