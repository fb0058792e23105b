"""Linear coefficients, given decisions: each one is a half-space for them, or with C classes C − 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from bayes_alpha._util.arrays import Matrix, blocks
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.gaussian import mean_score
from bayes_alpha.beliefs.scales import common_scale
from bayes_alpha.inference.group_effects import noise_of_scores
from bayes_alpha.inference.normal import Normal, whitened
from bayes_alpha.inference.updating.propagation import Margins, Posterior, propagate
from bayes_alpha.inference.updating.span import JUDGED_ROWS, spanned_share

DRAWS_A_DIRECTION = 4  # with fewer, the draws' covariance is nearly flat in some


def gaussian_given(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Any, Posterior]:
    """The covariance's diagonal, which a large fit has, is left as it is."""
    (mean, cov), signs = belief.moments(), 2.0 * labels - 1

    def margins() -> Iterator[Margins]:
        for some in blocks(len(signs), max(cov.factor.shape)):
            own, each = signs[some], np.ones(len(signs[some]))
            factor, rest = own[:, None] * cov.whiten(rows[some]), each * cov.diagonal_variance(rows[some])
            yield Margins(own * mean_score(mean, rows[some]), factor, rest, labels[some])

    found = propagate(margins(), error_rate)
    mean = mean + cov.unwhiten(found.shift[None])[0]
    cov = Covariance(found.narrowed(cov.factor).astype(cov.factor.dtype), cov.diagonal, cov.basis)
    if found.misfit:
        cov = cov.widened(np.sqrt(found.misfit) * np.eye(cov.size, 1))
    return replaced(belief, mean=mean, covariance=cov, reference=mean[None]), found


def draws_given(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Any, Posterior]:
    """Every draw is moved, by the affine map that takes their normal approximation to its posterior."""
    draws, weights = belief.coefficients, belief.model_weights
    if weights.is_population:
        draws = draws / common_scale(draws.reshape(len(draws), -1) ** 2, weights.shares)[:, None, None]
    normal, white = whitened(draws, weights.shares)
    share = 1.0
    if weights.effective_size < DRAWS_A_DIRECTION * white.shape[1]:
        some = next(_margins(normal, rows[: 4 * JUDGED_ROWS], labels[: 4 * JUDGED_ROWS], 1.0))
        share = spanned_share(some, weights.effective_size)
    found = propagate(_margins(normal, rows, labels, share), error_rate)
    moved = Normal(normal.at(np.sqrt(share) * found.shift[None])[0], found.narrowed(normal.factor, share))

    # A misfit moves each class's intercept alone.
    outputs, width = moved.mean.shape
    misfit = np.kron(np.eye(outputs), np.eye(width, 1)) * np.sqrt(found.misfit / min(outputs, 2))
    if weights.is_population:  # too few to stand for a distribution that they no longer exhaust
        fresh = Normal.of(*moved, misfit).belief(belief.classes, np.random.default_rng(0))
        return replaced(fresh, schema=belief.schema, reference=moved.mean), found
    noise = ndtri(qmc.LatinHypercube(outputs, scramble=False, rng=0).random(len(draws))) @ misfit.T
    draws = moved.at(white) + noise.reshape(draws.shape)
    return replaced(belief, coefficients=draws, reference=moved.mean), found


def _margins(normal: Normal, rows: Matrix, labels: np.ndarray, share: float) -> Iterator[Margins]:
    """Of each row's class over each rival. The rest of the variance, beyond `share`, is the margin's own."""
    outputs, rank = len(normal.mean), normal.factor.shape[1]
    both = np.c_[normal.mean.ravel(), normal.factor]
    for some in blocks(len(labels), outputs * (1 + rank) + rows.shape[1]):
        scores, own = noise_of_scores(both, rows[some]), labels[some]
        if outputs == 1:
            margins = scores[:, 0] * (2.0 * own - 1)[:, None]
        else:
            margins = (scores[np.arange(len(own)), own, None] - scores)[np.arange(outputs) != own[:, None]]
        factor, means = margins[:, 1:], margins[:, 0].reshape(len(own), -1)
        label = np.where(np.arange(means.shape[1]) == means.argmin(axis=1)[:, None], own[:, None], -1).ravel()
        yield Margins(margins[:, 0], np.sqrt(share) * factor, (1 - share) * np.vecdot(factor, factor), label)
