"""The two losses, each with the dual bound that certifies a solution.

Both objectives are Σ wᵢ φ(eᵢ + δ‖b‖_q): the attack adds the same amount to every row's error eᵢ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import entr, expit

from bayes_alpha.training.norms import Array, lp_norm


class Certificate(NamedTuple):
    """A dual point: no coefficients have an objective below `bound`, because ‖X'θ‖_p ≤ `budget`."""

    bound: float
    theta: Array
    budget: float
    correlation: float


class DualConstraint(NamedTuple):
    """‖X'θ‖_p ≤ radius·mass + toll, and Σθ = 0 where there is an intercept."""

    X: Array
    p: float
    radius: float
    toll: float
    intercept: bool

    def correlation(self, theta: Array) -> float:
        """The left-hand side, ‖X'θ‖_p."""
        return lp_norm(theta @ self.X, self.p)


@dataclass(frozen=True)
class AttackedLoss(ABC):
    """A loss on the targets `y` (n,) with the positive `weight` (n,)."""

    y: Array
    weight: Array

    #: Whether the error is |y − score|, whose kink the solver replaces by a pair of constraints.
    kinked: ClassVar[bool]

    @abstractmethod
    def error(self, score: Array) -> Array:
        """Each row's error e before the attack."""

    @abstractmethod
    def value(self, attacked: Array) -> float:
        """Σ wᵢ φ(zᵢ) at the attacked errors z."""

    @abstractmethod
    def derivatives(self, attacked: Array) -> tuple[Array, Array]:
        """w·φ′(z) and w·φ″(z)."""

    @abstractmethod
    def null_model(self, intercept: bool) -> tuple[float, Array]:
        """The best constant score, and minus the loss's gradient in the scores there."""

    @abstractmethod
    def noise_ratio(self, intercept: bool) -> float:
        """Standard deviation over mean absolute value of the residuals, were `y` pure noise."""

    @abstractmethod
    def certify(self, theta: Array, dual: DualConstraint, anchor: Certificate | None) -> Certificate | None:
        """Repair the nearly feasible `theta` (n,), if need be with the help of an earlier certificate."""


class SquaredLoss(AttackedLoss):
    """φ(z) = z²/2 of the error |y − score|."""

    kinked = True

    def error(self, score: Array) -> Array:
        return np.abs(self.y - score)

    def value(self, attacked: Array) -> float:
        return 0.5 * float((self.weight * attacked) @ attacked)

    def derivatives(self, attacked: Array) -> tuple[Array, Array]:
        return self.weight * attacked, self.weight

    def null_model(self, intercept: bool) -> tuple[float, Array]:
        mean = float(self.weight @ self.y / self.weight.sum()) if intercept else 0.0
        return mean, self.weight * (self.y - mean)

    def noise_ratio(self, intercept: bool) -> float:
        return (np.pi / 2) ** 0.5

    def certify(self, theta: Array, dual: DualConstraint, anchor: Certificate | None) -> Certificate:
        """Any ω ≥ |θ| with ‖X'θ‖_p ≤ δΣω gives the bound (θ'y)₊² / (2 Σ ωᵢ²/wᵢ).

        The best such ω is max(|θ|, level·w) at the smallest feasible level.
        """
        weight = self.weight
        if dual.intercept:
            theta = theta - weight * (theta.sum() / weight.sum())
        correlation = dual.correlation(theta)
        size = np.abs(theta)
        order = (size / weight).argsort()
        missing = correlation / dual.radius - size.sum()
        level = ((missing + size[order].cumsum()) / weight[order].cumsum()).min()
        omega = np.maximum(size, level * weight)
        bound = 0.5 * max(float(theta @ self.y), 0.0) ** 2 / max(float((omega / weight) @ omega), 1e-300)
        return Certificate(bound, theta, dual.radius * float(omega.sum()), correlation)


class LogisticLoss(AttackedLoss):
    """φ(z) = log(1 + exp z) of the error −y·score, with y = ±1."""

    kinked = False

    def error(self, score: Array) -> Array:
        return -self.y * score

    def value(self, attacked: Array) -> float:
        # Several times as fast as np.logaddexp, which is not vectorised.
        return float(self.weight @ (np.maximum(attacked, 0) + np.log1p(np.exp(-np.abs(attacked)))))

    def derivatives(self, attacked: Array) -> tuple[Array, Array]:
        wrong = expit(attacked)
        slope = self.weight * wrong
        # The floors keep the Newton system invertible when a row is far from the boundary.
        return slope, np.maximum(slope * np.maximum(1 - wrong, 1e-12), 1e-100)

    def _positive_share(self, intercept: bool) -> float:
        return float(self.weight @ (self.y > 0) / self.weight.sum()) if intercept else 0.5

    def null_model(self, intercept: bool) -> tuple[float, Array]:
        share = self._positive_share(intercept)
        return float(np.log(share / (1 - share))), self.weight * ((self.y > 0) - share)

    def noise_ratio(self, intercept: bool) -> float:
        share = self._positive_share(intercept)
        return 0.5 / (share * (1 - share)) ** 0.5

    def certify(self, theta: Array, dual: DualConstraint, anchor: Certificate | None) -> Certificate | None:
        """Any θ = w·y·α with α in [0, 1]ⁿ and ‖X'θ‖_p ≤ δΣwα gives the bound Σ wᵢ·entropy(αᵢ).

        Shrinking α does not make it feasible, since both sides shrink; mixing it with `anchor` does.
        """
        mass = np.minimum(np.maximum(self.y * theta, 0), self.weight)
        if dual.intercept:
            total, excess = mass.sum(), mass @ self.y
            if excess:
                heavier = self.y == np.sign(excess)
                mass = mass * (1 - heavier * min(2 * abs(excess) / (total + abs(excess)), 1))
        theta = self.y * mass
        correlation, budget = dual.correlation(theta), dual.radius * float(mass.sum()) + dual.toll
        if correlation > budget:
            if anchor is None:
                return None
            violation = correlation - budget
            share = violation / (violation + max(anchor.budget - anchor.correlation, 0))
            theta = theta + share * (anchor.theta - theta)
            correlation = budget = budget + share * (anchor.budget - budget)
        alpha = np.minimum(np.abs(theta) / self.weight, 1)
        return Certificate(float(self.weight @ (entr(alpha) + entr(1 - alpha))), theta, budget, correlation)
