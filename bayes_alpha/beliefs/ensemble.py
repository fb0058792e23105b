"""Sets of models that are not linear."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import BLOCK_ELEMENTS, Matrix, blocks
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.margins import meets
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.shortcut import Shortcut
from bayes_alpha.tables.common import places, table_for, values_for
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.schema import Schema


class Ensemble(Protocol):
    """Models that answer for a table of n rows. `models` (m,) says which of them are asked."""

    def decisions(self, table: Any, models: np.ndarray) -> np.ndarray:
        """Class positions (n, m); −1 where a model cannot take a row."""

    def scores(self, table: Any, models: np.ndarray) -> np.ndarray:
        """Scores (n, m, C), as smooth as the models allow."""


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """Fitted models, each asked in turn, with sparse rows if they were fitted on such.

    XGBoost takes the zeros of a sparse table for missing cells, and those of a dense one for zeros.
    """

    fitted: Sequence[FittedModel]
    is_sparse: bool = False

    def decisions(self, table: Any, models: np.ndarray) -> np.ndarray:
        table = sparse.csr_array(table) if self.is_sparse else table
        return np.stack([self.fitted[i].decisions(table) for i in models], axis=1)

    def scores(self, table: Any, models: np.ndarray) -> np.ndarray:
        table = sparse.csr_array(table) if self.is_sparse else table
        return np.stack([self.fitted[i].scores(table) for i in models], axis=1)


def for_sparse_rows(sample: Any) -> Any:
    """A set of the user's own models, which no table has told whether they take sparse rows, when they do."""
    fields = [name for name, value in vars(sample).items() if isinstance(value, FittedEnsemble)]
    return (
        replaced(sample, **{name: replace(getattr(sample, name), is_sparse=True) for name in fields})
        if fields
        else sample
    )


class ModelSet(Belief):
    """The defender is like one of some models, which take tables of the schema `source`."""

    def __init__(self, weights: ModelWeights, schema: Schema, classes: np.ndarray) -> None:
        self.model_weights, self.classes, self.positions = weights, classes, np.arange(len(weights))
        self.schema = self.source = schema

    @abstractmethod
    def model_scores(self, rows: np.ndarray, models: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def model_decisions(self, rows: Matrix) -> np.ndarray:
        """Class positions (n, models); −1 where a model cannot take a row."""

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out, weights = np.empty((2, rows.shape[0])), self.model_weights
        for block in blocks(rows.shape[0], len(weights), 2 * BLOCK_ELEMENTS):
            if weights.pooling is None:
                out[:, block] = weights.tally(meets(self.model_decisions(rows[block]), goal.take(block)))
            else:
                scores = self.model_scores(rows[block], np.arange(len(weights)))
                out[:, block] = weights.pooling.probability(scores, goal.take(block))
        return out[0], out[1]

    def take(self, models: Any) -> Self:
        return replaced(self, positions=self.positions[models], model_weights=self.model_weights.take(models))

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        return replaced(self, schema=schema)


class BlackBoxBelief(ModelSet):
    """Models that can only be asked, for their scores by `shortcuts` if all have one.

    `anchors` are some training rows, as values of `source`.
    """

    anchors: np.ndarray | None = None
    shortcuts: Sequence[Shortcut] = ()

    def __init__(
        self, ensemble: Ensemble, weights: ModelWeights, schema: Schema, classes: np.ndarray
    ) -> None:
        super().__init__(weights, schema, classes)
        self.ensemble = ensemble

    def model_scores(self, rows: np.ndarray, models: np.ndarray) -> np.ndarray:
        if not self.shortcuts:
            return self.ensemble.scores(table_for(self.source, self.schema, rows), self.positions[models])
        rows = self.source.encode(values_for(self.source, self.schema, rows))
        return np.stack([self.shortcuts[i].scores(rows) for i in self.positions[models]], axis=1)

    def model_decisions(self, rows: Matrix) -> np.ndarray:
        return self.ensemble.decisions(table_for(self.source, self.schema, rows), self.positions)


class SmoothBelief(BlackBoxBelief):
    """The ensemble also gives the `slopes` of its scores in the values of `source`."""

    def model_slopes(self, rows: np.ndarray, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
        ensemble: Any = self.ensemble
        slopes = ensemble.slopes(values_for(self.source, self.schema, rows), self.positions[models], weights)
        slopes = slopes[..., places(self.schema, self.source, "")]
        return np.pad(slopes, [(0, 0), (0, 0), (0, self.schema.width - self.schema.size)])
