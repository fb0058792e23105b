"""The first crossing of a probability that can only be evaluated, and that need not be monotone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Curve = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(row positions (m,), path parameters (m,)) to probabilities of success (m,)."""

STRIDE = 6  # points of the grid in one call: a call has a cost of its own, and most rows stop early


class Crossing(NamedTuple):
    """Where paths first reach each level, all (n, A). For a miss, t is NaN and the probability the best."""

    t: np.ndarray
    probability: np.ndarray
    mcse: np.ndarray | None = None


def first_crossing(
    curve: Curve, grid: np.ndarray, alpha: np.ndarray, rounds: int, tolerance: float = 0.0
) -> Crossing:
    """Scan each row's `grid` (n, G) in order until `alpha` (A,) or (n, A) is reached, then bisect that step.

    Every call of `curve` holds all the rows that are still open. The t returned was itself evaluated. A
    step is narrowed for `rounds`, or until the probabilities at its ends are within `tolerance`.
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
        if not len(wide := np.flatnonzero(value - below > tolerance)):
            break
        middle = 0.5 * (short[wide] + enough[wide])
        chance = curve(at[wide], middle)
        passed = chance >= wanted[wide]
        enough[wide[passed]], value[wide[passed]] = middle[passed], chance[passed]
        short[wide[~passed]], below[wide[~passed]] = middle[~passed], chance[~passed]
    t[cells], probability[cells] = enough, value
    return Crossing(t, probability)
