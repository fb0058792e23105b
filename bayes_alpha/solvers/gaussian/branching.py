"""A short branch and bound over whole numbers and categories.

At each node the price of the cost is bisected until z is just crossed (`pricing.py`), and the column that
jumps there is the one to branch on. The bounds are estimates and the nodes are few, so the answer is good
but not proven best.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import assign, kernel
from bayes_alpha.solvers.gaussian.exchange import (
    FEW_COLUMNS,
    LEAST_RISE,
    NO_COLUMN,
    exchange,
    offer_best_move,
)
from bayes_alpha.solvers.gaussian.lattice import (
    Incumbent,
    LatticeProblem,
    State,
    copy_state,
    indicator_on,
    set_point,
)
from bayes_alpha.solvers.gaussian.pricing import Bracket, Node, bisect_price, cutoff

NODES = 16  # for each aim: the exchanges that follow are a cheaper way to close what gap is left
AIMS = 4  # Dinkelbach's method converges superlinearly, so few are needed
HOPELESS = -1e50  # a z-score below this is a negative score without variance, and no use as an aim
LEAST_PRICE = 1e-100  # a price must be positive to be multiplied, even if no column has a slope
INSIDE = 1e-9  # a cut stays this share of the jump away from its ends, so that it separates them
ROOT = 0


class Tree(NamedTuple):
    """Room for N nodes: their boxes, (N, c), and their bounds on the cost and prices to start from, (N,).

    A node that has been searched has an infinite bound.
    """

    low: np.ndarray
    high: np.ndarray
    bound: np.ndarray
    price: np.ndarray

    @classmethod
    def empty(cls, c: int) -> "Tree":
        count = 1 + 2 * NODES
        return cls(np.zeros((count, c)), np.zeros((count, c)), np.zeros(count), np.zeros(count))


@kernel
def search(
    p: LatticeProblem, x: np.ndarray, best: Incumbent, state: State, tree: Tree, ends: Bracket
) -> None:
    """Improve the point x, which is in the box, in place."""
    merit, aim = best.merit, p.z
    set_point(p, state, x)
    copy_state(best.state, state)
    merit.z_score, merit.rank = -np.inf, np.inf
    offer_best_move(p, best, state)
    for _ in range(AIMS):
        before = merit.z_score
        _branch_and_bound(p, aim, best, state, tree, ends)
        exchange(p, best, state)
        if len(x) <= FEW_COLUMNS:
            root = Node(tree.low[ROOT], tree.high[ROOT], aim, tree.price[ROOT])
            _forbid_each_move(p, root, best, state, ends)
        # If z was missed, aiming at the best z-score so far raises that z-score, as in Dinkelbach's method.
        stalled = aim < p.z and merit.z_score < min(before + LEAST_RISE, p.z)
        if aim == merit.z_score or stalled or merit.z_score < HOPELESS:
            break
        aim = merit.z_score
    assign(x, best.state.x)


@kernel
def _branch_and_bound(
    p: LatticeProblem, aim: float, best: Incumbent, state: State, tree: Tree, ends: Bracket
) -> None:
    """Search up to `NODES` nodes, the one of least bound first."""
    assign(tree.low[ROOT], p.low)
    assign(tree.high[ROOT], p.high)
    tree.bound[ROOT], tree.price[ROOT], count = 0.0, _first_price(p, best), 1
    for _ in range(NODES):
        at = ROOT
        for other in range(count):
            at = other if tree.bound[other] < tree.bound[at] else at
        if tree.bound[at] >= cutoff(p, best):
            return
        tree.bound[at] = np.inf
        node = Node(tree.low[at], tree.high[at], aim, tree.price[at])
        price, bound, share = bisect_price(p, node, best, state, ends)
        column = _branching_column(p, ends) if bound < cutoff(p, best) else NO_COLUMN
        if column == NO_COLUMN:
            continue
        left, right, count = count, count + 1, count + 2
        for child in (left, right):
            assign(tree.low[child], node.low)
            assign(tree.high[child], node.high)
            tree.bound[child] = bound
        tree.price[at] = tree.price[left] = tree.price[right] = price
        if column < len(p.whole):
            cut = _cut(ends.short[column], ends.beyond[column], share)
            tree.high[left, column], tree.low[right, column] = cut, cut + 1
        else:
            _split_categories(p, column, tree.high[left], tree.high[right])


@kernel
def _first_price(p: LatticeProblem, best: Incumbent) -> float:
    """The price at which the steepest column would move about as far as the incumbent costs."""
    steepest = LEAST_PRICE
    for j in range(len(p.slope)):
        steepest = max(steepest, abs(p.slope[j]) / p.weight[j] if p.weight[j] > 0 else 0.0)
    cost = best.merit.rank if best.merit.z_score >= p.z and best.merit.rank > 0 else 1.0
    return steepest if p.norm == 1 else (steepest if p.norm == 2 else 1.0) / cost


@kernel
def _branching_column(p: LatticeProblem, ends: Bracket) -> int:
    """The dearest whole number that differs between the ends, or indicator that is on only beyond.

    One step of a coarse column matters more than many steps of a fine one.
    """
    column, dearest = NO_COLUMN, 0.0
    for j in range(len(p.slope)):
        jump = ends.beyond[j] - ends.short[j]
        jumps = (p.whole[j] and abs(jump) > 0) if j < len(p.whole) else jump > 0
        if jumps and p.weight[j] > dearest:
            column, dearest = j, p.weight[j]
    return column


@kernel
def _cut(short: float, beyond: float, share: float) -> float:
    """The whole number n for which x ≤ n and x ≥ n + 1 separate the ends, this share of the way between."""
    cut = np.floor(short + min(max(share, INSIDE), 1 - INSIDE) * (beyond - short))
    return min(cut, max(short, beyond) - 1)


@kernel
def _split_categories(p: LatticeProblem, column: int, only: np.ndarray, others: np.ndarray) -> None:
    """Part two copies of `high` at this column's switch: its own category or not, and later this or not."""
    switch = 0
    while p.edges[switch + 1] <= column:
        switch += 1
    own = indicator_on(p.edges, p.origin.x, switch)
    chosen = own if only[own] > 0 else column
    for j in range(p.edges[switch], p.edges[switch + 1]):
        (others if j == chosen else only)[j] = 0.0


@kernel
def _forbid_each_move(p: LatticeProblem, node: Node, best: Incumbent, state: State, ends: Bracket) -> None:
    """Search again with each whole move of the incumbent cut by one, and each of its switches forbidden.

    Correlated columns can hold each other in place, so that coordinate ascent would never undo such a move.
    The node's box is overwritten.
    """
    x = best.state.x
    for j in range(len(x)):
        move = x[j] - p.origin.x[j]
        if (p.whole[j] and move != 0) if j < len(p.whole) else move > 0:
            assign(node.low, p.low)
            assign(node.high, p.high)
            (node.high if move > 0 else node.low)[j] = x[j] - np.sign(move)
            if node.low[j] <= node.high[j]:
                bisect_price(p, node, best, state, ends)
