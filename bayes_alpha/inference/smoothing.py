"""Shrinkage for a fit that is known only by its scores and its total variance.

This is the balance of `shrinkage`, with a Gaussian prior and nothing but products with the rows: directions in
which the rows vary little are damped, until a step is overstated no more than a fresh row's score.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha.inference.shrinkage import least_shrinkage, row_emphasis
from bayes_alpha.tables.arrays import Matrix, affine

LANCZOS_STEPS = 24
PROBED_ROWS = 400


class Noise(NamedTuple):
    """The summed variance of the slopes; scores (r,) of the `rows` (r,) as if they were fresh; their variances."""

    trace: float
    rows: np.ndarray
    scores: np.ndarray
    variances: np.ndarray


def smoothed(
    design: Matrix, weights: np.ndarray, coefficients: np.ndarray, noise: Noise, *, centred: bool
) -> np.ndarray:
    """The estimate (1+m,) of the mean of the fit `coefficients` (1+m,), whose rows have the information `weights`.

    With `centred`, the intercept is free to follow the slopes.
    """
    slopes = coefficients[1:]
    if not slopes.any():
        return coefficients
    shares = weights / weights.sum()
    centre = affine(shares, design) * centred

    def curvature(vector: np.ndarray) -> np.ndarray:
        scores = shares * (affine(vector, design.T) - centre @ vector)
        return affine(scores, design) - centre * scores.sum()

    # Lanczos splits the slopes into a few parts, each of which the rows stretch by its own amount.
    basis, products = [slopes / np.linalg.norm(slopes)], []
    while True:
        products.append(curvature(basis[-1]))
        fresh = products[-1]
        for _ in range(2):
            fresh = fresh - (np.array(basis) @ fresh) @ np.array(basis)
        if len(basis) == LANCZOS_STEPS or np.linalg.norm(fresh) <= 1e-6 * np.linalg.norm(products[-1]):
            break
        basis.append(fresh / np.linalg.norm(fresh))
    values, vectors = linalg.eigh(np.array(basis) @ np.array(products).T)
    parts = (vectors.T @ np.array(basis)) * (vectors[0] * np.linalg.norm(slopes))[:, None]
    values = np.maximum(values, 1e-12 * values[-1])
    kept = values / (values + np.geomspace(values[-1], 1e-3 * values[0], 200)[:, None])

    level = coefficients[0] + centre @ slopes
    emphasised = row_emphasis(noise.scores[None]) * (noise.scores - level)
    row_scores = emphasised @ affine(design[noise.rows], parts.T, -parts @ centre)
    reliable = 1 - row_emphasis(noise.scores[None]) @ noise.variances / (emphasised @ (noise.scores - level))
    of_rows = max(reliable, 0.05) * row_scores.sum() / (kept @ row_scores)
    of_steps = (slopes @ slopes - noise.trace) / (kept @ (parts @ slopes))
    best = least_shrinkage(of_steps / np.abs(of_rows) - 1)
    shrunk = np.clip(of_rows[best], 0.05, 4) * kept[best] @ parts
    return np.r_[level - centre @ shrunk, shrunk]
