"""The closed form: a Gaussian belief from one fit."""

from typing import Any

import numpy as np

from bayes_alpha._util.arguments import generator
from bayes_alpha.beliefs import Belief, GaussianBelief
from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.assemble import deciding, over_raw_table
from bayes_alpha.inference.asymptotic.checks import dense_soundness, require_fitted_here, require_identified
from bayes_alpha.inference.asymptotic.closed_form import closed_form, replay_of
from bayes_alpha.inference.asymptotic.dense import slopes_of
from bayes_alpha.inference.asymptotic.halved import Halved
from bayes_alpha.inference.asymptotic.large import large_gaussian
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.normal import Normal
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.reading import read_surrogate

MOST_MULTINOMIAL = 2048  # parameters, at which the decompositions take several seconds
REMEDY = "refit with a ridge penalty, or use ba.posterior."


def gaussian(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_defender: float | None = None,
    overlap: float = 0.0,
    groups: Any = None,
    plug_in: bool = False,
    threshold: float | None = None,
    sample_weight: Any = None,
    freq_weights: Any = None,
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
    overlap : float
        The share of your rows that the defender trains on too. Your rows and a fifth more are `overlap=1.0,
        n_defender=1.2 * len(X)`.
    groups : labels, optional
        Each row's period, site or cohort. The defender's other rows come from groups that you have not seen,
        as many as `n_defender` fills. It takes at least five.
    plug_in : bool
        Use the paper's N(β̂, V̂ar β̂), which takes no account of `n_defender` and delivers less than α.
    threshold : float, optional
        The defender's cut-off: a probability for a classifier, a value for a regressor (class 1 is above it).
    sample_weight : array, optional
        As given to the model's `fit`. It says how much each row matters, and each is still one observation.
    freq_weights : array, optional
        In place of `sample_weight`, if those weights are counts: how many observations each row stands for.
    random_state : int, Generator or RandomState
        With more than two classes there is no closed form, and this seeds the quasi-Monte Carlo points.

    Returns
    -------
    Belief
    """
    surrogate = read_surrogate(
        model, X, y, threshold=threshold, sample_weight=sample_weight, freq_weights=freq_weights
    )
    if surrogate.penalty.lasso:
        raise UnsupportedModel(
            "A lasso or elastic-net fit sets coefficients to exactly zero, and is not Gaussian. "
            "Use ba.posterior(model, X, y) or ba.bootstrap(model, X, y)."
        )
    problem, rng = FitProblem(surrogate), generator(random_state)
    data = DefenderData.of(surrogate.counts, n_defender, overlap, groups)
    if plug_in and not data.is_stranger:
        raise ValueError("The paper's formula has no place for overlap or groups. Leave plug_in out.")
    data = DefenderData() if plug_in else data  # nor does it take account of the defender's size
    method = "Closed form, the paper's plug-in" if plug_in else "Closed form, calibrated"
    if problem.outputs > 1 and problem.size > MOST_MULTINOMIAL:
        raise ValueError(
            f"This multinomial model has {problem.size:,} parameters, "
            f"and the limit is {MOST_MULTINOMIAL:,}. Use ba.bootstrap."
        )
    with problem.threads():
        if not (problem.is_dense or (problem.is_small and surrogate.learns_columns and not plug_in)):
            return _large(problem, data, f"{method}, for a large fit", plug_in=plug_in)
        route = "by dense matrices" + " and quasi-Monte Carlo points" * (problem.outputs > 1)
        return _dense(problem, data, f"{method}, {route}", rng, plug_in=plug_in)


def _large(problem: FitProblem, data: DefenderData, method: str, *, plug_in: bool) -> Belief:
    surrogate, (mean, cov, record) = (
        problem.surrogate,
        large_gaussian(problem, data, method, plug_in=plug_in),
    )
    inner = GaussianBelief(mean[0], cov, classes=surrogate.classes)
    if plug_in:
        return over_raw_table(surrogate, inner, record=record)
    return over_raw_table(
        surrogate,
        inner,
        record=record,
        replay=replay_of(Halved.of(surrogate, data), problem, None, is_sound=False),
    )


def _dense(
    problem: FitProblem, data: DefenderData, method: str, rng: np.random.Generator, *, plug_in: bool
) -> Belief:
    surrogate, sandwich = problem.surrogate, Sandwich(problem)
    require_identified(problem, REMEDY)
    require_fitted_here(sandwich)
    record = dense_soundness(method, sandwich, data.ratio)
    if plug_in:
        return over_raw_table(surrogate, _plug_in(sandwich).belief(surrogate.classes, rng), record=record)
    found = closed_form(
        problem, Sandwich(stabilised_fit(problem)) if surrogate.noisy else sandwich, data, record
    )
    inner = (found.relearnt or found.fixed).belief(surrogate.classes, rng)
    return over_raw_table(
        surrogate, inner, is_encoded=bool(found.relearnt), record=record, replay=found.replay
    )


def _plug_in(sandwich: Sandwich) -> Normal:
    surrogate = sandwich.problem.surrogate
    mean = deciding(surrogate, surrogate.coefficients)
    if surrogate.own_covariance is None:
        return Normal(mean, slopes_of(sandwich.problem, sandwich.plug_in()))
    factor = square_root(surrogate.own_covariance.copy()).T.reshape(-1, *surrogate.coefficients.shape)
    return Normal(mean, surrogate.loss.class_scores(factor).reshape(len(factor), -1).T)
