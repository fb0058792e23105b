"""A fitted scikit-learn or statsmodels model as one record: loss, penalty, weights, encoding."""

from typing import Any

from bayes_alpha.models.scikit import read_scikit
from bayes_alpha.models.stats import is_statsmodels, read_statsmodels
from bayes_alpha.models.surrogate import Surrogate, UnsupportedModel

__all__ = ["Surrogate", "UnsupportedModel", "read_surrogate"]


def read_surrogate(
    model: Any, X: Any, y: Any, *, threshold: float | None = None, sample_weight: Any = None
) -> Surrogate:
    """Read a fitted model together with the data that it was fitted on."""
    if not is_statsmodels(model):
        return read_scikit(model, X, y, threshold, sample_weight)
    if sample_weight is not None:
        raise ValueError("A statsmodels model carries its own weights. Leave sample_weight out.")
    return read_statsmodels(model, X, y, threshold)
