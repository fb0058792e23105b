"""A step under rules on its form, for a belief that can only be asked.

Each round tries every single move from a few points. For each of some limits on the cost, the most promising
point within it is a start of the next round.
"""

import numpy as np
from scipy.special import ndtri

from bayes_alpha._util.arrays import blocks
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.differences import NO_STEPS, DifferenceSteps
from bayes_alpha.solvers.guides import SUREST, guide_for
from bayes_alpha.solvers.judging import final_judge, guiding_and_held_out
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock

FAR = 2.0 ** np.r_[-4:5, 8]  # standard deviations to move by, until some point succeeds
NEAR = np.linspace(0, 1, 11)[1:]  # and then shares of its distance
CLOSER = np.array([0.8, 0.9, 0.96, 0.99, 1.02, 1.08])  # and multiples of a change that is made already
LIMITS = np.array([0.4, 0.7, 0.9, 1.0])  # on the cost, as shares of the best so far
MORE_ROUNDS, MOST_CHANGES = 4, 10  # beyond one for each change; and the changes, if the user sets no limit
MOST_COLUMNS = 32  # of a wider table, those with the steepest slopes are tried


def propose(request: Request, block: RowBlock) -> Candidates:
    feasible, (n, k), count = request.feasible, block.X.shape, len(request.alpha)
    pairs, alpha = block.take(np.repeat(np.arange(n), count)), np.tile(request.alpha, n)
    start, spent, allowed, low, high = feasible.start(pairs.X, pairs.missing)
    chance = np.where(allowed, request.belief.success(start, pairs.goal)[0], np.nan)
    found = Candidates(start.copy(), chance.copy(), np.where(chance >= alpha, spent, np.inf))
    if len(at := np.flatnonzero(chance < alpha)):
        _search(request, pairs, alpha, np.array([low, high]), at, found)
    distance = found.distance.reshape(n, count)
    intensity = projection(request.belief, block, feasible).multiples(distance, feasible)
    proven = (~(chance < alpha)).reshape(n, count)
    return Candidates(
        found.points.reshape(n, count, k), found.attained.reshape(n, count), distance, proven, intensity
    )


def _search(
    request: Request, block: RowBlock, alpha: np.ndarray, box: np.ndarray, row: np.ndarray, found: Candidates
) -> None:
    """Improves `found` in place, for these rows."""
    feasible, judge = request.feasible, final_judge(request.belief, is_fitted=True)
    guide, points, seen = guide_for(guiding_and_held_out(request.belief)[0]), found.points[row], set()
    steps = DifferenceSteps.of(request.belief.schema, feasible)
    columns = np.tile(np.arange(len(steps.columns)), (len(block.X), 1))
    if len(steps.columns) > MOST_COLUMNS:
        slopes = (
            guide.tangent(block.X, block.goal, steps)[1][:, steps.columns] * feasible.scale[steps.columns]
        )
        room = (
            np.where(slopes > 0, box[1][:, steps.columns], box[0][:, steps.columns])
            != block.X[:, steps.columns]
        )
        columns = np.argsort(-np.abs(slopes) * room, axis=1, kind="stable")[:, :MOST_COLUMNS]

    most = MOST_CHANGES if feasible.max_changes is None else feasible.max_changes
    most = min(most, len(steps.columns) + len(feasible.switches))
    for _ in range(most + MORE_ROUNDS):
        row, points = _moves(request, block, box, found.distance, steps, columns, row, points)
        cost = feasible.distance(block.X[row], points)
        fresh = (
            (cost < found.distance[row]) & (cost <= feasible.budget) & feasible.permits(block.X[row], points)
        )
        for i in np.flatnonzero(fresh).tolist():
            key = row[i], hash(points[i].tobytes())
            fresh[i] = key not in seen
            seen.add(key)
        row, points, cost = row[fresh], points[fresh], cost[fresh]
        if not len(row):
            return
        chance, goal = judge.probability(points, block.goal.take(row)), block.goal.take(row)
        best = _firsts(row, cost, -np.minimum(chance, alpha[row]))
        distance = np.where(chance >= alpha[row], cost, np.inf)
        found.keep_better(row[best], Candidates(points[best], chance[best], distance[best]), alpha[row[best]])

        margin = np.zeros(len(row))  # tells apart the points for which no model votes
        for some in blocks(len(hopeless := np.flatnonzero(chance == 0)), 20 * points.shape[1]):
            margin[hopeless[some]] = guide.tangent(
                points[hopeless[some]], goal.take(hopeless[some]), NO_STEPS
            )[0]
        keys, starts = (cost, -margin, -ndtri(np.clip(chance, *SUREST))), []
        for limit in LIMITS:  # until a row has an answer, they are about 0.5, 2 and 7 units, and none
            within = np.where(
                np.isfinite(found.distance),
                limit * found.distance,
                np.inf if limit == 1 else 0.05 * 250**limit,
            )
            fits = np.flatnonzero((cost <= within[row]) & (chance < alpha[row]))
            starts.append(fits[_firsts(row[fits], *(key[fits] for key in keys))])
        chosen, solved = np.unique(np.concatenate(starts)), np.unique(row[np.isfinite(found.distance[row])])
        row, points = np.r_[row[chosen], solved], np.vstack([points[chosen], found.points[solved]])


def _firsts(row: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each row, the position that is least by the last key, and then by those before it."""
    order = np.lexsort((*keys, row))
    return order[np.unique(row[order], return_index=True)[1]]


def _moves(
    request: Request,
    block: RowBlock,
    box: np.ndarray,
    best: np.ndarray,
    steps: DifferenceSteps,
    columns: np.ndarray,
    row: np.ndarray,
    points: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Every allowed point that differs from one of these in one feature, with its row."""
    feasible, X, every = request.feasible, block.X[row], np.arange(len(row))
    rows, moved = [row[:0]], [points[:0]]
    for which in columns[row].T:
        j = steps.columns[which]
        sizes = np.outer(2 * steps.lengths[which], FAR)
        sizes = np.where(
            np.isfinite(best[row, None]),
            np.outer(np.nan_to_num(best[row] * feasible.scale[j], posinf=0), NEAR),
            sizes,
        )
        changes = np.c_[np.zeros(len(row)), sizes, -sizes, np.outer(points[every, j] - X[every, j], CLOSER)]
        if feasible.unit.any():  # and one step more or less
            changes = np.c_[changes, (points - X)[every, j, None] + np.outer(feasible.unit[j], [-1, 1])]
        for change in changes.T:
            other = points.copy()
            other[every, j] = X[every, j] + change
            rows.append(row)
            moved.append(feasible.nearest(other, box[0, row], box[1, row], X))
    for switch in feasible.switches:
        free = np.flatnonzero(box[0, row, switch.owned[0]] < box[1, row, switch.owned[0]])
        for cells in [X[free][:, switch.owned], *(switch.owned == column for column in switch.columns)]:
            other = points[free]
            other[:, switch.owned] = cells
            rows.append(row[free])
            moved.append(other)
    return np.concatenate(rows), np.concatenate(moved)
