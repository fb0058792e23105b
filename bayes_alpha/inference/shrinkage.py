"""What a fit says of the population's coefficients, once its own noise is allowed for.

A perturbation follows the fitted coefficients, errors included, so the fit overstates how fast the score moves
along it. A posterior under a prior that fits the coefficients is immune to that. docs/mathematics.md derives the
steps below.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha.inference.problem import square_root
from bayes_alpha.inference.sandwich import Sandwich
from bayes_alpha.surrogates.record import NO_PENALTY

TAIL = 4  # the Student-t prior's degrees of freedom
REWEIGHTINGS = 8
# Multiples of the most likely prior variance, among which the balancing one is sought.
MULTIPLES = np.exp(np.arange(-3, 10, 0.1))


@dataclass(frozen=True, eq=False)
class Population:
    """β ~ N(mean, factor factorᵀ) in working coordinates, and the prior precision (D,) that led to it."""

    mean: np.ndarray
    factor: np.ndarray
    precision: np.ndarray


class Evidence:
    """The Gaussian likelihood that Aβ̂ = Hβ + ε gives the slopes, with the intercepts integrated out."""

    def __init__(self, sandwich: Sandwich, noise: np.ndarray) -> None:
        self.sandwich, problem = sandwich, sandwich.problem
        noise = sandwich.whiten(sandwich.whiten(noise).T)
        values, vectors = linalg.eigh(noise, driver="evd", check_finite=False)
        kept = values > 1e-9 * values[-1]
        whitener = (vectors[:, kept] / np.sqrt(values[kept])).T
        design, observed = (
            whitener @ sandwich.whiten(sandwich.curvature),
            whitener @ (sandwich.factor.T @ problem.estimate),
        )

        slope, free = problem.is_slope, ~problem.is_slope
        basis, triangle = np.linalg.qr(design[:, free])
        # β = offset + lift·slopes + loose·noise: the intercepts follow the slopes, and add noise of their own.
        self.loose = np.zeros((problem.size, free.sum()))
        self.loose[free] = np.linalg.solve(triangle, np.eye(len(triangle)))
        self.offset = self.loose @ (basis.T @ observed)
        self.lift = np.eye(problem.size)[:, slope] - self.loose @ (basis.T @ design[:, slope])
        reduced = design @ self.lift
        self.information, self.score = reduced.T @ reduced, reduced.T @ observed

    def spectrum(self, shape: np.ndarray, settled: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """e and V such that the prior precision diag(settled + shape/τ) gives the covariance V diag(1/(e + 1/τ)) Vᵀ."""
        root = np.sqrt(shape)
        matrix = (self.information + np.diag(settled + 0 * shape)) / root / root[:, None]
        values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
        return np.maximum(values, 0), vectors / root[:, None]

    def likeliest(self, shape: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> float:
        """The τ of the greatest marginal likelihood."""
        # From a prior that swamps the best-known direction to one that leaves the typical one alone.
        least, most = (
            0.1 / (values[-1] + 1e-300),
            1e6 / (np.median(np.diag(self.information) / shape) + 1e-12 * values[-1] + 1e-300),
        )
        taus = np.exp(np.arange(np.log(least), np.log(most), 0.15))[:, None]
        scores = (vectors.T @ self.score) ** 2
        return float(taus[(np.log1p(taus * values) - scores / (values + 1 / taus)).sum(axis=1).argmin(), 0])

    def heavy_tailed(self, shape: np.ndarray) -> tuple[float, np.ndarray]:
        """τ, and each slope's share of the prior precision, under a Student-t prior; by expectation maximisation."""
        outputs = self.sandwich.problem.outputs
        tau, shares = self.likeliest(shape, *self.spectrum(shape)), np.ones(len(shape))
        for _ in range(REWEIGHTINGS):
            factor = linalg.cholesky(
                self.information + np.diag(shape * shares / tau), lower=True, check_finite=False
            )
            root = linalg.lapack.dtrtri(factor, lower=True)[0]
            squares = ((root.T @ (root @ self.score)) ** 2 + np.einsum("ij,ij->j", root, root)) * shape
            # A feature's coefficients for all classes share one scale.
            shares = np.tile(
                (TAIL + outputs) / (TAIL + squares.reshape(outputs, -1).sum(axis=0) / tau), outputs
            )
            tau = float(shares @ squares / shares.sum())
        return tau, shares


def penalty_units(sandwich: Sandwich) -> np.ndarray:
    """The squared length of each working slope in the penalty's units, or ones where the fit has no units."""
    problem = sandwich.problem
    penalty = problem.surrogate.penalty
    penalised = penalty.lasso or (penalty.ridge >= NO_PENALTY and problem.size - sandwich.freedom > 1e-3)
    units = np.tile(problem.unit**-2 if penalised else np.ones(len(problem.unit)), problem.outputs)
    return units / np.exp(np.log(units).mean())


