"""The ℓ2 step without bounds: one decomposition, then a scalar root for each row and level.

In the eigenvectors of S, with eigenvalues s², the score is m = m₀ + a·u and its variance σ² = ρ² + ‖c +
s·u‖². Every stationary point is u = (ν·a − t·s·c) / (1 + t·s²) with t = νz/σ. The answer is global for every
z.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import row_squares
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian.reduced import Batch, Frame, least_spread, take
from bayes_alpha.solvers.gaussian.roots import rising_root

FLAT = 1e-9  # a level nearer to zero than this is raised to it, since t = 0 has no logarithm
NEARLY = 1 - 1e-6  # the share of the supremum that the point of an unreachable row attains
TINY = 1e-300


class Rotated(NamedTuple):
    """Rows in the eigenvectors: m₀, ρ² and the margin, (n,), and c, (n, r), all as if sign were +1."""

    score: np.ndarray
    rest: np.ndarray
    margin: np.ndarray
    white: np.ndarray


class Spectral:
    """Solves batches over the columns of a frame whose mean has some slope."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        factor = frame.factor()
        if frame.cov.diagonal is not None:
            factor = np.hstack([factor, np.diag(np.sqrt(frame.diagonal))])
        vectors, spread, self.right = _decompose(factor)
        self.intercept: tuple[np.ndarray, np.ndarray] | None = None
        if len(self.right) > 1 and len(frame.columns) == frame.cov.size - 1:
            # If all columns move, c = s·Vᵀx + a constant: one product in place of three, and no W.
            # In badly scaled units that product would lose digits.
            self.intercept = self._split(np.zeros((1, len(factor))))
        else:
            self.right = [reduce(np.matmul, self.right)]

        slope = frame.slope @ vectors
        self.ratio = slope / spread
        self.far = self.ratio @ self.ratio  # the squared level at infinity
        # Of all the directions without variance, only the one along the mean is of any use.
        certain = frame.slope - vectors @ slope
        certain -= vectors @ (certain @ vectors)
        if (size := linalg.norm(certain)) > 1e-11 * linalg.norm(frame.slope):
            vectors, self.far = np.column_stack([vectors, certain / size]), np.inf
            slope, spread, self.ratio = np.r_[slope, size], np.r_[spread, 0.0], np.r_[self.ratio, 0.0]
        self.vectors, self.slope, self.spread = vectors, slope, spread
        self.values, self.squares, self.mixed = spread**2, slope**2, slope * spread
        self.both = np.column_stack([self.squares, self.mixed**2])

    def solve(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The steps u, (n, c), and the supremum of the level where z is out of reach, else NaN, (n,)."""
        with np.errstate(all="ignore"):
            rows = self._rotate(batch)
            # The best level is by Cauchy and Schwarz, from the point of least variance.
            centre = np.maximum(rows.score - rows.white @ self.ratio, 0.0)
            ceiling = np.sqrt(self.far + centre**2 / rows.rest)
            beyond = batch.z >= ceiling * (1 - 1e-12)
            z = np.where(beyond, NEARLY * ceiling, batch.z)
            steps = self._steps(rows, z, ceiling)
            best = np.where(beyond, ceiling, np.nan)
            if (over := length(steps, 2) > batch.budget).any():
                steps[over], best[over] = self._spend(
                    take(rows, over), z[over], ceiling[over], batch.budget[over]
                )
        return (steps * batch.sign[:, None]) @ self.vectors.T, best

    def _split(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(c, ρ²): the part of each row's spread that a step can change, and the square of the rest."""
        index, diagonal = self.frame.index, self.frame.cov.diagonal
        white, rest = self.frame.cov.whiten(X), 0.0
        if diagonal is not None:
            still = diagonal[1:].copy()
            still[index] = 0.0
            rest = diagonal[0] + row_squares(X, still)
            white = np.hstack([white, X[:, index] * np.sqrt(diagonal[1:][index])])
        rotated = reduce(np.matmul, self.right, white)
        white -= reduce(np.matmul, [part.T for part in reversed(self.right)], rotated)
        return rotated, np.vecdot(white, white) + rest

    def _rotate(self, batch: Batch) -> Rotated:
        frame = self.frame
        white, rest = self.intercept or self._split(batch.X)
        if self.intercept:
            white = white + (batch.X / frame.scale) @ self.vectors * self.spread
        # A direction without variance may have been added.
        white = np.pad(white, [(0, 0), (0, 1)]) if white.shape[1] < len(self.spread) else white
        white *= batch.sign[:, None]
        score = frame.score(batch.X, batch.sign) - batch.margin
        return Rotated(score, rest + least_spread(batch.margin, batch.z) ** 2, batch.margin, white)

    def _steps(self, rows: Rotated, z: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """The optimal u, (n, r), for levels below the ceiling."""
        sigma = np.sqrt(rows.rest + np.vecdot(rows.white, rows.white))
        short = rows.score < z * sigma
        convex = short & (z > -FLAT)
        if convex.all():
            return self._enter(rows, np.maximum(z, FLAT), sigma, ceiling)
        steps = np.zeros_like(rows.white)
        if convex.any():
            steps[convex] = self._steps(take(rows, convex), z[convex], ceiling[convex])
        if (concave := short & ~convex).any():
            steps[concave] = self._leave(take(rows, concave), z[concave], sigma[concave])
        return steps

    def _stationary(self, t: np.ndarray, nu: np.ndarray, white: np.ndarray) -> np.ndarray:
        t = t[:, None]
        return (nu[:, None] * self.slope - t * self.spread * white) / (1 + t * self.values)

    def _family(
        self, t: np.ndarray, score: np.ndarray, rest: np.ndarray, mixed: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(ν, σ) of the optimum whose multiplier is t > 0: νm = tσ² is a quadratic with one positive root."""
        damping = np.multiply.outer(t, self.values)
        damping += 1.0
        np.reciprocal(damping, out=damping)
        pull = np.vecdot(damping, mixed)
        damping *= damping
        lead, growth = (damping @ self.both).T
        cross, base = np.vecdot(damping, mixed), rest + np.vecdot(damping, squares)
        half = (score - t * pull) / 2 - t * cross
        wide = abs(half) + (half * half + lead * t * base) ** 0.5
        nu = (half > 0) * (t * base / wide) + (half <= 0) * (wide / lead)
        return nu, abs(base + nu * (2 * cross + nu * growth)) ** 0.5

    def _enter(self, rows: Rotated, z: np.ndarray, sigma: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """z > 0: the way into a convex cone. The level tσ/ν of the family rises with t."""

        def stretch(level: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
            """Maps the levels between the row's own and its ceiling to a line, nearly straight in log t."""
            return np.log((abs(level * level - first) + TINY) / (abs(1 - level * level / last) + 1e-17))

        def residual(x: np.ndarray, *data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z, first, last, goal, slack = data[:5]
            t = np.exp(x)
            nu, sigma = self._family(t, *data[5:])
            level = t * sigma / nu
            # Rounding may put the level just outside its range, so the sign does not come from `stretch`.
            value = np.copysign(stretch(level, first, last) - goal, level - z)
            return value / 1.5, abs(level - z) * sigma < slack

        data = rows.score, rows.rest, rows.white * self.mixed, rows.white**2
        first, last = (np.maximum(rows.score, 0.0) / sigma) ** 2, ceiling**2
        guess = np.log((z - rows.score / sigma) * z / self.squares.sum() + TINY)
        t = np.exp(
            rising_root(residual, guess, z, first, last, stretch(z, first, last), rows.margin / 2, *data)
        )
        return self._stationary(t, self._family(t, *data)[0], rows.white)

    def _leave(self, rows: Rotated, z: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """z < 0: the way out of the convex cone m² ≥ z²σ², m < 0.

        By the S-lemma the global optimum is the stationary point at which I + w·(aaᵀ − z²S) is positive
        semi-definite, where t = −wz² and ν = −wm. Up to there m² − z²σ² falls as w rises.
        """

        def stationary(x: np.ndarray, z: np.ndarray, score: np.ndarray, white: np.ndarray) -> tuple:
            weight = np.exp(x)
            t = -weight * z * z
            damping = 1 / (1 + np.multiply.outer(t, self.values))
            pivot = 1 + weight * (damping @ self.squares)
            m = (score - t * ((damping * white) @ self.mixed)) / pivot
            flipped = np.count_nonzero(damping < 0, axis=-1)
            return t, -weight * m, m, damping, (flipped == 0) | ((flipped == 1) & (pivot < 0))

        def residual(x: np.ndarray, rest: np.ndarray, *data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z, _, white = data
            _, nu, m, damping, definite = stationary(x, *data)
            moved = (white + np.multiply.outer(nu, self.mixed)) * damping
            value = np.log(z * z * (rest + np.vecdot(moved, moved)) / (m * m)) / 2
            value = np.where(definite, value, np.inf)[()]
            return value, abs(value) < 1e-10

        # A row on an axis of symmetry has many optima and no root. An irregular nudge picks one of them.
        white = rows.white + 1e-8 * sigma[:, None] * np.cos(np.arange(len(self.values))) * (self.values > 0)
        guess = np.log(
            abs(rows.score / (z * sigma) - 1) / (self.squares.sum() + z * z * self.values[0]) + TINY
        )
        t, nu, *_ = stationary(
            rising_root(residual, guess, rows.rest, z, rows.score, white), z, rows.score, white
        )
        steps = self._stationary(t, nu, white)

        # The nudge is undone by sliding along the step to where m = zσ first holds.
        rise, moved = steps @ self.slope, steps * self.spread
        along, bend = np.vecdot(moved, rows.white), np.vecdot(moved, moved)
        constant = rows.score**2 - (z * sigma) ** 2
        half = z * z * along - rows.score * rise
        gap = rise[:, None] * rows.white - rows.score[:, None] * moved
        across = rows.white - (along / (bend + TINY))[:, None] * moved
        discriminant = np.vecdot(gap, gap) + rise**2 * rows.rest
        discriminant -= z * z * bend * (rows.rest + np.vecdot(across, across))
        stretch = constant / (half - z * np.sqrt(np.maximum(discriminant, 0.0)))
        return steps * np.where(np.isfinite(stretch), stretch, 1.0)[:, None]

    def _spend(
        self, rows: Rotated, z: np.ndarray, ceiling: np.ndarray, budget: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The optimum that costs the whole budget, and its level, which lies between the row's own and z."""
        own = rows.score / np.sqrt(rows.rest + np.vecdot(rows.white, rows.white))

        def at(x: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            level = own[index] / (1 + np.exp(x)) + z[index] / (1 + np.exp(-x))
            return self._steps(take(rows, index), level, ceiling[index]), level

        def residual(x: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            spent = length(at(x.reshape(-1), index.reshape(-1))[0], 2).reshape(x.shape)
            value = np.log(spent / budget[index])
            return value, (abs(value) < 1e-9) | (budget[index] == 0)

        index = np.arange(len(z))
        steps, level = at(rising_root(residual, np.zeros(len(z)), index), index)
        steps *= np.minimum(budget / (length(steps, 2) + TINY), 1.0)[:, None]
        return steps, np.where(budget > 0, level, own)


def _decompose(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """(V, s, matrices whose product is W) with `factor` = V diag(s) Wᵀ, s positive and falling."""
    if len(factor) <= factor.shape[1]:
        values, vectors = linalg.eigh(factor @ factor.T, driver="evd", check_finite=False)
        # Squaring is three times as fast, but loses the small eigenvalues of a badly scaled matrix.
        if values[0] > 1e-5 * values[-1]:
            spread, vectors = np.sqrt(values[::-1]), np.ascontiguousarray(vectors[:, ::-1])
            return vectors, spread, [factor.T, vectors / spread]
    vectors, spread, right = np.linalg.svd(factor, full_matrices=False)
    kept = spread > 1e-14 * spread.max(initial=0.0)
    return vectors[:, kept], spread[kept], [right[kept].T]
