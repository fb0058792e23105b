"""Lengthening or shortening a step, within the allowed space, until it just reaches its level."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.bisection import first_crossing
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.task import Task

EITHER_WAY = np.r_[0, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2.0 ** np.r_[1:4:0.5, 4:17:2]]
LONGER = 1 + np.r_[0, 4.0 ** np.arange(-11, 3)]
ROUNDS = 14


class Found(NamedTuple):
    """Points (m, k), distances (m,), infinite if the level is not reached, and probabilities (m,)."""

    points: np.ndarray
    distance: np.ndarray
    probability: np.ndarray

    def improve(self, at: np.ndarray, other: "Found") -> None:
        """Take, in place, each of `other` that is shorter, or failing that more probable."""
        distance = self.distance[at]
        better = (other.distance < distance) | (
            np.isinf(distance) & (other.probability > self.probability[at])
        )
        for mine, theirs in zip(self, other, strict=True):
            mine[at[better]] = theirs[better]


def step_path(
    task: Task, feasible: FeasibleSet, points: np.ndarray
) -> Callable[[Any, np.ndarray], np.ndarray]:
    """(rows, multiples) to allowed points at those multiples of the steps to `points`. Switches stay."""
    steps = points - task.X
    if not (feasible.limited or feasible.switches):
        return lambda at, t: np.where(steps[at] == 0, task.X[at], task.X[at] + t[:, None] * steps[at])
    low, high = (np.where(feasible.indicators, points, side) for side in feasible.box(task.X, task.held))
    return lambda at, t: feasible.nearest(task.X[at] + t[:, None] * steps[at], low[at], high[at])


def stretch(
    judge: Belief,
    task: Task,
    feasible: FeasibleSet,
    alpha: np.ndarray,
    points: np.ndarray,
    multiples: np.ndarray = EITHER_WAY,
    cast: Callable[[np.ndarray], np.ndarray] = lambda points: points,
    near: float = 0.0,
) -> Found:
    """The first multiple of each step from its row to `points` that reaches `alpha` (m,)."""
    path = step_path(task, feasible, points)

    def place(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        return cast(path(at, t))

    def curve(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        moved = place(at, t)
        return judge.success(moved, task.goal.take(at))[0] * (
            feasible.distance(task.X[at], moved) <= feasible.budget
        )

    t, probability, _ = first_crossing(
        curve, np.tile(multiples, (len(points), 1)), alpha[:, None], ROUNDS, near
    )
    moved = place(np.arange(len(points)), np.nan_to_num(t[:, 0], nan=1.0))
    return Found(
        moved, np.where(np.isnan(t[:, 0]), np.inf, feasible.distance(task.X, moved)), probability[:, 0]
    )
