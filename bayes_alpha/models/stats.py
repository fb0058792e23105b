"""Reading statsmodels results, without importing statsmodels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.models.encoding import describe, encode, on_own_rows
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.formulas import (
    Columns,
    model_table,
    own_classes,
    split_constant,
    without_dropped_rows,
)
from bayes_alpha.models.losses import (
    Classification,
    ComplementaryLogLog,
    Logit,
    Loss,
    Multinomial,
    Probit,
    Squared,
)
from bayes_alpha.models.predictors import Predictor
from bayes_alpha.models.surrogate import Penalty, Surrogate, split_weights
from bayes_alpha.tables.schema import Schema

LOSSES: dict[str, Loss] = {
    **dict.fromkeys(("Logit", "Binomial Logit"), Logit()),
    **dict.fromkeys(("Probit", "Binomial Probit"), Probit()),
    **dict.fromkeys(("OLS", "WLS", "Gaussian Identity"), Squared()),
    "Binomial CLogLog": ComplementaryLogLog(),
}


@dataclass(frozen=True, eq=False)
class StatsmodelsModel(Predictor):
    """Results that decide by their own `predict`. `order` (K,) puts their classes in rising order."""

    order: np.ndarray

    @classmethod
    def of(cls, results: Any, threshold: float | None) -> "StatsmodelsModel":
        model = results.model
        _require_no_offset(model)
        kind = type(getattr(model, "family", model)).__name__
        if kind == "OrderedModel" or getattr(model, "exog", None) is None:
            raise UnsupportedModel(
                f"statsmodels' {kind} is not supported. Pass its predict as a lambda, with X."
            )
        if kind not in ("Binomial", "Logit", "Probit", "MNLogit"):
            return cls(results, np.array([0, 1]), Squared().cut(threshold), np.arange(2))
        classes = own_classes(model)
        (Logit() if len(classes) == 2 else Multinomial(len(classes))).cut(threshold)
        order = np.argsort(classes)
        return cls(results, classes[order], threshold or 0.5, order)

    def _ordered(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, self.order] if len(self.order) > 2 else scores * np.diff(self.order)

    def score(self, table: Any) -> np.ndarray:
        return self._ordered(super().score(table))

    def linear_score(self, table: Any) -> np.ndarray:
        model = self.model.model
        design = Columns(np.arange(model.exog.shape[1]), getattr(model.data, "model_spec", None))(table)
        slopes = getattr(self.model, "fe_params", self.model.params)  # a mixed model also has variances
        scores = design @ np.asarray(slopes).reshape(design.shape[1], -1)
        return self._ordered(np.pad(scores, [(0, 0), (1, 0)]) if len(self.order) > 2 else scores)

    def prepared(self, table: Any) -> Any:
        names = self.model.model.exog_names
        is_design = (
            isinstance(table, pd.DataFrame) and getattr(self.model.model.data, "model_spec", None) is None
        )
        if not is_design:
            return table
        return (table[names] if set(names) <= set(table.columns) else table).to_numpy(dtype=float)

    def describe(self, X: Any = None, *, is_whole: bool = False) -> tuple[Schema, Matrix]:
        schema, table, _ = model_table(self.model.model, X)

        def scores(rows: Any) -> np.ndarray:
            return self.linear_score(self.prepared(rows))

        described = describe(schema, table, scores)
        on_own_rows(scores, table)
        return described


def read_statsmodels(results: Any, X: Any, y: Any, threshold: float | None) -> Surrogate:
    """With X and y as None, the model's own data are taken."""
    model = results.model
    loss = _loss(results)
    exog = np.asarray(model.exog, dtype=float)
    constant, kept = split_constant(exog)
    X, y = (without_dropped_rows(model, given) for given in (X, y))
    schema, table, columns = model_table(model, X)
    encoding, design, values = encode(schema, table, columns)
    if columns is not None:
        names = [
            model.exog_names[j] if columns.spec is not None else str(schema.layout.name(j)) for j in kept
        ]
        encoding = replace(encoding, names=names)
    if design.shape != (len(exog), len(kept)) or not np.allclose(design, exog[:, kept], rtol=1e-6, atol=1e-9):
        raise ValueError(
            f"X is not the data that this model was fitted on ({len(exog)} rows). "
            "Pass the same rows, in the same order."
        )

    # From the flattened parameters to (C, 1+m): the constant first, and contrasts for classes.
    order = np.zeros((1 + len(kept), exog.shape[1]))
    order[0, constant], order[1 + np.arange(len(kept)), kept] = exog[0, constant], 1
    contrasts = loss.responses[:, 1:] if isinstance(loss, Multinomial) else np.ones((1, 1))
    to_coefficients = np.kron(contrasts, order)
    parameters = np.asarray(results.params, dtype=float).ravel("F")
    if not np.isfinite(parameters).all():
        raise ValueError(
            "This model's parameters are not finite, as when classes are separated. Fit it with a penalty."
        )
    try:
        covariance = to_coefficients @ np.asarray(results.cov_params()) @ to_coefficients.T
    except ValueError:  # statsmodels has none when its Hessian is singular; `gaussian` then names the columns
        covariance = None

    endog = np.asarray(model.endog, dtype=float)
    weights, counts = (
        getattr(model, "var_weights", getattr(model, "weights", 1.0)),
        getattr(model, "freq_weights", 1.0),
    )
    counts = counts * getattr(model, "n_trials", 1.0)
    is_grouped = isinstance(loss, Classification) and (endog != np.rint(endog)).any()
    if is_grouped and np.all(weights == np.rint(weights)):  # shares of successes, and the trials behind each
        weights, counts = 1.0, counts * weights
    counts, weights, _ = split_weights(weights, counts, len(exog))
    classes = np.array([0, 1])
    if not isinstance(loss, Classification):
        if y is not None and (np.size(y) != len(endog) or not np.allclose(np.ravel(y), endog)):
            raise ValueError("y is not the response that this model was fitted on. Pass that one.")
        response = endog[None]
    else:
        if not is_grouped and np.all(getattr(model, "n_trials", 1) == 1):
            classes = _classes(model, endog.astype(int), y)
        else:  # grouped counts become a row of successes and a row of failures
            design, values, weights = (
                np.vstack([design, design]),
                np.vstack([values, values]),
                np.tile(weights, 2),
            )
            counts, endog = (
                np.r_[counts * endog, counts * (1 - endog)].round(9),
                np.repeat([1, 0], len(endog)),
            )
        response = loss.responses[:, endog.astype(int)]
    coefficients = (to_coefficients @ parameters).reshape(len(contrasts), -1)
    fitted = (coefficients, design, values, response, counts, weights, classes, encoding, loss.cut(threshold))
    return Surrogate(loss, Penalty(), bool(len(constant)), *fitted, own_covariance=covariance)


