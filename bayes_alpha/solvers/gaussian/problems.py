"""What the methods are asked, in the rows' own units or in steps, and what they answer.

Throughout this folder m is the signed score sign·x̃ᵀμ, σ² its variance x̃ᵀΣx̃, m / σ a point's z-score and z the
z-score that is wanted. A step is u = δ / scale, and its cost is ‖u‖.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-5  # the relative accuracy to which a proof holds
TINY = 1e-200  # keeps a divisor or a logarithm's argument off zero, and leaves room to multiply the result


class PointProblems(NamedTuple):
    """n problems: the least ‖δ / scale‖ with sign·x̃ᵀμ − margin ≥ z·σ(x), low ≤ x ≤ high and within budget.

    Attributes
    ----------
    X : (n, k) array
    sign, z, budget : (n,) arrays
    margin : (n,) array
        Room for rounding. A method may use up half of it.
    low, high : (n, k) arrays, or None where nothing limits any cell
    """

    X: np.ndarray
    sign: np.ndarray
    z: np.ndarray
    margin: np.ndarray
    budget: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """`low` and `high`, infinite where they are None."""
        if self.low is None or self.high is None:
            return np.full_like(self.X, -np.inf), np.full_like(self.X, np.inf)
        return self.low, self.high


class StepProblems(NamedTuple):
    """The same problems in the steps u = δ / scale of the c columns that move.

    The score less the margin is m(u) = `score` + `slope`·u, and its variance is σ²(u) = `variance` +
    2 `cross`·u + uᵀSu, where S is `ReducedGaussian.gram`. `slope`, `cross`, `low` and `high` are (n, c), and
    the box is finite. The rest are (n,).
    """

    score: np.ndarray
    slope: np.ndarray
    variance: np.ndarray
    cross: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: np.ndarray
    margin: np.ndarray
    budget: np.ndarray


class Solution(NamedTuple):
    """What a method says of n problems, before its points have been evaluated.

    Attributes
    ----------
    x : (n, c) array of steps, or (n, k) array of points
    ceiling : (n,) array
        Where z is out of reach, the supremum of the z-score, or the highest that was found. Elsewhere NaN.
    proven : (n,) bool array
        Where the method knows that no step is shorter, or that none reaches z.
    """

    x: np.ndarray
    ceiling: np.ndarray
    proven: np.ndarray

    def confirmed(self, z_score: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The proofs that the points' own z-scores bear out. A miss must be by more than `TOLERANCE`."""
        claims_z = np.isnan(self.ceiling)
        if np.count_nonzero(claims_z) == len(z):
            return self.proven & (z_score >= z)
        clear_miss = np.fmax(z_score, self.ceiling) < z - TOLERANCE * (1 + abs(z))
        return self.proven & np.where(claims_z, z_score >= z, clear_miss)


# A solver gives a solution in points.
type Solver = Callable[[PointProblems], Solution]


def z_score(score: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """m / σ. Without variance a score of exactly zero has not crossed, so it gives −inf."""
    certain = np.where(score > 0, np.inf, -np.inf)
    return np.divide(score, np.sqrt(variance), out=certain, where=variance > 0)


def least_sigma(margin: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A floor for σ with |z|·σ < margin / 4. It rounds off the cone's tip, where no multiplier exists."""
    return margin / (4 + 4 * np.abs(z))
