"""The optimal step in a box, in any of the three norms, for a positive level.

Every optimum minimises σ²/2 − κ·m + penalty(u) over the box, where the penalty is that of `respond` at some
price. For each price one κ gives κm = σ². That point is the optimum for its own level m/σ, and both its level
and its cost rise as the price falls. So the search is for the price at which the level is z or the budget is
spent; price zero gives the ceiling. On a face of the box u is linear in both multipliers (in ℓ2 to first order),
which tells where to try next, and brackets catch the tries that go astray.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.optimal.box_qp import Face, minimise, multiply, substitute
from bayes_alpha.solvers.optimal.compiled import assign, cheapest, dot, kernel, size
from bayes_alpha.solvers.optimal.problem import Local

# Each term of the score gets a spread of this share of itself, and each variance a ridge near its square. The
# quadratic is then strictly convex even if Σ = 0, and a step errs on the safe side, by about this share at most.
BLUR = 1e-7
LOWEST_LEVEL = 1e-5  # below it κ = σ/z swamps the quadratic, and the problem is all but linear
BOLD_TRIES = 12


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


def pivot_rows(gram: np.ndarray, local: Local, norm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps, (n, c), the ceiling where z is out of reach or else NaN, (n,), and which rows were solved, (n,).

    Left unsolved are the rows whose level or ceiling is not positive, since their problem is not convex.
    """
    blurred = gram + np.diag(BLUR**2 * (np.diag(gram) + local.slope[0] ** 2) + 1e-200)
    blur = BLUR**2 * (local.variance + local.score**2) + local.margin**2
    steps, ceiling = np.zeros_like(local.slope), np.zeros_like(local.z)
    _each_row(blurred, local, blur, norm, Face.empty(len(gram)), np.zeros((11, len(gram))), steps, ceiling)
    return steps, ceiling, ~(ceiling <= 0)


@kernel
def _each_row(
    gram: np.ndarray,
    rows: Local,
    blurs: np.ndarray,
    norm: float,
    face: Face,
    work: np.ndarray,
    steps: np.ndarray,
    ceiling: np.ndarray,
) -> None:
    c = len(gram)
    u, pull, product, floor, roof, zero = work[0], work[1], work[2], work[3], work[4], work[5]
    for row in range(len(steps)):
        z, budget, margin, blur = rows.z[row], rows.budget[row], rows.margin[row], blurs[row]
        slope, cross, low, high = rows.slope[row], rows.cross[row], rows.low[row], rows.high[row]
        score, variance = rows.score[row], rows.variance[row] + blur
        if z < LOWEST_LEVEL:
            continue
        # The family of optima begins at the mean's own hyperplane, so no answer costs less than that.
        cheapest(margin - score, slope, zero, zero, low, high, budget, norm, u)
        if score + dot(slope, u, c) <= margin / 2:
            continue
        least = size(u, norm)
        # The first guess is the optimum for the tangent plane there.
        multiply(gram, u, product)
        sigma = _spread(variance, blur, cross, u, product)
        for j in range(c):
            pull[j], floor[j] = slope[j] - z * (cross[j] + product[j]) / sigma, u[j]
        price = cheapest(z * sigma - score - dot(slope, u, c), pull, zero, floor, low, high, budget, norm, u)
        multiply(gram, u, product)
        kappa = sigma / z
        if price < 1e-50:
            price = 0.0
        elif price > 1e50:
            price = size(pull, 2.0) if norm == 1 else 1 / (least + sigma / size(slope, 2.0))
        elif norm == np.inf:
            price = 1 / max(size(u, norm), least * 1.001)
        price *= 1.0 if norm == np.inf else kappa

        near, far = 1 / least if norm == np.inf else np.inf, -1.0  # prices known to be too high and too low
        small, large, stuck = 0.0, np.inf, False  # and likewise for κ at this price
        best_level, best_cost, bold, misses, stride, factored = 0.0, np.inf, BOLD_TRIES, 0, 4.0, -1.0
        assign(floor, low)
        assign(roof, high)
        for attempt in range(1000):
            ridge, lasso = price if norm == 2 else 0.0, price if norm == 1 else 0.0
            if norm == np.inf and _resize(1 / price, low, high, floor, roof, u):
                multiply(gram, u, product)
            for j in range(c):
                pull[j] = kappa * slope[j] - cross[j]
            minimise(gram, pull, ridge, lasso, floor, roof, face, ridge != factored, u, product)
            factored = ridge
            m, sigma, cost = (
                score + dot(slope, u, c),
                _spread(variance, blur, cross, u, product),
                size(u, norm),
            )
            imbalance, excess = kappa * m - sigma**2, m - z * sigma
            slack = margin / 2 + 0.1 * z * blur / sigma
            level = z if excess >= -slack else m / sigma
            if cost <= budget and (level > best_level or (level == best_level and cost < best_cost)):
                best_level, best_cost = level, cost
                assign(steps[row], u)

            # Far away σ² dwarfs the imbalance whatever κ is, so the row's own terms set the tolerance there.
            tolerance = 1e-5 * min(sigma**2, kappa * (abs(score) + np.sqrt(variance))) + 1e-13 * sigma**2
            balanced = abs(imbalance) <= tolerance + 0.1 * blur or stuck
            if balanced:
                if cost > budget or level == z:
                    far = price
                else:
                    near, least = price, max(least, cost)
                settled = cost <= budget and abs(excess) <= 40 * slack and level == z
                if settled or near <= max(far, 0.0) * (1 + 1e-14):
                    break
            if min(budget, best_cost if best_level == z else np.inf) <= least * (1 + 1e-7):
                break

            tangent = _tangent(gram, slope, cross, norm, kappa, price, m, low, high, face, work)
            if bold > 0 or (balanced and attempt % 3 > 0):
                dial = 1 / price if norm == np.inf else price
                rise = tangent.score_by_kappa - z * z, tangent.score_by_dial, kappa * z * z - m
                more, turn = _meet(tangent, imbalance, kappa, dial, rise)
                if not cost + tangent.cost_by_kappa * more + tangent.cost_by_dial * turn <= budget:
                    spend = tangent.cost_by_kappa, tangent.cost_by_dial, budget * (1 - 1e-8) - cost
                    more, turn = _meet(tangent, imbalance, kappa, dial, spend)
                guess = 1 / (dial + turn) if norm == np.inf else dial + turn
                if (
                    far <= guess <= near
                    and (more != 0 or turn != 0)
                    and more < (1e4 if balanced else 100) * kappa
                ):
                    if norm == 1:
                        _glide(gram, face, more, turn, low, high, u, product)
                    kappa, price, small, large, bold, stride = kappa + more, guess, 0.0, np.inf, bold - 1, 4.0
                    stuck = False
                    continue
            if not balanced:
                small, large = (kappa, large) if imbalance < 0 else (small, kappa)
                assign(work[9] if imbalance < 0 else work[10], u)
                root = np.sqrt(tangent.by_kappa**2 - 4 * tangent.by_kappa2 * imbalance)
                more = -2 * imbalance / (tangent.by_kappa + root)
                if small < kappa + more < large or (abs(more) < 1e-13 * kappa and stride < 1e24):
                    if norm == 1:
                        _glide(gram, face, more, 0.0, low, high, u, product)
                    kappa += more
                else:
                    kappa, stuck = _between(small, large, stride), stride > 1e25
                    if norm == 1 and small > 0 and large < np.inf:
                        # Along a flat direction u jumps from wall to wall, so it is bisected as well.
                        for j in range(c):
                            u[j] = (work[9, j] + work[10, j]) / 2
                        multiply(gram, u, product)
                        factored = -1.0
                stride *= 2
                continue
            # No face in sight reaches z. After a few longer strides, see whether any price does.
            misses += 1
            price = 0.0 if far < 0 and misses > 3 else _between(far, near, 2.0**misses)
            if far == 0 and near == np.inf:
                price = (
                    1 / cost if norm == np.inf else kappa * size(slope, 2.0) / (cost if norm == 2 else 1.0)
                )
            small, large, stride, stuck = 0.0, np.inf, 4.0, False
        ceiling[row] = np.nan if best_level == z else best_level


