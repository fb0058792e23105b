"""The step when some columns are whole numbers or categories.

The relaxed optimum is rounded, and the continuous columns make up the difference. Where that is not within a
hair of the relaxation's bound, a search of the lattice follows. Every candidate is a valid point.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.continuous import Continuous
from bayes_alpha.solvers.gaussian.reduced import DENSE_LIMIT, Batch, Frame, keep, take

CLOSE = 5e-3  # a rounded point within this share of the bound is not searched further
ROUNDS = 4


class Found(NamedTuple):
    """Points, (n, k), their levels and costs, and the ceiling around each where z is out of its reach."""

    points: np.ndarray
    level: np.ndarray
    cost: np.ndarray
    ceiling: np.ndarray


class Mixed:
    """Solves batches with integer columns or switches, given a method for all the numeric columns."""

    def __init__(self, relaxed: Continuous, feasible: FeasibleSet) -> None:
        self.relaxed, self.feasible, self.frame = relaxed, feasible, relaxed.frame
        smooth = np.flatnonzero(feasible.movable & ~feasible.integer)
        self.smooth = relaxed
        if feasible.whole.any():
            self.smooth = Continuous(self._over(smooth, feasible.scale[smooth].astype(float)), relaxed.norm)

    def _over(self, columns: np.ndarray, scale: np.ndarray) -> Frame:
        return Frame(self.frame.mean, self.frame.cov, columns, scale)

    def solve(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The points, (n, k), and the best level found where z was not reached, else NaN, (n,)."""
        feasible, rows = self.feasible, np.arange(len(batch.X))
        best = self._judge(batch, feasible.nearest(batch.X, *batch.box()))
        cheapest_switch = min((switch.cost for switch in feasible.switches), default=np.inf)
        lift = np.zeros(len(rows))
        for _ in range(ROUNDS):
            loose = self._complete(
                self.relaxed, batch._replace(z=batch.z + lift), best.points[rows], feasible.indicators
            )
            rounded = feasible.nearest(loose.points, *batch.box())
            keep(best, rows, self._settle(batch, rounded) if feasible.whole.any() else loose, batch.z)
            shortest = best.cost[rows] <= np.minimum(loose.cost, cheapest_switch) * (1 + CLOSE)
            highest = (best.level[rows] >= loose.ceiling - 1e-4) & (not feasible.switches)
            doubtful = ~np.where(best.level[rows] >= batch.z, shortest & (lift == 0), highest)
            if not doubtful.any():
                break
            rows, batch, lift, before = (
                rows[doubtful],
                take(batch, doubtful),
                lift[doubtful],
                best.points[rows[doubtful]],
            )
            keep(
                best, rows, self._settle(batch, self._search(batch, before, loose.points[doubtful])), batch.z
            )

            # Before a row is given up: other categories give another relaxation, and one that aims higher
            # leaves more room for rounding.
            switched = (best.points[rows] != before)[:, feasible.indicators].any(axis=1)
            possible = np.isnan(loose.ceiling[doubtful]) & feasible.whole.any()
            again = (best.level[rows] < batch.z) & (switched | possible)
            if not again.any():
                break
            lift = np.where(possible, 30 * lift + 0.3, lift)
            rows, batch, lift = rows[again], take(batch, again), lift[again]
        return best.points, best.ceiling

    def _judge(self, batch: Batch, points: np.ndarray, ceiling: np.ndarray | None = None) -> Found:
        level, cost = self.frame.level(points, batch.sign), self.feasible.distance(batch.X, points)
        level[cost > self.feasible.budget] = -np.inf
        return Found(
            points, level, cost, np.where(level >= batch.z, np.nan, level) if ceiling is None else ceiling
        )

    def _complete(self, method: Continuous, batch: Batch, points: np.ndarray, fixed: np.ndarray) -> Found:
        """The optimum over the method's columns, with the `fixed` ones as they are in `points`."""
        start = np.where(fixed, points, batch.X)
        budget = self.feasible.remaining(batch.budget, self.feasible.distance(batch.X, start))
        return self._judge(batch, *method.solve(batch._replace(X=start, budget=budget)))

    def _settle(self, batch: Batch, points: np.ndarray) -> Found:
        """Valid points, or the same with their continuous columns solved for, whichever is better."""
        found = self._judge(batch, points)
        if len(self.smooth.frame.columns):
            completed = self._complete(
                self.smooth, batch, points, self.feasible.indicators | self.feasible.whole
            )
            keep(found, np.arange(len(points)), completed, batch.z)
        return found

    @cached_property
    def _everything(self) -> Frame:
        return self._working(self.frame.columns)

    def _working(self, numeric: np.ndarray) -> Frame:
        columns = np.concatenate([numeric, *(switch.owned for switch in self.feasible.switches)])
        return self._over(columns, np.ones(len(columns)))

    def _search(self, batch: Batch, points: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """Search the lattice from `points`. A wide problem uses the columns that gain the most."""
        from bayes_alpha.solvers.gaussian.branching import search_rows  # loads Numba

        if self.frame.is_dense:
            return search_rows(self._everything, self.feasible, batch, points)
        low, high = (edge[:, self.frame.index] for edge in batch.box())
        start, slope = batch.X[:, self.frame.index], batch.sign[:, None] * self.frame.slope
        gains = np.abs((loose[:, self.frame.index] - start) / self.frame.scale * slope)
        # A sparse relaxation leaves room for more columns, so the steepest that can help come next.
        spare = np.abs(slope) * np.where(slope > 0, high > start, low < start)
        share = sum(part / (part.max(axis=1, keepdims=True) + 1e-300) for part in (gains, spare))
        numeric = self.frame.columns[np.sort(np.argsort(-np.max(share, axis=0))[:DENSE_LIMIT])]
        # The search cannot move the other columns, so they must start where the relaxation wants them.
        return search_rows(
            self._working(numeric), self.feasible, batch, self.feasible.nearest(loose, *batch.box())
        )
