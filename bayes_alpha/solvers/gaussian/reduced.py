"""A batch of problems, and the belief as the methods see it: over the moving columns, in units of scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.covariance import Covariance

# The most columns whose covariance is formed as a matrix. Beyond it only products with Σ are used.
DENSE_LIMIT = 1500


class Batch(NamedTuple):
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
        if self.low is None or self.high is None:
            return np.full_like(self.X, -np.inf), np.full_like(self.X, np.inf)
        return self.low, self.high


class Local(NamedTuple):
    """A batch in the steps u = δ / scale of c columns.

    The score is m(u) = `score` + `slope`·u, and its variance σ²(u) = `variance` + 2 `cross`·u + uᵀSu, where S
    is `Frame.gram`. `slope`, `cross`, `low` and `high` are (n, c), and the box is finite. The rest are (n,).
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


def take[Parts: tuple[Any, ...]](parts: Parts, rows: np.ndarray) -> Parts:
    """The same named tuple of arrays, for some of its rows."""
    kind: Any = type(parts)
    return kind._make(None if part is None else part[rows] for part in parts)


def z_score(score: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """m / σ. Without variance a score of exactly zero has not crossed, so it gives −inf."""
    certain = np.where(score > 0, np.inf, -np.inf)
    return np.divide(score, np.sqrt(variance), out=certain, where=variance > 0)


def least_spread(margin: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A floor for σ, well inside the margin. It rounds off the cone's tip, where no multiplier exists."""
    return margin / (4 + 4 * np.abs(z))


def better(
    level: np.ndarray, cost: np.ndarray, old_level: np.ndarray, old_cost: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """Whether a point beats an older one: by its level up to z, and then by its cost."""
    level, old_level = np.minimum(level, z), np.minimum(old_level, z)
    return (level > old_level) | ((level == old_level) & (cost < old_cost))


def keep(
    best: tuple[np.ndarray, ...], rows: np.ndarray, found: tuple[np.ndarray, ...], z: np.ndarray
) -> None:
    """Copy into `best` the candidates for its `rows` that are better. Both are (points, level, cost, ...)."""
    gained = better(found[1], found[2], best[1][rows], best[2][rows], z)
    for kept, new in zip(best, found, strict=True):
        kept[rows[gained]] = new[gained]


@dataclass(frozen=True, eq=False)
class Frame:
    """N(`mean`, `cov`) seen along c of the k `columns`, whose units are `scale` (c,)."""

    mean: np.ndarray
    cov: Covariance
    columns: np.ndarray
    scale: np.ndarray

    @cached_property
    def index(self) -> np.ndarray | slice:
        """`columns`, as a slice where that saves a copy."""
        return slice(None) if len(self.columns) == len(self.mean) - 1 else self.columns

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
        """The diagonal of S, (c,). It only guides the search, so for a wide frame a few draws estimate it."""
        if self.is_dense:
            return np.diag(self.gram)
        draws = self.cov.unwhiten(np.random.default_rng(0).normal(size=(32, self.cov.factor.shape[1])))
        return np.mean(draws[:, 1:][:, self.index] ** 2, axis=0) * self.scale**2 + self.diagonal

    @property
    def is_dense(self) -> bool:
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

    def level(self, X: np.ndarray, sign: np.ndarray) -> np.ndarray:
        """sign·x̃ᵀμ / σ(x), (n,)."""
        return z_score(self.score(X, sign), self.cov.variance(X))

    def local(self, batch: Batch) -> Local:
        """The batch in steps from its own rows."""
        product = self.cov.times(batch.X)
        # A variance is a sum of squares; taken from the product it could lose its digits, or its sign.
        variance = self.cov.variance(batch.X)
        score = self.score(batch.X, batch.sign) - batch.margin
        low, high = ((edge - batch.X)[:, self.index] / self.scale for edge in batch.box())

        # A step that moves the score or its spread a million times as far as they now are stands in for
        # infinity, so that a supremum is always attained, to about six digits.
        effect = np.sqrt(self.slope**2 + self.variances)
        reach = np.divide(1e6, effect, out=np.zeros_like(effect), where=effect > 0)
        forced = np.clip(0.0, low, high)
        size = np.abs(score) + np.sqrt(variance) + np.abs(forced) @ effect + 1e3 * batch.margin
        reach = size[:, None] * reach
        parts = (
            score,
            batch.sign[:, None] * self.slope,
            variance,
            product[:, 1:][:, self.index] * self.scale,
            np.maximum(low, forced - reach),
            np.minimum(high, forced + reach),
            batch.z,
            batch.margin,
            batch.budget,
        )
        # One memory layout means one compilation of each kernel.
        return Local._make(np.ascontiguousarray(part) for part in parts)

    def points(self, batch: Batch, steps: np.ndarray) -> np.ndarray:
        """X + δ, (n, k): exactly X where u = 0, and exactly a bound where u is on it."""
        start = batch.X[:, self.index]
        move = steps * self.scale
        moved = start + move
        # Where floats are coarse beside the move, rounding away from the start would lengthen the step.
        np.nextafter(moved, start, out=moved, where=np.abs(moved - start) > np.abs(move) * (1 + 1e-9))
        if batch.low is not None and batch.high is not None:
            low, high = batch.low[:, self.index], batch.high[:, self.index]
            moved = np.where(steps <= (low - start) / self.scale, low, moved)
            moved = np.where(steps >= (high - start) / self.scale, high, moved).clip(low, high)
        points = batch.X.copy()
        points[:, self.index] = np.where(moved == start, start, moved)
        return points
