"""Rewrites splits that test several columns at once as subtrees of ordinary splits.

Each test becomes a decision diagram over *variables*, each with a few cells. The trees are then
unfolded through the diagrams, leaving out every branch that the path to it has ruled out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whycert.compiler import inlined, kernel
from whycert.trees.model.arrays import LEAF, NODE, Ints, Mask, Records

LEFT, RIGHT = -1, -2  # the ends of a diagram: the side that the test takes


class _Tables(NamedTuple):
    """By diagram node: its variable's first cell, its own first flag, its cells, its children."""

    firsts: Ints
    starts: Ints
    sizes: Ints
    children: Ints
    goes_left: Mask  # the nodes' flags by cell, end to end


class Unfolded(NamedTuple):
    """Trees in preorder. A split's `cut` is its diagram node."""

    nodes: Records
    roots: Ints
    depths: Ints


class Diagrams:
    """Binary decision diagrams that share their variables."""

    def __init__(self) -> None:
        self.variables: list[int] = []  # by node
        self.goes_left: list[Mask] = []  # by node and cell
        self._children: list[tuple[int, int]] = []

    def add(self, variables: list[int], goes_right: Mask) -> int:
        """Add the diagram of a table with an axis for each variable. Return its first node."""
        ids = np.where(goes_right, RIGHT, LEFT)
        for variable, size in zip(variables[::-1], goes_right.shape[::-1], strict=True):
            lines, made = ids.reshape(-1, size), dict[bytes, int]()
            for line in lines:
                if (key := line.tobytes()) not in made:
                    made[key] = self._choose(variable, line, list(dict.fromkeys(line.tolist())))
            ids = np.array([made[line.tobytes()] for line in lines])
        return int(ids.item())

    def unfold(self, nodes: Records, roots: Ints, entries: Ints, most: int) -> Unfolded | None:
        """Trees with each split replaced by the diagram at its entry; or None past `most` nodes."""
        sizes = np.array([len(own) for own in self.goes_left], np.int32)
        widths = np.zeros(max(self.variables, default=0) + 1, np.int32)
        widths[self.variables] = sizes
        tables = _Tables(
            (widths.cumsum() - widths)[self.variables].astype(np.int32),
            (sizes.cumsum() - sizes).astype(np.int32),
            sizes,
            np.array(self._children, np.int32).reshape(-1, 2),
            np.concatenate([np.empty(0, bool), *self.goes_left]),
        )
        cells = int(widths.sum())
        barred, path = np.zeros(cells, np.int32), np.zeros(cells + 2, np.int32)
        pending = np.empty((cells + 2, 5), np.int32)
        # Memory that is never written is never taken from the system.
        made, depths, starts = np.zeros(most, NODE), np.zeros(most, np.int32), [0]
        for root in roots.tolist():
            scratch = (barred, path, pending)
            starts.append(_unfold(tables, nodes, entries, root, *scratch, made, depths, starts[-1]))
            if starts[-1] < 0:
                return None
        end = starts.pop()
        return Unfolded(made[:end], np.array(starts, np.int32), depths[:end])

    def _choose(self, variable: int, line: NDArray[np.intp], children: list[int]) -> int:
        """A balanced tree that sends each cell to its entry of `line`, among some children.

        The first of them is on the left, so a variable's first cell always goes left.
        """
        if len(children) == 1:
            return children[0]
        lower, upper = children[: len(children) // 2], children[len(children) // 2 :]
        self._children.append(
            (self._choose(variable, line, lower), self._choose(variable, line, upper))
        )
        self.variables.append(variable)
        self.goes_left.append(np.isin(line, lower))
        return len(self.variables) - 1


@inlined
def _open_sides(tables: _Tables, barred: Ints, step: int) -> tuple[bool, bool]:
    left = right = False
    for cell in range(tables.sizes[step]):
        if not barred[tables.firsts[step] + cell]:
            left |= tables.goes_left[tables.starts[step] + cell]
            right |= not tables.goes_left[tables.starts[step] + cell]
    return left, right


@kernel
def _unfold(
    tables: _Tables,
    nodes: Records,
    entries: Ints,
    root: int,
    barred: Ints,
    path: Ints,
    pending: Ints,
    made: Records,
    depths: Ints,
    end: int,
) -> int:
    """Write one tree from `end` on. Return the new end, or -1 if there is no room.

    `barred` has, for each cell, the depth at which the path ruled it out, or 0. `path` has the
    diagram node above each depth. A pending item is a tree node, a diagram node, a parent, a side
    and a depth.
    """
    for cell in range(len(barred)):
        barred[cell] = 0
    pending[0, 0], pending[0, 1], pending[0, 4] = root, entries[root], 0
    waiting, deepest = 1, 0
    while waiting:
        if end == len(made):
            return -1
        waiting -= 1
        at, step, depth = pending[waiting, 0], pending[waiting, 1], pending[waiting, 4]
        if depth:
            parent, is_left = made[pending[waiting, 2]], pending[waiting, 3] == 0
            for level in range(depth, deepest + 1):
                first = tables.firsts[path[level]]
                for cell in range(first, first + tables.sizes[path[level]]):
                    barred[cell] *= barred[cell] < depth
            path[depth], deepest, first = parent.cut, depth, tables.firsts[parent.cut]
            for cell in range(tables.sizes[parent.cut]):
                is_out = tables.goes_left[tables.starts[parent.cut] + cell] != is_left
                if is_out and not barred[first + cell]:
                    barred[first + cell] = depth
            if is_left:
                parent.left = end
            else:
                parent.right = end

        while nodes[at].feature != LEAF:  # Follow the tests until one can go both ways.
            if step < 0:
                at = nodes[at].left if step == LEFT else nodes[at].right
                step = entries[at]
                continue
            left, right = _open_sides(tables, barred, step)
            if left and right:
                break
            step = tables.children[step, 0 if left else 1]

        node, depths[end] = made[end], depth
        if nodes[at].feature == LEAF:
            node.feature, node.left, node.right, node.leaf = LEAF, -1, -1, nodes[at].leaf
        else:
            node.cut = step
            for side in (1, 0):
                item, waiting = pending[waiting], waiting + 1
                item[0], item[1], item[2] = at, tables.children[step, side], end
                item[3], item[4] = side, depth + 1
        end += 1
    return end
