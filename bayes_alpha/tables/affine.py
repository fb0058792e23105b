"""Finding out by trial whether a function of a table is affine."""

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.tables.asking import Refused, Transform, apply
from bayes_alpha.tables.probes import check_rows, origin_and_step
from bayes_alpha.tables.schema import Schema


def affine_map(schema: Schema, transform: Transform, values: Matrix) -> sparse.csr_array | None:
    """The matrix A, (1+k, m), with transform(x) = (1, encoded x) A, or None if there is none.

    A comes from changing one feature at a time. It is then checked on rows of `values`, and far outside them,
    where a clipping step shows itself.
    """
    is_sparse = sparse.issparse(values)
    origin, step = origin_and_step(schema, values)

    # Each change: the feature, its new value, the encoded column that it measures, and how far that moves.
    changes = [(j, origin[j] + step[j], j, step[j]) for j in np.flatnonzero(schema.is_number).tolist()]
    changes += [(j, 1 - origin[j], j, 1 - 2 * origin[j]) for j in schema.dummy_columns]
    for j, columns in schema.indicators.items():
        cells = np.arange(len(columns), dtype=float)
        cells[-1] = np.nan if j in schema.missing else cells[-1]
        changes += [(j, cell, column, 1.0) for cell, column in zip(cells, columns, strict=True)]
    features, cells, measured, moves = (np.array(field) for field in zip(*changes, strict=True))

    slopes = []
    try:
        for block in blocks(len(changes), 1 if is_sparse else schema.size):
            count = block.stop - block.start
            if is_sparse:
                places = (np.arange(1, count + 1, dtype=np.int32), features[block].astype(np.int32))
                probes = sparse.csr_array((cells[block], places), shape=(count + 1, schema.size))
            else:
                probes = np.tile(origin, (count + 1, 1))
                probes[np.arange(1, count + 1), features[block]] = cells[block]
            output = apply(transform, schema.table(probes, precise=True)).astype(float)
            base = output[[0]]
            change = output[1:] - (base[np.zeros(count, int)] if sparse.issparse(base) else base)
            slopes.append(sparse.csr_array(change) * (1 / moves[block, None]))
        checks = check_rows(schema, values)
        expected = dense(apply(transform, schema.table(checks, precise=True)))
    except Refused:  # a step refused a probe as outside its domain, which an affine one never does
        return None
    scatter = sparse.csr_array(
        (np.ones(len(measured)), (measured, np.arange(len(measured)))), (schema.width, len(measured))
    )
    linear = sparse.csr_array(scatter @ sparse.vstack(slopes))
    for j in schema.missing - schema.categories.keys():  # a missing number also takes its own column to zero
        column = schema.indicators[j][-1]
        linear = linear + sparse.csr_array(([origin[j]], ([column], [j])), (schema.width,) * 2) @ linear
    offset = dense(base) - schema.encode(origin[None]) @ linear

    matrix = sparse.vstack([sparse.csr_array(offset), linear], format="csr")
    return matrix if reproduces(matrix, schema.encode(checks), expected) else None


def reproduces(matrix: sparse.csr_array, encoded: Matrix, expected: Matrix) -> bool:
    """Whether (1, encoded) @ matrix is `expected`, up to rounding in single precision."""
    offset, linear, expected = dense(matrix[[0]]), matrix[1:], dense(expected)
    if 4 * linear.nnz > np.prod(
        linear.shape
    ):  # as for the scores of many draws, which BLAS multiplies far faster
        linear = linear.toarray()
    error = np.abs(dense(encoded @ linear) + offset - expected)
    terms = dense(abs(encoded) @ abs(linear)) + np.abs(offset)
    sizes = np.abs(expected).max(axis=1, keepdims=True)  # a row may be all zeros, as at a scaler's minimum
    return bool((error <= 1e-6 * (terms + 1e-3 * np.maximum(sizes, np.median(sizes)))).all())


def with_intercept(matrix: sparse.csr_array) -> sparse.csr_array:
    """From `affine_map`'s A, the (1+k, 1+m) matrix from coefficients on the output to encoded ones."""
    return sparse.hstack([sparse.eye_array(matrix.shape[0], 1), matrix], format="csr")
