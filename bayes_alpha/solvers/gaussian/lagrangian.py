"""One row's Lagrangian σ²/2 − κ·m + penalty(u), and its minimum over the box at given multipliers.

The penalty is that of `separable.py` at some price. A minimum is *balanced* if κm = σ²: it is then the
shortest step for its own z-score m/σ.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face, Quadratic, minimise
from bayes_alpha.solvers.gaussian.compiled import cost_of, dot, kernel, multiply, record

BALANCE = 1e-5  # the relative imbalance that counts as none; the cost errs by about its square
BALANCE_ROUNDING = 1e-13  # the share of σ² to which the imbalance can be computed
JITTER_SHARE = 0.1  # the jitter errs on the safe side, and the tolerances may take back this share of it
SLACKS_ABOVE = 40  # a point may exceed z by this many times the slack by which it may fall short
NO_FACTOR = -1.0  # in place of a ridge: the face must be found and factored afresh

type Multipliers = Any
# The multipliers, and the ridge with which the face was last factored.
MULTIPLIERS = record(kappa=float, price=float, factored_ridge=float)


class JitteredProblem(NamedTuple):
    """One of some `StepProblems`, with its S as `gram`. `jitter` has been added to `variance`."""

    gram: np.ndarray
    score: float
    slope: np.ndarray
    variance: float
    cross: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: float
    margin: float
    budget: float
    jitter: float
    norm: float


class Iterate(NamedTuple):
    """The current step, and the quadratic that it minimises. All are (c,).

    Attributes
    ----------
    u, product : arrays
        The step and S u.
    linear : array
        κ·slope − cross.
    low, high : arrays
        The box, in ℓ∞ cut to the radius 1/price.
    """

    u: np.ndarray
    product: np.ndarray
    linear: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Minimum(NamedTuple):
    """What a minimum of the Lagrangian attains.

    Attributes
    ----------
    score, cost : float
        m and ‖u‖.
    z_score : float
        m/σ, or exactly z if that is reached.
    imbalance : float
        κm − σ².
    balanced, on_boundary, converged : bool
        Whether κm = σ² and whether m = zσ, within their tolerances, and whether the minimum was found.
    """

    score: float
    cost: float
    z_score: float
    imbalance: float
    balanced: bool
    on_boundary: bool
    converged: bool


@kernel
def minimise_lagrangian(p: JitteredProblem, at: Multipliers, face: Face, iterate: Iterate) -> Minimum:
    """Move the iterate to the minimum for these multipliers."""
    u, product, linear, low, high = iterate
    ridge, lasso = at.price if p.norm == 2 else 0.0, at.price if p.norm == 1 else 0.0
    if p.norm == np.inf and _cut_box(1 / at.price, p.low, p.high, iterate):
        multiply(p.gram, u, product)
    for j in range(len(u)):
        linear[j] = at.kappa * p.slope[j] - p.cross[j]
    qp = Quadratic(p.gram, linear, ridge, lasso, low, high)
    converged = minimise(qp, face, ridge != at.factored_ridge, u, product)
    # Without a price, ℓ1's free variables may cross zero, so their face cannot be kept.
    at.factored_ridge = NO_FACTOR if p.norm == 1 and at.price == 0 else ridge
    return _measure(p, at.kappa, u, product, converged)


@kernel
def _measure(
    p: JitteredProblem, kappa: float, u: np.ndarray, product: np.ndarray, converged: bool
) -> Minimum:
    m, sigma = p.score + dot(p.slope, u, len(u)), sigma_at(p, u, product)
    imbalance, excess = kappa * m - sigma**2, m - p.z * sigma
    slack = p.margin / 2 + JITTER_SHARE * p.z * p.jitter / sigma
    # Far away σ² dwarfs the imbalance whatever κ is, so the row's own terms set the tolerance there.
    size = min(sigma**2, kappa * (abs(p.score) + np.sqrt(p.variance)))
    tolerance = BALANCE * size + BALANCE_ROUNDING * sigma**2 + JITTER_SHARE * p.jitter
    z_score = p.z if excess >= -slack else m / sigma
    on_boundary = -slack <= excess <= SLACKS_ABOVE * slack
    return Minimum(
        m, cost_of(u, p.norm), z_score, imbalance, abs(imbalance) <= tolerance, on_boundary, converged
    )


@kernel
def sigma_at(p: JitteredProblem, u: np.ndarray, product: np.ndarray) -> float:
    """σ = √(variance + 2 cross·u + uᵀSu), given `product` = S u."""
    return np.sqrt(max(p.variance + 2 * dot(p.cross, u, len(u)) + dot(product, u, len(u)), p.jitter))


@kernel
def _cut_box(radius: float, low: np.ndarray, high: np.ndarray, iterate: Iterate) -> bool:
    """Cut the box to |u| ≤ radius. What lay on a wall moves with it. Returns whether anything moved."""
    u, moved = iterate.u, False
    for j in range(len(u)):
        bottom, top = min(max(-radius, low[j]), high[j]), min(max(radius, low[j]), high[j])
        new = min(max(u[j], bottom), top)
        if radius < np.inf:
            new = bottom if u[j] == iterate.low[j] else top if u[j] == iterate.high[j] else new
        moved |= new != u[j]
        u[j], iterate.low[j], iterate.high[j] = new, bottom, top
    return moved
