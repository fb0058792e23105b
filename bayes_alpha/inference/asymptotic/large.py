"""The closed form for thousands of features, or for more features than rows."""

import numpy as np

from bayes_alpha._util.arrays import affine, evenly_spaced, row_blocks, row_squares
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.checks import require_own_data, soundness
from bayes_alpha.inference.asymptotic.halved import effects_of_groups
from bayes_alpha.inference.asymptotic.influence import tall, wide
from bayes_alpha.inference.asymptotic.sandwich import dispersion, overstatement
from bayes_alpha.inference.asymptotic.smoothing import SAMPLES, LargeFit, smoothed
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem

PROBED_ROWS = 400  # whose variances stand for those of all, within a few per cent


def large_gaussian(
    problem: FitProblem, data: DefenderData, method: str, *, plug_in: bool, is_checked: bool = True
) -> tuple[np.ndarray, Covariance, Diagnostics]:
    """The mean (1, 1+m) of a score that decides at zero, its covariance, and the record."""
    surrogate, n = problem.surrogate, problem.n
    design, fitted = surrogate.design, surrogate.coefficients[0]
    eta = np.concatenate([affine(design[block], fitted[1:], fitted[0]) for block in row_blocks(design)])[None]
    residuals = problem.loss.gradient(eta, surrogate.response)
    information = np.maximum(problem.loss.information(eta)[0, 0], 1e-10)
    curvature = information * np.maximum(problem.weights, 1e-12 * problem.weights.max())
    weighted = residuals[0] * problem.weights
    if is_checked:
        _require_own_data(problem, eta, weighted, curvature * dispersion(surrogate, residuals, 0))

    squares = None if plug_in else weighted * residuals[0] * surrogate.weights
    is_wide = problem.width > n
    found = (wide if is_wide else tall)(problem, curvature, squares)
    cov, kept, leverage = found.covariance, np.maximum(found.kept, 1e-6), 1 - found.kept
    record = soundness(method, problem, float(leverage.sum()), information, None, data.ratio)
    if plug_in:
        np.multiply(cov.factor, np.sqrt(dispersion(surrogate, residuals, leverage.sum())), out=cov.factor)
        return deciding(surrogate, surrogate.coefficients), cov, record

    hat_values, probed = leverage / curvature, evenly_spaced(n, PROBED_ROWS)
    variances, of_rows = np.zeros(n), cov.variance(design[probed])
    variances[probed] = np.maximum(of_rows - (hat_values**2 * found.noise)[probed], 0)
    overstated = overstatement(kept, found.kept_squared)
    trace, fixed_design = found.trace / overstated, np.random.default_rng(0)
    fit = LargeFit(
        deciding(surrogate, surrogate.coefficients)[0],
        curvature,
        -hat_values * weighted / kept,
        variances / kept**2 * n / len(probed) / overstated,
        trace,
        cov.sample(fixed_design.standard_normal((SAMPLES, cov.sources)))[:, 1:],
    )
    mean = smoothed(design, fit, centred=problem.free_intercept)
    moved, growth = data.unseen * (mean - fit.estimate), (data.unseen**2 + data.noise) / overstated
    mean, between = fit.estimate + moved, None
    if data.groups is not None:
        near, share = data.feasible(), data.unseen**2 + data.group_noise
        root = np.sqrt(near.noise / overstated)
        groups = effects_of_groups(
            surrogate, near, fit.estimate[None], lambda rows: root * cov.whiten(rows)[:, None]
        )
        mean, between = mean + groups.shift[0], np.sqrt(share) * groups.factor
        growth += share * groups.alike * root**2
    np.multiply(cov.factor, np.sqrt(growth), out=cov.factor)
    diagonal = _independent_errors(problem, moved[1:])
    # On columns far from zero, or in unlike units, independent errors would swamp every score.
    diagonal *= min(1, growth * of_rows.mean() / (row_squares(design[probed], diagonal).mean() + 1e-300))
    cov = Covariance(cov.factor, np.r_[0, diagonal], cov.basis)
    return mean[None], cov if between is None else cov.widened(between), record


def _independent_errors(problem: FitProblem, moved: np.ndarray) -> np.ndarray:
    """The variances (m,) of the shrinkage's own move: for a rare column by its size, for the others alike."""
    design, squares = problem.surrogate.design, problem.unit**2
    is_set = sum((design[block] != 0).sum(axis=0) for block in row_blocks(design)) / problem.n
    return (1 - is_set) * moved**2 + is_set * np.mean(moved**2 * squares) / squares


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
