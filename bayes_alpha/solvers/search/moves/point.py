"""Keeping every model's sums up to date as one variable moves."""

import numpy as np

from bayes_alpha._util.compiling import compiled, inner
from bayes_alpha.models.structure.kernels import add_between, goes_right, segment
from bayes_alpha.solvers.search.moves.records import WORD, Curves, Menu, Point, Search, Tests, Trees


@compiled()
def branch_ends(test: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The node after the last one below each."""
    ends = np.empty_like(right)
    for node in range(len(test) - 1, -1, -1):
        ends[node] = node + 1 if test[node] < 0 else ends[right[node]]
    return ends


@inner
def leaf_below(test: np.ndarray, right: np.ndarray, side: np.ndarray, node: int) -> int:
    while test[node] >= 0:
        node = right[node] if side[test[node]] else node + 1
    return node


@inner
def place(tests: Tests, trees: Trees, point: Point, values: np.ndarray, smooth_sums: np.ndarray) -> None:
    """Start from a row's values, and from what they give in all that is not a tree."""
    for q, column in enumerate(tests.column):
        point.side[q] = goes_right(
            values[column], tests.threshold[q], tests.missing_right[q], tests.subset[q], tests.subsets
        )
    for h in range(len(smooth_sums)):
        point.state[h] = smooth_sums[h]
    for tree in range(len(trees.roots)):
        point.leaf[tree] = leaf = leaf_below(trees.test, trees.right, point.side, trees.roots[tree])
        for c in range(trees.width[tree]):
            point.state[trees.output[tree] + c] += trees.values[trees.right[leaf] + c]


@inner
def _mend(trees: Trees, point: Point, first: int, stop: int) -> None:
    """Walk down again from each node on a tree's path whose test, among these, has changed its answer."""
    test, right, values, users, leaf = trees.test, trees.right, trees.values, trees.users, point.leaf
    for u in range(trees.user_starts[first], trees.user_starts[stop]):
        node, tree = users[u, 0], users[u, 2]
        old = leaf[tree]
        if np.uint32(old - node) < np.uint32(users[u, 1] - node):
            leaf[tree] = new = leaf_below(test, right, point.side, node)
            for c in range(trees.width[tree]):
                point.state[trees.output[tree] + c] += values[right[new] + c] - values[right[old] + c]


@inner
def has_level(bits: np.ndarray, q: int, level: int) -> bool:
    return bits[q, level // WORD] >> level % WORD & 1 == 1


@inner
def slide(curves: Curves, state: np.ndarray, v: int, old: float, new: float) -> None:
    first, last = curves.starts[v], curves.starts[v + 1] - 1
    if first <= last:
        for value, sign in ((new, 1.0), (old, -1.0)):
            knot, share = segment(curves.knots, first, last, value)
            add_between(curves.table, knot, share, sign, state)


@inner
def move(s: Search, v: int, option: int) -> None:
    menu, point, tests = s.menu, s.point, s.tests
    old, point.choice[v] = point.choice[v], option
    if old == option:
        return
    slide(s.curves, point.state, v, menu.value[old], menu.value[option])
    here, there = menu.cell[old], menu.cell[option]
    if s.variables.levels[v]:
        for q in range(tests.starts[v], tests.starts[v + 1]):
            if has_level(tests.bits, q, there) != point.side[q]:
                point.side[q] = not point.side[q]
                _mend(s.trees, point, q, q + 1)
    else:
        for q in range(min(here, there), max(here, there)):
            point.side[q] = here < there
        _mend(s.trees, point, min(here, there), max(here, there))


@inner
def move_all(s: Search, choice: np.ndarray) -> None:
    for v in range(len(choice)):
        if choice[v] != s.point.choice[v]:
            move(s, v, choice[v])


@inner
def cost_of(menu: Menu, choice: np.ndarray, norm: float) -> float:
    """Infinite with too many changes."""
    total, changes = 0.0, 0
    for v, option in enumerate(choice):
        total = max(total, menu.cost[option]) if norm == np.inf else total + menu.cost[option]
        changes += option != menu.own[v] and not menu.forced[v]
    return total if changes <= menu.room[0] else np.inf


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]
