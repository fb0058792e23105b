"""A local search for a short step, for beliefs that no Gaussian stands in for.

Each round moves up the gradient of the probability and projects on a ball, which shrinks after a success and
grows after a failure, as in the fast minimum-norm attack of Pintor et al. (2021).
"""

import numpy as np

from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.differences import DifferenceSteps
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.guides import Guide
from bayes_alpha.solvers.request import RowBlock

ROUNDS, OPAQUE_ROUNDS = 30, 8  # an opaque belief's gradients are too dear for more
# The pace falls from one to LAST_PACE along a cosine. At full pace the radius changes by RADIUS_RATE a round,
# and the point moves by STEP_RATE of the radius.
LAST_PACE, RADIUS_RATE, STEP_RATE = 0.02, 0.1, 0.6
# Until a first success the radius grows by e^SEARCH_GROWTH over a walk, and faster where success is far off.
SEARCH_GROWTH, FAR_OFF, FAR_OFF_GROWTH = 8, 0.3, 0.2
FOCUSING = 1.5  # the focus is full for the last third of a walk
BALL_BISECTIONS = 16  # put a projection within 2e-5 of the ball's surface


def walk(
    guide: Guide,
    block: RowBlock,
    feasible: FeasibleSet,
    alpha: np.ndarray,
    start: np.ndarray,
    seed: np.ndarray,
) -> np.ndarray:
    """The shortest point seen that reaches `alpha` (m,), or else the most probable.

    The numeric columns move from `start` (m, k), beginning at `seed`. Only an opaque belief, which may be a
    model that takes nothing else, is kept to whole numbers on the way.
    """
    steps = DifferenceSteps.of(guide.belief.schema, feasible)
    columns, scale, norm = steps.columns, feasible.scale[steps.columns], feasible.norm
    if not len(columns):
        return start
    box = [np.where(feasible.movable, side, start) for side in feasible.box(block.X, block.missing)]
    low, high = ((side - start)[:, columns] / scale for side in box)
    budget = feasible.remaining(np.full(len(start), feasible.safe_budget), feasible.distance(block.X, start))
    step = np.clip((seed - start)[:, columns] / scale, low, high)
    radius = length(step, norm)
    radius = np.minimum(np.where(radius > 0, radius, (steps.lengths / scale).min()), budget)
    step = onto_ball(step, radius, low, high, norm)

    best = Candidates(start.copy(), np.full(len(start), -1.0), np.full(len(start), np.inf))
    rounds, every = OPAQUE_ROUNDS if guide.is_opaque else ROUNDS, np.arange(len(start))
    for done in range(rounds + 1):
        points = start.copy()
        points[:, columns] += step * scale
        points = feasible.nearest(points, *box) if guide.is_opaque else points
        chance, size = guide.belief.success(points, block.goal)[0], length(step, norm)
        passed = chance >= alpha
        # Of equally improbable points the latest is kept, since it has got furthest.
        best.keep_better(every, Candidates(points, chance, np.where(passed, size, rounds - done)), alpha)
        if done == rounds:
            break

        pace = LAST_PACE + (1 - LAST_PACE) * (1 + np.cos(np.pi * done / rounds)) / 2
        lost = best.attained < alpha
        searching = 1 + SEARCH_GROWTH / rounds + FAR_OFF_GROWTH * (chance < FAR_OFF)
        growth = np.where(passed, 1 - RADIUS_RATE * pace, np.where(lost, searching, 1 + RADIUS_RATE * pace))
        radius = np.minimum(np.where(passed, size, radius) * growth, budget)
        slope = np.empty(points.shape)
        for rows, focus in ((lost, 0.0), (~lost, min(FOCUSING * done / rounds, 1.0))):
            if rows.any():
                slope[rows] = guide.gradient(points[rows], block.goal.take(rows), steps, focus)
        heading = _free_heading(slope[:, columns] * scale, step, low, high)
        stride = np.maximum(length(step, 2), radius) * STEP_RATE * np.where(lost, 1, pace)
        step = onto_ball(step * growth[:, None] + heading * stride[:, None], radius, low, high, norm)
    return best.points


def _free_heading(slope: np.ndarray, step: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The slope without its parts that press on a bound, at unit length; zero if nothing is left."""
    slope[((slope > 0) & (step >= high)) | ((slope < 0) & (step <= low))] = 0
    peak = np.abs(slope).max(axis=1, keepdims=True)
    slope /= np.where(peak > 0, peak, 1.0)
    return slope / np.maximum(length(slope, 2), 1.0)[:, None]


def onto_ball(
    steps: np.ndarray, radius: np.ndarray, low: np.ndarray, high: np.ndarray, norm: float
) -> np.ndarray:
    """The Euclidean projection of steps (m, c) on the part of each ball that lies in a box around zero."""
    if norm == np.inf:
        return np.clip(steps, np.maximum(low, -radius[:, None]), np.minimum(high, radius[:, None]))
    if norm == 2 and np.isinf(low).all() and np.isinf(high).all():
        return steps * np.minimum(1, radius / (length(steps, 2) + 1e-300))[:, None]
    peak = np.abs(steps).max(axis=1, keepdims=True)

    def shrunk(kept: np.ndarray) -> np.ndarray:
        cut = (1 - kept[:, None]) * peak
        return np.clip(steps * kept[:, None] if norm == 2 else steps - np.clip(steps, -cut, cut), low, high)

    kept = np.zeros(len(steps))
    for more in 0.5 ** np.arange(1, 1 + BALL_BISECTIONS):
        kept += more * (length(shrunk(kept + more), norm) <= radius)
    return shrunk(kept)
