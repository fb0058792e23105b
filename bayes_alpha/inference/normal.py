"""Normally distributed coefficients of several scores, and draws of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtri
from scipy.stats import qmc

from bayes_alpha.beliefs import Belief, GaussianBelief
from bayes_alpha.beliefs.covariance import Covariance, square_root
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.weights import BATCHES, ModelWeights
from bayes_alpha.inference.defender_data import DefenderData

POINTS_PER_SCRAMBLE = 128  # with 32 scrambles, an error below 0.005 at α = 0.9


class Normal(NamedTuple):
    """`mean` (C, 1+k), of scores that decide at zero, and a `factor` (C·(1+k), r) of their covariance."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, *factors: np.ndarray) -> "Normal":
        """With the sum of these covariances."""
        factor = np.hstack(factors)
        return cls(mean, square_root(factor @ factor.T) if factor.shape[1] > len(factor) else factor)

    def mapped(self, matrix: sparse.csr_array | None) -> "Normal":
        if matrix is None:
            return self
        parts = np.split(self.factor, len(self.mean))
        return Normal(self.mean @ matrix.T, np.vstack([matrix @ part for part in parts]))

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, C, 1+k)."""
        return self.at(rng.standard_normal((count, self.factor.shape[1])))

    def at(self, white: np.ndarray) -> np.ndarray:
        return self.mean + (white @ self.factor.T).reshape(-1, *self.mean.shape)

    def in_place_of(self, other: "Normal", white: np.ndarray) -> np.ndarray:
        """Draws like `other.at(white)`, but with these moments: they are stretched, and not turned."""
        units = np.linalg.norm(other.factor, axis=1, keepdims=True) + 1e-300
        turns, sizes, _ = linalg.svd(
            linalg.lstsq(other.factor / units, self.factor * (units > 1e-200) / units)[0], False
        )
        return Normal(self.mean, other.factor).at(white @ (turns * sizes) @ turns.T)

    def belief(
        self, classes: np.ndarray, rng: np.random.Generator, points: int = POINTS_PER_SCRAMBLE
    ) -> Belief:
        """Several scores have no closed form, and get quasi-Monte Carlo points."""
        if len(self.mean) == 1:
            return GaussianBelief(
                self.mean[0], Covariance(np.ascontiguousarray(self.factor)), classes=classes
            )
        # Each batch gets a random digital shift of one scrambled net, so that batch means apply.
        net = (qmc.Sobol(self.factor.shape[1], rng=rng, bits=30).random(points) * 2**30).astype(np.int64)
        shifted = net ^ rng.integers(2**30, size=(BATCHES, 1, net.shape[1]))
        draws = self.at(ndtri((shifted + 0.5) / 2**30).reshape(-1, net.shape[1]))
        return linear_belief(draws, ModelWeights.of_sample(len(draws)), classes)


def contrasts(scores: np.ndarray) -> np.ndarray:
    """(..., C, q) without what is common to all classes."""
    return scores - scores.mean(axis=-2, keepdims=True) * (scores.shape[-2] > 1)


def whitened(draws: np.ndarray, shares: np.ndarray) -> tuple[Normal, np.ndarray]:
    """The moments of draws (S, C, 1+k), and the numbers (S, r) at which they give each draw."""
    mean = np.tensordot(shares, draws, 1)
    deviations = (draws - mean).reshape(len(draws), -1)
    units = np.sqrt(shares @ deviations**2) + 1e-12 * np.abs(mean).ravel() + 1e-300
    _, sizes, turns = np.linalg.svd(deviations / units * np.sqrt(shares)[:, None], full_matrices=False)
    used = sizes > 1e-3 * max(1e-3 * sizes[0], 1)
    return Normal(mean, (turns[used] * units).T * sizes[used]), deviations / units @ turns[used].T / sizes[
        used
    ]


def defender_fit(
    fit: Normal, known: Callable[[Normal], Normal], data: DefenderData, groups: Normal | None = None
) -> Normal:
    """N((1 − u)·b + u·μ, u²·U + noise·V + group_noise·E), with u the defender's share of unseen rows.

    Our `fit` b has the variance V, to which `groups` add E. `known` turns a fit into N(μ, U), what it says
    of the mean of all fits.
    """
    own = [fit.factor * np.sqrt(data.noise)]
    if groups is not None:
        own.append(groups.factor * np.sqrt(data.group_noise))
        fit = Normal.of(fit.mean + groups.mean, fit.factor, groups.factor)
    population, unseen = known(fit), data.unseen
    return Normal.of((1 - unseen) * fit.mean + unseen * population.mean, unseen * population.factor, *own)


def shortfall(wanted: Normal, had: Normal) -> Normal:
    """What to add to draws like `had`, for the mean of `wanted` and in no direction less variance."""
    both = np.hstack([wanted.factor, had.factor])
    # In the metric of their sum, so that the columns' units do not matter.
    _, sizes, basis = linalg.svd(
        both / (np.linalg.norm(both, axis=1, keepdims=True) + 1e-300), full_matrices=False, check_finite=False
    )
    basis = basis[sizes > 1e-7 * sizes[0]].T
    ours = basis[: wanted.factor.shape[1]]
    shares, turns = linalg.eigh(ours.T @ ours, driver="evd")
    return Normal(wanted.mean - had.mean, both @ basis @ (turns * np.sqrt(np.maximum(2 * shares - 1, 0))))
