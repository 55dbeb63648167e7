"""Budgets, and the loop that runs a kernel and grows its arrays."""

from threading import Event
from typing import NamedTuple

import numpy as np

from whycert.trees.kernels.status import NEEDS_NODES, OUT_OF_MEMORY, PAUSED, WORK
from whycert.trees.search import workspace
from whycert.trees.search.budget import Budget


class Counted(NamedTuple):
    state: np.ndarray
    numbers: np.ndarray


def count(arrays, limit):
    while (at := arrays.state[WORK]) < limit:
        if at == len(arrays.numbers):
            return NEEDS_NODES
        arrays.numbers[at], arrays.state[WORK] = at, at + 1
    return PAUSED


def new_workspace():
    return workspace.Workspace(Counted(np.zeros(1, int), np.zeros(1, np.int64)), ["numbers"])


def test_growing_keeps_the_contents_and_each_slice_is_charged():
    space, budget = new_workspace(), Budget(100)
    assert [space.run(count, 10, budget) for _ in range(2)] == [PAUSED, PAUSED]
    assert (space.arrays.numbers[:20].tolist(), budget.left) == (list(range(20)), 80)


def test_a_kernel_that_is_out_of_memory_pays_for_its_whole_slice(monkeypatch):
    monkeypatch.setattr(workspace, "MOST_BYTES", 32)
    space, budget = new_workspace(), Budget(100)
    assert space.run(count, 10, budget) == OUT_OF_MEMORY
    assert (len(space.arrays.numbers), budget.left) == (4, 90)


def test_parts_charge_their_parent_and_renewals_share_only_its_interruption():
    budget = Budget(10).restarted(cancelled := Event())
    share, renewed = budget.share(3), budget.renewed(50)
    share.part(99).charge(4)
    renewed.charge(1)
    assert (share.spent, budget.left, renewed.left, renewed.spent) == (True, 6, 49, False)
    cancelled.set()
    assert renewed.spent
    assert Budget(10, timeout=0).share(2).interrupted
