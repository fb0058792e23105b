"""The last word on an answer: its probability is that of the very point that the user gets."""

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.stretch import LONGER, step_path, stretch
from bayes_alpha.solvers.task import Answers, Task

HAIR = 1 + 4e-6


def confirm(
    belief: Belief,
    judge: Belief,
    task: Task,
    feasible: FeasibleSet,
    alpha: np.ndarray,
    answers: Answers,
    narrow: list[tuple[np.dtype, np.ndarray]],
) -> Answers:
    """Cast the `narrow` float columns, evaluate, and lengthen any step that now falls short.

    `judge` gives the probability of a point that was moved, and `belief` that of a row as it was.
    """

    def cast(points: np.ndarray) -> np.ndarray:
        for dtype, columns in narrow:
            chosen = slice(None) if len(columns) == points.shape[1] else columns
            points[:, chosen] = points[:, chosen].astype(dtype)
        return points

    assert answers.points is not None
    intensity, distance, probability = answers[:3]
    row, level = cells = np.nonzero(np.isfinite(distance))
    points, lengths = answers.points[cells], distance[cells]
    if (
        narrow
    ):  # half of all casts would fall short, and going a hair further at once is cheaper than mending them
        every = task.take(row)
        growth = np.where(lengths * HAIR < feasible.budget, HAIR, 1.0)
        points = cast(step_path(every, feasible, points)(slice(None), growth))
        lengths = feasible.distance(every.X, points)
    final = np.empty((2 + len(belief.parts), len(row)))
    for asked, at in ((belief, lengths == 0), (judge, lengths > 0)):
        if at.any():
            final[:, at] = asked.breakdown(points[at], task.goal.take(row[at]))
    if len(short := np.flatnonzero((final[0] < alpha[level]) | (lengths > feasible.budget))):
        some, wanted = task.take(row[short]), alpha[level[short]]
        found = stretch(judge, some, feasible, wanted, points[short], LONGER, cast)
        points[short], lengths[short] = found.points, found.distance
        final[:, short] = judge.breakdown(found.points, some.goal)

    mcse = np.zeros(distance.shape) if answers.mcse is None else answers.mcse
    parts = np.full((*distance.shape, len(final) - 2), np.nan)
    intensity[cells] *= np.divide(lengths, distance[cells], out=np.ones(len(row)), where=distance[cells] > 0)
    distance[cells], answers.points[cells] = lengths, points
    probability[cells], mcse[cells], parts[cells] = final[0], final[1], final[2:].T
    return answers._replace(mcse=mcse, parts=parts)
