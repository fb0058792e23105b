"""The shortest allowed step for any belief: problem 2 of Gubri (2018)."""

from dataclasses import fields
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha.beliefs.base import Belief, Moments
from bayes_alpha.solvers.bisection import first_crossing
from bayes_alpha.solvers.local_search import LocalSearch
from bayes_alpha.solvers.optimal import Optimiser, Space
from bayes_alpha.solvers.optimal.space import length
from bayes_alpha.solvers.projection import Ray, projection
from bayes_alpha.solvers.stretch import Found
from bayes_alpha.solvers.task import Answers, Task

LEVELS = np.array([-6.0, -3, -2, -1, -0.5, 0, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 8, 20, 1000])
LEVEL_ROUNDS = 11

# The last optimiser of each belief, so that a loop over single rows factorises once.
_OPTIMISERS: WeakKeyDictionary[Belief, Optimiser] = WeakKeyDictionary()


def _optimiser(belief: Belief, moments: Moments, space: Space) -> Optimiser:
    kept = _OPTIMISERS.get(belief)
    if kept is None or not _alike(kept.space, space):
        kept = _OPTIMISERS[belief] = Optimiser(*moments, space)
    return kept


def _alike(one: Space, other: Space) -> bool:
    pairs = ((getattr(one, field.name), getattr(other, field.name)) for field in fields(Space))
    return not one.switches and all(
        a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b for a, b in pairs
    )


class Shortest:
    """Solves block after block with one factorisation.

    A Gaussian belief has an exact answer. Any other follows the family of optima of a Gaussian that resembles it,
    as their level rises, until its own probability reaches α. Where that path cannot be trusted or falls short, a
    walk along the true gradient takes over, and the shorter answer wins.
    """

    def __init__(self, belief: Belief, space: Space, alpha: np.ndarray) -> None:
        self.belief, self.space, self.alpha = belief, space, alpha
        self.guide, self.judge = belief.roles()

    @cached_property
    def optimiser(self) -> Optimiser | None:
        moments = self.guide.moments
        return None if moments is None else _optimiser(self.guide, moments, self.space)

    def solve(self, task: Task) -> Answers:
        n, levels = len(task.X), len(self.alpha)
        ray = projection(self.guide, task, self.space)
        unit = np.abs(ray.unit) * length(ray.direction / self.space.scale, self.space.norm)
        mcse = None
        if self.belief.normal is not None:
            assert self.optimiser is not None
            z = np.tile(ndtri(self.alpha) + 1e-14, (n, 1))
            points, reached, level, distance = self.optimiser.shortest(task.X, task.goal.sign, z, task.held)
            probability, distance, mcse = ndtr(level), np.where(reached, distance, np.inf), np.zeros(z.shape)
        else:
            found = self._search(task, ray)
            points = found.points.reshape(n, levels, -1)
            distance, probability = found.distance.reshape(n, levels), found.probability.reshape(n, levels)
        return Answers(
            distance / np.where(unit > 0, unit, np.nan)[:, None], distance, probability, mcse, points
        )

    def _search(self, task: Task, ray: Ray) -> Found:
        """One entry for each pair of a row and a level."""
        space, n = self.space, len(task.X)
        row, alpha = np.repeat(np.arange(n), len(self.alpha)), np.tile(self.alpha, n)
        pairs = task.take(row)
        low, high = space.box(pairs.X, pairs.held)
        inside = space.nearest(pairs.X, low, high)
        spent = space.distance(pairs.X, inside)
        allowed = (low <= high).all(axis=1) & (spent <= space.budget)

        if self.optimiser is None:
            chance = self.judge.success(inside[:: len(self.alpha)], task.goal)[0][row]
            found = Found(inside.copy(), np.where(chance >= alpha, spent, np.inf), chance)
        else:
            found = self._along_family(task, pairs)
        draws = self.guide.linear_draws
        one_mode = self.optimiser is not None and draws is not None and not draws.ballot.exact
        trusted = np.isfinite(found.distance) if one_mode else found.distance <= spent

        if len(at := np.flatnonzero(allowed & ~trusted)):
            best = Found(*(field[at] for field in found))
            projected = (ray.unit[:, None] * ray.direction)[row[at]]
            LocalSearch(self.guide, self.judge, space, pairs.take(at), alpha[at], best).run(
                inside[at], projected
            )
            found.improve(at, best)
        found.distance[~allowed], found.probability[~allowed] = np.inf, np.nan
        return found

    def _along_family(self, task: Task, pairs: Task) -> Found:
        optimiser, sign = self.optimiser, task.goal.sign
        assert optimiser is not None

        def optimum(at: np.ndarray, z: np.ndarray) -> np.ndarray:
            held = None if task.held is None else task.held[at]
            return optimiser.shortest(task.X[at], sign[at], z[:, None], held).points[:, 0]

        def curve(at: np.ndarray, z: np.ndarray) -> np.ndarray:
            return self.judge.success(optimum(at, z), task.goal.take(at))[0]

        n = len(task.X)
        start = optimiser.shortest(task.X, sign, np.full((n, 1), -np.inf), task.held).level
        start = np.nan_to_num(start).clip(-1e6, LEVELS[-1])
        # The first level, below any row's own, stands for the row as it is.
        grid = np.hstack(
            [
                np.full((n, 1), -1e6),
                np.maximum(start, np.r_[-1e6, LEVELS[ndtri(self.alpha.min()) - 1.3 <= LEVELS]]),
            ]
        )
        z, probability, _ = first_crossing(curve, grid, self.alpha, LEVEL_ROUNDS)
        missed = np.isnan(z).ravel()
        points = optimum(np.repeat(np.arange(n), len(self.alpha)), np.where(missed, LEVELS[-1], z.ravel()))
        return Found(
            points, np.where(missed, np.inf, self.space.distance(pairs.X, points)), probability.ravel()
        )
