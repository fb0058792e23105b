"""The shortest step that several walks find: one belief steers them, and another judges where they end."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.structure import draws_of, rebuilt
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.differences import DifferenceSteps
from bayes_alpha.solvers.feasible import FeasibleSet, length
from bayes_alpha.solvers.guides import Guide, guide_for
from bayes_alpha.solvers.judging import Judge
from bayes_alpha.solvers.request import RowBlock
from bayes_alpha.solvers.rescale import rescale_to_level
from bayes_alpha.solvers.search.anchors import nearest_anchors
from bayes_alpha.solvers.search.restarts import other_seeds, switched_starts
from bayes_alpha.solvers.search.walk import walk

RESTARTS, OPAQUE_RESTARTS = 3, 1  # at most; an opaque belief's gradients are too dear for more
WORTH_ANOTHER = 0.98  # of its distance, below which a restart must bring a row to earn it the next
ALIGNED = 0.9995  # the cosine; such a step is within about 0.05% of the local optimum
# Enough draws to steer by. Runs of neighbours keep the balance of quasi-random points, and visit every chain.
STEERING_DRAWS, RUNS = 512, 4


@remembered
def subsample(belief: Belief) -> Belief:
    """A cheaper likeness, good enough to steer a search whose end the belief itself will judge."""

    def thin(sample: Any) -> Belief:
        weights, count = sample.model_weights, len(sample.model_weights)
        if draws_of(sample) is None or weights.is_population or count <= STEERING_DRAWS:
            return sample
        if not weights.are_equal:
            return sample.take(
                np.sort(np.argsort(-weights.shares)[: max(STEERING_DRAWS, int(weights.effective_size))])
            )
        starts = np.linspace(0, count, RUNS, endpoint=False).astype(int)
        return sample.take((starts[:, None] + np.arange(STEERING_DRAWS // RUNS)).ravel())

    return rebuilt(belief, thin)


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Improves `found` in place, for m rows that each have their own level `alpha` (m,)."""

    guiding: Belief
    judge: Judge
    feasible: FeasibleSet
    block: RowBlock
    alpha: np.ndarray
    found: Candidates

    @cached_property
    def guide(self) -> Guide:
        return guide_for(subsample(self.guiding))

    def run(self, inside: np.ndarray, projected: np.ndarray) -> None:
        """`inside` (m, k) holds the allowed point nearest to each row, and `projected` (m, k) its δ₀."""
        feasible, block, found = self.feasible, self.block, self.found
        # A walk can end further away than the plain projection, which an optimal step must not.
        self._offer(np.arange(len(inside)), inside + projected)
        self._offer(*nearest_anchors(self.judge, block, feasible, self.alpha, inside))
        seeds = np.where(np.isfinite(found.distance[:, None]), found.points, inside + projected)
        stationary = self._stationary()
        for at, start, seed in switched_starts(self.guide, block, feasible, inside, seeds):
            hopeful = feasible.distance(block.X[at], start) < found.distance[at]
            hopeful &= ~(stationary[at] & (start == inside[at]).all(axis=1))
            self._walk(at[hopeful], start[hopeful], seed[hopeful])

        at = np.arange(len(inside))
        for _ in range(OPAQUE_RESTARTS if self.guide.is_opaque else RESTARTS):
            before, start = found.distance[at], np.where(feasible.indicators, found.points[at], inside[at])
            solved = np.isfinite(before)
            known = np.where(solved[:, None], found.points[at], start + projected[at])
            again, seeds = other_seeds(
                self.guide, block.take(at), feasible, self.alpha[at], start, known, solved
            )
            self._walk(at[again], start[again], seeds)
            if not len(at := at[found.distance[at] < WORTH_ANOTHER * before]):
                return

    def _stationary(self) -> np.ndarray:
        """The rows whose Euclidean step points along the gradient, so that no walk would shorten it."""
        feasible, block, points = self.feasible, self.block, self.found.points
        if feasible.norm != 2 or self.guide.is_opaque:
            return np.zeros(len(points), dtype=bool)
        slope = self.guide.gradient(
            points, block.goal, DifferenceSteps.of(self.guiding.schema, feasible), 1.0
        )
        slope, step = slope * feasible.scale * feasible.movable, (points - block.X) / feasible.scale
        is_aligned = np.vecdot(slope, step) > ALIGNED * length(slope, 2) * length(step, 2)
        return np.isfinite(self.found.distance) & is_aligned

    def _walk(self, at: np.ndarray, start: np.ndarray, seed: np.ndarray) -> None:
        if len(at):
            self._offer(at, walk(self.guide, self.block.take(at), self.feasible, self.alpha[at], start, seed))

    def _offer(self, at: np.ndarray, points: np.ndarray) -> None:
        """Offer each step at the length at which the judge first gives it its level."""
        if not len(at):
            return
        feasible, block, alpha = self.feasible, self.block.take(at), self.alpha[at]
        draws = draws_of(self.judge.beliefs[0]) if len(self.judge.beliefs) == 1 else None
        if draws is None or feasible.limited or feasible.switches:
            self.found.keep_better(at, rescale_to_level(self.judge, block, feasible, alpha, points), alpha)
            return
        from bayes_alpha.solvers.ray.breakpoints import breakpoints  # loads Numba

        # Nothing bends these steps, so each is a ray, which linear draws solve exactly and in one pass.
        steps, (levels, level) = points - block.X, np.unique(alpha, return_inverse=True)
        reach = feasible.safe_budget / (feasible.distance(block.X, points) + 1e-100)
        crossing = breakpoints(draws, block, steps, levels, np.array([-reach, reach]))
        t, probability = (field[np.arange(len(at)), level] for field in (crossing.t, crossing.probability))
        moved = block.X + np.nan_to_num(t, nan=1.0)[:, None] * steps
        distance = np.where(np.isnan(t), np.inf, feasible.distance(block.X, moved))
        self.found.keep_better(at, Candidates(moved, probability, distance), alpha)
