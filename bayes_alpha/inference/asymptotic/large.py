"""The closed form for thousands of features, or for more features than rows."""

import numpy as np

from bayes_alpha._util.arrays import affine, blocks, evenly_spaced, row_blocks, row_squares
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.asymptotic.checks import require_own_data, soundness
from bayes_alpha.inference.asymptotic.influence import tall, wide
from bayes_alpha.inference.asymptotic.sandwich import dispersion
from bayes_alpha.inference.asymptotic.smoothing import PROBED_ROWS, SAMPLES, Noise, smoothed
from bayes_alpha.inference.fit_problem import FitProblem


def large_gaussian(
    problem: FitProblem, ratio: float, method: str, *, plug_in: bool
) -> tuple[np.ndarray, Covariance, Diagnostics]:
    """The mean (1, 1+m) and covariance on the model's own columns, and the record."""
    surrogate, n = problem.surrogate, problem.n
    design, fitted = surrogate.design, surrogate.coefficients[0]
    eta = np.concatenate([affine(design[block], fitted[1:], fitted[0]) for block in row_blocks(design)])[None]
    residuals = problem.loss.gradient(eta, surrogate.response)
    information = np.maximum(problem.loss.information(eta)[0, 0], 1e-10)
    curvature = information * np.maximum(problem.weights, 1e-12 * problem.weights.max())
    weighted = residuals[0] * problem.weights
    _require_own_data(problem, eta, weighted, curvature * dispersion(surrogate, residuals, 0))

    squares = None if plug_in else weighted * residuals[0] * surrogate.weights
    is_wide = problem.width > n
    found = (wide if is_wide else tall)(problem, curvature, squares)
    cov, kept, leverage = found.covariance, np.maximum(found.kept, 1e-6), 1 - found.kept
    record = soundness(method, problem, float(leverage.sum()), information, None, ratio)
    spread = np.sqrt(dispersion(surrogate, residuals, leverage.sum()))
    if plug_in:
        np.multiply(cov.factor, spread, out=cov.factor)
        return surrogate.coefficients, cov, record

    hat_values, probed, trace = (
        leverage / curvature,
        evenly_spaced(n, PROBED_ROWS),
        found.sizes.sum() / found.overstatement,
    )
    left_out = eta[0] + hat_values * weighted / kept
    variances = (
        np.maximum(cov.variance(design[probed]) - (hat_values**2 * found.noise)[probed], 0)
        / kept[probed] ** 2
    )
    fixed_design = np.random.default_rng(0).standard_normal((SAMPLES, cov.sources))
    samples = cov.sample(fixed_design)[:, 1:]
    known = Noise(
        trace / spread**2, left_out / spread, probed, variances / found.overstatement / spread**2, samples
    )
    mean = spread * smoothed(design, curvature, fitted / spread, known, centred=problem.free_intercept)

    if is_wide:
        _discount_own_rows(cov, fitted[1:], np.sign(weighted) * found.sizes, ratio)

    # Each slope is uncertain by as much as it was moved, and with more columns than rows the defender's span
    # other directions, in which its slopes vary as ours do in these. Independent errors must not add more to
    # a row's score than the move itself did, as they would on columns that rise and fall together.
    moved = fitted - mean
    diagonal = moved[1:] ** 2 + max(1 - n / problem.width, 0) * trace / design.shape[1] / ratio
    shift = np.mean(affine(design[probed], moved[1:], moved[0]) ** 2)
    diagonal = np.r_[0, diagonal * min(1, shift / np.mean(row_squares(design[probed], diagonal)))]
    np.multiply(cov.factor, np.sqrt((1 + 1 / ratio) / found.overstatement), out=cov.factor)
    return mean[None], Covariance(cov.factor, diagonal, cov.basis), record


def _discount_own_rows(cov: Covariance, slopes: np.ndarray, overlaps: np.ndarray, ratio: float) -> None:
    """Lower the defender's share of the variance along the slopes, in place.

    The slopes are made of the rows' influences, so they align with every one of them as no defender's will.
    Our own share stays, for our estimate of the step is as uncertain as those alignments make it.
    """
    along = cov.whiten(slopes[None], lead=0.0)[0]
    size = np.linalg.norm(along) + 1e-300
    unit = (along / size).astype(cov.factor.dtype)
    theirs = min(np.linalg.norm(along + overlaps) / size, 1)
    excess = (cov.factor @ unit) * float(1 - np.sqrt((1 + theirs**2 / ratio) / (1 + 1 / ratio)))
    for block in blocks(*cov.factor.shape):
        cov.factor[block] -= np.outer(excess[block], unit)


def _require_own_data(
    problem: FitProblem, eta: np.ndarray, weighted: np.ndarray, variances: np.ndarray
) -> None:
    surrogate, penalty = problem.surrogate, problem.surrogate.penalty
    fitted = surrogate.coefficients[0]
    first = problem.lead * (weighted.sum() + penalty.ridge * penalty.intercept**2 * fitted[0])
    gradient = np.r_[first, affine(weighted, surrogate.design) + penalty.ridge * fitted[1:]]
    # Against the Hessian's diagonal, which is enough to tell another sample from this one.
    centred = gradient[1:] - first * problem.centre
    shortfall = centred**2 @ (1 / (variances.sum() * problem.unit**2 + penalty.ridge))
    require_own_data(surrogate, eta, float(shortfall))
