"""The linear algebra of one Newton step: (A'WA + E)·v = A'θ + ρ.

A is (n, k) and W a positive diagonal. E is an arrow: a diagonal, bordered by its last one or two rows and
columns. Near the optimum the entries of W and E span more than twenty orders of magnitude.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayes_alpha.training.norms import Array

_JITTER = 4 * np.finfo(float).eps


class Arrow(NamedTuple):
    """The symmetric matrix diag(`diagonal`) + B + B', where B is zero but for its last columns, `border`."""

    diagonal: Array
    border: Array

    def add_to(self, matrix: Array) -> Array:
        """Add this matrix to `matrix` (k, k), in place."""
        width = self.border.shape[1]
        matrix[:, -width:] += self.border
        matrix[-width:] += self.border.T
        matrix.flat[:: len(matrix) + 1] += self.diagonal
        return matrix

    def times(self, vector: Array) -> Array:
        """The product with `vector` (k,)."""
        width = self.border.shape[1]
        product = self.diagonal * vector + self.border @ vector[-width:]
        product[-width:] += vector @ self.border
        return product


class _Factor:
    """An LU factorisation of a symmetric matrix, which the border makes indefinite."""

    def __init__(self, matrix: Array) -> None:
        # Pivoting is only meaningful once the rows have one scale. The jitter survives collinear columns.
        self.scale = (np.abs(matrix.diagonal()) + 1e-200) ** -0.5
        matrix *= self.scale
        matrix *= self.scale[:, None]
        matrix.flat[:: len(matrix) + 1] *= 1 + _JITTER
        self.lu, self.pivots, _ = lapack.dgetrf(matrix.T, overwrite_a=True)

    def solve(self, right: Array) -> Array:
        return self.scale * lapack.dgetrs(self.lu, self.pivots, self.scale * right)[0]


class Gram:
    """Computes A'WA for one A (n, k), of which only the column `moving` changes between calls.

    Under the squared loss W tends to the sample `weight`, except on the few rows that are fitted exactly. So
    on large tall problems the ordinary rows share one factor on a product that is computed once. Newton's
    step is then inexact by a share that vanishes with the barrier; the certificate does not rely on it.
    """

    def __init__(self, A: Array, moving: int, weight: Array | None) -> None:
        n, k = A.shape
        self.A, self.moving, self.scratch = A, moving, np.empty_like(A)
        self.weight = weight if n > 10 * k and n * k * k > 2e6 else None
        if self.weight is not None:
            self.base = A.T @ A if (self.weight == 1).all() else self._exact(self.weight)

    def insist_on_exact(self) -> None:
        """Give up the shortcut."""
        self.weight = None

    def _exact(self, W: Array) -> Array:
        np.multiply(self.A, np.sqrt(W)[:, None], out=self.scratch)
        return self.scratch.T @ self.scratch

    def __call__(self, W: Array) -> Array:
        if self.weight is None:
            return self._exact(W)
        ratio = W / self.weight
        sample = np.sort(ratio[:: len(W) // 100 + 1])
        typical = sample[len(sample) // 2]
        ordinary = (ratio > 0.5 * typical) & (ratio < 1.5 * typical)
        if np.count_nonzero(ordinary) < 0.7 * len(W):
            return self._exact(W)
        factor, others = ratio[ordinary].mean(), np.flatnonzero(~ordinary)
        rows = self.A[others]
        gram = factor * self.base + (rows.T * (W - factor * self.weight)[others]) @ rows
        rounded = np.where(ordinary, factor * self.weight, W)
        gram[self.moving] = gram[:, self.moving] = (rounded * self.A[:, self.moving]) @ self.A
        return gram


class TallSystem:
    """The normal equations, in O(nk²)."""

    def __init__(self, gram: Gram, W: Array, E: Arrow) -> None:
        self.A, self.factor = gram.A, _Factor(E.add_to(gram(W)))

    def solve(self, theta: Array, rho: Array, refine: bool) -> tuple[Array, Array]:
        """v (k,) and Av (n,)."""
        step = self.factor.solve(theta @ self.A + rho)
        return step, self.A @ step


class WideSystem:
    """The same equations through an (n, n) matrix, in O(n²k), for A with `m` columns that E penalises.

    With ξ = θ − WAv they read Ev − A'ξ = ρ and ξ/W + Av = θ/W. Woodbury's identity would eliminate all of v,
    dividing by diagonal entries that tend to zero. Those columns are kept, in a second Schur complement.
    """

    def __init__(self, gram: Gram, W: Array, E: Arrow, m: int, tiny: float) -> None:
        A, scratch = gram.A, gram.scratch
        n, k = A.shape
        self.A, self.W, self.E = A, W, E
        smallest = E.diagonal[:m].argsort()
        ranked = E.diagonal[smallest]
        # At most n entries tend to zero, unless columns repeat; `tiny` catches those.
        cutoff = max(1e-3 * ranked[min(3 * n // 2, m - 1)], tiny)
        count = min(int(ranked.searchsorted(cutoff)), 3 * n + 50)
        self.kept = np.concatenate([smallest[:count], np.arange(m, k)])
        self.inverse = np.zeros(k)
        self.inverse[:m] = 1 / E.diagonal[:m]
        self.inverse[self.kept] = 0

        np.multiply(A, np.sqrt(self.inverse), out=scratch)
        self.lower = _cholesky(scratch @ scratch.T, 1 / W)
        self.width = width = E.border.shape[1]
        self.coupling = self.inverse[:, None] * E.border
        columns = A[:, self.kept]
        columns[:, -width:] -= A @ self.coupling
        self.whitened = self._whiten(columns)
        schur = Arrow(E.diagonal[self.kept], E.border[self.kept]).add_to(self.whitened.T @ self.whitened)
        schur[-width:, -width:] -= E.border.T @ self.coupling
        self.factor = _Factor(schur)

    def _whiten(self, right: Array, transpose: bool = False) -> Array:
        return lapack.dtrtrs(self.lower, right, lower=True, trans=transpose)[0]

    def _eliminate(self, target: Array, rho: Array) -> tuple[Array, Array]:
        """v and ξ, where `target` is θ/W."""
        rest = self._whiten(target - self.A @ (self.inverse * rho))
        right = rho[self.kept] + rest @ self.whitened
        right[-self.width :] -= rho @ self.coupling
        kept = self.factor.solve(right)
        xi = self._whiten(rest - self.whitened @ kept, transpose=True)
        step = self.inverse * (rho + xi @ self.A) - self.coupling @ kept[-self.width :]
        step[self.kept] = kept
        return step, xi

    def solve(self, theta: Array, rho: Array, refine: bool) -> tuple[Array, Array]:
        """v (k,) and Av (n,), after one round of iterative refinement if `refine`."""
        A, W = self.A, self.W
        step, xi = self._eliminate(theta / W, rho)
        if refine:
            more = self._eliminate((theta - xi) / W - A @ step, rho + xi @ A - self.E.times(step))
            step, xi = step + more[0], xi + more[1]
        # The caller multiplies Av by W, which would blow up the product's rounding error where W is large.
        return step, np.where(W > 1, (theta - xi) / W, A @ step)


def _cholesky(gram: Array, diagonal: Array) -> Array:
    """The lower factor of `gram` + diag(`diagonal`), nudged until it exists: rows may be dependent."""
    diagonal = diagonal + gram.diagonal()
    for jitter in _JITTER * 100.0 ** np.arange(8):
        np.fill_diagonal(gram, diagonal * (1 + jitter))
        lower, failed = lapack.dpotrf(gram.T, lower=True, clean=False)
        if not failed:
            break
    return lower
