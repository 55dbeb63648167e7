"""Lists a row's reasons, or finds the best ones, as hitting sets over witnesses.

A witness changes some features, and every reason must hold at least one of them. The search picks a
witness that the chosen features miss, and branches on which of its features to hold. Once they meet
every known witness, the oracle either proves them enough or supplies another. Witnesses are only
ever added, so one depth-first pass meets every minimal reason.

Sets of features are the bits of Python integers.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whycert.trees.model.arrays import Ints, Mask
from whycert.trees.queries.oracle import QUESTION_WORK, Oracle
from whycert.trees.reasons.cores import Core, shrink_core
from whycert.trees.search.budget import Budget
from whycert.trees.search.outcome import Outcome

_SET_WORK = 25  # Looking at one set costs about as much as visiting this many nodes.
_QUESTION_PARTS = 4  # At first a question gets one such part of the work left, as more follow.


@dataclass(frozen=True)
class CoreList:
    """Reasons, cheapest first. If `settled`, no budget cut the search short."""

    cores: list[Core]
    settled: bool


class _Branch(NamedTuple):
    held: int
    banned: int  # features that other branches hold
    missed: list[int]  # witnesses' changes that the parent branch missed, less its banned features
    known: int  # how many witnesses were known by then


def list_cores(
    oracle: Oracle,
    order: Sequence[int],
    costs: Sequence[int],
    budget: Budget,
    *,
    count: int,
    cheapest: bool,
) -> CoreList:
    """Find `count` reasons, or all if there are fewer; the `cheapest` ones if so asked.

    `order` has the features that the forest uses, least wanted first, and `costs` goes with it. The
    first reason is the usual one. The search for others gets the same budget again.
    """
    return _HittingSetSearch(oracle, order, costs, budget, count, cheapest).run()


class _HittingSetSearch:
    """Bit b stands for the feature that is b places from the end of the order."""

    def __init__(
        self,
        oracle: Oracle,
        order: Sequence[int],
        costs: Sequence[int],
        budget: Budget,
        count: int,
        cheapest: bool,
    ) -> None:
        self._oracle, self._count, self._cheapest = oracle, count, cheapest
        self._features, self._costs = np.array(order[::-1], np.intp), costs[::-1]
        self._witnesses: dict[int, Ints] = {}  # by the set that each one changes
        self._changes: list[int] = []  # those sets, in the order found
        self._reasons: list[int] = []
        self._ceiling: float = math.inf  # only a reason that costs less is still of use
        self._overpruned = False  # whether that ceiling has ever had to rise again
        self._budget = budget

    def run(self) -> CoreList:
        work = self._budget.left
        self._shrink((1 << len(self._features)) - 1, work)
        self._budget = self._budget.renewed(work)
        unsettled = self._explore([_Branch(0, 0, [], 0)], _QUESTION_PARTS)
        unsettled = self._explore(unsettled, len(unsettled))  # with what budget remains
        cores = [self._core(held) for held in self._reasons[: self._count]]
        minimal = all(len(core.witnesses) == core.kept.sum() for core in cores)
        return CoreList(
            cores, minimal and not self._overpruned and (self._is_full() or not unsettled)
        )

    def _explore(self, stack: list[_Branch], parts: int) -> list[_Branch]:
        """Search with one of so many parts of the budget a question. Return what stays open."""
        unsettled: list[_Branch] = []
        while stack and not (self._budget.spent or self._is_full()):
            held, banned, missed, known = stack.pop()
            missed, known = missed + self._changes[known:], len(self._changes)
            self._budget.charge(_SET_WORK * (len(missed) + len(self._reasons) + 20))
            missed = sorted((own & ~banned for own in missed if not own & held), key=int.bit_count)
            if self._is_hopeless(held, missed):
                continue
            if missed:
                for bit in reversed(list(_bits(missed[0]))):
                    earlier = missed[0] & ((1 << bit) - 1)
                    stack.append(_Branch(held | 1 << bit, banned | earlier, missed, known))
                continue
            share = max(1, self._budget.left // parts)
            answer = self._search_fixed(self._mask(held), self._budget.renewed(share))
            if answer.core is not None:
                self._shrink(held, share)
            else:
                (unsettled if answer.witness is None else stack).append(
                    _Branch(held, banned, [], known)
                )
        return unsettled + stack

    def _is_full(self) -> bool:
        return not self._cheapest and len(self._reasons) >= self._count

    def _search_fixed(self, fixed: Mask, budget: Budget) -> Outcome:
        """Answer from the known witnesses if they can, and remember a new one."""
        held = self._set_of(fixed)
        self._budget.charge(_SET_WORK * len(self._changes) // 4)
        for changed in self._changes:
            if not changed & held:
                return Outcome(self._witnesses[changed])
        before = budget.left
        answer = self._oracle.search_fixed(fixed, budget)
        self._budget.charge(before - budget.left + QUESTION_WORK)
        if answer.witness is not None:
            changed = self._set_of(answer.witness != self._oracle.origin)
            self._witnesses[changed] = answer.witness
            self._changes.append(changed)
        return answer

    def _is_hopeless(self, held: int, missed: list[int]) -> bool:
        """Whether these features can lead to no new reason that is cheap enough."""
        if (missed and not missed[0]) or any(not known & ~held for known in self._reasons):
            return True
        # Changes that share no feature need one each. A set's lowest bit is its cheapest.
        cost, taken = self._cost(held), 0
        for changed in missed:
            if not changed & taken:
                cost += self._costs[next(_bits(changed))]
                taken |= changed
        return cost >= self._ceiling

    def _shrink(self, held: int, work: int) -> None:
        order = self._features[list(_bits(held))][::-1].tolist()
        core = shrink_core(
            self._search_fixed, order, len(self._oracle.origin), self._budget.renewed(work)
        )
        found = self._set_of(core.kept)
        # An earlier reason that was not proved minimal may turn out to hold this one.
        others = [known for known in self._reasons if found & ~known]
        self._reasons = sorted([*others, found], key=self._cost)
        enough = self._cheapest and len(self._reasons) >= self._count
        ceiling = self._cost(self._reasons[self._count - 1]) if enough else math.inf
        self._overpruned |= ceiling > self._ceiling
        self._ceiling = ceiling

    def _core(self, held: int) -> Core:
        witnesses: dict[int, Ints] = {}
        for changed, witness in self._witnesses.items():
            if (changed & held).bit_count() == 1:
                witnesses.setdefault(int(self._features[next(_bits(changed & held))]), witness)
        return Core(self._mask(held), witnesses)

    def _cost(self, held: int) -> int:
        return sum(self._costs[bit] for bit in _bits(held))

    def _mask(self, held: int) -> Mask:
        mask = np.zeros(len(self._oracle.origin), bool)
        mask[self._features[list(_bits(held))]] = True
        return mask

    def _set_of(self, mask: Mask) -> int:
        packed = np.packbits(mask[self._features], bitorder="little")
        return int.from_bytes(packed.tobytes(), "little")


def _bits(members: int) -> Iterator[int]:
    """The positions of a set's bits, lowest first."""
    while members:
        lowest = members & -members
        yield lowest.bit_length() - 1
        members ^= lowest
