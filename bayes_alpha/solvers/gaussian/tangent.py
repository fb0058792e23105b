"""How the solution on one face of the box changes with its two multipliers."""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face, multiply, substitute
from bayes_alpha.solvers.gaussian.compiled import dot, kernel, size


class Tangent(NamedTuple):
    """How a face answers to κ and to the dial: the price in ℓ1 and ℓ2, the radius 1/price in ℓ∞.

    The imbalance κm − σ² is a quadratic in their changes; m and the cost are linear.
    """

    by_kappa: float
    by_dial: float
    by_kappa2: float
    by_both: float
    by_dial2: float
    score_by_kappa: float
    score_by_dial: float
    cost_by_kappa: float
    cost_by_dial: float


@kernel
def differentiate(
    gram: np.ndarray,
    slope: np.ndarray,
    cross: np.ndarray,
    norm: float,
    kappa: float,
    price: float,
    m: float,
    low: np.ndarray,
    high: np.ndarray,
    face: Face,
    u: np.ndarray,
    product: np.ndarray,
    work: np.ndarray,
) -> Tangent:
    """Differentiate the face's stationarity condition, (S + ridge·I)u = κ·slope − cross − lasso·side.

    Leaves the free variables' derivatives by κ in `face.residual`, and those by the dial in `face.move`.
    """
    carried, pushed, force = work[0], work[1], work[2]
    along, across, free, count, c = face.residual, face.move, face.free, face.used[0], len(u)
    score_by_dial = spread_by_dial = bend = 0.0
    if norm == np.inf:
        for j in range(c):
            on_wall = face.side[j] == 0 and abs(u[j]) == 1 / price and low[j] < u[j] < high[j]
            carried[j] = np.sign(u[j]) if on_wall else 0.0
        multiply(gram, carried, pushed)
        score_by_dial, bend = dot(slope, carried, c), dot(pushed, carried, c)
        spread_by_dial = dot(cross, carried, c) + dot(product, carried, c)
    for i in range(count):
        j = free[i]
        force[i] = u[j] if norm == 2 else face.side[j] if norm == 1 else pushed[j]
        along[i], across[i] = slope[j], -force[i]
    substitute(face.factor, count, along)
    substitute(face.factor, count, across)

    score_by_kappa = spread_by_kappa = 0.0
    for i in range(count):
        j = free[i]
        score_by_kappa += slope[j] * along[i]
        score_by_dial += slope[j] * across[i]
        spread_by_kappa += (cross[j] + product[j]) * along[i]
        spread_by_dial += (cross[j] + product[j]) * across[i]
    ridge, unit = (price, size(u, norm)) if norm == 2 else (0.0, 1.0)
    cost_by_kappa, cost_by_dial = dot(force, along, count) / unit, dot(force, across, count) / unit
    if norm == np.inf:
        mixed, bend, cost_by_kappa, cost_by_dial = 0.0, bend + cost_by_dial, 0.0, 1.0
    else:
        mixed = score_by_dial - ridge * dot(along, across, count)
        bend = -cost_by_dial * unit - ridge * dot(across, across, count)
    return Tangent(
        m + kappa * score_by_kappa - 2 * spread_by_kappa,
        kappa * score_by_dial - 2 * spread_by_dial,
        ridge * dot(along, along, count),
        score_by_dial - 2 * mixed,
        -bend,
        score_by_kappa,
        score_by_dial,
        cost_by_kappa,
        cost_by_dial,
    )


@kernel
def meet(
    t: Tangent, imbalance: float, kappa: float, dial: float, line: tuple[float, float, float]
) -> tuple[float, float]:
    """The nearest (Δκ, Δdial) without imbalance on line[0]·Δκ + line[1]·Δdial = line[2], or NaN."""
    a, b = line[0] * kappa, line[1] * dial
    x, y = kappa * a * line[2] / (a * a + b * b), dial * b * line[2] / (a * a + b * b)
    dx, dy = -b * kappa, a * dial
    constant = (
        imbalance + x * (t.by_kappa + t.by_kappa2 * x + t.by_both * y) + y * (t.by_dial + t.by_dial2 * y)
    )
    linear = dx * (t.by_kappa + 2 * t.by_kappa2 * x + t.by_both * y)
    linear += dy * (t.by_dial + 2 * t.by_dial2 * y + t.by_both * x)
    square = t.by_kappa2 * dx * dx + t.by_both * dx * dy + t.by_dial2 * dy * dy
    wide = -(linear + np.copysign(np.sqrt(linear * linear - 4 * square * constant), linear)) / 2
    for root in (constant / wide, wide / square):
        if 0 < kappa + x + root * dx < np.inf and 0 < dial + y + root * dy < np.inf:
            return x + root * dx, y + root * dy
    return np.nan, np.nan


@kernel
def glide(
    gram: np.ndarray,
    face: Face,
    more: float,
    turn: float,
    low: np.ndarray,
    high: np.ndarray,
    u: np.ndarray,
    product: np.ndarray,
) -> None:
    """Move u as `differentiate` foresees for these changes of κ and the price.

    In ℓ1 a direction without variance is flat, and κ's last digit is too coarse to place u on it.
    """
    for i in range(face.used[0]):
        j = face.free[i]
        moved = min(max(u[j] + more * face.residual[i] + turn * face.move[i], low[j]), high[j])
        u[j] = moved if moved * face.side[j] > 0 else min(max(0.0, low[j]), high[j])
    multiply(gram, u, product)
