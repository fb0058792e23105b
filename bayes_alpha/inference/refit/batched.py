"""Many fits of one linear model at once, each with its own weights, responses and penalty."""

from typing import Any

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import blocks
from bayes_alpha.inference.fit_problem import FitProblem, cholesky
from bayes_alpha.inference.newton import GAP, Objectives, newton
from bayes_alpha.models.losses import Logit, Loss, Multinomial

LASSO_GAP = (
    1e-4  # of the summed objective; proximal steps converge only linearly, and this is far inside the noise
)
LOOSEST_GAP = 1e-6  # the same for smooth fits, which single precision still resolves
MEMORY = 10  # pairs of L-BFGS, as in SciPy
QUASI_NEWTON_STEPS, PROXIMAL_STEPS = 60, 200  # at most; a fit that L-BFGS leaves open goes to Newton's method
SHARED_ROWS = 0.15  # fits that each use less of the table than this gain nothing from sharing products
LEAST_RIDGE = 1e-7  # keeps the fit of a separated resample finite, as a solver's tolerance would
BATCH_ELEMENTS, SMALLEST_BATCH = 2**18, 16  # scores that stay in cache, and fits that keep BLAS busy


def batches(problem: FitProblem, count: int) -> list[slice]:
    """Slices of `count` fits that are solved together."""
    return list(
        blocks(count, min(problem.n * problem.outputs, BATCH_ELEMENTS // SMALLEST_BATCH), BATCH_ELEMENTS)
    )


def suits_single(loss: Loss) -> bool:
    """Whether a loss has bounded residuals and light arithmetic, so that single precision serves it."""
    return isinstance(loss, Logit | Multinomial)


def resampled_batch(
    problem: FitProblem, copies: np.ndarray, response: np.ndarray, weights: Any, ratio: float
) -> Objectives:
    """The objectives of fits to `copies` (B, n) of the rows, each observation with its weight."""
    surrogate, count = problem.surrogate, len(copies)
    shares = np.ones((count, problem.width))
    if (scaled := surrogate.encoding.standardised) is not None and scaled.any():
        # A defender's scaler divides by its own standard deviations, which rescales the penalty.
        slopes, chances = problem.rows[:, problem.lead :], copies / copies.sum(axis=1, keepdims=True)
        variances = chances @ problem.squared_slopes - (chances @ slopes) ** 2
        shares[:, problem.lead :] = np.where(scaled & (variances > 1e-12), variances * problem.unit**2, 1.0)
    shares, growth = np.tile(shares, problem.outputs), ratio if surrogate.penalty.per_row else 1.0
    ridge = np.maximum(growth * problem.ridge * shares, 0 if problem.loss.is_regression else LEAST_RIDGE)
    return Objectives(
        problem,
        copies * weights,
        response,
        ridge,
        growth * problem.lasso * np.sqrt(shares),
    )


class Refitter:
    """Fits batches that resemble `typical`, in coordinates whitened by its Hessian at `centre`."""

    def __init__(self, typical: Objectives, centre: np.ndarray) -> None:
        self.hessian = typical.hessian(centre)
        # A column that no row uses, or one that repeats others, would otherwise be stretched without limit.
        self.hessian += 1e-9 * np.diag(self.hessian).mean() * np.eye(len(centre))
        self.basis = linalg.solve_triangular(cholesky(self.hessian), np.eye(len(centre)), lower=True)
        self.scale = 1.0
        if typical.problem.loss.is_regression:  # its objective is in the response's units
            self.scale = float(typical.evaluate(centre[None])[0][0] / typical.problem.n) + 1e-300
        # A mean gradient of `tolerance`, where scikit-learn stops, leaves a far larger gap than this.
        gap = float(np.clip(100 * (typical.problem.surrogate.tolerance or 1e-4) ** 2, GAP, LOOSEST_GAP))
        single = gap > 1e-7 and suits_single(typical.problem.loss)
        self.gap, self.rows = (
            gap * self.scale,
            typical.problem.rows.astype(np.float32 if single else float, copy=False),
        )

    def fit(self, batch: Objectives, start: np.ndarray) -> np.ndarray:
        """The minimisers (B, D), from `start` (D,) or (B, D)."""
        start = np.array(np.broadcast_to(start, batch.ridge.shape))
        if batch.lasso.any():
            return self._proximal(batch, start)
        shared = np.count_nonzero(batch.weights) > SHARED_ROWS * batch.weights.size
        fitted, slow = self._quasi_newton(batch, start) if shared else (start, np.arange(len(start)))
        for i in slow.tolist():
            fitted[i] = newton(batch.alone(i), fitted[i], self.gap)[0]
        return fitted

    def _quasi_newton(self, batch: Objectives, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """L-BFGS on all at once. Returns the coefficients, and the positions of the fits that are not done.

        A step that fails is shortened in the next round, so no fit waits for another. The objectives are
        convex, so the slope at a step's end tells whether it overshot; without values, single precision is
        enough.
        """
        problem, loss = batch.problem, batch.problem.loss
        fitted, open_, ridge = point.copy(), np.arange(len(point)), batch.ridge
        rows, weights, response = (
            a.astype(self.rows.dtype, copy=False) for a in (self.rows, batch.weights[:, None], batch.response)
        )

        def white_gradient(at: np.ndarray) -> np.ndarray:
            eta = (at.astype(rows.dtype).reshape(-1, problem.width) @ rows.T).reshape(
                len(at), problem.outputs, -1
            )
            residuals = loss.gradient(eta, response).astype(rows.dtype, copy=False)
            residuals *= weights
            return (
                (residuals.reshape(-1, problem.n) @ rows).reshape(len(at), -1) + ridge * at
            ) @ self.basis.T

        gradient, length = white_gradient(point), np.ones(len(point))
        # Steps and changes of the gradient, each over √(step·change).
        history = np.zeros((2, 0, *point.shape))
        for _ in range(QUASI_NEWTON_STEPS):
            direction = _two_loop(gradient, history)
            decrease = -np.vecdot(gradient, direction)
            if not (going := np.maximum(decrease, np.vecdot(gradient, gradient)) > 2 * self.gap).all():
                open_, point, gradient, direction, decrease, length, weights, ridge = (
                    each[going]
                    for each in (open_, point, gradient, direction, decrease, length, weights, ridge)
                )
                history, response = history[:, :, going], response if response.ndim == 2 else response[going]
                if not len(open_):
                    break
            step = length[:, None] * direction
            trial = point + step @ self.basis
            change = white_gradient(trial) - gradient
            curvature = np.vecdot(step, change)
            good = curvature <= 1.8 * length * decrease
            # A step that overshot still measures the curvature along it.
            pair = np.array([step, change]) / np.sqrt(np.where(curvature > 0, curvature, np.inf))[:, None]
            history = np.concatenate([history[:, 1 - MEMORY :], pair[:, None]], axis=1)
            point[good] = trial[good]
            gradient[good] += change[good]
            length = np.where(good, 1.0, 0.5 * length)
            fitted[open_] = point
        return fitted, open_

    def _proximal(self, batch: Objectives, point: np.ndarray) -> np.ndarray:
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


def _two_loop(gradient: np.ndarray, history: np.ndarray) -> np.ndarray:
    direction, shares, pairs = -gradient, [], list(zip(*history, strict=True))
    for step, change in reversed(pairs):
        shares.append(np.vecdot(step, direction)[:, None])
        direction -= shares[-1] * change
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vecdot(change, direction)[:, None]) * step
    return direction
