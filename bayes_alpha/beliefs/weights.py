"""Turning the votes of many models into a probability and its Monte Carlo error."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import read_weights
from bayes_alpha.beliefs.pooling import Pooling

BATCHES = 32  # of consecutive draws, whose scatter gives an error that is itself within an eighth
FEWEST_DRAWS = 20  # below this a half is too small to judge a direction that the other half chose
FEWEST_POOLED = 8  # the same for refits whose margins are pooled
DIGITS = 12  # so that 900 votes of 1,000 are 0.9, and not a hair less


@dataclass(frozen=True, eq=False)
class ModelWeights:
    """The `shares` (models,) of a set of models, which sum to one.

    A set that `is_population` is the whole distribution. Any other is a sample, in the order drawn.
    Models that `are_fitted` are the user's own, which will decide in their own arithmetic. With a
    `pooling` they do not vote, and their margins give the probability.
    """

    shares: np.ndarray
    is_population: bool
    are_fitted: bool = False
    pooling: Pooling | None = None

    @classmethod
    def of_sample(cls, count: int) -> "ModelWeights":
        return cls(np.full(count, 1 / count), is_population=False)

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def are_equal(self) -> bool:
        return bool((self.shares == self.shares[0]).all())

    @property
    def effective_size(self) -> float:
        """1 / Σwᵢ²: the number of equally weighted draws that would be as precise."""
        return len(self) if self.are_equal else float(1 / (self.shares @ self.shares))

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each batch of consecutive models starts, and where the last one ends."""
        count = 1 if self.is_population else min(BATCHES, len(self))
        return np.linspace(0, len(self), 1 + count).round().astype(int)

    def tally(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability and its error from boolean votes (n, models)."""
        if self.is_population:
            return self.summarise((votes @ self.shares)[:, None])
        if not self.are_equal:
            return self.summarise(np.add.reduceat(votes * self.shares, self.edges[:-1], axis=1))
        counts = np.add.reduceat(votes.view(np.uint8), self.edges[:-1], axis=1, dtype=np.int32)
        return self.summarise(counts * self.shares[0])

    def summarise(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same from the weight of the votes in each batch, (..., batches), by batch means."""
        total, count = sums.sum(axis=-1), sums.shape[-1]
        batch_shares = np.add.reduceat(self.shares, self.edges[:-1])
        scatter = ((sums - total[..., None] * batch_shares) ** 2).sum(axis=-1)
        return total.round(DIGITS), np.sqrt(scatter * count / max(count - 1, 1)).round(DIGITS)

    def split(self, first: int | None = None) -> tuple[slice, slice] | None:
        """The `first` models with any weight, at most half, and the rest; None where halves make no sense."""
        if self.pooling and self.pooling.tilt is not None:
            return None
        if self.is_population or self.effective_size < (FEWEST_POOLED if self.pooling else FEWEST_DRAWS):
            return None
        used = np.flatnonzero(self.shares)
        cut = int(used[min(first or len(used), len(used) // 2)])
        return slice(cut), slice(cut, None)

    def take(self, models: Any) -> "ModelWeights":
        pooling = self.pooling and self.pooling.take(models)
        return replace(self, shares=self.shares[models] / self.shares[models].sum(), pooling=pooling)


def read_shares(weights: Any, count: int, each: str, names: Collection = ()) -> np.ndarray:
    """The user's `weights`, in order or by their `names`, scaled to sum to one; equal by default."""
    if isinstance(weights, Mapping):
        if weights.keys() != set(names):
            raise ValueError(
                f"weights names {list(weights)}, but the {each}s are {list(names)}. Give each a weight."
            )
        weights = [weights[name] for name in names]
    given = read_weights(weights, count, "weights", each)
    given = given / given.max()
    return given / given.sum()
