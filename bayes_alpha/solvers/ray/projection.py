"""The paper's δ₀: the shortest Euclidean step to the surrogate's own boundary."""

from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import affine, row_scores
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.differences import DifferenceSteps
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.guides import guide_for
from bayes_alpha.solvers.request import RowBlock


class Ray(NamedTuple):
    """δ₀ = unit · direction, with a direction (k,) for all rows or (n, k), and `unit` (n,).

    A row on the boundary has a unit of zero, and still a direction.
    """

    direction: np.ndarray
    unit: np.ndarray

    def multiples(self, distance: np.ndarray, feasible: FeasibleSet) -> np.ndarray:
        """Distances (n, A) in lengths of δ₀; NaN where it has none."""
        own = np.abs(self.unit) * length(self.direction / feasible.scale, feasible.norm)
        return distance / np.where(own > 0, own, np.nan)[:, None]


def projection(belief: Belief, block: RowBlock, feasible: FeasibleSet) -> Ray:
    """δ₀ = −(x̃ᵀβ̂ / ‖w‖²)·w within the columns that may move; for a black box, β̂ is a local linear fit."""
    free = feasible.movable if block.missing is None else feasible.movable & ~block.missing
    reference = belief.reference
    if reference is None:
        score, slope = guide_for(belief).tangent(
            block.X, block.goal, DifferenceSteps.of(belief.schema, feasible)
        )
    elif len(reference) == 1:
        score, slope = affine(block.rows, reference[0, 1:], reference[0, 0]), reference[0, 1:]
    else:
        return _onto_class(reference, block, np.broadcast_to(free, block.X.shape))
    direction = slope * free
    squares = np.vecdot(direction, direction)
    return Ray(direction, -score / np.where(squares > 0, squares, np.inf))


def _onto_class(reference: np.ndarray, block: RowBlock, free: np.ndarray) -> Ray:
    """Several classes: to the nearest face of the goal's class from inside it, and onto it from outside."""
    n, label = len(block.X), block.goal.label
    every = np.arange(n)
    scores = row_scores(block.X, reference)
    leads = scores[every, label, None] - scores
    normals = (reference[label, None, 1:] - reference[:, 1:]) * free[:, None]
    squares = np.vecdot(normals, normals)
    squares[squares == 0] = np.inf

    face = np.where(np.isinf(squares), np.inf, leads / np.sqrt(squares)).argmin(axis=1)
    direction, unit = normals[every, face], -leads[every, face] / squares[every, face]
    for i in np.flatnonzero((leads < 0).any(axis=1)).tolist():
        if (step := _least_distance(normals[i], -leads[i])) is not None:
            direction[i], unit[i] = step, 1.0
    return Ray(direction, unit)


def _least_distance(normals: np.ndarray, gaps: np.ndarray) -> np.ndarray | None:
    """The shortest δ with normals·δ ≥ gaps, or None if there is none, by Lawson and Hanson's reduction."""
    from scipy.optimize import nnls

    sizes = length(normals, 2)
    normals, gaps = normals[sizes > 0] / sizes[sizes > 0, None], gaps[sizes > 0] / sizes[sizes > 0]
    if (widest := gaps.max(initial=0.0)) == 0:
        return None
    system, target = np.vstack([normals.T, gaps / widest]), np.r_[np.zeros(normals.shape[1]), 1.0]
    residual = system @ nnls(system, target)[0] - target
    return -widest * residual[:-1] / residual[-1] if residual[-1] < -1e-12 else None
