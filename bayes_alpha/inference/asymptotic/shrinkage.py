"""What a fit says of the population's coefficients, once its own noise is allowed for.

A perturbation follows the fitted coefficients, errors included, so the fit overstates how fast the score
moves along it. A posterior under a prior that fits the coefficients is immune to that. docs/mathematics.md
derives the steps below.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha.beliefs.covariance import square_root
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.models.surrogate import NO_PENALTY

TAIL = 4  # the Student-t prior's degrees of freedom
REWEIGHTINGS = 8
# Multiples of the most likely prior variance, among which the balancing one is sought.
MULTIPLES = np.exp(np.arange(-3, 10, 0.1))


type Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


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
        basis, sizes, turns = np.linalg.svd(design[:, free], full_matrices=False)
        known = sizes > 1e-6 * sizes.max(
            initial=0
        )  # all but the sum of the intercepts, if every class has one
        basis = basis[:, known]
        # β = offset + lift·slopes + loose·noise: the intercepts follow the slopes, and add noise of their
        # own.
        self.loose = np.zeros((problem.size, known.sum()))
        self.loose[free] = turns[known].T / sizes[known]
        self.offset = self.loose @ (basis.T @ observed)
        self.lift = np.eye(problem.size)[:, slope] - self.loose @ (basis.T @ design[:, slope])
        reduced = design @ self.lift
        self.information, self.score = reduced.T @ reduced, reduced.T @ observed

        self.response = sandwich.solve(sandwich.curvature)
        scores = (sandwich.eta - problem.surrogate.cut) / np.sqrt(sandwich.dispersion)
        self.row_metric = np.kron(
            np.eye(problem.outputs), problem.gram((row_emphasis(scores) * problem.weights)[None, None])
        )

    def spectrum(self, shape: np.ndarray, settled: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """e and V with which the precision settled + shape/τ gives the covariance V diag(1/(e + 1/τ)) Vᵀ."""
        root = np.sqrt(shape)
        matrix = (self.information + np.diag(settled + 0 * shape)) / root / root[:, None]
        values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
        return np.maximum(values, 0), vectors / root[:, None]

    def fitted(self, shape: np.ndarray) -> np.ndarray:
        """The multiple of `shape` that has the greatest marginal likelihood as the prior's precision."""
        values, vectors = self.spectrum(shape)
        # From a prior that swamps the best-known direction to one that leaves the typical one alone.
        least, most = (
            0.1 / (values[-1] + 1e-300),
            1e6 / (np.median(np.diag(self.information) / shape) + 1e-12 * values[-1] + 1e-300),
        )
        taus = np.exp(np.arange(np.log(least), np.log(most), 0.15))[:, None]
        scores = (vectors.T @ self.score) ** 2
        return shape / taus[(np.log1p(taus * values) - scores / (values + 1 / taus)).sum(axis=1).argmin(), 0]

    def heavy_tailed(self, shape: np.ndarray) -> tuple[float, np.ndarray]:
        """τ, and each slope's share of the precision, under a Student-t prior; by the EM algorithm."""
        outputs = self.sandwich.problem.outputs
        tau, shares = float(shape[0] / self.fitted(shape)[0]), np.ones(len(shape))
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
    penalised = penalty.lasso or (
        penalty.ridge >= NO_PENALTY and problem.size - sandwich.effective_dof > 1e-3
    )
    units = np.tile(problem.unit**-2 if penalised else np.ones(len(problem.unit)), problem.outputs)
    return units / np.exp(np.log(units).mean())


def population(sandwich: Sandwich, noise: np.ndarray) -> Population:
    """The posterior balanced for three kinds of step, each adding to the prior's precision.

    They are the Euclidean step in the penalty's units, the same in standard deviations, and the step that
    moves every feature equally far, which the small coefficients spoil and which therefore shrinks mostly
    those.
    """
    evidence, units = Evidence(sandwich, noise), penalty_units(sandwich)
    tau, shares = evidence.heavy_tailed(units)
    found = _balanced(evidence, units * shares / tau, None, partial(_euclidean, units))
    if np.ptp(np.log(units)) > 0.01:
        found = _balanced(evidence, evidence.fitted(shares), found, partial(_euclidean, np.ones(len(units))))
    # The last balance searches less far, so that it cannot flatten the middling coefficients as well.
    return _balanced(evidence, evidence.fitted(units * shares**2) * np.exp(-2), found, partial(_even, units))


