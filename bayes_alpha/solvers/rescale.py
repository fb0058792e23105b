"""Lengthening or shortening a step, within the feasible set, until it just reaches its level."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.crossing import first_crossing
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.judging import Judge
from bayes_alpha.solvers.request import RowBlock

# Multiples of a step to try in order: for one whose length is a guess, and for one that is nearly enough.
EITHER_WAY = np.r_[0, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2.0 ** np.r_[1:4:0.5, 4:17:2]]
LONGER = 1 + np.r_[0, 4.0 ** np.arange(-11, 3)]
BISECTIONS = 14  # leave about 1e-5 of a step


def step_path(
    block: RowBlock, feasible: FeasibleSet, points: np.ndarray
) -> Callable[[Any, np.ndarray], np.ndarray]:
    """(rows, multiples) to allowed points at those multiples of the steps to `points`. Switches stay."""
    X, steps = block.X, points - block.X
    if not (feasible.limited or feasible.switches):
        return lambda at, t: np.where(steps[at] == 0, X[at], X[at] + t[:, None] * steps[at])
    low, high = (np.where(feasible.indicators, points, side) for side in feasible.box(X, block.missing))
    return lambda at, t: feasible.nearest(X[at] + t[:, None] * steps[at], low[at], high[at], X[at])


def rescale_to_level(
    judge: Judge,
    block: RowBlock,
    feasible: FeasibleSet,
    alpha: np.ndarray,
    points: np.ndarray,
    multiples: np.ndarray = EITHER_WAY,
    *,
    cast: Callable[[np.ndarray], np.ndarray] = np.asarray,
    tolerance: float = 0.0,
) -> Candidates:
    """The first multiple of each step from its row to `points` (m, k) that reaches `alpha` (m,)."""
    path = step_path(block, feasible, points)

    def curve(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        moved = cast(path(at, t))
        affordable = feasible.distance(block.X[at], moved) <= feasible.budget
        return judge.probability(moved, block.goal.take(at)) * affordable

    grid = np.tile(multiples, (len(points), 1))
    t, probability, _ = first_crossing(curve, grid, alpha[:, None], BISECTIONS, tolerance)
    moved = cast(path(slice(None), np.nan_to_num(t[:, 0], nan=1.0)))
    distance = np.where(np.isnan(t[:, 0]), np.inf, feasible.distance(block.X, moved))
    return Candidates(moved, probability[:, 0], distance)
