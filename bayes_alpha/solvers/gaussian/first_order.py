"""The optimal step from products with Σ alone: for wide problems, and for those that are not convex.

Each iteration replaces m − zσ by a lower bound that touches it at the current point, and takes the cheapest
step that satisfies the bound. For z > 0 the bound is a paraboloid, and with momentum this converges to the
optimum. For z ≤ 0 it is the tangent plane, and it ends at a local optimum, so several starts are tried.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian.compiled import entry
from bayes_alpha.solvers.gaussian.problems import StepProblems, least_sigma
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian, better, keep
from bayes_alpha.solvers.gaussian.separable import shortest_step

ITERATIONS = 2000
BRIEF = 60
PATIENCE = 25  # iterations without progress; momentum does not go downhill at every one
PROGRESS = 1e-6  # a smaller relative gain does not count as one
CREEP = 1e-4  # nor does closing a smaller share of the way to z
GAP = 1e-5  # a cost within this share of the tangent plane's lower bound is final
RESTARTS = 4


class Best(NamedTuple):
    """The best steps so far, (n, c), with their levels and costs, (n,)."""

    steps: np.ndarray
    level: np.ndarray
    cost: np.ndarray


def ascend(gaussian: ReducedGaussian, local: StepProblems, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """The steps, (n, c), and the best level where z was not reached, else NaN, (n,)."""
    n, origin = len(local.z), np.clip(0.0, local.low, local.high)
    best = Best(origin.copy(), np.full(n, -np.inf), np.full(n, np.inf))

    def attempt(rows: np.ndarray, start: np.ndarray, climb: bool) -> None:
        part = take(local, rows)
        found = _iterate(gaussian, part, norm, start.clip(part.low, part.high), climb)
        keep(best, rows, found, part.z)

    rows = np.arange(n)
    attempt(rows, origin, climb=False)
    # A supremum is often at infinity, which a leap nears sooner than a climb.
    for leap in (1.0,) if gaussian.is_dense else (1.0, 1e3):
        if len(short := np.flatnonzero((best.level < local.z) & ((leap == 1) | np.isinf(local.budget)))):
            attempt(short, leap * best.steps[short], climb=True)
    # Near the cone's tip σ has a kink, and the steps shrink to nothing. A rounded tip, made sharper by
    # stages, leads there. Added variance errs on the safe side only for z > 0.
    spread = _moments(local, best.steps, gaussian.times(best.steps))[1]
    if len(tip := np.flatnonzero((local.z > 0) & (spread**2 < 1e-3 * local.variance))):
        part, start = take(local, tip), origin[tip]
        for share in 10.0 ** np.arange(-2, -11, -2):
            found = _iterate(
                gaussian, part._replace(variance=part.variance * (1 + share)), norm, start, False
            )
            keep(best, tip, found, part.z)
            start = found.steps
    for restart in range(RESTARTS if gaussian.is_dense else 0):
        part, before = take(local, rows), (best.level[rows] + PROGRESS, best.cost[rows] * (1 - PROGRESS))
        widest = np.minimum(part.budget, length(part.high - part.low, norm))
        radius = np.where(best.level[rows] < part.z, widest, best.cost[rows])
        for start in _starts(gaussian, part, norm, radius, restart):
            attempt(rows, start, climb=True)
        if not len(rows := rows[better(best.level[rows], best.cost[rows], *before, part.z)]):
            break
    return best.steps, np.where(best.level >= local.z, np.nan, best.level)


def attempt_briefly(
    gaussian: ReducedGaussian, local: StepProblems, norm: float
) -> tuple[np.ndarray, np.ndarray]:
    """The steps after a few iterations, (n, c), and which of them are proven shortest, (n,)."""
    best = _iterate(gaussian, local, norm, np.clip(0.0, local.low, local.high), False, BRIEF)
    return best.steps, _proven(gaussian, local, norm, best, best.steps, gaussian.times(best.steps))


def _proven(
    gaussian: ReducedGaussian,
    local: StepProblems,
    norm: float,
    best: Best,
    u: np.ndarray,
    product: np.ndarray,
) -> np.ndarray:
    """Whether the best steps meet the lower bound that the tangent plane at u gives when z > 0."""
    plane = _step(local, norm, u, product, local.z, np.zeros(len(u)), gaussian.variances)
    return (local.z > 0) & (best.level >= local.z) & (best.cost <= length(plane, norm) * (1 + GAP))


def _starts(
    gaussian: ReducedGaussian, local: StepProblems, norm: float, radius: np.ndarray, seed: int
) -> list[np.ndarray]:
    """Steps of about the given length, each (n, c), that lead to different local optima.

    The best moves of a single column come first: without bounds one of them is the ℓ1 optimum. The others go
    both ways along random directions, tilted towards those of most variance.
    """
    n, c = local.slope.shape
    moves = np.hstack([np.maximum(local.low, -radius[:, None]), np.minimum(local.high, radius[:, None])])
    spread = gaussian.variances
    variance = local.variance[:, None] + moves * (2 * np.tile(local.cross, 2) + moves * np.tile(spread, 2))
    score = local.score[:, None] + moves * np.tile(local.slope, 2)
    starts = []
    for choice in np.argsort(-score / np.sqrt(np.maximum(variance, local.margin[:, None] ** 2)))[:, :2].T:
        starts.append(np.zeros((n, c)))
        starts[-1][np.arange(n), choice % c] = moves[np.arange(n), choice]
    directions = np.random.default_rng(seed).normal(size=(3, c))
    for count in (1, 2):
        directions[:count] = directions[:count] @ gaussian.gram / (spread.max() or 1.0)
    for direction in np.sign(directions) if norm == np.inf else directions:
        step = np.outer(radius, direction / (length(direction, norm) or 1.0))
        starts += [step, -step]
    return starts


def _moments(local: StepProblems, steps: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(m, σ) at u, given `product` = S u."""
    variance = local.variance + 2 * np.vecdot(steps, local.cross) + np.vecdot(steps, product)
    return local.score + np.vecdot(steps, local.slope), np.sqrt(
        np.maximum(variance, least_sigma(local.margin, local.z) ** 2)
    )


