"""The shortest allowed step for any belief: problem 2 of Gubri (2018)."""

from dataclasses import fields
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha.beliefs.base import Belief, Moments
from bayes_alpha.beliefs.cautious import Cautious
from bayes_alpha.solvers.bisection import first_crossing
from bayes_alpha.solvers.feasible import length
from bayes_alpha.solvers.gaussian import FeasibleSet, Optimiser
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.search.local_search import LocalSearch
from bayes_alpha.solvers.stretch import Found, stretch
from bayes_alpha.solvers.task import Answers, Task

LEVELS = np.array([-6.0, -3, -2, -1, -0.5, 0, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 8, 20, 1000])
LEVEL_ROUNDS = 11
A_LITTLE_LONGER = 1 + np.r_[0, 3.0 ** np.arange(-5, 4)]

# The last optimiser of each belief, so that a loop over single rows factorises once.
_OPTIMISERS: WeakKeyDictionary[Belief, Optimiser] = WeakKeyDictionary()


def _optimiser(belief: Belief, moments: Moments, feasible: FeasibleSet) -> Optimiser:
    kept = _OPTIMISERS.get(belief)
    if kept is None or not _alike(kept.feasible, feasible):
        kept = _OPTIMISERS[belief] = Optimiser(*moments, feasible)
    return kept


def _alike(one: FeasibleSet, other: FeasibleSet) -> bool:
    pairs = ((getattr(one, field.name), getattr(other, field.name)) for field in fields(FeasibleSet))
    return not one.switches and all(
        a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b for a, b in pairs
    )


