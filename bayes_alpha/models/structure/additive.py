"""Preprocessing as a sum of one function of each feature: jumps, as of bins, and curves, as of logarithms."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.models.structure.columnwise import Columnwise
from bayes_alpha.models.structure.records import Curves, Forest, Structure
from bayes_alpha.tables.asking import Refused
from bayes_alpha.tables.schema import Schema


class Additive(NamedTuple):
    """A transformation's m columns: `curves`, and `jumps` (J, m) where a `feature` is above a `threshold`.

    The tables may be sparse.
    """

    curves: Curves
    feature: np.ndarray
    threshold: np.ndarray
    jumps: Matrix

    def times(self, coefficients: np.ndarray) -> Structure:
        """Linear scores of the columns, for coefficients (H, 1+m)."""
        slopes = np.array(coefficients[:, 1:].T, float, order="C")
        curves = self.curves._replace(table=np.array(self.curves.table @ slopes, order="C"))
        stumps = Forest.of_stumps(self.feature, self.threshold, self.jumps @ slopes)
        return Structure(coefficients[:, 0].astype(float), stumps, curves)

    @classmethod
    def of_encoding(cls, schema: Schema) -> "Additive":
        """A schema's own encoded columns."""
        knots, ones, starts = [], [], [0]
        for j in range(schema.size):
            indicators = schema.indicators.get(j, np.arange(0)).tolist()
            missing = [indicators.pop()] if j in schema.missing else []
            columns = (indicators or [None]) if j in schema.categories else [None, j]
            ones += [(starts[-1] + i, c) for i, c in enumerate(columns + missing) if c is not None]
            knots += [*range(len(columns)), np.nan]
            starts.append(len(knots))
        table = sparse.lil_array((len(knots), schema.width))
        table[*np.reshape(ones, (-1, 2)).T] = 1
        for group, baseline in schema.baselines.items():  # one less their sum
            table[starts[group[0]] : starts[group[0] + 1], baseline] = 1
            table[[starts[j] + 1 for j in group], baseline] = [0] + [-1] * (len(group) - 1)
        curves = Curves(
            np.array(starts),
            np.array(knots, dtype=float),
            table.tocsr(),
            schema.is_number[: schema.size].copy(),
        )
        return cls(curves, np.empty(0), np.empty(0), np.empty((0, schema.width)))

    @classmethod
    def of_columns(cls, columns: Columnwise) -> "Additive":
        """Raises `Refused` if a column is nowhere finite."""
        schema, owner, outputs = columns.schema, columns.owner, columns.outputs
        is_stepwise = schema.is_number[owner] & _is_staircase(columns)
        knot, column = np.nonzero((outputs[1:] != outputs[:-1]) & is_stepwise)
        before, after = outputs[knot, column], outputs[knot + 1, column]
        places = np.c_[owner[column], columns.crossings(column, (before + after) / 2, knot)]
        places, which = np.unique(places, axis=0, return_inverse=True)
        jumps = sparse.csr_array((after - before, (which, column)), (len(places), len(owner)))

        smooth, knots, tables = np.where(is_stepwise, outputs[0], outputs), [], []
        for j in range(schema.size):
            own = smooth[:, owner == j]
            rows = np.unique(columns.knots[:, j], return_index=True)[1]
            if not len(rows := rows[np.isfinite(own[rows]).all(axis=1)]):
                raise Refused("a column is nowhere finite")
            rows = rows[:1] if (own[rows] == own[rows[0]]).all() else rows
            knots.append(np.r_[columns.knots[rows, j], np.nan])
            tables.append(np.vstack([own[rows], np.nan_to_num(columns.missing[owner == j])]))
        table = sparse.block_diag(list(map(sparse.coo_array, tables)), "csr")[
            :, np.argsort(np.argsort(owner, kind="stable"))
        ]
        counts = np.array([len(own) for own in knots])
        slopes = schema.is_number[: schema.size] & (counts > 2)
        curves = Curves(np.r_[0, counts.cumsum()], np.concatenate(knots), table, slopes)
        return cls(curves, places[:, 0], places[:, 1], jumps)


def _is_staircase(columns: Columnwise) -> np.ndarray:
    """The columns that are whole numbers, or that stay for a while at most of the values that they take."""
    outputs = columns.outputs
    is_new = np.diff(columns.knots, axis=0)[:, columns.owner] > 0
    changes = np.diff(outputs, axis=0) != 0
    fleeting = (changes[1:] & changes[:-1]).sum(axis=0)
    is_flat = (~changes & is_new).any(axis=0) & np.isfinite(outputs).all(axis=0)
    return is_flat & ((outputs == np.rint(outputs)).all(axis=0) | (2 * fleeting < changes.sum(axis=0)))


def linear_structure(schema: Schema, coefficients: Matrix) -> Structure:
    """For coefficients (H, 1+k) on the encoded columns."""
    return Additive.of_encoding(schema).times(dense(coefficients))
