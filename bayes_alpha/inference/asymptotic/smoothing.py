"""Shrinkage for a fit that is known only by its scores and its total variance.

This is the balance of `shrinkage` with nothing but products with the rows: directions in which the rows vary
little are damped, until a step is overstated no more than a fresh row's score.
"""

from collections.abc import Callable, Iterator
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix, affine, blocks
from bayes_alpha.inference.asymptotic.shrinkage import row_emphasis

LANCZOS_STEPS, STRENGTHS = 24, 120
PROBED_ROWS, SAMPLES = 400, 7


class Noise(NamedTuple):
    """The slopes' summed variance; each row's score (n,) as if it were fresh; the variances of some.

    `samples` (SAMPLES, m) are draws of the slopes' noise, on any scale.
    """

    trace: float
    scores: np.ndarray
    probed: np.ndarray
    variances: np.ndarray
    samples: np.ndarray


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
        return affine(row_weights, design) - centre * row_weights.sum(axis=-1, keepdims=True)

    # What the true mean θ gives a step along the slopes, and the rows' scores, each pooled into one number.
    emphasis, scores = row_emphasis(noise.scores[None]), noise.scores - level
    rows = pooled(emphasis * scores)
    reliable = 1 - np.mean(emphasis[noise.probed] ** 2 * noise.variances) / np.mean(emphasis * scores**2)
    fresh = emphasis @ scores**2
    of_rows, of_step = max(reliable, 0.05) * fresh, slopes @ slopes - noise.trace

    squares = sum(shares[block] @ design[block].astype(float) ** 2 for block in blocks(*design.shape))
    vectors = np.vstack([slopes, noise.samples])
    candidates = chain(
        [(slopes, 1.0)],
        _by_direction(
            vectors, lambda some: pooled(shares * affine(some, design.T, -(some @ centre)[:, None]))
        ),
        _by_column(vectors, squares - centre**2),
    )

    def scaled(candidate: np.ndarray, noisy: float) -> tuple[np.ndarray, float]:
        """The candidate on the scale of the rows' scores, and its product with the noise that it has kept."""
        # The rows were fitted, so they also meet their own influence, as far as the candidate keeps the
        # noise.
        scale = abs(of_rows / (rows @ candidate - noisy * (rows @ slopes - fresh)))
        return scale * candidate, scale * noisy * noise.trace

    def merit(pair: tuple[np.ndarray, float]) -> tuple[float, float]:
        """First how truthful steps along the fit and along itself are, then how like the fit it is."""
        mean, kept_noise = pair
        truthfulness = min(of_step / (slopes @ mean), (slopes @ mean - kept_noise) / (mean @ mean), 1)
        return truthfulness, slopes @ mean / np.linalg.norm(mean)

    shrunk, _ = max(starmap(scaled, candidates), key=merit)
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


def _by_column(vectors: np.ndarray, curvatures: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Damp column by column, which suits counts. Gives the first vector, and the share left of the rest."""
    noise = (vectors[1:] ** 2).sum(axis=0)
    return ((vectors[0] * kept, noise @ kept / (noise.sum() + 1e-300)) for kept in _dampings(curvatures))


def _by_direction(
    vectors: np.ndarray, curvature: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, float]]:
    """The same for the parts into which Lanczos' method splits a vector, which suits correlation."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
    steps = min(LANCZOS_STEPS, vectors.shape[1])
    basis, reduced = np.zeros((len(vectors), steps, vectors.shape[1])), np.zeros((len(vectors), steps, steps))
    fresh = vectors / lengths
    for step in range(steps):
        basis[:, step] = fresh
        fresh = curvature(fresh)
        reduced[:, step], size = np.matvec(basis, fresh), np.linalg.norm(fresh, axis=1, keepdims=True)
        for _ in range(2):
            fresh = fresh - np.vecmat(np.matvec(basis, fresh), basis)
        left = np.linalg.norm(fresh, axis=1, keepdims=True)
        fresh = fresh / np.where(left > 1e-6 * size, left, np.inf)
    values, turns = np.linalg.eigh(reduced)
    amounts = turns[:, 0] * lengths
    parts, noise = (turns[0] * amounts[0]).T @ basis[0], amounts[1:] ** 2
    return (
        (kept[0] @ parts, np.sum(noise * kept[1:]) / (noise.sum() + 1e-300)) for kept in _dampings(values)
    )
