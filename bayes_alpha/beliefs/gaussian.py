"""Normally distributed coefficients: the closed form."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtr

from bayes_alpha._util.arrays import Matrix, affine, dense, row_dot
from bayes_alpha.beliefs.base import Belief, Curve, Moments, Stencil
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.margins import felt_level
from bayes_alpha.tables.labels import Goal, read_classes
from bayes_alpha.tables.schema import Schema

# A score of exactly zero is class 0. These settle that for a score without variance, and change nothing else.
_TIE, _NO_SPREAD = 1e-120, 1e-150


class GaussianBelief(Belief):
    """The defender gives `classes[1]` where b + wᵀx > 0, with (b, w) ~ N(`mean`, `cov`).

    Parameters
    ----------
    mean : (1+p,) array
        Intercept first.
    cov : (1+p, 1+p) array
        Positive semi-definite; it may be singular.
    features : sequence of p names, optional
        With names, the columns of a DataFrame are matched by name.
    classes : pair of labels
    """

    def __init__(
        self,
        mean: ArrayLike,
        cov: ArrayLike | Covariance,
        *,
        features: Iterable[Hashable] | None = None,
        classes: Any = (0, 1),
    ) -> None:
        self.mean = np.array(mean, dtype=float)
        if self.mean.ndim != 1 or len(self.mean) < 2 or not np.isfinite(self.mean).all():
            raise ValueError(
                "mean must be a vector of finite numbers: the intercept, then one for each feature."
            )
        if not isinstance(cov, Covariance):
            matrix = np.asarray(cov, dtype=float)
            if matrix.shape != self.mean.shape * 2 or not np.isfinite(matrix).all():
                raise ValueError(
                    f"cov must be finite and of shape {self.mean.shape * 2}, like mean; it is {matrix.shape}."
                )
            cov = Covariance.from_matrix(matrix)
        self.covariance = cov
        self.schema = Schema.numeric(len(self.mean) - 1, features)
        self.classes = read_classes(classes, 2)
        self.reference = self.mean[None]

    @property
    def cov(self) -> np.ndarray:
        """The covariance as a dense matrix."""
        return self.covariance.dense()

    @property
    def normal(self) -> Moments:
        return Moments(self.mean, self.covariance)

    def _score(self, rows: Matrix) -> np.ndarray:
        return affine(rows, self.mean[1:], self.mean[0]) - _TIE

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """Φ(s·x̃ᵀμ / √(x̃ᵀΣx̃))."""
        spread = np.sqrt(self.covariance.variance(rows)) + _NO_SPREAD
        return ndtr(goal.sign * self._score(rows) / spread), np.zeros(rows.shape[0])

    def likeliest(self, rows: Matrix) -> np.ndarray:
        return (self._score(rows) > 0).astype(int)

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        margin, pull = goal.sign * self._score(rows), self.covariance.times(rows)
        spread = np.sqrt(np.maximum(pull[:, 0] + row_dot(pull[:, 1:], rows), 0))
        spread = np.maximum(spread, 0.01 * np.abs(margin)) + _NO_SPREAD
        level = felt_level(margin / spread, stencil.focus)
        slope = goal.sign[:, None] * self.mean[1:] - (level / spread)[:, None] * pull[:, 1:]
        return (np.exp(-0.5 * level**2) / spread)[:, None] * slope

    def along(self, rows: Matrix, direction: np.ndarray, goal: Goal) -> Curve:
        line = score_line(self.normal, rows, direction, goal.sign)
        return lambda at, t: ndtr(line.take(at).level(t))

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        normal = np.random.default_rng(random_state).standard_normal((draws, self.covariance.sources))
        return (self.mean + self.covariance.sample(normal))[None]

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        moved = super().expressed_in(schema, matrix)
        if matrix is None:
            return moved
        return moved.replacing(mean=matrix @ self.mean, covariance=self.covariance.mapped(matrix))


class ScoreLine(NamedTuple):
    """The signed score at x + t·u: its mean is m₀ + m₁t, and its variance (q₀ + q₁t)² + r². Each is (n,)."""

    m0: np.ndarray
    m1: np.ndarray
    q0: np.ndarray
    q1: np.ndarray
    r2: np.ndarray

    def level(self, t: np.ndarray) -> np.ndarray:
        """Φ⁻¹ of the probability of success, for t of shape (..., n)."""
        return (self.m0 + self.m1 * t) / (np.sqrt((self.q0 + self.q1 * t) ** 2 + self.r2) + _NO_SPREAD)

    def take(self, rows: np.ndarray) -> "ScoreLine":
        return ScoreLine(*(field[rows] for field in self))


def score_line(normal: Moments, rows: Matrix, direction: np.ndarray, sign: np.ndarray) -> ScoreLine:
    """Reduce rays to five numbers each, with one product by Σ's factor. The direction is (k,) or (n, k)."""
    mean, cov = normal
    heading = np.atleast_2d(direction)
    white, white_heading = cov.whiten(rows), cov.whiten(heading, lead=0.0)
    v0, v2 = row_dot(white, white), row_dot(white_heading, white_heading)
    v1 = white @ white_heading[0] if direction.ndim == 1 else row_dot(white, white_heading)
    if cov.diagonal is not None:
        weighted = heading * cov.diagonal[1:]
        v0 += cov.diagonal_variance(rows)
        v1 += affine(rows, weighted[0]) if direction.ndim == 1 else row_dot(dense(rows), weighted)
        v2 += row_dot(heading, weighted)
    q1 = np.sqrt(v2)
    q0 = v1 / (q1 + _NO_SPREAD)
    m0 = sign * (affine(rows, mean[1:], mean[0]) - _TIE)
    return ScoreLine(m0, sign * (heading @ mean[1:]), q0, q1 + np.zeros_like(q0), np.maximum(v0 - q0**2, 0))
