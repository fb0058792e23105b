"""The shortest allowed step for every row and z, checked in the arithmetic that will judge it."""

from functools import cached_property

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.methods import solver_for
from bayes_alpha.solvers.gaussian.problems import TOLERANCE, PointProblems, Solver, z_score
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian

HIGHEST_Z = 1e6  # stands in for z = ±inf
CLEARLY_NEGATIVE = -1e-3  # a score below this share of its terms is negative however it is rounded
# The margin for rounding: a share of |m| + σ that depends on Σ's precision, and a share of the score's terms,
# with which its rounding grows however they cancel.
DOUBLE_MARGIN, SINGLE_MARGIN, TERMS_MARGIN = 1e-10, 1e-5, 1e-14
# A margin lengthens a step by at least its share of what the row lacks, zσ − m, and by more where the gain
# flattens. A greater share than this leaves the distance unproven.
NEGLIGIBLE_MARGIN = TOLERANCE / 10
# Small blocks stay in cache, but wide rows need some company for their products to be efficient.
FEWEST_CELLS, MOST_CELLS, BLOCK_ROWS = 2**16, 2**21, 256
# At each retry a point that fell short gets a wider margin, and one over budget has its budget cut by a
# greater multiple of the excess. The last margin is about a million times the first.
RETRIES, MARGIN_GROWTH, CUT_GROWTH = 4, 30, 10.0


