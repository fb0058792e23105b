"""An accelerated first-order method, which needs only products with Σ.

Each iteration replaces m − zσ by a lower bound that touches it at the current point, and takes the shortest
step that satisfies the bound. For z > 0 the bound is a paraboloid, and with momentum this converges to the
optimum. For z ≤ 0 it is the tangent plane, and it ends at a local optimum.

The `Candidates` here hold steps u in place of points, and the cost of each whether it reaches z or not.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian.compiled import entry
from bayes_alpha.solvers.gaussian.problems import TINY, TOLERANCE, StepProblems, least_sigma
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.separable import shortest_step

ITERATIONS = 2000  # a backstop for ill-conditioned rows; the others end by proof or for lack of progress
PATIENCE = 25  # iterations without progress; momentum does not go downhill at every one
PLAIN_PATIENCE = 2  # the same without momentum, where every iteration does
PROGRESS = 1e-6  # a smaller relative saving does not count as progress
LEAST_APPROACH = 1e-4  # nor does closing a smaller share of the way to z
LEAST_RISE = 1e-7  # nor, while the z-score is negative, a smaller rise
PROOF_EVERY = 3  # iterations: the lower bound costs about as much as one of them
WITHIN_BUDGET = 1 + 1e-13  # a step that spends the whole budget may exceed it by rounding
MOMENTUM_DELAY = 3  # Nesterov's weight is age / (age + 3)
# Backtracking. After a step that met too much curvature, the next allows for a multiple of what it met.
# Otherwise the allowance decays, so that steps grow again, but keeps some headroom over what was met.
BACKTRACK, DECAY, HEADROOM = 2.0, 0.9, 1.5


class Run(NamedTuple):
    """The rows still iterating. Each step comes with its product with S, so that momentum needs no other."""

    rows: np.ndarray
    u: np.ndarray
    product: np.ndarray
    previous: np.ndarray
    previous_product: np.ndarray
    age: np.ndarray  # iterations since the momentum last started
    stale: np.ndarray  # iterations since the last progress
    lipschitz: np.ndarray  # the curvature of S that the steps allow for, relative to its diagonal
    best_excess: np.ndarray  # the greatest m − zσ so far


def no_candidates(u: np.ndarray) -> Candidates:
    """The steps u, (n, c), as candidates that any other beats."""
    return Candidates(u.copy(), np.full(len(u), -np.inf), np.full(len(u), np.inf), np.zeros(len(u), bool))


def iterate(
    gaussian: ReducedGaussian,
    problems: StepProblems,
    norm: float,
    u: np.ndarray,
    raise_z_score: bool = False,
    iterations: int = ITERATIONS,
) -> Candidates:
    """The best step found from the start u, (n, c).

    With `raise_z_score`, a row that has not reached z raises m/σ rather than m − zσ, by aiming at its best
    z-score so far, as in Dinkelbach's method. That finds a ceiling.
    """
    n, product, best = len(u), gaussian.times(u), no_candidates(u)
    run = Run(np.arange(n), u, product, u, product, np.zeros(n), np.zeros(n), np.ones(n), np.full(n, -np.inf))
    for iteration in range(1, iterations + 1):
        run, aim = _take_stock(problems, norm, run, best, raise_z_score)
        going = run.stale < np.where(aim > 0, PATIENCE, PLAIN_PATIENCE)
        if iteration % PROOF_EVERY == 0 and (aim > 0).any():
            proven = meets_bound(gaussian, problems, norm, take(best, run.rows), run.u, run.product)
            best.proven[run.rows] = proven = proven & (problems.z > 0)
            going &= ~proven
        if not going.any():
            break
        if not going.all():
            problems, aim, run = take(problems, going), aim[going], take(run, going)
        run = _advance(gaussian, problems, norm, run, aim)
    return best


def _take_stock(
    problems: StepProblems, norm: float, run: Run, best: Candidates, raise_z_score: bool
) -> tuple[Run, np.ndarray]:
    """Keep the run's steps in `best` where they are better. Returns the run, and the z-score to aim at."""
    z, (m, sigma) = problems.z, moments(problems, run.u, run.product)
    z_score, cost, excess = (m + problems.margin / 2) / sigma, length(run.u, norm), m - z * sigma
    allowed = cost <= problems.budget * WITHIN_BUDGET
    now = Candidates(run.u, np.where(allowed, z_score, -np.inf), np.where(allowed, cost, np.inf))
    old_z_score, old_cost = best.attained[run.rows], best.distance[run.rows]
    if raise_z_score:
        aim = np.minimum(z, np.maximum(old_z_score, z_score))
        # Far below z, a z-score that creeps towards a supremum at infinity is not worth following for long.
        rising = now.attained > old_z_score + np.where(aim > 0, LEAST_APPROACH * (z - z_score), LEAST_RISE)
    else:
        aim, rising = z, excess - LEAST_APPROACH * abs(excess) > run.best_excess
    reached = now.attained >= z
    progress = np.where(
        old_z_score < z, rising | reached, reached & (now.distance < old_cost * (1 - PROGRESS))
    )
    best.keep_better(run.rows, now, z)
    stale, best_excess = np.where(progress, 0, run.stale + 1), np.maximum(run.best_excess, excess)
    return run._replace(stale=stale, best_excess=best_excess), aim


