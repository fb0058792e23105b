"""Turning the votes of many models into a probability and its Monte Carlo error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

BATCHES = 32
FEWEST_TO_SPLIT = 20


@dataclass(frozen=True, eq=False)
class ModelWeights:
    """The weights (models,) of a set of models, which sum to one.

    An `exact` set is the whole distribution. Any other is an equally weighted sample, in the order drawn.
    """

    weights: np.ndarray
    exact: bool

    @classmethod
    def of_sample(cls, count: int) -> "ModelWeights":
        return cls(np.full(count, 1 / count), exact=False)

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each batch of consecutive models starts, and where the last one ends."""
        count = len(self.weights)
        return np.linspace(0, count, 1 + (1 if self.exact else min(BATCHES, count))).round().astype(int)

    def tally(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability and its error from boolean votes (n, models)."""
        if self.exact:
            return self.summarise((votes @ self.weights)[:, None])
        return self.summarise(
            np.add.reduceat(votes.view(np.uint8), self.edges[:-1], axis=1, dtype=np.int32) * self.weights[0]
        )

    def summarise(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same from the weight of the votes in each batch, (..., batches), by batch means."""
        total, count = sums.sum(axis=-1), sums.shape[-1]
        shares = np.add.reduceat(self.weights, self.edges[:-1])
        scatter = ((sums - total[..., None] * shares) ** 2).sum(axis=-1)
        # Rounded, so that 900 votes of 1,000 are 0.9 and not a hair less.
        return total.round(12), np.sqrt(scatter * count / max(count - 1, 1)).round(12)

    def split(self, first: int | None = None) -> tuple[slice, slice] | None:
        """The `first` models, or half, and the rest; None for an exact set or a handful."""
        count = len(self.weights)
        if self.exact or count < FEWEST_TO_SPLIT:
            return None
        cut = min(first or count, count // 2)
        return slice(cut), slice(cut, None)

    def take(self, models: Any) -> "ModelWeights":
        return ModelWeights(self.weights[models] / self.weights[models].sum(), self.exact)


def read_weights(weights: Any, count: int) -> np.ndarray:
    """The user's weights, scaled to sum to one; equal by default."""
    given = np.ones(count) if weights is None else np.asarray(weights, dtype=float)
    if given.shape != (count,) or not np.isfinite(given).all() or (given < 0).any() or not given.any():
        raise ValueError(f"weights must be {count} non-negative numbers, not all zero; got {weights!r}.")
    return given / given.sum()
