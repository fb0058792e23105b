"""What every move of a single variable would gain, from one pass over the trees and the curves.

Off each node of a tree's path lies a branch that one variable alone can reach. Each of its leaves adds to a
range of that variable's cells, in an array of differences.
"""

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.models.structure.kernels import segment
from bayes_alpha.solvers.search.moves.records import WORD, Search, Trees


@inner
def worth(trees: Trees, weights: np.ndarray, tree: int, leaf: int) -> float:
    total = 0.0
    for c in range(trees.width[tree]):
        total += weights[trees.output[tree] + c] * trees.values[trees.right[leaf] + c]
    return total


@inner
def _side(bits: np.ndarray, q: int, is_right: bool, a: int, b: int) -> tuple[int, int]:
    """What goes one way of a region: the cells from a up to b, or the levels b in the word −1 − a."""
    if a < 0:
        return a, b & (bits[q, -1 - a] if is_right else ~bits[q, -1 - a])
    return (max(a, q + 1), b) if is_right else (a, min(b, q + 1))


@inner
def _is_empty(a: int, b: int) -> bool:
    return b == 0 if a < 0 else a >= b


@inner
def _price_trees(s: Search) -> None:
    tests, trees, side, regions, trail = s.tests, s.trees, s.point.side, s.scratch.regions, s.scratch.stack[0]
    weights, changes, places, waiting = (
        s.scratch.weights,
        s.scratch.changes,
        s.scratch.places,
        s.scratch.stack[1],
    )
    test, right, variable, bits = trees.test, trees.right, tests.variable, tests.bits
    for tree in range(len(trees.roots)):
        if trees.width[tree] == 1 and weights[trees.output[tree]] == 0:
            continue
        here, node, narrowed = worth(trees, weights, tree, s.point.leaf[tree]), trees.roots[tree], 0
        while test[node] >= 0:
            q = test[node]
            v, other = variable[q], node + 1 if side[q] else right[node]
            node = right[node] if side[q] else node + 1
            if v < 0:
                continue
            a, b = _side(bits, q, not side[q], regions[v, 0], regions[v, 1])
            if _is_empty(a, b):
                continue
            trail[narrowed, 0], trail[narrowed, 1], trail[narrowed, 2] = v, regions[v, 0], regions[v, 1]
            regions[v, 0], regions[v, 1] = _side(bits, q, side[q], regions[v, 0], regions[v, 1])
            waiting[0, 0], waiting[0, 1], waiting[0, 2] = other, a, b
            narrowed, depth = narrowed + 1, 1
            while depth:
                depth -= 1
                below, a, b = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
                while test[below] >= 0:
                    r = test[below]
                    is_right = side[r]
                    if variable[r] == v:
                        c, d = _side(bits, r, False, a, b)
                        e, f = _side(bits, r, True, a, b)
                        is_right = _is_empty(c, d)
                        if not (is_right or _is_empty(e, f)):
                            waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = right[below], e, f
                            a, b, depth = c, d, depth + 1
                    below = right[below] if is_right else below + 1
                _add(changes, places[v], a, b, worth(trees, weights, tree, below) - here)
        for i in range(narrowed - 1, -1, -1):
            regions[trail[i, 0], 0], regions[trail[i, 0], 1] = trail[i, 1], trail[i, 2]


@inner
def _add(changes: np.ndarray, place: int, a: int, b: int, gain: float) -> None:
    if a >= 0:
        changes[place + a] += gain
        changes[place + b] -= gain
        return
    level = place + WORD * (-1 - a)
    while b:
        changes[level] += gain * (b & 1)
        level, b = level + 1, b >> 1


@inner
def price(s: Search) -> None:
    """Set the `gain` of the options in sight: what the sums would gain, by the weights in `scratch`."""
    menu, levels, weights, worths = s.menu, s.variables.levels, s.scratch.weights, s.scratch.worths
    changes, places, regions = s.scratch.changes, s.scratch.places, s.scratch.regions
    changes[:] = 0.0
    for word in range(s.tests.bits.shape[1]):
        for v in range(len(levels)):
            first, last = menu.first[v], menu.last[v]
            is_open = first < last and word == 0
            regions[v, 0], regions[v, 1] = (menu.cell[first], menu.cell[last] + 1) if is_open else (0, 0)
            if levels[v]:
                regions[v, 0], regions[v, 1] = -1 - word, 0
                for option in range(first, last + 1 if first < last else first):
                    regions[v, 1] |= (menu.cell[option] // WORD == word) << menu.cell[option] % WORD
        _price_trees(s)
    for v in range(len(levels)):
        first, last = menu.first[v], menu.last[v]
        if not levels[v]:
            for cell in range(places[v] + menu.cell[first], places[v] + menu.cell[last]):
                changes[cell + 1] += changes[cell]
        for option in range(first, last + 1):
            menu.gain[option] = changes[places[v] + menu.cell[option]]
        low, high = s.curves.starts[v], s.curves.starts[v + 1] - 1
        if low <= high:
            worths[low : high + 1] = np.nan
            for option in range(first, last + 1):
                knot, share = segment(s.curves.knots, low, high, menu.value[option])
                near = _worth_of_knot(s.curves.table, weights, worths, knot)
                far = _worth_of_knot(s.curves.table, weights, worths, knot + (share != 0))
                menu.gain[option] += near + share * (far - near)
        here = menu.gain[s.point.choice[v]]
        for option in range(first, last + 1):
            menu.gain[option] -= here


@inner
def _worth_of_knot(table: np.ndarray, weights: np.ndarray, known: np.ndarray, knot: int) -> float:
    if np.isnan(known[knot]):
        total, row = 0.0, table[knot]
        for h in range(len(row)):
            total += weights[h] * row[h]
        known[knot] = total
    return known[knot]
