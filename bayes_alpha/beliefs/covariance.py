"""The covariance of a linear model's coefficients, in a form that follows the problem's shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from bayes_alpha._util.arrays import Matrix, affine, blocks, row_squares
from bayes_alpha._util.memory import require_memory


@dataclass(frozen=True, eq=False)
class Covariance:
    """Σ = F Fᵀ + diag(d) over (intercept, coefficients), with F = `factor`, or F = `basis`ᵀ `factor`.

    Every product is with rows x̃ = (`lead`, x), given as x alone, dense or sparse: `lead` is 1 for a point and
    0 for a direction.

    Attributes
    ----------
    factor : (1+k, r) array, or (m, r) with a basis
    diagonal : (1+k,) array, optional
    basis : (m, 1+k) dense or sparse array, optional
        The training rows, when there are fewer of them than features, so that F is never formed.
    """

    factor: np.ndarray
    diagonal: np.ndarray | None = None
    basis: Matrix | None = None

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Covariance":
        """Factor a positive semi-definite matrix, as accurately in small units as in large ones."""
        spread = np.sqrt(np.abs(np.diag(matrix)))
        slack = 1e-6 * np.outer(spread, spread)
        if (np.abs(matrix - matrix.T) > slack).any():
            raise ValueError("cov is not symmetric. Pass a covariance matrix.")
        factor = square_root(np.array(matrix, order="F"))
        # The factorisation stops at a direction without variance, and just as well at one with less.
        if factor.shape[1] < len(matrix) and (np.abs(matrix - factor @ factor.T) > 10 * slack).any():
            raise ValueError("cov has a negative eigenvalue. Pass a positive semi-definite matrix.")
        return cls(np.ascontiguousarray(factor))

    @property
    def size(self) -> int:
        """1 + k."""
        return self.factor.shape[0] if self.basis is None else self.basis.shape[1]

    @cached_property
    def _basis_parts(self) -> tuple[np.ndarray, Matrix]:
        """The basis as (its intercept column, the rest transposed)."""
        assert self.basis is not None
        first, rest = self.basis[:, [0]], self.basis[:, 1:].T
        return (first.toarray().ravel(), rest.tocsr()) if sparse.issparse(rest) else (first.ravel(), rest)

    def whiten(self, X: Matrix, lead: float = 1.0) -> np.ndarray:
        """x̃ᵀF, (n, r)."""
        if self.basis is None:
            return affine(X, self.factor[1:], lead * self.factor[0])
        first, rest = self._basis_parts
        return affine(affine(X, rest, lead * first), self.factor)

    def unwhiten(self, U: np.ndarray) -> np.ndarray:
        """U Fᵀ, (n, 1+k), for U of shape (n, r)."""
        product = affine(U, self.factor.T)
        return product if self.basis is None else affine(product, self.basis)

    def variance(self, X: Matrix, lead: float = 1.0) -> np.ndarray:
        """x̃ᵀΣx̃, (n,)."""
        white = self.whiten(X, lead)
        return np.vecdot(white, white) + self.diagonal_variance(X, lead)

    def diagonal_variance(self, X: Matrix, lead: float = 1.0) -> np.ndarray | float:
        """The part of `variance` that comes from the diagonal."""
        if self.diagonal is None:
            return 0.0
        return lead**2 * self.diagonal[0] + row_squares(X, self.diagonal[1:])

    def times(self, X: Matrix, lead: float = 1.0) -> np.ndarray:
        """x̃ᵀΣ, (n, 1+k)."""
        product = self.unwhiten(self.whiten(X, lead))
        if self.diagonal is not None:
            product[:, 0] += lead * self.diagonal[0]
            product[:, 1:] += (X.toarray() if sparse.issparse(X) else X) * self.diagonal[1:]
        return product

    def dense(self) -> np.ndarray:
        """Σ itself, (1+k, 1+k)."""
        require_memory(
            8 * self.size**2, "A dense covariance", "Use the belief's `covariance`, which is factored."
        )
        factor = self.factor if self.basis is None else self.basis.T @ self.factor
        matrix = (factor @ factor.T).astype(float, copy=False)
        if self.diagonal is not None:
            matrix[np.diag_indices_from(matrix)] += self.diagonal
        return matrix

    def mapped(self, matrix: sparse.csr_array) -> "Covariance":
        """The covariance of `matrix` @ β."""
        factor, basis = self.factor, self.basis
        if basis is None:
            factor = matrix.astype(factor.dtype) @ factor
        else:
            basis = basis @ matrix.T.astype(basis.dtype)
        if self.diagonal is None:
            return Covariance(factor, None, basis)
        if (
            matrix.count_nonzero(axis=0).max() <= 1
        ):  # each coefficient goes to one place, so they stay independent
            return Covariance(factor, (matrix * matrix) @ self.diagonal, basis)
        root = sparse.csr_array((matrix * np.sqrt(self.diagonal)).T)
        return Covariance.stacked([Covariance(factor, None, basis), Covariance(root.toarray().T)])

    @classmethod
    def stacked(cls, terms: "list[Covariance]") -> "Covariance":
        """The sum of covariances."""
        size, rank = terms[0].size, sum(term.factor.shape[1] for term in terms)
        require_memory(16 * size * rank, "This covariance", "Use fewer features.")
        factor = np.hstack([t.factor if t.basis is None else t.basis.T @ t.factor for t in terms])
        diagonals = [term.diagonal for term in terms if term.diagonal is not None]
        if rank > size:
            factor = linalg.qr(factor.T, mode="r")[0][:size].T
        return cls(factor, np.sum(diagonals, axis=0) if diagonals else None)

    def widened(self, more: np.ndarray) -> "Covariance":
        """Σ + more moreᵀ, for a few columns (1+k, q), in the same form and precision."""
        more = more.astype(self.factor.dtype)
        if self.basis is None:
            return Covariance(np.hstack([self.factor, more]), self.diagonal)
        factor = linalg.block_diag(self.factor, np.eye(more.shape[1], dtype=more.dtype))
        if sparse.issparse(self.basis):
            return Covariance(
                factor, self.diagonal, sparse.vstack([self.basis, sparse.csr_array(more.T)], "csr")
            )
        return Covariance(factor, self.diagonal, np.vstack([self.basis, more.T]))

    def scaled(self, multiple: float) -> "Covariance":
        """The covariance of `multiple` · β."""
        diagonal = None if self.diagonal is None else multiple**2 * self.diagonal
        return Covariance(float(multiple) * self.factor, diagonal, self.basis)

    def variances(self) -> np.ndarray:
        """The diagonal of Σ, (1+k,)."""
        total = np.zeros(self.size) if self.diagonal is None else self.diagonal.copy()
        for block in blocks(self.factor.shape[1], self.size):
            part = self.factor[:, block] if self.basis is None else self.basis.T @ self.factor[:, block]
            total += np.vecdot(part, part)
        return total

    def sample(self, normal: np.ndarray) -> np.ndarray:
        """Turn standard normal numbers, (n, `sources`), into draws of N(0, Σ), (n, 1+k)."""
        rank = self.factor.shape[1]
        draws = self.unwhiten(normal[:, :rank])
        return draws if self.diagonal is None else draws + normal[:, rank:] * np.sqrt(self.diagonal)

    @property
    def sources(self) -> int:
        """How many independent normal numbers make one draw."""
        return self.factor.shape[1] + (0 if self.diagonal is None else self.size)


def square_root(matrix: np.ndarray) -> np.ndarray:
    """F with F Fᵀ = matrix, (D, rank), from the lower triangle of a positive semi-definite matrix.

    The matrix is overwritten if it is in Fortran order.
    """
    spread = np.sqrt(np.maximum(np.diag(matrix), 0))
    spread[spread == 0] = 1
    matrix = np.asfortranarray(matrix)
    matrix /= spread
    matrix /= spread[:, None]
    (pstrf,) = linalg.get_lapack_funcs(("pstrf",), (matrix,))
    factor, pivots, rank, _ = pstrf(matrix, lower=True, overwrite_a=True, tol=20 * np.finfo(matrix.dtype).eps)
    place = np.argsort(pivots)
    for j in range(rank):  # a column at a time, so that a large factor is never copied
        factor[:j, j] = 0
        factor[:, j] = factor[place, j] * spread
    return factor[:, :rank]
