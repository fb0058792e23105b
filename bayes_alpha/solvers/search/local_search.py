"""The shortest step that several walks find: one belief steers them, and another judges where they end."""

from dataclasses import dataclass

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.search.restarts import other_seeds, switched_starts
from bayes_alpha.solvers.search.walk import walk
from bayes_alpha.solvers.stretch import Found, stretch
from bayes_alpha.solvers.task import Task, local_steps

RESTARTS, OPAQUE_RESTARTS = 3, 1
ALIGNED = 0.9995  # the cosine; such a step is within about 0.05% of the local optimum


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Improves `found` in place, for m rows that each have their own level `alpha` (m,)."""

    guide: Belief
    judge: Belief
    feasible: FeasibleSet
    task: Task
    alpha: np.ndarray
    found: Found

    def run(self, inside: np.ndarray, projected: np.ndarray) -> None:
        """`inside` (m, k) holds the allowed point nearest to each row, and `projected` (m, k) its δ₀."""
        feasible, task, found = self.feasible, self.task, self.found
        # A walk can end further away than the plain projection, which an optimal step must not.
        self._judge(np.arange(len(inside)), inside + projected)
        seeds = np.where(np.isfinite(found.distance[:, None]), found.points, inside + projected)
        stationary = self._stationary()
        for at, start, seed in switched_starts(self.guide, task, feasible, inside, seeds):
            hopeful = feasible.distance(task.X[at], start) < found.distance[at]
            hopeful &= ~(stationary[at] & (start == inside[at]).all(axis=1))
            self._walk(at[hopeful], start[hopeful], seed[hopeful])

        at = np.arange(len(inside))
        for _ in range(OPAQUE_RESTARTS if self.guide.opaque else RESTARTS):
            before, start = found.distance[at], np.where(feasible.indicators, found.points[at], inside[at])
            solved = np.isfinite(before)
            known = np.where(solved[:, None], found.points[at], start + projected[at])
            again, seeds = other_seeds(
                self.guide.sketch, task.take(at), feasible, self.alpha[at], start, known, solved
            )
            self._walk(at[again], start[again], seeds)
            if not len(at := at[found.distance[at] < 0.98 * before]):
                return

    def _stationary(self) -> np.ndarray:
        """The rows whose Euclidean step points along the gradient, so that no walk would shorten it."""
        feasible, task, points = self.feasible, self.task, self.found.points
        if feasible.norm != 2 or self.guide.opaque:
            return np.zeros(len(points), dtype=bool)
        slope = self.guide.sketch.gradient(
            points, task.goal, local_steps(self.guide, feasible)._replace(focus=1.0)
        )
        slope, step = slope * feasible.scale * feasible.movable, (points - task.X) / feasible.scale
        return np.isfinite(self.found.distance) & (
            np.vecdot(slope, step) > ALIGNED * length(slope, 2) * length(step, 2)
        )

    def _walk(self, at: np.ndarray, start: np.ndarray, seed: np.ndarray) -> None:
        if len(at):
            self._judge(
                at, walk(self.guide.sketch, self.task.take(at), self.feasible, self.alpha[at], start, seed)
            )

    def _judge(self, at: np.ndarray, points: np.ndarray) -> None:
        """Offer each step at the length at which the judge first gives it its level."""
        feasible, task, alpha, draws = (
            self.feasible,
            self.task.take(at),
            self.alpha[at],
            self.judge.linear_draws,
        )
        if draws is None or feasible.limited or feasible.switches:
            self.found.improve(at, stretch(self.judge, task, feasible, alpha, points))
            return
        from bayes_alpha.solvers.ray.breakpoints import breakpoints  # loads Numba

        # Nothing bends these steps, so each is a ray, which linear draws solve exactly and in one pass.
        steps, (levels, level) = points - task.X, np.unique(alpha, return_inverse=True)
        reach = feasible.budget * (1 - 1e-12) / (feasible.distance(task.X, points) + 1e-100)
        crossing = breakpoints(draws, task, steps, levels, np.array([-reach, reach]))
        t, probability = (field[np.arange(len(at)), level] for field in (crossing.t, crossing.probability))
        moved = task.X + np.nan_to_num(t, nan=1.0)[:, None] * steps
        self.found.improve(
            at, Found(moved, np.where(np.isnan(t), np.inf, feasible.distance(task.X, moved)), probability)
        )