def population(sandwich: Sandwich, noise: np.ndarray) -> Population:
    """The posterior whose shrinkage is balanced in the penalty's units, and then in standard deviations."""
    problem, evidence = sandwich.problem, Evidence(sandwich, noise)
    units = penalty_units(sandwich)
    tau, shares = evidence.heavy_tailed(units)
    found = _balanced(evidence, units, shares, tau)
    if np.ptp(np.log(units)) > 0.01:
        tau = evidence.likeliest(shares, *evidence.spectrum(shares))
        found = _balanced(evidence, np.ones(len(units)), shares, tau, found.precision[problem.is_slope])
    return found


class Forecast(NamedTuple):
    """The defender's fit in working coordinates: its mean, and factors of what we do not know and of its own noise."""

    mean: np.ndarray
    unknown: np.ndarray
    noise: np.ndarray
    population: Population

    @property
    def covariance(self) -> np.ndarray:
        return self.unknown @ self.unknown.T + self.noise @ self.noise.T


def forecast(sandwich: Sandwich, noise: np.ndarray, ratio: float) -> Forecast:
    """Push the population through a fit to `ratio` times as many rows, whose score has the variance ratio·`noise`."""
    known = population(sandwich, noise)
    expected = sandwich.at_size(ratio, sandwich.curvature @ np.column_stack([known.mean, known.factor]))
    return Forecast(
        expected[:, 0], expected[:, 1:], sandwich.at_size(ratio, square_root(noise / ratio)), known
    )


def _balanced(
    evidence: Evidence, metric: np.ndarray, shares: np.ndarray, tau: float, settled: np.ndarray | float = 0.0
) -> Population:
    """Choose the prior's variance so that steps in `metric` are overstated no more than the rows' own scores.

    With θ the mean of the fit and μ its posterior mean, Stein's identity estimates θᵀMμ without bias as
    β̂ᵀMμ − tr(MC), for any M. The ratio θᵀMμ / μᵀMμ must be the same for a step as for the rows.
    """
    sandwich, problem = evidence.sandwich, evidence.sandwich.problem
    shape, taus = metric * shares, tau * MULTIPLES
    values, vectors = evidence.spectrum(shape, settled)
    variances = 1 / (values + 1 / taus[:, None])
    weights = variances * (vectors.T @ evidence.score)
    directions = evidence.lift @ vectors

    fitted = sandwich.solve(
        sandwich.curvature @ np.column_stack([evidence.offset, evidence.loose, directions])
    )
    loose, spread = np.split(fitted[:, 1:], [evidence.loose.shape[1]], axis=1)
    means = fitted[:, 0] + weights @ spread.T

    def truthfulness(M: np.ndarray) -> np.ndarray:
        trace = np.sum(loose * (M @ loose)) + variances @ np.einsum("ij,ij->j", spread, M @ spread)
        weighted = means @ M
        return (weighted @ problem.estimate - trace) / (np.vecdot(weighted, means) + 1e-300)

    step_metric = np.zeros(problem.size)
    step_metric[problem.is_slope] = metric
    of_rows, of_steps = truthfulness(_row_metric(sandwich)), truthfulness(np.diag(step_metric))
    best = least_shrinkage(of_steps - of_rows)
    # The scale does not change a decision, but the defender's noise is added on the scale of the fit.
    scale = 1.0 if problem.surrogate.cut else float(np.clip(of_rows[best], 0.5, 2))
    precision = np.zeros(problem.size)
    precision[problem.is_slope] = settled + shape / taus[best]
    factor = np.column_stack([evidence.loose, directions * np.sqrt(variances[best])])
    return Population(scale * (evidence.offset + directions @ weights[best]), scale * factor, precision)


def least_shrinkage(margins: np.ndarray) -> int:
    """Of candidates that shrink less and less, the last whose margin is not negative, or else the closest."""
    enough = np.flatnonzero(margins >= 0)
    return int(enough[-1] if len(enough) else margins.argmax())


def row_emphasis(scores: np.ndarray) -> np.ndarray:
    """Weights (n,) under which each row counts by its distance from the boundary, as its step will, not by the square."""
    return 1 / (1 + np.linalg.norm(scores, axis=0))


def _row_metric(sandwich: Sandwich) -> np.ndarray:
    problem = sandwich.problem
    emphasis = (
        row_emphasis((sandwich.eta - problem.surrogate.cut) / np.sqrt(sandwich.dispersion)) * problem.weights
    )
    return np.kron(np.eye(problem.outputs), problem.gram(emphasis[None, None]))
