"""A surrogate's objective minimised on halves of its rows, with the preprocessing kept or learnt afresh."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.fit_problem import MOST_DENSE, FitProblem
from bayes_alpha.inference.halves import FEWER_SPLITS, SPLITS, Split, splits
from bayes_alpha.models.surrogate import Surrogate

# Rows at most, or ten a parameter. More would only shrink errors that by then cost almost no distance.
MOST_ROWS, ROWS_PER_PARAMETER = 10_000, 10
LARGE_ROWS = 4000  # or a quarter of them, for a large fit, whose halves then cost less than its closed form
WORK = 4e9  # multiplications, about half a second, beyond which fewer splits are replayed


@dataclass(frozen=True, eq=False)
class Halved:
    """A `sample` of a surrogate's observations, which is a copy, and the `size` of all."""

    sample: Surrogate
    size: float

    @classmethod
    def of(cls, surrogate: Surrogate, fewest: int = 0) -> "Halved":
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
        return cls(surrogate.take(np.minimum(rows, len(ends) - 1)), surrogate.size)

    @property
    def replayed(self) -> int:
        """How many splits the replay can afford."""
        n, size = self.sample.size, self.sample.coefficients.size
        most = (
            SPLITS if len(self.sample.coefficients) == 1 and self.sample.encoding.is_affine else FEWER_SPLITS
        )
        return int(np.clip(WORK // (10 * n * size * min(n, size)), 1, most))

    def splits(self, count: int) -> Iterator[Split]:
        """Always the same, so that a closed form needs no seed."""
        return splits(self.sample.labels, count, np.random.default_rng(0))

    def fitted(self, rows: np.ndarray, *, relearn: bool) -> Surrogate:
        """Each row counts for more, so that the penalty weighs as it does on all."""
        half = self.sample.take(rows)
        half = replace(half, weights=half.weights * self.sample.size / len(rows))
        half = half.relearnt() if relearn else half
        if ((problem := FitProblem(half)).is_small and not half.penalty.lasso) or half.refit is None:
            return replace(half, coefficients=problem.to_model(stabilised_fit(problem).estimate))
        return replace(half, coefficients=half.refit(half))
