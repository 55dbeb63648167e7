"""The MUC paper's encoding for Z3 (formulas 1 to 8): a reference, and a second opinion.

It shares the forest and the point evaluator with the compiled search, and none of the search. A
feature's variable ranges over its cells. The paper adds exact rationals where the library rounds,
so near ties are let through, replayed, and blocked if they turn out spurious.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from fractions import Fraction
from typing import Any

import numpy as np
import z3

from whycert.errors import ModelError
from whycert.features.domain import Categorical, Domain
from whycert.trees.model.arrays import LEAF, MISSING_CELL, RANGE_WORDS, Floats, Ints, Mask
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import Grid, unpack_cells
from whycert.trees.queries.oracle import Oracle
from whycert.trees.queries.properties import Property
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome

MOST_TERMS = 1_000_000  # each leaf has one for each split above it and for each label
_POLL_SECONDS = 0.05
_MOST_RESOURCES = 2**32 - 1  # Z3's limit is an unsigned 32-bit number


class Z3Oracle(Oracle):
    """Asks Z3. Its unit of work is Z3's own resource count."""

    def __init__(self, wanted: Property, domain: Domain, origin: Ints) -> None:
        super().__init__(wanted, domain, origin)
        self._forest = forest = wanted.forest
        terms = (forest.depths[forest.nodes["feature"] == LEAF] + len(forest.trees.base)).sum()
        if terms > MOST_TERMS:
            raise ModelError(
                f"The model's encoding has {terms:,} terms, and solver='z3' takes at most "
                f"{MOST_TERMS:,}. Use the default solver."
            )
        # A context of its own keeps a row's answer independent of other rows and threads.
        self._context = z3.Context()
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(ctrl_c=False)  # Z3 would take the signal for a spent budget, and go on.
        self._solver.from_string("\n".join(_encode(wanted, domain, origin)))
        self._fixes = [z3.Bool(f"fix{at}", self._context) for at in range(len(origin))]
        self._boxes = itertools.count()

    def search_fixed(self, fixed: Mask, budget: Budget) -> Outcome:
        """See `Oracle.search_fixed`. The core is Z3's, which is seldom minimal."""
        found = self._solve([self._fixes[at] for at in np.flatnonzero(fixed)], budget)
        if found.witness is not None:
            return Outcome(np.where(fixed, self.origin, found.witness))
        if not found.refuted:
            return found
        core = np.zeros_like(fixed)
        core[[int(str(fix).removeprefix("fix")) for fix in self._solver.unsat_core()]] = 1
        return Outcome(refuted=True, core=core)

    def search(self, box: Ints, budget: Budget) -> Outcome:
        """See `Oracle.search`."""
        switch = f"box{next(self._boxes)}"
        inside = _join("and", _within(self._forest.grid, box))
        self._solver.from_string(f"(declare-const {switch} Bool) (assert (=> {switch} {inside}))")
        return self._solve([z3.Bool(switch, self._context)], budget)

    def _solve(self, assumptions: list[Any], budget: Budget) -> Outcome:
        counted = self._resources()
        while not budget.spent:
            self._solver.set(rlimit=min(budget.left, _MOST_RESOURCES))
            verdict = self._check(assumptions, budget)
            work = max(1, self._resources() - counted)
            budget.charge(work)
            counted += work
            if verdict == z3.unsat:
                return Outcome(refuted=True)
            if verdict == z3.unknown:
                break
            model = self._solver.model()
            witness = np.array(self._read_point(model), np.int32)
            if self.wanted.holds(witness[None, :])[0]:
                return Outcome(witness)
            self._block(model)
        return Outcome()

    def _check(self, assumptions: list[Any], budget: Budget) -> Any:
        """Run Z3 on another thread, so that this one stays free for Ctrl-C and the deadline."""
        with ThreadPoolExecutor(1) as pool:
            check = pool.submit(self._solver.check, *assumptions)
            try:
                while not budget.interrupted:
                    if wait([check], _POLL_SECONDS).done:
                        return check.result()
                return z3.unknown
            finally:
                while not check.done():
                    self._context.interrupt()
                    wait([check], _POLL_SECONDS)

    def _resources(self) -> int:
        statistics = self._solver.statistics()
        counted = "rlimit count" in statistics.keys()  # noqa: SIM118 (not a dict)
        return int(statistics.get_key_value("rlimit count")) if counted else 0

    def _read_point(self, model: Any) -> list[int]:
        def cell(at: int) -> int:
            if z3.is_true(model.eval(z3.Bool(f"missing{at}", self._context), True)):
                return MISSING_CELL
            value: Fraction = model.eval(z3.Real(f"x{at}", self._context), True).as_fraction()
            return math.ceil(value)

        return [cell(at) for at in range(len(self.origin))]

    def _block(self, model: Any) -> None:
        """Rule out these leaf scores, which give the same label wherever they occur."""
        trees, labels = range(len(self._forest.roots)), range(len(self._forest.trees.base))
        scores = [z3.Real(f"w{tree}_{at}", self._context) for tree in trees for at in labels]
        self._solver.add(z3.Or([score != model.eval(score, True) for score in scores]))


