"""Solving along a fixed direction: problem 3 of Gubri (2018)."""

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.bisection import nearest_crossing
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.ray.closed_form import closed_form
from bayes_alpha.solvers.ray.projection import Ray
from bayes_alpha.solvers.task import Answers, Crossing, Task, local_steps


def solve_ray(
    belief: Belief, task: Task, feasible: FeasibleSet, ray: Ray, alpha: np.ndarray, *, points: bool
) -> Answers:
    """λ*, by the fastest method that the belief offers."""
    direction, unit = ray
    stride = length(direction / feasible.scale, feasible.norm)
    box = (
        feasible.box(task.X, task.held)
        if feasible.limited or direction[..., ~feasible.movable].any()
        else None
    )
    limits, blocked = _limits(task, feasible, direction, stride, box)
    rounded = box is not None and feasible.whole.any()

    def place(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        assert box is not None
        heading = direction if direction.ndim == 1 else direction[at]
        return feasible.nearest(task.X[at] + t[:, None] * heading, box[0][at], box[1][at])

    def rounded_curve(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        moved = place(at, t)
        return belief.success(moved, task.goal.take(at))[0] * (
            feasible.distance(task.X[at], moved) <= feasible.budget
        )

    found: Crossing
    if not rounded and (normal := belief.normal) is not None:
        found = closed_form(normal, task, direction, alpha, limits)
    elif not rounded and (draws := belief.linear_draws) is not None:
        from bayes_alpha.solvers.ray.breakpoints import breakpoints  # loads Numba

        found = breakpoints(draws, task, direction, alpha, limits)
    else:
        curve = rounded_curve if rounded else belief.along(task.rows, direction, task.goal)
        found = nearest_crossing(curve, _typical_length(belief, feasible, ray), alpha, limits)

    t, probability = found.t, found.probability
    if blocked is not None:
        t[blocked], probability[blocked] = np.nan, np.nan
    distance = np.abs(t) * np.reshape(stride, (-1, 1))
    moved = None
    if points or rounded or found.mcse is None:
        moved = np.multiply(t[..., None], direction if direction.ndim == 1 else direction[:, None], order="C")
        moved += task.X[:, None]
        if box is not None:  # the limits hold already, up to the last bit and to whole numbers
            for a in range(len(alpha)):
                moved[:, a] = place(np.arange(len(t)), t[:, a])
                distance[:, a] = feasible.distance(task.X, moved[:, a]) if rounded else distance[:, a]
    distance[np.isnan(t)] = np.inf
    intensity = t / np.where(unit == 0, np.nan, unit)[:, None]
    return Answers(intensity, distance, probability, found.mcse, moved)


def _limits(
    task: Task,
    feasible: FeasibleSet,
    direction: np.ndarray,
    stride: np.ndarray,
    box: tuple[np.ndarray, np.ndarray] | None,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The least and greatest allowed t, (2, n), and the rows whose ray misses the allowed space."""
    if box is None and feasible.budget == np.inf:
        return None, None
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        reach = np.nan_to_num(feasible.budget * (1 - 1e-12) / stride, nan=np.inf, posinf=np.inf) + np.zeros(
            len(task.goal.label)
        )
        low, high, blocked = -reach, reach, np.zeros(len(reach), dtype=bool)
        if box is not None:
            # Rounding brings a whole-number column inside from half a step away.
            below, above = box[0] - task.X - 0.5 * feasible.whole, box[1] - task.X + 0.5 * feasible.whole
            one, other, still = below / direction, above / direction, direction == 0
            low = np.maximum(low, np.where(still, -np.inf, np.minimum(one, other)).max(axis=1))
            high = np.minimum(high, np.where(still, np.inf, np.maximum(one, other)).min(axis=1))
            blocked = ((box[0] > box[1]) | (still & ((below > 0) | (above < 0)))).any(axis=1)
    blocked |= low > high
    return np.where(blocked, 0.0, [low, high]), blocked


def _typical_length(belief: Belief, feasible: FeasibleSet, ray: Ray) -> np.ndarray:
    """δ₀'s own length in t, or for a row next to the boundary a small local step."""
    columns, steps, _ = local_steps(belief, feasible)
    speed = length(ray.direction[..., columns] / steps, 2)
    least = 0.02 / np.where(speed > 0, speed, np.inf)
    return np.copysign(np.maximum(np.abs(ray.unit), least), ray.unit)
