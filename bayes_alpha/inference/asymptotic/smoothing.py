"""Shrinkage with nothing but products with the rows, for a fit with too many columns for `shrinkage`.

The candidates damp the directions in which the rows vary little, as a stronger ridge would. The choice among
them, and the correction of the step, are those of `shrinkage`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix, affine
from bayes_alpha.inference.asymptotic.shrinkage import (
    NOISE_SHARE,
    STRENGTHS,
    most_predictive,
    row_emphasis,
    truthful,
)

LANCZOS_STEPS, SAMPLES = 24, 7  # more of either moves no achieved rate by 0.01


class LargeFit(NamedTuple):
    """One score that decides at zero, on n rows of m columns.

    Attributes
    ----------
    estimate : (1+m,) array
    curvature : (n,) array
    own : (n,) array
        How far each row's score was pulled by the row itself.
    variances : (n,) array
        Of each row's score without that pull.
    trace : float
        The slopes' summed variance.
    samples : (SAMPLES, m) array
        Draws of the slopes' noise, on any scale.
    """

    estimate: np.ndarray
    curvature: np.ndarray
    own: np.ndarray
    variances: np.ndarray
    trace: float
    samples: np.ndarray


def smoothed(design: Matrix, fit: LargeFit, *, centred: bool) -> np.ndarray:
    """The mean (1+m,) of all such fits. With `centred`, the intercept is free to follow the slopes."""
    slopes, shares = fit.estimate[1:], fit.curvature / fit.curvature.sum()
    if not slopes.any():
        return fit.estimate
    centre = affine(shares, design) * centred
    level = fit.estimate[0] + centre @ slopes

    def scores(some: np.ndarray) -> np.ndarray:
        return affine(some, design.T, -(some @ centre)[:, None])

    def pooled(weights: np.ndarray) -> np.ndarray:
        return affine(weights, design) - centre * weights.sum(axis=-1, keepdims=True)

    values, amounts, parts = _lanczos(np.vstack([slopes, fit.samples]), lambda v: pooled(shares * scores(v)))
    noise = amounts[1:] ** 2 / np.sum(amounts[1:] ** 2)
    kept = values / (values + STRENGTHS[:, None, None] * np.sum(noise * values[1:]) + 1e-300)
    # The share of the noise that each candidate keeps: in the slopes, and in the rows' scores.
    in_slopes, in_rows = (np.sum(kept[:, 1:] * w, axis=(1, 2)) / w.sum() for w in (noise, noise * values[1:]))

    part_scores = scores(parts)
    fresh = level + part_scores.sum(axis=0) - fit.own
    emphasis, candidates = (
        row_emphasis(fresh[None]),
        level + kept[:, 0] @ part_scores - np.outer(in_rows, fit.own),
    )
    of_rows = candidates @ (emphasis * fresh) - in_rows * NOISE_SHARE * (emphasis @ fit.variances)
    best, scale = most_predictive(of_rows, candidates**2 @ emphasis)
    step = kept[best, 0] @ parts
    of_step = step @ slopes - in_slopes[best] * fit.trace
    mean, _ = truthful(scale * step, 1.0, step, of_step, pooled(emphasis * candidates[best]), np.asarray)
    return np.r_[scale * level - centre @ mean, mean]


def _lanczos(
    vectors: np.ndarray, matrix: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vector as a sum of near-eigenvectors: their values and lengths, and the first one's parts."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
    steps = min(LANCZOS_STEPS, vectors.shape[1])
    basis, reduced = np.zeros((len(vectors), steps, vectors.shape[1])), np.zeros((len(vectors), steps, steps))
    fresh = vectors / lengths
    for step in range(steps):
        basis[:, step] = fresh
        fresh = matrix(fresh)
        reduced[:, step], size = np.matvec(basis, fresh), np.linalg.norm(fresh, axis=1, keepdims=True)
        for _ in range(2):
            fresh = fresh - np.vecmat(np.matvec(basis, fresh), basis)
        left = np.linalg.norm(fresh, axis=1, keepdims=True)
        fresh = fresh / np.where(left > 1e-6 * size, left, np.inf)
    values, turns = np.linalg.eigh(reduced)
    amounts = turns[:, 0] * lengths
    return np.maximum(values, 0), amounts, (turns[0] * amounts[0]).T @ basis[0]
