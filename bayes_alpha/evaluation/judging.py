"""Reading one belief's points for another."""

import numpy as np
import xarray as xr

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs import Belief
from bayes_alpha.tables.common import reencoded
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.rows import as_table, take_rows

GAP_ERRORS = 3  # Monte Carlo errors, which chance exceeds in three rows of a thousand


def chosen_points(judge: Belief, result: xr.Dataset, chosen: np.ndarray, goal: Goal) -> tuple[Matrix, Goal]:
    """The points where `chosen` (row, alpha) holds, in its order, encoded for `judge`, with their goals."""
    table = take_rows(as_table(result["x_adv"]), np.flatnonzero(chosen))
    return reencoded(judge.schema, table), goal.take(np.nonzero(chosen)[0])


def ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """total / count, and NaN where nothing was counted."""
    return total / np.where(count > 0, count, np.nan)
