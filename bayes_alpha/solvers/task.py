"""What the solvers take and give, for one block of n rows at A levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.beliefs.base import Belief, Stencil
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.tables.labels import Goal


@dataclass(frozen=True, eq=False)
class Task:
    """Encoded rows (n, k), dense or sparse, their goal, and which cells stand for missing values."""

    rows: Matrix
    goal: Goal
    held: np.ndarray | None

    @cached_property
    def X(self) -> np.ndarray:
        """The rows, dense and in double precision."""
        return dense(self.rows).astype(float, copy=False)

    def take(self, at: Any) -> "Task":
        return Task(self.X[at], self.goal.take(at), None if self.held is None else self.held[at])


class Crossing(NamedTuple):
    """Where paths first reach each level, all (n, A). For a miss, t is NaN and the probability the best."""

    t: np.ndarray
    probability: np.ndarray
    mcse: np.ndarray | None = None


class Answers(NamedTuple):
    """All (n, A), but `points` (n, A, k) and the probability under a mixture's `parts` (n, A, parts).

    The distance is infinite where the level is not reached.
    """

    intensity: np.ndarray
    distance: np.ndarray
    probability: np.ndarray
    mcse: np.ndarray | None
    points: np.ndarray | None
    parts: np.ndarray | None = None


def local_steps(belief: Belief, feasible: FeasibleSet) -> Stencil:
    """Half a standard deviation along each movable column; without training data, half its unit."""
    columns = np.flatnonzero(feasible.movable)
    steps = feasible.scale[columns] if belief.schema.spread is None else belief.schema.spread[columns]
    steps = 0.5 * np.where(steps > 0, steps, feasible.scale[columns])
    return Stencil(columns, np.where(feasible.integer[columns], np.ceil(steps), steps))
