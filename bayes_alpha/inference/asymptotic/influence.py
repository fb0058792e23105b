"""The sampling covariance of a large fit with one score, from each row's influence A⁻¹z̃ᵢ, by Cholesky alone.

With W the rows' information, B = I − W^½ Z̃A⁻¹Z̃ᵀW^½ takes responses to residuals, so Bᵢᵢ is one less the
leverage. Leaving row i out moves the fit by its influence times rᵢ/Bᵢᵢ, and the squares of these moves sum to
the jackknife's covariance.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_alpha._util.arrays import blocks, dense, row_squares
from bayes_alpha._util.memory import require_memory
from bayes_alpha.beliefs.covariance import Covariance, square_root
from bayes_alpha.inference.fit_problem import FitProblem

# Single precision serves data that are in it, while it still resolves the penalty beside the data's
# curvature.
MOST_SINGLE_CONDITION = 3e6


class Influence(NamedTuple):
    """On the model's own columns.

    Attributes
    ----------
    noise : (n,) array
        The variance that each row's residual was given.
    kept, kept_squared : (n,) arrays
        The diagonals of B and B².
    trace : float
        The summed variance of the slopes.
    """

    covariance: Covariance
    noise: np.ndarray
    kept: np.ndarray
    kept_squared: np.ndarray
    trace: float


def _precision(problem: FitProblem, curvature: np.ndarray) -> type:
    surrogate = problem.surrogate
    bounded = (
        curvature.sum() * (problem.unit @ problem.unit) < MOST_SINGLE_CONDITION * surrogate.penalty.ridge
    )
    return np.float32 if surrogate.design.dtype == np.float32 and bounded else np.float64


def _refuse_if_too_large(problem: FitProblem, side: int, dtype: type, extra: float = 0) -> None:
    job = f"The covariance of {problem.n:,} rows by {problem.width:,} columns"
    require_memory(
        (2.2 * side**2 + extra) * np.dtype(dtype).itemsize,
        job,
        "Fit on fewer rows or features, or use ba.bootstrap.",
    )


def tall(problem: FitProblem, curvature: np.ndarray, squares: np.ndarray | None) -> Influence:
    """For n ≥ k: a factor (1+m, k).

    `curvature` (n,) is the diagonal of W. `squares` are the weighted squared residuals, or None for the
    plug-in.
    """
    dtype, k = _precision(problem, curvature), problem.width
    _refuse_if_too_large(problem, k, dtype)
    syrk = linalg.get_blas_funcs("syrk", dtype=dtype)
    every = list(blocks(problem.n, k, max(2**22, min(1024 * k, 2**24))))
    hessian = np.zeros((k, k), dtype, order="F")
    for block in every:
        rows = problem.working_rows(block, dtype)
        rows *= np.sqrt(curvature[block, None])
        syrk(1.0, rows.T, beta=1.0, c=hessian, lower=True, overwrite_c=True)
    hessian[np.diag_indices(k)] += problem.ridge
    try:
        factor = linalg.cho_factor(hessian, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            "The columns are collinear, or the classes separated. Refit with a ridge penalty."
        ) from None

    total, noise = np.zeros((k, k), dtype, order="F"), curvature.copy()
    kept, lengths = np.empty((2, problem.n))
    for block in every:
        rows = problem.working_rows(block, dtype)
        moves = linalg.cho_solve(factor, rows.T, check_finite=False).T
        kept[block] = np.maximum(1 - curvature[block] * np.vecdot(moves, rows), 1e-3)
        lengths[block] = row_squares(moves[:, problem.lead :], problem.unit**-2)
        if squares is not None:
            noise[block] = squares[block] / kept[block] ** 2
        moves *= np.sqrt(noise[block, None])
        syrk(1.0, moves.T, beta=1.0, c=total, lower=True, overwrite_c=True)
    del factor, hessian
    kept_squared = kept - curvature * problem.surrogate.penalty.ridge * lengths
    root = square_root(total)
    on_model: np.ndarray = np.empty((root.shape[1], 1 + len(problem.unit)), dtype)
    for block in blocks(len(on_model), k):
        on_model[block] = problem.to_model(root.T[block])[:, 0]
    return Influence(Covariance(on_model.T), noise, kept, kept_squared, noise @ lengths)


def wide(problem: FitProblem, curvature: np.ndarray, squares: np.ndarray | None) -> Influence:
    """For k > n: the influences are combinations of the rows, so only their n × n weights are computed."""
    surrogate, n = problem.surrogate, problem.n
    design, ridge = surrogate.design, surrogate.penalty.ridge
    if not ridge:
        raise ValueError(
            f"{problem.width:,} coefficients cannot be told from {n:,} rows. Refit with a ridge penalty."
        )
    dtype, is_sparse = _precision(problem, curvature), sparse.issparse(design)
    _refuse_if_too_large(problem, n, dtype, 0 if is_sparse else n * problem.width)

    # The basis is the rows, after one for the intercept. A free intercept centres them at their weighted
    # mean.
    total = curvature.sum()
    centre = (
        (curvature / total).astype(design.dtype) @ design
        if problem.free_intercept
        else np.zeros(design.shape[1])
    )
    constant = 1 / surrogate.penalty.intercept**2 if problem.lead and not problem.free_intercept else 0.0
    if is_sparse:
        rows = design.astype(dtype)
        first = (constant - rows @ centre)[:, None]
        basis = sparse.block_array(
            [[sparse.eye_array(1), None], [sparse.csr_array(first), rows]], format="csr", dtype=dtype
        )
        kernel = np.vstack([dense(rows[block] @ rows.T) for block in blocks(n, n)]).T
    else:
        basis = np.zeros((n + 1, 1 + design.shape[1]), dtype)
        rows = np.subtract(design, centre, out=basis[1:, 1:], casting="same_kind")
        basis[0, 0], basis[1:, 0] = 1, constant - rows @ centre.astype(dtype)
        kernel = (rows @ rows.T).T
    kernel += dtype(constant)
    if problem.free_intercept:
        means = kernel @ (curvature / total).astype(dtype)
        kernel -= means
        kernel -= means[:, None] - dtype(means @ curvature / total)
    root: np.ndarray = np.sqrt(curvature).astype(dtype)
    kernel *= root / dtype(ridge)
    kernel *= root[:, None]
    kernel[np.diag_indices(n)] += 1

    factor = np.zeros((n + 1, n), dtype)
    residual_maker = factor[1:]
    cholesky = linalg.cholesky(kernel, lower=True, overwrite_a=True, check_finite=False)
    upper = linalg.get_lapack_funcs("potri", (cholesky,))(cholesky, lower=True, overwrite_c=True)[0].T
    for block in blocks(n, n, 2**20):
        np.add(upper[block], upper[:, block].T, out=residual_maker[block])
        residual_maker[block, block] -= np.diag(np.diag(upper)[block])
        if problem.free_intercept:
            residual_maker[block] -= np.outer(root[block] / dtype(total), root)
    kept, kept_squared = (
        np.diag(residual_maker).astype(float),
        np.vecdot(residual_maker, residual_maker).astype(float),
    )
    noise = curvature if squares is None else squares / kept**2
    trace = (noise / curvature) @ (kept - kept_squared) / ridge
    residual_maker *= root[:, None] / dtype(ridge)
    residual_maker *= np.sqrt(noise / curvature).astype(dtype)
    factor[0] = np.sqrt(noise) / total * problem.free_intercept
    return Influence(Covariance(factor, basis=basis), noise, kept, kept_squared, trace)