class Shortest:
    """Solves block after block with one factorisation.

    A Gaussian belief has an exact answer. Any other follows the family of optima of a Gaussian that resembles
    it, as their level rises, until its own probability reaches α. Where that path cannot be trusted or falls
    short, a walk along the true gradient takes over, and the shorter answer wins.
    """

    def __init__(self, belief: Belief, feasible: FeasibleSet, alpha: np.ndarray) -> None:
        self.belief, self.feasible, self.alpha = belief, feasible, alpha
        self.guide, self.judge = belief.roles()
        self.verdict = belief if self.judge is belief else Cautious(belief, self.judge)
        # A sample's probability is not worth narrowing down to less than a sixth of its Monte Carlo error.
        draws = self.judge.linear_draws
        variance = (
            0
            if draws is None or draws.ballot.exact
            else (alpha * (1 - alpha)).min() / len(draws.ballot.weights)
        )
        self.near = float(np.sqrt(variance) / 6)

    @cached_property
    def optimiser(self) -> Optimiser | None:
        moments = self.guide.moments
        return None if moments is None else _optimiser(self.guide, moments, self.feasible)

    def solve(self, task: Task) -> Answers:
        ray = projection(self.guide, task, self.feasible)
        unit = np.abs(ray.unit) * length(ray.direction / self.feasible.scale, self.feasible.norm)
        mcse = None
        if self.belief.normal is not None and self.optimiser is not None:
            z = np.tile(ndtri(self.alpha) + 1e-14, (len(task.X), 1))
            points, attained, distance = self.optimiser.shortest(task.X, task.goal.sign, z, task.held)[:3]
            probability, mcse = ndtr(attained), np.zeros(z.shape)
        else:
            points, distance, probability = self._approximate(task, ray.unit[:, None] * ray.direction)
        intensity = distance / np.where(unit > 0, unit, np.nan)[:, None]
        return Answers(intensity, distance, probability, mcse, points)

    def _approximate(self, task: Task, projected: np.ndarray) -> Found:
        """Over (row, level), given each row's δ₀."""
        feasible, levels = self.feasible, len(self.alpha)
        as_allowed = (feasible.nearest(task.X, *feasible.box(task.X, task.held)) == task.X).all(axis=1)
        chance = np.repeat(self.belief.success(task.X, task.goal)[0][:, None], levels, axis=1)
        found = Found(np.repeat(task.X[:, None], levels, axis=1), np.zeros(chance.shape), chance)

        def search(judge: Belief, wanted: np.ndarray) -> None:
            if len(at := np.flatnonzero(wanted.any(axis=1))):
                for mine, theirs in zip(
                    found, self._search(judge, task.take(at), projected[at]), strict=True
                ):
                    mine[wanted] = theirs[wanted[at].ravel()]

        moves = (chance < self.alpha) | ~as_allowed[:, None]
        search(self.judge, moves)
        if self.verdict is not self.belief:
            search(self.verdict, self._satisfy_all_draws(task, found, moves & np.isfinite(found.distance)))
        return found

    def _satisfy_all_draws(self, task: Task, found: Found, solved: np.ndarray) -> np.ndarray:
        """Lengthen, in place, each step that is enough for the held-out draws only.

        Returns where that failed, as it does for a mere switch, or for hardly any step at all.
        """
        row, level = np.nonzero(solved)
        short = self.belief.success(found.points[row, level], task.goal.take(row))[0] < self.alpha[level]
        row, level = cells = row[short], level[short]
        if len(row):
            longer = stretch(
                self.verdict,
                task.take(row),
                self.feasible,
                self.alpha[level],
                found.points[cells],
                A_LITTLE_LONGER,
                near=self.near,
            )
            for mine, theirs in zip(found, longer, strict=True):
                mine[cells] = theirs
        return solved & np.isinf(found.distance)

    def _search(self, judge: Belief, task: Task, projected: np.ndarray) -> Found:
        """One entry for each pair of a row and a level."""
        feasible, n = self.feasible, len(task.X)
        row, alpha = np.repeat(np.arange(n), len(self.alpha)), np.tile(self.alpha, n)
        pairs = task.take(row)
        low, high = feasible.box(pairs.X, pairs.held)
        inside = feasible.nearest(pairs.X, low, high)
        spent = feasible.distance(pairs.X, inside)
        allowed = (low <= high).all(axis=1) & (spent <= feasible.budget)

        if self.optimiser is None:
            chance = judge.success(inside[:: len(self.alpha)], task.goal)[0][row]
            found = Found(inside.copy(), np.where(chance >= alpha, spent, np.inf), chance)
        else:
            found = self._along_family(self.optimiser, judge, task, pairs)
        draws = self.guide.linear_draws
        one_mode = self.optimiser is not None and draws is not None and not draws.ballot.exact
        trusted = np.isfinite(found.distance) if one_mode else found.distance <= spent

        if len(at := np.flatnonzero(allowed & ~trusted)):
            best = Found(*(field[at] for field in found))
            search = LocalSearch(self.guide, judge, feasible, pairs.take(at), alpha[at], best)
            search.run(inside[at], projected[row[at]])
            found.improve(at, best)
        found.distance[~allowed], found.probability[~allowed] = np.inf, np.nan
        return found

    def _along_family(self, optimiser: Optimiser, judge: Belief, task: Task, pairs: Task) -> Found:
        sign = task.goal.sign

        def optimum(at: np.ndarray, z: np.ndarray) -> np.ndarray:
            held = None if task.held is None else task.held[at]
            return optimiser.shortest(task.X[at], sign[at], z[:, None], held).points[:, 0]

        def curve(at: np.ndarray, z: np.ndarray) -> np.ndarray:
            return judge.success(optimum(at, z), task.goal.take(at))[0]

        n = len(task.X)
        start = optimiser.shortest(task.X, sign, np.full((n, 1), -np.inf), task.held).attained
        start = np.nan_to_num(start).clip(-1e6, LEVELS[-1])
        # The first level, below any row's own, stands for the row as it is.
        levels = np.r_[-1e6, LEVELS[ndtri(self.alpha.min()) - 1.3 <= LEVELS]]
        grid = np.hstack([np.full((n, 1), -1e6), np.maximum(start, levels)])
        z, probability, _ = first_crossing(curve, grid, self.alpha, LEVEL_ROUNDS, self.near)
        missed = np.isnan(z).ravel()
        points = optimum(np.repeat(np.arange(n), len(self.alpha)), np.where(missed, LEVELS[-1], z.ravel()))
        return Found(
            points, np.where(missed, np.inf, self.feasible.distance(pairs.X, points)), probability.ravel()
        )