class DefenderMoments(NamedTuple):
    """The defender's fit: its mean (D,), and factors of what we do not know and of its own noise."""

    mean: np.ndarray
    unknown: np.ndarray
    noise: np.ndarray
    population: Population

    @property
    def covariance(self) -> np.ndarray:
        return self.unknown @ self.unknown.T + self.noise @ self.noise.T


def defender_moments(sandwich: Sandwich, noise: np.ndarray, ratio: float) -> DefenderMoments:
    """The fit to `ratio` times as many rows as ours, whose gradient has the variance `noise`."""
    known = population(sandwich, noise)
    expected = sandwich.at_size(ratio, sandwich.curvature @ np.column_stack([known.mean, known.factor]))
    return DefenderMoments(
        expected[:, 0], expected[:, 1:], sandwich.at_size(ratio, square_root(noise / ratio)), known
    )


def _euclidean(units: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step along the slopes `means`, and the derivative of each of its entries by that slope."""
    return units * means, np.broadcast_to(units, means.shape)


def _even(units: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for the step along their signs, which are softened over a third of a standard error."""
    softening = variances / 9 + 1e-300
    size = np.sqrt(means**2 + softening)
    return np.sqrt(units) * means / size, np.sqrt(units) * (softening / size**2) / size


def _balanced(evidence: Evidence, shape: np.ndarray, before: Population | None, step: Step) -> Population:
    """Add a multiple of `shape` to the precision, so that `step` is overstated no more than a row.

    With θ the mean of the fit, and μ and C its posterior mean and covariance, Stein's identity estimates
    θᵀd(μ) without bias as β̂ᵀd − tr(C·∂d/∂μ), for any direction d. The ratio θᵀd / μᵀd must be the same for
    the step as for the rows. If no multiple achieves that, the first balance takes the closest, and a later
    one adds
    nothing.
    """
    problem = evidence.sandwich.problem
    slope = problem.is_slope
    settled = 0.0 if before is None else before.precision[slope]
    values, vectors = evidence.spectrum(shape, settled)
    variances = 1 / (values + 1 / MULTIPLES[:, None])
    weights = variances * (vectors.T @ evidence.score)
    directions = evidence.lift @ vectors

    # One candidate for each multiple: the mean of the fit, and its covariance loose·looseᵀ +
    # spread·variances·spreadᵀ.
    fitted = evidence.response @ np.column_stack([evidence.offset, evidence.loose, directions])
    loose, spread = np.split(fitted[:, 1:], [evidence.loose.shape[1]], axis=1)
    # Scores are measured from the cut-off, so that scaling them changes no decision.
    origin = problem.surrogate.cut * ~slope
    means, estimate = fitted[:, 0] + weights @ spread.T - origin, problem.estimate - origin

    rows = evidence.row_metric
    trace = np.sum(loose * (rows @ loose)) + variances @ (spread * (rows @ spread)).sum(axis=0)
    of_rows = (means @ (rows @ estimate) - trace) / (np.vecdot(means @ rows, means) + 1e-300)
    errors = variances @ (spread[slope] ** 2).T
    along, derivative = step(means[:, slope], errors)
    of_steps = (along @ estimate[slope] - np.vecdot(errors, derivative)) / (
        np.vecdot(along, means[:, slope]) + 1e-300
    )
    enough = np.flatnonzero(of_steps >= of_rows)
    if before is not None and not len(enough):
        return before

    best = enough[-1] if len(enough) else (of_steps - of_rows).argmax()
    # The scale does not change a decision, but the defender's noise is added on the scale of the fit.
    scale = float(np.clip(of_rows[best], 1e-3, 2))
    precision = np.zeros(problem.size)
    precision[slope] = settled + shape / MULTIPLES[best]
    factor = np.column_stack([evidence.loose, directions * np.sqrt(variances[best])])
    mean = origin + scale * (evidence.offset + directions @ weights[best] - origin)
    # Shrinking a normal mean by a factor shrinks its posterior variance by that factor, and not by the
    # square.
    return Population(mean, max(scale, np.sqrt(scale)) * factor, precision)


def row_emphasis(scores: np.ndarray) -> np.ndarray:
    """Weights (n,) under which a row counts by its distance from the boundary, and not by the square."""
    return 1 / (1 + np.linalg.norm(scores, axis=0))
