"""What a linear fit's variance gains when its rows come in groups that differ.

Some defenders are fitted to our own groups. Their scatter S is compared with N, the one that independent rows
would give. A dozen groups span few directions, so a part of S is moved to the shape of N, and a step cannot
slip between them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix, evenly_spaced, row_scores
from bayes_alpha.inference.asymptotic.shrinkage import row_emphasis
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.normal import Normal, contrasts
from bayes_alpha.inference.training_sets import stand_ins

FITS_A_GROUP, MOST_FITS = 3, 60  # the fits' own luck then adds a third to the error of few groups' scatter
SCORES = 400  # of rows, on which the two scatters are compared


class GroupEffects(NamedTuple):
    """The defenders' mean lies `shift` (C, 1+k) from our fit, whose variance gains `alike`·N + FFᵀ."""

    shift: np.ndarray
    alike: float
    factor: np.ndarray

    def normal(self, noise: np.ndarray) -> Normal:
        """Given a factor of N."""
        return Normal.of(self.shift, np.sqrt(self.alike) * noise, self.factor)


def group_sets(data: DefenderData, ours: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of those defenders. They are always the same, so that a closed form needs no seed."""
    own = data.take(ours)
    number = min(len(own.sizes) * (1 if round(own.new_groups) == 1 else FITS_A_GROUP), MOST_FITS)
    return stand_ins(data, ours, labels, number, np.random.default_rng(0))


def group_effects(
    data: DefenderData,
    fits: np.ndarray,
    estimate: np.ndarray,
    rows: Matrix,
    noise: Callable[[Matrix], np.ndarray],
) -> GroupEffects:
    """From `fits` (K, C, 1+k) to the `group_sets`, and our own `estimate` for a defender of that size.

    `noise` gives a factor (n, C, r) of N for the scores of some of our `rows`.
    """
    rows = rows[evenly_spaced(rows.shape[0], max(SCORES // len(estimate), 20))]
    fits, estimate, rooted = contrasts(fits), contrasts(estimate), contrasts(noise(rows))
    ours, theirs = row_scores(rows, estimate), np.array([row_scores(rows, fit) for fit in fits])
    scales = np.abs(ours).sum() / (np.abs(theirs).sum(axis=(1, 2), keepdims=True) + 1e-300)
    fits, theirs = fits * scales, theirs * scales  # a scale decides nothing

    # Rows near the boundary count most, each in units of its own noise.
    weights = np.sqrt(row_emphasis(ours.T) / (np.sum(rooted**2, axis=(1, 2)) + 1e-300))[:, None]
    along = (ours * weights).ravel() / (np.linalg.norm(ours * weights) + 1e-300)

    def covariance(factor: np.ndarray) -> np.ndarray:
        factor = (factor * weights[..., None]).reshape(len(along), -1)
        factor = factor - np.outer(along, along @ factor)
        return factor @ factor.T

    seen = covariance(np.moveaxis(theirs - theirs.mean(axis=0), 0, -1)) / len(fits)
    expected = covariance(rooted)
    multiple = np.trace(seen) / (np.trace(expected) + 1e-300)
    freedom = min(data.degrees_of_freedom, len(fits) - 1)
    alike = max(luck(seen, multiple * expected, freedom) * multiple, 1)
    per_fit = data.widening / (data.group_noise + 1e-300)
    own = max(1 - alike / (multiple + 1e-300), 0) * per_fit / len(fits)
    deviations = (fits - fits.mean(axis=0)).reshape(len(fits), -1).T
    return GroupEffects(fits.mean(axis=0) - estimate, (alike - 1) * per_fit, deviations * np.sqrt(own))


def luck(sample: np.ndarray, target: np.ndarray, freedom: float) -> float:
    """The share of a sample covariance's squared distance from `target` that chance explains.

    That is the best weight for the target: (tr²S + tr S²) / ((ν + 2)·‖S − target‖²), with ν the `freedom`.
    """
    chance = (np.trace(sample) ** 2 + np.sum(sample**2)) / (freedom + 2)
    return float(min(chance / (np.sum((sample - target) ** 2) + 1e-300), 1))


def noise_of_scores(factor: np.ndarray, rows: Matrix) -> np.ndarray:
    """A factor (C·(1+k), r) for coefficients as one for the rows' scores, (n, C, r)."""
    parts = factor.reshape(-1, 1 + rows.shape[1], factor.shape[1])
    return np.stack([row_scores(rows, part.T) for part in parts], axis=1)
