"""A fit's first-order noise, in the form that `shrinkage` takes."""

from functools import partial

import numpy as np

from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.halved import effects_of_groups
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.shrinkage import NoisyFit, row_emphasis, shrunk
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.group_effects import noise_of_scores
from bayes_alpha.inference.normal import Normal, defender_fit
from bayes_alpha.models.surrogate import NO_PENALTY


def noisy_fit(sandwich: Sandwich, ratio: float) -> NoisyFit:
    """Our fit on the model's own columns, as the penalty would leave it beside `ratio` times as many rows."""
    problem, surrogate = sandwich.problem, sandwich.problem.surrogate
    estimate = deciding(surrogate, problem.to_model(sandwich.estimate_at(ratio)))
    noise = slopes_of(problem, sandwich.at_size(ratio, square_root(sandwich.noise.copy())))
    weights = row_emphasis(surrogate.loss.class_scores(sandwich.eta) - surrogate.cut) * problem.weights
    # Without a penalty the columns' units mean nothing, and standard deviations stand in.
    penalty = surrogate.penalty
    has_units = penalty.lasso or (
        penalty.ridge >= NO_PENALTY and problem.size - sandwich.effective_dof > 1e-3
    )
    step = np.r_[0, np.ones(len(problem.unit)) if has_units else problem.unit**2]
    return NoisyFit(estimate, noise, problem.moments(weights).__matmul__, step)


def between_groups(sandwich: Sandwich, data: DefenderData) -> Normal | None:
    """What groups add to the mean and the variance of `noisy_fit`, if there are any."""
    if data.groups is None:
        return None
    data = data.feasible()
    fit = noisy_fit(sandwich, data.ratio)
    noise = fit.noise * np.sqrt(data.noise)
    found = effects_of_groups(sandwich.problem.surrogate, data, fit.estimate, partial(noise_of_scores, noise))
    return found.normal(noise)


def defender(fit: NoisyFit, data: DefenderData, groups: Normal | None) -> Normal:
    """What we do not know of the mean of the defender's fit, and its own noise."""

    def known(noisy: Normal) -> Normal:
        return Normal(*shrunk(NoisyFit(*noisy, fit.rows, fit.step))[:2])

    return defender_fit(Normal(fit.estimate, fit.noise), known, data, groups)


def slopes_of(problem: FitProblem, factor: np.ndarray) -> np.ndarray:
    """A factor (D, r) in working coordinates as one for the class scores on the model's own columns."""
    return problem.surrogate.loss.class_scores(problem.to_model(factor.T)).reshape(factor.shape[1], -1).T
