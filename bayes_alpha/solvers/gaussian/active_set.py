"""The optimal step in a box, in any of the three norms, for a positive level.

Every optimum minimises σ²/2 − κ·m + penalty(u) over the box, where the penalty is that of `respond` at some
price. For each price one κ gives κm = σ². That point is the optimum for its own level m/σ, and both its level
and its cost rise as the price falls. So the search is for the price at which the level is z or the budget is
spent; price zero gives the ceiling. On a face of the box u is linear in both multipliers (in ℓ2 to first
order), which tells where to try next, and brackets catch the tries that go astray.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face, minimise, multiply
from bayes_alpha.solvers.gaussian.compiled import assign, cheapest, dot, kernel, size
from bayes_alpha.solvers.gaussian.problems import StepProblems
from bayes_alpha.solvers.gaussian.tangent import differentiate, glide, meet

# Each term of the score gets a spread of this share of itself, and each variance a ridge near its square. The
# quadratic is then strictly convex even if Σ = 0, and a step errs on the safe side, by about this share at
# most.
BLUR = 1e-7
LOWEST_LEVEL = 1e-5  # below it κ = σ/z swamps the quadratic, and the problem is all but linear
BOLD_TRIES = 12  # of both multipliers at once, before each must be balanced first
TRIES = 1000


class Row(NamedTuple):
    """One row of a `StepProblems`, whose variance includes the `blur`."""

    score: float
    slope: np.ndarray
    variance: float
    cross: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: float
    margin: float
    budget: float
    blur: float


def pivot_rows(
    gram: np.ndarray, local: StepProblems, norm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps, (n, c), the ceiling where z is out of reach or else NaN, and which rows were solved, (n,).

    Left unsolved are the rows whose level or ceiling is not positive, since their problem is not convex.
    """
    blurred = gram + np.diag(BLUR**2 * (np.diag(gram) + local.slope[0] ** 2) + 1e-200)
    blur = BLUR**2 * (local.variance + local.score**2) + local.margin**2
    steps, ceiling, work = np.zeros_like(local.slope), np.zeros_like(local.z), np.zeros((10, len(gram)))
    local = local._replace(variance=local.variance + blur)
    _each_row(blurred, local, blur, norm, Face.empty(len(gram)), work, steps, ceiling)
    return steps, ceiling, ~(ceiling <= 0)


@kernel
def _each_row(
    gram: np.ndarray,
    rows: StepProblems,
    blur: np.ndarray,
    norm: float,
    face: Face,
    work: np.ndarray,
    steps: np.ndarray,
    ceiling: np.ndarray,
) -> None:
    score, slope, variance, cross, low, high, z, margin, budget = rows
    u, product, zero = work[0], work[1], np.zeros(len(gram))
    for i in range(len(steps)):
        if z[i] < LOWEST_LEVEL:
            continue
        # The family of optima begins at the mean's own hyperplane, so no answer costs less than that.
        cheapest(margin[i] - score[i], slope[i], zero, zero, low[i], high[i], budget[i], norm, u)
        m, least = score[i] + dot(slope[i], u, len(u)), size(u, norm)
        if m <= margin[i] / 2:
            continue
        # The first guess is the optimum for the tangent plane there.
        multiply(gram, u, product)
        sigma, gradient, centre = _spread(variance[i], blur[i], cross[i], u, product), work[2], work[3]
        for j in range(len(u)):
            gradient[j], centre[j] = slope[i, j] - z[i] * (cross[i, j] + product[j]) / sigma, u[j]
        price = cheapest(z[i] * sigma - m, gradient, zero, centre, low[i], high[i], budget[i], norm, u)
        multiply(gram, u, product)
        if price < 1e-50:
            price = 0.0
        elif price > 1e50:
            price = size(gradient, 2.0) if norm == 1 else 1 / (least + sigma / size(slope[i], 2.0))
        elif norm == np.inf:
            price = 1 / max(size(u, norm), least * 1.001)
        kappa = sigma / z[i]
        price *= 1.0 if norm == np.inf else kappa
        row = Row(
            score[i], slope[i], variance[i], cross[i], low[i], high[i], z[i], margin[i], budget[i], blur[i]
        )
        ceiling[i] = _search(gram, row, norm, kappa, price, least, face, work, steps[i])


