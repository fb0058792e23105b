"""The optimal step over columns that take any real value: each row goes to the cheapest method that fits."""

from functools import cached_property

import numpy as np

from bayes_alpha.solvers.gaussian.reduced import Batch, Frame, take
from bayes_alpha.solvers.gaussian.spectral import Spectral

# In ℓ2 the active set factorises for every row. With more columns than this, products are tried first.
SMALL = 128


class Continuous:
    """Solves batches over the columns of a frame, and leaves the other columns as they are."""

    def __init__(self, frame: Frame, norm: float) -> None:
        self.frame, self.norm = frame, norm

    @cached_property
    def _spectral(self) -> Spectral | None:
        fits = self.norm == 2 and self.frame.is_dense and self.frame.slope.any()
        return Spectral(self.frame) if fits else None

    def solve(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The points, (n, k), and the supremum of the level where z is out of reach, else NaN, (n,)."""
        frame = self.frame
        if not len(frame.columns):
            level = frame.level(batch.X, batch.sign)
            return batch.X.copy(), np.where(level >= batch.z, np.nan, level)
        if self._spectral is None:
            steps, ceiling = self._iterate(batch)
            return frame.points(batch, steps), ceiling
        steps, ceiling = self._spectral.solve(batch)
        if batch.low is not None and batch.high is not None:
            moved = batch.X[:, frame.index] + steps * frame.scale
            outside = ((moved < batch.low[:, frame.index]) | (moved > batch.high[:, frame.index])).any(axis=1)
            if outside.any():
                steps[outside], ceiling[outside] = self._iterate(take(batch, outside))
        return frame.points(batch, steps), ceiling

    def _iterate(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        # These load Numba, which the plain ℓ2 step does without.
        from bayes_alpha.solvers.gaussian.active_set import LOWEST_LEVEL, pivot_rows
        from bayes_alpha.solvers.gaussian.first_order import ascend, attempt_briefly

        frame, local = self.frame, self.frame.local(batch)
        if not frame.is_dense:
            return ascend(frame, local, self.norm)
        steps, ceiling = np.zeros_like(local.slope), np.full(len(local.z), np.nan)
        solved = np.zeros(len(local.z), dtype=bool)
        if self.norm == 2 and len(frame.columns) > SMALL:
            steps, solved = attempt_briefly(frame, local, self.norm)
        if len(rows := np.flatnonzero(~solved)):
            steps[rows], ceiling[rows], solved[rows] = pivot_rows(frame.gram, take(local, rows), self.norm)
        if len(rows := np.flatnonzero(~solved)):
            rest = take(local, rows)
            rest = rest._replace(z=np.where(rest.z < LOWEST_LEVEL, rest.z, 0.0))  # the others stop below zero
            steps[rows], ceiling[rows] = ascend(frame, rest, self.norm)
        return steps, ceiling
