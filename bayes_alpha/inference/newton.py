"""Objectives over a fit's rows, and Newton's method for one of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bayes_alpha.inference.fit_problem import FitProblem, cholesky

GAP = 1e-9  # a fit ends when its summed objective is estimated to be this close to the least
NEWTON_STEPS = 40  # a separated fit gains a factor e a step, and has long underflowed its gap by then


@dataclass(frozen=True, eq=False)
class Objectives:
    """B objectives over the same rows: weights (B, n), response ([B,] C, n), ridge and lasso (B, D)."""

    problem: FitProblem
    weights: np.ndarray
    response: np.ndarray
    ridge: np.ndarray
    lasso: np.ndarray

    def take(self, at: Any) -> "Objectives":
        response = self.response if self.response.ndim == 2 else self.response[at]
        return Objectives(self.problem, self.weights[at], response, self.ridge[at], self.lasso[at])

    def alone(self, i: int) -> "Objectives":
        """One of the objectives, over the rows that it uses."""
        one, used = self.take([i]), np.flatnonzero(self.weights[i])
        return Objectives(
            self.problem.restricted(used), one.weights[:, used], one.response[..., used], one.ridge, one.lasso
        )

    def evaluate(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The smooth part of each objective (B,) and its gradient (B, D)."""
        problem, count = self.problem, len(coefficients)
        pull = self.ridge * coefficients
        value, gradient = 0.5 * np.vecdot(pull, coefficients), pull
        for block, rows in problem.row_blocks():
            eta = (coefficients.reshape(-1, problem.width) @ rows.T).reshape(count, problem.outputs, -1)
            losses, slopes = problem.loss.evaluate(eta, self.response[..., block])
            slopes *= self.weights[:, None, block]
            value += np.vecdot(losses, self.weights[:, block])
            gradient += (slopes.reshape(-1, len(rows)) @ rows).reshape(count, -1)
        return value, gradient

    def hessian(self, coefficients: np.ndarray) -> np.ndarray:
        """The expected Hessian (D, D) of the mean objective."""
        problem = self.problem
        information = problem.loss.information(problem.scores(coefficients))
        return problem.gram(information * self.weights.mean(axis=0)) + np.diag(self.ridge.mean(axis=0))


def own_objective(problem: FitProblem, ratio: float = 1.0) -> Objectives:
    """The surrogate's objective, with its loss counted `ratio` times."""
    return Objectives(
        problem,
        ratio * problem.weights[None],
        problem.surrogate.response,
        problem.ridge[None],
        problem.lasso[None],
    )


def newton(batch: Objectives, start: np.ndarray, gap: float = GAP) -> tuple[np.ndarray, np.ndarray]:
    """Minimise one smooth objective. Returns the coefficients (D,) and the step that would come next."""
    coefficients, (value, gradient) = start, batch.evaluate(start[None])
    for _ in range(NEWTON_STEPS):
        step = -linalg.cho_solve(
            (cholesky(batch.hessian(coefficients)), True), gradient[0], check_finite=False
        )
        if (decrease := -gradient[0] @ step) < 2 * gap:
            break
        for length in 0.5 ** np.arange(40):
            trial, trial_gradient = batch.evaluate(coefficients[None] + length * step)
            if trial <= value - 1e-4 * length * decrease + 1e-15 * abs(value):
                break
        else:
            break
        coefficients, value, gradient = coefficients + length * step, trial, trial_gradient
    return coefficients, step
