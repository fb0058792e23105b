"""Products that treat dense and sparse, single and double precision rows alike, in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

type Matrix = Any  # an ndarray or a SciPy CSR array; they share no type

BLOCK_ELEMENTS = 2**22  # 32 MB of floats: enough to repay a call, and a small part of any machine's memory
# A model's score is trusted to this share of the sum of its terms: eight roundings in single precision.
SCORE_ROUNDING = 2.0**-21


def blocks(n_rows: int, width: int, elements: int = BLOCK_ELEMENTS) -> Iterator[slice]:
    """Slices that cover `n_rows`, so that a block of `width` numbers a row holds about `elements`."""
    step = max(1, elements // max(width, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def row_blocks(X: Matrix) -> Iterator[slice]:
    """Blocks for a product with X, which may cast a dense one and leaves a sparse one as it is."""
    return blocks(X.shape[0], 1 if sparse.issparse(X) else X.shape[1])


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def affine(X: Matrix, matrix: Matrix, offset: np.ndarray | float | None = None) -> np.ndarray:
    """X @ matrix + offset, dense and in double precision.

    A matrix is held in single precision only when it is large, so X is cast down rather than the matrix up.
    """
    if matrix.dtype == np.float32:
        X = X.astype(np.float32, copy=False)
    product = dense(X @ matrix).astype(float, copy=False)
    if offset is not None:
        product += offset
    return product


def row_scores(X: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """b + wᵀx, (n, C), for coefficients (C, 1+k) with the intercept first."""
    return affine(X, coefficients[:, 1:].T, coefficients[:, 0])


def evenly_spaced(n_rows: int, most: int) -> np.ndarray:
    """The positions of at most `most` rows, from the first to the last."""
    return np.unique(np.linspace(0, n_rows - 1, most).astype(int))


def row_squares(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Σⱼ Xᵢⱼ² weightsⱼ."""
    X = X.astype(float, copy=False)
    return (X * X) @ weights
