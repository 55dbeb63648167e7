"""Asks CP-SAT for a point of a region where one label might overtake another.

Each tree picks one leaf, and a split's leaves on one side need that side's literal. The sums are
integers that never understate the rival's lead, so "no such point" is a proof.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ortools.sat.python import cp_model

from whycert.trees.audit.errors import UnsettledError
from whycert.trees.model.arrays import LEAF, Floats
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import unpack_cells

_POLL_SECONDS = 0.05  # how soon the deadline and Ctrl-C are noticed
_UNIT_BITS = 30  # The largest score is about 2**30 units, so that no sum overflows 64 bits.
_OUT_OF_TIME = "its rows were replayed, but the time ran out before its proof was made again."


@dataclass(frozen=True, eq=False)
class Choices:
    """The cells that a region lets one feature take, in order, with a value from each."""

    cells: NDArray[np.intp]
    values: Floats
    missing: bool


@dataclass(frozen=True)
class _Split:
    """A split that the region straddles, with the leaves on each side as ranges of a tree's."""

    feature: int
    sides: bytes  # for each choice, and then for missing if allowed: whether it goes left
    first: int
    middle: int
    end: int


def possible_counterexamples(
    forest: Forest, region: Sequence[Choices], label: int, rivals: Sequence[int], deadline: float
) -> Iterator[Floats]:
    """Rows of the region that may get a rival's label. Once they run out, no other row does.

    Rows within rounding of a tie are among them, so each must be put to the real model. The
    `deadline` is a moment on the monotonic clock.
    """
    trees = [_reached(forest, root, region, deadline) for root in forest.roots.tolist()]
    for rival in rivals:
        yield from _Program(forest, region, trees, rival, label).solutions(deadline)


def _reached(
    forest: Forest, root: int, region: Sequence[Choices], deadline: float
) -> tuple[list[int], list[_Split]]:
    """The leaves of a tree that the region reaches, left to right, and the splits between them."""
    if time.monotonic() >= deadline:
        raise UnsettledError(_OUT_OF_TIME)
    leaves: list[int] = []
    splits: list[_Split] = []
    marks: list[int] = []  # how many leaves there were at each open split's start and middle
    pending: list[Any] = [root]  # nodes; None, for a split's middle; and its test, for its end
    while pending:
        task = pending.pop()
        if task is None:
            marks.append(len(leaves))
        elif isinstance(task, tuple):
            middle, first = marks.pop(), marks.pop()
            splits.append(_Split(task[0], task[1], first, middle, len(leaves)))
        elif (node := forest.nodes[task])["feature"] == LEAF:
            leaves.append(int(node["leaf"]))
        elif (sides := _sides(forest, node, region[node["feature"]])).all() or not sides.any():
            pending.append(int(node["left" if sides[0] else "right"]))
        else:
            marks.append(len(leaves))
            test = (int(node["feature"]), sides.tobytes())
            pending += [test, int(node["right"]), None, int(node["left"])]
    return leaves, splits


def _sides(forest: Forest, node: Any, choices: Choices) -> NDArray[np.bool_]:
    if node["categorical"]:
        size = forest.grid.sizes[node["feature"]]
        left = unpack_cells(forest.left_sets, np.array([node["cut"]]), size)[0, choices.cells]
    else:
        left = choices.cells <= node["cut"]
    return np.append(left, node["missing_left"]) if choices.missing else left


