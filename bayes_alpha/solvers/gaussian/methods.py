"""Which method solves which problem. All of that is decided here."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.mixed import Mixed
from bayes_alpha.solvers.gaussian.problems import PointProblems, Solution, Solver
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.spectral import Spectral

# In ℓ2 the active set factorises for every row. With more columns than this, products are tried first.
CHEAP_TO_FACTOR = 128

# A method gives a solution in steps, and says which rows, (n,), it has finished.
type Method = Callable[[PointProblems], tuple[Solution, np.ndarray]]


def solver_for(gaussian: ReducedGaussian, feasible: FeasibleSet) -> Solver:
    """The solver of every problem in this feasible set, given the belief over its movable columns."""
    relaxed = Continuous(gaussian, float(feasible.norm)).solve
    if not feasible.whole.any():
        return Mixed(gaussian, feasible, relaxed, relaxed).solve if feasible.switches else relaxed
    real = np.flatnonzero(feasible.movable & ~feasible.integer)
    rest = Continuous(gaussian.over(real, feasible.scale[real]), float(feasible.norm)).solve
    return Mixed(gaussian, feasible, relaxed, rest).solve


class Continuous:
    """Solves over the columns of a reduced Gaussian as real numbers, and leaves the others as they are."""

    def __init__(self, gaussian: ReducedGaussian, norm: float) -> None:
        self.gaussian, self.norm = gaussian, norm

    def _methods(self) -> Iterator[Method]:
        """The methods that fit, cheapest first. Each gets the rows that those before it did not finish."""
        gaussian, norm = self.gaussian, self.norm
        if not len(gaussian.columns):
            yield self._stay
        if norm == 2 and gaussian.is_dense and gaussian.slope.any():
            yield self._spectral.solve  # finishes the rows whose answer is inside their bounds

        # These load Numba, which the plain ℓ2 step does without.
        from bayes_alpha.solvers.gaussian import active_set, multistart

        if not gaussian.is_dense:
            yield partial(multistart.solve, gaussian, norm)
        if norm == 2 and len(gaussian.columns) > CHEAP_TO_FACTOR:
            yield partial(multistart.solve_briefly, gaussian, norm)  # finishes those that it proves
        yield partial(active_set.solve, gaussian, norm)  # finishes those whose z and ceiling are positive
        yield partial(multistart.solve_below, active_set.LOWEST_Z, gaussian, norm)

    def solve(self, problems: PointProblems) -> Solution:
        """The solution in points."""
        methods = self._methods()
        found, finished = next(methods)(problems)
        rows = (~finished).nonzero()[0]
        while len(rows):
            more, finished = next(methods)(take(problems, rows))
            found.x[rows], found.ceiling[rows], found.proven[rows] = more
            rows = rows[~finished]
        return Solution(self.gaussian.points(problems, found.x), found.ceiling, found.proven)

    @cached_property
    def _spectral(self) -> Spectral:
        return Spectral(self.gaussian)

    def _stay(self, problems: PointProblems) -> tuple[Solution, np.ndarray]:
        """With no column to move, a row's own z-score is its ceiling."""
        own, every = self.gaussian.z_score(problems.X, problems.sign), np.ones(len(problems.z), dtype=bool)
        return Solution(np.zeros((len(own), 0)), np.where(own >= problems.z, np.nan, own), every), every
