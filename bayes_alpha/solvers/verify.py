"""The one final check, which every answer passes.

After it, a finite distance means that the very point that the user gets keeps the rules and reaches its
level, and that no higher level of the same row has a shorter answer.
"""

from itertools import pairwise

import numpy as np

from bayes_alpha._util.arrays import SCORE_ROUNDING
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.structure import gaussian_of, has_real_models, parts_of
from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.judging import Judge, final_judge
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.rescale import LONGER, rescale_to_level, step_path

LAST_DIGIT = 1e-12  # to which probabilities are rounded
# As shares of a score's terms: twice the distance from a boundary at which a model's structure was checked,
# and twice what a cast to single precision can take.
FOR_A_MODEL, FOR_A_CAST = 2 * SCORE_ROUNDING, 2.0**-23
MOST_ROOM = 1e-3  # standard deviations; a column with a huge offset has no single precision worth serving


def verify(request: Request, block: RowBlock, proposed: Candidates) -> Candidates:
    """Works in place."""
    if needs_evaluation(request) or proposed.mcse is None:
        proposed = _evaluated(request, block, proposed)
    if (short := (proposed.attained < request.alpha - LAST_DIGIT) & np.isfinite(proposed.distance)).any():
        proposed.distance[short], proposed.proven[short] = np.inf, False
    for level in range(len(request.alpha) if request.feasible.has_form else 0):
        broken = ~request.feasible.permits(block.X, proposed.points[:, level]) & np.isfinite(
            proposed.distance[:, level]
        )
        proposed.distance[broken, level], proposed.proven[broken, level] = np.inf, False
    for higher, lower in pairwise(np.argsort(-request.alpha).tolist()):
        if (rows := proposed.distance[:, higher] < proposed.distance[:, lower]).any():
            proposed.put((rows, lower), take(proposed, (rows, higher))._replace(proven=None))
    return proposed


def needs_evaluation(request: Request) -> bool:
    """Whether even an exact method's own probability will not do: for want of room, or of the parts'."""
    return _is_cast(request) or has_real_models(request.belief) or bool(parts_of(request.belief))


def _is_cast(request: Request) -> bool:
    if not (request.points and request.layout.narrow_floats):
        return False
    # A belief in single precision is evaluated in it, and the exact methods leave room for that.
    return (moments := gaussian_of(request.belief)) is None or moments.cov.factor.dtype != np.float32


def _evaluated(request: Request, block: RowBlock, proposed: Candidates) -> Candidates:
    """Leave room for rounding, cast, evaluate, and lengthen each step that then falls short."""
    belief, feasible = request.belief, request.feasible
    cast = request.layout.round_floats if _is_cast(request) else np.asarray
    judge = final_judge(belief, is_fitted=request.is_optimal)
    row, level = cells = np.nonzero(np.isfinite(proposed.distance))
    each, wanted, given = block.take(row), request.alpha[level], proposed.points[cells]

    before, proven = proposed.distance[cells], proposed.proven[cells]
    room = FOR_A_MODEL if has_real_models(belief) else FOR_A_CAST * _is_cast(request)
    points = cast(_with_room(belief, feasible, each, given, room)) if room else given.copy()
    lengths = feasible.distance(each.X, points)
    final = np.empty((2 + len(parts_of(belief)), len(row)))
    for asked, at in ((Judge((belief,)), lengths == 0), (judge, lengths > 0)):  # no draw chose to stay put
        if at.any():
            final[:, at] = asked.breakdown(points[at], each.goal.take(at))
    if len(short := np.flatnonzero((final[0] < wanted - LAST_DIGIT) | (lengths > feasible.budget))):
        some = each.take(short)
        longer = rescale_to_level(judge, some, feasible, wanted[short], given[short], LONGER, cast=cast)
        proven[short] &= longer.distance <= before[short] * (1 + MOST_ROOM)
        points[short], lengths[short] = longer.points, longer.distance
        final[:, short] = judge.breakdown(longer.points, some.goal)

    growth = np.divide(lengths, before, out=np.ones(len(row)), where=before > 0)
    checked = proposed._replace(
        mcse=np.zeros(proposed.distance.shape) if proposed.mcse is None else proposed.mcse,
        parts=np.full((*proposed.distance.shape, len(final) - 2), np.nan),
    )
    intensity = np.multiply(proposed.intensity[cells], growth, out=lengths.copy(), where=growth < np.inf)
    checked.put(cells, Candidates(points, final[0], lengths, proven, intensity, final[1], final[2:].T))
    return checked


def _with_room(
    belief: Belief, feasible: FeasibleSet, block: RowBlock, points: np.ndarray, room: float
) -> np.ndarray:
    """Each step a little longer, so that a model that computes in single precision decides alike.

    With u the size of the slopes, rounding moves a score by a share of |b| + u·|x|, and a step by u·|δ|.
    """
    schema, smooth = belief.schema, feasible.movable & ~feasible.integer
    smooth = smooth if feasible.step is None else smooth & (feasible.step == 0)
    if feasible.limited:
        low, high = feasible.box(block.X, block.missing)
        smooth = smooth & (low < points) & (points < high)
    unit = feasible.scale.copy()
    if schema.spread is not None:
        np.copyto(unit[: schema.size], schema.spread, where=schema.spread > 0)
    sizes = np.r_[1, 1 / unit] if belief.reference is None else np.abs(belief.reference).sum(axis=0)
    steps = np.abs(points - block.X) * smooth
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = room * (sizes[0] + np.abs(points) @ sizes[1:]) / (steps @ sizes[1:])
        more = np.nan_to_num(np.minimum(needed, MOST_ROOM * (1 + 1 / length(steps / unit, 2))), posinf=0.0)
    longer = step_path(block, feasible, points)(slice(None), 1 + more)
    return np.where(smooth, longer, points)
