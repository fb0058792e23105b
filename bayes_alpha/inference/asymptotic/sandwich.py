"""The sampling noise of a fit, to first order: β̂ ≈ A⁻¹(Hβ + ε), with A = H + P and ε ~ N(0, J)."""

from functools import cached_property

import numpy as np
from scipy import linalg

from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.fit_problem import FitProblem, cholesky
from bayes_alpha.models.losses import Classification
from bayes_alpha.models.surrogate import Surrogate

MOST_LEVERAGE = 0.9  # beyond this one row fixes a coefficient, and no linear step describes its removal
MOST_UNSEEN = 1.5  # the noise that the model expects, over the residuals'; at 1, heavy tails fall short
LARGEST_RATIO = 1e6


class Sandwich:
    """Dense matrices (D, D) in a problem's working coordinates, at the model's own coefficients."""

    def __init__(self, problem: FitProblem) -> None:
        self.problem, surrogate = problem, problem.surrogate
        self.eta = problem.scores(problem.estimate)
        self.residuals = problem.loss.gradient(self.eta, surrogate.response)
        self.information = problem.loss.information(self.eta)
        self.curvature = problem.gram(self.information * problem.weights)
        self.hessian = self.curvature + np.diag(problem.ridge)

    @cached_property
    def factor(self) -> np.ndarray:
        """L, with A = LLᵀ."""
        return cholesky(self.hessian)

    def whiten(self, right: np.ndarray) -> np.ndarray:
        """L⁻¹ right."""
        return linalg.solve_triangular(self.factor, right, lower=True, check_finite=False)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """A⁻¹ right."""
        return linalg.cho_solve((self.factor, True), right, check_finite=False)

    @cached_property
    def inverse(self) -> np.ndarray:
        """A⁻¹."""
        whitener = self.whiten(np.eye(self.problem.size))
        return whitener.T @ whitener

    @cached_property
    def hat_values(self) -> np.ndarray:
        """How far an observation's residual moves its own scores: its weight times z̃ᵀA⁻¹z̃, (C, C, n)."""
        return self.problem.forms(self.inverse) * self.problem.surrogate.weights

    @cached_property
    def effective_dof(self) -> float:
        """The effective number of parameters, tr(A⁻¹H)."""
        return float(np.trace(self.solve(self.curvature)))

    @cached_property
    def dispersion(self) -> float:
        return dispersion(self.problem.surrogate, self.residuals, self.effective_dof)

    @cached_property
    def shortfall(self) -> float:
        """Twice what the objective would still gain at its minimum, in units of the dispersion."""
        white = self.whiten(self.gradient)
        return float(white @ white / (self.dispersion * self.problem.surrogate.weights.mean()))

    @cached_property
    def gradient(self) -> np.ndarray:
        """Of the objective; under a lasso, its least subgradient."""
        problem, estimate = self.problem, self.problem.estimate
        smooth = problem.total(self.residuals * problem.weights) + problem.ridge * estimate
        return smooth + np.where(
            estimate == 0, np.clip(-smooth, -problem.lasso, problem.lasso), problem.lasso * np.sign(estimate)
        )

    def plug_in(self) -> np.ndarray:
        """A factor of A⁻¹HA⁻¹, the covariance in section 3 of Gubri (2018)."""
        return self.solve(square_root(self.dispersion * self.curvature))

    @cached_property
    def noise(self) -> np.ndarray:
        """J: in every direction, the larger of what the model expects and what leaving out single rows shows.

        The first is too small where the model is wrong. The second is too small where the rows that would
        contradict the fit are rare enough to be missing from the sample.
        """
        problem, surrogate = self.problem, self.problem.surrogate
        squares = self.dispersion * expected_squares(surrogate, self.eta, self.information)
        leverage = np.einsum("abn,abn->n", self.hat_values, self.information)
        left_out = self.residuals * surrogate.weights / (1 - np.minimum(leverage, MOST_LEVERAGE))
        left_out /= np.sqrt(self._overstatement(leverage / problem.outputs))
        # Where classes are separated, a linear response to the rare contrary row that the model expects would
        # be without bound. And a row has one rival class, since most pairs never meet.
        seen = (left_out**2).sum(axis=0) @ surrogate.counts / (np.trace(squares).sum() + 1e-300)
        expected = problem.gram(squares * min(1, MOST_UNSEEN * seen) / problem.outputs)
        more = self.excess(problem.gram(left_out[:, None] * left_out * surrogate.counts) - expected)
        return expected + more @ more.T

    def _overstatement(self, leverage: np.ndarray) -> float:
        problem = self.problem
        penalised = (
            problem.forms(self.inverse @ (self.hessian - self.curvature) @ self.inverse)
            * problem.surrogate.weights
        )
        penalised = np.einsum("abn,abn->n", penalised, self.information) / problem.outputs
        return overstatement(1 - leverage, 1 - leverage - penalised)

    def excess(self, difference: np.ndarray) -> np.ndarray:
        """A factor of the positive part of a difference of two noises, taken in the metric of A."""
        values, vectors = linalg.eigh(
            self.whiten(self.whiten(difference).T), driver="evd", check_finite=False
        )
        return self.factor @ (vectors[:, values > 0] * np.sqrt(values[values > 0]))

    def at_size(self, ratio: float, right: np.ndarray) -> np.ndarray:
        """(H + P/ratio)⁻¹ right: the response of a fit to `ratio` times as many rows."""
        if ratio == 1 or self.problem.surrogate.penalty.per_row:
            return self.solve(right)
        hessian = self.curvature + np.diag(self.problem.ridge / min(ratio, LARGEST_RATIO))
        return linalg.cho_solve((cholesky(hessian), True), right, check_finite=False)

    def estimate_at(self, ratio: float) -> np.ndarray:
        """Our coefficients (D,), as the penalty would leave them beside `ratio` times as many rows."""
        return self.at_size(ratio, self.hessian @ self.problem.estimate)


def overstatement(kept: np.ndarray, kept_squared: np.ndarray) -> float:
    """The jackknife's variance over the true one; for least squares, n/(n − p).

    It takes the diagonals of B and B², where B takes responses to residuals.
    """
    leverage, crossed = 1 - kept, np.maximum(kept_squared - kept**2, 0).sum()
    return float(1 + leverage @ leverage * crossed / ((leverage @ kept) ** 2 + 1e-300))


def dispersion(surrogate: Surrogate, residuals: np.ndarray, effective_dof: float) -> float:
    """A regression's residual variance for a weight of one; 1 for a classifier."""
    if not surrogate.loss.is_regression:
        return 1.0
    return (
        float(
            surrogate.counts * surrogate.weights @ residuals[0] ** 2 / max(surrogate.size - effective_dof, 1)
        )
        + 1e-300
    )


def expected_squares(surrogate: Surrogate, eta: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The variance (C, C, n) of each row's weighted residual if the model is right, at unit dispersion."""
    loss, weights = surrogate.loss, surrogate.counts * surrogate.weights
    if not isinstance(loss, Classification):
        return information * weights
    if surrogate.class_weights is None:
        return information * weights * surrogate.weights
    # The fit describes classes as the weights tilt them, so one factor of the weight goes with each possible
    # label.
    own = surrogate.class_weights[surrogate.labels]
    residuals = loss.gradient(eta[None], loss.responses.T[..., None])
    chances = loss.probabilities(eta) * surrogate.class_weights[:, None]
    rest = np.divide(surrogate.weights, own, out=np.zeros(len(own)), where=own > 0)
    return np.einsum("kan,kbn,kn->abn", residuals, residuals, chances) * weights * rest
