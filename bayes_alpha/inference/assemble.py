"""From fitted models, or coefficients on a model's own columns, to a belief over the raw table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ensemble import BlackBoxBelief, FittedEnsemble
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.scales import blend
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.schema import Schema


def belief_of(
    fitted: Sequence[FittedModel], coefficients: np.ndarray | None, weights: ModelWeights, schema: Schema
) -> Belief:
    """Linear draws from `coefficients` (models, C, 1+k), or without them the models as black boxes."""
    classes = fitted[0].classes
    if coefficients is None:
        return BlackBoxBelief(FittedEnsemble(fitted), weights, schema, classes)
    belief = linear_belief(coefficients, weights, classes)
    return replaced(belief, schema=schema, reference=blend(coefficients, weights.shares))


def deciding(surrogate: Surrogate, coefficients: np.ndarray) -> np.ndarray:
    """Coefficients (..., C, 1+m) as those of scores that decide at zero."""
    scores = surrogate.loss.class_scores(coefficients).copy()
    scores[..., 0] -= surrogate.cut
    return scores


def sampled(surrogate: Surrogate, coefficients: np.ndarray, **attributes: Any) -> Belief:
    """The belief in draws (chain, draw, C, 1+m)."""
    weights = ModelWeights.of_sample(coefficients.shape[0] * coefficients.shape[1])
    inner = linear_belief(deciding(surrogate, coefficients), weights, surrogate.classes)
    return over_raw_table(surrogate, inner, **attributes)


def over_raw_table(surrogate: Surrogate, inner: Any, **attributes: Any) -> Belief:
    """Put the model's preprocessing in front of `inner`, and keep the model as the reference for δ₀."""
    encoding = surrogate.encoding
    inner = replaced(inner, reference=deciding(surrogate, surrogate.coefficients), **attributes)
    if encoding.transform is not None and encoding.matrix is None:
        return TransformedBelief(encoding.transform, inner, encoding.schema)
    return inner.expressed_in(encoding.schema, encoding.matrix)
