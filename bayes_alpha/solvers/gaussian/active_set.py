"""The optimal step in a box, in any of the three norms, for a positive z.

Every optimum minimises σ²/2 − κ·m + penalty(u) over the box, at some price (`lagrangian.py`). For each price
one κ balances that minimum, and both its z-score and its cost rise as the price falls. So the search is for
the price at which the z-score is z or the budget is spent; price zero gives the ceiling. The face of the box
that the minimum lies on (`sensitivity.py`) tells where to try next (`multipliers.py`).
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face
from bayes_alpha.solvers.gaussian.compiled import (
    assign,
    blank,
    cost_of,
    dot,
    entry,
    kernel,
    multiply,
    record,
)
from bayes_alpha.solvers.gaussian.lagrangian import (
    MULTIPLIERS,
    NO_FACTOR,
    Iterate,
    JitteredProblem,
    Minimum,
    Multipliers,
    minimise_lagrangian,
    sigma_at,
)
from bayes_alpha.solvers.gaussian.multipliers import (
    BRACKETS,
    Brackets,
    BracketSteps,
    open_brackets,
    step_both,
    step_kappa,
    step_price,
)
from bayes_alpha.solvers.gaussian.problems import TINY, TOLERANCE, PointProblems, Solution, StepProblems
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.sensitivity import Derivatives, differentiate, extrapolate
from bayes_alpha.solvers.gaussian.separable import shortest_step

# Each term of the score gets a standard deviation of this share of itself, and each variance a ridge near its
# square. The quadratic is then strictly convex even if Σ = 0, and a step is too long by about this share.
JITTER = 1e-7
LOWEST_Z = 1e-5  # below it κ = σ/z swamps the quadratic, and the problem is all but linear
TRIES = 1000  # most rows need under ten; this leaves room to bisect both multipliers
GAP = 1e-7  # a cost within this share of the lower bound is as near as the jitter allows
PRICE_RESOLUTION = 1e-14  # a bracket of this relative width is closed
EXTREME_PRICE = 1e50  # beyond it, or its reciprocal, `shortest_step` ran to the end of its range
BEYOND_BOUND = 1.001  # in ℓ∞ the first radius exceeds the lower bound, to start inside the price's bracket

type Bounds = Any
# The best step's z-score (up to z) and cost, a cost below which no step reaches z, and whether that bound
# rests only on minima that were found and balanced.
BOUNDS = record(z_score=float, cost=float, least_cost=float, valid=bool)


class Workspace(NamedTuple):
    """All that the search of a row changes. It is made once, and serves row after row."""

    at: Multipliers
    brackets: Brackets
    bounds: Bounds
    face: Face
    iterate: Iterate
    derivatives: Derivatives
    ends: BracketSteps

    @classmethod
    def empty(cls, c: int) -> "Workspace":
        vectors = (
            kind._make(np.zeros((len(kind._fields), c))) for kind in (Iterate, Derivatives, BracketSteps)
        )
        return cls._make((blank(MULTIPLIERS), blank(BRACKETS), blank(BOUNDS), Face.empty(c), *vectors))


def solve(gaussian: ReducedGaussian, norm: float, rows: PointProblems) -> tuple[Solution, np.ndarray]:
    """The steps, and which rows are finished: those with a positive z and ceiling, which are convex."""
    problems, gram = gaussian.in_steps(rows), gaussian.gram
    gram = gram + np.diag(JITTER**2 * (gaussian.variances + gaussian.slope**2) + TINY)
    jitter = JITTER**2 * (problems.variance + problems.score**2) + problems.margin**2
    problems = problems._replace(variance=problems.variance + jitter)
    found = Solution(np.zeros(problems.slope.shape), np.zeros(len(jitter)), np.zeros(len(jitter), dtype=bool))
    _solve_rows(gram, problems, jitter, norm, Workspace.empty(len(gram)), *found)
    return found, ~(found.ceiling <= 0)


@entry
def _solve_rows(
    gram: np.ndarray,
    problems: StepProblems,
    jitter: np.ndarray,
    norm: float,
    work: Workspace,
    steps: np.ndarray,
    ceiling: np.ndarray,
    proven: np.ndarray,
) -> None:
    score, slope, variance, cross, low, high, z, margin, budget = problems
    zero, gradient, centre, scratch = (
        np.zeros(len(gram)),
        np.zeros(len(gram)),
        np.zeros(len(gram)),
        np.zeros(len(gram)),
    )
    for i in range(len(steps)):
        p = JitteredProblem(
            gram,
            score[i],
            slope[i],
            variance[i],
            cross[i],
            low[i],
            high[i],
            z[i],
            margin[i],
            budget[i],
            jitter[i],
            norm,
        )
        if p.z >= LOWEST_Z and _start(p, work, zero, gradient, centre, scratch):
            _search(p, work, steps[i])
            ceiling[i] = np.nan if work.bounds.z_score == p.z else work.bounds.z_score
            proven[i] = _proven(p, work.at.kappa, work.bounds, work.iterate)


@kernel
def _start(
    p: JitteredProblem,
    work: Workspace,
    zero: np.ndarray,
    gradient: np.ndarray,
    centre: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Guess the step and its multipliers. Returns False if not even the mean's hyperplane can be reached.

    The optima begin at that hyperplane, m = 0, so no answer costs less than the step to it. The guess is the
    optimum for the tangent plane of m − zσ there, and κ = σ/z.
    """
    u, product = work.iterate.u, work.iterate.product
    shortest_step(p.margin - p.score, p.slope, zero, zero, p.low, p.high, p.budget, p.norm, u, scratch)
    m, least_cost = p.score + dot(p.slope, u, len(u)), cost_of(u, p.norm)
    if m <= p.margin / 2:
        return False
    multiply(p.gram, u, product)
    sigma = sigma_at(p, u, product)
    for j in range(len(u)):
        gradient[j], centre[j] = p.slope[j] - p.z * (p.cross[j] + product[j]) / sigma, u[j]
    price = shortest_step(
        p.z * sigma - m, gradient, zero, centre, p.low, p.high, p.budget, p.norm, u, scratch
    )
    multiply(p.gram, u, product)
    if price < 1 / EXTREME_PRICE:
        price = 0.0
    elif price > EXTREME_PRICE:
        price = cost_of(gradient, 2.0) if p.norm == 1 else 1 / (least_cost + sigma / cost_of(p.slope, 2.0))
    elif p.norm == np.inf:
        price = 1 / max(cost_of(u, p.norm), least_cost * BEYOND_BOUND)

    at, bounds = work.at, work.bounds
    at.kappa, at.factored_ridge = sigma / p.z, NO_FACTOR
    at.price = price if p.norm == np.inf else price * at.kappa
    bounds.z_score, bounds.cost, bounds.least_cost, bounds.valid = 0.0, np.inf, least_cost, True
    open_brackets(work.brackets, p.norm, least_cost)
    assign(work.iterate.low, p.low)
    assign(work.iterate.high, p.high)
    return True


