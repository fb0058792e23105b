"""Many fits of one linear model at once, each with its own weights, responses and penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bayes_alpha.inference.problem import Problem, cholesky

GAP = 1e-9  # a fit ends when its summed objective is estimated to be this close to the least
LASSO_GAP = 1e-4
MEMORY, QUASI_NEWTON_STEPS, NEWTON_STEPS, PROXIMAL_STEPS = 10, 60, 40, 200


@dataclass(frozen=True, eq=False)
class Batch:
    """B objectives over one problem's rows: weights (B, n), response (C, n) or (B, C, n), ridge and lasso (B, D)."""

    problem: Problem
    weights: np.ndarray
    response: np.ndarray
    ridge: np.ndarray
    lasso: np.ndarray

    def take(self, at: Any) -> "Batch":
        response = self.response if self.response.ndim == 2 else self.response[at]
        return Batch(self.problem, self.weights[at], response, self.ridge[at], self.lasso[at])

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


def own_objective(problem: Problem, ratio: float = 1.0) -> Batch:
    """The surrogate's objective, with its loss counted `ratio` times."""
    return Batch(
        problem,
        ratio * problem.weights[None],
        problem.surrogate.response,
        problem.ridge[None],
        problem.lasso[None],
    )


def resampled_batch(
    problem: Problem, copies: np.ndarray, response: np.ndarray, weights: Any, ratio: float
) -> Batch:
    """The objectives of fits to `copies` (B, n) of the rows, each observation with its weight."""
    surrogate, count = problem.surrogate, len(copies)
    shares = np.ones((count, problem.width))
    if (scaled := surrogate.encoding.standardised) is not None and scaled.any():
        # A defender's scaler divides by its own standard deviations, which rescales the penalty on our columns.
        slopes, chances = problem.rows[:, problem.lead :], copies / copies.sum(axis=1, keepdims=True)
        variances = chances @ problem.squared_slopes - (chances @ slopes) ** 2
        shares[:, problem.lead :] = np.where(scaled & (variances > 1e-12), variances * problem.unit**2, 1.0)
    shares, growth = np.tile(shares, problem.outputs), ratio if surrogate.penalty.per_row else 1.0
    return Batch(
        problem,
        copies * weights,
        response,
        growth * problem.ridge * shares,
        growth * problem.lasso * np.sqrt(shares),
    )


def newton(batch: Batch, start: np.ndarray, gap: float = GAP) -> tuple[np.ndarray, np.ndarray]:
    """Minimise a batch of one smooth objective. Returns the coefficients (D,), and the step that would come next."""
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


class Refitter:
    """Fits batches whose objectives resemble `typical`, in coordinates whitened by its Hessian at `centre`."""

    def __init__(self, typical: Batch, centre: np.ndarray) -> None:
        self.hessian = typical.hessian(centre)
        # A column that no row uses, or one that repeats others, would otherwise be stretched without limit.
        self.hessian += 1e-9 * np.diag(self.hessian).mean() * np.eye(len(centre))
        self.basis = linalg.solve_triangular(cholesky(self.hessian), np.eye(len(centre)), lower=True)
        self.scale = 1.0
        if typical.problem.loss.is_regression:  # its objective is in the response's units
            self.scale = float(typical.evaluate(centre[None])[0][0] / typical.problem.n) + 1e-300

    def fit(self, batch: Batch, start: np.ndarray) -> np.ndarray:
        """The minimisers (B, D), from `start` (D,) or (B, D)."""
        start = np.array(np.broadcast_to(start, batch.ridge.shape))
        if batch.lasso.any():
            return self._proximal(batch, start)
        fitted, slow = self._quasi_newton(batch, start)
        for i in slow:
            fitted[i] = newton(batch.take([i]), fitted[i], GAP * self.scale)[0]
        return fitted

    def _quasi_newton(self, batch: Batch, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """L-BFGS on all at once. A step that fails is shortened in the next round, so no fit waits for another."""
        fitted, open_ = point.copy(), np.arange(len(point))
        value, gradient = batch.evaluate(point)
        gradient = gradient @ self.basis.T
        history: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        length = np.ones(len(point))
        for _ in range(QUASI_NEWTON_STEPS):
            direction = _two_loop(gradient, history)
            decrease = -np.vecdot(gradient, direction)
            if not (
                going := np.maximum(decrease, np.vecdot(gradient, gradient)) > 2 * GAP * self.scale
            ).all():
                open_, point, value, gradient, direction, decrease, length = (
                    each[going] for each in (open_, point, value, gradient, direction, decrease, length)
                )
                batch, history = (
                    batch.take(going),
                    [(s[going], y[going], rho[going]) for s, y, rho in history],
                )
                if not len(open_):
                    break
            step = length[:, None] * direction
            trial = point + step @ self.basis
            trial_value, trial_gradient = batch.evaluate(trial)
            change = trial_gradient @ self.basis.T - gradient
            curvature = np.vecdot(step, change)
            good = trial_value <= value - 1e-4 * length * decrease + 1e-15 * np.abs(value)
            # A step that overshot still measures the curvature along it.
            history = [
                *history[1 - MEMORY :],
                (step, change, np.divide(1, curvature, out=np.zeros(len(step)), where=curvature > 0)),
            ]
            point[good], value[good] = trial[good], trial_value[good]
            gradient[good] += change[good]
            length = np.where(good, 1.0, 0.5 * length)
            fitted[open_] = point
        return fitted, open_

    def _proximal(self, batch: Batch, point: np.ndarray) -> np.ndarray:
        """Proximal Newton steps with the shared Hessian, stiffened for each fit until its objective falls."""
        fitted, open_, stiffness = point.copy(), np.arange(len(point)), np.ones(len(point))
        value, gradient = batch.evaluate(point)
        value += np.vecdot(batch.lasso, np.abs(point))
        for _ in range(PROXIMAL_STEPS):
            trial, slope, cuts = (
                point.T.copy(),
                (gradient / stiffness[:, None]).T.copy(),
                batch.lasso.T / stiffness,
            )
            for j in np.tile(np.arange(len(trial)), 3):  # coordinate descent on the quadratic model
                free = trial[j] - slope[j] / self.hessian[j, j]
                new = np.sign(free) * np.maximum(np.abs(free) - cuts[j] / self.hessian[j, j], 0)
                slope += np.outer(self.hessian[j], new - trial[j])
                trial[j] = new
            trial_value, trial_gradient = batch.evaluate(trial.T)
            gain = value - trial_value - np.vecdot(batch.lasso, np.abs(trial.T))
            good = gain >= 0
            point[good], gradient[good], value[good] = (
                trial.T[good],
                trial_gradient[good],
                (value - gain)[good],
            )
            stiffness *= np.where(good, 0.9, 2.0)
            fitted[open_] = point
            if not (going := np.abs(gain) > LASSO_GAP * self.scale).any():
                break
            open_, point, value, gradient, stiffness = (
                each[going] for each in (open_, point, value, gradient, stiffness)
            )
            batch = batch.take(going)
        return fitted


def _two_loop(gradient: np.ndarray, history: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    direction, shares = -gradient, []
    for step, change, rho in reversed(history):
        shares.append(rho * np.vecdot(step, direction))
        direction -= shares[-1][:, None] * change
    for (step, change, rho), share in zip(history, reversed(shares), strict=True):
        direction += (share - rho * np.vecdot(change, direction))[:, None] * step
    return direction
