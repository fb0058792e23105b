"""A linear score whose slopes vary with some categories, as in a hierarchical model."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.tables.common import values_for
from bayes_alpha.tables.products import with_products
from bayes_alpha.tables.schema import Schema


class VaryingBelief(TransformedBelief):
    """`inner` is linear in the encoded columns of `source`, and in the products of some `pairs` of them."""

    def __init__(self, pairs: np.ndarray, inner: Belief, schema: Schema) -> None:
        self.pairs, self.components, self.weights = pairs, (inner,), np.ones(1)
        self.classes, self.schema, self.source = inner.classes, schema, schema

    def features(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        if self.source is not self.schema:
            rows = self.source.encode(values_for(self.source, self.schema, rows))
        return with_products(dense(rows), self.pairs), np.ones(rows.shape[0], bool)

    def conditions(self) -> np.ndarray:
        return np.unique(self.pairs[:, 0])

    def given(self, row: np.ndarray) -> Belief:
        width, active = 1 + self.source.width, np.flatnonzero(row[self.pairs[:, 0]])
        places = np.r_[:width, 1 + self.pairs[active, 1]], np.r_[:width, width + active]
        matrix = sparse.csr_array((np.ones(len(places[0])), places), (width, width + len(self.pairs)))
        inner: Any = self.components[0]
        return replaced(inner.expressed_in(self.source, matrix), replay=None)

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        inner: Any = self.components[0]
        facts, arrays = inner.stored()
        source = None if self.source is self.schema else self.source.to_json()
        own = {"pairs": self.pairs, "inner_reference": inner.reference}
        return {"kind": "varying", "inner": facts, "source": source}, arrays | own
