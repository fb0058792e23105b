"""Drawing a backtest's training sets from its population."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import require_count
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

    @classmethod
    def of(
        cls, population: Resampler, n_train: Any, n_defender: Any, overlap: float, groups: np.ndarray | None
    ) -> "Sampling":
        """By default the surrogate has as many rows as it can, and each defender as many or what is left."""
        if (
            groups is not None
            and (count := len(sizes := np.unique(groups, return_counts=True)[1])) <= FEWEST_GROUPS
        ):
            raise ValueError(
                f"groups has {count} distinct labels, and a backtest needs {FEWEST_GROUPS} for the "
                "surrogate and more to hold out. Use finer groups."
            )
        usual = population.size
        for _ in range(0 if groups is None else 100):
            usual = min(usual, round(np.minimum(sizes, _most(usual)).sum() * max(0.5, FEWEST_GROUPS / count)))
        require_count(n_train := usual if n_train is None else n_train, "n_train", 2)
        data = DefenderData.of(np.ones(n_train), n_defender, overlap)
        if data.ratio == np.inf:
            raise ValueError("A backtest really fits its defenders. Give n_defender as a number of rows.")
        if groups is not None:
            given = np.minimum(sizes, _most(n_train))
            left = (given.sum() - n_train) / n_train
            data = replace(
                data, groups=groups, ratio=min(1, overlap + left) if n_defender is None else data.ratio
            )
            if left * n_train < given.min() / 2 or data.new > left + given.mean() / n_train:
                raise ValueError(
                    f"The surrogate's {n_train:,} rows and the defender's new ones must come from different "
                    f"groups, and these give {given.sum():,}. Lower n_train or n_defender; by default "
                    f"n_train is {usual:,}."
                )
        return cls(population, int(n_train), data)

    @property
    def n_defender(self) -> int:
        return round(self.data.ratio * self.n_train)

    def _filling(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """These rows, group after group."""
        assert self.data.groups is not None
        some = [rng.permutation(own)[: _most(self.n_train)] for own in members(self.data.groups[rows])]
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


def _most(n_train: int) -> int:
    """Rows from one group, so that the surrogate has enough groups."""
    return max(n_train // FEWEST_GROUPS, 1)