@kernel
def _search(
    gram: np.ndarray,
    row: Row,
    norm: float,
    kappa: float,
    price: float,
    least: float,
    face: Face,
    work: np.ndarray,
    best: np.ndarray,
) -> float:
    """Set `best` to the optimum, from a guess of the multipliers and a lower bound on the cost.

    `work` begins with a guess of u and its product with S. Returns the ceiling, or NaN if z is reached.
    """
    score, slope, variance, cross, low, high, z, margin, budget, blur = row
    u, product, pull, floor, roof = work[0], work[1], work[2], work[3], work[4]
    u_small, u_large, c = work[5], work[6], len(gram)
    near, far = 1 / least if norm == np.inf else np.inf, -1.0  # prices known to be too high and too low
    small, large, stuck = 0.0, np.inf, False  # and likewise for κ at this price
    best_level, best_cost, bold, misses, stride, factored = 0.0, np.inf, BOLD_TRIES, 0, 4.0, -1.0
    assign(floor, low)
    assign(roof, high)
    for attempt in range(TRIES):
        ridge, lasso = price if norm == 2 else 0.0, price if norm == 1 else 0.0
        if norm == np.inf and _resize(1 / price, low, high, floor, roof, u):
            multiply(gram, u, product)
        for j in range(c):
            pull[j] = kappa * slope[j] - cross[j]
        minimise(gram, pull, ridge, lasso, floor, roof, face, ridge != factored, u, product)
        # Without a price, ℓ1's free variables may cross zero, so their face cannot be kept.
        factored = -1.0 if norm == 1 and price == 0 else ridge
        m, cost = score + dot(slope, u, c), size(u, norm)
        sigma = _spread(variance, blur, cross, u, product)
        imbalance, excess = kappa * m - sigma**2, m - z * sigma
        slack = margin / 2 + 0.1 * z * blur / sigma
        level = z if excess >= -slack else m / sigma
        if cost <= budget and (level > best_level or (level == best_level and cost < best_cost)):
            best_level, best_cost = level, cost
            assign(best, u)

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

        # Change both multipliers at once, to where this face reaches z or else spends the budget.
        tangent = differentiate(
            gram, slope, cross, norm, kappa, price, m, low, high, face, u, product, work[7:]
        )
        if bold > 0 or (balanced and attempt % 3 > 0):
            dial = 1 / price if norm == np.inf else price
            rise = tangent.score_by_kappa - z * z, tangent.score_by_dial, kappa * z * z - m
            more, turn = meet(tangent, imbalance, kappa, dial, rise)
            if not cost + tangent.cost_by_kappa * more + tangent.cost_by_dial * turn <= budget:
                spend = tangent.cost_by_kappa, tangent.cost_by_dial, budget * (1 - 1e-8) - cost
                more, turn = meet(tangent, imbalance, kappa, dial, spend)
            guess = 1 / (dial + turn) if norm == np.inf else dial + turn
            if (
                far <= guess <= near
                and (more != 0 or turn != 0)
                and more < (1e4 if balanced else 100) * kappa
            ):
                if norm == 1:
                    glide(gram, face, more, turn, low, high, u, product)
                kappa, price, small, large, bold, stride = kappa + more, guess, 0.0, np.inf, bold - 1, 4.0
                stuck = False
                continue
        # Failing that, balance κ at this price, which tells on which side of the answer the price is.
        if not balanced:
            small, large = (kappa, large) if imbalance < 0 else (small, kappa)
            assign(u_small if imbalance < 0 else u_large, u)
            root = np.sqrt(tangent.by_kappa**2 - 4 * tangent.by_kappa2 * imbalance)
            more = -2 * imbalance / (tangent.by_kappa + root)
            if small < kappa + more < large or (abs(more) < 1e-13 * kappa and stride < 1e24):
                if norm == 1:
                    glide(gram, face, more, 0.0, low, high, u, product)
                kappa += more
            else:
                kappa, stuck = _between(small, large, stride), stride > 1e25
                if norm == 1 and small > 0 and large < np.inf:
                    # Along a flat direction u jumps from wall to wall, so it is bisected as well.
                    for j in range(c):
                        u[j] = (u_small[j] + u_large[j]) / 2
                    multiply(gram, u, product)
                    factored = -1.0
            stride *= 2
            continue
        # No face in sight reaches z. After a few longer strides, see whether any price does.
        misses += 1
        price = 0.0 if far < 0 and misses > 3 else _between(far, near, 2.0**misses)
        if far == 0 and near == np.inf:
            price = 1 / cost if norm == np.inf else kappa * size(slope, 2.0) / (cost if norm == 2 else 1.0)
        small, large, stride, stuck = 0.0, np.inf, 4.0, False
    return np.nan if best_level == z else best_level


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
