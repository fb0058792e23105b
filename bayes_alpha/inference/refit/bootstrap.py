"""A belief from refits on resamples, corrected so that it describes a defender with data of its own.

Resamples scatter round the surrogate, errors included, and by one fit's noise where two fits differ.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import generator, require_count
from bayes_alpha.beliefs import Belief
from bayes_alpha.inference.asymptotic.checks import dense_soundness
from bayes_alpha.inference.asymptotic.closed_form import closed_form
from bayes_alpha.inference.asymptotic.dense import slopes_of
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.normal import Normal, shortfall
from bayes_alpha.inference.refit.linear import linear_refits
from bayes_alpha.inference.refit.nonlinear import nonlinear_refits
from bayes_alpha.inference.refit.refits import Template, batch_refits, batchable, separate_refits
from bayes_alpha.inference.refit.resampler import Resampler

LINEAR_DRAWS = 500
LARGEST_RESAMPLE = 20  # times the table; a larger defender is refitted at this size


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    hyperprior: Any = None,
    n_defender: float | None = None,
    overlap: float = 0.0,
    groups: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    draws: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
) -> Belief:
    """The defender is any scikit-learn estimator or pipeline, fitted on other data.

    Parameters
    ----------
    estimator : scikit-learn estimator
        Fitted or not; it is copied.
    X, y : table, labels
        `y` may be None for a detector of anomalies.
    hyperprior : mapping from parameter name to a SciPy distribution or a list, optional
        Unknown hyperparameters, as in `RandomizedSearchCV`.
    n_defender : float, optional
        The size of the defender's training set; that of X by default.
    overlap, groups
        As for `gaussian`.
    threshold : float, optional
        The defender's cut-off: a probability for a classifier, a value for a regressor.
    sample_weight : array, optional
        How much each row matters, for the estimator's `fit`.
    draws : int, optional
        The number of refits. By default it suits the model: 500 if it is linear, and 12 for most others.
    n_jobs : int, optional
        For joblib. Logistic and ridge regression are refitted as one batch instead.
    random_state : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    Belief
        Linear draws if the refits are linear; else their trees, curves or layers, or black boxes.
    """
    require_count(linear_draws := LINEAR_DRAWS if draws is None else draws, "draws", 2)
    rng, source = generator(random_state), Resampler.of(estimator, X, y, threshold, sample_weight)
    data = DefenderData.of(np.ones(source.size), n_defender, overlap, groups)
    size, model = round(min(data.ratio, LARGEST_RESAMPLE) * source.size), source.template(rng)
    data = replace(data, ratio=max(size / source.size, data.overlap))
    if not hyperprior and (problem := batchable(source, model, size)) is not None:
        with problem.threads():
            return _batched(source, problem, linear_draws, data, rng)

    template = Template.of(source, model)
    refit = partial(separate_refits, source, template, n_jobs=n_jobs, progressbar=progressbar)
    may_be_linear = hyperprior or template.coefficients is not None
    if may_be_linear and (
        belief := linear_refits(source, template, refit, hyperprior, linear_draws, data, rng)
    ):
        return belief

    options: dict[str, Any] = {"n_jobs": n_jobs, "progressbar": progressbar}
    return nonlinear_refits(source, template, model, hyperprior, draws, data, rng, **options)


def _batched(
    source: Resampler, problem: FitProblem, draws: int, data: DefenderData, rng: np.random.Generator
) -> Belief:
    """The refits' own scatter, and what the closed form has beyond it."""
    sandwich = Sandwich(stabilised_fit(problem))
    surrogate, size = problem.surrogate, round(data.ratio * source.size)
    record = dense_soundness(f"Bootstrap of {draws} linear refits in one batch", sandwich, data.ratio)
    closed = closed_form(problem, sandwich, data, record)
    sets = source.resamples(replace(data, groups=None), np.arange(source.size), draws, rng)
    scatter = batch_refits(source, problem, sets, draws, size)
    if not problem.surrogate.cut and not problem.loss.is_regression:
        # Nearly separated refits are far larger than the rest, which changes no decision but would swamp
        # them.
        fitted, lengths = sandwich.problem.estimate, np.sqrt(np.vecdot(scatter @ sandwich.curvature, scatter))
        scatter *= (np.sqrt(fitted @ sandwich.curvature @ fitted) / lengths)[:, None]
    own = slopes_of(problem, (scatter - scatter.mean(axis=0)).T)
    # Resamples show neither our own error, nor groups, nor the rows that the sample lacks.
    rest = shortfall(closed.fixed, Normal.of(0 * closed.fixed.mean, own / np.sqrt(draws)))
    scores = rest.draws(draws, rng) + own.T.reshape(draws, *rest.mean.shape)
    return closed.sampled(surrogate, scores[None], rng, record=record)
