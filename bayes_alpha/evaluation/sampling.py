"""Drawing a backtest's training sets from its population."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from bayes_alpha.inference.defender_data import FEWEST_GROUPS, DefenderData
from bayes_alpha.inference.refit.resampler import Resampler
from bayes_alpha.inference.training_sets import members, related, with_every_class


@dataclass(frozen=True, eq=False)
class Sampling:
    """The surrogate has `n_train` rows of the `population`, and the defenders what `data` says.

    Without groups rows are drawn with replacement. Groups are independent samples as they are.
    """

    population: Resampler
    n_train: int
    data: DefenderData

    def __post_init__(self) -> None:
        if self.data.groups is None:
            return
        sizes = np.minimum(self.data.sizes, self._most)
        if len(sizes) <= FEWEST_GROUPS:
            raise ValueError(
                f"groups has {len(sizes)} distinct labels, and a backtest needs {FEWEST_GROUPS} for the "
                "surrogate and more to hold out. Use finer groups."
            )
        new = self.data.new * self.n_train
        if self.n_train > sizes.sum() - sizes.min() or self.n_train + new > sizes.sum() + sizes.mean():
            raise ValueError(
                f"The surrogate's {self.n_train:,} rows and the defender's {new:,.0f} new ones must come "
                f"from different groups, and these give {sizes.sum():,}. Lower n_train or n_defender."
            )

    @property
    def n_defender(self) -> int:
        return round(self.data.ratio * self.n_train)

    @property
    def _most(self) -> int:
        """Rows from one group, so that the surrogate has enough groups."""
        return max(self.n_train // FEWEST_GROUPS, 1)

    def _filling(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """These rows, group after group."""
        assert self.data.groups is not None
        some = [rng.permutation(own)[: self._most] for own in members(self.data.groups[rows])]
        return self.data.shuffled(rows[np.concatenate(some)], rng)

    def surrogate(self, rng: np.random.Generator) -> np.ndarray:
        if (groups := self.data.groups) is None:
            return self.population.draw(self.n_train, rng)
        order = self._filling(np.arange(len(groups)), rng)
        rows = order[groups[order] != groups[order[-1]]][: self.n_train]
        return with_every_class(np.sort(rows), order, self.population.codes)

    def defenders(self, ours: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Without end, for a surrogate with the rows `ours`."""
        source, groups = self.population, self.data.groups
        if groups is None:
            return (source.draw(self.n_defender, rng, beside=self.data.shared(ours, rng)) for _ in count())
        unseen = np.flatnonzero(~np.isin(groups, groups[ours]))
        unseen = unseen if len(unseen) else np.setdiff1d(np.arange(len(groups)), ours)
        return (related(self.data, ours, self._filling(unseen, rng), source.codes, rng) for _ in count())
