"""What a noisy fit says of the mean of all such fits. docs/mathematics.md derives each step.

A perturbation follows the fitted coefficients, errors included, so the fit overstates how fast the score
moves along it. For a fit b ~ N(θ, V) and any linear estimate μ = Sb, Stein's identity makes bᵀMμ − tr(MSV) an
unbiased estimate of θᵀMμ. That measures the overstatement, for the rows' scores and for the step alike.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

TAIL = 8  # a slope is taken for an outlier beyond this many times the median square, as under a Student-t
SPARSER = 5  # strengths beyond the most predictive, which cost the rows nothing and spare steps in ℓ1 and ℓ∞
STRENGTHS = np.exp(np.arange(-6, 7, 0.2))  # from a prior that swamps the data to one that leaves them alone
NOISE_SHARE = 0.5  # a row's emphasis falls as an error raises its score, which undoes half of that error
LEAST_SCALE = 0.05  # keeps the decisions of a fit that shows no signal at all


class NoisyFit(NamedTuple):
    """Coefficients of C scores that decide at zero, D in all.

    Attributes
    ----------
    estimate : (C, D/C) array
    noise : (D, r) array
        A factor of its covariance.
    rows : callable
        Multiplies (D/C, q) by M = Σᵢ gᵢ z̃ᵢz̃ᵢᵀ, with gᵢ from `row_emphasis`.
    step : (D/C,) array
        The shortest step along the slopes μ is `step` · μ. It is zero for what is not shrunk: the intercept.
    """

    estimate: np.ndarray
    noise: np.ndarray
    rows: Callable[[np.ndarray], np.ndarray]
    step: np.ndarray


class Shrunk(NamedTuple):
    """θ ~ N(mean, factor factorᵀ), and the precision (D,) of the prior that led to it."""

    mean: np.ndarray
    factor: np.ndarray
    precision: np.ndarray


def row_emphasis(scores: np.ndarray) -> np.ndarray:
    """Weights (n,) under which a row counts by its distance from the boundary, and not by the square."""
    sizes = np.linalg.norm(scores, axis=0)
    return 1 / (np.median(sizes) / 2 + sizes + 1e-300)


def shrunk(fit: NoisyFit) -> Shrunk:
    """The posterior under the prior that best predicts the rows' scores, made truthful for a step too."""
    estimate, step = fit.estimate.ravel(), np.tile(fit.step, len(fit.estimate))

    def rows(some: np.ndarray) -> np.ndarray:
        return np.vstack([fit.rows(part) for part in np.split(some, len(fit.estimate))])

    shape = _prior_precision(fit)
    white = fit.noise * np.sqrt(shape)[:, None]
    values, turns = linalg.eigh(white.T @ white, driver="evd", check_finite=False)
    directions, kept = fit.noise @ turns, 1 / (1 + np.maximum(values, 0) / STRENGTHS[:, None])
    means = estimate - (kept / STRENGTHS[:, None] * ((shape * estimate) @ directions)) @ directions.T

    pooled = rows(means.T).T
    of_rows = pooled @ estimate - NOISE_SHARE * kept @ np.sum(directions * rows(directions), axis=0)
    best, scale = most_predictive(of_rows, np.vecdot(pooled, means), SPARSER)
    factor, along = directions * np.sqrt(kept[best]), step * means[best]
    of_step = along @ estimate - step @ np.vecdot(factor, factor)
    mean, lever = truthful(
        scale * means[best], step, along, of_step, pooled[best], lambda v: factor @ (v @ factor)
    )
    # `of_step` has the fit's own error, however sure of itself the prior is.
    missing = max(np.sum((along @ fit.noise) ** 2) - np.sum((scale * along @ factor) ** 2), 0)
    factor = np.column_stack([scale * factor, lever * np.sqrt(missing)])
    return Shrunk(
        mean.reshape(fit.estimate.shape), factor, shape / STRENGTHS[min(best + SPARSER, len(STRENGTHS) - 1)]
    )


def _prior_precision(fit: NoisyFit) -> np.ndarray:
    """Alike in the step's units, but lower for slopes that stand out. A column's classes share one."""
    squares = np.mean(fit.estimate**2, axis=0) * fit.step
    typical, mean = (average(squares[fit.step > 0]) + 1e-150 for average in (np.median, np.mean))
    return np.tile(fit.step / (mean * (1 + squares / (TAIL * typical))), len(fit.estimate))


def most_predictive(true: np.ndarray, squares: np.ndarray, stronger: int = 0) -> tuple[int, float]:
    """The candidate μ whose scores correlate best with θ's, and its scale θᵀMμ / μᵀMμ, given those two."""
    scales = true / (squares + 1e-300)
    best = max(int((scales * np.abs(true)).argmax()) - stronger, 0)
    return best, max(float(scales[best]), LEAST_SCALE)


def truthful(
    mean: np.ndarray,
    units: Any,
    step: np.ndarray,
    true: float,
    rows: np.ndarray,
    metric: Callable[[Any], Any],
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest mean with which `step` gains `true`, and `rows` what it did; and its change for each unit.

    The correction stops where it would lengthen the slopes again, since a step would then follow it instead.
    """
    for_step, for_rows = metric(step), metric(rows)
    lever = for_step - for_rows * (rows @ for_step) / (rows @ for_rows + 1e-300)
    if lever @ step <= 1e-4 * (step @ for_step):  # the two are one direction, which the scale has settled
        return mean, for_step / (step @ for_step + 1e-300)
    lever /= lever @ step
    shortest = -(units * lever) @ mean / ((units * lever) @ lever)
    return mean + lever * max(true - step @ mean, shortest), lever
