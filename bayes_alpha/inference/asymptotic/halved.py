"""A surrogate's objective minimised on some of its rows, with the preprocessing kept or learnt afresh."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import MOST_DENSE, FitProblem
from bayes_alpha.inference.group_effects import GroupEffects, group_effects, group_sets
from bayes_alpha.inference.halves import FEWER_SPLITS, SPLITS, Split, splits
from bayes_alpha.models.surrogate import Surrogate

# Rows at most, or ten a parameter. More would only shrink errors that by then cost almost no distance.
MOST_ROWS, ROWS_PER_PARAMETER = 10_000, 10
LARGE_ROWS = 4000  # or a quarter of them, for a large fit, whose halves then cost less than its closed form
WORK = 4e9  # multiplications, about half a second, beyond which fewer splits are replayed


@dataclass(frozen=True, eq=False)
class Halved:
    """A `sample` of a surrogate's observations, which is a copy; the `size` of all; the `data` to replay."""

    sample: Surrogate
    size: float
    data: DefenderData

    @classmethod
    def of(cls, surrogate: Surrogate, data: DefenderData, fewest: int = 0) -> "Halved":
        ends, size = surrogate.counts.cumsum(), round(surrogate.size)
        most = max(fewest, MOST_ROWS, ROWS_PER_PARAMETER * surrogate.coefficients.size)
        if surrogate.coefficients.size > MOST_DENSE:
            most = min(most, max(fewest, LARGE_ROWS, size // 4))
        rows = np.searchsorted(ends, 0.5 + np.arange(min(size, most)))
        if size > most:  # each class keeps a row, however rare it is
            rows = np.searchsorted(ends, np.random.default_rng(0).choice(size, most, replace=False), "right")
            absent = np.where(np.isin(surrogate.labels, surrogate.labels[rows]), -1, surrogate.labels)
            labels, first = np.unique(np.where(surrogate.counts > 0, absent, -1), return_index=True)
            rows = np.sort(np.r_[rows, first[labels >= 0]])
        rows = np.minimum(rows, len(ends) - 1)
        replayed = DefenderData() if data.is_stranger else data.feasible().take(rows)
        return cls(surrogate.take(rows), surrogate.size, replayed)

    @property
    def replayed(self) -> int:
        """How many splits the replay can afford."""
        n, size = self.sample.size, self.sample.coefficients.size
        most = (
            SPLITS if len(self.sample.coefficients) == 1 and self.sample.encoding.is_affine else FEWER_SPLITS
        )
        return int(np.clip(WORK // (10 * n * size * min(n, size)), 1, most))

    def splits(self, count: int, groups: np.ndarray | None = None) -> Iterator[Split]:
        """Always the same, so that a closed form needs no seed."""
        return splits(self.sample.labels, count, np.random.default_rng(0), groups)


def refitted(
    surrogate: Surrogate, rows: np.ndarray, ratio: float = 1.0, *, relearn: bool = False
) -> Surrogate:
    """The fit to some rows, which count for so much that the penalty weighs as beside `ratio` times all."""
    some, counts = surrogate.take(rows), surrogate.counts[rows]
    total = surrogate.size * (1.0 if surrogate.penalty.per_row else ratio)
    some = replace(some, weights=some.weights * counts * total / counts.sum())
    some = some.relearnt() if relearn else some
    if ((problem := FitProblem(some)).is_small and not some.penalty.lasso) or some.refit is None:
        return replace(some, coefficients=problem.to_model(stabilised_fit(problem).estimate))
    return replace(some, coefficients=some.refit(some))


def effects_of_groups(
    surrogate: Surrogate, data: DefenderData, estimate: np.ndarray, noise: Callable[[Matrix], np.ndarray]
) -> GroupEffects:
    """`group_effects` for a surrogate's own objective, on its own columns."""
    ours = np.flatnonzero(surrogate.counts)
    fits = [
        refitted(surrogate, rows, data.ratio).coefficients
        for rows in group_sets(data, ours, surrogate.labels)
    ]
    scores = deciding(surrogate, np.array(fits))
    return group_effects(data.take(ours), scores, estimate, surrogate.design, noise)
