"""The last word on an answer: its probability is that of the very point that the user gets."""

from collections.abc import Sequence

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.optimal import Space
from bayes_alpha.solvers.stretch import LONGER, step_path, stretch
from bayes_alpha.solvers.task import Answers, Task
from bayes_alpha.tables.labels import Goal

HAIR = 1 + 4e-6


def confirm(
    judges: Sequence[Belief],
    task: Task,
    space: Space,
    alpha: np.ndarray,
    answers: Answers,
    narrow: list[tuple[np.dtype, np.ndarray]],
) -> Answers:
    """Cast the `narrow` float columns, evaluate, and lengthen any step that now falls short.

    The probability is the least that any of the judges gives.
    """

    def cast(points: np.ndarray) -> np.ndarray:
        for dtype, columns in narrow:
            chosen = slice(None) if len(columns) == points.shape[1] else columns
            points[:, chosen] = points[:, chosen].astype(dtype)
        return points

    def verdict(points: np.ndarray, goal: Goal) -> np.ndarray:
        verdicts = np.array([judge.breakdown(points, goal) for judge in judges])
        return np.take_along_axis(verdicts, verdicts[:, :1].argmin(axis=0)[None], axis=0)[0]

    assert answers.points is not None
    intensity, distance, probability = answers[:3]
    row, level = cells = np.nonzero(np.isfinite(distance))
    points, lengths = answers.points[cells], distance[cells]
    if (
        narrow
    ):  # half of all casts would fall short, and going a hair further at once is cheaper than mending them
        every = task.take(row)
        growth = np.where(lengths * HAIR < space.budget, HAIR, 1.0)
        points = cast(step_path(every, space, points)(slice(None), growth))
        lengths = space.distance(every.X, points)
    final = verdict(points, task.goal.take(row))
    if len(short := np.flatnonzero((final[0] < alpha[level]) | (lengths > space.budget))):
        some, wanted = task.take(row[short]), alpha[level[short]]
        found = stretch(
            lambda *asked: tuple(verdict(*asked)[:2]), some, space, wanted, points[short], LONGER, cast
        )
        points[short], lengths[short] = found.points, found.distance
        final[:, short] = verdict(found.points, some.goal)

    mcse = np.zeros(distance.shape) if answers.mcse is None else answers.mcse
    parts = np.full((*distance.shape, len(final) - 2), np.nan)
    intensity[cells] *= np.divide(lengths, distance[cells], out=np.ones(len(row)), where=distance[cells] > 0)
    distance[cells], answers.points[cells] = lengths, points
    probability[cells], mcse[cells], parts[cells] = final[0], final[1], final[2:].T
    return answers._replace(mcse=mcse, parts=parts)
