"""The shortest allowed step for every row and level, checked in the arithmetic that will judge it."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.continuous import Continuous
from bayes_alpha.solvers.gaussian.problems import PointProblems, z_score
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian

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
        self._gaussian = ReducedGaussian(
            np.asarray(mean, dtype=float), cov, columns, feasible.scale[columns].astype(float)
        )
        self._precision = 1e-5 if cov.factor.dtype == np.float32 else 1e-10

    @cached_property
    def _method(self) -> "Continuous | Mixed":
        relaxed = Continuous(self._gaussian, float(self.feasible.norm))
        if not (self.feasible.switches or self.feasible.whole.any()):
            return relaxed
        from bayes_alpha.solvers.gaussian.mixed import Mixed

        return Mixed(relaxed, self.feasible)

    def shortest(
        self, X: np.ndarray, sign: np.ndarray, z: np.ndarray, missing: np.ndarray | None = None
    ) -> Steps:
        """The nearest allowed point of each row at each of its levels.

        Parameters
        ----------
        X : (n, k) float array
        sign : (n,) array of ±1
        z : (n, A) array
            Any real levels.
        missing : (n, k) bool array, optional
            Cells that stand for a missing value: they do not move, no bound applies to them, and a switch
            that owns one stays as it is.
        """
        feasible, gaussian = self.feasible, self._gaussian
        sign, z = np.asarray(sign, dtype=float), np.asarray(z, dtype=float)
        start, low, high = X, None, None
        spent, allowed = np.zeros(len(X)), np.ones(len(X), dtype=bool)
        if feasible.limited or feasible.switches or (missing is not None and missing.any()):
            low, high = feasible.box(X, missing)
            start = feasible.nearest(X, low, high)
            spent = feasible.distance(X, start)
            allowed = (low <= high).all(axis=1) & (spent <= feasible.budget)
            start[~allowed], spent[~allowed] = X[~allowed], 0.0
            feasible.release(low, high, missing)

        # A row well on the wrong side misses every positive level, whatever its variance.
        score, variance = gaussian.score(start, sign), np.zeros(len(X))
        terms = np.abs(start) @ np.abs(gaussian.mean[1:]) + abs(gaussian.mean[0])
        if (unsure := (score >= -1e-3 * terms) | (z <= 0).any(axis=1)).any():
            variance[unsure] = gaussian.cov.variance(start[unsure])
        level = np.where(allowed, z_score(score, variance), np.nan)[:, None].repeat(z.shape[1], axis=1)
        points = start[:, None].astype(float, copy=False).repeat(z.shape[1], axis=1)
        steps = Steps(points, level >= z, level, spent[:, None].repeat(z.shape[1], axis=1))

        # Rounding in the score grows with its terms, however they cancel.
        margin = self._precision * (np.abs(score) + np.sqrt(variance)) + 1e-14 * terms
        margin[margin == 0] = self._precision * (np.abs(gaussian.slope).max(initial=0.0) or 1.0)
        budget = np.full(len(X), feasible.budget * (1 - 1e-12))
        rows, levels = np.nonzero(level < z)
        whole = PointProblems(X, sign, sign, margin, budget, low, high)
        # Small blocks stay in cache; wide rows need some company for their products to be efficient.
        for block in blocks(len(rows), X.shape[1], max(2**16, min(256 * X.shape[1], 2**21))):
            cells = rows[block], levels[block]
            problems = take(whole, cells[0])._replace(z=z[cells].clip(-HIGHEST_LEVEL, HIGHEST_LEVEL))
            for part, found in zip(steps, self._land(problems, RETRIES), strict=True):
                part[cells] = found
        return steps

    def _land(self, problems: PointProblems, retries: int) -> Steps:
        """Solve a batch, and again with more room where rounding left a point on the wrong side."""
        points, ceiling = self._method.solve(problems)
        level, distance = (
            self._gaussian.z_score(points, problems.sign),
            self.feasible.distance(problems.X, points),
        )
        over = distance > self.feasible.budget
        reached = (level >= problems.z) & ~over
        steps = Steps(points, reached, np.where(reached, level, np.fmax(level, ceiling)), distance)
        if retries and (again := over | (~reached & np.isnan(ceiling))).any():
            rest = take(problems, again)
            excess = np.maximum(distance[again] - rest.budget, 0.0)
            budget = np.maximum(rest.budget - 10.0 ** (1 + RETRIES - retries) * excess, 0.0)
            rest = rest._replace(margin=rest.margin * np.where(over[again], 1, 30), budget=budget)
            for part, found in zip(steps, self._land(rest, retries - 1), strict=True):
                part[again] = found
        return steps
