"""The closed form for thousands of features, or for more features than rows."""

import numpy as np

from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.checks import require_own_data, soundness
from bayes_alpha.inference.influence import tall, wide
from bayes_alpha.inference.problem import Problem
from bayes_alpha.inference.sandwich import dispersion
from bayes_alpha.inference.smoothing import PROBED_ROWS, Noise, smoothed
from bayes_alpha.tables.arrays import affine, blocks


def large_gaussian(
    problem: Problem, ratio: float, method: str, *, plug_in: bool
) -> tuple[np.ndarray, Covariance, Diagnostics]:
    """The mean (1, 1+m) and covariance on the model's own columns, and the record."""
    surrogate, n = problem.surrogate, problem.n
    design, fitted = surrogate.design, surrogate.coefficients[0]
    eta = np.concatenate([affine(design[block], fitted[1:], fitted[0]) for block in blocks(*design.shape)])[
        None
    ]
    residuals = problem.loss.gradient(eta, surrogate.response)
    information = np.maximum(problem.loss.information(eta)[0, 0], 1e-10)
    curvature = information * np.maximum(problem.weights, 1e-12 * problem.weights.max())
    weighted = residuals[0] * problem.weights
    _require_own_data(problem, eta, weighted, curvature * dispersion(surrogate, residuals, 0))

    squares = None if plug_in else weighted * residuals[0] * surrogate.weights
    is_wide = problem.width > n
    cov, leverage, noise, trace = (wide if is_wide else tall)(problem, curvature, squares)
    record = soundness(method, problem, float(leverage.sum()), information, None)
    spread = np.sqrt(dispersion(surrogate, residuals, leverage.sum()))
    if plug_in:
        np.multiply(cov.factor, spread, out=cov.factor)
        return surrogate.coefficients, cov, record

    rows = np.unique(np.linspace(0, n - 1, PROBED_ROWS).astype(int))
    reach = leverage[rows] / curvature[rows]
    left_out = eta[0, rows] + reach * weighted[rows] / np.maximum(1 - leverage[rows], 1e-6)
    variances = (
        np.maximum(cov.variance(design[rows]) - reach**2 * noise[rows], 0)
        / np.maximum(1 - leverage[rows], 1e-3) ** 2
    )
    known = Noise(trace / spread**2, rows, left_out / spread, variances / spread**2)
    mean = spread * smoothed(design, curvature, fitted / spread, known, centred=problem.free_intercept)

    # The defender's rows span other directions than ours, in which its coefficients vary as ours do in these.
    diagonal = None
    if is_wide:
        diagonal = np.r_[
            0, np.full(design.shape[1], (1 - n / problem.width) * trace / design.shape[1] / ratio)
        ]
    np.multiply(cov.factor, np.sqrt(1 + 1 / ratio), out=cov.factor)
    return mean[None], Covariance(cov.factor, diagonal, cov.basis), record


def _require_own_data(problem: Problem, eta: np.ndarray, weighted: np.ndarray, variances: np.ndarray) -> None:
    surrogate, penalty = problem.surrogate, problem.surrogate.penalty
    fitted = surrogate.coefficients[0]
    first = problem.lead * (weighted.sum() + penalty.ridge * penalty.intercept**2 * fitted[0])
    gradient = np.r_[first, affine(weighted, surrogate.design) + penalty.ridge * fitted[1:]]
    # Against the Hessian's diagonal, which is enough to tell another sample from this one.
    centred = gradient[1:] - first * problem.centre
    shortfall = centred**2 @ (1 / (variances.sum() * problem.unit**2 + penalty.ridge))
    require_own_data(surrogate, eta, gradient[None], float(shortfall))
