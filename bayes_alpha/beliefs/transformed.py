"""A belief behind a transformation that is not affine."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.models.structure.additive import Additive
from bayes_alpha.tables.asking import Transform, as_matrix, where_accepted
from bayes_alpha.tables.common import table_for
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.schema import Schema


class TransformedBelief(Belief):
    """The defender applies `transform` to a table of the schema `source`, and then decides as `inner`."""

    additive: Additive | None = None

    def __init__(self, transform: Transform, inner: Belief, schema: Schema) -> None:
        self.transform, self.components, self.weights = transform, (inner,), np.ones(1)
        self.classes, self.record, self.trace = inner.classes, inner.record, inner.trace
        self.schema = self.source = schema

    def features(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        table = table_for(self.source, self.schema, rows, precise=True)
        inside, pieces = where_accepted(lambda some: dense(as_matrix(self.transform(some))), table)
        features = np.zeros((len(inside), self.components[0].schema.width))
        if pieces:
            features[inside] = np.concatenate(pieces)
        inside &= np.isfinite(features).all(axis=1)
        features[~inside] = 0.0
        return features, inside

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out, (inner,) = np.empty((2, rows.shape[0])), self.components
        for block in blocks(rows.shape[0], inner.schema.width):
            features, inside = self.features(rows[block])
            out[:, block] = np.multiply(inner.success(features, goal.take(block)), inside)
        return out[0], out[1]

    def with_components(self, components: Sequence[Belief]) -> Self:
        return replaced(self, components=tuple(components))

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        return replaced(self, schema=schema)
