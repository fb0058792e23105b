"""The rows on which a user's function is tried."""

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense, evenly_spaced
from bayes_alpha.tables.schema import Schema

CHECKED_ROWS = 200  # of the user's own, on which a structure that was found by trial must hold
MOST_CELLS = 2**21  # in such rows, once encoded
FAR = 1000  # steps of about a standard deviation, beyond any clipping that a pipeline has learnt


def origin_and_step(schema: Schema, values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """A complete row, made of each column's first value, and a step from it along each column."""
    origin = np.zeros(schema.size) if sparse.issparse(values) else values[0].astype(float)
    for j in np.flatnonzero(np.isnan(origin)):
        origin[j] = np.nan_to_num(values[np.isnan(values[:, j]).argmin(), j])
    spread = np.ones(schema.size) if schema.spread is None else schema.spread
    # A power of two, so that a column that is passed through gets a slope of exactly one.
    return origin, 2.0 ** np.ceil(np.log2(np.where(spread > 0, spread, 1.0) + np.abs(origin)))


def telling_rows(schema: Schema, values: Matrix, evenly: int, width: int) -> np.ndarray:
    """Positions of rows spread through the table, and of each column's extremes, where special codes lie."""
    room = 1 + MOST_CELLS // width
    chosen = evenly_spaced(values.shape[0], min(values.shape[0], evenly, room))
    if sparse.issparse(values) or len(chosen) == len(values) or 2 * schema.size > room:
        return chosen
    cells = values[:, schema.is_number[: schema.size]]
    ends = [(cells == end.reduce(cells, axis=0)).argmax(axis=0) for end in (np.fmin, np.fmax)]
    return np.unique(np.concatenate([chosen, *ends]))


def far_rows(schema: Schema, values: Matrix) -> np.ndarray:
    """Two rows far outside the table, and two off its grid. No two columns move in proportion."""
    origin, step = origin_and_step(schema, values)
    wobble = np.cos(np.arange(schema.size)) + 2
    return origin + np.outer([-FAR, -0.37, 0.37, FAR], step * wobble * schema.is_number[: schema.size])


def _every_category(schema: Schema, row: np.ndarray) -> np.ndarray:
    """Copies of a row in which every category occurs, however rare, each time beside other ones."""
    counts = [*map(len, schema.categories.values()), *(len(group.seen) for group in schema.dummies)]
    count = min(max(CHECKED_ROWS, *counts), MOST_CELLS // schema.width) if any(counts) else 0
    rows, rng = np.tile(row, (count, 1)), np.random.default_rng(0)  # a fixed design
    for j, known in schema.categories.items():
        rows[:, j] = rng.permutation(count) % len(known) if known else row[j]
    for group in schema.dummies:
        chosen = np.array([*group.seen, -1])[rng.permutation(count) % (len(group.seen) + group.has_baseline)]
        rows[:, group.columns] = chosen[:, None] == group.columns
    return rows


def check_rows(schema: Schema, values: Matrix) -> Matrix:
    """Some of the table's rows, and then rows outside it, which end in the `far_rows`."""
    own, far = values[telling_rows(schema, values, CHECKED_ROWS, schema.size)], far_rows(schema, values)
    rows = np.vstack([dense(own).astype(float), _every_category(schema, far[2]), far])
    return sparse.csr_array(rows) if sparse.issparse(values) else rows


def made_up_rows(schema: Schema) -> np.ndarray:
    """Values that stand for a training table which is gone: all over its range, and with every category."""
    assert schema.extent is not None
    rows = _every_category(schema, schema.extent[0])
    rows = rows if len(rows) else np.tile(schema.extent[0], (CHECKED_ROWS, 1))
    shares = (
        np.random.default_rng(0).permuted(np.linspace(0, 1, len(rows)) * np.ones((schema.size, 1)), axis=1).T
    )
    numbers = schema.extent[0] + shares * np.ptp(schema.extent, axis=0)
    for dtype, columns in schema.layout.number_types:
        numbers[:, columns] = numbers[:, columns] if dtype.kind == "f" else numbers[:, columns].round()
    return np.where(schema.is_number[: schema.size], numbers, rows)
