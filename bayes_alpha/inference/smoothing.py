"""Shrinkage for a fit that is known only by its scores and its total variance.

This is the balance of `shrinkage` with nothing but products with the rows: directions in which the rows vary
little are damped, until a step is overstated no more than a fresh row's score.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha.inference.shrinkage import row_emphasis
from bayes_alpha.tables.arrays import Matrix, affine, blocks

LANCZOS_STEPS, STRENGTHS = 24, 120
PROBED_ROWS = 400


class Noise(NamedTuple):
    """The slopes' summed variance; each row's score (n,) as if it were fresh; the variances of some."""

    trace: float
    scores: np.ndarray
    probed: np.ndarray
    variances: np.ndarray


def probed_rows(n_rows: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_rows - 1, PROBED_ROWS).astype(int))


def smoothed(
    design: Matrix, weights: np.ndarray, coefficients: np.ndarray, noise: Noise, *, centred: bool
) -> np.ndarray:
    """Estimate the mean (1+m,) of the fit `coefficients`, whose rows have the information `weights`.

    With `centred`, the intercept is free to follow the slopes.
    """
    slopes, shares = coefficients[1:], weights / weights.sum()
    if not slopes.any():
        return coefficients
    centre = affine(shares, design) * centred
    level = coefficients[0] + centre @ slopes

    def pooled(row_weights: np.ndarray) -> np.ndarray:
        return affine(row_weights, design) - centre * row_weights.sum()

    # What the true mean θ gives a step along the slopes, and the rows' scores, each pooled into one number.
    emphasis, scores = row_emphasis(noise.scores[None]), noise.scores - level
    rows = pooled(emphasis * scores)
    reliable = 1 - np.mean(emphasis[noise.probed] ** 2 * noise.variances) / np.mean(emphasis * scores**2)
    fresh = emphasis @ scores**2
    of_rows, of_step = max(reliable, 0.05) * fresh, slopes @ slopes - noise.trace

    squares = sum(shares[block] @ design[block].astype(float) ** 2 for block in blocks(*design.shape))
    candidates = chain(
        [slopes],
        _by_direction(slopes, lambda vector: pooled(shares * (affine(vector, design.T) - centre @ vector))),
        _by_column(slopes, squares - centre**2),
    )

    def scaled(candidate: np.ndarray) -> np.ndarray:
        # The rows were fitted, so they also meet their own influence, as far as the candidate keeps the
        # noise.
        noisy = np.clip((slopes @ candidate - of_step) / (noise.trace + 1e-300), 0, 1)
        return candidate * abs(of_rows / (rows @ candidate - noisy * (rows @ slopes - fresh)))

    def merit(candidate: np.ndarray) -> tuple[float, float]:
        """First by how far a step is still overstated, and then by how like the fit it is."""
        return min(of_step - slopes @ candidate, 0), slopes @ candidate / np.linalg.norm(candidate)

    shrunk = max(map(scaled, candidates), key=merit)
    # What damping cannot take from the step is taken from it directly, leaving the rows' pooled score alone.
    beside = slopes - rows * (rows @ slopes) / (rows @ rows)
    if beside @ beside > 1e-6 * (slopes @ slopes):
        shrunk = shrunk + beside * min(max(of_step, 0) - slopes @ shrunk, 0) / (beside @ beside)
    return np.r_[level - centre @ shrunk, shrunk]


def _dampings(curvatures: np.ndarray) -> Iterator[np.ndarray]:
    """What ridge penalties of all strengths leave of parts with these curvatures."""
    curvatures = np.maximum(curvatures, 1e-9 * curvatures.max())
    for strength in np.geomspace(curvatures.max(), 1e-2 * curvatures.min(), STRENGTHS):
        yield curvatures / (curvatures + strength)


def _by_column(slopes: np.ndarray, curvatures: np.ndarray) -> Iterator[np.ndarray]:
    """Damping each column by itself, which suits sparse counts."""
    return (slopes * kept for kept in _dampings(curvatures))


def _by_direction(slopes: np.ndarray, curvature: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
    """Damping the parts into which Lanczos' method splits the slopes, which suits correlated columns."""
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
    return (kept @ parts for kept in _dampings(values))
