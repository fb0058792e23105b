"""Slopes by finite differences, for functions that may be flat in places and undefined in others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.tables.schema import Schema

STEP = 0.5  # standard deviations: wide enough to cross a tree's splits, and still local for a network
WIDENINGS = 3.0 ** np.arange(6)  # of the steps, for a row on a plateau; the last spans any table


class DifferenceSteps(NamedTuple):
    """The encoded `columns` along which a slope is wanted, and for each a length that counts as local.

    No step leaves the `domain` (2, columns) of the models, if they have one.
    """

    columns: np.ndarray
    lengths: np.ndarray
    domain: np.ndarray | None = None

    @classmethod
    def of(cls, schema: Schema, feasible: FeasibleSet) -> "DifferenceSteps":
        """Along each movable column. Without training data, its unit stands for its standard deviation."""
        columns = np.flatnonzero(feasible.movable)
        spread = feasible.scale[columns] if schema.spread is None else schema.spread[columns]
        lengths = STEP * np.where(spread > 0, spread, feasible.scale[columns])
        lengths = np.where(feasible.integer[columns], np.ceil(lengths), lengths)
        return cls(columns, lengths, None if feasible.domain is None else feasible.domain[:, columns])


NO_STEPS = DifferenceSteps(np.arange(0), np.empty(0))


def local_fit(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    steps: DifferenceSteps,
    width: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Values (n, m) and slopes (n, m, k) from one step up and one down each column.

    `function` takes points and the position of the row that each belongs to, and may need `width` numbers a
    point. A side where it is NaN is left out.
    """
    (n, k), count = rows.shape, len(steps.columns)
    value = np.nan_to_num(function(rows, np.arange(n)))
    slopes, flat = np.zeros((n, value.shape[1], k)), np.arange(n if count else 0)
    for lengths in steps.lengths * WIDENINGS[:, None]:
        for pairs in blocks(len(flat) * count, 2 * max(k, width)):
            row, which = np.divmod(np.arange(pairs.start, pairs.stop), count)
            at, column = flat[row], steps.columns[which]
            here, moves = rows[at, column], np.array([lengths[which], -lengths[which]])
            there = here + moves if steps.domain is None else np.clip(here + moves, *steps.domain[:, which])
            points = np.tile(rows[at], (2, 1, 1))
            points[:, np.arange(len(at)), column] = there
            rises = function(points.reshape(-1, k), np.tile(at, 2)).reshape(2, len(at), -1) - value[at]
            known = np.isfinite(rises)
            (up, down), (ahead, behind) = np.where(known, rises, 0.0), known * (there - here)[..., None]
            slopes[at, :, column] = (up - down) / np.where(ahead > behind, ahead - behind, np.inf)
        flat = flat[~slopes[flat].any(axis=(1, 2))]
    return value, slopes
