"""The step when some columns are whole numbers or categories.

The relaxed optimum is rounded, and the continuous columns make up the difference. Where that is not close to
the relaxation's bound, a search of the lattice follows. Every candidate is a valid point, and keeps its cost
even if it misses z, so that of two equal misses the nearer wins.
"""

from functools import cached_property

import numpy as np

from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.problems import TINY, TOLERANCE, PointProblems, Solution, Solver
from bayes_alpha.solvers.gaussian.reduced import DENSE_LIMIT, ReducedGaussian

CLOSE = 5e-3  # a rounded point within this share of the bound is not searched further
CLOSE_TO_CEILING = 1e-4  # nor is one this near to the relaxation's highest z-score
# A row that rounding leaves short is relaxed again, aiming higher: by 0.3, 9 and 280, which is in effect as
# high as the relaxation can go.
ROUNDS, FIRST_OVERSHOOT, OVERSHOOT_GROWTH = 4, 0.3, 30


class Mixed:
    """Solves problems with integer columns or switches.

    Parameters
    ----------
    gaussian : ReducedGaussian
        Over the movable numeric columns.
    feasible : FeasibleSet
    relaxed, continuous : Solver
        Over all of those columns as real numbers, and over those that are not whole.
    """

    def __init__(
        self, gaussian: ReducedGaussian, feasible: FeasibleSet, relaxed: Solver, continuous: Solver
    ) -> None:
        self.gaussian, self.feasible, self.relaxed, self.continuous = gaussian, feasible, relaxed, continuous
        self.any_whole = bool(feasible.whole.any())
        self.any_continuous = bool((feasible.movable & ~feasible.integer).any())
        self.discrete = feasible.indicators | feasible.whole
        self.cheapest_switch = min((switch.cost for switch in feasible.switches), default=np.inf)

    def solve(self, problems: PointProblems) -> Solution:
        """The best points found. The ceiling of one that misses z is the best z-score found around it."""
        feasible, z = self.feasible, problems.z
        best = self._evaluate(problems, feasible.nearest(problems.X, *problems.box()))
        incumbents = _Incumbents(best, np.where(best.attained >= z, np.nan, best.attained), np.arange(len(z)))
        overshoot = np.zeros(len(z))
        for attempt in range(ROUNDS):
            aimed = problems._replace(z=problems.z + overshoot) if attempt else problems
            solution = self._complete(self.relaxed, aimed, best.points[incumbents.rows], feasible.indicators)
            relaxed = self._evaluate(problems, solution.x)
            if attempt == 0:
                least = self._least_cost(z, solution, relaxed)
            if self.any_whole:
                self._offer(problems, incumbents, feasible.nearest(solution.x, *problems.box()))
            else:
                incumbents.offer(relaxed, solution.ceiling, problems.z)

            doubtful = ~self._close_enough(problems.z, incumbents, relaxed, solution.ceiling, overshoot)
            if not doubtful.any():
                break
            problems, incumbents.rows = take(problems, doubtful), incumbents.rows[doubtful]
            switched = self._search(problems, incumbents, solution.x[doubtful])

            # Before a row is given up: other categories give another relaxation, and one that aims higher
            # leaves more room for rounding.
            roundable = np.isnan(solution.ceiling[doubtful]) & self.any_whole
            again = (best.attained[incumbents.rows] < problems.z) & (switched | roundable)
            if not again.any():
                break
            overshoot = overshoot[doubtful]
            overshoot = np.where(roundable, OVERSHOOT_GROWTH * overshoot + FIRST_OVERSHOOT, overshoot)[again]
            problems, incumbents.rows = take(problems, again), incumbents.rows[again]
        return Solution(best.points, incumbents.ceiling, self._proven(z, best, least))

    def _least_cost(self, z: np.ndarray, solution: Solution, relaxed: Candidates) -> np.ndarray:
        """A lower bound on the cost of reaching z without a switch, (n,): the relaxation's, if proven."""
        cost = np.where(np.isnan(solution.ceiling), relaxed.distance, np.inf)
        return np.where(solution.confirmed(relaxed.attained, z), cost, 0.0)

    def _proven(self, z: np.ndarray, best: Candidates, least: np.ndarray) -> np.ndarray:
        """A point either makes no switch and costs `least` or more, or costs at least the cheapest switch."""
        shortest = best.distance <= np.minimum(least, self.cheapest_switch) * (1 + TOLERANCE)
        return np.where(best.attained >= z, shortest, np.isinf(least) & (not self.feasible.switches))

    def _close_enough(
        self,
        z: np.ndarray,
        incumbents: "_Incumbents",
        relaxed: Candidates,
        ceiling: np.ndarray,
        overshoot: np.ndarray,
    ) -> np.ndarray:
        """Which incumbents are nearly as short as the relaxation, or miss z and are nearly as high, (n,)."""
        attained, distance = (
            incumbents.best.attained[incumbents.rows],
            incumbents.best.distance[incumbents.rows],
        )
        shortest = distance <= np.minimum(relaxed.distance, self.cheapest_switch) * (1 + CLOSE)
        highest = (attained >= ceiling - CLOSE_TO_CEILING) & (not self.feasible.switches)
        return np.where(attained >= z, shortest & (overshoot == 0), highest)

    def _evaluate(self, problems: PointProblems, points: np.ndarray) -> Candidates:
        """The points with their z-scores and costs. One that is over budget attains nothing."""
        z_score, cost = (
            self.gaussian.z_score(points, problems.sign),
            self.feasible.distance(problems.X, points),
        )
        z_score[cost > self.feasible.budget] = -np.inf
        return Candidates(points, z_score, cost)

    def _complete(
        self, solver: Solver, problems: PointProblems, points: np.ndarray, fixed: np.ndarray
    ) -> Solution:
        """The optimum over the solver's columns, with the `fixed` ones as they are in `points`."""
        if not np.count_nonzero(fixed):
            return solver(problems)
        start = np.where(fixed, points, problems.X)
        budget = self.feasible.remaining(problems.budget, self.feasible.distance(problems.X, start))
        return solver(problems._replace(X=start, budget=budget))

    def _offer(self, problems: PointProblems, incumbents: "_Incumbents", points: np.ndarray) -> None:
        """Offer valid points, and then the same with their continuous columns solved for."""
        found = self._evaluate(problems, points)
        incumbents.offer(found, np.where(found.attained >= problems.z, np.nan, found.attained), problems.z)
        if self.any_continuous:
            solution = self._complete(self.continuous, problems, points, self.discrete)
            incumbents.offer(self._evaluate(problems, solution.x), solution.ceiling, problems.z)

    def _search(self, problems: PointProblems, incumbents: "_Incumbents", relaxed: np.ndarray) -> np.ndarray:
        """Search the lattice, offer what is found, and return which incumbents changed a category, (n,)."""
        from bayes_alpha.solvers.gaussian.lattice_rows import search_rows  # loads Numba

        before = incumbents.best.points[incumbents.rows]
        if self.gaussian.is_dense:
            gaussian, start = self._over_everything, before
        else:
            # The search cannot move the other columns, so they must start where the relaxation wants them.
            gaussian = self._over(self._most_useful(problems, relaxed))
            start = self.feasible.nearest(relaxed, *problems.box())
        self._offer(problems, incumbents, search_rows(gaussian, self.feasible, problems, start))
        return (incumbents.best.points[incumbents.rows] != before)[:, self.feasible.indicators].any(axis=1)

    def _most_useful(self, problems: PointProblems, relaxed: np.ndarray) -> np.ndarray:
        """The `DENSE_LIMIT` numeric columns that gain the most in the relaxed points of any row."""
        gaussian = self.gaussian
        low, high = (edge[:, gaussian.index] for edge in problems.box())
        start, slope = problems.X[:, gaussian.index], problems.sign[:, None] * gaussian.slope
        gains = np.abs((relaxed[:, gaussian.index] - start) / gaussian.scale * slope)
        # A sparse relaxation leaves room for more columns, so the steepest that can help come next.
        spare = np.abs(slope) * np.where(slope > 0, high > start, low < start)
        share = sum(part / (part.max(axis=1, keepdims=True) + TINY) for part in (gains, spare))
        return gaussian.columns[np.sort(np.argsort(-np.max(share, axis=0))[:DENSE_LIMIT])]

    @cached_property
    def _over_everything(self) -> ReducedGaussian:
        return self._over(self.gaussian.columns)

    def _over(self, numeric: np.ndarray) -> ReducedGaussian:
        """The belief in raw units, over these numeric columns and then each switch's own."""
        columns = np.concatenate([numeric, *(switch.owned for switch in self.feasible.switches)])
        return self.gaussian.over(columns, np.ones(len(columns)))


class _Incumbents:
    """The `best` candidate of every problem, the `ceiling` that came with it, and the `rows` still open."""

    def __init__(self, best: Candidates, ceiling: np.ndarray, rows: np.ndarray) -> None:
        self.best, self.ceiling, self.rows = best, ceiling, rows

    def offer(self, found: Candidates, ceiling: np.ndarray, z: np.ndarray) -> None:
        """`Candidates.keep_better` for the open rows, with each winner's ceiling."""
        best, rows = self.best, self.rows
        gained = better(found.attained, found.distance, best.attained[rows], best.distance[rows], z)
        if np.count_nonzero(gained) < len(rows):
            rows, found, ceiling = rows[gained], take(found, gained), ceiling[gained]
        best.put(rows, found)
        self.ceiling[rows] = ceiling
