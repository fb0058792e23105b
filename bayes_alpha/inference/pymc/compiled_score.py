"""A PyMC model's score, for any rows and many draws at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import blocks
from bayes_alpha._util.by_value import ByValue
from bayes_alpha.models.fitted import decide
from bayes_alpha.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class CompiledScore(ByValue):
    """`function` takes the values of a table of the `schema`, and draws of the `parameters`.

    `gradient` also takes a weight for each score. Scores come out less the `cut`, so that they decide at
    zero.
    """

    function: Callable[..., np.ndarray]
    parameters: list[np.ndarray]
    schema: Schema | None = None
    cut: float = 0.0
    gradient: Callable[..., np.ndarray] | None = None

    def _chosen(self, models: np.ndarray) -> list[np.ndarray]:
        return [each.reshape(-1, *each.shape[2:])[models] for each in self.parameters]

    def outputs(self, values: np.ndarray, models: np.ndarray) -> np.ndarray:
        """As the model gives them, (n, models, any)."""
        values, chosen = np.ascontiguousarray(values, dtype=float), self._chosen(models)
        # In small blocks, since a hidden layer multiplies the memory.
        parts = [self.function(values[block], *chosen) for block in blocks(len(values), len(models), 2**18)]
        return np.moveaxis(np.concatenate(parts, axis=1), 0, 1).reshape(len(values), len(models), -1)

    def scores(self, table: Any, models: np.ndarray) -> np.ndarray:
        scores = self.outputs(
            table if self.schema is None else self.schema.read(table, check=False).values, models
        )
        return (scores[..., 1:] - scores[..., :1] if scores.shape[-1] == 2 else scores) - self.cut

    def decisions(self, table: Any, models: np.ndarray) -> np.ndarray:
        return decide(self.scores(table, models))

    def slopes(self, values: np.ndarray, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the scores' sum with `weights` (n, models, C), in the values: (n, models, p)."""
        assert self.gradient is not None
        values, chosen = np.ascontiguousarray(values, dtype=float), self._chosen(models)
        shape = self.function(values[:1], *(each[:1] for each in chosen)).shape[2:]
        weights = weights * [-1, 1] if shape == (2,) else weights
        weights = np.moveaxis(weights, 1, 0).reshape(len(models), len(values), *shape)
        return np.moveaxis(self.gradient(values, weights, *chosen), 0, 1)