class Run(NamedTuple):
    """The rows still iterating. Each point comes with its product with S, so that momentum needs no other."""

    rows: np.ndarray
    u: np.ndarray
    product: np.ndarray
    previous: np.ndarray
    previous_product: np.ndarray
    age: np.ndarray  # iterations since the momentum last started
    stale: np.ndarray  # iterations since the last progress
    bend: np.ndarray  # the curvature of S that the steps meet, relative to its diagonal
    nearest: np.ndarray  # the greatest m − zσ so far


def _iterate(
    gaussian: ReducedGaussian,
    local: StepProblems,
    norm: float,
    u: np.ndarray,
    climb: bool,
    iterations: int = ITERATIONS,
) -> Best:
    """The best step found from the start u, (n, c).

    With `climb`, a row that has not reached z raises its level itself, rather than m − zσ. That finds a
    ceiling.
    """
    n, product = len(u), gaussian.times(u)
    best = Best(u.copy(), np.full(n, -np.inf), np.full(n, np.inf))
    run = Run(np.arange(n), u, product, u, product, np.zeros(n), np.zeros(n), np.ones(n), np.full(n, -np.inf))
    for iteration in range(iterations):
        m, sigma = _moments(local, run.u, run.product)
        level, cost, excess = (m + local.margin / 2) / sigma, length(run.u, norm), m - local.z * sigma
        allowed = cost <= local.budget * (1 + 1e-13)
        now = Best(run.u, np.where(allowed, level, -np.inf), np.where(allowed, cost, np.inf))
        old_level, old_cost = best.level[run.rows], best.cost[run.rows]
        aim = np.minimum(local.z, np.maximum(old_level, level)) if climb else local.z
        # Far below z, a level that creeps towards a supremum at infinity is not worth following for long.
        least_rise = np.where(aim > 0, CREEP * (local.z - level), PROGRESS / 10)
        rising = now.level > old_level + least_rise if climb else excess - CREEP * abs(excess) > run.nearest
        cheaper = (now.level >= local.z) & (now.cost < old_cost * (1 - PROGRESS))
        progress = np.where(old_level < local.z, rising | (now.level >= local.z), cheaper)
        keep(best, run.rows, now, local.z)

        run = run._replace(
            stale=np.where(progress, 0, run.stale + 1), nearest=np.maximum(run.nearest, excess)
        )
        going = run.stale < np.where(aim > 0, PATIENCE, 2)
        if iteration % 3 == 2 and (aim > 0).any():
            going &= ~_proven(gaussian, local, norm, take(best, run.rows), run.u, run.product)
        if not going.any():
            break
        if not going.all():
            local, aim, run = take(local, going), aim[going], take(run, going)
        run = _advance(gaussian, local, norm, run, aim)
    return best


def _advance(gaussian: ReducedGaussian, local: StepProblems, norm: float, run: Run, aim: np.ndarray) -> Run:
    """One accelerated step of every row."""
    push = (run.age / (run.age + 3))[:, None]
    centre = run.u + push * (run.u - run.previous)
    centre_product = run.product + push * (run.product - run.previous_product)
    u = _step(local, norm, centre, centre_product, aim, run.bend, gaussian.variances)
    product, move = gaussian.times(u), u - centre
    weighted = move * gaussian.variances
    met = np.vecdot(move, product - centre_product) / (np.vecdot(move, weighted) + 1e-300)
    # A step that met more curvature than it allowed for proves nothing, and is taken again.
    rash = (met > run.bend) & (aim > 0) & (run.bend < u.shape[1])
    u[rash], product[rash] = run.u[rash], run.product[rash]
    return run._replace(
        u=u,
        product=product,
        previous=run.u,
        previous_product=run.product,
        age=np.where(rash | (aim <= 0) | (np.vecdot(weighted, u - run.u) < 0), 0, run.age + 1),
        bend=np.where(
            rash, np.minimum(2 * met, u.shape[1]), np.maximum(0.9 * run.bend, np.minimum(1.5 * met, run.bend))
        ),
    )


def _step(
    local: StepProblems,
    norm: float,
    centre: np.ndarray,
    product: np.ndarray,
    aim: np.ndarray,
    bend: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    """The cheapest u, (n, c), that a model of m − aim·σ around `centre` takes to the level z."""
    m, sigma = _moments(local, centre, product)
    gradient = local.slope - (aim / sigma)[:, None] * (local.cross + product)
    curvature = np.outer(np.maximum(aim, 0.0) * bend / sigma, variances)
    steps = np.empty(gradient.shape)
    gradient, centre = np.ascontiguousarray(gradient), np.ascontiguousarray(centre)
    _step_rows(local.z * sigma - m, gradient, curvature, centre, local, norm, steps)
    return steps


@entry
def _step_rows(
    gap: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    rows: StepProblems,
    norm: float,
    steps: np.ndarray,
) -> None:
    scratch = np.empty(steps.shape[1])
    for i in range(len(gap)):
        shortest_step(
            gap[i],
            gradient[i],
            curvature[i],
            centre[i],
            rows.low[i],
            rows.high[i],
            rows.budget[i],
            norm,
            steps[i],
            scratch,
        )
