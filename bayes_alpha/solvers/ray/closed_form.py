"""The intensity for a Gaussian belief: a root of the quadratic in section 4.1 of Gubri (2018)."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha.beliefs.base import Moments
from bayes_alpha.beliefs.gaussian import ScoreLine, score_line
from bayes_alpha.solvers.task import Crossing, Task

SIDES = np.array([1.0, -1.0])[:, None, None]


def closed_form(
    normal: Moments, task: Task, direction: np.ndarray, alpha: np.ndarray, limits: np.ndarray | None
) -> Crossing:
    """The t of least magnitude with P[success at x + t·direction] ≥ α, within any `limits` (2, n)."""
    line = score_line(normal, task.rows, direction, task.goal.sign)
    z = ndtri(alpha)[:, None]
    # Aim a hair past the level, so that the point still reaches it when it is evaluated afresh.
    hair = float(np.finfo(normal.cov.factor.dtype).eps) ** 0.7
    slack = 1e-13 * (np.abs(line.m0) + abs(normal.mean[0])) + 1e-100

    with np.errstate(all="ignore"):
        roots = entering_roots(line._replace(m0=line.m0 - slack), z + hair * (1 + np.abs(z)))
        levels = line.level(roots)
        start = np.zeros(len(slack)) if limits is None else np.clip(0, *limits)
        valid = (levels >= z) & (SIDES * (roots - start) > 0)
        if limits is not None:
            valid &= (roots >= limits[0]) & (roots <= limits[1])
        forward = valid[0] & ~(valid[1] & (roots[0] + roots[1] > 0))
        t, level = np.where(forward, roots[0], roots[1]), np.where(forward, levels[0], levels[1])

        at_start = line.level(start)
        already = at_start >= z
        np.copyto(t, start, where=already)
        np.copyto(level, at_start, where=already)
        if (missed := ~(already | valid[0] | valid[1])).any():
            which = np.nonzero(missed)[1]
            t[missed] = np.nan
            level[missed] = best_level(line.take(which), None if limits is None else limits[:, which])
    return Crossing(t.T, ndtr(level).T, np.zeros(t.shape[::-1]))


def entering_roots(line: ScoreLine, z: np.ndarray) -> np.ndarray:
    """Where m(t) = zσ(t) with the level rising as t grows, and as t falls: (2, A, n), for z of shape (A, 1).

    Squaring gives a·t² + 2b·t + c = 0, whose discriminant is z²R². At a true root a·t + b = ±zR, the sign
    being that of the level's slope. Either root may instead be the false one, for 1 − α, so the caller checks
    it. Each is computed in the form that does not cancel, which also covers a = 0.
    """
    m0, m1, q0, q1, r2 = line
    z2 = z * z
    a = m1 * m1 - z2 * (q1 * q1)
    b = m0 * m1 - z2 * (q0 * q1)
    c = m0 * m0 - z2 * (q0 * q0 + r2)
    slope = SIDES * (z * np.sqrt(a * r2 + (m1 * q0 - m0 * q1) ** 2))
    return np.where(slope * b > 0, c / (-b - slope), (slope - b) / a)


def best_level(line: ScoreLine, limits: np.ndarray | None) -> np.ndarray:
    """The supremum of the level on each line. It has one stationary point, and tends to ±m₁/q₁ far away."""
    m0, m1, q0, q1, r2 = line
    low, high = (-np.inf, np.inf) if limits is None else limits
    stationary = (m1 * (q0 * q0 + r2) - m0 * q0 * q1) / (m0 * q1 * q1 - m1 * q0 * q1)
    places = np.clip(np.broadcast_arrays(0.0, stationary, -np.inf, np.inf), low, high)
    levels = np.where(np.isinf(places), np.sign(places) * m1 / q1, line.level(places))
    return np.fmax.reduce(levels)
