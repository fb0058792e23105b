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
def exhaust(s: Search, aim: Aim, best: np.ndarray, cost: float, work: float) -> tuple[float, bool]:
    """Improve the options `best`, of this `cost`. Returns their cost, and whether the `work` sufficed."""
    menu, trees, choice, norm = s.menu, s.trees, s.point.choice, s.variables.norm
    frames, trail, depth, narrowed, tree, node = s.scratch.frames[0], s.scratch.frames[1], 0, 0, 0, 0
    move_all(s, menu.own)
    boxes = 1.0
    for v in range(len(choice)):
        boxes *= 1 + menu.last[v] - menu.first[v]
    if len(trees.roots) > FEW_TREES and boxes * len(trees.roots) > HOPEFUL * work:
        work /= GLANCE
    while work > 0:
        work -= 1
        if tree == len(trees.roots):  # this box is done, so back to the near half of the one before
            if not depth:
                return cost, True
            depth -= 1
            tree, node, v, option, mark = (
                frames[depth, 0],
                frames[depth, 1],
                frames[depth, 2],
                frames[depth, 3],
                frames[depth, 4],
            )
            while narrowed > mark:
                narrowed -= 1
                menu.first[trail[narrowed, 0]], menu.last[trail[narrowed, 0]] = (
                    trail[narrowed, 1],
                    trail[narrowed, 2],
                )
            move(s, v, option)
        q = trees.test[node]
        if q < 0:
            tree += 1
            node = trees.roots[tree] if tree < len(trees.roots) else 0
            continue
        v = s.tests.variable[q]
        cut = _cut(s, v, q) if v >= 0 else -1
        if v < 0 or not menu.first[v] < cut <= menu.last[v]:
            node = trees.right[node] if s.point.side[q] else node + 1
            continue
        first, last, old = menu.first[v], menu.last[v], choice[v]
        near, far, new = (
            ((first, cut - 1), (cut, last), cut) if old < cut else ((cut, last), (first, cut - 1), cut - 1)
        )
        trail[narrowed, 0], trail[narrowed, 1], trail[narrowed, 2] = v, first, last
        menu.first[v], menu.last[v], narrowed = near[0], near[1], narrowed + 1
        choice[v] = new
        total, choice[v], work = cost_of(menu, choice, norm), old, work - len(choice) / 4
        if total >= cost:
            continue
        frames[depth, 0], frames[depth, 1], frames[depth, 2], frames[depth, 3], frames[depth, 4] = (
            tree,
            node,
            v,
            old,
            narrowed,
        )
        trail[narrowed, 0], trail[narrowed, 1], trail[narrowed, 2] = v, near[0], near[1]
        menu.first[v], menu.last[v], narrowed, depth, tree, node = (
            far[0],
            far[1],
            narrowed + 1,
            depth + 1,
            0,
            0,
        )
        move(s, v, new)
        found = chance(s.jury, s.point, aim)
        s.scratch.record[0] = max(s.scratch.record[0], found)
        work -= len(s.jury.places)
        if found >= aim.alpha - LAST_DIGIT:
            copy(choice, best)
            cost, tree = total, len(trees.roots)
    return cost, False
