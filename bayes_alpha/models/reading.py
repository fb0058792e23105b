"""Which reader takes which model."""

from typing import Any

import numpy as np

from bayes_alpha.models.boosters import is_native_catboost
from bayes_alpha.models.classifiers import Classifier, known_classes
from bayes_alpha.models.columns import declared_columns
from bayes_alpha.models.fitted import FittedModel, checked_model, is_statsmodels
from bayes_alpha.models.pipelines import estimator_type
from bayes_alpha.models.predictors import read_predictor, read_regressor
from bayes_alpha.models.scikit import read_scikit
from bayes_alpha.models.stats import StatsmodelsModel, read_statsmodels
from bayes_alpha.models.surrogate import Surrogate


def read_model(
    model: Any, threshold: float | None = None, X: Any = None, classes: np.ndarray | None = None
) -> FittedModel:
    """Any fitted model, as something that decides.

    One that does not say what it gives is tried on the rows `X`, and takes the `classes` if they fit.
    """
    model = checked_model(model, threshold)
    if is_statsmodels(model):
        return StatsmodelsModel.of(model, threshold)
    if estimator_type(model) == "regressor":
        return read_regressor(model, threshold)
    if is_native_catboost(model):
        return read_predictor(model, threshold, X, model.classes_ if len(model.classes_) else classes)
    if known_classes(model) is not None:
        return Classifier.of(model, threshold)
    return read_predictor(model, threshold, X, classes)


def says_what_it_gives(model: Any) -> bool:
    """Whether a model's classes can be known without trying it."""
    model = checked_model(model, None)
    if is_statsmodels(model) or estimator_type(model) == "regressor":
        return True
    return not is_native_catboost(model) and known_classes(model) is not None


def says_what_it_takes(model: Any) -> bool:
    """Whether a model's columns can be known without a table."""
    model = checked_model(model, None)
    return is_statsmodels(model) or declared_columns(model)[1] is not None


def read_surrogate(
    model: Any,
    X: Any,
    y: Any,
    *,
    threshold: float | None = None,
    sample_weight: Any = None,
    freq_weights: Any = None,
) -> Surrogate:
    """A fitted linear model's objective, together with the data that it was fitted on."""
    model = checked_model(model, threshold)
    if not is_statsmodels(model):
        return read_scikit(model, X, y, threshold, sample_weight, freq_weights)
    if sample_weight is not None or freq_weights is not None:
        raise ValueError(
            "A statsmodels model carries its own weights. Leave sample_weight and freq_weights out."
        )
    return read_statsmodels(model, X, y, threshold)
