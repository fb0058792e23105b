"""The Lagrangian relaxation of one node of the lattice's search.

A price turns the cost into a penalty, as in `separable.py`. Coordinate ascent maximises m − aim·σ less that
penalty on the lattice itself, and the price is bisected until z is just crossed. The aim is z, or a lower
z-score once z seems out of reach. Coordinate ascent is local, so the bound that this gives is an estimate.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import assign, kernel
from bayes_alpha.solvers.gaussian.exchange import offer_best_move
from bayes_alpha.solvers.gaussian.lattice import (
    Incumbent,
    LatticeProblem,
    State,
    copy_state,
    cost_with,
    indicator_on,
    moments_if_switched,
    set_column,
    set_point,
    sigma_of,
    sizes_of,
)
from bayes_alpha.solvers.gaussian.problems import TINY
from bayes_alpha.solvers.gaussian.separable import proximal

GAP = 2e-3  # a node that cannot save this share of the cost is dropped
PRICES = 40  # enough to open the widest bracket and to close it again
PRICE_WIDTH = 0.02  # a bracket this narrow has few columns that jump; in ℓ∞ price is 1/cost, and needs `GAP`
FIRST_FACTOR = 1.3  # a node starts at its parent's price, which is near; the factor is squared at each try
LAST_FACTOR = 1e12  # if no price so far off crosses z, none does
SWEEPS = 8  # each ascent starts from the last one's point, so few are needed
LEAST_GAIN = 1e-5  # in units of σ: a sweep that gains less is the last
WALL_SLOPE = 1e100  # stands in for ℓ∞'s infinite penalty, but still prefers the nearer of two points outside
WALL = 1 + 1e-9  # size·price at that wall, with room for rounding


class Node(NamedTuple):
    """A part of the box, both (c,), the z-score to aim at there, and the price to start from."""

    low: np.ndarray
    high: np.ndarray
    aim: float
    price: float


class Bracket(NamedTuple):
    """Room for the points, both (c,), just short of and just beyond z or the budget."""

    short: np.ndarray
    beyond: np.ndarray


@kernel
def cutoff(p: LatticeProblem, best: Incumbent) -> float:
    """The cost below which a node is still of use."""
    return best.merit.rank * (1 - GAP) if best.merit.z_score >= p.z else p.budget


@kernel
def bisect_price(
    p: LatticeProblem, node: Node, best: Incumbent, state: State, ends: Bracket
) -> tuple[float, float, float]:
    """Fill `ends`, starting from the incumbent, and offer it the best move from each end.

    Returns the last price, the bound on the node's cost, and how far from one end to the other m − aim·σ is
    zero. The bound is inf if there is nothing to branch on.
    """
    copy_state(state, best.state)
    price, low, high, factor = node.price, 0.0, np.inf, FIRST_FACTOR
    bound = short_excess = beyond_excess = 0.0
    width, useless = GAP if p.norm == np.inf else PRICE_WIDTH, cutoff(p, best)
    for _ in range(PRICES):
        _ascend(p, node, price, state)
        cost = cost_with(p.norm, sizes_of(p, state.x), 0.0, 0.0)[0]
        m, sigma = state.moments.score, sigma_of(state.moments.variance)
        excess = m - node.aim * sigma
        if m >= p.z * sigma or cost > p.budget:
            low, beyond_excess = price, excess
            assign(ends.beyond, state.x)
        else:
            high, short_excess = price, excess
            assign(ends.short, state.x)
        bound = max(bound, _dual_bound(cost, excess, price, p.norm))
        if low > 0 and high < np.inf:
            if high < low * (1 + width) or bound >= useless:
                _offer_from(p, best, state, ends.beyond)
                _offer_from(p, best, state, ends.short)
                rise = beyond_excess - short_excess
                return price, bound, -short_excess / rise if rise > 0 else 0.5
            price = np.sqrt(low * high)
        elif factor > LAST_FACTOR or bound >= useless:
            break
        else:
            price, factor = price * factor if low > 0 else price / factor, factor * factor
    _offer_from(p, best, state, ends.beyond if low > 0 else ends.short)
    return price, np.inf, 0.5


@kernel
def _offer_from(p: LatticeProblem, best: Incumbent, state: State, x: np.ndarray) -> None:
    set_point(p, state, x)
    offer_best_move(p, best, state)


@kernel
def _dual_bound(cost: float, excess: float, price: float, norm: float) -> float:
    """The least cost of a point with m ≥ aim·σ, by weak duality: its penalty is ≥ penalty(cost) − excess."""
    if norm == np.inf:
        return 1 / price if excess < 0 else 0.0
    return cost - excess / price if norm == 1 else np.sqrt(max(cost**2 - 2 * excess / price, 0.0))


@kernel
def _ascend(p: LatticeProblem, node: Node, price: float, state: State) -> None:
    """Coordinate ascent on m − aim·σ − penalty, which first brings the state into the node's box."""
    for _ in range(SWEEPS):
        gained = _sweep_numbers(p, node, price, state)
        switched = _sweep_categories(p, node, price, state)
        if not switched and gained <= LEAST_GAIN * sigma_of(state.moments.variance):
            return


