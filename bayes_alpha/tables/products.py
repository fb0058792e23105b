"""Finding out by trial whether a function of a table is affine, given the categories of some columns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import dense
from bayes_alpha.tables.affine import affine_map, reproduces
from bayes_alpha.tables.asking import Refused, Transform, apply
from bayes_alpha.tables.probes import check_rows, origin_and_step
from bayes_alpha.tables.schema import Schema

MOST_CELLS = 2**26  # in the map, half a gigabyte


class Expansion(NamedTuple):
    """transform(x) = (1, `with_products`(encoded x, pairs)) @ matrix."""

    pairs: np.ndarray
    matrix: sparse.csr_array


def with_products(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Encoded rows, and then a product for each of the `pairs` (q, 2): an indicator, and another column."""
    return np.hstack([rows, rows[:, pairs[:, 0]] * rows[:, pairs[:, 1]]]) if len(pairs) else rows


def expansion(schema: Schema, transform: Transform, values: np.ndarray) -> Expansion | None:
    """With no pairs if it is affine, and None if they would not do. The table has no missing cells."""
    if (matrix := affine_map(schema, transform, values)) is not None:
        return Expansion(np.empty((0, 2), int), matrix)
    try:
        return _with_pairs(schema, transform, values) if schema.categories else None
    except Refused:
        return None


def _with_pairs(schema: Schema, transform: Transform, values: np.ndarray) -> Expansion | None:
    """From the origin's output, its change under each move, and what two moves at once add to that."""
    origin, step = origin_and_step(schema, values)
    step[schema.dummy_columns] = 1 - 2 * origin[schema.dummy_columns]
    # Each move: the feature, its new value, the encoded column that it changes, and by how much.
    listed = [(j, origin[j] + step[j], j, step[j]) for j in range(schema.size) if j not in schema.categories]
    for j, columns in schema.indicators.items():
        listed += [(j, code, column, 1.0) for code, column in enumerate(columns) if code != origin[j]]
    feature, cell, column, size = (np.array(field) for field in zip(*listed, strict=True))

    def after(*moves: np.ndarray) -> np.ndarray:
        probes = np.tile(origin, (len(moves[0]), 1))
        for each in moves:
            probes[np.arange(len(each)), feature[each]] = cell[each]
        return dense(apply(transform, schema.table(probes, precise=True))).astype(float)

    base = dense(apply(transform, schema.table(origin[None], precise=True)))
    alone = after(np.arange(len(feature))) - base

    def together(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        extra = after(a, b) - base - alone[a] - alone[b]
        return extra * (np.abs(extra) > 1e-9 * (np.abs(base) + np.abs(alone[a]) + np.abs(alone[b])))

    # Of two categorical features, the one with more categories is taken as given.
    order = sorted(set(feature.tolist()), key=lambda j: len(schema.categories.get(j, ())))
    found, cells = [], 0
    for i, given in enumerate(order):
        levels = np.flatnonzero(feature == given)
        for other in order[:i] if given in schema.categories else ():
            moves = np.flatnonzero(feature == other)
            if together(levels, np.resize(moves, len(levels))).any():
                if (cells := cells + len(levels) * len(moves) * base.size) > MOST_CELLS:
                    return None
                a, b = np.repeat(levels, len(moves)), np.tile(moves, len(levels))
                found.append((column[a], column[b], together(a, b) / size[b, None]))
    if not found:
        return None

    first, second, products = map(np.concatenate, zip(*found, strict=True))
    start, linear = schema.encode(origin[None])[0], np.zeros((schema.width, base.size))
    linear[column] = alone / size[:, None]
    offset = base - start @ linear
    np.subtract.at(linear, first, products * start[second, None])
    pairs, matrix = np.c_[first, second], sparse.csr_array(np.vstack([offset, linear, products]))
    checks = check_rows(schema, values)
    expected = apply(transform, schema.table(checks, precise=True))
    return (
        Expansion(pairs, matrix)
        if reproduces(matrix, with_products(schema.encode(checks), pairs), expected)
        else None
    )
