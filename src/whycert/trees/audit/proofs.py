"""Puts a claim to the checker: the statement, and a proof searched for anew."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from whycert.checker import files
from whycert.checker.ranges import InvalidProofError, TooLargeError
from whycert.checker.refutation import ProofStep, Refutation
from whycert.checker.statement import COST_LIMIT, Model, Statement
from whycert.trees.audit.blends import BlendGoal
from whycert.trees.audit.errors import UnsettledError
from whycert.trees.audit.models import model_of
from whycert.trees.audit.regions import EntryTable, Options, Region
from whycert.trees.model.arrays import Floats, Longs
from whycert.trees.model.forest import Forest
from whycert.trees.search.budget import Budget
from whycert.trees.search.proving.driver import prove

_CUT_FORESTS: WeakKeyDictionary[Forest, dict[float, Forest]] = WeakKeyDictionary()
_DIGESTS: WeakKeyDictionary[Model, str] = WeakKeyDictionary()
_COST_ROUNDING = 1e-13  # more than a share's few roundings can add, so no cost is overstated
_STATEMENT_WORK = 200_000  # visits to nodes that take as long as making one


class Beats(NamedTuple):
    """That one label beats another in a forest, as it must to be the forest's label."""

    forest: Forest
    winner: int
    loser: int

    def without_bands(self) -> "Beats":
        """A band beats those below only past its lower cut-off, and others up to its upper one."""
        if (cutoff := self.forest.arithmetic.cutoff) is None or not cutoff.further:
            return self
        rises, lines = self.winner > self.loser, cutoff.switches
        value = lines[self.winner - 1][0] if rises else max(map(max, lines[: self.winner + 1]))
        if value not in (known := _CUT_FORESTS.setdefault(self.forest, {})):
            single = replace(cutoff, value=value, reversals=(), further=())
            known[value] = replace(
                self.forest, arithmetic=replace(self.forest.arithmetic, cutoff=single)
            )
        return Beats(known[value], int(rises), int(not rises))


@dataclass(frozen=True)
class RowLimits:
    """What rows must keep besides their options. Arrays run through all the features' options."""

    distances: Floats | None = None  # no limit: a row that is found prefers the least
    shares: Sequence[Floats] = ()  # In each, a row's options add up to at most 1. None is negative.
    orders: Sequence[tuple[int, int]] = ()  # The first feature may not exceed the second.
    tables: Sequence[EntryTable] = ()


@dataclass
class Prover:
    """Proves the claims of one result within a budget, and keeps the proofs if given a folder."""

    budget: Budget
    folder: Path | None = None
    name: str = ""  # of the result, in its proofs' file names
    kept: list[str] = field(default_factory=list)  # those names
    _blends: dict[tuple[Forest, int, int], BlendGoal] = field(default_factory=dict)

    def find(
        self,
        claim: str,
        region: Region,
        goals: Sequence[Beats],
        accepts: Callable[[Floats], bool],
        limits: RowLimits | None = None,
    ) -> Floats | None:
        """A row of the region that `accepts` takes, or None if provably none meets the goals.

        It is offered rows that meet every goal up to rounding. Raises UnsettledError if neither.
        """
        limits, values = limits or RowLimits(), _joined(tuple(region))[0].values
        plain = [goal.without_bands() for goal in goals if not goal.forest.arithmetic.blend]
        blends = [self._blend(goal) for goal in goals if goal.forest.arithmetic.blend]
        is_tighter = False

        def stops(chosen: Longs) -> bool:
            nonlocal is_tighter
            is_tighter = any(blend.tighten(values[chosen[: len(region)]]) for blend in blends)
            return is_tighter or accepts(values[chosen[: len(region)]])

        while True:
            self.budget.charge(_STATEMENT_WORK)
            self.require_budget()
            try:
                if (stated := _stated(region, plain, blends, limits)) is None:
                    return None
                refutation, distances = Refutation(*stated), np.zeros(len(stated[0].features))
                distances[: len(values)] = 0 if limits.distances is None else limits.distances
                attempt = prove(refutation, distances, stops, self.budget)
            except TooLargeError as excess:
                raise UnsettledError(f"its proof is too large: {excess}.") from None
            except InvalidProofError as fault:
                raise UnsettledError(f"the checker rejected its proof: {fault}.") from None
            if attempt.solution is None:
                break
            if not is_tighter:
                return values[attempt.solution[: len(region)]]
        if refutation.box is not None:  # Only the checker's word counts.
            self.require_budget()
            raise UnsettledError("it turns on a row within rounding of a tie or a limit.")
        if self.folder is not None:
            self._keep(self.folder, claim, goals[0].forest, *stated, attempt.steps)
        return None

    def require_budget(self) -> None:
        """Give up if the work or the time is spent."""
        if self.budget.spent:
            raise UnsettledError(f"the {'budget' if self.budget.left <= 0 else 'time'} ran out.")

    def _blend(self, goal: Beats) -> BlendGoal:
        """A blend's labels are bands, as in `Beats.without_bands`."""
        forest, rises = goal.forest, goal.winner > goal.loser
        key = forest, goal.winner - rises, 1 if rises else -1
        if key not in self._blends:  # What one claim shows of the blend serves the next.
            self._blends[key] = BlendGoal(*key)
        return self._blends[key]

    def _keep(
        self,
        folder: Path,
        claim: str,
        forest: Forest,
        proved: Statement,
        models: list[Model],
        steps: list[ProofStep],
    ) -> None:
        for model in models:
            if model not in _DIGESTS:
                _DIGESTS[model] = files.digest(files.arrays_of(model))
            if not (path := folder / f"model-{_DIGESTS[model]}.npz").exists():
                _write(path, files.arrays_of(model))
        names = [*forest.grid.domain.names]
        names += ["a member's floor"] * (len(proved.starts) - 1 - len(names))
        about = {
            "version": np.array(files.VERSION),
            "claim": np.array(claim),
            "names": np.array(names),
            "models": np.array([_DIGESTS[model] for model in models]),
        }
        arrays = {**about, **files.arrays_of(proved), **_packed(steps)}
        self.kept.append(f"proof-{self.name}-{len(self.kept) + 1}.npz")
        _write(folder / self.kept[-1], arrays)