def _encode(wanted: Property, domain: Domain, point: Ints) -> Iterator[str]:
    """Formula 7 in SMT-LIB, with each conjunct of formula 8 behind a switch."""
    forest = wanted.forest
    for at, (feature, cell) in enumerate(zip(domain.features, point.tolist(), strict=True)):
        yield f"(declare-const x{at} Real) (declare-const missing{at} Bool)"
        size = feature.size if isinstance(feature, Categorical) else int(forest.grid.sizes[at])
        if at in forest.grid.by_sets:
            yield f"(assert (or missing{at} {_one_of(at, range(size))}))"
        else:
            yield f"(assert (<= 0.0 x{at} {size - 1}.0))"
        if not feature.missing:
            yield f"(assert (not missing{at}))"
        own = f"(and (not missing{at}) (= x{at} {cell}.0))"
        own = f"missing{at}" if cell == MISSING_CELL else own
        yield f"(declare-const fix{at} Bool) (assert (=> fix{at} {own}))"

    trees, labels = range(len(forest.roots)), range(len(forest.trees.base))
    for tree in trees:
        yield f"(declare-const rounds{tree} Bool)"
        yield " ".join(f"(declare-const w{tree}_{at} Real)" for at in labels)
        yield f"(assert {_join('or', _paths(forest, tree))})"  # formula 2

    # Formulas 3 and 4. The division by the number of trees does not change which label wins.
    for at in labels:
        terms = [_rational(forest.trees.base[at]), *(f"w{tree}_{at}" for tree in trees)]
        yield f"(define-fun total{at} () Real {_join('+', terms)})"
    always = forest.trees.allowance or _rounds(forest, forest.trees.base)
    rounds = "true" if always else _join("or", (f"rounds{tree}" for tree in trees))
    band = _rational(forest.rounding_error)
    wins = []
    for winner, losers in wanted.goals():
        leads = [
            f"(ite {rounds} (>= (+ total{winner} {band}) total{loser}) "
            f"({'>=' if winner < loser else '>'} total{winner} total{loser}))"
            for loser in losers.tolist()
        ]
        wins.append(leads[0] if len(leads) == 1 else _join("and", ["true", *leads]))
    yield f"(assert {_join('or', ['false', *wins])})"


def _within(grid: Grid, box: Ints) -> Iterator[str]:
    """Formula 12 for any box: a conjunct for each feature."""
    ranges = box[: grid.set_starts[0]].reshape(-1, RANGE_WORDS).tolist()
    for at, (low, high, missing) in enumerate(ranges):
        test = f"(<= {_rational(low)} x{at} {_rational(high)})"
        if at in grid.by_sets:
            held = unpack_cells(box, grid.set_starts[at : at + 1], grid.sizes[at])
            test = f"(and {test} {_one_of(at, np.flatnonzero(held))})"
        yield f"(ite missing{at} {'true' if missing else 'false'} {test})"


def _paths(forest: Forest, tree: int) -> Iterator[str]:
    """Formula 1, for each leaf of a tree."""
    pending: list[tuple[int, list[str]]] = [(forest.roots[tree], [])]
    while pending:
        at, conditions = pending.pop()
        node = forest.nodes[at]
        if node["feature"] != LEAF:
            left = _goes_left(forest, node)
            pending.append((node["right"], [*conditions, f"(not {left})"]))
            pending.append((node["left"], [*conditions, left]))
            continue
        scores = forest.trees.scores[node["leaf"]]
        values = [f"(= w{tree}_{at} {_rational(score)})" for at, score in enumerate(scores)]
        rounds = f"rounds{tree}" if _rounds(forest, scores) else f"(not rounds{tree})"
        yield _join("and", [*conditions, *values, rounds])


def _goes_left(forest: Forest, node: Any) -> str:
    at, cut = int(node["feature"]), int(node["cut"])
    if node["categorical"]:
        held = unpack_cells(forest.left_sets, np.array([cut]), forest.grid.sizes[at])
        test = _one_of(at, np.flatnonzero(held))
    else:
        test = f"(<= x{at} {_rational(cut)})"
    return f"(or missing{at} {test})" if node["missing_left"] else f"(and (not missing{at}) {test})"


def _rounds(forest: Forest, scores: Floats) -> bool:
    """Whether adding these scores can round. With no allowance, whole units cannot."""
    return bool(np.fmod(scores, forest.trees.unit).any())


def _one_of(at: int, cells: Iterable[int]) -> str:
    return _join("or", ["false", *(f"(= x{at} {cell}.0)" for cell in cells)])


def _join(operator: str, terms: Iterable[str]) -> str:
    return f"({operator} {' '.join(terms)})"


def _rational(value: float) -> str:
    exact = Fraction(value)
    size = f"(/ {abs(exact.numerator)}.0 {exact.denominator}.0)"
    return f"(- {size})" if exact < 0 else size