class _Program:
    def __init__(
        self,
        forest: Forest,
        region: Sequence[Choices],
        trees: Sequence[tuple[list[int], list[_Split]]],
        rival: int,
        label: int,
    ) -> None:
        self._model, self._region = cp_model.CpModel(), region
        self._tests: dict[int, dict[bytes, Any]] = defaultdict(dict)
        self._picks: list[tuple[list[Any], Floats]] = []  # each tree's literals, and their scores
        scores = forest.trees.scores
        lead, needed = _leads(forest, rival, label)
        terms, weights = [], []
        for leaves, splits in trees:
            if (scores[leaves] == scores[leaves[0]]).all():
                needed -= int(lead[leaves[0]])
                continue
            picks = [self._model.new_bool_var("") for _ in leaves]
            self._model.add_exactly_one(picks)
            for split in splits:
                tests = self._tests[split.feature]
                if split.sides not in tests:
                    tests[split.sides] = self._model.new_bool_var("")
                left = tests[split.sides]
                self._model.add_at_most_one([*picks[split.first : split.middle], ~left])
                self._model.add_at_most_one([*picks[split.middle : split.end], left])
            terms += picks
            weights += lead[leaves].tolist()
            self._picks.append((picks, scores[leaves]))
        self._model.add(cp_model.LinearExpr.weighted_sum(terms, weights) >= needed)
        for feature, tests in self._tests.items():
            self._relate(
                tests,
                len(region[feature].cells),
                region[feature].missing,
                by_sets=feature in forest.grid.by_sets,
            )

    def solutions(self, deadline: float) -> Iterator[Floats]:
        while (solver := self._solve(deadline)) is not None:
            yield np.array([self._value(solver, at) for at in range(len(self._region))])
            # Every row with these leaf scores gets the same label.
            others = []
            for picks, scores in self._picks:
                own = scores[[solver.boolean_value(pick) for pick in picks].index(True)]
                others += [picks[at] for at in np.flatnonzero((scores != own).any(axis=1))]
            self._model.add_bool_or(others)

    def _relate(self, tests: dict[bytes, Any], cells: int, missing: bool, by_sets: bool) -> None:
        """Let a feature's tests take only the answers that one of its choices gives."""
        if not by_sets and not missing:  # Thresholds: each one implies the next.
            for lower, higher in pairwise(sorted(tests)):
                self._model.add_implication(tests[lower], tests[higher])
            return
        answers = np.unique(np.array([list(sides) for sides in tests], bool), axis=1)
        if by_sets:
            chosen = np.array([self._model.new_bool_var("") for _ in answers.T], object)
            self._model.add_exactly_one(chosen.tolist())
            for test, left in zip(tests.values(), answers, strict=True):
                self._model.add_exactly_one([*chosen[left], ~test])
            return
        # A number's thresholds keep their order unless it is missing, which fixes every test.
        absent = self._model.new_bool_var("")
        for sides, test in tests.items():
            self._model.add_implication(absent, test if sides[-1] else ~test)
            if len(set(sides[:cells])) == 1:
                self._model.add_implication(~absent, test if sides[0] else ~test)
        for lower, higher in pairwise(sorted(tests)):
            self._model.add_bool_or([absent, ~tests[lower], tests[higher]])
            if lower[:cells] == higher[:cells]:
                self._model.add_bool_or([absent, tests[lower], ~tests[higher]])

    def _value(self, solver: Any, feature: int) -> float:
        """A value of the feature that answers its tests as the solver did."""
        choices = self._region[feature]
        values = np.append(choices.values, [np.nan] * choices.missing)
        fits = np.ones(len(values), bool)
        for sides, test in self._tests.get(feature, {}).items():
            fits &= np.frombuffer(sides, bool) == solver.boolean_value(test)
        return float(values[fits][0])

    def _solve(self, deadline: float) -> Any:
        """Solve on another thread, so that this one stays free for Ctrl-C and the deadline."""
        if time.monotonic() >= deadline:
            raise UnsettledError(_OUT_OF_TIME)
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        solver.parameters.catch_sigint_signal = False
        solver.parameters.cp_model_presolve = False  # It gains nothing here, and is more to trust.
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(solver.solve, self._model)
            try:
                while not wait([run], _POLL_SECONDS).done:
                    if time.monotonic() >= deadline:
                        raise UnsettledError(_OUT_OF_TIME)
            finally:
                while not run.done():
                    solver.stop_search()
                    wait([run], _POLL_SECONDS)
        if run.result() == cp_model.INFEASIBLE:
            return None
        if run.result() not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            raise UnsettledError(_OUT_OF_TIME)
        return solver


def _leads(forest: Forest, rival: int, label: int) -> tuple[NDArray[np.int64], int]:
    """Each leaf's lead for the rival in units, rounded up, and the least sum that could win."""
    table = np.vstack([forest.trees.scores, forest.trees.base])[:, [rival, label]] * [1, -1]
    unit = math.ldexp(1.0, max(math.frexp(np.abs(table).max())[1] - _UNIT_BITS, -100))
    units = np.ceil(table / unit)
    if forest.rounding_error < unit:
        # Whole units add up exactly, so that a tie goes to the earlier label. Any other score
        # gets a unit to spare, which covers all rounding.
        leads = (units + (units * unit != table)).sum(axis=1).astype(np.int64)
        return leads[:-1], int(rival > label) - int(leads[-1])
    leads = units.sum(axis=1).astype(np.int64)
    return leads[:-1], -math.ceil(forest.rounding_error / unit) - int(leads[-1])
