"""The step when some columns are whole numbers or categories.

The relaxed optimum is rounded, and the continuous columns make up the difference. Where that is not within a
hair of the relaxation's bound, a search of the lattice follows. Every candidate is a valid point.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.continuous import Continuous
from bayes_alpha.solvers.gaussian.problems import PointProblems
from bayes_alpha.solvers.gaussian.reduced import DENSE_LIMIT, ReducedGaussian, keep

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
        self.relaxed, self.feasible, self.gaussian = relaxed, feasible, relaxed.gaussian
        smooth = np.flatnonzero(feasible.movable & ~feasible.integer)
        self.smooth = relaxed
        if feasible.whole.any():
            self.smooth = Continuous(self._over(smooth, feasible.scale[smooth].astype(float)), relaxed.norm)

    def _over(self, columns: np.ndarray, scale: np.ndarray) -> ReducedGaussian:
        return ReducedGaussian(self.gaussian.mean, self.gaussian.cov, columns, scale)

    def solve(self, problems: PointProblems) -> tuple[np.ndarray, np.ndarray]:
        """The points, (n, k), and the best level found where z was not reached, else NaN, (n,)."""
        feasible, rows = self.feasible, np.arange(len(problems.X))
        best = self._judge(problems, feasible.nearest(problems.X, *problems.box()))
        cheapest_switch = min((switch.cost for switch in feasible.switches), default=np.inf)
        lift = np.zeros(len(rows))
        for _ in range(ROUNDS):
            loose = self._complete(
                self.relaxed, problems._replace(z=problems.z + lift), best.points[rows], feasible.indicators
            )
            rounded = feasible.nearest(loose.points, *problems.box())
            keep(best, rows, self._settle(problems, rounded) if feasible.whole.any() else loose, problems.z)
            shortest = best.cost[rows] <= np.minimum(loose.cost, cheapest_switch) * (1 + CLOSE)
            highest = (best.level[rows] >= loose.ceiling - 1e-4) & (not feasible.switches)
            doubtful = ~np.where(best.level[rows] >= problems.z, shortest & (lift == 0), highest)
            if not doubtful.any():
                break
            rows, problems, lift, before = (
                rows[doubtful],
                take(problems, doubtful),
                lift[doubtful],
                best.points[rows[doubtful]],
            )
            keep(
                best,
                rows,
                self._settle(problems, self._search(problems, before, loose.points[doubtful])),
                problems.z,
            )

            # Before a row is given up: other categories give another relaxation, and one that aims higher
            # leaves more room for rounding.
            switched = (best.points[rows] != before)[:, feasible.indicators].any(axis=1)
            possible = np.isnan(loose.ceiling[doubtful]) & feasible.whole.any()
            again = (best.level[rows] < problems.z) & (switched | possible)
            if not again.any():
                break
            lift = np.where(possible, 30 * lift + 0.3, lift)
            rows, problems, lift = rows[again], take(problems, again), lift[again]
        return best.points, best.ceiling

    def _judge(self, problems: PointProblems, points: np.ndarray, ceiling: np.ndarray | None = None) -> Found:
        level, cost = self.gaussian.z_score(points, problems.sign), self.feasible.distance(problems.X, points)
        level[cost > self.feasible.budget] = -np.inf
        return Found(
            points, level, cost, np.where(level >= problems.z, np.nan, level) if ceiling is None else ceiling
        )

    def _complete(
        self, method: Continuous, problems: PointProblems, points: np.ndarray, fixed: np.ndarray
    ) -> Found:
        """The optimum over the method's columns, with the `fixed` ones as they are in `points`."""
        start = np.where(fixed, points, problems.X)
        budget = self.feasible.remaining(problems.budget, self.feasible.distance(problems.X, start))
        return self._judge(problems, *method.solve(problems._replace(X=start, budget=budget)))

    def _settle(self, problems: PointProblems, points: np.ndarray) -> Found:
        """Valid points, or the same with their continuous columns solved for, whichever is better."""
        found = self._judge(problems, points)
        if len(self.smooth.gaussian.columns):
            completed = self._complete(
                self.smooth, problems, points, self.feasible.indicators | self.feasible.whole
            )
            keep(found, np.arange(len(points)), completed, problems.z)
        return found

    @cached_property
    def _everything(self) -> ReducedGaussian:
        return self._working(self.gaussian.columns)

    def _working(self, numeric: np.ndarray) -> ReducedGaussian:
        columns = np.concatenate([numeric, *(switch.owned for switch in self.feasible.switches)])
        return self._over(columns, np.ones(len(columns)))

    def _search(self, problems: PointProblems, points: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """Search the lattice from `points`. A wide problem uses the columns that gain the most."""
        from bayes_alpha.solvers.gaussian.lattice_rows import search_rows  # loads Numba

        if self.gaussian.is_dense:
            return search_rows(self._everything, self.feasible, problems, points)
        low, high = (edge[:, self.gaussian.index] for edge in problems.box())
        start, slope = problems.X[:, self.gaussian.index], problems.sign[:, None] * self.gaussian.slope
        gains = np.abs((loose[:, self.gaussian.index] - start) / self.gaussian.scale * slope)
        # A sparse relaxation leaves room for more columns, so the steepest that can help come next.
        spare = np.abs(slope) * np.where(slope > 0, high > start, low < start)
        share = sum(part / (part.max(axis=1, keepdims=True) + 1e-300) for part in (gains, spare))
        numeric = self.gaussian.columns[np.sort(np.argsort(-np.max(share, axis=0))[:DENSE_LIMIT])]
        # The search cannot move the other columns, so they must start where the relaxation wants them.
        return search_rows(
            self._working(numeric), self.feasible, problems, self.feasible.nearest(loose, *problems.box())
        )
