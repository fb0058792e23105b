"""The first crossing of a probability that can only be evaluated, and that need not be monotone."""

import numpy as np

from bayes_alpha.beliefs.base import Curve
from bayes_alpha.solvers.task import Crossing

ROUNDS = 20
STRIDE = 6

# Multiples of a typical length: close together where answers usually lie, and far apart beyond.
SCAN = np.r_[0, 2.0 ** np.r_[-8:-1, -1:3:0.25, 3:8:0.5, 8:31:2]]


def first_crossing(
    curve: Curve, grid: np.ndarray, alpha: np.ndarray, rounds: int = ROUNDS, near: float = 0.0
) -> Crossing:
    """Scan each row's `grid` (n, G) in order until `alpha` (A,) or (n, A) is reached, then bisect that step.

    Every call of `curve` holds all the rows that are still open. The t returned was itself evaluated. A
    step is narrowed for `rounds`, or until the probabilities at its ends are within `near`.
    """
    n, size = grid.shape
    alpha = np.broadcast_to(alpha, (n, alpha.shape[-1]))
    fresh = np.ones(grid.shape, dtype=bool)
    fresh[:, 1:] = grid[:, 1:] != grid[:, :-1]
    scanned, highest = np.zeros(grid.shape), alpha.max(axis=1)
    for first in range(0, size, STRIDE):
        at, step = np.nonzero(fresh[:, first : first + STRIDE])
        if len(at):
            scanned[at, first + step] = curve(at, grid[at, first + step])
            fresh[scanned[:, first : first + STRIDE].max(axis=1) >= highest] = False

    reached = scanned[:, None] >= alpha[..., None]
    step, found = reached.argmax(axis=2), reached.any(axis=2)
    t = np.where(found, np.take_along_axis(grid, step, axis=1), np.nan)
    probability = np.where(
        found, np.take_along_axis(scanned, step, axis=1), scanned.max(axis=1, keepdims=True)
    )

    cells = np.nonzero(step)
    at, wanted = cells[0], alpha[cells]
    short, below = grid[at, step[cells] - 1], scanned[at, step[cells] - 1]
    enough, value = t[cells], probability[cells]
    for _ in range(rounds):
        if not len(wide := np.flatnonzero(value - below > near)):
            break
        middle = 0.5 * (short[wide] + enough[wide])
        chance = curve(at[wide], middle)
        passed = chance >= wanted[wide]
        enough[wide[passed]], value[wide[passed]] = middle[passed], chance[passed]
        short[wide[~passed]], below[wide[~passed]] = middle[~passed], chance[~passed]
    t[cells], probability[cells] = enough, value
    return Crossing(t, probability)


def nearest_crossing(
    curve: Curve, length: np.ndarray, alpha: np.ndarray, limits: np.ndarray | None
) -> Crossing:
    """The crossing of least |t| on either side of a ray, trying a signed typical `length` (n,) first."""
    low, high = (
        (np.full((len(length), 1), side * np.inf) for side in (-1, 1))
        if limits is None
        else limits[..., None]
    )
    grid = length[:, None] * SCAN
    ahead = first_crossing(curve, np.clip(grid, low, high), alpha)
    # The other side matters only as far out as the answers already found.
    reach = np.nan_to_num(np.abs(ahead.t).max(axis=1, keepdims=True), nan=np.inf)
    behind = first_crossing(curve, np.clip(np.clip(-grid, -reach, reach), low, high), alpha)
    missed = np.isnan(ahead.t)
    better = (np.abs(behind.t) < np.abs(ahead.t)) | (missed & (behind.probability > ahead.probability))
    return Crossing(
        np.where(better, behind.t, ahead.t), np.where(better, behind.probability, ahead.probability)
    )
