"""A vote is a step function. These smooth it, so that it has a gradient to follow."""

from typing import Any

import numpy as np

from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.gaussian import NO_SPREAD
from bayes_alpha.beliefs.protocols import Draws
from bayes_alpha.beliefs.scales import common_scale
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.tables.labels import Goal

# The kernel's width is a share of the margins' spread, or of their mean where they nearly agree. Full focus
# narrows it until single models tell.
OF_SPREAD, OF_MEAN, NARROWING = 0.5, 0.05, 0.05
# A failing model counts as at most this many widths away, unfocused and focused, so that it keeps pulling.
UNFOCUSED_Z, FOCUSED_Z = -1, -4
HIGHEST_Z = 8  # beyond it a probability is one, in double precision


def clipped_z(z: np.ndarray, focus: float) -> np.ndarray:
    return np.clip(z, UNFOCUSED_Z + (FOCUSED_Z - UNFOCUSED_Z) * focus, HIGHEST_Z)


def vote_shares(margins: np.ndarray, weights: np.ndarray, focus: float) -> np.ndarray:
    """Each model's share (n, models) in the gradient of Σ weight·Φ(margin / width)."""
    centre = margins @ weights
    spread = np.sqrt((margins - centre[:, None]) ** 2 @ weights)
    width = (np.maximum(OF_SPREAD * spread, OF_MEAN * np.abs(centre)) * NARROWING**focus + NO_SPREAD)[:, None]
    return weights * np.exp(-0.5 * clipped_z(margins / width, focus) ** 2) / width


def vote_gradient(
    scorer: Scorer, rows: np.ndarray, goal: Goal, weights: np.ndarray, focus: float
) -> np.ndarray:
    """Of linear models' smoothed vote, (n, k). Among classes, a margin is the lead over the best rival."""
    scores, slopes = scorer.scores(rows), scorer.matrix[1:].T
    if scorer.outputs == 1:
        signs = goal.sign[:, None]
        return signs * (vote_shares(signs * scores[:, 0], weights, focus) @ slopes)
    sign, cells = 1.0 if goal.targeted else -1.0, (np.arange(len(rows)), goal.label)
    own, scores[cells] = scores[cells], -np.inf
    rival = scores.max(axis=1)
    shares = vote_shares(sign * (own - rival), weights, focus)
    np.multiply(scores == rival[:, None], shares[:, None], out=scores)
    scores[cells] = -shares
    return -sign * (scores.reshape(len(rows), -1) @ slopes)


@remembered
def normalised_draws(belief: Any) -> Draws:
    """A belief's linear draws on a common scale, so that their margins can be compared."""
    scorer, weights = belief.linear_draws()
    centred = scorer.coefficients
    if scorer.outputs > 1:  # adding the same to every class's score changes no decision either
        centred = centred - centred.mean(axis=1, keepdims=True)
    scales = common_scale(centred.reshape(len(centred), -1) ** 2, weights.shares)
    return Draws(Scorer(centred / scales[:, None, None]), weights)
