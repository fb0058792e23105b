"""The paper's δ₀: the shortest Euclidean step to the surrogate's own boundary."""

from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import affine, row_dot, row_scores
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.task import Task, local_steps

SWEEPS = 200


class Ray(NamedTuple):
    """δ₀ = unit · direction, with a direction (k,) for all rows or (n, k), and `unit` (n,).

    A row on the boundary has a unit of zero, and still a direction.
    """

    direction: np.ndarray
    unit: np.ndarray


def projection(belief: Belief, task: Task, feasible: FeasibleSet) -> Ray:
    """δ₀ = −(x̃ᵀβ̂ / ‖w‖²)·w within the columns that may move; for a black box, β̂ is a local linear fit."""
    free = feasible.movable if task.held is None else feasible.movable & ~task.held
    reference = belief.reference
    if reference is None:
        score, slope = belief.tangent(task.X, task.goal, local_steps(belief, feasible))
    elif len(reference) == 1:
        score, slope = affine(task.rows, reference[0, 1:], reference[0, 0]), reference[0, 1:]
    else:
        return _onto_class(reference, task, np.broadcast_to(free, task.X.shape))
    direction = slope * free
    squares = row_dot(direction, direction)
    return Ray(direction, -score / np.where(squares > 0, squares, np.inf))


def _onto_class(reference: np.ndarray, task: Task, free: np.ndarray) -> Ray:
    """Several classes: to the nearest face of the goal's class from inside it, and onto it from outside."""
    n, label = len(task.X), task.goal.label
    every = np.arange(n)
    scores = row_scores(task.X, reference)
    leads = scores[every, label, None] - scores
    normals = (reference[label, None, 1:] - reference[:, 1:]) * free[:, None]
    squares = row_dot(normals, normals)
    squares[squares == 0] = np.inf

    face = np.where(np.isinf(squares), np.inf, leads / np.sqrt(squares)).argmin(axis=1)
    direction, unit = normals[every, face], -leads[every, face] / squares[every, face]
    outside = np.flatnonzero((leads < 0).any(axis=1))
    leads, normals, squares = leads[outside], normals[outside], squares[outside]
    step, pressure = np.zeros((len(outside), free.shape[1])), np.zeros(leads.shape)
    for _ in range(SWEEPS):  # Hildreth's method: coordinate ascent on the dual of the projection
        before = pressure.copy()
        for c in range(len(reference)):
            change = np.maximum(
                -(leads[:, c] + row_dot(normals[:, c], step)) / squares[:, c], -pressure[:, c]
            )
            pressure[:, c] += change
            step += change[:, None] * normals[:, c]
        if np.allclose(pressure, before, rtol=1e-9, atol=0):
            break
    direction[outside], unit[outside] = step, 1.0
    return Ray(direction, unit)