class Optimiser:
    """Minimises ‖δ / scale‖ subject to sign·x̃ᵀμ ≥ z·√(x̃ᵀΣx̃), with x = x₀ + δ in a feasible set.

    Factorisations are made when first needed, and shared by all rows, z-scores and calls.

    Parameters
    ----------
    mean : (1+k,) array
        μ, intercept first.
    cov : Covariance
        Σ, which may be singular. Where the variance is zero the inequality is strict.
    feasible : FeasibleSet
    """

    def __init__(self, mean: np.ndarray, cov: Covariance, feasible: FeasibleSet) -> None:
        self.feasible = feasible
        columns = np.flatnonzero(feasible.movable)
        self._gaussian = ReducedGaussian(
            np.asarray(mean, dtype=float), cov, columns, feasible.scale[columns].astype(float)
        )
        self._mean_size = np.abs(self._gaussian.mean)
        self._precision = SINGLE_MARGIN if cov.factor.dtype == np.float32 else DOUBLE_MARGIN
        # For a row whose score and variance are both zero, the effect of a unit step sets the scale.
        self._margin_at_zero = self._precision * (np.abs(self._gaussian.slope).max(initial=0.0) or 1.0)

    @cached_property
    def _solver(self) -> Solver:
        return solver_for(self._gaussian, self.feasible)

    def shortest(
        self, X: np.ndarray, sign: np.ndarray, z: np.ndarray, missing: np.ndarray | None = None
    ) -> Candidates:
        """The nearest allowed point of each row at each of its z-scores.

        Parameters
        ----------
        X : (n, k) float array
        sign : (n,) array of ±1
        z : (n, A) array
            Any real numbers.
        missing : (n, k) bool array, optional
            Cells that stand for a missing value: they do not move, no bound applies to them, and a switch
            that owns one stays as it is.

        Returns
        -------
        Candidates
            points : (n, A, k) array
                Where z is missed, an allowed point that attains the best z-score, or nearly. A row that no
                allowed change brings inside the feasible set comes back as it was.
            attained : (n, A) array
                sign·x̃ᵀμ / σ(x) of the point, or where z is missed its supremum, which may be z itself. NaN
                for a row that cannot be brought inside.
            distance : (n, A) array
                Finite exactly where z is reached.
            proven : (n, A) bool array
                Where the distance is the least to about `TOLERANCE`, or no allowed point reaches z. Points
                beyond `reduced.FAR` are not considered. A single-precision Σ needs too wide a margin for
                any step that is solved for to be proven shortest.
        """
        sign, z = np.asarray(sign, dtype=float), np.asarray(z, dtype=float)
        start, spent, allowed, low, high = self._bring_inside(X, missing)
        score, variance, margin = self._moments_and_margin(start, sign, z)
        own = np.where(allowed, z_score(score, variance), np.nan)[:, None].repeat(z.shape[1], axis=1)
        points = start[:, None].astype(float, copy=False).repeat(z.shape[1], axis=1)
        short = own < z
        answers = Candidates(points, own, np.where(own >= z, spent[:, None], np.inf), ~short)

        rows, columns = short.nonzero()
        k, budget = X.shape[1], self.feasible.safe_budget
        for block in blocks(len(rows), k, max(FEWEST_CELLS, min(BLOCK_ROWS * k, MOST_CELLS))):
            at, _ = cells = rows[block], columns[block]
            wanted = np.minimum(np.maximum(z[cells], -HIGHEST_Z), HIGHEST_Z)
            box = (None, None) if low is None or high is None else (low[at], high[at])
            problems = PointProblems(X[at], sign[at], wanted, margin[at], np.full(len(at), budget), *box)
            found = self._solve(problems)
            # The methods prove their answers for the clipped z and with the margin.
            lacking = wanted * np.sqrt(variance[at]) - score[at]
            faithful = (problems.margin <= NEGLIGIBLE_MARGIN * lacking) & (abs(wanted) < HIGHEST_Z)
            found.proven[~faithful & (found.distance < np.inf)] = False
            answers.put(cells, found)
        return answers

    def _bring_inside(
        self, X: np.ndarray, missing: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Each row's nearest allowed point, its distance, whether there is one, and the box, if any."""
        feasible = self.feasible
        if not (feasible.limited or feasible.switches or (missing is not None and missing.any())):
            return X, np.zeros(len(X)), np.ones(len(X), dtype=bool), None, None
        return feasible.start(X, missing)

    def _moments_and_margin(
        self, X: np.ndarray, sign: np.ndarray, z: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """m, σ² and the margin, each (n,). σ² is left at zero where m < 0 < z, a miss whatever σ is."""
        score, variance = self._gaussian.score(X, sign), np.zeros(len(X))
        terms = np.abs(X) @ self._mean_size[1:] + self._mean_size[0]
        if (unsure := (score >= CLEARLY_NEGATIVE * terms) | (z <= 0).any(axis=1)).any():
            variance[unsure] = self._gaussian.cov.variance(X[unsure])
        margin = self._precision * (np.abs(score) + np.sqrt(variance)) + TERMS_MARGIN * terms
        margin[margin == 0] = self._margin_at_zero
        return score, variance, margin

    def _solve(self, problems: PointProblems, retry: int = 0) -> Candidates:
        """Solve, evaluate the points, and solve again with more room where rounding spoiled one.

        Lengthening the step afterwards cannot replace this: it does not help a point that is over budget, nor
        always one near the cone's tip, and a point that falls short would be reported as a miss.
        """
        solution = self._solver(problems)
        own = self._gaussian.z_score(solution.x, problems.sign)
        distance = self.feasible.distance(problems.X, solution.x)
        over = distance > self.feasible.budget
        reached, proven = (own >= problems.z) & ~over, solution.confirmed(own, problems.z)
        if reached.all():
            return Candidates(solution.x, own, distance, proven)
        attained = np.where(reached, own, np.fmax(own, solution.ceiling))
        found = Candidates(solution.x, attained, np.where(reached, distance, np.inf), proven & ~over)
        if retry < RETRIES and (again := over | (~reached & np.isnan(solution.ceiling))).any():
            rest = take(problems, again)
            excess = np.maximum(distance[again] - rest.budget, 0.0)
            budget = np.maximum(rest.budget - CUT_GROWTH ** (1 + retry) * excess, 0.0)
            margin = rest.margin * np.where(over[again], 1, MARGIN_GROWTH)
            second = self._solve(rest._replace(margin=margin, budget=budget), retry + 1)
            found.put(again, second._replace(proven=None))  # what it proves is of an altered problem
        return found