@kernel
def _search(p: JitteredProblem, work: Workspace, best: np.ndarray) -> None:
    """Set `best` to the shortest step that reaches z, or else to the allowed step of the highest z-score."""
    at, brackets, bounds, face, iterate, derivatives, ends = work
    for attempt in range(TRIES):
        point = minimise_lagrangian(p, at, face, iterate)
        balanced = point.balanced or brackets.kappa_stalled
        if point.cost <= p.budget and _improves(point, bounds):
            bounds.z_score, bounds.cost = point.z_score, point.cost
            assign(best, iterate.u)
        if balanced and _narrow_price(p, at.price, point, brackets, bounds):
            return
        if _gap_closed(p, bounds, GAP):
            return

        s = differentiate(p, at, point.score, face, iterate, derivatives)
        d_kappa, d_tau = step_both(p, at, brackets, point, s, balanced, attempt)
        if d_kappa != 0 or d_tau != 0:
            if p.norm == 1:
                extrapolate(p, d_kappa, d_tau, face, iterate, derivatives)
        elif balanced:
            step_price(p, at, brackets, point.cost)
        else:
            step_kappa(p, at, brackets, point.imbalance, s, face, iterate, derivatives, ends)


@kernel
def _improves(point: Minimum, bounds: Bounds) -> bool:
    """The rule of `candidates.better`, for one step."""
    return point.z_score > bounds.z_score or (point.z_score == bounds.z_score and point.cost < bounds.cost)


@kernel
def _narrow_price(
    p: JitteredProblem, price: float, point: Minimum, brackets: Brackets, bounds: Bounds
) -> bool:
    """Note on which side of the answer a balanced point's price is. Returns whether the search is over.

    Such a point is the shortest for its own z-score, so it bounds the cost unless it is beyond z.
    """
    short = point.cost <= p.budget and point.z_score < p.z
    optimal = point.cost <= p.budget and point.on_boundary
    if short:
        brackets.price_high = price
    else:
        brackets.price_low = price
    if short or optimal:
        at_ceiling = price == 0 and bounds.z_score < p.z
        bounds.least_cost = np.inf if at_ceiling else max(bounds.least_cost, point.cost)
        bounds.valid &= point.balanced and point.converged
    return optimal or brackets.price_high <= max(brackets.price_low, 0.0) * (1 + PRICE_RESOLUTION)


@kernel
def _gap_closed(p: JitteredProblem, bounds: Bounds, gap: float) -> bool:
    """Whether the lower bound has met the best step that reaches z, or else the budget."""
    return min(p.budget, bounds.cost if bounds.z_score == p.z else np.inf) <= bounds.least_cost * (1 + gap)


@kernel
def _proven(p: JitteredProblem, kappa: float, bounds: Bounds, iterate: Iterate) -> bool:
    """Whether the search has closed its gap, and margin and jitter lengthen the step by under `TOLERANCE`.

    They use up at most margin + z·(the variance that jitter adds)/σ of m − zσ. A step that is longer by a
    share ε gains at least ε·Σⱼ gⱼuⱼ over the columns off their bounds, where g = slope − (cross + S u)/κ.
    """
    if not (bounds.valid and _gap_closed(p, bounds, TOLERANCE)):
        return False
    u, product, added, gain = iterate.u, iterate.product, p.jitter, 0.0
    for j in range(len(u)):
        added += JITTER**2 * (p.gram[j, j] + p.slope[j] ** 2) * u[j] ** 2
        if p.low[j] < u[j] < p.high[j]:
            gain += (p.slope[j] - (p.cross[j] + product[j]) / kappa) * u[j]
    return bounds.z_score < p.z or p.margin + p.z * added / sigma_at(p, u, product) <= TOLERANCE * gain
