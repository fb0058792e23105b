"""The optimal step from products with Σ alone: for wide problems, and for those that are not convex.

Each iteration replaces m − zσ by a lower bound that touches it at the current point, and takes the cheapest step
that satisfies the bound. For z > 0 the bound is a round paraboloid, and with momentum this converges to the
optimum. For z ≤ 0 it is the tangent plane, and it ends at a local optimum, so several starts are tried.
"""

import numpy as np

from bayes_alpha.solvers.optimal.compiled import cheapest, kernel
from bayes_alpha.solvers.optimal.problem import Frame, Local, better
from bayes_alpha.solvers.optimal.space import length

ITERATIONS = 1000
PATIENCE = 10
PROGRESS = 1e-6  # a smaller relative gain does not count as one
RESTARTS = 4


def ascend(frame: Frame, local: Local, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """The steps, (n, c), and the best level where z was not reached, else NaN, (n,)."""
    steps, level, cost = _iterate(frame, local, norm, np.clip(0.0, local.low, local.high))
    rows = np.arange(len(steps))
    for restart in range(RESTARTS if frame.is_dense else 0):
        part, before = local.take(rows), (level[rows] + PROGRESS, cost[rows] * (1 - PROGRESS))
        radius = np.where(
            level[rows] < part.z, np.minimum(part.budget, length(part.high - part.low, norm)), cost[rows]
        )
        for start in _starts(frame, part, norm, radius, restart):
            found = _iterate(frame, part, norm, start.clip(part.low, part.high))
            gained = better(*found[1:], level[rows], cost[rows], part.z)
            for best, new in zip((steps, level, cost), found, strict=True):
                best[rows[gained]] = new[gained]
        if not len(rows := rows[better(level[rows], cost[rows], *before, part.z)]):
            break
    return steps, np.where(level >= local.z, np.nan, level)


def _starts(frame: Frame, local: Local, norm: float, radius: np.ndarray, seed: int) -> list[np.ndarray]:
    """Steps of about the given length, each (n, c), that lead to different local optima.

    The best moves of a single column come first: without bounds one of them is the ℓ1 optimum. The others go
    both ways along random directions, tilted towards those of most variance.
    """
    n, c = local.slope.shape
    moves = np.hstack([np.maximum(local.low, -radius[:, None]), np.minimum(local.high, radius[:, None])])
    spread = np.diag(frame.gram)
    variance = local.variance[:, None] + moves * (2 * np.tile(local.cross, 2) + moves * np.tile(spread, 2))
    score = local.score[:, None] + moves * np.tile(local.slope, 2)
    starts = []
    for choice in np.argsort(-score / np.sqrt(np.maximum(variance, local.margin[:, None] ** 2)))[:, :2].T:
        starts.append(np.zeros((n, c)))
        starts[-1][np.arange(n), choice % c] = moves[np.arange(n), choice]
    directions = np.random.default_rng(seed).normal(size=(3, c))
    for count in (1, 2):
        directions[:count] = directions[:count] @ frame.gram / (spread.max() or 1.0)
    for direction in np.sign(directions) if norm == np.inf else directions:
        step = np.outer(radius, direction / (length(direction, norm) or 1.0))
        starts += [step, -step]
    return starts


def _moments(local: Local, steps: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(m, σ) at u, given `product` = S u."""
    variance = local.variance + 2 * np.vecdot(steps, local.cross) + np.vecdot(steps, product)
    return local.score + np.vecdot(steps, local.slope), np.sqrt(
        np.maximum(variance, (local.margin / 100) ** 2)
    )


def _iterate(
    frame: Frame, local: Local, norm: float, u: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best step found from the start u, (n, c), its level and its cost, (n,)."""
    n = len(u)
    best, best_level, best_cost = u.copy(), np.full(n, -np.inf), np.full(n, np.inf)
    rows, age, stale = np.arange(n), np.zeros(n), np.zeros(n)
    centre, product = u, frame.times(u)
    centre_product, previous, previous_product = product, u, product
    bend = np.full(n, frame.slope @ frame.times(frame.slope[None])[0] / (frame.slope @ frame.slope or 1.0))
    for _ in range(ITERATIONS):
        m, sigma = _moments(local, u, product)
        level, cost = (m + local.margin / 2) / sigma, length(u, norm)
        allowed, old = cost <= local.budget * (1 + 1e-13), (best_level[rows], best_cost[rows])
        gained = allowed & better(level, cost, *old, local.z)
        progress = gained & better(level, cost, old[0] + PROGRESS / 10, old[1] * (1 - PROGRESS), local.z)
        progress |= gained & (old[0] < local.z) & (level > local.z - PROGRESS)
        best[rows[gained]], best_level[rows[gained]], best_cost[rows[gained]] = (
            u[gained],
            level[gained],
            cost[gained],
        )
        # Until z has been reached it is the level itself that climbs, which also finds a ceiling below z.
        aim = np.minimum(local.z, np.maximum(best_level[rows], level))
        stale = np.where(progress, 0, stale + 1)
        if not (going := stale < np.where(aim > 0, PATIENCE, 2)).any():
            break

        # Momentum starts again whenever it has carried a row uphill.
        age = np.where((aim <= 0) | (np.vecdot(centre - u, u - previous) > 0), 0, age + 1)
        push = (age / (age + 3))[:, None]
        centre, centre_product = u + push * (u - previous), product + push * (product - previous_product)
        previous, previous_product = u, product
        if not going.all():
            local = local.take(going)
            rows, age, stale, bend, aim, centre, centre_product, previous, previous_product = (
                part[going]
                for part in (rows, age, stale, bend, aim, centre, centre_product, previous, previous_product)
            )
        m, sigma = _moments(local, centre, centre_product)
        gradient = local.slope - (aim / sigma)[:, None] * (local.cross + centre_product)
        u = np.empty_like(gradient)
        curvature = np.maximum(aim, 0.0) * bend / sigma
        _step_rows(local.z * sigma - m, gradient, curvature, np.ascontiguousarray(centre), local, norm, u)
        product = frame.times(u)
        # The paraboloid follows the curvature that the steps meet, which may be far below the greatest.
        move = u - centre
        met = np.vecdot(move, product - centre_product) / (np.vecdot(move, move) + 1e-300)
        bend = np.where(met > bend, 2 * met, 0.9 * bend)
    return best, best_level, best_cost


@kernel
def _step_rows(
    gap: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    rows: Local,
    norm: float,
    steps: np.ndarray,
) -> None:
    for i in range(len(gap)):
        cheapest(
            gap[i],
            gradient[i],
            curvature[i],
            centre[i],
            rows.low[i],
            rows.high[i],
            rows.budget[i],
            norm,
            steps[i],
        )
