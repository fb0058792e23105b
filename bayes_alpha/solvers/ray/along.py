"""Solving along a fixed direction: problem 3 of Gubri (2018)."""

from collections.abc import Callable

import numpy as np

from bayes_alpha.beliefs.structure import draws_of, gaussian_of
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.crossing import Crossing
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.ray.closed_form import closed_form
from bayes_alpha.solvers.ray.projection import Ray, projection
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.verify import needs_evaluation

type Box = tuple[np.ndarray, np.ndarray] | None


def by_closed_form(request: Request, block: RowBlock) -> Candidates:
    moments = gaussian_of(request.belief)
    assert moments is not None
    return along_ray(
        request,
        block,
        lambda ray, limits: closed_form(moments, block, ray.direction, request.alpha, limits),
        is_exact=True,
    )


def by_breakpoints(request: Request, block: RowBlock) -> Candidates:
    from bayes_alpha.solvers.ray.breakpoints import breakpoints  # loads Numba

    draws = draws_of(request.belief)
    assert draws is not None

    return along_ray(
        request,
        block,
        lambda ray, limits: breakpoints(draws, block, ray.direction, request.alpha, limits),
        is_exact=True,
    )


def along_ray(
    request: Request, block: RowBlock, cross: Callable[[Ray, np.ndarray | None], Crossing], *, is_exact: bool
) -> Candidates:
    """The candidates at the t that `cross` finds on each row's ray, within the limits that it is given."""
    feasible = request.feasible
    if block.steps is None:
        ray = projection(request.belief, block, feasible)
    else:
        ray = Ray(block.steps, np.ones(len(block.steps)))
    direction, stride = ray.direction, length(ray.direction / feasible.scale, feasible.norm)
    is_boxed = feasible.limited or direction[..., ~feasible.movable].any()
    box = feasible.box(block.X, block.missing) if is_boxed else None
    limits, blocked = _limits(block, feasible, direction, stride, box)

    t, probability, mcse = cross(ray, limits)
    proven = np.full(t.shape, is_exact)
    if blocked is not None:
        t[blocked], probability[blocked], proven[blocked] = np.nan, np.nan, True
    distance, points = np.abs(t) * np.reshape(stride, (-1, 1)), None
    if request.points or mcse is None or needs_evaluation(request):
        points = np.multiply(
            t[..., None], direction if direction.ndim == 1 else direction[:, None], order="C"
        )
        points += block.X[:, None]
        if box is not None:  # the limits hold already, but for the last bit and for whole numbers
            points = feasible.nearest(points, box[0][:, None], box[1][:, None])
        for a in range(t.shape[1] if feasible.whole.any() else 0):
            distance[:, a] = feasible.distance(block.X, points[:, a])
    distance[np.isnan(t)] = np.inf
    intensity = t / np.where(ray.unit == 0, np.nan, ray.unit)[:, None]
    return Candidates(points, probability, distance, proven, intensity, mcse)


def _limits(
    block: RowBlock, feasible: FeasibleSet, direction: np.ndarray, stride: np.ndarray, box: Box
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The least and greatest allowed t, (2, n), and the rows whose ray misses the feasible set."""
    if box is None and feasible.budget == np.inf:
        return None, None
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        reach = np.nan_to_num(feasible.safe_budget / stride, nan=np.inf, posinf=np.inf)
        high = reach + np.zeros(len(block.goal.label))
        low, blocked = -high, np.zeros(len(high), dtype=bool)
        if box is not None:
            # Rounding brings a whole-number column inside from half a step away.
            below, above = box[0] - block.X - 0.5 * feasible.whole, box[1] - block.X + 0.5 * feasible.whole
            one, other, still = below / direction, above / direction, direction == 0
            low = np.maximum(low, np.where(still, -np.inf, np.minimum(one, other)).max(axis=1))
            high = np.minimum(high, np.where(still, np.inf, np.maximum(one, other)).min(axis=1))
            blocked = ((box[0] > box[1]) | (still & ((below > 0) | (above < 0)))).any(axis=1)
    blocked |= low > high
    return np.where(blocked, 0.0, [low, high]), blocked
