"""Finding out by trial which rows a function of a table accepts, and whether it is affine in them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense, evenly_spaced
from bayes_alpha._util.threads import quiet
from bayes_alpha.tables.rows import take_rows
from bayes_alpha.tables.schema import Schema

type Transform = Callable[[Any], Any]

WIDEST_PROBE = 512  # features; trying more than these one at a time takes seconds
CHECKED_ROWS = 200  # of the user's own, on which a structure that was found by trial must hold
FAR = 1000  # steps of about a standard deviation, beyond any clipping that a pipeline has learnt
DOMAIN_ROUNDS = 12  # of bisection in the logarithm, which put a domain's edge within 1% of its distance


class Refused(ValueError):
    """A user's model or transformer raised an error on a table."""


def ask(function: Transform, table: Any) -> Any:
    """A user's function of a table of our own making, without warnings about its names and its range."""
    try:
        with quiet(), np.errstate(all="ignore"):
            return function(table)
    except MemoryError:
        raise
    except Exception as error:  # each library has exceptions of its own
        raise Refused(f"{type(error).__name__}: {error}") from error


def apply(transform: Transform, table: Any) -> Matrix:
    """`ask`, as an array. It may hold NaN outside the transformation's domain."""
    return ask(lambda rows: as_matrix(transform(rows)), table)


def where_accepted(function: Transform, table: Any) -> tuple[np.ndarray, list]:
    """Which rows `function` accepts, and its outputs for them, in pieces.

    One row outside its domain makes it refuse a whole table, so that is halved until such rows stand alone.
    """
    n = table.shape[0]
    try:
        return np.ones(n, dtype=bool), [ask(function, table.copy())]
    except Refused:
        if n <= 1:
            return np.zeros(n, dtype=bool), []
    first, second = (
        where_accepted(function, take_rows(table, half)) for half in np.array_split(np.arange(n), 2)
    )
    return np.r_[first[0], second[0]], first[1] + second[1]


def as_matrix(output: Any) -> Matrix:
    """A transformer's output as a dense or CSR array of numbers."""
    if sparse.issparse(output):
        return sparse.csr_array(output)
    array = np.asarray(
        output.to_numpy(dtype=float, na_value=np.nan) if isinstance(output, pd.DataFrame) else output
    )
    return array if array.dtype.kind in "fiu" else array.astype(float)


def with_tolerances(
    schema: Schema, transform: Transform, values: Matrix, groups: np.ndarray | None = None
) -> Schema:
    """The schema, told where `transform` accepts missing cells and unseen categories.

    A refusal does not say which feature caused it, so each is then tried alone, unless `groups` (p,) gives
    the same number to those that are treated alike.
    """
    origin = _origin_and_step(schema, values)[0]
    if groups is None:  # a table too wide to try one by one is taken to be alike throughout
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
        except Refused:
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


def with_domain(schema: Schema, transform: Transform, values: Matrix) -> Schema:
    """The schema, told how far each number may go before `transform` refuses it, as splines and logs do."""

    def accepts(rows: Matrix) -> bool:
        try:
            ask(transform, schema.table(rows))
        except Refused:
            return False
        return True

    if sparse.issparse(values) or schema.size > WIDEST_PROBE or accepts(_far_rows(schema, values)):
        return schema
    origin, step = _origin_and_step(schema, values)
    is_whole = np.zeros(schema.size, dtype=bool)
    for dtype, columns in schema.layout.number_types:
        is_whole[columns] = dtype.kind != "f"

    def last_accepted(j: int, edge: float, outward: float) -> float:
        row, near, far, limit = origin[None].copy(), 1 / FAR**2, float(FAR), edge
        for done in range(1 + DOMAIN_ROUNDS):
            tried = np.sqrt(near * far) if done else far
            row[0, j] = np.rint(edge + tried * outward) if is_whole[j] else edge + tried * outward
            if not accepts(row):
                far = tried
            elif done:
                near, limit = tried, row[0, j]
            else:
                return outward * np.inf
        return limit

    domain = np.array([[-np.inf], [np.inf]]) + np.zeros(schema.size)
    for j in np.flatnonzero(schema.is_number[: schema.size] & ~np.isnan(values).all(axis=0)).tolist():
        domain[0, j] = last_accepted(j, np.nanmin(values[:, j]), -step[j])
        domain[1, j] = last_accepted(j, np.nanmax(values[:, j]), step[j])
    if schema.domain is not None:
        domain = np.array([np.maximum(domain[0], schema.domain[0]), np.minimum(domain[1], schema.domain[1])])
    return replace(schema, domain=domain) if np.isfinite(domain).any() else schema


def affine_map(schema: Schema, transform: Transform, values: Matrix) -> sparse.csr_array | None:
    """The matrix A, (1+k, m), with transform(x) = (1, encoded x) A, or None if there is none.

    A comes from changing one feature at a time. It is then checked on rows of `values`, and far outside them,
    where a clipping step shows itself.
    """
    is_sparse = sparse.issparse(values)
    origin, step = _origin_and_step(schema, values)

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


def _far_rows(schema: Schema, values: Matrix) -> np.ndarray:
    """Two rows far outside the table, and two off its grid. No two columns move in proportion."""
    origin, step = _origin_and_step(schema, values)
    wobble = np.cos(np.arange(schema.size)) + 2
    return origin + np.outer([-FAR, -0.37, 0.37, FAR], step * wobble * schema.is_number[: schema.size])


def check_rows(schema: Schema, values: Matrix) -> Matrix:
    """Rows spread through the table, and four outside it."""
    rows = dense(values[spread_through(values.shape[0], schema.size, CHECKED_ROWS)]).astype(float)
    rows = np.vstack([rows, _far_rows(schema, values)])
    return sparse.csr_array(rows) if sparse.issparse(values) else rows


def with_intercept(matrix: sparse.csr_array) -> sparse.csr_array:
    """From `affine_map`'s A, the (1+k, 1+m) matrix from coefficients on the output to encoded ones."""
    return sparse.hstack([sparse.eye_array(matrix.shape[0], 1), matrix], format="csr")
