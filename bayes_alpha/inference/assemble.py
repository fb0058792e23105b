"""From fitted models, or coefficients on a model's own columns, to a belief over the raw table."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, evenly_spaced
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ensemble import BlackBoxBelief, FittedEnsemble
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.scales import blend
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.shortcut import shortcut
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.schema import Schema

ANCHORS = 2000  # rows, whose predictions cost as much as one gradient for twenty others


def linear_models(
    coefficients: np.ndarray, weights: ModelWeights, schema: Schema, classes: np.ndarray
) -> Belief:
    """From `coefficients` (models, C, 1+k)."""
    belief = linear_belief(coefficients, weights, classes)
    return replaced(belief, schema=schema, reference=blend(coefficients, weights.shares))


def black_boxes(
    fitted: Sequence[FittedModel], weights: ModelWeights, schema: Schema, values: Matrix
) -> Belief:
    """With some of the training rows `values`, for a search to start from."""
    belief = BlackBoxBelief(
        FittedEnsemble(fitted, sparse.issparse(values)), weights, schema, fitted[0].classes
    )
    if values is None or sparse.issparse(values) or not schema.has_table:
        return belief
    shortcuts = tuple(takewhile(bool, (shortcut(each, schema, values) for each in fitted)))
    anchors = values[evenly_spaced(len(values), ANCHORS)].astype(float)
    return replaced(belief, anchors=anchors, shortcuts=shortcuts if len(shortcuts) == len(fitted) else ())


def deciding(surrogate: Surrogate, coefficients: np.ndarray) -> np.ndarray:
    """Coefficients (..., C, 1+m) as those of scores that decide at zero."""
    scores = surrogate.loss.class_scores(coefficients).copy()
    scores[..., 0] -= surrogate.cut
    return scores


def sampled(surrogate: Surrogate, scores: np.ndarray, **attributes: Any) -> Belief:
    """The belief in draws (chain, draw, C, 1+m) of scores that decide at zero."""
    weights = ModelWeights.of_sample(scores.shape[0] * scores.shape[1])
    return over_raw_table(surrogate, linear_belief(scores, weights, surrogate.classes), **attributes)


def as_fitted(fits: Sequence[Surrogate]) -> Belief:
    """The belief in these fits and no others. Behind learnt steps that are not affine, in the first."""
    first = fits[0]
    scores = [deciding(each, each.coefficients) for each in fits]
    if first.encoding.matrix is not None:
        scores = [own @ each.encoding.matrix.T for own, each in zip(scores, fits, strict=True)]  # type: ignore[union-attr]
    elif any(each.encoding is not first.encoding for each in fits):
        scores = scores[:1]
    return over_raw_table(first, certain(np.array(scores), first.classes), is_encoded=True)


def certain(scores: np.ndarray, classes: np.ndarray) -> Belief:
    """The defender is one of these, (models, C, 1+k)."""
    weights = ModelWeights(np.full(len(scores), 1 / len(scores)), is_population=True)
    return linear_belief(scores, weights, classes)


def over_raw_table(
    surrogate: Surrogate, inner: Any, *, is_encoded: bool = False, **attributes: Any
) -> Belief:
    """Put the model's preprocessing in front of `inner`, and keep the model as the reference for δ₀.

    With `is_encoded`, `inner` has it in its coefficients already, if it is affine.
    """
    encoding, reference = surrogate.encoding, deciding(surrogate, surrogate.coefficients)
    if is_encoded and encoding.matrix is not None:
        return replaced(inner, schema=encoding.schema, reference=reference @ encoding.matrix.T, **attributes)
    inner = replaced(inner, reference=reference)
    if encoding.transform is None or encoding.matrix is not None:
        return replaced(inner.expressed_in(encoding.schema, encoding.matrix), **attributes)
    from bayes_alpha.models.structure.reading import Reader  # a tenth of the closed form's time to import

    belief = TransformedBelief(encoding.transform, inner, encoding.schema)
    reader = Reader(encoding.schema, surrogate.values)
    return replaced(belief, additive=reader.preprocessing(encoding.transform, reference), **attributes)
