"""Other places to start a walk from, since the probability may have several peaks."""

from collections.abc import Iterator

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha.solvers.differences import NO_STEPS, DifferenceSteps
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.guides import Guide
from bayes_alpha.solvers.request import RowBlock

BLENDS = 24  # random headings a row; trying them costs about as much as one walk
WITHIN_REACH = 0.85  # of α: a seed that does worse than this is unlikely to end up shorter
SAME_WAY = 0.95  # the cosine above which two steps count as one
SEARCH_RADII = 2.0 ** np.r_[-6:-2:2, -2:2:0.5, 2:7:2]  # in lengths of the first seed, if no answer is known


def other_seeds(
    guide: Guide,
    block: RowBlock,
    feasible: FeasibleSet,
    alpha: np.ndarray,
    start: np.ndarray,
    known: np.ndarray,
    found: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that deserve another walk from `start`, and a seed for each.

    Where the `known` point (m, k) is an answer (`found`), the seed is the likeliest of several points that
    are as far away in other directions. Elsewhere several distances are tried too, and any seed is worth a
    walk.
    """
    seeds, best = known.copy(), np.where(found, WITHIN_REACH * alpha, -1.0)
    if not feasible.movable.any():
        return np.arange(0), seeds[:0]
    taken = (known - start) / feasible.scale
    size = length(taken, feasible.norm)
    size[size == 0] = (
        DifferenceSteps.of(guide.belief.schema, feasible).lengths / feasible.scale[feasible.movable]
    ).min()
    low, high = feasible.box(block.X, block.missing)
    low, high = (np.where(feasible.movable, side, start) for side in (low, high))

    for chunk in blocks(len(start), 4 * BLENDS * start.shape[1]):
        rows = np.arange(chunk.start, chunk.stop)
        headings = _headings(guide.faces(block.goal.take(chunk)), feasible)
        cosines = np.vecdot(_unit(headings, 2), _unit(taken[chunk], 2)[:, None])
        for radius in SEARCH_RADII:
            wanted = ~found[chunk, None] | ((cosines < SAME_WAY) & (radius == 1))
            local, which = np.nonzero(wanted & headings.any(axis=2))
            if not len(at := rows[local]):
                continue
            steps = (radius * size[at, None]) * headings[local, which] * feasible.scale
            points = (feasible.nearest if guide.is_opaque else np.clip)(start[at] + steps, low[at], high[at])
            chance = np.minimum(
                guide.belief.success(points, block.goal.take(at))[0], np.where(found, 1, alpha)[at]
            )
            order = np.lexsort((-chance, at))
            top = order[np.unique(at[order], return_index=True)[1]]
            top = top[chance[top] > best[at[top]]]
            seeds[at[top]], best[at[top]] = points[top], chance[top]
    chosen = np.flatnonzero((seeds != known).any(axis=1))
    return chosen, seeds[chosen]


def _headings(faces: np.ndarray, feasible: FeasibleSet) -> np.ndarray:
    """Unit steps (n, c, k) in scaled coordinates: across each face, and noisy blends of a few faces."""
    faces = _unit(faces * (feasible.scale * feasible.movable), 2)
    rng = np.random.default_rng(0)  # a fixed design, so that answers repeat
    shares = rng.exponential(size=(BLENDS, faces.shape[1])) ** 2
    noise = (
        _unit(rng.normal(size=(BLENDS, faces.shape[2])) * feasible.movable, 2)
        * np.linspace(0.01, 2, BLENDS)[:, None]
    )
    headings = np.concatenate([faces, _unit(shares @ faces, 2) + noise], axis=1)
    # In the other norms the steepest step spreads over fewer columns, or over more.
    return _unit(
        np.sign(headings) * np.abs(headings) ** {1: 3, 2: 1, np.inf: 0.5}[feasible.norm], feasible.norm
    )


def _unit(steps: np.ndarray, norm: float) -> np.ndarray:
    size = length(steps, norm)[..., None]
    return steps / np.where(size > 0, size, np.inf)


def switched_starts(
    guide: Guide, block: RowBlock, feasible: FeasibleSet, inside: np.ndarray, seeds: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Where to walk from: (positions, starts, seeds).

    First with the seeds' own categories, then with one more switch a time: the one that gains the most margin
    for its price.
    """
    at = np.arange(len(inside))
    start = np.where(feasible.indicators, seeds, inside)
    while len(at):
        yield at, start, seeds[at]
        if not feasible.switches:
            return
        start, gains = _best_switch(guide, block.take(at), feasible, start)
        at, start = at[gains > 0], start[gains > 0]


def _best_switch(
    guide: Guide, block: RowBlock, feasible: FeasibleSet, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point after one more switch, and what that gains for its price. All are asked for together."""
    options = [(switch, column) for switch in feasible.switches for column in switch.columns.tolist()]
    prices = np.maximum([switch.cost for switch, _ in options], 1e-9)
    best, gains = start.copy(), np.zeros(len(start))
    for some in blocks(len(start), (1 + len(options)) * start.shape[1]):
        rows, here = block.take(some), start[some]
        trials = np.tile(here, (1 + len(options), 1, 1))
        for trial, (switch, column) in zip(trials[1:], options, strict=True):
            free = (here[:, switch.owned] == rows.X[:, switch.owned]).all(axis=1)
            if rows.missing is not None:
                free &= ~rows.missing[:, switch.owned].any(axis=1)
            trial[np.ix_(free, switch.owned)] = switch.owned == column
            trial[:] = np.where(feasible.distance(rows.X, trial)[:, None] <= feasible.budget, trial, here)
        goal = rows.goal.take(np.tile(np.arange(len(here)), len(trials)))
        margins = guide.tangent(np.concatenate(trials), goal, NO_STEPS)[0].reshape(len(trials), -1)
        ratios = (margins[1:] - margins[0]) / prices[:, None] * (trials[1:] != here).any(axis=2)
        best[some], gains[some] = trials[1 + ratios.argmax(axis=0), np.arange(len(here))], ratios.max(axis=0)
    return best, gains