@kernel
def _spread(variance: float, blur: float, cross: np.ndarray, u: np.ndarray, product: np.ndarray) -> float:
    return np.sqrt(max(variance + 2 * dot(cross, u, len(u)) + dot(product, u, len(u)), blur))


@kernel
def _between(low: float, high: float, stride: float) -> float:
    """The geometric middle of a bracket, or a stride from its one known end."""
    if low <= 0:
        return high / stride
    return low * stride if high == np.inf else np.sqrt(low * high)


@kernel
def _glide(
    gram: np.ndarray,
    face: Face,
    more: float,
    turn: float,
    low: np.ndarray,
    high: np.ndarray,
    u: np.ndarray,
    product: np.ndarray,
) -> None:
    """Move u as `_tangent` foresees for these changes of κ and the price.

    In ℓ1 a direction without variance is flat, so the last digit of κ is too coarse to say where u lies on it.
    """
    for i in range(face.count[0]):
        j = face.free[i]
        moved = min(max(u[j] + more * face.residual[i] + turn * face.move[i], low[j]), high[j])
        u[j] = moved if moved * face.side[j] > 0 else min(max(0.0, low[j]), high[j])
    multiply(gram, u, product)


@kernel
def _resize(
    radius: float, low: np.ndarray, high: np.ndarray, floor: np.ndarray, roof: np.ndarray, u: np.ndarray
) -> bool:
    """Cut the box to |u| ≤ radius. What lay on a wall moves with it. Returns whether anything moved."""
    moved = False
    for j in range(len(u)):
        bottom, top = min(max(-radius, low[j]), high[j]), min(max(radius, low[j]), high[j])
        new = min(max(u[j], bottom), top)
        if radius < np.inf:
            new = bottom if u[j] == floor[j] else top if u[j] == roof[j] else new
        moved |= new != u[j]
        u[j], floor[j], roof[j] = new, bottom, top
    return moved


@kernel
def _tangent(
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
    work: np.ndarray,
) -> Tangent:
    """Differentiate the face's stationarity condition, (S + ridge·I)u = κ·slope − cross − lasso·side."""
    u, product, carried, pushed, force = work[0], work[2], work[6], work[7], work[8]
    along, across, free, count, c = face.residual, face.move, face.free, face.count[0], len(u)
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
def _meet(
    t: Tangent, imbalance: float, kappa: float, dial: float, line: tuple[float, float, float]
) -> tuple[float, float]:
    """The nearest (Δκ, Δdial) with line[0]·Δκ + line[1]·Δdial = line[2] and no imbalance; NaN if there is none."""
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
