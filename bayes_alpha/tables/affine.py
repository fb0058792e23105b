"""Find out, by trying it, whether a transformation of a table is affine in the encoded columns."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha.tables.arrays import Matrix, blocks, dense
from bayes_alpha.tables.schema import Schema

type Transform = Callable[[Any], Any]


def apply(transform: Transform, table: Any) -> Matrix:
    """`transform` of a table of our own, as an array. It may hold NaN outside the transformation's domain."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # about unseen categories and the like, in rows that are ours
        return as_matrix(transform(table))


def as_matrix(output: Any) -> Matrix:
    """A transformer's output as a dense or CSR array of numbers."""
    if sparse.issparse(output):
        return sparse.csr_array(output)
    array = np.asarray(output.to_numpy(dtype=float) if isinstance(output, pd.DataFrame) else output)
    return array if array.dtype.kind in "fiu" else array.astype(float)


def with_tolerances(schema: Schema, transform: Transform, values: Matrix) -> Schema:
    """The schema, told where `transform` accepts missing cells and unseen categories."""

    def accepted(features: list[int], cell: Callable[[int], float], trial: Schema) -> frozenset[int]:
        def works(columns: list[int]) -> bool:
            probe = dense(values[:1]).astype(float)
            probe[0, columns] = [cell(j) for j in columns]
            try:
                output = dense(apply(transform, trial.table(probe)))
            except Exception:  # a refusal is the answer sought, and each library has its own exception for it
                return False
            return len(output) == 1 and bool(np.isfinite(output).all())

        if not features or works(features):
            return frozenset(features)
        # One by one is affordable only for a table of ordinary width; wider ones are alike in all columns.
        return frozenset(j for j in features if works([j])) if len(features) <= 512 else frozenset()

    unused = frozenset(j for j, known in schema.categories.items() if not known)
    opened = replace(schema, open=frozenset(schema.categories))
    words = [j for j, known in schema.categories.items() if set(known) != {False, True}]
    unseen = accepted(words, lambda j: len(schema.categories[j]), opened)
    schema = replace(schema, open=unseen | unused)
    features = [] if sparse.issparse(values) else list(range(schema.size))
    return replace(schema, missing=accepted(features, lambda _: np.nan, schema))


def affine_map(schema: Schema, transform: Transform, values: Matrix) -> sparse.csr_array | None:
    """The matrix A, (1+k, m), with transform(x) = (1, encoded x) A, or None if there is none.

    A comes from changing one feature at a time. It is then checked on rows of `values`, and far outside them,
    where a clipping step shows itself.
    """
    is_sparse = sparse.issparse(values)
    origin, step = _origin_and_step(schema, values)

    # Each change: the feature, its new value, the encoded column that it measures, and by how much that moves.
    changes = [(j, origin[j] + step[j], j, step[j]) for j in np.flatnonzero(schema.is_number)]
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
            output = apply(transform, schema.table(probes)).astype(float)
            base = output[[0]]
            change = output[1:] - (base[np.zeros(count, int)] if sparse.issparse(base) else base)
            slopes.append(sparse.csr_array(change) * (1 / moves[block, None]))
        checks = check_rows(schema, values)
        expected = dense(apply(transform, schema.table(checks.copy())))
    except ValueError:  # a step refused a probe as outside its domain, which an affine one never does
        return None
    scatter = sparse.csr_array(
        (np.ones(len(measured)), (measured, np.arange(len(measured)))), (schema.width, len(measured))
    )
    linear = sparse.csr_array(scatter @ sparse.vstack(slopes))
    for j in schema.missing - schema.categories.keys():  # a missing number also takes its own column to zero
        column = schema.indicators[j][-1]
        linear = linear + sparse.csr_array(([origin[j]], ([column], [j])), (schema.width,) * 2) @ linear
    offset = dense(base) - schema.encode(origin[None]) @ linear

    encoded = schema.encode(checks)
    error = np.abs(dense(encoded @ linear) + offset - expected)
    size = (
        dense(abs(encoded) @ abs(linear))
        + np.abs(offset)
        + 1e-3 * np.abs(expected).max(axis=1, keepdims=True)
    )
    if not (error <= 1e-6 * size).all():
        return None
    return sparse.vstack([sparse.csr_array(offset), linear], format="csr")


def _origin_and_step(schema: Schema, values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    origin = np.zeros(schema.size) if sparse.issparse(values) else np.nan_to_num(values[0].astype(float))
    spread = np.ones(schema.size) if schema.spread is None else schema.spread
    # A power of two, so that a column that is passed through gets a slope of exactly one.
    return origin, 2.0 ** np.ceil(np.log2(np.where(spread > 0, spread, 1.0) + np.abs(origin)))


def check_rows(schema: Schema, values: Matrix) -> Matrix:
    """Rows spread through the table, and four far outside it."""
    n, step = values.shape[0], _origin_and_step(schema, values)[1]
    rows = dense(values[np.linspace(0, n - 1, min(n, 200, 1 + 2**21 // schema.size)).astype(int)]).astype(
        float
    )
    wobble = np.cos(np.arange(schema.size)) + 2
    far = rows[0] + np.outer([-1000, -0.37, 0.37, 1000], step * wobble * schema.is_number[: schema.size])
    rows = np.vstack([rows, far])
    return sparse.csr_array(rows) if sparse.issparse(values) else rows


def with_intercept(matrix: sparse.csr_array) -> sparse.csr_array:
    """From `affine_map`'s A, the (1+k, 1+m) matrix that takes coefficients on the output to the encoded columns."""
    return sparse.hstack([sparse.eye_array(matrix.shape[0], 1), matrix], format="csr")


def translation(new: Schema, old: Schema) -> sparse.csr_array | None:
    """The matrix that takes coefficients from one schema of the same features to another; None if they agree."""
    same_order = old.layout.names is None or old.layout.names == new.layout.names
    if same_order and (old.categories, old.open, old.missing) == (new.categories, new.open, new.missing):
        return None
    matrix = affine_map(new, lambda table: old.encode(old.read(table).values), np.zeros((1, new.size)))
    assert matrix is not None
    return with_intercept(matrix)
