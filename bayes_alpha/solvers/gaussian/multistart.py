"""The first-order method from several starts: for wide problems, and for those that are not convex."""

import numpy as np

from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian.first_order import (
    PROGRESS,
    iterate,
    meets_bound,
    misses_hyperplane,
    moments,
    no_candidates,
)
from bayes_alpha.solvers.gaussian.problems import PointProblems, Solution, StepProblems
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian

BRIEF = 60  # iterations: enough for a well-conditioned row, and the active set suits the others better
FAR_START = 1e3  # a multiple of the best step; a supremum is often at infinity, which steps near slowly
NEAR_TIP = 1e-3  # a step that leaves less than this share of the row's variance is near the cone's tip
SMOOTHING = 10.0 ** np.arange(-2, -11, -2)  # shares of the row's variance, added to round off that tip
RESTARTS = 4  # rounds of new starts; a row goes on to the next only if the last one helped
SINGLE_MOVES = 2  # starts a round that move one column: the best, and one in case it is a dead end
POWER_STEPS = 2  # random directions are multiplied by S up to this often, so that they differ in their tilt


def solve(gaussian: ReducedGaussian, norm: float, rows: PointProblems) -> tuple[Solution, np.ndarray]:
    """The best steps found, and that every row is finished."""
    problems = gaussian.in_steps(rows)
    search = _Search(gaussian, problems, norm)
    search.run_from(np.arange(len(problems.z)), search.least_step)
    search.raise_missed()
    search.approach_tip()
    if gaussian.is_dense:
        search.restart()
    search.prove()
    best = search.best
    ceiling = np.where(best.attained >= problems.z, np.nan, best.attained)
    return Solution(best.points, ceiling, best.proven), np.ones(len(ceiling), dtype=bool)


def solve_below(
    lowest: float, gaussian: ReducedGaussian, norm: float, rows: PointProblems
) -> tuple[Solution, np.ndarray]:
    """`solve`, given that a z of `lowest` or more has no positive ceiling, so that zero is aim enough."""
    unchanged = rows.z < lowest
    found, finished = solve(gaussian, norm, rows._replace(z=np.where(unchanged, rows.z, 0.0)))
    return found._replace(proven=found.proven & (unchanged | ~np.isnan(found.ceiling))), finished


def solve_briefly(gaussian: ReducedGaussian, norm: float, rows: PointProblems) -> tuple[Solution, np.ndarray]:
    """The steps after a few iterations from one start, and which are finished: those proven shortest."""
    problems = gaussian.in_steps(rows)
    best = iterate(gaussian, problems, norm, np.clip(0.0, problems.low, problems.high), iterations=BRIEF)
    proven = meets_bound(gaussian, problems, norm, best, best.points, gaussian.times(best.points))
    proven &= problems.z > 0
    return Solution(best.points, np.full(len(proven), np.nan), proven), proven


