"""How far each of several models is from meeting a row's goal."""

import numpy as np

from bayes_alpha.tables.labels import Goal


def meets(decisions: np.ndarray, goal: Goal) -> np.ndarray:
    """Whether each decision (n, models) meets its row's goal. A negative one, no decision, meets none."""
    if decisions.dtype == bool:
        return decisions == (goal.sign > 0)[:, None]
    same = decisions == goal.label[:, None]
    return same if goal.targeted else ~same & (decisions >= 0)


def contrast(scores: np.ndarray, goal: Goal) -> np.ndarray:
    """Weights on the scores (n, models, C) whose sum with them is the margin, positive on success.

    With several classes the margin compares the goal's class with its strongest rival.
    """
    if scores.shape[-1] == 1:
        return np.broadcast_to(goal.sign[:, None, None], scores.shape)
    classes = np.arange(scores.shape[-1])
    own = classes == goal.label[:, None, None]
    rival = classes == np.where(own, -np.inf, scores).argmax(axis=-1)[..., None]
    return np.subtract(own, rival, dtype=float) if goal.targeted else np.subtract(rival, own, dtype=float)
