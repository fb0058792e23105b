"""Which way the probability of success rises, from whatever structure a belief offers.

A `focus` runs from 0, where every model pulls a row, to 1, where only those next to their boundary do.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_alpha._util.arrays import row_scores
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.gaussian import NO_SPREAD, mean_score
from bayes_alpha.beliefs.margins import contrast
from bayes_alpha.beliefs.protocols import (
    Gaussian,
    LinearDraws,
    Mixed,
    Scored,
    Smooth,
    Structured,
    Transformed,
)
from bayes_alpha.beliefs.structure import weighted_parts
from bayes_alpha.solvers.differences import DifferenceSteps, local_fit
from bayes_alpha.solvers.smoothing import clipped_z, normalised_draws, vote_gradient, vote_shares
from bayes_alpha.tables.labels import Goal

GUIDING_MODELS = 12  # of a black box, since each costs two predictions a feature for every gradient
ALIKE_MODELS = 4  # of refits whose structure is searched, and whose slopes mostly serve δ₀
MOST_FACES = 16  # boundaries that restarts try to cross, each at a dozen distances
SAMPLE_FOCUS = 0.2  # of the full focus, which on a sample would fit its accidents
LEAST_SPREAD = 0.01  # of a Gaussian's margin, so that a certain score still has a slope
SUREST = 1e-300, 1 - 1e-16  # the probabilities nearest to 0 and 1 that have a z-score


class Guide:
    """For a belief that offers nothing but `success`: finite differences of its z-score."""

    is_opaque = True  # a gradient costs a prediction for each feature, and is to be asked for sparingly

    def __init__(self, belief: Any) -> None:
        self.belief = belief

    def tangent(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, np.ndarray]:
        """A typical defender's margin (n,), positive on success, and its local slope (n, k)."""

        def z_scores(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            return ndtri(np.clip(self.belief.success(points, goal.take(at))[0], *SUREST))[:, None]

        z, slopes = local_fit(z_scores, rows, steps)
        return z[:, 0], slopes[:, 0]

    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        """The gradient (n, k) of a smoothed `success`, which does not fade far from the goal."""
        z, slope = self.tangent(rows, goal, steps)
        return np.exp(-0.5 * clipped_z(z, focus) ** 2)[:, None] * slope

    def faces(self, goal: Goal) -> np.ndarray:
        """The slopes (n, m, k) of boundaries that may be worth crossing, each pointing towards success."""
        return np.empty((len(goal.label), 0, self.belief.schema.width))


class LinearGuide(Guide):
    """The typical defender is the belief's reference."""

    is_opaque = False

    def tangent(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, np.ndarray]:
        scores = row_scores(rows, self.belief.reference)
        signs = contrast(scores[:, None], goal)[:, 0]
        return np.vecdot(signs, scores), signs @ self.belief.reference[:, 1:]

    def faces(self, goal: Goal) -> np.ndarray:
        return _face_slopes(self.belief.reference[None], goal)


class GaussianGuide(LinearGuide):
    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        """φ(z)·(s·μ − z·Σx̃/σ) / σ."""
        mean, cov = self.belief.moments()
        margin, product = goal.sign * mean_score(mean, rows), cov.times(rows)
        spread = np.sqrt(np.maximum(product[:, 0] + np.vecdot(product[:, 1:], rows), 0))
        spread = np.maximum(spread, LEAST_SPREAD * np.abs(margin)) + NO_SPREAD
        z = clipped_z(margin / spread, focus)
        slope = goal.sign[:, None] * mean[1:] - (z / spread)[:, None] * product[:, 1:]
        return (np.exp(-0.5 * z**2) / spread)[:, None] * slope


class DrawsGuide(LinearGuide):
    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        out, (scorer, weights) = np.empty(rows.shape), normalised_draws(self.belief)
        focus *= 1.0 if weights.is_population else SAMPLE_FOCUS
        for some in scorer.blocks(len(rows)):
            out[some] = vote_gradient(scorer, rows[some], goal.take(some), weights.shares, focus)
        return out

    def faces(self, goal: Goal) -> np.ndarray:
        scorer, weights = self.belief.linear_draws()
        if not weights.is_population:
            return super().faces(goal)
        heaviest = np.argsort(-weights.shares, kind="stable")[: max(MOST_FACES // scorer.outputs, 1)]
        return _face_slopes(scorer.coefficients[heaviest], goal)


class ScoresGuide(Guide):
    """The slopes of the scores of a few models: their own, or else by finite differences."""

    def _tangents(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, ...]:
        """Margins (n, m), slopes (n, m, k) and weights (m,), with each model scaled to a unit slope."""
        weights = self.belief.model_weights
        is_alike = weights.pooling and isinstance(self.belief, Structured)
        models = np.argsort(-weights.shares, kind="stable")[: ALIKE_MODELS if is_alike else GUIDING_MODELS]

        def margins(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            scores = self.belief.model_scores(points, models)
            return np.vecdot(contrast(scores, goal.take(at)), scores)

        value, slopes, flat = (
            np.zeros((len(rows), len(models))),
            np.zeros((len(rows), len(models), rows.shape[1])),
            np.arange(len(rows)),
        )
        if isinstance(self.belief, Smooth):
            signs = contrast(scores := self.belief.model_scores(rows, models), goal)
            value = np.nan_to_num(np.vecdot(signs, scores))
            exact = self.belief.model_slopes(rows, models, signs)[..., steps.columns]
            slopes[..., steps.columns] = np.nan_to_num(exact, posinf=0, neginf=0)
            flat = np.flatnonzero(~slopes.any(axis=(1, 2)))  # as between the steps of a step function
        if len(flat):
            value[flat], slopes[flat] = local_fit(
                lambda points, at: margins(points, flat[at]), rows[flat], steps
            )
        size = np.linalg.norm(slopes[..., steps.columns] * steps.lengths, axis=-1)
        size = np.where(size > 0, size, np.abs(value) + NO_SPREAD if len(steps.columns) else 1.0)
        return value / size, slopes / size[..., None], weights.take(models).shares

    def tangent(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, np.ndarray]:
        margins, slopes, weights = self._tangents(rows, goal, steps)
        return margins @ weights, weights @ slopes

    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        margins, slopes, weights = self._tangents(rows, goal, steps)
        return np.einsum("nm,nmk->nk", vote_shares(margins, weights, 0.0), slopes)


class ChainGuide(Guide):
    """The chain rule, through a transformation in front of a linear belief."""

    def _chain(self, rows: np.ndarray, weights: np.ndarray, steps: DifferenceSteps) -> np.ndarray:
        """The slope, in the raw features, of the weighted sum of the transformed ones."""

        def total(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            features, inside = self.belief.features(points)
            return np.where(inside, np.vecdot(features, weights[at]), np.nan)[:, None]

        return local_fit(total, rows, steps, weights.shape[1])[1][:, 0]

    def tangent(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, np.ndarray]:
        margin, slope = guide_for(self.belief.components[0]).tangent(
            self.belief.features(rows)[0], goal, steps
        )
        return margin, self._chain(rows, slope, steps)

    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        inner = guide_for(self.belief.components[0])
        return self._chain(rows, inner.gradient(self.belief.features(rows)[0], goal, steps, focus), steps)


class MixtureGuide(Guide):
    def __init__(self, belief: Any) -> None:
        super().__init__(belief)
        self.parts = [(weight, guide_for(part)) for weight, part in weighted_parts(belief)]
        self.is_opaque = any(part.is_opaque for _, part in self.parts)

    def tangent(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps) -> tuple[np.ndarray, np.ndarray]:
        margin, slope = np.zeros(len(rows)), np.zeros(rows.shape)
        for weight, part in self.parts:
            own_margin, own_slope = part.tangent(rows, goal, steps)
            size = np.linalg.norm(own_slope[:, steps.columns] * steps.lengths, axis=1)
            share = weight / np.where(size > 0, size, np.inf if len(steps.columns) else 1.0)
            margin += share * own_margin
            slope += share[:, None] * own_slope
        return margin, slope

    def gradient(self, rows: np.ndarray, goal: Goal, steps: DifferenceSteps, focus: float) -> np.ndarray:
        return np.sum([w * part.gradient(rows, goal, steps, focus) for w, part in self.parts], axis=0)

    def faces(self, goal: Goal) -> np.ndarray:
        return np.concatenate([part.faces(goal) for _, part in self.parts], axis=1)


def guide_for(belief: Belief) -> Guide:
    return _kind_of_guide(belief)(belief)


@remembered
def _kind_of_guide(belief: Belief) -> type[Guide]:
    if isinstance(belief, Mixed):
        return MixtureGuide
    if isinstance(belief, Transformed) and not guide_for(belief.components[0]).is_opaque:
        return ChainGuide
    if isinstance(belief, Gaussian | LinearDraws) and belief.reference is not None:
        return GaussianGuide if isinstance(belief, Gaussian) else DrawsGuide
    return ScoresGuide if isinstance(belief, Scored) else Guide


def _face_slopes(coefficients: np.ndarray, goal: Goal) -> np.ndarray:
    """The slopes (n, models·C, k) of the margin over each rival, for coefficients (models, C, 1+k)."""
    slopes = coefficients[..., 1:]
    if slopes.shape[1] == 1:
        return goal.sign[:, None, None] * slopes[:, 0]
    leads = slopes.swapaxes(0, 1)[goal.label, :, None] - slopes
    return (leads if goal.targeted else -leads).reshape(len(leads), -1, slopes.shape[-1])
