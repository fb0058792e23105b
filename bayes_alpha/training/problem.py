"""The convex problem that the solver sees, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bayes_alpha.training.losses import AttackedLoss, Certificate, DualConstraint
from bayes_alpha.training.norms import Array, dual_exponent, lp_norm


@dataclass(frozen=True)
class TrainingProblem:
    """Minimise Σ wᵢ φ(eᵢ(Xb + b₀) + radius·‖b‖_q) + toll·‖b‖_q, with `X` of shape (n, m).

    `p` is the attack's norm. `toll` is zero except on separable classes, where it makes a minimiser exist.
    """

    X: Array
    loss: AttackedLoss
    p: float
    intercept: bool
    radius: float = 0.0
    toll: float = 0.0

    @cached_property
    def q(self) -> float:
        """The exponent of the coefficients' norm."""
        return dual_exponent(self.p)

    @cached_property
    def dual(self) -> DualConstraint:
        """What a certificate must satisfy."""
        return DualConstraint(self.X, self.p, self.radius, self.toll, self.intercept)

    def attacked_error(self, coef: Array, offset: float) -> Array:
        """Each row's error under its worst attack, by the dual formula e + δ‖b‖_q."""
        return self.loss.error(self.X @ coef + offset) + self.radius * lp_norm(coef, self.q)

    def objective(self, coef: Array, offset: float) -> float:
        """The objective at the coefficients `coef` (m,) and the intercept `offset`."""
        toll = self.toll and self.toll * lp_norm(coef, self.q)
        return self.loss.value(self.attacked_error(coef, offset)) + toll

    def gap(self, coef: Array, offset: float, certificate: Certificate | None) -> float:
        """The proven bound on (objective − minimum) / objective."""
        return max(1 - certificate.bound / self.objective(coef, offset), 0.0) if certificate else 1.0

    def zero_radius(self) -> float:
        """‖X'θ‖_p / ‖θ‖₁ for the null model's residuals θ: b = 0 is optimal exactly from this radius on."""
        theta = self.loss.null_model(self.intercept)[1]
        return self.dual.correlation(theta) / lp_norm(theta, 1) if theta.any() else 0.0


class Solution(NamedTuple):
    """Coefficients, with their relative duality gap and the certificate that proves it."""

    coef: Array
    offset: float
    gap: float = 0.0
    iterations: int = 0
    certificate: Certificate | None = None
    separable: bool = False
