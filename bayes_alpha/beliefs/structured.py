"""Trees, scorecards and networks, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.beliefs.ensemble import Ensemble, ModelSet
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.fitted import decide
from bayes_alpha.models.structure.records import Structure
from bayes_alpha.tables.common import table_for, values_for
from bayes_alpha.tables.schema import Schema


class StructuredBelief(ModelSet):
    """Models whose structure is known. If the `originals` are kept, they have the last word on a decision."""

    def __init__(
        self,
        models: Sequence[Structure],
        weights: ModelWeights,
        schema: Schema,
        classes: np.ndarray,
        originals: Ensemble | None = None,
    ) -> None:
        super().__init__(weights, schema, classes)
        self.models, self.originals = tuple(models), originals

    def structures(self) -> Sequence[Structure]:
        return [self.models[i] for i in self.positions]

    def model_scores(self, rows: Matrix, models: np.ndarray) -> np.ndarray:
        chosen, outputs = [self.models[i] for i in self.positions[models]], len(self.classes)
        scores = np.empty((rows.shape[0], len(chosen), outputs if outputs > 2 else 1))
        for some in blocks(
            rows.shape[0], max(rows.shape[1], *(len(each.intercept) for each in chosen)), 2**18
        ):
            values = dense(values_for(self.source, self.schema, rows[some]))
            values = self.source.layout.round_floats(np.array(values, float, order="C"))
            for i, each in enumerate(chosen):
                scores[some, i] = each.scores(values)
        return scores

    def model_decisions(self, rows: Matrix) -> np.ndarray:
        if self.originals is None:
            return decide(self.model_scores(rows, np.arange(len(self.positions))))
        return self.originals.decisions(table_for(self.source, self.schema, rows), self.positions)

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        weights, structures = self.model_weights, self.structures()
        if self.originals is not None and any(each.is_approximate for each in structures):
            raise TypeError(
                f"{self!r} holds models with curves, which netCDF would only approximate. Use joblib.dump."
            )
        pieces = [each.arrays() for each in structures]
        facts = {
            "kind": "structured",
            "source": None if self.source is self.schema else self.source.to_json(),
            "weights": [weights.is_population, weights.are_fitted],
            "pooling": weights.pooling and weights.pooling[1:3],
            "activations": [each.activation for each in structures],
            "shapes": [{name: array.shape for name, array in own.items()} for own in pieces],
        }
        names = dict.fromkeys(name for own in pieces for name in own)
        joined: dict[str, Any] = {
            name: np.concatenate([own[name].ravel() for own in pieces if name in own]) for name in names
        }
        if weights.pooling:
            joined |= {"sizes": weights.pooling.sizes, "tilt": weights.pooling.tilt}
        return facts, joined | {"weights": weights.shares}