def _advance(
    gaussian: ReducedGaussian, problems: StepProblems, norm: float, run: Run, aim: np.ndarray
) -> Run:
    """One step of every row, with Nesterov's momentum, backtracking, and a restart where it turns back."""
    momentum = (run.age / (run.age + MOMENTUM_DELAY))[:, None]
    centre = run.u + momentum * (run.u - run.previous)
    centre_product = run.product + momentum * (run.product - run.previous_product)
    u = _model_step(problems, norm, centre, centre_product, aim, run.lipschitz, gaussian.variances)
    product, move = gaussian.times(u), u - centre
    weighted = move * gaussian.variances
    met = np.vecdot(move, product - centre_product) / (np.vecdot(move, weighted) + TINY)
    # A step that met more curvature than it allowed for is taken again. S ≤ c·diag(S) limits the curvature.
    c = u.shape[1]
    rejected = (met > run.lipschitz) & (aim > 0) & (run.lipschitz < c)
    u[rejected], product[rejected] = run.u[rejected], run.product[rejected]
    decayed = np.maximum(DECAY * run.lipschitz, np.minimum(HEADROOM * met, run.lipschitz))
    return run._replace(
        u=u,
        product=product,
        previous=run.u,
        previous_product=run.product,
        age=np.where(rejected | (aim <= 0) | (np.vecdot(weighted, u - run.u) < 0), 0, run.age + 1),
        lipschitz=np.where(rejected, np.minimum(BACKTRACK * met, c), decayed),
    )


def moments(problems: StepProblems, u: np.ndarray, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(m, σ) at u, given `product` = S u."""
    variance = problems.variance + 2 * np.vecdot(u, problems.cross) + np.vecdot(u, product)
    sigma = np.sqrt(np.maximum(variance, least_sigma(problems.margin, problems.z) ** 2))
    return problems.score + np.vecdot(u, problems.slope), sigma


def meets_bound(
    gaussian: ReducedGaussian,
    problems: StepProblems,
    norm: float,
    best: Candidates,
    u: np.ndarray,
    product: np.ndarray,
) -> np.ndarray:
    """Whether the best steps are proven shortest, (n,).

    For z ≥ 0, m − zσ is concave, so the step to its tangent plane at any u is a lower bound on the cost.
    """
    plane = _model_step(problems, norm, u, product, problems.z, np.zeros(len(u)), gaussian.variances)
    shortest = best.distance <= length(plane, norm) * (1 + TOLERANCE)
    return (problems.z >= 0) & (best.attained >= problems.z) & shortest


def misses_hyperplane(gaussian: ReducedGaussian, problems: StepProblems, norm: float) -> np.ndarray:
    """Whether every allowed step leaves the score clearly negative, so that no z ≥ 0 is reached, (n,)."""
    zero, flat = np.zeros(problems.slope.shape), np.zeros(len(problems.z))
    u = _model_step(problems._replace(z=flat), norm, zero, zero, flat, flat, gaussian.variances)
    return problems.score + np.vecdot(u, problems.slope) < -2 * problems.margin


def _model_step(
    problems: StepProblems,
    norm: float,
    centre: np.ndarray,
    product: np.ndarray,
    aim: np.ndarray,
    lipschitz: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    """The shortest u, (n, c), at which a model of m − aim·σ has gained the zσ − m that `centre` lacks.

    With d = u − centre, the model is gradient·d − max(aim, 0)·lipschitz·Σⱼ Sⱼⱼdⱼ² / 2σ.
    """
    m, sigma = moments(problems, centre, product)
    gradient = problems.slope - (aim / sigma)[:, None] * (problems.cross + product)
    curvature = np.outer(np.maximum(aim, 0.0) * lipschitz / sigma, variances)
    steps = np.empty(gradient.shape)
    gradient, centre = np.ascontiguousarray(gradient), np.ascontiguousarray(centre)
    low, high, budget = problems.low, problems.high, problems.budget
    _shortest_steps(problems.z * sigma - m, gradient, curvature, centre, low, high, budget, norm, steps)
    return steps


@entry
def _shortest_steps(
    needed: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    budget: np.ndarray,
    norm: float,
    u: np.ndarray,
) -> None:
    """`shortest_step` for each row."""
    scratch = np.zeros(u.shape[1])
    for i in range(len(u)):
        shortest_step(
            needed[i], gradient[i], curvature[i], centre[i], low[i], high[i], budget[i], norm, u[i], scratch
        )
