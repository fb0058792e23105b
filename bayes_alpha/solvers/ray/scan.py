"""The intensity for any belief: scan both sides of a ray, and bisect the first step that reaches α."""

from functools import partial

import numpy as np
from scipy.special import ndtr

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.mixture import DIGITS
from bayes_alpha.beliefs.protocols import Mixed
from bayes_alpha.beliefs.structure import gaussian_of, weighted_parts
from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.crossing import Crossing, Curve, first_crossing
from bayes_alpha.solvers.differences import DifferenceSteps
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.ray.along import along_ray
from bayes_alpha.solvers.ray.closed_form import score_line
from bayes_alpha.solvers.ray.projection import Ray
from bayes_alpha.solvers.request import Request, RowBlock

# Multiples of a typical length: close together where answers usually lie, and far apart beyond.
MULTIPLES = np.r_[0, 2.0 ** np.r_[-8:-1, -1:3:0.25, 3:8:0.5, 8:31:2]]
BISECTIONS = 20  # leave about 2e-7 of the length
SHORTEST = (
    0.02  # of a difference step: the typical length for a row next to the boundary, whose δ₀ is nothing
)


def propose(request: Request, block: RowBlock) -> Candidates:
    return along_ray(request, block, partial(_scan, request, block), is_exact=False)


def _scan(request: Request, block: RowBlock, ray: Ray, limits: np.ndarray | None) -> Crossing:
    """The crossing of least |t|, trying the side of δ₀ first."""
    belief, feasible, alpha = request.belief, request.feasible, request.alpha
    if feasible.whole.any():
        curve = _rounded_curve(belief, block, ray.direction, feasible)
    else:
        curve = _straight_curve(belief, block, ray.direction)
    steps = DifferenceSteps.of(belief.schema, feasible)
    speed = length(ray.direction[..., steps.columns] / steps.lengths, 2)
    typical = np.maximum(np.abs(ray.unit), SHORTEST / np.where(speed > 0, speed, np.inf))
    grid = np.copysign(typical, ray.unit)[:, None] * MULTIPLES
    low, high = (-np.inf, np.inf) if limits is None else limits[..., None]

    ahead = first_crossing(curve, np.clip(grid, low, high), alpha, BISECTIONS)
    # The other side matters only as far out as the answers already found.
    reach = np.nan_to_num(np.abs(ahead.t).max(axis=1, keepdims=True), nan=np.inf)
    behind = first_crossing(curve, np.clip(np.clip(-grid, -reach, reach), low, high), alpha, BISECTIONS)
    wins = better(behind.probability, np.abs(behind.t), ahead.probability, np.abs(ahead.t), alpha)
    return Crossing(np.where(wins, behind.t, ahead.t), np.where(wins, behind.probability, ahead.probability))


def _straight_curve(belief: Belief, block: RowBlock, direction: np.ndarray) -> Curve:
    """`success` at x + t·direction. A Gaussian part is reduced to a few numbers a row first."""
    if (moments := gaussian_of(belief)) is not None:
        line = score_line(moments, block.rows, direction, block.goal.sign)
        return lambda at, t: ndtr(take(line, at).z_score(t))
    if isinstance(belief, Mixed):
        curves = [(w, _straight_curve(part, block, direction)) for w, part in weighted_parts(belief)]
        return lambda at, t: np.round(sum(w * curve(at, t) for w, curve in curves), DIGITS)
    heading = np.broadcast_to(direction, block.X.shape)
    return lambda at, t: belief.success(block.X[at] + t[:, None] * heading[at], block.goal.take(at))[0]


def _rounded_curve(belief: Belief, block: RowBlock, direction: np.ndarray, feasible: FeasibleSet) -> Curve:
    """`success` at the allowed point nearest to x + t·direction, and zero beyond the budget."""
    (low, high), heading = feasible.box(block.X, block.missing), np.broadcast_to(direction, block.X.shape)

    def curve(at: np.ndarray, t: np.ndarray) -> np.ndarray:
        moved = feasible.nearest(block.X[at] + t[:, None] * heading[at], low[at], high[at])
        affordable = feasible.distance(block.X[at], moved) <= feasible.budget
        return belief.success(moved, block.goal.take(at))[0] * affordable

    return curve
