"""Normally distributed coefficients: the closed form."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtr

from bayes_alpha._util.arguments import generator, read_numbers, require_count
from bayes_alpha._util.arrays import Matrix, affine
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.protocols import Moments
from bayes_alpha.tables.labels import Goal, read_classes
from bayes_alpha.tables.schema import Schema

# A score of exactly zero is class 0. These settle that for a score without variance, and change nothing else.
TIE, NO_SPREAD = 1e-120, 1e-150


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

    reference: np.ndarray

    def __init__(
        self,
        mean: ArrayLike,
        cov: ArrayLike | Covariance,
        *,
        features: Iterable[Hashable] | None = None,
        classes: Any = (0, 1),
    ) -> None:
        self.mean = read_numbers(mean, "mean")
        if self.mean.ndim != 1 or len(self.mean) < 2 or not np.isfinite(self.mean).all():
            raise ValueError(
                "mean must be a vector of finite numbers: the intercept, then one for each feature."
            )
        if not isinstance(cov, Covariance):
            matrix = read_numbers(cov, "cov")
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

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """Φ(s·x̃ᵀμ / √(x̃ᵀΣx̃))."""
        spread = np.sqrt(self.covariance.variance(rows)) + NO_SPREAD
        return ndtr(goal.sign * mean_score(self.mean, rows) / spread), np.zeros(rows.shape[0])

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        require_count(draws, "draws", 1)
        normal = generator(random_state).standard_normal((draws, self.covariance.sources))
        return (self.mean + self.covariance.sample(normal))[None]

    def moments(self) -> Moments:
        return Moments(self.mean, self.covariance)

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        if matrix is None:
            return replaced(self, schema=schema)
        mean, cov = matrix @ self.mean, self.covariance.mapped(matrix)
        return replaced(self, schema=schema, mean=mean, covariance=cov, reference=self.reference @ matrix.T)

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        cov = self.covariance
        arrays: dict[str, Any] = {
            "mean": self.mean,
            "factor": cov.factor,
            "diagonal": cov.diagonal,
            "basis": cov.basis,
        }
        if cov.basis is not None and sparse.issparse(cov.basis):
            rows = arrays.pop("basis").tocsr()
            arrays |= {f"basis_{name}": getattr(rows, name) for name in ("data", "indices", "indptr")}
        return {"kind": "gaussian"}, arrays


def mean_score(mean: np.ndarray, rows: Matrix) -> np.ndarray:
    """x̃ᵀμ, (n,)."""
    return affine(rows, mean[1:], mean[0]) - TIE