class _Search:
    """The stages of `solve`, each of which improves `best`."""

    def __init__(self, gaussian: ReducedGaussian, problems: StepProblems, norm: float) -> None:
        self.gaussian, self.problems, self.norm = gaussian, problems, norm
        self.least_step = np.clip(0.0, problems.low, problems.high)
        self.best: Candidates = no_candidates(self.least_step)

    def run_from(self, rows: np.ndarray, start: np.ndarray, raise_z_score: bool = False) -> None:
        some = take(self.problems, rows)
        found = iterate(self.gaussian, some, self.norm, start.clip(some.low, some.high), raise_z_score)
        self.best.keep_better(rows, found._replace(proven=None), some.z)
        self.best.proven[rows] |= found.proven  # a bound that one step meets, any shorter one meets too

    def raise_missed(self) -> None:
        """Look for the ceiling of each row that missed z. Without restarts, look from far away as well."""
        best, z = self.best, self.problems.z
        if len(rows := np.flatnonzero(best.attained < z)):
            self.run_from(rows, best.points[rows], raise_z_score=True)
        rows = np.flatnonzero((best.attained < z) & np.isinf(self.problems.budget))
        if len(rows) and not self.gaussian.is_dense:
            self.run_from(rows, FAR_START * best.points[rows], raise_z_score=True)

    def approach_tip(self) -> None:
        """Near the cone's tip σ has a kink, and the steps shrink to nothing. Smooth it, less at each stage.

        Added variance errs on the safe side only for z > 0, and proves nothing of the true problem.
        """
        problems, best = self.problems, self.best
        sigma = moments(problems, best.points, self.gaussian.times(best.points))[1]
        if not len(rows := np.flatnonzero((problems.z > 0) & (sigma**2 < NEAR_TIP * problems.variance))):
            return
        some, start = take(problems, rows), self.least_step[rows]
        for share in SMOOTHING:
            found = iterate(
                self.gaussian, some._replace(variance=some.variance * (1 + share)), self.norm, start
            )
            best.keep_better(rows, found._replace(proven=None), some.z)
            start = found.points

    def restart(self) -> None:
        """Start again from steps as long as the best one, or as long as is allowed if that missed z."""
        best, rows = self.best, np.arange(len(self.problems.z))
        for seed in range(RESTARTS):
            some = take(self.problems, rows)
            to_beat = best.attained[rows] + PROGRESS, best.distance[rows] * (1 - PROGRESS)
            longest = np.minimum(some.budget, length(some.high - some.low, self.norm))
            radius = np.where(best.attained[rows] < some.z, longest, best.distance[rows])
            for start in _single_moves(self.gaussian, some, radius) + self._random_steps(radius, seed):
                self.run_from(rows, start, raise_z_score=True)
            if not len(rows := rows[better(best.attained[rows], best.distance[rows], *to_beat, some.z)]):
                return

    def _random_steps(self, radius: np.ndarray, seed: int) -> list[np.ndarray]:
        """Steps of this length, each (n, c), both ways along random directions tilted to most variance."""
        gram, steps = self.gaussian.gram, []
        directions = np.random.default_rng(seed).normal(size=(POWER_STEPS + 1, len(gram)))
        for count in range(1, POWER_STEPS + 1):
            directions[:count] = directions[:count] @ gram / (self.gaussian.variances.max() or 1.0)
        for direction in np.sign(directions) if self.norm == np.inf else directions:
            step = np.outer(radius, direction / (length(direction, self.norm) or 1.0))
            steps += [step, -step]
        return steps

    def prove(self) -> None:
        """Try the bounds of a convex problem, z ≥ 0, on the rows that are not yet proven."""
        gaussian, best = self.gaussian, self.best
        unproven, reached = ~best.proven & (self.problems.z >= 0), best.attained >= self.problems.z
        if len(rows := np.flatnonzero(unproven & reached)):
            some, u = take(self.problems, rows), best.points[rows]
            best.proven[rows] = meets_bound(gaussian, some, self.norm, take(best, rows), u, gaussian.times(u))
        if len(rows := np.flatnonzero(unproven & ~reached)):
            best.proven[rows] = misses_hyperplane(gaussian, take(self.problems, rows), self.norm)


def _single_moves(gaussian: ReducedGaussian, problems: StepProblems, radius: np.ndarray) -> list[np.ndarray]:
    """The best moves of one column by the radius, each (n, c). Without bounds one is the ℓ1 optimum."""
    n, c = problems.slope.shape
    moves = np.hstack(
        [np.maximum(problems.low, -radius[:, None]), np.minimum(problems.high, radius[:, None])]
    )
    growth = 2 * np.tile(problems.cross, 2) + moves * np.tile(gaussian.variances, 2)
    variance = np.maximum(problems.variance[:, None] + moves * growth, problems.margin[:, None] ** 2)
    score = problems.score[:, None] + moves * np.tile(problems.slope, 2)
    steps = []
    for choice in np.argsort(-score / np.sqrt(variance))[:, :SINGLE_MOVES].T:
        steps.append(np.zeros((n, c)))
        steps[-1][np.arange(n), choice % c] = moves[np.arange(n), choice]
    return steps
