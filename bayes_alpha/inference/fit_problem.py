"""A surrogate's objective in centred and scaled coordinates, where its linear algebra is well conditioned."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import blocks, dense
from bayes_alpha._util.threads import threads_for
from bayes_alpha.models.surrogate import NO_PENALTY, Surrogate
from bayes_alpha.tables.schema import standard_deviations

CACHED_ELEMENTS = 2**24  # working rows up to 128 MB are kept; a longer table would double in memory
MOST_DENSE = 1024  # parameters, at which the dense route's decompositions take about a second
DENSE_ROWS_PER_PARAMETER = 5  # with fewer, a penalised fit's dense matrices are mostly noise


class FitProblem:
    """Working rows z̃ = (1, (z − centre) / unit), k numbers, and working coefficients (C, k), D = C·k in all.

    A model without an intercept has no leading 1. Only a free intercept can absorb the centring.
    """

    def __init__(self, surrogate: Surrogate) -> None:
        self.surrogate, self.loss = surrogate, surrogate.loss
        design, penalty, encoding = surrogate.design, surrogate.penalty, surrogate.encoding
        self.n, self.lead = design.shape[0], int(surrogate.fit_intercept)
        self.outputs, self.width = len(surrogate.coefficients), self.lead + design.shape[1]
        self.size = self.outputs * self.width
        self.free_intercept = surrogate.fit_intercept and not penalty.intercept

        mean = np.asarray(design.mean(axis=0, dtype=float))
        known = encoding.schema.spread if encoding.transform is None else None
        spread = standard_deviations(design) if known is None else known
        self.constant = spread <= 1e-13 * np.abs(mean)
        self.centre = mean if self.free_intercept else np.zeros(len(mean))
        self.unit = np.where(self.constant, np.where(mean == 0, 1.0, np.abs(mean)), spread)

        self.weights = surrogate.counts * surrogate.weights
        shares = np.r_[[penalty.intercept] * self.lead, 1 / self.unit]
        self.ridge, self.lasso = (
            np.tile(each, self.outputs) for each in (penalty.ridge * shares**2, penalty.lasso * shares)
        )
        self.is_slope = np.tile(np.arange(self.width) >= self.lead, self.outputs)

    @cached_property
    def estimate(self) -> np.ndarray:
        """The model's own coefficients, (D,)."""
        return self.to_working(self.surrogate.coefficients)

    @property
    def is_small(self) -> bool:
        """Whether matrices over all pairs of parameters are cheap, or the only way."""
        return self.size <= MOST_DENSE or self.outputs > 1

    @property
    def has_many_rows(self) -> bool:
        return self.surrogate.size >= DENSE_ROWS_PER_PARAMETER * self.width

    @property
    def is_dense(self) -> bool:
        """Whether also the rows are enough to fill them, or the route for large fits does not apply."""
        is_other = (
            self.surrogate.penalty.ridge < NO_PENALTY or self.surrogate.penalty.lasso or self.outputs > 1
        )
        return self.is_small and bool(self.has_many_rows or is_other)

    def threads(self) -> AbstractContextManager:
        """The BLAS threads that suit forming its Hessian."""
        return threads_for(self.n * self.size**2)

    def refitted(self, estimate: np.ndarray, **objective: np.ndarray) -> "FitProblem":
        """The same rows with other coefficients (D,), fitted with another `ridge`, say."""
        other = copy.copy(self)
        vars(other).update(objective, estimate=estimate)
        return other

    def restricted(self, rows: np.ndarray) -> "FitProblem":
        """A problem for products with these rows alone."""
        other = copy.copy(self)
        vars(other).update(n=len(rows), rows=self.rows[rows], weights=self.weights[rows])
        return other

    def to_working(self, coefficients: np.ndarray) -> np.ndarray:
        """The model's coefficients (..., C, 1+m) as working ones, (..., D)."""
        intercept, slopes = coefficients[..., :1], coefficients[..., 1:]
        working = np.concatenate([intercept + slopes @ self.centre[:, None], slopes * self.unit], axis=-1)
        return working[..., 1 - self.lead :].reshape(*coefficients.shape[:-2], -1)

    def to_model(self, working: np.ndarray) -> np.ndarray:
        """Working coefficients (..., D) as the model's, (..., C, 1+m)."""
        shaped = working.reshape(*working.shape[:-1], self.outputs, self.width)
        slopes = shaped[..., self.lead :] / self.unit
        intercept = shaped[..., 0] * self.lead - slopes @ self.centre
        return np.concatenate([intercept[..., None], slopes], axis=-1)

    def working_rows(self, block: slice | np.ndarray, dtype: type = float) -> np.ndarray:
        raw = dense(self.surrogate.design[block])
        rows = np.ones((len(raw), self.width), dtype)
        np.subtract(raw, self.centre, out=rows[:, self.lead :], casting="same_kind")
        rows[:, self.lead :] /= self.unit
        return rows

    @cached_property
    def rows(self) -> np.ndarray:
        """All working rows, (n, k)."""
        return self.working_rows(slice(None))

    @cached_property
    def squared_slopes(self) -> np.ndarray:
        return self.rows[:, self.lead :] ** 2

    def row_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The working rows in blocks; those of a long table are made afresh each time."""
        kept = "rows" in vars(self) or self.n * self.width <= CACHED_ELEMENTS
        for block in blocks(self.n, self.width, 2**20):
            yield block, self.rows[block] if kept else self.working_rows(block)

    def scores(self, working: np.ndarray) -> np.ndarray:
        """η (..., C, n) under working coefficients (..., D)."""
        flat = working.reshape(-1, self.width)
        parts = [flat @ rows.T for _, rows in self.row_blocks()]
        return (parts[0] if len(parts) == 1 else np.hstack(parts)).reshape(
            *working.shape[:-1], self.outputs, -1
        )

    def total(self, residuals: np.ndarray) -> np.ndarray:
        """Σᵢ residualsᵢ ⊗ z̃ᵢ, (D,), for residuals (C, n)."""
        return np.sum([residuals[:, block] @ rows for block, rows in self.row_blocks()], axis=0).ravel()

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Σᵢ weightsᵢ ⊗ z̃ᵢz̃ᵢᵀ, (D, D), for symmetric weights (C, C, n)."""
        count = len(weights)
        out = np.zeros((count, self.width, count, self.width))
        for block, rows in self.row_blocks():
            for a, b in combinations_with_replacement(range(count), 2):
                if a == b:  # written as a square, which BLAS does in half the time
                    scaled = rows * np.sqrt(np.maximum(weights[a, a, block], 0))[:, None]
                    out[a, :, a] += scaled.T @ scaled
                else:
                    out[a, :, b] += (rows.T * weights[a, b, block]) @ rows
                    out[b, :, a] = out[a, :, b].T
        return out.reshape(count * self.width, -1)

    def moments(self, weights: np.ndarray) -> np.ndarray:
        """Σᵢ weightsᵢ (1, zᵢ)(1, zᵢ)ᵀ over the model's own columns, (1+m, 1+m)."""
        gram = self.gram(weights[None, None])
        if not self.lead:
            sums = self.total(weights[None])
            gram = np.block([[weights.sum(), sums], [sums[:, None], gram]])
        back = np.diag(np.r_[1, self.unit])
        back[0, 1:] = self.centre
        return back.T @ gram @ back

    def forms(self, matrix: np.ndarray) -> np.ndarray:
        """z̃ᵢᵀ matrix z̃ᵢ for each pair of scores, (C, C, n), for a symmetric matrix (D, D)."""
        parts = matrix.reshape(self.outputs, self.width, self.outputs, self.width)
        out = np.empty((self.outputs, self.outputs, self.n))
        for block, rows in self.row_blocks():
            for a, b in combinations_with_replacement(range(self.outputs), 2):
                out[a, b, block] = out[b, a, block] = np.vecdot(rows @ parts[a, :, b], rows)
        return out

    def column_names(self, direction: np.ndarray, share: float = 0.2) -> list:
        """The model's columns that take a large part in a direction (D,), largest first."""
        sizes = np.abs(direction.reshape(self.outputs, self.width)[:, self.lead :]).max(axis=0)
        return [
            self.surrogate.encoding.column(int(j))
            for j in np.argsort(-sizes)
            if sizes[j] >= share * sizes.max()
        ]


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor of a Hessian, kept defined where a direction has no curvature at all."""
    diagonal = np.diag(matrix)
    return linalg.cholesky(
        matrix + np.diag(1e-13 * diagonal + 1e-20 * diagonal.max()), lower=True, check_finite=False
    )
