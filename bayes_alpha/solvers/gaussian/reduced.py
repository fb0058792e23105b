"""The belief as the methods see it: over the moving columns, in units of scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.solvers.gaussian.problems import PointProblems, StepProblems, z_score

# The most columns whose covariance is formed as a matrix. Beyond it only products with Σ are used.
DENSE_LIMIT = 1500
VARIANCE_DRAWS = 32  # give a variance to within about a quarter, which is enough for a preconditioner
# A step that moves m or σ this many times as far as they now are stands in for infinity, so that a supremum
# is always attained, to about six digits.
FAR = 1e6
LEAST_SIZE = 1e3  # in margins: a row with m = σ = 0 still needs room to move
STEP_ROUNDING = 1e-9  # the share by which rounding a point may lengthen its move


@dataclass(frozen=True, eq=False)
class ReducedGaussian:
    """N(`mean`, `cov`) seen along c of the k `columns`, whose units are `scale` (c,)."""

    mean: np.ndarray
    cov: Covariance
    columns: np.ndarray
    scale: np.ndarray

    def over(self, columns: np.ndarray, scale: np.ndarray) -> "ReducedGaussian":
        """The same belief along other columns."""
        return ReducedGaussian(self.mean, self.cov, columns, scale.astype(float))

    @cached_property
    def index(self) -> np.ndarray | slice:
        """`columns`, as a slice where that saves a copy."""
        all_in_order = (
            len(self.columns) == len(self.mean) - 1 and (self.columns[1:] > self.columns[:-1]).all()
        )
        return slice(None) if all_in_order else self.columns

    @cached_property
    def slope(self) -> np.ndarray:
        """The mean's coefficients, (c,)."""
        return self.mean[1:][self.index] * self.scale

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The diagonal part of S, (c,)."""
        if self.cov.diagonal is None:
            return np.zeros(len(self.columns))
        return self.cov.diagonal[1:][self.index] * self.scale**2

    def factor(self) -> np.ndarray:
        """G, (c, r), with S = G Gᵀ + diag(`diagonal`)."""
        if self.cov.basis is None:
            return self.cov.factor[1:][self.index] * self.scale[:, None]
        count = len(self.columns)
        units = sparse.csr_array((self.scale, self.columns, np.arange(count + 1)), (count, self.cov.size - 1))
        return np.vstack([self.cov.whiten(units[rows], 0.0) for rows in blocks(count, len(self.cov.factor))])

    @cached_property
    def gram(self) -> np.ndarray:
        """S, the covariance of the coefficients, (c, c)."""
        factor = self.factor()
        return factor @ factor.T + np.diag(self.diagonal)

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal of S, (c,). It only guides the search, so beyond `DENSE_LIMIT` draws estimate it."""
        if self.is_dense:
            return np.diag(self.gram)
        normal = np.random.default_rng(0).normal(size=(VARIANCE_DRAWS, self.cov.factor.shape[1]))
        draws = self.cov.unwhiten(normal)
        return np.mean(draws[:, 1:][:, self.index] ** 2, axis=0) * self.scale**2 + self.diagonal

    @property
    def is_dense(self) -> bool:
        """Whether S is small enough to form."""
        return len(self.columns) <= DENSE_LIMIT

    def times(self, steps: np.ndarray) -> np.ndarray:
        """u S, (n, c)."""
        if self.is_dense:
            return steps @ self.gram
        moves = np.zeros((len(steps), self.cov.size - 1))
        moves[:, self.index] = steps * self.scale
        return self.cov.times(moves, 0.0)[:, 1:][:, self.index] * self.scale

    def score(self, X: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """sign·x̃ᵀμ, (n,)."""
        return sign * (X @ self.mean[1:] + self.mean[0])

    def z_score(self, X: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """sign·x̃ᵀμ / σ(x), (n,)."""
        return z_score(self.score(X, sign), self.cov.variance(X))

    def in_steps(self, problems: PointProblems) -> StepProblems:
        """The problems in steps from their own rows, with infinite bounds brought in to `FAR`."""
        product = self.cov.times(problems.X)
        # A variance is a sum of squares; taken from the product it could lose its digits, or its sign.
        variance = self.cov.variance(problems.X)
        score = self.score(problems.X, problems.sign) - problems.margin
        low, high = ((edge - problems.X)[:, self.index] / self.scale for edge in problems.box())

        effect = np.sqrt(self.slope**2 + self.variances)
        reach = np.divide(FAR, effect, out=np.zeros_like(effect), where=effect > 0)
        forced = np.clip(0.0, low, high)
        size = np.abs(score) + np.sqrt(variance) + np.abs(forced) @ effect + LEAST_SIZE * problems.margin
        reach = size[:, None] * reach
        parts = (
            score,
            problems.sign[:, None] * self.slope,
            variance,
            product[:, 1:][:, self.index] * self.scale,
            np.maximum(low, forced - reach),
            np.minimum(high, forced + reach),
            problems.z,
            problems.margin,
            problems.budget,
        )
        # One memory layout means one compilation of each kernel.
        return StepProblems._make(np.ascontiguousarray(part) for part in parts)

    def inside(self, problems: PointProblems, steps: np.ndarray) -> np.ndarray:
        """Which of the steps u, (n, c), break no bound, (n,)."""
        if problems.low is None or problems.high is None:
            return np.ones(len(steps), dtype=bool)
        moved = problems.X[:, self.index] + steps * self.scale
        return ~((moved < problems.low[:, self.index]) | (moved > problems.high[:, self.index])).any(axis=1)

    def points(self, problems: PointProblems, steps: np.ndarray) -> np.ndarray:
        """X + δ, (n, k): exactly X where u = 0, and exactly a bound where u is on it."""
        start = problems.X[:, self.index]
        move = steps * self.scale
        moved = start + move
        # Where floats are coarse beside the move, rounding away from the start would lengthen the step.
        np.nextafter(
            moved, start, out=moved, where=np.abs(moved - start) > np.abs(move) * (1 + STEP_ROUNDING)
        )
        if problems.low is not None and problems.high is not None:
            low, high = problems.low[:, self.index], problems.high[:, self.index]
            moved = np.where(steps <= (low - start) / self.scale, low, moved)
            moved = np.where(steps >= (high - start) / self.scale, high, moved)
            moved = np.minimum(np.maximum(moved, low), high)  # on one row, quicker than `clip`
        points = problems.X.copy()
        points[:, self.index] = np.where(moved == start, start, moved)
        return points
