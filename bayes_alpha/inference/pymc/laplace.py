"""The sampler's default prior, and what the sampler would give under it if everything were normal.

Both take the model as right, with every observation of the same `weight`.
"""

from functools import partial

import numpy as np
from scipy import linalg

from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.dense import noisy_fit, slopes_of
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.shrinkage import shrunk
from bayes_alpha.inference.asymptotic.stabilised import intercept_ridge
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import cholesky
from bayes_alpha.inference.normal import Normal


def adapted_precision(sandwich: Sandwich, weight: float) -> np.ndarray:
    """That of the closed form's prior, (D,), in working coordinates."""
    problem = sandwich.problem
    noise = slopes_of(problem, sandwich.plug_in() * np.sqrt(weight))
    slopes = shrunk(noisy_fit(sandwich, 1.0)._replace(noise=noise)).precision[1 : 1 + len(problem.unit)]
    return np.tile(np.r_[[0.0] * problem.lead, slopes / problem.unit**2], problem.outputs)


def laplace_defender(sandwich: Sandwich, precision: np.ndarray, weight: float, data: DefenderData) -> Normal:
    """The defender's fit (H + P/ratio)⁻¹(Hβ + ε), for β ~ N(Q⁻¹Aβ̂, sQ⁻¹) and Q = H + s·precision.

    For the rows that it shares with us, Aβ̂ stands in place of Hβ.
    """
    problem, variance, curvature = sandwich.problem, sandwich.dispersion * weight, sandwich.curvature
    lower = cholesky(curvature + np.diag(variance * precision + intercept_ridge(problem)))
    ours, unseen, at_size = (
        sandwich.hessian @ problem.estimate,
        data.unseen,
        partial(sandwich.at_size, data.ratio),
    )
    pull = (1 - unseen) * ours + unseen * curvature @ linalg.cho_solve((lower, True), ours)
    unknown = unseen * linalg.solve_triangular(lower, curvature, lower=True).T
    noise = np.sqrt(variance) * np.c_[unknown, square_root(curvature * data.noise)]
    mean = deciding(problem.surrogate, problem.to_model(at_size(pull)))
    return Normal.of(mean, slopes_of(problem, at_size(noise)))