@lru_cache(maxsize=2)  # Each rival label has a statement about the same region.
def _joined(region: tuple[Options, ...]) -> tuple[Options, Longs]:
    """All of a region's options, and the feature of each."""
    return Options.joined(region), np.arange(len(region)).repeat(list(map(len, region)))


def _stated(
    region: Region, plain: Sequence[Beats], blends: Sequence[BlendGoal], limits: RowLimits
) -> tuple[Statement, list[Model]] | None:
    """A statement and its models, or None if a table has no entry and so no row fits it."""
    goals = [(model_of(forest), winner, loser) for forest, winner, loser in plain]
    lines, tables = [*limits.shares], [(0, table) for table in limits.tables]
    tables += [(0, table) for blend in blends for table in blend.exclusions(region)]
    region, size = [*region], len(_joined(tuple(region))[1])
    for blend in blends:
        lines.append(np.concatenate([np.zeros(size), *blend.shares()]))
        for model, floors in zip(blend.models, blend.floors(), strict=True):
            starts = size + np.arange(len(floors))
            tables.append((len(goals), EntryTable.of_ranges(starts, starts + 1, floors.lows)))
            goals.append((model, 0, 1))
            region.append(floors)
            size += len(floors)
    if not all(len(table.charges) for _, table in tables):
        return None

    shares, (options, features) = np.zeros((len(lines), size)), _joined(tuple(region))
    for own, line in zip(shares, lines, strict=True):
        own[: len(line)] = line
    counts = [len(table.charges) for _, table in tables]
    ranges = [
        table.ranges + np.array([[first], [0], [0]])
        for first, (_, table) in zip(np.cumsum([0, *counts]), tables, strict=False)
    ]
    owners = np.array([[goal for goal, _ in tables], range(len(tables))], np.int64)
    models = list(dict.fromkeys(model for model, _, _ in goals))
    statement = Statement(
        features=features,
        lows=options.lows,
        highs=options.highs,
        costs=(np.minimum(shares * (1 - _COST_ROUNDING), 2) * COST_LIMIT).astype(np.int64),
        orders=np.array(limits.orders, np.int64).reshape(-1, 2),
        goals=np.array([(models.index(goal[0]), *goal[1:]) for goal in goals]),
        entries=owners.repeat(counts, axis=1),
        charges=np.concatenate([np.empty(0), *(table.charges for _, table in tables)]),
        ranges=np.hstack([np.empty((3, 0), np.int64), *ranges]),
    )
    return statement, models


def _packed(steps: Sequence[ProofStep]) -> files.Arrays:
    """Steps as two arrays: each one's cut, side and number of keys; and all its other numbers."""
    heads = [(step.cut, step.upper_first, len(step.keys)) for step in steps]
    numbers = [np.empty(0, np.int64)]
    for step in steps:
        numbers += step.weights, step.prices, np.diff(step.keys, prepend=0), step.multipliers
    return {
        "steps": np.array(heads, np.int64).reshape(-1, 3),
        "numbers": np.concatenate(numbers),
    }


def _write(path: Path, arrays: files.Arrays) -> None:
    """Write a file whole or not at all. Several processes may write the same one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with draft.open("xb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    draft.replace(path)
