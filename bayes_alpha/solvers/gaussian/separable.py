"""The shortest step for a gain that is a sum over columns, by bisection on the price of its cost.

A price turns the cost into a penalty: price·‖u‖²/2 in ℓ2, price·‖u‖₁ in ℓ1, and in ℓ∞ the wall |u| ≤ 1/price.
"""

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import cost_of, kernel
from bayes_alpha.solvers.gaussian.problems import TINY

LOG_PRICE_RANGE = 120.0  # prices from 1e-52 to 1e52 cover columns in any units
BISECTIONS = 36  # narrow that range to nine digits of the price


@kernel
def proximal(linear: float, curvature: float, price: float, low: float, high: float, norm: float) -> float:
    """The u in [low, high] that maximises linear·u − curvature·u²/2 − penalty(u)."""
    if norm == 2:
        u = linear / (curvature + price + TINY)
    elif norm == 1:
        u = (linear - min(max(linear, -price), price)) / (curvature + TINY)
    else:
        u = min(max(linear / (curvature + TINY), -1 / price), 1 / price)
    return min(max(u, low), high)


@kernel
def shortest_step(
    needed: float,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    budget: float,
    norm: float,
    u: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Set u to the shortest step in the box with gradient·d − curvature·d²/2 ≥ needed, for d = u − centre.

    If no step within the budget gains that much, u gains the most. Returns the price of u.
    """
    too_high, low_enough = LOG_PRICE_RANGE, -LOG_PRICE_RANGE
    for _ in range(BISECTIONS):
        middle = (too_high + low_enough) / 2
        gain = _gain_at(np.exp(middle), gradient, curvature, centre, low, high, norm, u)
        if gain >= needed or (budget < np.inf and cost_of(u, norm) > budget):
            low_enough = middle
        else:
            too_high = middle
    # The step can jump with the price. The gain is concave and the cost convex, so interpolation is safe.
    longer = scratch
    gain = _gain_at(np.exp(too_high), gradient, curvature, centre, low, high, norm, u)
    longer_gain = _gain_at(np.exp(low_enough), gradient, curvature, centre, low, high, norm, longer)
    share = min(max((needed - gain) / (longer_gain - gain), 0.0), 1.0) if longer_gain > gain else 0.0
    cost, longer_cost = cost_of(u, norm), cost_of(longer, norm)
    if longer_cost > max(budget, cost):
        share = min(share, max(budget - cost, 0.0) / (longer_cost - cost))
    for j in range(len(u)):
        u[j] += share * (longer[j] - u[j])
    return np.exp(low_enough)


@kernel
def _gain_at(
    price: float,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    norm: float,
    u: np.ndarray,
) -> float:
    """Set u to the step that maximises gain − penalty at this price, and return its gain."""
    total = 0.0
    for j in range(len(u)):
        u[j] = proximal(gradient[j] + curvature[j] * centre[j], curvature[j], price, low[j], high[j], norm)
        move = u[j] - centre[j]
        total += move * (gradient[j] - curvature[j] * move / 2)
    return total
