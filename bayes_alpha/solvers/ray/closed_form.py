"""The intensity for a Gaussian belief: a root of the quadratic in section 4.1 of Gubri (2018)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha._util.arrays import Matrix, affine, dense
from bayes_alpha.beliefs.gaussian import NO_SPREAD, mean_score
from bayes_alpha.beliefs.protocols import Moments
from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.crossing import Crossing
from bayes_alpha.solvers.request import RowBlock

SIDES = np.array([1.0, -1.0])[:, None, None]
ROUNDING = 1e-13  # of a score, as a share of its terms


class ScoreLine(NamedTuple):
    """The signed score at x + t·u: its mean is m₀ + m₁t, and its variance (q₀ + q₁t)² + r². Each is (n,)."""

    m0: np.ndarray
    m1: np.ndarray
    q0: np.ndarray
    q1: np.ndarray
    r2: np.ndarray

    def z_score(self, t: np.ndarray) -> np.ndarray:
        """Φ⁻¹ of the probability of success, for t of shape (..., n)."""
        return (self.m0 + self.m1 * t) / (np.sqrt((self.q0 + self.q1 * t) ** 2 + self.r2) + NO_SPREAD)


def score_line(moments: Moments, rows: Matrix, direction: np.ndarray, sign: np.ndarray) -> ScoreLine:
    """Reduce rays to five numbers each, with one product by Σ's factor. The direction is (k,) or (n, k)."""
    mean, cov = moments
    heading = np.atleast_2d(direction)
    white, white_heading = cov.whiten(rows), cov.whiten(heading, lead=0.0)
    v0, v2 = np.vecdot(white, white), np.vecdot(white_heading, white_heading)
    v1 = white @ white_heading[0] if direction.ndim == 1 else np.vecdot(white, white_heading)
    if cov.diagonal is not None:
        weighted = heading * cov.diagonal[1:]
        v0 += cov.diagonal_variance(rows)
        v1 += affine(rows, weighted[0]) if direction.ndim == 1 else np.vecdot(dense(rows), weighted)
        v2 += np.vecdot(heading, weighted)
    q1 = np.sqrt(v2)
    q0 = v1 / (q1 + NO_SPREAD)
    m0 = sign * mean_score(mean, rows)
    return ScoreLine(m0, sign * (heading @ mean[1:]), q0, q1 + np.zeros_like(q0), np.maximum(v0 - q0**2, 0))


def closed_form(
    moments: Moments, block: RowBlock, direction: np.ndarray, alpha: np.ndarray, limits: np.ndarray | None
) -> Crossing:
    """The t of least magnitude with P[success at x + t·direction] ≥ α, within any `limits` (2, n)."""
    line = score_line(moments, block.rows, direction, block.goal.sign)
    z = ndtri(alpha)[:, None]
    # Aim just past the level, so that the point still reaches it when it is evaluated afresh.
    overshoot = float(np.finfo(moments.cov.factor.dtype).eps) ** 0.7
    slack = ROUNDING * (np.abs(line.m0) + abs(moments.mean[0])) + 1e-100

    with np.errstate(all="ignore"):
        roots = entering_roots(line._replace(m0=line.m0 - slack), z + overshoot * (1 + np.abs(z)))
        z_scores = line.z_score(roots)
        start = np.zeros(len(slack)) if limits is None else np.clip(0, *limits)
        valid = (z_scores >= z) & (SIDES * (roots - start) > 0)
        if limits is not None:
            valid &= (roots >= limits[0]) & (roots <= limits[1])
        forward = valid[0] & ~(valid[1] & (roots[0] + roots[1] > 0))
        t, attained = np.where(forward, roots[0], roots[1]), np.where(forward, z_scores[0], z_scores[1])

        at_start = line.z_score(start)
        already = at_start >= z
        np.copyto(t, start, where=already)
        np.copyto(attained, at_start, where=already)
        if (missed := ~(already | valid[0] | valid[1])).any():
            which = np.nonzero(missed)[1]
            t[missed] = np.nan
            attained[missed] = best_z_score(take(line, which), None if limits is None else limits[:, which])
    return Crossing(t.T, ndtr(attained).T, np.zeros(t.shape[::-1]))


def entering_roots(line: ScoreLine, z: np.ndarray) -> np.ndarray:
    """Where m(t) = zσ(t) with the z-score rising as t grows, and as t falls: (2, A, n), for z (A, 1).

    Squaring gives a·t² + 2b·t + c = 0, whose discriminant is z²R². At a true root a·t + b = ±zR, the sign
    being that of the z-score's slope. Either root may instead be the false one, for 1 − α, so the caller
    checks it. Each is computed in the form that does not cancel, which also covers a = 0.
    """
    m0, m1, q0, q1, r2 = line
    z2 = z * z
    a = m1 * m1 - z2 * (q1 * q1)
    b = m0 * m1 - z2 * (q0 * q1)
    c = m0 * m0 - z2 * (q0 * q0 + r2)
    slope = SIDES * (z * np.sqrt(a * r2 + (m1 * q0 - m0 * q1) ** 2))
    return np.where(slope * b > 0, c / (-b - slope), (slope - b) / a)


def best_z_score(line: ScoreLine, limits: np.ndarray | None) -> np.ndarray:
    """The supremum of the z-score on each line. It has one stationary point, and tends to ±m₁/q₁ far away."""
    m0, m1, q0, q1, r2 = line
    low, high = (-np.inf, np.inf) if limits is None else limits
    stationary = (m1 * (q0 * q0 + r2) - m0 * q0 * q1) / (m0 * q1 * q1 - m1 * q0 * q1)
    places = np.clip(np.broadcast_arrays(0.0, stationary, -np.inf, np.inf), low, high)
    z_scores = np.where(np.isinf(places), np.sign(places) * m1 / q1, line.z_score(places))
    return np.fmax.reduce(z_scores)
