"""Minimum-norm interpolators, and the radius below which adversarial training returns them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from bayes_alpha.training.losses import SquaredLoss
from bayes_alpha.training.norms import Array, lp_norm
from bayes_alpha.training.problem import Solution, TrainingProblem
from bayes_alpha.training.solve import solve

_TOL = 1e-10
#: Relative sizes below this are taken for zero when reading a solution's structure.
_NEGLIGIBLE = 1e-6


class _RowSpace(NamedTuple):
    """The least-squares solutions, as basis·b = target: the SVD √w·X = left·diag(singular)·basis."""

    left: Array
    singular: Array
    basis: Array
    target: Array
    exact: bool

    @classmethod
    def of(cls, problem: TrainingProblem) -> "_RowSpace":
        root = np.sqrt(problem.loss.weight)
        left, singular, basis = np.linalg.svd(root[:, None] * problem.X, full_matrices=False)
        rank = np.count_nonzero(singular > singular[0] * max(problem.X.shape) * 4 * np.finfo(float).eps)
        left, singular, y = left[:, :rank], singular[:rank], root * problem.loss.y
        exact = lp_norm(y - left @ (y @ left), 2) <= _TOL * lp_norm(y, 2)
        return cls(left, singular, basis[:rank], y @ left / singular, exact)


def min_norm(problem: TrainingProblem) -> Solution:
    """The least-squares solution with the smallest ‖b‖_q, for a centred problem: the limit as δ → 0."""
    space = _RowSpace.of(problem)
    if problem.p == 2 or len(space.basis) == problem.X.shape[1] or not space.target.any():
        return Solution(space.target @ space.basis, 0.0)
    return _interpolate(space, problem.p)[0]


def _interpolate(space: _RowSpace, p: float) -> tuple[Solution, Array]:
    """The minimiser of ‖b‖_q with basis·b = target, and the multiplier α (rank,), with ‖basis'α‖_p = 1.

    By the theorem this is adversarial training at any radius below 1/(rank·‖α‖∞). With orthonormal rows,
    ‖α‖∞ ≤ ‖basis'α‖₂ ≤ m^max(0, 1/2 − 1/p), which gives such a radius in advance.
    """
    rank, m = space.basis.shape
    if p == 2:
        return Solution(space.target @ space.basis, 0.0), space.target / lp_norm(space.target, 2)
    radius = 0.5 / (rank * m ** max(0, 0.5 - 1 / p))
    x_scale, y_scale = m**-0.5, lp_norm(space.target, 2) * rank**-0.5
    loss = SquaredLoss(space.target / y_scale, np.ones(rank))
    solution = solve(TrainingProblem(space.basis / x_scale, loss, p, False, radius / x_scale), _TOL, 200)
    assert solution.certificate is not None, "the squared loss always has a certificate"
    theta = solution.certificate.theta
    coef = solution.coef * y_scale / x_scale
    return Solution(coef, 0.0, solution.gap, solution.iterations), theta / lp_norm(theta @ space.basis, p)


def interpolation_radius(problem: TrainingProblem) -> float:
    """δ̄ = 1 / (Σw·‖α/w‖∞), for the smallest α with X'α a subgradient of ‖b‖_q at the interpolator.

    It is 0 where no coefficients fit the targets exactly.
    """
    space, weight = _RowSpace.of(problem), problem.loss.weight
    if not space.exact or not space.target.any():
        return 0.0
    solution, multiplier = _interpolate(space, problem.p)
    share = space.left @ (multiplier / space.singular) / np.sqrt(weight)
    size = np.abs(solution.coef) / np.abs(solution.coef).max()

    # The subgradients v form a box, which for q = ∞ is also cut by Σ|v| = 1.
    low = high = multiplier @ space.basis
    if problem.q == 1:
        low, high = (np.where(size > _NEGLIGIBLE, low, side) for side in (-1.0, 1.0))
    elif problem.q == np.inf:
        side = np.sign(solution.coef) * (size > 1 - _NEGLIGIBLE)
        low, high = np.minimum(side, 0), np.maximum(side, 0)
    pinned, cut = low == high, problem.q == np.inf
    equations = space.basis[:, pinned]
    if cut:
        equations = np.column_stack([equations, space.target / lp_norm(space.target, 2)])
    unique = np.linalg.matrix_rank(equations) == len(weight) - problem.intercept
    largest = lp_norm(share, np.inf)
    if not unique:
        largest = min(largest, _least_share(problem, low, high, side if cut else None))
    return 1 / (len(weight) * largest)


def _least_share(problem: TrainingProblem, low: Array, high: Array, side: Array | None) -> float:
    """min ‖α/w‖∞ with low ≤ X'α ≤ high, side'X'α = 1 if given, and Σα = 0 if there is an intercept.

    The linear programme's variables are α/w scaled into [−1, 1]ⁿ, and that scale, which it maximises.
    """
    weight = problem.loss.weight
    rows = problem.X.T * weight
    if side is not None:
        rows, low, high = np.vstack([rows, side @ rows]), np.append(low, 1), np.append(high, 1)
    if problem.intercept:
        rows, low, high = np.vstack([rows, weight]), np.append(low, 0), np.append(high, 0)
    result = linprog(
        np.append(np.zeros(len(weight)), -1),
        A_ub=np.block([[rows, -high[:, None]], [-rows, low[:, None]]]),
        b_ub=np.zeros(2 * len(rows)),
        bounds=[(-1, 1)] * len(weight) + [(0, None)],
    )
    return 1 / result.x[-1] if result.success and result.x[-1] > 0 else np.inf
