"""Find out, by trying it, whether a transformation of a table is affine in the encoded columns."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense, evenly_spaced
from bayes_alpha.tables.schema import Schema

type Transform = Callable[[Any], Any]

WIDEST_PROBE = 512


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


def with_tolerances(
    schema: Schema, transform: Transform, values: Matrix, groups: np.ndarray | None = None
) -> Schema:
    """The schema, told where `transform` accepts missing cells and unseen categories.

    A refusal does not say which feature caused it, so each is then tried alone, unless `groups` (p,) gives
    the same number to those that are treated alike.
    """
    origin = _origin_and_step(schema, values)[0]
    if (
        groups is None
    ):  # one by one is affordable only at an ordinary width; wider tables are alike throughout
        groups = np.arange(schema.size) * (schema.size <= WIDEST_PROBE)
    # An encoder accepts a missing cell in just those columns where it was fitted on one.
    alike = groups if sparse.issparse(values) else 2 * groups + np.isnan(values).any(axis=0)

    def accepted(features: np.ndarray, cells: np.ndarray, trial: Schema) -> frozenset[int]:
        if not len(features):
            return frozenset()
        row = np.arange(len(features))
        if len(features) > WIDEST_PROBE:
            row = np.unique(alike[features], return_inverse=True)[1]
        probes = np.tile(origin, (int(row.max()) + 1, 1))
        probes[row, features] = cells[features]
        try:
            output = dense(apply(transform, trial.table(probes)))
            return frozenset(features[np.isfinite(output).all(axis=1)[row]].tolist())
        except Exception:  # a refusal is the answer sought, and each library has its own exception for it
            kinds = np.unique(alike[features])
            parts = [features[alike[features] == kind] for kind in kinds] if len(kinds) > 1 else []
            return frozenset().union(*(accepted(part, cells, trial) for part in parts))

    unused = frozenset(j for j, known in schema.categories.items() if not known)
    words = [j for j, known in schema.categories.items() if not all(isinstance(v, bool) for v in known)]
    next_code = np.array([len(schema.categories.get(j, ())) for j in range(schema.size)])
    unseen = accepted(np.array(words), next_code, replace(schema, open=unused.union(words)))
    schema = replace(schema, open=unseen | unused)
    features = np.arange(0 if sparse.issparse(values) else schema.size)
    return replace(schema, missing=accepted(features, np.full(schema.size, np.nan), schema))


def affine_map(schema: Schema, transform: Transform, values: Matrix) -> sparse.csr_array | None:
    """The matrix A, (1+k, m), with transform(x) = (1, encoded x) A, or None if there is none.

    A comes from changing one feature at a time. It is then checked on rows of `values`, and far outside them,
    where a clipping step shows itself.
    """
    is_sparse = sparse.issparse(values)
    origin, step = _origin_and_step(schema, values)

    # Each change: the feature, its new value, the encoded column that it measures, and by how much that
    # moves.
    changes = [(j, origin[j] + step[j], j, step[j]) for j in np.flatnonzero(schema.is_number).tolist()]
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

    matrix = sparse.vstack([sparse.csr_array(offset), linear], format="csr")
    return matrix if reproduces(matrix, schema.encode(checks), expected) else None


def reproduces(matrix: sparse.csr_array, encoded: Matrix, expected: Matrix) -> bool:
    """Whether (1, encoded) @ matrix is `expected`, up to rounding in single precision."""
    offset, linear, expected = dense(matrix[[0]]), matrix[1:], dense(expected)
    error = np.abs(dense(encoded @ linear) + offset - expected)
    terms = dense(abs(encoded) @ abs(linear)) + np.abs(offset)
    return bool((error <= 1e-6 * (terms + 1e-3 * np.abs(expected).max(axis=1, keepdims=True))).all())


def _origin_and_step(schema: Schema, values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """A complete row, made of each column's first value, and a step from it along each column."""
    origin = np.zeros(schema.size) if sparse.issparse(values) else values[0].astype(float)
    for j in np.flatnonzero(np.isnan(origin)):
        origin[j] = np.nan_to_num(values[np.isnan(values[:, j]).argmin(), j])
    spread = np.ones(schema.size) if schema.spread is None else schema.spread
    # A power of two, so that a column that is passed through gets a slope of exactly one.
    return origin, 2.0 ** np.ceil(np.log2(np.where(spread > 0, spread, 1.0) + np.abs(origin)))


def spread_through(n_rows: int, width: int, most: int) -> np.ndarray:
    """Evenly spaced row positions, fewer in a wide table."""
    return evenly_spaced(n_rows, min(n_rows, most, 1 + 2**21 // width))


def check_rows(schema: Schema, values: Matrix) -> Matrix:
    """Rows spread through the table, and four far outside it."""
    origin, step = _origin_and_step(schema, values)
    rows = dense(values[spread_through(values.shape[0], schema.size, 200)]).astype(float)
    wobble = np.cos(np.arange(schema.size)) + 2
    far = origin + np.outer([-1000, -0.37, 0.37, 1000], step * wobble * schema.is_number[: schema.size])
    rows = np.vstack([rows, far])
    return sparse.csr_array(rows) if sparse.issparse(values) else rows


def with_intercept(matrix: sparse.csr_array) -> sparse.csr_array:
    """From `affine_map`'s A, the (1+k, 1+m) matrix from coefficients on the output to encoded ones."""
    return sparse.hstack([sparse.eye_array(matrix.shape[0], 1), matrix], format="csr")


def translation(new: Schema, old: Schema) -> sparse.csr_array | None:
    """The matrix that takes coefficients between two schemas of the same features; None if they agree."""
    same_order = old.layout.names is None or old.layout.names == new.layout.names
    if same_order and (old.categories, old.open, old.missing) == (new.categories, new.open, new.missing):
        return None
    matrix = affine_map(new, lambda table: old.encode(old.read(table).values), np.zeros((1, new.size)))
    assert matrix is not None
    return with_intercept(matrix)
