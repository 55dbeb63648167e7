"""Puts a claim to the checker: the model's copy, the statement, and a proof searched for anew."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from whycert.checker import files
from whycert.checker.ranges import InvalidProofError, TooLargeError
from whycert.checker.refutation import ProofStep, Refutation
from whycert.checker.statement import COST_LIMIT, Model, Statement
from whycert.features.domain import Categorical
from whycert.trees.audit.errors import UnsettledError
from whycert.trees.audit.regions import Options, Region
from whycert.trees.model.arrays import LEAF, Floats, Longs
from whycert.trees.model.forest import Forest
from whycert.trees.model.grid import unpack_cells
from whycert.trees.search.budget import Budget
from whycert.trees.search.proving.driver import prove

_MODELS: WeakKeyDictionary[Forest, Model] = WeakKeyDictionary()
_CUT_FORESTS: WeakKeyDictionary[Forest, dict[float, Forest]] = WeakKeyDictionary()
_COST_ROUNDING = 1e-13  # more than a share's few roundings can add, so no cost is overstated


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


@dataclass
class Prover:
    """Proves the claims of one result within a budget, and keeps the proofs if given a folder."""

    budget: Budget
    folder: Path | None = None
    name: str = ""  # of the result, in its proofs' file names
    kept: list[str] = field(default_factory=list)  # those names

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
        if any(goal.forest.arithmetic.blend for goal in goals):
            raise UnsettledError("the checker takes one sum of trees, and this model has several.")
        limits, options = limits or RowLimits(), Options.joined(region)
        goals = [goal.without_bands() for goal in goals]
        forests = list(dict.fromkeys(goal.forest for goal in goals))
        shares = np.reshape(limits.shares, (len(limits.shares), len(options)))
        distances = np.zeros(len(options)) if limits.distances is None else limits.distances
        self.require_budget()
        try:
            statement = Statement(
                features=np.arange(len(region)).repeat([len(own) for own in region]),
                lows=options.lows,
                highs=options.highs,
                costs=(np.minimum(shares * (1 - _COST_ROUNDING), 2) * COST_LIMIT).astype(np.int64),
                orders=np.array(limits.orders, np.int64).reshape(-1, 2),
                goals=np.array([(forests.index(forest), *labels) for forest, *labels in goals]),
            )
            refutation = Refutation(statement, [model_of(forest) for forest in forests])
            attempt = prove(
                refutation, distances, lambda chosen: accepts(options.values[chosen]), self.budget
            )
        except TooLargeError as excess:
            raise UnsettledError(f"its proof is too large: {excess}.") from None
        except InvalidProofError as fault:
            raise UnsettledError(f"the checker rejected its proof: {fault}.") from None
        if attempt.solution is not None:
            return options.values[attempt.solution]
        if refutation.box is not None:  # Only the checker's word counts.
            self.require_budget()
            raise UnsettledError("it turns on a row within rounding of a tie or a limit.")
        if self.folder is not None:
            self._keep(self.folder, claim, statement, forests, attempt.steps)
        return None

    def require_budget(self) -> None:
        """Give up if the work or the time is spent."""
        if self.budget.spent:
            raise UnsettledError(f"the {'budget' if self.budget.left <= 0 else 'time'} ran out.")

    def _keep(
        self,
        folder: Path,
        claim: str,
        proved: Statement,
        forests: list[Forest],
        steps: list[ProofStep],
    ) -> None:
        names = []
        for forest in forests:
            names.append(files.digest(arrays := files.arrays_of(model_of(forest))))
            if not (path := folder / f"model-{names[-1]}.npz").exists():
                _write(path, arrays)
        about = {
            "version": np.array(files.VERSION),
            "claim": np.array(claim),
            "names": np.array(forests[0].grid.domain.names),
            "models": np.array(names),
        }
        arrays = {**about, **files.arrays_of(proved), **files.packed(steps)}
        self.kept.append(f"proof-{self.name}-{len(self.kept) + 1}.npz")
        _write(folder / self.kept[-1], arrays)


def model_of(forest: Forest) -> Model:
    """A forest in the checker's form. A cut-off is a label whose total never moves."""
    if forest not in _MODELS:
        trees, grid, precision = forest.trees, forest.grid, forest.arithmetic.precision
        cuts = [
            np.arange(size - 1.0) if isinstance(feature, Categorical) else own
            for feature, own, size in zip(grid.domain.features, grid.cuts, grid.sizes, strict=True)
        ]
        cut_starts, nodes = np.cumsum([0, *map(len, cuts)]), forest.nodes
        is_leaf = nodes["feature"] == LEAF
        scores, base = trees.scores[nodes["leaf"][is_leaf]], trees.base
        if (scores.astype(precision) != scores).any() or (base.astype(precision) != base).any():
            raise UnsettledError("the model's scores are not in the precision of its sums.")
        _MODELS[forest] = Model(
            cuts=np.concatenate(cuts),
            cut_starts=cut_starts,
            roots=forest.roots.astype(np.int64),
            features=nodes["feature"].astype(np.int64),
            children=np.column_stack([nodes["left"], nodes["right"]])[~is_leaf].astype(np.int64),
            lefts=_left_cells(forest, cut_starts + 2 * np.arange(len(cut_starts))),
            scores=scores.astype(precision),
            base=base.astype(precision),
            divisor=np.array(trees.divisor),
            tolerance=np.array(max([trees.link_error, *(trees.switches.ravel() - base[0])])),
        )
    return _MODELS[forest]


def _left_cells(forest: Forest, cell_starts: Longs) -> Longs:
    """The rows (node, start, stop) of the ranges of cells that each split sends left."""
    splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
    nodes = forest.nodes[splits]
    first, by_sets = cell_starts[nodes["feature"]], nodes["categorical"]
    # The missing cell comes first. A threshold's range follows it, and a set's ranges are apart.
    stops = first + 1 + np.where(by_sets, 0, nodes["cut"] + 1)
    ranges = [np.stack([splits, first + ~nodes["missing_left"], stops])]
    for feature in forest.grid.by_sets:
        own = np.flatnonzero(nodes["feature"] == feature)
        members = unpack_cells(forest.left_sets, nodes["cut"][own], forest.grid.sizes[feature])
        lines, ends = np.diff(members, prepend=False, append=False).nonzero()
        ends = ends + cell_starts[feature] + 1
        ranges.append(np.stack([splits[own[lines[::2]]], ends[::2], ends[1::2]]))
    return np.hstack(ranges)


def _write(path: Path, arrays: files.Arrays) -> None:
    """Write a file whole or not at all. Several processes may write the same one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with draft.open("xb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    draft.replace(path)
