"""Choose the cheapest sound route to a problem's solution."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from bayes_alpha._util.threads import threads_for
from bayes_alpha.training.interior_point import interior_point
from bayes_alpha.training.norms import lp_norm
from bayes_alpha.training.problem import Solution, TrainingProblem

_FIRST_WORKING_SET = 50
#: From these q on, ‖b‖_q is nearly a maximum: Newton's model of it is poor, and then useless.
_SHARP, _TOO_SHARP = 64, 1e6


def solve(problem: TrainingProblem, tol: float, max_iter: int, start: Solution | None = None) -> Solution:
    """Minimise to the relative gap `tol`, from the solution `start` of a nearby problem if there is one."""
    # The margin, far inside any tol, keeps the zero radius itself zero after a change of units.
    if problem.radius >= problem.zero_radius() * (1 - 1e-14):
        return Solution(np.zeros(problem.X.shape[1]), problem.loss.null_model(problem.intercept)[0])
    with threads_for(problem.X.size * min(problem.X.shape)):
        solution = _minimise(problem, tol, max_iter, start)
        if start is not None and solution.gap > tol and not solution.separable:
            solution = _minimise(problem, tol, max_iter, None)
        return _widen_margin(problem, solution, tol, max_iter) if solution.separable else solution


def _minimise(problem: TrainingProblem, tol: float, max_iter: int, start: Solution | None) -> Solution:
    n, m = problem.X.shape
    if problem.q == 2 and problem.loss.kinked and m >= n:
        solution = _interpolator(problem)
        if solution.gap <= tol:
            return solution
    if _SHARP < problem.q < np.inf:
        return _near_l1(problem, tol, max_iter, start)
    if problem.q == 1 and m > 2 * max(n, _FIRST_WORKING_SET):
        return _on_working_sets(problem, tol, max_iter, start)
    return interior_point(problem, tol, max_iter, start)


def _near_l1(problem: TrainingProblem, tol: float, max_iter: int, start: Solution | None) -> Solution:
    """For p just above 1, fall back on the solution for p = 1, whose certificate holds for every p."""
    direct = interior_point(problem, tol, max_iter, start) if problem.q < _TOO_SHARP else None
    if direct is not None and (direct.separable or direct.gap <= tol):
        return direct
    limit = interior_point(replace(problem, p=1), tol / 2, max_iter)
    limit = limit._replace(gap=problem.gap(limit.coef, limit.offset, limit.certificate))
    return direct if direct is not None and direct.gap < limit.gap else limit


def _interpolator(problem: TrainingProblem) -> Solution:
    """The minimum ℓ2-norm interpolator X'(XX')⁻¹y, which is optimal at every small enough radius."""
    X, loss = problem.X, problem.loss
    # Centred rows are dependent. Adding 11' restores the rank, and leaves a centred target's solution alone.
    _, theta, failed = lapack.dposv(X @ X.T + problem.intercept, loss.y)
    coef = theta @ X
    if failed:
        return Solution(coef, 0.0, gap=np.inf)
    certificate = loss.certify(theta, problem.dual, None)
    return Solution(coef, 0.0, problem.gap(coef, 0.0, certificate), certificate=certificate)


def _on_working_sets(problem: TrainingProblem, tol: float, max_iter: int, start: Solution | None) -> Solution:
    """Solve a wide ℓ∞ problem on a few columns, adding those that violate the certificate.

    Once none does, the small problem's certificate holds for the whole.
    """
    n, m = problem.X.shape
    theta = problem.loss.null_model(problem.intercept)[1]
    chosen, iterations = np.zeros(m, dtype=bool), 0
    if start is not None and start.certificate is not None:
        chosen, theta = start.coef != 0, start.certificate.theta
    chosen[np.where(chosen, 0, -np.abs(theta @ problem.X)).argsort()[:_FIRST_WORKING_SET]] = True
    while (size := np.count_nonzero(chosen)) <= n:
        part = interior_point(replace(problem, X=problem.X[:, chosen]), tol, max_iter)
        iterations += part.iterations
        coef = np.zeros(m)
        coef[chosen] = part.coef
        solution = part._replace(coef=coef, iterations=iterations)
        if part.separable:
            return solution
        if part.certificate is None:
            break
        excess = np.where(chosen, 0, np.abs(part.certificate.theta @ problem.X) - part.certificate.budget)
        violators = np.count_nonzero(excess > 0)
        if not violators:
            return solution
        if violators > 2 * n:
            break
        chosen[(-excess).argsort()[: min(violators, size)]] = True
    solution = interior_point(problem, tol, max_iter, start)
    return solution._replace(iterations=iterations + solution.iterations)


def _widen_margin(problem: TrainingProblem, first: Solution, tol: float, max_iter: int) -> Solution:
    """Replace the first separating iterate by a model with nearly the widest margin.

    A small toll on ‖b‖_q makes a minimiser exist. `first`, scaled up, has a loss and a toll of at most w/4
    each, w being the least weight. So the minimiser's loss is below w·log 2, and it separates too.
    """
    weight = problem.loss.weight
    margin = -problem.attacked_error(first.coef, first.offset).max() / lp_norm(first.coef, problem.q)
    toll = weight.min() / 4 * margin / np.log(4 * weight.sum() / weight.min())
    wider = _minimise(replace(problem, toll=toll), tol, max_iter, None)
    if not problem.attacked_error(wider.coef, wider.offset).max() < 0:
        return first
    return first._replace(
        coef=wider.coef, offset=wider.offset, iterations=first.iterations + wider.iterations
    )
