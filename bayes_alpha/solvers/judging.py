"""Which draws choose a step and which judge it, so that a step is not fitted to the accidents of a sample."""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.protocols import Scored
from bayes_alpha.beliefs.structure import breakdown, samples, split
from bayes_alpha.solvers.guides import GUIDING_MODELS
from bayes_alpha.tables.labels import Goal


class Judge(NamedTuple):
    """Gives a point the least of its probabilities under some beliefs."""

    beliefs: tuple[Belief, ...]

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        """The probability, its Monte Carlo error, and that under each part: (2 + parts, n)."""
        least, *others = (breakdown(belief, rows, goal) for belief in self.beliefs)
        for other in others:
            least = np.where(least[0] <= other[0], least, other)
        return least

    def probability(self, rows: Matrix, goal: Goal) -> np.ndarray:
        return self.breakdown(rows, goal)[0]


@remembered
def guiding_and_held_out(belief: Belief) -> tuple[Belief, Belief]:
    """The draws that choose a direction, and those that judge its length. An exact belief is both."""

    def cut(sample: Any) -> tuple[slice, slice] | None:
        weights = sample.model_weights
        if weights.pooling:
            return None  # a search has little to gain from the accidents of a mean
        if isinstance(sample, Scored):
            return weights.split(GUIDING_MODELS)
        # Fitting k coefficients to S draws flatters the probability by about k/S, and halving S costs 1/√S.
        return None if 3 * sample.schema.width <= np.sqrt(weights.effective_size) else weights.split()

    return split(belief, cut)


def final_judge(belief: Belief, *, is_fitted: bool) -> Judge:
    """A step that `is_fitted` to some of the draws must satisfy the others, and also all of them together."""
    held_out = guiding_and_held_out(belief)[1] if is_fitted else belief
    return Judge((belief,) if held_out is belief else (belief, held_out))


@remembered
def _unseen_share(belief: Belief) -> float:
    return sum(weight / (weights.effective_size + 1) for weight, weights in samples(belief))


def highest_level(belief: Belief) -> float:
    """That the belief's draws can vouch for."""
    return 1 - _unseen_share(belief)


def require_enough_draws(belief: Belief, alpha: float, *, used: float = 1.0) -> None:
    """Refuse a level that the draws cannot vouch for: a fresh one is worse than all S with chance 1/(S + 1).

    `used` is the share of the user's draws that `belief` holds.
    """
    if _unseen_share(belief) > (1 - alpha) * (1 + 1e-9):
        found = samples(belief)
        fewest, mass = min(weights.effective_size for _, weights in found), sum(weight for weight, _ in found)
        kind = "draws" if all(weights.are_equal for _, weights in found) else "effective draws"
        needed = np.ceil((mass / (1 - alpha) - 1) * (1 - 1e-9)) / used
        raise ValueError(
            f"alpha={alpha:.12g} needs at least {needed:,.0f} {kind}, and this belief has "
            f"{fewest / used:,.0f}. Make it with more draws, or ask for a lower alpha."
        )
