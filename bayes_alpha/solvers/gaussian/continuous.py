"""The optimal step over columns that take any real value: each row goes to the cheapest method that fits."""

from functools import cached_property

import numpy as np

from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.gaussian.problems import PointProblems
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.spectral import Spectral

# In ℓ2 the active set factorises for every row. With more columns than this, products are tried first.
SMALL = 128


class Continuous:
    """Solves batches over the columns of a reduced Gaussian, and leaves the other columns as they are."""

    def __init__(self, gaussian: ReducedGaussian, norm: float) -> None:
        self.gaussian, self.norm = gaussian, norm

    @cached_property
    def _spectral(self) -> Spectral | None:
        fits = self.norm == 2 and self.gaussian.is_dense and self.gaussian.slope.any()
        return Spectral(self.gaussian) if fits else None

    def solve(self, problems: PointProblems) -> tuple[np.ndarray, np.ndarray]:
        """The points, (n, k), and the supremum of the level where z is out of reach, else NaN, (n,)."""
        gaussian = self.gaussian
        if not len(gaussian.columns):
            level = gaussian.z_score(problems.X, problems.sign)
            return problems.X.copy(), np.where(level >= problems.z, np.nan, level)
        if self._spectral is None:
            steps, ceiling = self._iterate(problems)
            return gaussian.points(problems, steps), ceiling
        steps, ceiling = self._spectral.solve(problems)
        if problems.low is not None and problems.high is not None:
            moved = problems.X[:, gaussian.index] + steps * gaussian.scale
            outside = (
                (moved < problems.low[:, gaussian.index]) | (moved > problems.high[:, gaussian.index])
            ).any(axis=1)
            if outside.any():
                steps[outside], ceiling[outside] = self._iterate(take(problems, outside))
        return gaussian.points(problems, steps), ceiling

    def _iterate(self, problems: PointProblems) -> tuple[np.ndarray, np.ndarray]:
        # These load Numba, which the plain ℓ2 step does without.
        from bayes_alpha.solvers.gaussian.active_set import LOWEST_Z, pivot_rows
        from bayes_alpha.solvers.gaussian.first_order import ascend, attempt_briefly

        gaussian, local = self.gaussian, self.gaussian.in_steps(problems)
        if not gaussian.is_dense:
            return ascend(gaussian, local, self.norm)
        steps, ceiling = np.zeros_like(local.slope), np.full(len(local.z), np.nan)
        solved = np.zeros(len(local.z), dtype=bool)
        if self.norm == 2 and len(gaussian.columns) > SMALL:
            steps, solved = attempt_briefly(gaussian, local, self.norm)
        if len(rows := np.flatnonzero(~solved)):
            steps[rows], ceiling[rows], solved[rows] = pivot_rows(gaussian.gram, take(local, rows), self.norm)
        if len(rows := np.flatnonzero(~solved)):
            rest = take(local, rows)
            rest = rest._replace(z=np.where(rest.z < LOWEST_Z, rest.z, 0.0))  # the others stop below zero
            steps[rows], ceiling[rows] = ascend(gaussian, rest, self.norm)
        return steps, ceiling