def _loss(results: Any) -> Loss:
    model = results.model
    kind = type(model).__name__
    if kind == "GLM":
        kind = f"{type(model.family).__name__} {type(model.family.link).__name__}"
    name = type(results).__name__
    is_penalised = "Regularized" in name or name.startswith("L1") or getattr(results, "regularized", False)
    if is_penalised or hasattr(results, "constraints"):
        raise UnsupportedModel(
            "The results of fit_regularized and fit_constrained do not tell how another fit would scatter. "
            "Use a plain fit(), scikit-learn's LogisticRegression, or ba.from_models."
        )
    _require_no_offset(model)
    if kind == "MNLogit":
        return Multinomial(int(model.J)) if model.J > 2 else Logit()
    if kind not in LOSSES:
        raise UnsupportedModel(
            f"statsmodels' {kind} is not supported. Use one of: MNLogit, {', '.join(LOSSES)}."
        )
    return LOSSES[kind]


def _require_no_offset(model: Any) -> None:
    if any(np.any(getattr(model, name, None)) for name in ("offset", "exposure")):
        raise UnsupportedModel(
            "A model with an offset decides on more than its features. Make the offset a feature."
        )


def _classes(model: Any, codes: np.ndarray, y: Any) -> np.ndarray:
    """The user's label for each of the model's codes."""
    if y is None or np.shape(y) == (len(codes), 2):
        return own_classes(model)
    labels = np.ravel(y)
    first = np.unique(codes, return_index=True)[1]
    if len(labels) != len(codes) or len(set(labels[first])) < 2 or (labels[first][codes] != labels).any():
        raise ValueError(
            "y is not the response that this model was fitted on. Pass that one, in the same order."
        )
    return labels[first]
