"""The ℓ2 step without bounds: one decomposition, then a scalar root for each row and z.

In the eigenvectors of S, with eigenvalues s², the moments are m = m₀ + a·u and σ² = ρ² + ‖c + s·u‖².
Every stationary point is u = (ν·a − t·s·c) / (1 + t·s²) with t = νz/σ. The answer is global for every z.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import row_squares
from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian.problems import TINY, PointProblems, Solution, least_sigma
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.roots import rising_root

SMALLEST_Z = 1e-9  # a z nearer to zero than this is raised to it, since t = 0 has no logarithm
AT_CEILING = 1 - 1e-12  # a z above this share of the ceiling differs from it only by rounding
NEAR_CEILING = 1 - 1e-6  # the share of the ceiling that the point of an unreachable row attains
BELOW_ROUNDING = 1e-17  # keeps 1 − z²/ceiling² off zero, and changes no other value that it can take
LOG_ODDS_SLOPE = 1.5  # `_log_odds` rises at a slope of 1 to 2 in log t, and `rising_root` expects 1
EXIT_TOLERANCE = 1e-10  # on log(zσ/m), for z < 0; `_scale_to_boundary` removes what is left
BUDGET_TOLERANCE = 1e-9  # on log(cost/budget); scaling the step removes any excess
PERTURBATION = 1e-8  # of σ: about √ε, so it survives rounding and changes the cost only by rounding
NULL_SLOPE = 1e-11  # a smaller share of the slope outside the range of S is left over from rounding
RANK_TOLERANCE = 1e-14  # a singular value below this share of the greatest is rounding
WELL_CONDITIONED = 1e-5  # an eigenvalue above this share of the greatest keeps 11 digits when G is squared


class RotatedRows(NamedTuple):
    """Rows in the eigenvectors: m₀, ρ² and the margin, (n,), and c, (n, r), all as if sign were +1."""

    score: np.ndarray
    fixed_variance: np.ndarray
    margin: np.ndarray
    white: np.ndarray

    def sigma(self) -> np.ndarray:
        """σ at u = 0: √(ρ² + ‖c‖²), (n,)."""
        return np.sqrt(self.fixed_variance + np.vecdot(self.white, self.white))


class Spectral:
    """Solves problems over the columns of a reduced Gaussian whose mean has some slope.

    Attributes
    ----------
    vectors : (c, r) array
        The eigenvectors.
    slope, singular, eigenvalues : (r,) arrays
        a, s and s².
    squared_limit : float
        ‖a / s‖², the square of the greatest z-score at infinity.
    """

    def __init__(self, gaussian: ReducedGaussian) -> None:
        self.gaussian = gaussian
        factor = gaussian.factor()
        if gaussian.cov.diagonal is not None:
            factor = np.hstack([factor, np.diag(np.sqrt(gaussian.diagonal))])
        vectors, singular, self.right = _decompose(factor)
        self.intercept: tuple[np.ndarray, np.ndarray] | None = None
        if len(self.right) > 1 and len(gaussian.columns) == gaussian.cov.size - 1:
            # If all columns move, c = s·Vᵀx + a constant: one product in place of three, and no W.
            # In badly scaled units that product would lose digits.
            self.intercept = self._split(np.zeros((1, len(factor))))
        else:
            self.right = [reduce(np.matmul, self.right)]

        slope = gaussian.slope @ vectors
        self.a_over_s = slope / singular
        self.squared_limit = self.a_over_s @ self.a_over_s
        # Of all the directions without variance, only the one along the mean is of any use.
        null = gaussian.slope - vectors @ slope
        null -= vectors @ (null @ vectors)
        if (size := linalg.norm(null)) > NULL_SLOPE * linalg.norm(gaussian.slope):
            vectors, self.squared_limit = np.column_stack([vectors, null / size]), np.inf
            slope, singular = np.r_[slope, size], np.r_[singular, 0.0]
            self.a_over_s = np.r_[self.a_over_s, 0.0]
        self.vectors, self.slope, self.singular = vectors, slope, singular
        self.eigenvalues, self.a_squared, self.a_times_s = singular**2, slope**2, slope * singular
        self.both_squares = np.column_stack([self.a_squared, self.a_times_s**2])

    def solve(self, problems: PointProblems) -> tuple[Solution, np.ndarray]:
        """The steps as if there were no bounds, and which rows are finished: those that break none."""
        with np.errstate(all="ignore"):
            rows = self._rotate(problems)
            ceiling = self._ceiling(rows)
            beyond = problems.z >= ceiling * AT_CEILING
            z = np.where(beyond, NEAR_CEILING * ceiling, problems.z)
            steps = self._steps(rows, z, ceiling)
            highest = np.where(beyond, ceiling, np.nan)
            if (over := length(steps, 2) > problems.budget).any():
                steps[over], highest[over] = self._spend_budget(
                    take(rows, over), z[over], ceiling[over], problems.budget[over]
                )
        steps = (steps * problems.sign[:, None]) @ self.vectors.T
        inside = self.gaussian.inside(problems, steps)
        return Solution(steps, highest, proven=inside.copy()), inside

    def _split(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(c, ρ²): the part of each row's σ that a step can change, and the square of the rest."""
        index, diagonal = self.gaussian.index, self.gaussian.cov.diagonal
        white, fixed_variance = self.gaussian.cov.whiten(X), 0.0
        if diagonal is not None:
            frozen = diagonal[1:].copy()
            frozen[index] = 0.0
            fixed_variance = diagonal[0] + row_squares(X, frozen)
            white = np.hstack([white, X[:, index] * np.sqrt(diagonal[1:][index])])
        rotated = reduce(np.matmul, self.right, white)
        white -= reduce(np.matmul, [part.T for part in reversed(self.right)], rotated)
        return rotated, np.vecdot(white, white) + fixed_variance

    def _rotate(self, problems: PointProblems) -> RotatedRows:
        gaussian, margin = self.gaussian, problems.margin
        white, fixed_variance = self.intercept or self._split(problems.X)
        if self.intercept:
            white = white + (problems.X / gaussian.scale) @ self.vectors * self.singular
        # A direction without variance may have been added.
        white = np.pad(white, [(0, 0), (0, 1)]) if white.shape[1] < len(self.singular) else white
        white *= problems.sign[:, None]
        score = gaussian.score(problems.X, problems.sign) - margin
        return RotatedRows(score, fixed_variance + least_sigma(margin, problems.z) ** 2, margin, white)

    def _ceiling(self, rows: RotatedRows) -> np.ndarray:
        """sup m/σ = √(‖a/s‖² + max(m₀ − c·a/s, 0)² / ρ²), by Cauchy and Schwarz from the least variance."""
        centre = np.maximum(rows.score - rows.white @ self.a_over_s, 0.0)
        return np.sqrt(self.squared_limit + centre**2 / rows.fixed_variance)

    def _steps(self, rows: RotatedRows, z: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """The optimal u, (n, r), for z below the ceiling."""
        sigma = rows.sigma()
        short = rows.score < z * sigma
        convex = short & (z > -SMALLEST_Z)
        if convex.all():
            return self._enter_cone(rows, np.maximum(z, SMALLEST_Z), sigma, ceiling)
        steps = np.zeros_like(rows.white)
        if convex.any():
            steps[convex] = self._steps(take(rows, convex), z[convex], ceiling[convex])
        if (concave := short & ~convex).any():
            steps[concave] = self._leave_cone(take(rows, concave), z[concave], sigma[concave])
        return steps

    def _stationary(self, t: np.ndarray, nu: np.ndarray, white: np.ndarray) -> np.ndarray:
        """u = (ν·a − t·s·c) / (1 + t·s²), (n, r)."""
        t = t[:, None]
        return (nu[:, None] * self.slope - t * self.singular * white) / (1 + t * self.eigenvalues)

    def _optimum_at(
        self, t: np.ndarray, score: np.ndarray, fixed_variance: np.ndarray, asc: np.ndarray, cc: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(ν, σ) of the optimum whose multiplier is t > 0, given the products a·s·c and c², (n, r).

        νm = tσ² is a quadratic in ν with one positive root.
        """
        damping = np.multiply.outer(t, self.eigenvalues)
        damping += 1.0
        np.reciprocal(damping, out=damping)
        score_lost = t * np.vecdot(damping, asc)
        damping *= damping
        square, growth = (damping @ self.both_squares).T
        cross, base = np.vecdot(damping, asc), fixed_variance + np.vecdot(damping, cc)
        half = (score - score_lost) / 2 - t * cross
        pivot = abs(half) + (half * half + square * t * base) ** 0.5
        nu = (half > 0) * (t * base / pivot) + (half <= 0) * (pivot / square)
        return nu, abs(base + nu * (2 * cross + nu * growth)) ** 0.5

    def _enter_cone(
        self, rows: RotatedRows, z: np.ndarray, sigma: np.ndarray, ceiling: np.ndarray
    ) -> np.ndarray:
        """z > 0: the way into the convex cone m ≥ zσ. The z-score tσ/ν of the optimum rises with t."""

        def residual(log_t: np.ndarray, *data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z, first, last, goal, slack = data[:5]
            t = np.exp(log_t)
            nu, sigma = self._optimum_at(t, *data[5:])
            z_score = t * sigma / nu
            # Rounding may put the z-score just outside its range, where the log odds have the wrong sign.
            value = np.copysign(_log_odds(z_score, first, last) - goal, z_score - z)
            return value / LOG_ODDS_SLOPE, abs(z_score - z) * sigma < slack

        data = rows.score, rows.fixed_variance, rows.white * self.a_times_s, rows.white**2
        first, last = (np.maximum(rows.score, 0.0) / sigma) ** 2, ceiling**2
        guess = np.log((z - rows.score / sigma) * z / self.a_squared.sum() + TINY)
        goal = _log_odds(z, first, last)
        t = np.exp(rising_root(residual, guess, z, first, last, goal, rows.margin / 2, *data))
        return self._stationary(t, self._optimum_at(t, *data)[0], rows.white)

    def _leave_cone(self, rows: RotatedRows, z: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """z < 0: the way out of the convex cone m² ≥ z²σ², m < 0.

        By the S-lemma the global optimum is the stationary point at which I + w·(aaᵀ − z²S) is positive
        semi-definite, where t = −wz² and ν = −wm. Up to there m² − z²σ² falls as w rises.
        """

        def stationary(log_w: np.ndarray, z: np.ndarray, score: np.ndarray, white: np.ndarray) -> tuple:
            w = np.exp(log_w)
            t = -w * z * z
            damping = 1 / (1 + np.multiply.outer(t, self.eigenvalues))
            pivot = 1 + w * (damping @ self.a_squared)
            m = (score - t * ((damping * white) @ self.a_times_s)) / pivot
            negative = np.count_nonzero(damping < 0, axis=-1)
            return t, -w * m, m, damping, (negative == 0) | ((negative == 1) & (pivot < 0))

        def residual(
            log_w: np.ndarray, fixed_variance: np.ndarray, *data: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            z, _, white = data
            _, nu, m, damping, definite = stationary(log_w, *data)
            moved = (white + np.multiply.outer(nu, self.a_times_s)) * damping
            value = np.log(z * z * (fixed_variance + np.vecdot(moved, moved)) / (m * m)) / 2
            value = np.where(definite, value, np.inf)[()]
            return value, abs(value) < EXIT_TOLERANCE

        # A row on an axis of symmetry has many optima and no root. An irregular perturbation picks one.
        irregular = np.cos(np.arange(len(self.eigenvalues))) * (self.eigenvalues > 0)
        white = rows.white + PERTURBATION * sigma[:, None] * irregular
        steepness = self.a_squared.sum() + z * z * self.eigenvalues[0]
        guess = np.log(abs(rows.score / (z * sigma) - 1) / steepness + TINY)
        log_w = rising_root(residual, guess, rows.fixed_variance, z, rows.score, white)
        t, nu, *_ = stationary(log_w, z, rows.score, white)
        return self._scale_to_boundary(rows, z, sigma, self._stationary(t, nu, white))

    def _scale_to_boundary(
        self, rows: RotatedRows, z: np.ndarray, sigma: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        """λu for the first λ with (m₀ + λ a·u)² = z²(ρ² + ‖c + λ s·u‖²), which undoes the perturbation."""
        rise, moved = steps @ self.slope, steps * self.singular
        cross, curvature = np.vecdot(moved, rows.white), np.vecdot(moved, moved)
        constant = rows.score**2 - (z * sigma) ** 2
        half = z * z * cross - rows.score * rise
        # The discriminant is built from sums of squares, which do not cancel as b² − 4ac would.
        minor = rise[:, None] * rows.white - rows.score[:, None] * moved
        across = rows.white - (cross / (curvature + TINY))[:, None] * moved
        discriminant = np.vecdot(minor, minor) + rise**2 * rows.fixed_variance
        discriminant -= z * z * curvature * (rows.fixed_variance + np.vecdot(across, across))
        multiple = constant / (half - z * np.sqrt(np.maximum(discriminant, 0.0)))
        return steps * np.where(np.isfinite(multiple), multiple, 1.0)[:, None]

    def _spend_budget(
        self, rows: RotatedRows, z: np.ndarray, ceiling: np.ndarray, budget: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The optimum that costs the whole budget, and its z-score, which is between the row's own and z."""
        own = rows.score / rows.sigma()

        def at(logit: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z_score = own[index] / (1 + np.exp(logit)) + z[index] / (1 + np.exp(-logit))
            return self._steps(take(rows, index), z_score, ceiling[index]), z_score

        def residual(logit: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            spent = length(at(logit.reshape(-1), index.reshape(-1))[0], 2).reshape(logit.shape)
            value = np.log(spent / budget[index])
            return value, (abs(value) < BUDGET_TOLERANCE) | (budget[index] == 0)

        index = np.arange(len(z))
        steps, z_score = at(rising_root(residual, np.zeros(len(z)), index), index)
        steps *= np.minimum(budget / (length(steps, 2) + TINY), 1.0)[:, None]
        return steps, np.where(budget > 0, z_score, own)


def _log_odds(z: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """log((z² − first) / (1 − z²/last)): maps the range of z² to the whole line, nearly straight in log t."""
    return np.log((abs(z * z - first) + TINY) / (abs(1 - z * z / last) + BELOW_ROUNDING))


def _decompose(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """(V, s, matrices whose product is W) with `factor` = V diag(s) Wᵀ, s positive and falling."""
    if len(factor) <= factor.shape[1]:
        values, vectors = linalg.eigh(factor @ factor.T, driver="evd", check_finite=False)
        # Squaring is three times as fast, but loses the small eigenvalues of a badly scaled matrix.
        if values[0] > WELL_CONDITIONED * values[-1]:
            singular, vectors = np.sqrt(values[::-1]), np.ascontiguousarray(vectors[:, ::-1])
            return vectors, singular, [factor.T, vectors / singular]
    vectors, singular, right = np.linalg.svd(factor, full_matrices=False)
    kept = singular > RANK_TOLERANCE * singular.max(initial=0.0)
    return vectors[:, kept], singular[kept], [right[kept].T]
