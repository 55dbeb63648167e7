"""Runs each kind of question on a table, and puts the answers in the user's terms."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from whycert.errors import InputError, require_count
from whycert.features.domain import Domain, Numeric
from whycert.trees.model.arrays import Floats
from whycert.trees.queries.subject import Rows
from whycert.trees.recourse.asking import Aim, Asker, Effort, read_method
from whycert.trees.recourse.columns import columns_of
from whycert.trees.recourse.constraints import Constraint
from whycert.trees.recourse.exact import nearest
from whycert.trees.recourse.keeping import Keeper
from whycert.trees.recourse.options import read_constraints
from whycert.trees.recourse.plans import Method, Way, find_ways
from whycert.trees.recourse.problem import Finding, Problem
from whycert.trees.recourse.question import Question, new_values_of
from whycert.trees.results.advice import Advice, Plan, Step
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.search.budget import Budget

_ASKERS: Keeper[tuple[Asker, Method]] = Keeper()


def find_counterfactuals(
    aim: Aim, options: Mapping[str, Any], effort: Effort, rows: Rows, threads: int | None
) -> Iterator[Counterfactual]:
    """Each row's counterfactual, in order."""
    asker, method = _asker(rows, aim, options, round_steps=False)
    answers = asker.answers(rows, partial(_solved, method), effort, threads)
    for row, answer in zip(rows.checked.values, answers, strict=True):
        yield _counterfactual(row, *answer)


def find_radii(
    aim: Aim, missing: bool, effort: Effort, rows: Rows, threads: int | None
) -> Iterator[Radius]:
    """Each row's robustness radius, in order."""
    if missing:  # wherever the model accepts that, whatever gaps the data has
        pairs = zip(rows.schema.free.features, rows.schema.accepted.features, strict=True)
        free = Domain(tuple(replace(own, missing=widest.missing) for own, widest in pairs))
        rows = replace(rows, schema=replace(rows.schema, free=free))

    def make() -> tuple[Asker, Method]:
        names = () if missing else rows.schema.free.names
        constraints = tuple(Constraint("stays_missing", (name,)) for name in names)
        return Asker(rows, aim, constraints, gaps=missing), nearest

    asker, method = _ASKERS.get(rows, ("radius", missing, *vars(aim).values()), make)
    answers = asker.answers(rows, method, effort, threads)
    for row, answer in zip(rows.checked.values, answers, strict=True):
        yield Radius(answer[1].bound, missing, _counterfactual(row, *answer))


def find_advice(
    aim: Aim,
    options: Mapping[str, Any],
    plans: int,
    effort: Effort,
    rows: Rows,
    threads: int | None,
) -> Iterator[Advice]:
    """Each row's advice, in order."""
    if "mutable" not in options and "immutable" not in options:
        raise InputError(
            "Say which features may change, with mutable=[...] or immutable=[...], so that the "
            "advice never asks for what a person cannot do."
        )
    if rows.subject.data is None:
        raise InputError(
            "Advice takes its steps and ranges from the training rows. "
            "Pass them: TreeExplainer(model, data=X)."
        )
    asker, method = _asker(rows, aim, options, round_steps=True)
    solve = partial(find_ways, method=method, most=require_count("plans", plans, least=1))
    answers = asker.answers(rows, solve, effort, threads)
    for row, (asked, ways, labels) in zip(rows.checked.values, answers, strict=True):
        made = (_plan(asked, row, *pair) for pair in zip(ways.ways, labels[::2], strict=True))
        obstacles = tuple(each for each in ways.obstacles if each in asked.constraints)
        yield Advice(
            **vars(asked),
            status=ways.best.status,
            plans=tuple(made),
            obstacles=obstacles,
            obstacles_proved=ways.obstacles_proved,
        )


def _asker(
    rows: Rows, aim: Aim, options: Mapping[str, Any], *, round_steps: bool
) -> tuple[Asker, Method]:
    def make() -> tuple[Asker, Method]:
        columns = columns_of(rows.subject)
        constraints = read_constraints(options, rows.schema.free, columns, round_steps=round_steps)
        method = read_method(aim, options, rows)
        return Asker(rows, aim, constraints), method

    return _ASKERS.get(rows, (round_steps, options, *vars(aim).values()), make)


def _solved(method: Method, problem: Problem, budget: Budget) -> Finding:
    return Finding(problem.row, 0.0, 0.0) if problem.is_solved else method(problem, budget)


def _counterfactual(
    row: Floats, asked: Question, found: Finding, labels: list[Any]
) -> Counterfactual:
    return Counterfactual(
        **vars(asked),
        status=found.status,
        distance=None if found.row is None else found.distance,
        lower_bound=found.distance if found.status == "optimal" else found.bound,
        new_prediction=labels[0] if labels else None,
        new_values=() if found.row is None else new_values_of(asked.domain, row, found.row),
        seconds=found.seconds,
    )


def _plan(asked: Question, row: Floats, way: Way, label: Any) -> Plan:
    names, steps = asked.domain.names, []
    for name, new in new_values_of(asked.domain, row, way.row):
        at = names.index(name)
        far = float(way.far[at]) if isinstance(asked.domain.features[at], Numeric) else new
        steps.append(Step(name, asked.values[at], new, far))
    return Plan(tuple(steps), way.distance, label, tuple(zip(names, asked.values, strict=True)))
