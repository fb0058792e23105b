"""How far each of several models is from meeting a row's goal, and which way that pulls the row."""

import numpy as np

from bayes_alpha.tables.labels import Goal

NARROWEST = 0.05


def decide(scores: np.ndarray) -> np.ndarray:
    """Class positions from scores (..., C), where C = 1 stands for two classes."""
    return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(axis=-1)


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


def face_slopes(coefficients: np.ndarray, goal: Goal) -> np.ndarray:
    """The slopes (n, models·C, k) of the margin over each rival, for coefficients (models, C, 1+k)."""
    slopes = coefficients[..., 1:]
    if slopes.shape[1] == 1:
        return goal.sign[:, None, None] * slopes[:, 0]
    leads = slopes.swapaxes(0, 1)[goal.label, :, None] - slopes
    return (leads if goal.targeted else -leads).reshape(len(leads), -1, slopes.shape[-1])


def felt_level(level: np.ndarray, focus: float) -> np.ndarray:
    """The level, held up on the failing side so that far models keep pulling until the search is focused."""
    return np.clip(level, -1 - 3 * focus, 8)


def pull(margins: np.ndarray, weights: np.ndarray, focus: float = 0.0) -> np.ndarray:
    """Each model's share (n, models) in the gradient of the vote, smoothed by the margins' spread."""
    centre = margins @ weights
    spread = np.sqrt((margins - centre[:, None]) ** 2 @ weights)
    width = (np.maximum(0.5 * spread, 0.05 * np.abs(centre)) * NARROWEST**focus + 1e-150)[:, None]
    return weights * np.exp(-0.5 * felt_level(margins / width, focus) ** 2) / width


def common_scale(squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A divisor for each model that makes the models comparable, from their squared coefficients (models, q).

    A decision does not depend on the scale of its coefficients. This is Tyler's normalisation with a diagonal
    shape: each model's coefficients get the same length, measured in units of their typical size. So the
    result depends neither on any model's scale nor on the features' units.
    """
    lengths = squares.mean(axis=1) + 1e-300
    for _ in range(30):
        typical = (weights / lengths) @ squares
        used = typical > 0
        lengths = (
            squares @ np.divide(1, typical, out=np.zeros_like(typical), where=used) / max(used.sum(), 1)
            + 1e-300
        )
    return np.sqrt(lengths)
