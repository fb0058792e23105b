"""From coefficients on a model's own columns to a belief over the raw table."""

from typing import Any

import numpy as np

from bayes_alpha.beliefs import Belief, SampledBelief
from bayes_alpha.beliefs.blackbox import TransformedBelief
from bayes_alpha.models import Surrogate


def deciding(surrogate: Surrogate, coefficients: np.ndarray) -> np.ndarray:
    """Coefficients (..., C, 1+m) as those of scores that decide at zero."""
    scores = surrogate.loss.class_scores(coefficients).copy()
    scores[..., 0] -= surrogate.cut
    return scores


def sampled(surrogate: Surrogate, coefficients: np.ndarray, **attributes: Any) -> Belief:
    """The belief in draws (chain, draw, C, 1+m)."""
    scores = deciding(surrogate, coefficients)
    inner = SampledBelief(scores if scores.shape[-2] > 1 else scores[..., 0, :], classes=surrogate.classes)
    return over_raw_table(surrogate, inner, **attributes)


def over_raw_table(surrogate: Surrogate, inner: Belief, **attributes: Any) -> Belief:
    """Put the model's preprocessing in front of `inner`, and keep the model as the reference for δ₀."""
    encoding = surrogate.encoding
    inner = inner.replacing(reference=deciding(surrogate, surrogate.coefficients), **attributes)
    if encoding.transform is not None and encoding.matrix is None:
        return TransformedBelief(encoding.transform, inner, encoding.schema)
    return inner.expressed_in(encoding.schema, encoding.matrix)
