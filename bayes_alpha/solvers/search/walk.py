"""A local search for a short step, for beliefs that no Gaussian stands in for.

Each round moves up the gradient of the probability and projects on a ball, which shrinks after a success and
grows after a failure, as in the fast minimum-norm attack of Pintor et al. (2021).
"""

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.task import Task, local_steps

ROUNDS, OPAQUE_ROUNDS = 30, 8


def walk(
    belief: Belief, task: Task, feasible: FeasibleSet, alpha: np.ndarray, start: np.ndarray, seed: np.ndarray
) -> np.ndarray:
    """The shortest point seen that reaches `alpha` (m,), or else the most probable.

    The numeric columns move from `start` (m, k), beginning at `seed`; they are not yet whole numbers.
    """
    stencil = local_steps(belief, feasible)
    columns, scale, norm = stencil.columns, feasible.scale[stencil.columns], feasible.norm
    if not len(columns):
        return start
    low, high = ((side - start)[:, columns] / scale for side in feasible.box(task.X, task.held))
    budget = feasible.remaining(np.full(len(start), feasible.budget), feasible.distance(task.X, start)) * (
        1 - 1e-9
    )
    step = np.clip((seed - start)[:, columns] / scale, low, high)
    radius = length(step, norm)
    radius = np.minimum(np.where(radius > 0, radius, (stencil.steps / scale).min()), budget)
    step = onto_ball(step, radius, low, high, norm)

    best, shortest, highest = start.copy(), np.full(len(start), np.inf), np.full(len(start), -1.0)
    rounds = OPAQUE_ROUNDS if belief.opaque else ROUNDS
    for done in range(rounds + 1):
        points = start.copy()
        points[:, columns] += step * scale
        chance, size = belief.success(points, task.goal)[0], length(step, norm)
        passed = chance >= alpha
        better = np.where(passed, size < shortest, np.isinf(shortest) & (chance >= highest))
        best[better], highest = points[better], np.maximum(highest, chance)
        shortest = np.where(better & passed, size, shortest)
        if done == rounds:
            break

        pace = 0.02 + 0.49 * (1 + np.cos(np.pi * done / rounds))
        lost = np.isinf(shortest)
        growth = np.where(
            passed, 1 - 0.1 * pace, np.where(lost, 1 + 8 / rounds + 0.2 * (chance < 0.3), 1 + 0.1 * pace)
        )
        radius = np.minimum(np.where(passed, size, radius) * growth, budget)
        slope = np.empty(points.shape)
        for rows, focus in ((lost, 0.0), (~lost, min(1.5 * done / rounds, 1.0))):
            if rows.any():
                slope[rows] = belief.gradient(
                    points[rows], task.goal.take(rows), stencil._replace(focus=focus)
                )
        slope = slope[:, columns] * scale
        slope[((slope > 0) & (step >= high)) | ((slope < 0) & (step <= low))] = 0
        slope /= np.abs(slope).max(axis=1, keepdims=True) + 1e-300
        reach = np.maximum(length(step, 2), radius) * np.where(lost, 0.6, 0.6 * pace)
        step = onto_ball(
            step * growth[:, None] + slope * (reach / (length(slope, 2) + 1e-300))[:, None],
            radius,
            low,
            high,
            norm,
        )
    return best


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
    for more in 0.5 ** np.arange(1, 17):
        kept += more * (length(shrunk(kept + more), norm) <= radius)
    return shrunk(kept)
