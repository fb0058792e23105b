"""An exact, smooth fit near the model's own, for models whose coefficients are not that."""

import numpy as np

from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.newton import newton, own_objective

# Two and a half logits a standard deviation: weak enough to leave a fit alone, and enough to keep it finite.
WEAK_PRECISION = 2.5**-2


def stabilised_fit(problem: FitProblem) -> FitProblem:
    """A smooth fit that always exists: with the model's own ridge, or else with a weak one."""
    penalty, ridge = problem.surrogate.penalty, problem.ridge
    if penalty.lasso or penalty.ridge < 1e-2 or problem.surrogate.noisy:
        ridge = ridge + WEAK_PRECISION * problem.is_slope * problem.surrogate.weights.mean()
    # A lasso does not damp a coefficient that is in use, and holds about half of the others at zero.
    if penalty.lasso:
        information = np.einsum("ccn->cn", problem.loss.information(problem.scores(problem.estimate)))
        curvature = ((information * problem.weights) @ problem.rows**2).ravel()
        ridge = ridge + curvature * (problem.estimate == 0) * problem.is_slope + intercept_ridge(problem)
        return problem.refitted(problem.estimate, ridge=ridge, lasso=0 * ridge)
    return minimised(problem, ridge + intercept_ridge(problem))


def intercept_ridge(problem: FitProblem) -> np.ndarray:
    """A slight precision (D,) that fixes the sum of the intercepts, if every class has its own."""
    return 1e-2 * ~problem.is_slope * getattr(problem.loss, "redundant", False)


def minimised(problem: FitProblem, ridge: np.ndarray, **objective: np.ndarray) -> FitProblem:
    """The problem with this ridge (D,) for its only penalty, at its minimum."""
    smooth = problem.refitted(problem.estimate, ridge=ridge, lasso=0 * ridge, **objective)
    start = np.array([problem.estimate, 0 * problem.estimate])  # a separated fit's own may be huge
    batch = own_objective(smooth)
    values = [batch.evaluate(each[None])[0][0] for each in start]
    return smooth.refitted(newton(batch, start[np.argmin(values)], 1e-9 * min(min(values), 1))[0])


def solver_noise(problem: FitProblem, stabilised: FitProblem) -> np.ndarray:
    """The variance (D,) that a stochastic solver adds to a defender's fit, on the stabilised fit's scale.

    Gradient noise spreads a fit about equally in every direction of the model's own columns, and this model's
    distance from the minimum is one draw of it. Its scale, which decides nothing, is set aside first.
    """
    if not problem.surrogate.noisy:
        return np.zeros(problem.size)
    exact, moments = stabilised.estimate, problem.gram(problem.weights[None, None])
    scale = max(problem.estimate @ moments @ exact / (exact @ moments @ exact), 1e-3)
    units = np.r_[[1.0] * problem.lead, problem.unit]
    return np.mean(((problem.estimate / scale - exact) / units) ** 2) * units**2
