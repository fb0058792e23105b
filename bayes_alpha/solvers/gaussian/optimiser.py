"""The shortest allowed step for every row and level, checked in the arithmetic that will judge it."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.continuous import Continuous
from bayes_alpha.solvers.gaussian.reduced import Batch, Frame, take, z_score

if TYPE_CHECKING:
    from bayes_alpha.solvers.gaussian.mixed import Mixed

HIGHEST_LEVEL = 1e6  # stands in for z = ±inf
RETRIES = 4


class Steps(NamedTuple):
    """The answers for n rows at A levels.

    Attributes
    ----------
    points : (n, A, k) array
        Where the level is not reached, an allowed point that attains the best level, or nearly. A row that no
        allowed change brings inside the space comes back as it was.
    reached : (n, A) bool array
    level : (n, A) array
        sign·x̃ᵀμ / σ(x) of the point, or where not reached its supremum over the space. NaN for a row that
        cannot be brought inside.
    distance : (n, A) array
        Of the point, reached or not.
    """

    points: np.ndarray
    reached: np.ndarray
    level: np.ndarray
    distance: np.ndarray


class Optimiser:
    """Minimises ‖δ / scale‖ subject to sign·x̃ᵀμ ≥ z·√(x̃ᵀΣx̃), with x = x₀ + δ in a space.

    Factorisations are made when first needed, and shared by all rows, levels and calls.

    Parameters
    ----------
    mean : (1+k,) array
        μ, intercept first.
    cov : Covariance
        Σ, which may be singular. Where the variance is zero the inequality is strict.
    space : FeasibleSet
    """

    def __init__(self, mean: np.ndarray, cov: Covariance, feasible: FeasibleSet) -> None:
        self.feasible = feasible
        columns = np.flatnonzero(feasible.movable)
        self._frame = Frame(
            np.asarray(mean, dtype=float), cov, columns, feasible.scale[columns].astype(float)
        )
        self._precision = 1e-5 if cov.factor.dtype == np.float32 else 1e-10

    @cached_property
    def _method(self) -> "Continuous | Mixed":
        relaxed = Continuous(self._frame, float(self.feasible.norm))
        if not (self.feasible.switches or self.feasible.whole.any()):
            return relaxed
        from bayes_alpha.solvers.gaussian.mixed import Mixed

        return Mixed(relaxed, self.feasible)

    def shortest(
        self, X: np.ndarray, sign: np.ndarray, z: np.ndarray, held: np.ndarray | None = None
    ) -> Candidates:
        """The nearest allowed point of each row at each of its levels.

        Parameters
        ----------
        X : (n, k) float array
        sign : (n,) array of ±1
        z : (n, A) array
            Any real levels.
        held : (n, k) bool array, optional
            Cells that must not move, and that no bound applies to. A switch with a held cell stays as it is.
        """
        feasible, frame = self.feasible, self._frame
        sign, z = np.asarray(sign, dtype=float), np.asarray(z, dtype=float)
        start, low, high = X, None, None
        spent, allowed = np.zeros(len(X)), np.ones(len(X), dtype=bool)
        if feasible.limited or feasible.switches or (held is not None and held.any()):
            low, high = feasible.box(X, held)
            start = feasible.nearest(X, low, high)
            spent = feasible.distance(X, start)
            allowed = (low <= high).all(axis=1) & (spent <= feasible.budget)
            start[~allowed], spent[~allowed] = X[~allowed], 0.0
            feasible.release(low, high, held)

        # A row well on the wrong side misses every positive level, whatever its variance.
        score, variance = frame.score(start, sign), np.zeros(len(X))
        terms = np.abs(start) @ np.abs(frame.mean[1:]) + abs(frame.mean[0])
        if (unsure := (score >= -1e-3 * terms) | (z <= 0).any(axis=1)).any():
            variance[unsure] = frame.cov.variance(start[unsure])
        level = np.where(allowed, z_score(score, variance), np.nan)[:, None].repeat(z.shape[1], axis=1)
        points = start[:, None].astype(float, copy=False).repeat(z.shape[1], axis=1)
        steps = Steps(points, level >= z, level, spent[:, None].repeat(z.shape[1], axis=1))

        # Rounding in the score grows with its terms, however they cancel.
        margin = self._precision * (np.abs(score) + np.sqrt(variance)) + 1e-14 * terms
        margin[margin == 0] = self._precision * (np.abs(frame.slope).max(initial=0.0) or 1.0)
        budget = np.full(len(X), feasible.budget * (1 - 1e-12))
        rows, levels = np.nonzero(level < z)
        whole = Batch(X, sign, sign, margin, budget, low, high)
        # Small blocks stay in cache; wide rows need some company for their products to be efficient.
        for block in blocks(len(rows), X.shape[1], max(2**16, min(256 * X.shape[1], 2**21))):
            cells = rows[block], levels[block]
            batch = take(whole, cells[0])._replace(z=z[cells].clip(-HIGHEST_LEVEL, HIGHEST_LEVEL))
            for part, found in zip(steps, self._land(batch, RETRIES), strict=True):
                part[cells] = found
        distance = np.where(steps.reached, steps.distance, np.inf)
        return Candidates(steps.points, steps.level, distance, np.zeros(z.shape, dtype=bool))

    def _land(self, batch: Batch, retries: int) -> Steps:
        """Solve a batch, and again with more room where rounding left a point on the wrong side."""
        points, ceiling = self._method.solve(batch)
        level, distance = self._frame.level(points, batch.sign), self.feasible.distance(batch.X, points)
        over = distance > self.feasible.budget
        reached = (level >= batch.z) & ~over
        steps = Steps(points, reached, np.where(reached, level, np.fmax(level, ceiling)), distance)
        if retries and (again := over | (~reached & np.isnan(ceiling))).any():
            rest = take(batch, again)
            excess = np.maximum(distance[again] - rest.budget, 0.0)
            budget = np.maximum(rest.budget - 10.0 ** (1 + RETRIES - retries) * excess, 0.0)
            rest = rest._replace(margin=rest.margin * np.where(over[again], 1, 30), budget=budget)
            for part, found in zip(steps, self._land(rest, retries - 1), strict=True):
                part[again] = found
        return steps
