"""Training rows that already reach the level, as places from which to walk back towards a row."""

from typing import Any

import numpy as np

from bayes_alpha.beliefs.frozen import memo, remembered
from bayes_alpha.beliefs.structure import leaves
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.judging import Judge
from bayes_alpha.solvers.request import RowBlock
from bayes_alpha.tables.common import accepted_values
from bayes_alpha.tables.labels import Goal

TRIED = 8  # a row, since what may not change can spoil the nearest


@remembered
def _anchors(belief: Any) -> np.ndarray:
    """Encoded, from the first part that has any."""
    for _, part in leaves(belief):
        if (values := getattr(part, "anchors", None)) is not None:
            values, accepted = accepted_values(belief.schema, part.source, values)
            return belief.schema.encode(values[accepted])
    return np.empty((0, belief.schema.width))


def nearest_anchors(
    judge: Judge, block: RowBlock, feasible: FeasibleSet, alpha: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows for which some anchor, made allowed, reaches `alpha` (m,), and the nearest such."""
    anchors, kept = _anchors(judge.beliefs[0]), memo(judge.beliefs[0])
    if not len(anchors):
        return np.arange(0), inside[:0]
    low, high = feasible.box(block.X, block.missing)
    feasible.release(low, high, block.missing)
    points = np.repeat(inside[:, None], TRIED, axis=1)
    for i, label in enumerate(block.goal.label.tolist()):
        if (key := (_anchors, len(judge.beliefs), label, block.goal.targeted)) not in kept:
            kept[key] = judge.probability(anchors, Goal(np.full(len(anchors), label), block.goal.targeted))
        moved = feasible.nearest(anchors[kept[key] >= alpha[i]], low[i], high[i])
        for switch in feasible.switches:  # a row keeps its category where the anchor's is no destination
            moved[np.ix_(moved[:, switch.columns].sum(axis=1) != 1, switch.owned)] = inside[i, switch.owned]
        moved = moved[np.argsort(feasible.distance(block.X[i], moved), kind="stable")[:TRIED]]
        points[i, : len(moved)] = moved
    row = np.repeat(np.arange(len(inside)), TRIED)
    enough = (
        judge.probability(points.reshape(len(row), -1), block.goal.take(row)).reshape(-1, TRIED)
        >= alpha[:, None]
    )
    at = np.flatnonzero(enough.any(axis=1))
    return at, points[at, enough[at].argmax(axis=1)]
