"""The optima of a Gaussian that resembles a belief, followed outward until the belief itself reaches α."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.protocols import LinearDraws, Mixed, Moments
from bayes_alpha.beliefs.scales import common_scale
from bayes_alpha.beliefs.structure import gaussian_of, weighted_parts
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.crossing import first_crossing
from bayes_alpha.solvers.gaussian import Optimiser
from bayes_alpha.solvers.judging import Judge
from bayes_alpha.solvers.request import RowBlock
from bayes_alpha.solvers.smoothing import normalised_draws

# The Gaussian's z-scores at which the belief is tried: close together round the usual levels, and then out to
# where the Gaussian can do no better.
Z_SCORES = np.array([-6.0, -3, -2, -1, -0.5, 0, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 8, 20, 1000])
UNMOVED = -1e6  # below any row's own, so it stands for the row as it is
HEAD_START = 1.3  # the scan begins this far below Φ⁻¹(α); an earlier crossing is still found by bisection
BISECTIONS = 11  # leave under 0.001 of a z-score
DRAWS_PER_COLUMN = 2  # fewer leave directions in which the score seems certain, and a solver makes for them


@remembered
def resembling_gaussian(belief: Any) -> Moments | None:
    """The moments of a two-class belief's linear parts, whatever the scale of each."""
    if (moments := gaussian_of(belief)) is not None or len(belief.classes) > 2:
        return moments
    if isinstance(belief, LinearDraws):
        scorer, weights = normalised_draws(belief)
        if not weights.is_population and weights.effective_size < DRAWS_PER_COLUMN * (len(scorer.matrix) - 1):
            return None
        return _pooled(scorer.coefficients[:, 0], weights.shares, [])
    parts = weighted_parts(belief) if isinstance(belief, Mixed) else []
    offers = [(w, moments) for w, part in parts if (moments := resembling_gaussian(part)) is not None]
    if len(offers) <= 1:
        return offers[0][1] if offers else None
    shares = np.array([w for w, _ in offers]) / sum(w for w, _ in offers)
    scales = common_scale(np.array([mean**2 + cov.variances() for _, (mean, cov) in offers]), shares)
    within = [
        cov.scaled(multiple) for (_, (_, cov)), multiple in zip(offers, np.sqrt(shares) / scales, strict=True)
    ]
    return _pooled(np.array([mean for _, (mean, _) in offers]) / scales[:, None], shares, within)


def _pooled(means: np.ndarray, shares: np.ndarray, within: list[Covariance]) -> Moments:
    """The law of total variance."""
    mean = shares @ means
    return Moments(mean, Covariance.stacked([*within, Covariance((means - mean).T * np.sqrt(shares))]))


def follow_path(
    optimiser: Optimiser, judge: Judge, block: RowBlock, alpha: np.ndarray, tolerance: float
) -> Candidates:
    """One candidate for each pair of a row and a level, (n·A,)."""
    n, sign = len(block.X), block.goal.sign

    def optimum(at: np.ndarray, z: np.ndarray) -> Candidates:
        missing = None if block.missing is None else block.missing[at]
        return optimiser.shortest(block.X[at], sign[at], z[:, None], missing)

    def curve(at: np.ndarray, z: np.ndarray) -> np.ndarray:
        return judge.probability(optimum(at, z).points[:, 0], block.goal.take(at))

    own = np.nan_to_num(optimum(np.arange(n), np.full(n, -np.inf)).attained).clip(UNMOVED, Z_SCORES[-1])
    tried = np.r_[UNMOVED, Z_SCORES[ndtri(alpha.min()) - HEAD_START <= Z_SCORES]]
    grid = np.hstack([np.full((n, 1), UNMOVED), np.maximum(own, tried)])
    z, probability, _ = first_crossing(curve, grid, alpha, BISECTIONS, tolerance)
    missed, row = np.isnan(z).ravel(), np.repeat(np.arange(n), len(alpha))
    points = optimum(row, np.where(missed, Z_SCORES[-1], z.ravel())).points[:, 0]
    distance = np.where(missed, np.inf, optimiser.feasible.distance(block.X[row], points))
    return Candidates(points, probability.ravel(), distance)
