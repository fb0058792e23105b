"""Trying every combination of leaves that is nearer than the best point so far, where there are few enough.

A box of options is judged at its nearest point. The first test on that point's paths that cuts the box splits
it in two, and the far half is a box of its own. For a single tree this meets each leaf once.
"""

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.jury import LAST_DIGIT, chance
from bayes_alpha.solvers.search.moves.point import copy, cost_of, move, move_all
from bayes_alpha.solvers.search.moves.records import Aim, Search

# Few of all combinations of options are nearer than the best, and fewer still differ in the leaves of a few
# trees. Where even so there are too many, it takes only a glance.
HOPEFUL, FEW_TREES, GLANCE = 10, 30, 200


@inner
def _cut(s: Search, v: int, q: int) -> int:
    """The first option in sight beyond a test. A category is cut after its first."""
    low, high = s.menu.first[v], s.menu.last[v] + 1
    if s.variables.levels[v]:
        return low + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if s.menu.cell[middle] > q else (middle + 1, high)
    return low


@inner
def _next_cut(s: Search, tree: int, node: int) -> tuple[int, int, int, int, int]:
    """From this node on: the variable and the option at which the box is cut, or −1; where; and the work."""
    menu, trees, work = s.menu, s.trees, 1
    for v in range(
        len(menu.own) if tree == node == 0 else 0
    ):  # a category's curve tells its levels apart too
        if s.curves.starts[v] < s.curves.starts[v + 1] and menu.first[v] < menu.last[v]:
            return v, menu.first[v] + 1, tree, node, work
    while tree < len(trees.roots):
        q, work = trees.test[node], work + 1
        if q < 0:
            tree += 1
            node = trees.roots[min(tree, len(trees.roots) - 1)]
            continue
        v = s.tests.variable[q]
        if v >= 0 and menu.first[v] < menu.last[v]:
            cut = _cut(s, v, q)
            if menu.first[v] < cut <= menu.last[v]:
                return v, cut, tree, node, work
        node = trees.right[node] if s.point.side[q] else node + 1
    return -1, -1, tree, node, work


@inner
def _narrow(s: Search, v: int, limits: tuple[int, int], count: int) -> int:
    """Keep a variable within limits, and note its old ones after the `count` that are noted."""
    noted = s.scratch.frames[1, count]
    noted[0], noted[1], noted[2] = v, s.menu.first[v], s.menu.last[v]
    s.menu.first[v], s.menu.last[v] = limits
    return count + 1


@inner
def _widen(s: Search, count: int, kept: int) -> int:
    for i in range(count - 1, kept - 1, -1):
        noted = s.scratch.frames[1, i]
        s.menu.first[noted[0]], s.menu.last[noted[0]] = noted[1], noted[2]
    return kept


@inner
def _is_hopeless(s: Search, work: float) -> bool:
    boxes, trees = 1.0, len(s.trees.roots)
    for v in range(len(s.menu.own)):
        boxes *= 1 + s.menu.last[v] - s.menu.first[v]
    return trees > FEW_TREES and boxes * trees > HOPEFUL * work


@inner
def exhaust(s: Search, aim: Aim, best: np.ndarray, cost: float, work: float) -> tuple[float, bool]:
    """Improve the options `best`, of this `cost`. Returns their cost, and whether the `work` sufficed."""
    menu, choice, depth, count, tree, node = s.menu, s.point.choice, 0, 0, 0, 0
    move_all(s, menu.own)
    work /= GLANCE if _is_hopeless(s, work) else 1
    while work > 0:
        v, cut, tree, node, spent = _next_cut(s, tree, node)
        work -= spent + len(choice) / 4
        if v >= 0:
            old, lower, upper = choice[v], (menu.first[v], cut - 1), (cut, menu.last[v])
            near, far, new = (lower, upper, cut) if old < cut else (upper, lower, cut - 1)
            count, choice[v] = _narrow(s, v, near, count), new
            total, choice[v] = cost_of(menu, choice, s.variables.norm), old
            if total >= cost:
                continue
            frame = s.scratch.frames[0, depth]
            frame[0], frame[1], frame[2], frame[3], frame[4] = tree, node, v, old, count
            count, depth, tree, node = _narrow(s, v, far, count), depth + 1, 0, 0
            move(s, v, new)
            found, work = chance(s.jury, s.point, aim), work - len(s.jury.places)
            s.scratch.record[0] = max(s.scratch.record[0], found)
            if found < aim.alpha - LAST_DIGIT:
                continue
            copy(choice, best)
            cost = total
        if not depth:
            return cost, True
        depth -= 1  # this box is done, so back to the near half of the one before
        frame = s.scratch.frames[0, depth]
        tree, node, count = frame[0], frame[1], _widen(s, count, frame[4])
        move(s, frame[2], frame[3])
    return cost, False
