"""A Gaussian that fits a posterior, in whose coordinates NUTS takes long steps."""

import numpy as np
from scipy import linalg

from bayes_alpha.inference.fit_problem import FitProblem, cholesky

ROUNDS, PAIRS = 8, 16  # the whitening need only be rough, and this costs a few hundred gradients


def gaussian_fit(problem: FitProblem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A centre (D,) and a basis (D, D) for exp(−objective), from its mode, `problem.estimate`.

    The curvature at the mode misses the walls that outlying rows put up a standard deviation away. So the
    gradient and the curvature are averaged over the Gaussian itself, in damped rounds of variational Newton.
    """
    loss, centre, ridge = problem.loss, problem.estimate, np.diag(problem.ridge)
    information = loss.information(problem.scores(centre))
    for done in range(ROUNDS + 1):
        factor = cholesky(problem.gram(information * problem.weights) + ridge)
        basis = linalg.solve_triangular(factor, np.eye(problem.size), lower=True).T
        if done == ROUNDS or loss.is_regression:
            break
        offsets = rng.standard_normal((PAIRS, problem.size)) @ basis.T
        residuals, average = 0.0, 0.0
        for offset in np.vstack([offsets, -offsets]):
            eta = problem.scores(centre + offset)
            residuals += loss.gradient(eta, problem.surrogate.response) / (2 * PAIRS)
            average += loss.information(eta) / (2 * PAIRS)
        step = basis.T @ (problem.total(residuals * problem.weights) + problem.ridge * centre)
        centre = centre - basis @ (0.5 * step / max(1, np.abs(step).max() / 2))
        information = 0.6 * information + 0.4 * average
    return centre, basis
