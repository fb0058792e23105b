"""A fit's first-order noise, in the form that `shrinkage` takes."""

import numpy as np

from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.shrinkage import NoisyFit, row_emphasis, shrunk
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.normal import Normal
from bayes_alpha.models.surrogate import NO_PENALTY


def noisy_fit(sandwich: Sandwich, ratio: float) -> NoisyFit:
    """Our fit on the model's own columns, as the penalty would leave it beside `ratio` times as many rows."""
    problem, surrogate = sandwich.problem, sandwich.problem.surrogate
    estimate = deciding(
        surrogate, problem.to_model(sandwich.at_size(ratio, sandwich.hessian @ problem.estimate))
    )
    noise = slopes_of(problem, sandwich.at_size(ratio, square_root(sandwich.noise.copy())))
    weights = row_emphasis(surrogate.loss.class_scores(sandwich.eta) - surrogate.cut) * problem.weights
    # Without a penalty the columns' units mean nothing, and standard deviations stand in.
    penalty = surrogate.penalty
    has_units = penalty.lasso or (
        penalty.ridge >= NO_PENALTY and problem.size - sandwich.effective_dof > 1e-3
    )
    step = np.r_[0, np.ones(len(problem.unit)) if has_units else problem.unit**2]
    return NoisyFit(estimate, noise, problem.moments(weights).__matmul__, step)


def defender(fit: NoisyFit, ratio: float) -> Normal:
    """The fit to `ratio` times as many other rows: what we do not know of its mean, and its own noise."""
    known = shrunk(fit)
    return Normal.of(known.mean, known.factor, fit.noise / np.sqrt(ratio))


def slopes_of(problem: FitProblem, factor: np.ndarray) -> np.ndarray:
    """A factor (D, r) in working coordinates as one for the class scores on the model's own columns."""
    return problem.surrogate.loss.class_scores(problem.to_model(factor.T)).reshape(factor.shape[1], -1).T
