"""Branch and bound on a menu: finds a choice under a limit on cost, or proves there is none."""

from whycert.compiler import inlined, kernel, step
from whycert.trees.search.arithmetic import NO_SPLIT, meets, undecided_split
from whycert.trees.search.arrays import HIGH, LEAF, LOW, Goal, Record, Trees
from whycert.trees.search.branching import choose_split
from whycert.trees.search.descent import EXHAUSTED, FOUND, NEEDS_LEVELS, NEEDS_NODES, PAUSED
from whycert.trees.search.frames import SOURCE, TOP, WORK, load
from whycert.trees.search.knapsack import Ledger, weigh
from whycert.trees.search.menus import Menu, fill_box, fill_cells, last_up_to
from whycert.trees.search.tolls import NO_OPTION, Quest, anchor_looks_met, force, prune, scan


@kernel
def load_menu(trees: Trees, goal: Goal, menu: Menu, quest: Quest) -> bool:
    """Fill level 0 with what the menu reaches of the forest. Return False if there is no room."""
    stack = quest.stack
    fill_box(trees, menu, menu.span, stack.boxes[0])
    if not load(trees, goal, stack):
        return False
    for at in range(stack.starts[0, len(goal.losers)]):
        node = stack.nodes[at]
        if node.feature != LEAF and menu.ordered[node.feature]:
            first, last = menu.span[node.feature, LOW], menu.span[node.feature, HIGH]
            node.cut = last_up_to(menu, first, last, node.cut)
    return True


@inlined
def _toll(trees: Trees, menu: Menu, quest: Quest, level: int, split: Record) -> int:
    return scan(trees, menu, quest.spans[level], split, quest.anchor[split.feature])[1]


@step
def _divide(quest: Quest, level: int, feature: int, cut: int, left_first: bool) -> None:
    """Give one side of a cut to the next level. This level keeps the other for later."""
    spans = quest.spans
    for other in range(spans.shape[1]):
        spans[level + 1, other, LOW] = spans[level, other, LOW]
        spans[level + 1, other, HIGH] = spans[level, other, HIGH]
    spans[level + left_first, feature, HIGH] = cut
    spans[level + 1 - left_first, feature, LOW] = cut + 1


@kernel
def seek(
    trees: Trees, goal: Goal, menu: Menu, quest: Quest, ledger: Ledger, limit: float, most_work: int
) -> int:
    """Search depth first for a choice that meets the goal and costs less than `limit`.

    The spans of levels 1 to TOP hold every such choice that has not been ruled out. After FOUND,
    the anchor is one. Another call carries on, under the same limit or a lower one.
    """
    stack, margins = quest.stack, len(goal.losers)
    state = stack.state
    while state[TOP] > 0:
        if state[WORK] >= most_work:
            return PAUSED
        level, source = state[TOP], state[SOURCE]
        start, end = stack.starts[source, 0], stack.starts[source, margins]
        if source != level and end + (end - start) > len(stack.nodes):
            return NEEDS_NODES
        if level + 1 == len(quest.spans):
            return NEEDS_LEVELS

        alive = narrowed = True
        while alive and narrowed:
            alive, source = prune(trees, menu, quest, source, level, limit), level
            if alive:
                alive, narrowed = force(menu, quest, level)
        state[TOP] = state[SOURCE] = level - 1
        if not alive:
            continue
        if anchor_looks_met(trees, menu, quest, level):
            fill_cells(menu, quest.anchor, quest.point)
            state[WORK] += len(trees.roots) * trees.depth
            if meets(trees, goal, quest.point, stack.sums):
                return FOUND  # Nothing else in this span is cheaper.

        alive, feature, toll = weigh(trees, menu, quest, ledger, level, limit)
        if not alive:
            continue
        cut, left_first = 0, True
        if toll == NO_OPTION and stack.starts[level, 0] < stack.starts[level, margins]:
            at, left_first = choose_split(stack, level)
            feature, cut = stack.nodes[at].feature, stack.nodes[at].cut
            if not menu.ordered[feature]:
                toll = _toll(trees, menu, quest, level, stack.nodes[at])
        elif toll == NO_OPTION:  # The margins are constant here, and within rounding of zero.
            fill_box(trees, menu, quest.spans[level], stack.boxes[0])
            at, work = undecided_split(trees, goal, stack.boxes[0], stack.pending)
            state[WORK] += work
            if at == NO_SPLIT:
                continue
            feature, toll = (
                trees.nodes[at].feature,
                _toll(trees, menu, quest, level, trees.nodes[at]),
            )
        if toll != NO_OPTION:  # Part the toll from the anchor, and pay it first.
            left_first = toll < quest.anchor[feature]
            cut = toll if left_first else toll - 1
        _divide(quest, level, feature, cut, left_first)
        state[TOP], state[SOURCE] = level + 1, level
    return EXHAUSTED
