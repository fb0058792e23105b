"""How the Lagrangian's minimum on one face of the box changes with its two multipliers.

They are κ and τ, where τ is the price in ℓ1 and ℓ2, and the radius 1/price in ℓ∞. On a face u is linear in
both (in ℓ2 to first order).
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face, substitute
from bayes_alpha.solvers.gaussian.compiled import cost_of, dot, kernel, multiply
from bayes_alpha.solvers.gaussian.lagrangian import Iterate, JitteredProblem, Multipliers


class Sensitivity(NamedTuple):
    """The coefficients of Δκ and Δτ in the changes of three quantities.

    The imbalance κm − σ² changes by by_kappa·Δκ + by_tau·Δτ + by_kappa2·Δκ² + by_both·ΔκΔτ + by_tau2·Δτ².
    The score m and the cost change linearly.
    """

    by_kappa: float
    by_tau: float
    by_kappa2: float
    by_both: float
    by_tau2: float
    score_by_kappa: float
    score_by_tau: float
    cost_by_kappa: float
    cost_by_tau: float


class Derivatives(NamedTuple):
    """Room for vectors of derivatives, each (c,).

    Attributes
    ----------
    by_kappa, by_tau : arrays
        ∂u/∂κ and ∂u/∂τ of the free variables, in the face's order.
    gradient_by_tau : array
        ∂/∂τ of the Lagrangian's gradient while the free variables stay, in the same order.
    wall, wall_product : arrays
        In ℓ∞, ∂u/∂τ of the variables that lie on the radius, and S times that.
    """

    by_kappa: np.ndarray
    by_tau: np.ndarray
    gradient_by_tau: np.ndarray
    wall: np.ndarray
    wall_product: np.ndarray


@kernel
def differentiate(
    p: JitteredProblem, at: Multipliers, m: float, face: Face, iterate: Iterate, d: Derivatives
) -> Sensitivity:
    """Differentiate the face's stationarity condition, (S + ridge·I)u = κ·slope − cross − lasso·side.

    Fills `d`. Below, `variance_by_…` is half the derivative of σ², and `curvature` is (∂u/∂τ)ᵀ S (∂u/∂τ).
    """
    count = face.size[0]
    score_by_tau = variance_by_tau = curvature = 0.0
    if p.norm == np.inf:
        score_by_tau, variance_by_tau, curvature = _move_walls(p, 1 / at.price, face.side, iterate, d)
    for i in range(count):
        j = face.free[i]
        gradient = iterate.u[j] if p.norm == 2 else face.side[j] if p.norm == 1 else d.wall_product[j]
        d.by_kappa[i], d.by_tau[i], d.gradient_by_tau[i] = p.slope[j], -gradient, gradient
    substitute(face.factor, count, d.by_kappa)
    substitute(face.factor, count, d.by_tau)

    score_by_kappa = variance_by_kappa = 0.0
    for i in range(count):
        j = face.free[i]
        score_by_kappa += p.slope[j] * d.by_kappa[i]
        score_by_tau += p.slope[j] * d.by_tau[i]
        variance_by_kappa += (p.cross[j] + iterate.product[j]) * d.by_kappa[i]
        variance_by_tau += (p.cross[j] + iterate.product[j]) * d.by_tau[i]
    ridge, unit = (at.price, cost_of(iterate.u, p.norm)) if p.norm == 2 else (0.0, 1.0)
    cost_by_kappa = dot(d.gradient_by_tau, d.by_kappa, count) / unit
    cost_by_tau = dot(d.gradient_by_tau, d.by_tau, count) / unit
    if p.norm == np.inf:
        coupling, curvature, cost_by_kappa, cost_by_tau = 0.0, curvature + cost_by_tau, 0.0, 1.0
    else:
        coupling = score_by_tau - ridge * dot(d.by_kappa, d.by_tau, count)
        curvature = -cost_by_tau * unit - ridge * dot(d.by_tau, d.by_tau, count)
    return Sensitivity(
        by_kappa=m + at.kappa * score_by_kappa - 2 * variance_by_kappa,
        by_tau=at.kappa * score_by_tau - 2 * variance_by_tau,
        by_kappa2=ridge * dot(d.by_kappa, d.by_kappa, count),
        by_both=score_by_tau - 2 * coupling,
        by_tau2=-curvature,
        score_by_kappa=score_by_kappa,
        score_by_tau=score_by_tau,
        cost_by_kappa=cost_by_kappa,
        cost_by_tau=cost_by_tau,
    )


@kernel
def _move_walls(
    p: JitteredProblem, radius: float, side: np.ndarray, iterate: Iterate, d: Derivatives
) -> tuple[float, float, float]:
    """(slope·w, (cross + S u)·w, wᵀS w), where w = sign(u) on the ℓ∞ radius and 0 elsewhere."""
    u, c = iterate.u, len(iterate.u)
    for j in range(c):
        on_wall = side[j] == 0 and abs(u[j]) == radius and p.low[j] < u[j] < p.high[j]
        d.wall[j] = np.sign(u[j]) if on_wall else 0.0
    multiply(p.gram, d.wall, d.wall_product)
    variance_by_tau = dot(p.cross, d.wall, c) + dot(iterate.product, d.wall, c)
    return dot(p.slope, d.wall, c), variance_by_tau, dot(d.wall_product, d.wall, c)


@kernel
def balance_on_line(
    s: Sensitivity, imbalance: float, kappa: float, tau: float, line: tuple[float, float, float]
) -> tuple[float, float]:
    """The nearest (Δκ, Δτ) without imbalance on the `line` (a, b, c): a·Δκ + b·Δτ = c. NaN if there is none.

    The line is followed from its point (x, y) of least relative change, along (dx, dy).
    """
    a, b, c = line
    a, b = a * kappa, b * tau
    x, y = kappa * a * c / (a * a + b * b), tau * b * c / (a * a + b * b)
    dx, dy = -b * kappa, a * tau
    constant = imbalance + x * (s.by_kappa + s.by_kappa2 * x + s.by_both * y) + y * (s.by_tau + s.by_tau2 * y)
    linear = dx * (s.by_kappa + 2 * s.by_kappa2 * x + s.by_both * y)
    linear += dy * (s.by_tau + 2 * s.by_tau2 * y + s.by_both * x)
    square = s.by_kappa2 * dx * dx + s.by_both * dx * dy + s.by_tau2 * dy * dy
    pivot = -(linear + np.copysign(np.sqrt(linear * linear - 4 * square * constant), linear)) / 2
    for root in (constant / pivot, pivot / square):
        if 0 < kappa + x + root * dx < np.inf and 0 < tau + y + root * dy < np.inf:
            return x + root * dx, y + root * dy
    return np.nan, np.nan


@kernel
def extrapolate(
    p: JitteredProblem, d_kappa: float, d_tau: float, face: Face, iterate: Iterate, d: Derivatives
) -> None:
    """u += Δκ·∂u/∂κ + Δτ·∂u/∂τ, as far as the face goes.

    In ℓ1 a direction without variance is flat, and κ's last digit is too coarse to place u on it.
    """
    u = iterate.u
    for i in range(face.size[0]):
        j = face.free[i]
        moved = min(max(u[j] + d_kappa * d.by_kappa[i] + d_tau * d.by_tau[i], p.low[j]), p.high[j])
        u[j] = moved if moved * face.side[j] > 0 else min(max(0.0, p.low[j]), p.high[j])
    multiply(p.gram, u, iterate.product)