@kernel
def _sweep_numbers(p: LatticeProblem, node: Node, price: float, state: State) -> float:
    """Move each numeric column in turn to a better value, and return the objective's gain.

    σ ≤ (σ₀² + σ²) / 2σ₀ gives a parabola below the objective. Its maximum is tried, rounded both ways.
    """
    aim, gained = node.aim, 0.0
    for j in range(len(p.whole)):
        x, origin, low, high, w = state.x[j], p.origin.x[j], node.low[j], node.high[j], p.weight[j]
        v, q, s = state.moments.variance, state.cross[j], p.gram[j, j]
        sigma = np.sqrt(max(v, TINY))
        curvature = max(aim, 0.0) * s / sigma
        linear = p.slope[j] - aim * q / sigma + curvature * (x - origin)
        step = proximal(linear / w, curvature / w**2, price, (low - origin) * w, (high - origin) * w, p.norm)
        ideal = origin + step / w
        before = -aim * sigma - _penalty(w * abs(x - origin), price, p.norm)
        highest, chosen = before if low <= x <= high else -np.inf, x
        for value in (np.floor(ideal), np.ceil(ideal)) if p.whole[j] else (ideal, x):
            value = min(max(value, low), high)
            move = value - x
            if move != 0:
                objective = p.slope[j] * move - aim * sigma_of(v + move * (2 * q + move * s))
                objective -= _penalty(w * abs(value - origin), price, p.norm)
                if objective > highest:
                    highest, chosen = objective, value
        if chosen != x:
            gained += abs(highest - before)
            set_column(p.gram, p.slope, state, j, chosen)
    return gained


@kernel
def _sweep_categories(p: LatticeProblem, node: Node, price: float, state: State) -> bool:
    """Move each switch in turn to its best category, and return whether any changed."""
    switched = False
    for switch in range(len(p.edges) - 1):
        on = chosen = indicator_on(p.edges, state.x, switch)
        highest = -np.inf
        for j in range(p.edges[switch], p.edges[switch + 1]):
            if node.high[j] > 0:
                score, variance = moments_if_switched(p.gram, p.slope, state, on, j)
                penalty = _penalty(p.weight[j] * (1 - p.origin.x[j]), price, p.norm)
                objective = score - node.aim * sigma_of(variance) - penalty
                if objective > highest or (objective == highest and j == on):
                    highest, chosen = objective, j
        if chosen != on:
            switched = True
            set_column(p.gram, p.slope, state, on, 0.0)
            set_column(p.gram, p.slope, state, chosen, 1.0)
    return switched


@kernel
def _penalty(size: float, price: float, norm: float) -> float:
    """What `proximal` charges for a move of this size, with a steep slope for the wall."""
    if norm == np.inf:
        return WALL_SLOPE * max(size * price - WALL, 0.0)
    return price * size * (size / 2 if norm == 2 else 1.0)
