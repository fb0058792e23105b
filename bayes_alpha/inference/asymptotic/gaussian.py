"""The closed form: a Gaussian belief from one fit."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from bayes_alpha._util.arguments import generator
from bayes_alpha.beliefs import Belief, GaussianBelief
from bayes_alpha.beliefs.covariance import Covariance, square_root
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.weights import BATCHES
from bayes_alpha.inference.assemble import deciding, over_raw_table, sampled
from bayes_alpha.inference.asymptotic.checks import (
    dense_soundness,
    require_fitted_here,
    require_identified,
)
from bayes_alpha.inference.asymptotic.large import large_gaussian
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.shrinkage import defender_moments
from bayes_alpha.inference.asymptotic.stabilised import solver_noise, stabilised_fit
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.reading import read_surrogate
from bayes_alpha.models.surrogate import NO_PENALTY

# Parameters. The dense route's decompositions take about a second at the first, and several at the second.
MOST_DENSE, MOST_MULTINOMIAL = 1024, 2048
DENSE_ROWS_PER_PARAMETER = 5  # with fewer, a penalised fit's dense matrices are mostly noise
POINTS_PER_SCRAMBLE = 128  # with 32 scrambles, an error below 0.005 at α = 0.9
REMEDY = "refit with a ridge penalty, or use ba.posterior."


def gaussian(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_defender: float | None = None,
    plug_in: bool = False,
    threshold: float | None = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Belief:
    """The defender is `model`'s specification fitted on other data, in asymptotic closed form.

    Parameters
    ----------
    model : fitted scikit-learn or statsmodels model
        Logistic, probit, complementary log-log, multinomial or linear regression, unpenalised or ridge, alone
        or at the end of a pipeline.
    X, y : table, labels
        The data that it was fitted on.
    n_defender : float, optional
        The size of the defender's training set; that of X by default. With `np.inf` it knows the population.
    plug_in : bool
        Use the paper's N(β̂, V̂ar β̂), which takes no account of `n_defender` and delivers less than α.
    threshold : float, optional
        The defender's cut-off: a probability for a classifier, a value for a regressor (class 1 is above it).
    sample_weight : array, optional
        As given to the model's `fit`. Whole numbers count as repeated rows.
    random_state : int, Generator or RandomState
        With more than two classes there is no closed form, and this seeds the quasi-Monte Carlo points.

    Returns
    -------
    Belief
    """
    surrogate = read_surrogate(model, X, y, threshold=threshold, sample_weight=sample_weight)
    if surrogate.penalty.lasso:
        raise UnsupportedModel(
            "A lasso or elastic-net fit sets coefficients to exactly zero, and is not Gaussian. "
            "Use ba.posterior(model, X, y) or ba.bootstrap(model, X, y)."
        )
    problem, ratio, rng = FitProblem(surrogate), surrogate.ratio(n_defender), generator(random_state)
    ratio = 1.0 if plug_in else ratio  # the paper takes no account of the defender's size
    method = "Closed form, the paper's plug-in" if plug_in else "Closed form, calibrated"
    if problem.outputs > 1 and problem.size > MOST_MULTINOMIAL:
        raise ValueError(
            f"This multinomial model has {problem.size:,} parameters, "
            f"and the limit is {MOST_MULTINOMIAL:,}. Use ba.bootstrap."
        )
    with problem.threads():
        if problem.outputs == 1 and not fits_dense(problem):
            mean, cov, record = large_gaussian(problem, ratio, f"{method}, for a large fit", plug_in=plug_in)
        else:
            route = "by dense matrices" + " and quasi-Monte Carlo points" * (problem.outputs > 1)
            mean, factor, record = _dense_gaussian(problem, ratio, f"{method}, {route}", plug_in=plug_in)
            cov = Covariance(np.ascontiguousarray(factor[:, 0].T))
    if problem.outputs > 1:
        return sampled(surrogate, mean + np.tensordot(_sobol(len(factor), rng), factor, 1), record=record)
    inner = GaussianBelief(deciding(surrogate, mean)[0], cov, classes=surrogate.classes)
    return over_raw_table(surrogate, inner, record=record)


def fits_dense(problem: FitProblem) -> bool:
    """Whether matrices over all pairs of parameters are cheap, and the rows are enough to fill them."""
    enough = problem.surrogate.size >= DENSE_ROWS_PER_PARAMETER * problem.width
    return problem.size <= MOST_DENSE and (enough or problem.surrogate.penalty.ridge < NO_PENALTY)


def _dense_gaussian(
    problem: FitProblem, ratio: float, method: str, *, plug_in: bool
) -> tuple[np.ndarray, np.ndarray, Diagnostics]:
    """The mean (C, 1+m) and the columns of a factor, (rank, C, 1+m), on the model's own columns."""
    surrogate, sandwich = problem.surrogate, Sandwich(problem)
    require_identified(problem, REMEDY)
    require_fitted_here(sandwich)
    record = dense_soundness(method, sandwich, ratio)
    if plug_in and surrogate.own_covariance is not None:
        factor = square_root(surrogate.own_covariance.copy()).T
        return surrogate.coefficients, factor.reshape(-1, *surrogate.coefficients.shape), record
    if plug_in:
        return surrogate.coefficients, problem.to_model(sandwich.plug_in().T), record
    sandwich = Sandwich(stabilised_fit(problem)) if surrogate.noisy else sandwich
    expected = defender_moments(sandwich, sandwich.noise, ratio)
    covariance = expected.covariance + np.diag(solver_noise(problem, sandwich))
    return problem.to_model(expected.mean), problem.to_model(square_root(covariance).T), record


def _sobol(dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Normal points (1, draws, dimensions), scrambled anew in each batch so that batch means apply."""
    # Each scramble is a random digital shift of one scrambled net, which is far cheaper than another.
    net = (qmc.Sobol(dimensions, rng=rng, bits=30).random(POINTS_PER_SCRAMBLE) * 2**30).astype(np.int64)
    shifted = net ^ rng.integers(2**30, size=(BATCHES, 1, dimensions))
    return ndtri((shifted + 0.5) / 2**30).reshape(1, -1, dimensions)
