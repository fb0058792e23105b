"""Shortening a step among whole numbers, where rounding a continuous answer can leave it far too long."""

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.judging import Judge
from bayes_alpha.solvers.request import RowBlock

LEAST_GAIN = 0.005  # of the distance; a column whose unit is finer than this is as good as continuous
MOST_PAIRED = 24  # whole columns; the pairs of more would cost more than the search did


def exchange(
    judge: Judge, block: RowBlock, feasible: FeasibleSet, alpha: np.ndarray, found: Candidates
) -> None:
    """Improve `found` (m,) in place, for as long as changing one or two columns by one shortens it."""
    columns = np.flatnonzero(feasible.whole)
    low, high = feasible.box(block.X, block.missing)
    single = np.column_stack([np.tile(columns, 2), np.repeat([1, -1], len(columns))])
    first, second = (
        np.triu_indices(len(single)) if len(columns) <= MOST_PAIRED else 2 * [np.arange(len(single))]
    )
    at = np.flatnonzero(np.isfinite(found.distance) & (found.distance > 0))
    while len(at) and len(first):
        before = found.distance[at]
        for chunk in blocks(len(at) * len(first), block.X.shape[1]):
            row, move = np.divmod(np.arange(chunk.start, chunk.stop), len(first))
            row, points, each = at[row], found.points[at[row]], np.arange(len(row))
            points[each, single[first[move], 0]] += single[first[move], 1]
            points[each, single[second[move], 0]] += single[second[move], 1] * (first != second)[move]
            distance = feasible.distance(block.X[row], points)
            hopeful = distance < found.distance[row] * (1 - LEAST_GAIN)
            hopeful &= ((low[row] <= points) & (points <= high[row])).all(axis=1)
            if not hopeful.any():
                continue
            row, points, distance = row[hopeful], points[hopeful], distance[hopeful]
            tried = Candidates(points, judge.probability(points, block.goal.take(row)), distance)
            order = np.lexsort((distance, tried.attained < alpha[row], row))
            best = order[np.unique(row[order], return_index=True)[1]]
            found.keep_better(row[best], take(tried, best), alpha[row[best]])
        at = at[found.distance[at] < before]
